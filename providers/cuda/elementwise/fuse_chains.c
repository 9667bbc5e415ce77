/* Joins an element-wise node to the one before it, where that one has no other reader. */
#include "passes/chain.h"
#include "passes/gpu_passes.h"

enum { ON_DEVICE, MAYBE_ON_HOST };

static linnet_status *infer_chain(op_call *c) {
    c->out[0]->rank = 0;
    for (size_t i = 0; i < c->node->input_count; i++) {
        const tensor *x = c->in[i];
        if (!broadcast_shape(c->dims, c->out[0], x, x->rank))
            return INVALID("shapes %s and %s do not broadcast", shape_text(c->out[0]).text,
                           shape_text(x).text);
    }
    return NULL;
}

const op chain_op = {.name = "Chain", .infer = infer_chain};

typedef struct {
    chain chain;
    value *operands[CHAIN_OPERANDS];
    int operand_count;
} joined;

static bool renumber(joined *j, value *operand, int8_t *from) {
    *from = 0;
    while (*from < j->operand_count && j->operands[*from] != operand)
        ++*from;
    if (*from == CHAIN_OPERANDS)
        return false;
    j->operand_count += *from == j->operand_count;
    j->operands[*from] = operand;
    return true;
}

/* Only the first link can read `latest`, the result of those that are there already. */
static bool append_links(joined *j, const node *n, const value *latest) {
    chain own = chain_of(n);
    if (j->chain.link_count + own.link_count > CHAIN_LINKS || own.is_real != j->chain.is_real)
        return false;
    for (int i = 0; i < own.link_count; i++) {
        chain_link *link = &j->chain.links[j->chain.link_count++];
        *link = own.links[i];
        for (int8_t *from = link->from; from < link->from + COUNT_OF(link->from); from++) {
            value *operand = *from == LATEST_RESULT ? NULL : n->inputs[*from];
            if (operand && operand == latest && i == 0)
                *from = LATEST_RESULT;
            else if (operand && (operand == latest || !renumber(j, operand, from)))
                return false;
        }
    }
    return true;
}

static bool is_chain(const node *n) {
    return n && n->mark == ON_DEVICE && (n->op == &chain_op || chain_types(n->op_type)) &&
           n->outputs[0]->t.rank > 0;
}

static bool only_reader_is(const value *v, const node *n) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader != n)
            return false;
    return true;
}

/* Storing any other type would wrap or truncate, which a chain does not do between its links. */
static bool passes_unchanged(const value *v, bool is_real) {
    return type_in(v->t.type, TYPES_BOOL | (is_real ? TYPES_FLOAT : TYPE_BIT(LINNET_INT64)));
}

static const char *summary_of(const node *n) {
    return n->summary ? n->summary : n->op_type;
}

static linnet_status *replace_pair(graph *g, const node *first, node *second, const joined *j) {
    node *n = graph_new_node(g, (size_t)j->operand_count, 1);
    value *result = graph_add_value(g, second->outputs[0]->name);
    NEED(n && result && (n->params = region_copy(&g->memory, &j->chain, 1, sizeof j->chain)));
    NEED(n->summary = region_format(&g->memory, "%.60s+%s", summary_of(first), summary_of(second)));
    n->op = &chain_op;
    n->op_type = chain_op.name;
    n->name = second->name;
    result->t = second->outputs[0]->t;
    for (size_t i = 0; i < n->input_count; i++)
        node_set_input(n, i, j->operands[i]);
    node_set_output(n, 0, result);
    graph_insert(g, n, second);
    graph_replace(g, second->outputs[0], result);
    return NULL;
}

static linnet_status *join_to_producer(graph *g, node *n) {
    for (size_t i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (!v || !is_chain(v->producer) || !only_reader_is(v, n) ||
            !tensor_same_shape(&v->t, &n->outputs[0]->t))
            continue;
        joined j = {{chain_of(n).is_real}};
        if (passes_unchanged(v, j.chain.is_real) && append_links(&j, v->producer, NULL) &&
            append_links(&j, n, v))
            return replace_pair(g, v->producer, n, &j);
    }
    return NULL;
}

/* A chain has no plain kernel, so what planning may compute must stay as it is. */
static bool may_be_planned(const node *n, const bool *host_needs, size_t known_count) {
    for (size_t i = 0; !(n->op->flags & OP_SHAPE_ONLY) && i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (v && !v->t.known && !(v->producer && v->producer->mark == MAYBE_ON_HOST) &&
            !(v->id < known_count && host_needs[v->id]))
            return false;
    }
    return n->op->run;
}

linnet_status *fuse_chains(graph *g) {
    bool *host_needs;
    size_t count = g->value_count;
    TRY(find_host_needs(g, &host_needs));
    FOR_EACH_NODE (n, g) {
        n->mark = may_be_planned(n, host_needs, count) ? MAYBE_ON_HOST : ON_DEVICE;
        if (is_chain(n))
            TRY(join_to_producer(g, n));
    }
    return NULL;
}
