/* Wraps each convolution and pool in a pair of Transposes, and sinks the second below every node
 * that can work in either layout. It then meets the next pair's first, and both go. */
#include "passes/quantize/fuse.h"

#include <string.h>

enum { MADE_HERE = 1 };

/* The axis that ends up at `axis` when the channels go to the end, or come back from there. */
static int source_axis(int axis, int rank, bool to_last) {
    if (axis == 0)
        return 0;
    if (to_last)
        return axis == rank - 1 ? 1 : axis + 1;
    return axis == 1 ? rank - 1 : axis - 1;
}

static bool moves_channels(const node *n, int rank, bool to_last) {
    int order[MAX_RANK];
    if (!node_is(n, "Transpose") || rank < 3 || n->inputs[0]->t.rank != rank ||
        !read_order(n, order))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (order[axis] != source_axis(axis, rank, to_last))
            return false;
    return true;
}

static linnet_status *add_move(graph *g, node *at, value *v, int rank, bool to_last,
                               value **result) {
    int order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = source_axis(axis, rank, to_last);
    return add_transpose(g, at, v, rank, order, result);
}

static bool came_channels_last(const value *v, int rank) {
    return moves_channels(v->producer, rank, false);
}

/* The same value with its channels last, if that exists. */
static value *twin_of(const value *v, int rank) {
    if (came_channels_last(v, rank))
        return v->producer->inputs[0];
    /* Only a twin that this pass made is sure to come before the node at hand. */
    enum { MOST_READERS = 32 }; /* the latest; a second twin costs less than a long search */
    size_t seen = 0;
    for (const use *u = v->uses; u && seen++ < MOST_READERS; u = u->next)
        if (u->reader->mark == MADE_HERE && moves_channels(u->reader, rank, true))
            return u->reader->outputs[0];
    return NULL;
}

/* `v`, widened to `rank` as broadcasting would, with its channels last. */
static linnet_status *channels_last(graph *g, node *at, value *v, int rank, value **twin) {
    static const int64_t leading[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    if ((*twin = twin_of(v, rank)))
        return NULL;
    if (v->t.rank != UNKNOWN_RANK && v->t.rank < rank)
        TRY(add_view(g, at, "Unsqueeze", v, leading, rank - v->t.rank, &v));
    TRY(add_move(g, at, v, rank, true, twin));
    if ((*twin)->producer)
        (*twin)->producer->mark = MADE_HERE;
    return NULL;
}

static linnet_status *convert_window(graph *g, node *n, const op *fused_op) {
    int rank = n->outputs[0]->t.rank;
    bool conv = fused_op == &fused_conv_op;
    value *inputs[] = {NULL, conv ? n->inputs[1] : NULL, conv ? n->inputs[2] : NULL}, *result;
    node *fused;
    TRY(channels_last(g, n, n->inputs[0], rank, &inputs[0]));
    TRY(add_node(g, n, fused_op, inputs, conv ? 3 : 1, &fused));
    memcpy(fused->params, n->params, sizeof(window_params));
    fused->channels_last = true;
    fused->summary = n->summary ? n->summary : n->op_type;
    TRY(finish_node(g, fused, &result));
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
static linnet_status *convert_transposed(graph *g, node *n) {
    const tensor shape = n->inputs[1]->t;
    value *x, *weights, *result;
    node *spread;
    TRY(channels_last(g, n, n->inputs[0], shape.rank, &x));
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
static bool can_follow(const node *n, int rank) {
    bool wanted = false;
    int gain = 0;
    for (size_t i = 0; i < data_inputs(n); i++) {
        const value *v = n->inputs[i];
        if (v->t.rank == UNKNOWN_RANK || (v->t.rank != rank && node_is(n, "Concat")))
            return false;
        wanted |= came_channels_last(v, rank);
        gain += came_channels_last(v, rank) && value_has_one_use(v);
        gain -= !v->t.known && tensor_same_shape(&v->t, &n->outputs[0]->t) && !twin_of(v, rank);
    }
    return wanted && gain >= 0 && (n->outputs[0]->t.rank == rank || leaves_no_layout(n, rank));
}

static linnet_status *restore_output(graph *g, node *n, size_t slot, int rank) {
    value *old = n->outputs[slot], *twin, *restored;
    tensor like = old->t;
    for (int axis = 0; axis < rank; axis++)
        like.dims[axis] = old->t.dims[source_axis(axis, rank, true)];
    TRY(detach_output(g, n, slot, &like, &twin));
    if (!old->uses)
        return NULL;
    TRY(add_move(g, n, twin, rank, false, &restored));
    reattach_output(g, n, old, restored);
    return NULL;
}

static linnet_status *follow(graph *g, node *n, int rank) {
    bool keeps_layout = !leaves_no_layout(n, rank);
    for (size_t i = 0; i < data_inputs(n); i++) {
        value *old = n->inputs[i], *twin;
        if (old->t.rank == 0)
            continue;
        TRY(channels_last(g, n, old, rank, &twin));
        node_set_input(n, i, twin);
        graph_prune(g, old);
    }
    n->channels_last = true;
    for (size_t i = 0; keeps_layout && i < n->output_count; i++)
        if (n->outputs[i]->t.rank == rank)
            TRY(restore_output(g, n, i, rank));
    return NULL;
}

linnet_status *move_channels_last(graph *g) {
    FOR_EACH_NODE (n, g)
        n->mark = 0;
    FOR_EACH_NODE (n, g) {
        const op *fused_op = window_op_for(n);
        if (!n->input_count || !n->inputs[0])
            continue;
        int rank = n->op->flags & OP_ELEMENTWISE ? n->outputs[0]->t.rank : n->inputs[0]->t.rank;
        if (fused_op)
            TRY(convert_window(g, n, fused_op));
        else if (is_plain_transposed(n))
            TRY(convert_transposed(g, n));
        else if (n->op == &integer_conv_op)
            TRY(follow(g, n, n->inputs[LINEAR_WEIGHTS]->t.rank));
        else if (can_follow(n, rank))
            TRY(follow(g, n, rank));
    }
    return NULL;
}
