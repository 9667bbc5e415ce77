/* Chooses the nodes that run channels-last: each convolution and pool, and the nodes after
 * them that can work in either layout. layout.h places the Transposes. */
#include "ops/built.h"
#include "ops/resample/resize.h"
#include "passes/conv/layout.h"
#include "passes/quantize/fuse.h"

#include <string.h>

enum { MADE_HERE = 1 };

static bool moves_channels(const node *n, int rank, bool to_last) {
    int order[MAX_RANK];
    if (!node_is(n, "Transpose") || rank < 3 || n->inputs[0]->t.rank != rank ||
        !read_order(n, order))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (order[axis] != layout_source_axis(axis, rank, to_last))
            return false;
    return true;
}

static linnet_status *add_move(graph *g, node *at, value *v, int rank, bool to_last,
                               value **result) {
    int order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = layout_source_axis(axis, rank, to_last);
    return add_transpose(g, at, v, rank, order, result);
}

/* An input of lower rank is first widened, as broadcasting would. */
static linnet_status *add_marked_move(const layout_rewriter *r, node *at, value *v, int rank,
                                      bool to_last, value **result) {
    static const int64_t leading[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    if (v->t.rank != UNKNOWN_RANK && v->t.rank < rank)
        TRY(add_view(r->g, at, "Unsqueeze", v, leading, rank - v->t.rank, &v));
    TRY(add_move(r->g, at, v, rank, to_last, result));
    if (to_last && (*result)->producer)
        (*result)->producer->mark = MADE_HERE;
    return NULL;
}

/* Another reader of a value is sure to come before `at` only if this pass made it. */
static bool can_reuse(const layout_rewriter *r, const node *n, const node *at, int rank,
                      bool to_last) {
    (void)r, (void)at;
    return (!to_last || n->mark == MADE_HERE) && moves_channels(n, rank, to_last);
}

/* A pool does not repay moving the channels, if it can fill its vectors along the rows. */
static bool pools_planes(const layout_rewriter *r, const node *n, int rank) {
    enum { SHORTEST_ROW = 32, LONGEST_STRIDE = 4, LARGEST_WINDOW = 64 };
    const window_params *p = n->params;
    dim width = n->inputs[0]->t.dims[rank - 1];
    size_t taps = 1;
    for (size_t i = 0; i < p->kernel_shape.count; i++)
        taps = size_product(taps, (size_t)p->kernel_shape.at[i]);
    return (IS_BUILT(MaxPool) || IS_BUILT(AveragePool)) && is_float32(n->outputs[0]) &&
           n->inputs[0]->t.rank == rank && !layout_find_last(r, n, n->inputs[0], rank) &&
           (dim_is_symbolic(width) || width >= SHORTEST_ROW) && taps <= LARGEST_WINDOW &&
           (!p->strides.count || p->strides.at[p->strides.count - 1] <= LONGEST_STRIDE);
}

static linnet_status *convert_window(const layout_rewriter *r, node *n, const op *fused_op,
                                     bool for_cpu) {
    graph *g = r->g;
    int rank = n->outputs[0]->t.rank;
    bool conv = fused_op == &fused_conv_op;
    bool moves = conv || !for_cpu || !pools_planes(r, n, rank);
    value *inputs[] = {n->inputs[0], conv ? n->inputs[1] : NULL, conv ? n->inputs[2] : NULL},
          *result;
    node *fused;
    if (moves)
        TRY(layout_make_last(r, n, n->inputs[0], rank, &inputs[0]));
    TRY(add_node(g, n, fused_op, inputs, conv ? 3 : 1, &fused));
    memcpy(fused->params, n->params, sizeof(window_params));
    fused->channels_last = moves;
    fused->summary = n->summary ? n->summary : n->op_type;
    TRY(finish_node(g, fused, &result));
    if (moves)
        TRY(add_move(g, n, result, rank, false, &result));
    replace_result(g, n, result);
    return NULL;
}

static bool is_plain_transposed(const node *n) {
    if (!node_is(n, "ConvTranspose") || !is_float32(n->outputs[0]) ||
        n->outputs[0]->t.rank == UNKNOWN_RANK)
        return false;
    const tensor *weights = &n->inputs[1]->t;
    return ((const window_params *)n->params)->group == 1 && has_fixed_shape(weights) &&
           tensor_count(weights);
}

/* Pixels times weights of [channel, tap * filter], and then a sum of where the taps land. */
static linnet_status *convert_transposed(const layout_rewriter *r, node *n) {
    graph *g = r->g;
    const tensor shape = n->inputs[1]->t;
    value *x, *weights, *result;
    node *spread;
    TRY(layout_make_last(r, n, n->inputs[0], shape.rank, &x));
    TRY(add_move(g, n, n->inputs[1], shape.rank, true, &weights));
    TRY(add_view(g, n, "Reshape", weights, (int64_t[]){shape.dims[0], -1}, 2, &weights));
    TRY(add_binary(g, n, "MatMul", x, weights, &result));
    TRY(add_node(g, n, &fused_spread_op, &result, 1, &spread));
    *(spread_params *)spread->params = (spread_params){*(const window_params *)n->params, shape};
    spread->channels_last = true;
    spread->summary = n->op_type;
    TRY(finish_node(g, spread, &result));
    if (n->inputs[2])
        TRY(add_binary(g, n, "Add", result, n->inputs[2], &result));
    TRY(add_move(g, n, result, shape.rank, false, &result));
    replace_result(g, n, result);
    return NULL;
}

static const op *window_op_for(const node *n) {
    if (node_is(n, "MaxPool") && type_in(n->outputs[0]->t.type, TYPES_BYTE))
        return n->outputs[1] || n->outputs[0]->t.rank == UNKNOWN_RANK ? NULL : &byte_pool_op;
    if (!is_float32(n->outputs[0]) || n->outputs[0]->t.rank == UNKNOWN_RANK)
        return NULL;
    if (node_is(n, "Conv"))
        return has_fixed_shape(&n->inputs[1]->t) && tensor_count(&n->inputs[1]->t) ? &fused_conv_op
                                                                                   : NULL;
    if (node_is(n, "MaxPool"))
        return n->outputs[1] && n->outputs[1]->uses ? NULL : &fused_max_pool_op;
    return node_is(n, "AveragePool") ? &fused_average_pool_op : NULL;
}

/* The inputs that have a layout; the others are lists of numbers. */
static size_t data_inputs(const node *n) {
    if ((n->op->flags & OP_ELEMENTWISE) || node_is(n, "Concat"))
        return n->input_count;
    if (is_quantize(n) || is_dequantize(n))
        return !((const quantize_params *)n->params)->block_size;
    return (n->op->flags & OP_ANY_LAYOUT) || n->op == &integer_conv_op ||
           node_is(n, "DynamicQuantizeLinear");
}

/* Without the channels, or without all spatial axes, both layouts leave the same order. */
static bool leaves_no_layout(const node *n, int rank) {
    if (!op_is_reduction(n->op) || reduction_keeps_axes(n))
        return false;
    unsigned bits = fixed_reduced_axes(n);
    return (bits & 2) || (bits | 3) == (1u << rank) - 1;
}

/* A node stays as it is if following would take more full-size Transposes than it frees, as it
 * would at every residual of a transformer that starts with a convolution. */
static bool can_follow(const layout_rewriter *r, const node *n, int rank) {
    bool wanted = false;
    int gain = 0;
    for (size_t i = 0; i < data_inputs(n); i++) {
        const value *v = n->inputs[i];
        if (v->t.rank == UNKNOWN_RANK || (v->t.rank != rank && node_is(n, "Concat")))
            return false;
        wanted |= layout_was_last(r, n, v, rank);
        gain += layout_was_last(r, n, v, rank) && value_has_one_use(v);
        gain -= !v->t.known && tensor_same_shape(&v->t, &n->outputs[0]->t) &&
                !layout_find_last(r, n, v, rank);
    }
    return wanted && gain >= 0 && (n->outputs[0]->t.rank == rank || leaves_no_layout(n, rank));
}

static linnet_status *follow(const layout_rewriter *r, node *n, int rank) {
    bool keeps_layout = !leaves_no_layout(n, rank);
    for (size_t i = 0; i < data_inputs(n); i++)
        if (n->inputs[i]->t.rank != 0)
            TRY(layout_move_input(r, n, i, rank));
    n->channels_last = true;
    return keeps_layout ? layout_move_outputs(r, n, rank) : NULL;
}

/* Interpolating along the last axis takes one number at a time, unless that axis is the channels.
 */
static bool blends_many_planes(const node *n) {
    enum { FEWEST_CHANNELS = 16 };
    const tensor *x = &n->inputs[0]->t, *y = &n->outputs[0]->t;
    return (IS_BUILT(Resize) || IS_BUILT(Upsample)) && resize_interpolates(n) &&
           is_float32(n->inputs[0]) && x->rank > 2 && y->rank == x->rank &&
           !dim_is_symbolic(x->dims[1]) && x->dims[1] >= FEWEST_CHANNELS &&
           y->dims[1] == x->dims[1] && y->dims[y->rank - 1] != x->dims[x->rank - 1];
}

static linnet_status *choose_layouts(graph *g, bool for_cpu) {
    const layout_rewriter *r = &(layout_rewriter){g, add_marked_move, can_reuse};
    FOR_EACH_NODE (n, g)
        n->mark = 0;
    FOR_EACH_NODE (n, g) {
        const op *fused_op = window_op_for(n);
        if (!n->input_count || !n->inputs[0])
            continue;
        int rank = n->op->flags & OP_ELEMENTWISE ? n->outputs[0]->t.rank : n->inputs[0]->t.rank;
        if (fused_op)
            TRY(convert_window(r, n, fused_op, for_cpu));
        else if (is_plain_transposed(n))
            TRY(convert_transposed(r, n));
        else if (n->op == &integer_conv_op)
            TRY(follow(r, n, n->inputs[LINEAR_WEIGHTS]->t.rank));
        else if (can_follow(r, n, rank) || (for_cpu && blends_many_planes(n)))
            TRY(follow(r, n, rank));
    }
    return NULL;
}

linnet_status *move_channels_last(graph *g) {
    return choose_layouts(g, false);
}

linnet_status *choose_cpu_layouts(graph *g) {
    return choose_layouts(g, true);
}
