#include "elementwise/chain.h"
#include "steps.h"

/* A node's omitted inputs, and bounds that have become numbers in a link, are read by no link. */
static void nest_operands(const call *c, nest *n) {
    const tensor *y = c->op.out[0];
    int64_t spans[MOST_STRIDES], strides[MOST_STRIDES];
    for (int i = 0; i < MOST_STRIDES; i++)
        spans[i] = 1;
    for (int back = 1; back <= y->rank; back++) {
        for (int i = 0; i < n->operands; i++) {
            const tensor *x = c->op.in[i];
            int64_t size = x && back <= x->rank ? x->dims[x->rank - back] : 1;
            strides[i] = size == 1 ? 0 : spans[i];
            spans[i] *= size;
        }
        nest_add(n, (size_t)y->dims[y->rank - back], strides);
    }
}

static linnet_status *launch_chain(const call *c) {
    const tensor *y = c->op.out[0];
    chain links = chain_of(c->op.node);
    nest n = {(int)c->op.node->input_count};
    nest_operands(c, &n);
    bool takes_four = links.is_real && n.rank && n.sizes[0] % 4 == 0;
    chain_args a = {output_at(c, 0), (int)y->type, links.link_count,
                    (uint32_t)(tensor_count(y) / (takes_four ? 4 : 1)), .site = site_of(c)};
    TRY(nest_box(&n, &a.shape));
    for (int i = 0; i < links.link_count; i++)
        a.links[i] = links.links[i];
    for (int i = 0; i < n.operands; i++) {
        const tensor *x = c->op.in[i];
        if (!x)
            continue;
        a.operands[i] = (chain_operand){input_at(c, (size_t)i), (int)x->type,
                                        tensor_count(x) == tensor_count(y)};
        nest_strides(&n, i, a.operands[i].strides);
    }
    kernel_id real = takes_four ? KERNEL_real_chain4 : KERNEL_real_chain;
    return launch_each(c, links.is_real ? real : KERNEL_integer_chain, a.count, &a);
}

static bool divides_integers(const node *n) {
    chain c = chain_of(n);
    for (const chain_link *link = c.links; !c.is_real && link < c.links + c.link_count; link++)
        if (link->operation == DO_DIVIDE || link->operation == DO_MODULO ||
            link->operation == DO_REMAINDER)
            return true;
    return false;
}

const method chain_method = {launch_chain, .checks_data = divides_integers};
