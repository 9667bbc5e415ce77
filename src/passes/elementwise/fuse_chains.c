#include "passes/elementwise/fuse_chains.h"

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
    const chain_rules *rules;
    chain_params params;
    value *operands[MOST_LINKS];
    int operand_count;
} draft;

static bool links_of(const chain_rules *rules, const node *n, chain_params *links) {
    *links = n->op == &chain_op ? *(const chain_params *)n->params : (chain_params){0};
    return n->op == &chain_op || rules->translate(n, links);
}

/* A value that several links read is one operand. */
static bool renumber(draft *d, value *operand, int8_t *from) {
    *from = 0;
    while (*from < d->operand_count && d->operands[*from] != operand)
        ++*from;
    if (*from == d->rules->most_operands)
        return false;
    d->operand_count += *from == d->operand_count;
    d->operands[*from] = operand;
    return true;
}

/* `previous` is the result of the draft so far, which only the node's first link can still read. */
static bool append_links(draft *d, const node *n, const value *previous) {
    chain_params own;
    if (!links_of(d->rules, n, &own) || d->params.link_count + own.link_count > MOST_LINKS ||
        (previous && own.mode != d->params.mode))
        return false;
    d->params.mode = own.mode;
    for (int i = 0; i < own.link_count; i++) {
        fused_link *link = &d->params.links[d->params.link_count++];
        *link = own.links[i];
        for (int8_t *from = link->from; from < link->from + LINK_OPERANDS; from++) {
            value *operand = *from == PREVIOUS_LINK ? NULL : n->inputs[*from];
            if (operand && operand == previous && i == 0)
                *from = PREVIOUS_LINK;
            else if (operand && (operand == previous || !renumber(d, operand, from)))
                return false;
        }
    }
    return true;
}

static bool only_reader_is(const value *v, const node *n) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader != n)
            return false;
    return true;
}

static const char *summary_of(const node *n) {
    return n->summary ? n->summary : n->op_type;
}

/* The result keeps its type and symbolic shape, which inferring them again could lose. */
static linnet_status *replace_pair(graph *g, const node *first, node *second, const draft *d) {
    node *n = graph_new_node(g, (size_t)d->operand_count, 1);
    value *result = graph_add_value(g, second->outputs[0]->name);
    NEED(n && result && (n->params = region_copy(&g->memory, &d->params, 1, sizeof d->params)));
    NEED(n->summary = region_format(&g->memory, "%s+%s", summary_of(first), summary_of(second)));
    n->op = &chain_op;
    n->op_type = chain_op.name;
    n->name = second->name;
    result->t = second->outputs[0]->t;
    for (size_t i = 0; i < n->input_count; i++)
        node_set_input(n, i, d->operands[i]);
    node_set_output(n, 0, result);
    graph_insert(g, n, second);
    graph_replace(g, second->outputs[0], result);
    return NULL;
}

static linnet_status *join_to_producer(graph *g, node *n, const chain_rules *rules) {
    for (size_t i = 0; i < min_size(n->input_count, MOST_LINKS); i++) {
        const value *v = n->inputs[i];
        if (!v || !v->producer || !only_reader_is(v, n) ||
            !tensor_same_shape(&v->t, &n->outputs[0]->t))
            continue;
        draft d = {rules};
        if (append_links(&d, v->producer, NULL) && append_links(&d, n, v) &&
            rules->accepts(&d.params, v))
            return replace_pair(g, v->producer, n, &d);
    }
    return NULL;
}

linnet_status *fuse_elementwise_chains(graph *g, const chain_rules *rules) {
    FOR_EACH_NODE (n, g)
        TRY(join_to_producer(g, n, rules));
    return NULL;
}
