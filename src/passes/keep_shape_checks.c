/* Some operators are lowered to nodes that broadcast, and those would accept shapes that the
 * operator refuses. Where sizes are free, a ShapeCheck runs its shape rule while planning. It reads
 * only shapes, from the graph's inputs if it can, so it costs a run nothing and hinders no fusion.
 */
#include "passes/rewrite.h"

enum { MOST_SLOTS = 10 };

/* The params of a ShapeCheck are a copy of the node, and its inputs are that node's shapes. */
static linnet_status *infer_check(op_call *c) {
    const node *n = c->params;
    tensor shapes[2][MOST_SLOTS], *in[MOST_SLOTS] = {0}, *out[MOST_SLOTS] = {0};
    c->out[0]->rank = 1;
    c->out[0]->dims[0] = 0;
    for (size_t i = 0; i < n->input_count; i++) {
        if (!c->in[i])
            continue;
        if (c->dims || !op_has_numbers(c, i))
            return NULL;
        in[i] = &shapes[0][i];
        *in[i] = (tensor){n->inputs[i]->t.type, (int)tensor_count(c->in[i])};
        load_ints(in[i]->dims, LINNET_INT64, c->in[i]->data, 0, 1, (size_t)in[i]->rank);
    }
    for (size_t i = 0; i < n->output_count; i++) {
        shapes[1][i] = (tensor){0};
        out[i] = n->outputs[i] ? &shapes[1][i] : NULL;
    }
    return node_failure(n, n->op->infer(&(op_call){n, n->params, in, out}));
}

static const op shape_check_op = {"ShapeCheck", 1,           "?i+>i",
                                  TYPES_INDEX,  infer_check, .params_size = sizeof(node)};

/* The first of the inputs that must fit the result's last axes, or 0 if there are none. */
static size_t first_addend(const node *n) {
    static const struct {
        const char *domain, *op_type;
        size_t slot;
    } operators[] = {{"", "ConvTranspose", 2},
                     {"", "GeGLU", 1},
                     {"", "Gemm", 2},
                     {"", "SwiGLU", 1},
                     {"com.microsoft", "Attention", 2},
                     {"com.microsoft", "BiasGelu", 1},
                     {"com.microsoft", "FastGelu", 1},
                     {"com.microsoft", "FusedConv", 3},
                     {"com.microsoft", "FusedGemm", 2},
                     {"com.microsoft", "SkipLayerNormalization", 1},
                     {"com.microsoft", "SkipSimplifiedLayerNormalization", 1}};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (node_is_in(n, operators[i].domain, operators[i].op_type))
            return operators[i].slot;
    return 0;
}

/* Whether the shape rule has already seen all that it could refuse in this addend. */
static bool is_settled(const node *n, const tensor *addend) {
    const tensor *y = &n->outputs[0]->t;
    if (node_is(n, "ConvTranspose") || node_is_in(n, "com.microsoft", "Attention"))
        return has_fixed_shape(addend) && has_fixed_shape(&n->inputs[1]->t);
    if (addend->rank == UNKNOWN_RANK || addend->rank > y->rank)
        return false;
    bool broadcasts = node_is(n, "Gemm") || node_is_in(n, "com.microsoft", "FusedGemm");
    for (int back = 1; back <= addend->rank; back++) {
        dim size = addend->dims[addend->rank - back], wanted = y->dims[y->rank - back];
        if (size != wanted && !dims_conflict(size, wanted) && !(broadcasts && size == 1))
            return false;
    }
    return true;
}

static bool has_free_channels(const node *n) {
    const tensor *x = &n->inputs[0]->t;
    return x->rank < 2 || dim_is_symbolic(x->dims[1]);
}

static bool needs_check(const node *n) {
    size_t first = first_addend(n),
           end = node_is_in(n, "com.microsoft", "Attention") ? first + 1 : n->input_count;
    if (!first || n->input_count > MOST_SLOTS || n->output_count > MOST_SLOTS)
        return false;
    for (size_t i = first; i < end; i++)
        if (n->inputs[i] && !is_settled(n, &n->inputs[i]->t))
            return true;
    return node_is(n, "ConvTranspose") && has_free_channels(n);
}

static linnet_status *add_check(graph *g, node *n) {
    value *shapes[MOST_SLOTS] = {0}, *nothing;
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            TRY(add_shape(g, n, n->inputs[i], &shapes[i]));
    node *check;
    TRY(add_node(g, n, &shape_check_op, shapes, n->input_count, &check));
    node *copy = check->params;
    *copy = *n;
    NEED(copy->inputs = region_copy(&g->memory, n->inputs, n->input_count, sizeof(value *)));
    NEED(copy->outputs = region_copy(&g->memory, n->outputs, n->output_count, sizeof(value *)));
    return finish_node(g, check, &nothing);
}

linnet_status *keep_shape_checks(graph *g) {
    FOR_EACH_NODE (n, g)
        if (needs_check(n))
            TRY(add_check(g, n));
    return NULL;
}
