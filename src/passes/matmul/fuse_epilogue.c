#include "passes/rewrite.h"

#include <math.h>

/* Whether `v` is a Transpose of the last two axes alone. */
static bool swaps_matrix_axes(const value *v) {
    int order[MAX_RANK], rank = v->t.rank;
    if (rank < 2 || !read_order(made_by(v, "Transpose"), order))
        return false;
    for (int axis = 0; axis < rank - 2; axis++)
        if (order[axis] != axis)
            return false;
    return order[rank - 1] == rank - 2;
}

static linnet_status *add_product(graph *g, node *at, value *a, value *b, bool transposed,
                                  value **result) {
    if (swaps_matrix_axes(b)) {
        b = b->producer->inputs[0];
        transposed = !transposed;
    }
    node *fused;
    TRY(add_node(g, at, &fused_matmul_op, (value *[]){a, b}, 2, &fused));
    ((linear_params *)fused->params)->transposed = transposed;
    fused->summary = at->op_type;
    return finish_node(g, fused, result);
}

static linnet_status *add_scaled(graph *g, node *at, value *x, float scale, value **result) {
    value *factor;
    *result = x;
    if (scale == 1)
        return NULL;
    TRY(add_scalar(g, scale, &factor));
    return add_binary(g, at, "Mul", x, factor, result);
}

/* The Mul and Add that this leaves are absorbed like any others. */
static linnet_status *lower_gemm(graph *g, node *n) {
    const gemm_params *p = n->params;
    value *a = n->inputs[0], *addend = p->beta != 0 ? n->inputs[2] : NULL, *result;
    int order[MAX_RANK], rank = a->t.rank == UNKNOWN_RANK ? 2 : a->t.rank;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    if (p->transA && rank > 1)
        TRY(add_transpose(g, n, a, rank, order, &a));
    TRY(add_product(g, n, a, n->inputs[1], p->transB, &result));
    TRY(add_scaled(g, n, result, p->alpha, &result));
    if (addend) {
        TRY(add_scaled(g, n, addend, p->beta, &addend));
        TRY(add_binary(g, n, "Add", result, addend, &result));
    }
    replace_result(g, n, result);
    return NULL;
}

static linnet_status *lower_products(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (!is_float32(n->outputs[0]))
            continue;
        if (node_is(n, "Gemm")) {
            TRY(lower_gemm(g, n));
        } else if (node_is(n, "MatMul")) {
            value *result;
            TRY(add_product(g, n, n->inputs[0], n->inputs[1], false, &result));
            replace_result(g, n, result);
        }
    }
    return NULL;
}

/* The product or convolution that makes `v`, if it can still take another operation. */
static node *open_linear(const value *v) {
    node *n = v->producer;
    if (!n || !(n->op->flags & OP_LINEAR) || !is_float32(v) || !value_has_one_use(v))
        return NULL;
    return ((const linear_params *)n->params)->activation.kind == ACTIVATION_NONE ? n : NULL;
}

/* Whether `c` is a constant with one finite number for each output channel, or one for all. */
static bool is_per_channel(const node *linear, const value *c) {
    const tensor *y = &linear->outputs[0]->t, *t = &c->t;
    const value *bias = linear->inputs[LINEAR_BIAS];
    if (!t->known || t->rank > y->rank || linear->inputs[LINEAR_WEIGHTS]->t.rank < 2 ||
        y->dims[y->rank - 1] <= 0 || (bias && !bias->t.known))
        return false;
    size_t count = tensor_count(t);
    bool is_row = count == 1 || (t->dims[t->rank - 1] == y->dims[y->rank - 1] &&
                                 count == (size_t)t->dims[t->rank - 1]);
    return is_row && is_finite_constant(c);
}

static bool has_zero(const tensor *t) {
    for (size_t i = 0; i < tensor_count(t); i++)
        if (!isnormal((float)real_at(t, i)))
            return true;
    return false;
}

/* Applies the operation of `n` with the constant `c` to the scale or the bias. */
static linnet_status *update_channels(graph *g, node *linear, size_t slot, const node *n,
                                      const value *c) {
    const tensor *y = &linear->outputs[0]->t;
    value *old = linear->inputs[slot], *updated;
    TRY(graph_add_constant(g, &(tensor){LINNET_FLOAT32, 1, .dims = {y->dims[y->rank - 1]}}, NULL,
                           &updated));
    bool adds = node_is(n, "Add"), subtracts = node_is(n, "Sub"), multiplies = node_is(n, "Mul"),
         single = tensor_count(&c->t) == 1;
    for (size_t i = 0, count = tensor_count(&updated->t); i < count; i++) {
        double a = old ? real_at(&old->t, i) : slot == LINEAR_SCALE,
               b = real_at(&c->t, single ? 0 : i);
        if (adds || subtracts)
            set_real(&updated->t, i, adds ? a + b : a - b);
        else
            set_real(&updated->t, i, multiplies ? a * b : a / b);
    }
    node_set_input(linear, slot, updated);
    graph_prune(g, old);
    return NULL;
}

/* Lets `linear` stand for itself and `n`, in the place of `n`, where a residual is ready. */
static linnet_status *take_over(graph *g, node *linear, node *n) {
    NEED(linear->summary = region_format(&g->memory, "%.60s+%s", linear->summary, n->op_type));
    graph_unlink(g, linear);
    graph_insert(g, linear, n);
    replace_result(g, n, linear->outputs[0]);
    return NULL;
}

static linnet_status *absorb_operand(graph *g, node *n, size_t side, bool *absorbed) {
    node *linear = open_linear(n->inputs[side]);
    value *other = n->inputs[1 - side];
    if (!linear)
        return NULL;
    bool shifts = node_is(n, "Add") || (side == 0 && node_is(n, "Sub"));
    bool scales = node_is(n, "Mul") ||
                  (side == 0 && node_is(n, "Div") && other->t.known && !has_zero(&other->t));
    bool has_residual = linear->inputs[LINEAR_RESIDUAL],
         per_channel = is_per_channel(linear, other);
    if (shifts && per_channel) {
        TRY(update_channels(g, linear, LINEAR_BIAS, n, other));
    } else if (scales && per_channel && !has_residual) {
        TRY(update_channels(g, linear, LINEAR_SCALE, n, other));
        if (linear->inputs[LINEAR_BIAS])
            TRY(update_channels(g, linear, LINEAR_BIAS, n, other));
    } else if (node_is(n, "Add") && !has_residual &&
               tensor_same_shape(&other->t, &linear->outputs[0]->t)) {
        node_set_input(linear, LINEAR_RESIDUAL, other);
    } else {
        return NULL;
    }
    *absorbed = true;
    return take_over(g, linear, n);
}

static linnet_status *absorb(graph *g, node *n, activation_matcher *match) {
    activation a;
    if (match(n, &a)) {
        node *linear = open_linear(n->inputs[0]);
        if (!linear)
            return NULL;
        ((linear_params *)linear->params)->activation = a;
        return take_over(g, linear, n);
    }
    bool absorbed = false;
    for (size_t side = 0;
         !absorbed && side < 2 && n->input_count == 2 && (n->op->flags & OP_ELEMENTWISE); side++)
        TRY(absorb_operand(g, n, side, &absorbed));
    return NULL;
}

linnet_status *fuse_epilogues_with(graph *g, activation_matcher *match) {
    TRY(lower_products(g));
    FOR_EACH_NODE (n, g)
        TRY(absorb(g, n, match));
    return NULL;
}

linnet_status *fuse_epilogues(graph *g) {
    return fuse_epilogues_with(g, activation_of);
}
