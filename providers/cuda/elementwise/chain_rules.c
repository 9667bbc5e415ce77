/* What the shared fusion of chains may join for the GPU. */
#include "elementwise/chain.h"
#include "lower.h"

_Static_assert((int)CHAIN_LINKS == (int)MOST_LINKS && (int)LATEST_RESULT == (int)PREVIOUS_LINK &&
                   sizeof(chain_link) <= INSTRUCTION_BYTES,
               "the kernel's links are the pass's");

enum { ON_DEVICE, MAYBE_ON_HOST };

static bool translate(const node *n, chain_params *p) {
    if (n->mark != ON_DEVICE || !chain_types(n->op_type) || n->outputs[0]->t.rank <= 0)
        return false;
    chain own = chain_of(n);
    p->mode = own.is_real;
    p->link_count = own.link_count;
    for (int i = 0; i < own.link_count; i++) {
        memcpy(p->links[i].from, own.links[i].from, sizeof own.links[i].from);
        memcpy(p->links[i].instruction, &own.links[i], sizeof own.links[i]);
    }
    return true;
}

chain chain_of_fused(const chain_params *p) {
    chain c = {p->mode, p->link_count};
    for (int i = 0; i < c.link_count; i++) {
        memcpy(&c.links[i], p->links[i].instruction, sizeof c.links[i]);
        memcpy(c.links[i].from, p->links[i].from, sizeof c.links[i].from);
    }
    return c;
}

/* Storing any other type would wrap or truncate, which a chain does not do between its links. */
static bool accepts(const chain_params *joined, const value *between) {
    return type_in(between->t.type,
                   TYPES_BOOL | (joined->mode ? TYPES_FLOAT : TYPE_BIT(LINNET_INT64)));
}

/* A chain has no plain kernel, so what planning may compute must stay as it is. */
static bool may_be_planned(const node *n, const bool *host_needs) {
    for (size_t i = 0; !(n->op->flags & OP_SHAPE_ONLY) && i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (v && !v->t.known && !(v->producer && v->producer->mark == MAYBE_ON_HOST) &&
            !host_needs[v->id])
            return false;
    }
    return n->op->run;
}

linnet_status *fuse_gpu_chains(graph *g) {
    bool *host_needs;
    TRY(find_host_needs(g, &host_needs));
    FOR_EACH_NODE (n, g)
        n->mark = may_be_planned(n, host_needs) ? MAYBE_ON_HOST : ON_DEVICE;
    return fuse_elementwise_chains(g, &(chain_rules){translate, accepts, CHAIN_OPERANDS});
}
