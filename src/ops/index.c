/* Gathers and scatters: operators that take positions from data, and so check each one. */
#include "ops/params.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { SCATTER_SET, SCATTER_ADD, SCATTER_MUL, SCATTER_MAX, SCATTER_MIN };

typedef struct {
    int64_t axis, batch_dims;
    int reduction;
} index_params;

static inline linnet_status *read_index(const tensor *indices, size_t at, int64_t size,
                                        size_t *index) {
    int64_t given;
    if (indices->type == LINNET_INT64)
        memcpy(&given, (const char *)indices->data + at * sizeof given, sizeof given);
    else
        given = int_at(indices, at);
    if (given < -size || given >= size)
        return INVALID("index %" PRId64 " is out of range for an axis of size %" PRId64, given,
                       size);
    *index = (size_t)(given < 0 ? given + size : given);
    return NULL;
}

static linnet_status *indexed_axis(const op_call *c, int *axis) {
    return op_axis(c, ((const index_params *)c->params)->axis, c->in[0]->rank, axis);
}

static inline void copy_block(const tensor *to, size_t to_index, const tensor *from,
                              size_t from_index, size_t bytes) {
    char *out = (char *)to->data + to_index * bytes;
    const char *in = (const char *)from->data + from_index * bytes;
    /* Single elements are common, and a call for each would dominate. */
    if (bytes == 4)
        memcpy(out, in, 4);
    else if (bytes == 1)
        *out = *in;
    else
        memcpy(out, in, bytes);
}

static linnet_status *infer_gather(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    int axis;
    TRY(indexed_axis(c, &axis));
    y->rank = 0;
    TRY(op_append_dims(y, x, 0, axis));
    TRY(op_append_dims(y, c->in[1], 0, c->in[1]->rank));
    return op_append_dims(y, x, axis + 1, x->rank);
}

static linnet_status *run_gather(const op_call *c) {
    int axis;
    TRY(indexed_axis(c, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    size_t count = tensor_count(c->in[1]), bytes = l.inner * linnet_type_size(c->in[0]->type),
           index;
    for (size_t outer = 0; outer < l.outer; outer++) {
        for (size_t i = 0; i < count; i++) {
            TRY(read_index(c->in[1], i, (int64_t)l.size, &index));
            copy_block(c->out[0], outer * count + i, c->in[0], outer * l.size + index, bytes);
        }
    }
    return NULL;
}

static void reduce_into(int reduction, const tensor *y, size_t to, const tensor *updates,
                        size_t from) {
    if (type_in(y->type, TYPES_FLOAT)) {
        double a = real_at(y, to), b = real_at(updates, from);
        bool keep = isnan(a) || (reduction == SCATTER_MAX ? a > b : a < b);
        const double results[] = {b, a + b, a * b, keep ? a : b, keep ? a : b};
        set_real(y, to, results[reduction]);
        return;
    }
    uint64_t a = (uint64_t)int_at(y, to), b = (uint64_t)int_at(updates, from);
    bool larger = y->type == LINNET_UINT64 ? a > b : (int64_t)a > (int64_t)b;
    const uint64_t results[] = {b, a + b, a * b, larger ? a : b, larger ? b : a};
    set_int(y, to, (int64_t)results[reduction]);
}

/* Moves block `place` of the data to or from block `item` of the gathered or scattered side. */
static inline void exchange(const op_call *c, bool scatter, size_t place, size_t item, size_t block,
                            size_t bytes) {
    int reduction = ((const index_params *)c->params)->reduction;
    if (!scatter)
        copy_block(c->out[0], item, c->in[0], place, bytes);
    else if (reduction == SCATTER_SET)
        copy_block(c->out[0], place, c->in[2], item, bytes);
    else
        for (size_t i = 0; i < block; i++)
            reduce_into(reduction, c->out[0], place * block + i, c->in[2], item * block + i);
}

static linnet_status *expect_updates(op_call *c, const tensor *expected) {
    const tensor *updates = c->in[2];
    bool fits = updates->rank == expected->rank;
    for (int axis = 0; fits && axis < updates->rank; axis++)
        fits = !dims_conflict(updates->dims[axis], expected->dims[axis]);
    if (!fits)
        return INVALID("the updates have shape %s, and %s was expected", shape_text(updates).text,
                       shape_text(expected).text);
    return infer_same_shape(c);
}

static linnet_status *infer_gather_elements(op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int indexed;
    TRY(indexed_axis(c, &indexed));
    TRY(op_expect_rank(indices, x->rank, x->rank));
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != indexed && dims_conflict(indices->dims[axis], x->dims[axis]) &&
            indices->dims[axis] > x->dims[axis])
            return INVALID("indices of shape %s reach outside data of shape %s",
                           shape_text(indices).text, shape_text(x).text);
    tensor_copy_shape(c->out[0], indices);
    return NULL;
}

static linnet_status *infer_scatter_elements(op_call *c) {
    TRY(infer_gather_elements(c));
    return expect_updates(c, c->in[1]);
}

static linnet_status *exchange_elements(const op_call *c, bool scatter) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int indexed;
    TRY(indexed_axis(c, &indexed));
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(x, strides);
    walk w;
    walk_begin(&w);
    for (int axis = 0; axis < x->rank; axis++)
        walk_add_axis(&w, (size_t)indices->dims[axis], axis == indexed ? 0 : strides[axis], 0, 0);
    walk_cursor at;
    size_t bytes = linnet_type_size(x->type), index;
    for (walk_seek(&w, (range){0, tensor_count(indices)}, &at); walk_next(&w, &at, SIZE_MAX);) {
        for (size_t i = 0; i < at.count; i++) {
            TRY(read_index(indices, at.position + i, x->dims[indexed], &index));
            size_t place =
                at.offset[0] + i * (size_t)walk_step(&w, 0) + index * (size_t)strides[indexed];
            exchange(c, scatter, place, at.position + i, 1, bytes);
        }
    }
    return NULL;
}

static linnet_status *run_gather_elements(const op_call *c) {
    return exchange_elements(c, false);
}

static linnet_status *run_scatter_elements(const op_call *c) {
    TRY(run_copy(c));
    return exchange_elements(c, true);
}

static linnet_status *infer_gather_nd(op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int64_t batch = ((const index_params *)c->params)->batch_dims;
    TRY(op_expect_rank(indices, 1, MAX_RANK));
    dim depth = indices->dims[indices->rank - 1];
    if (dim_is_symbolic(depth))
        return NULL;
    bool fits = batch >= 0 && batch < indices->rank && batch + depth <= x->rank;
    for (int axis = 0; fits && axis < batch; axis++)
        fits = !dims_conflict(indices->dims[axis], x->dims[axis]);
    if (!fits)
        return INVALID("indices of shape %s do not fit data of shape %s", shape_text(indices).text,
                       shape_text(x).text);
    c->out[0]->rank = 0;
    TRY(op_append_dims(c->out[0], indices, 0, indices->rank - 1));
    return op_append_dims(c->out[0], x, (int)(batch + depth), x->rank);
}

static linnet_status *infer_scatter_nd(op_call *c) {
    TRY(infer_gather_nd(c));
    return c->out[0]->rank == UNKNOWN_RANK ? infer_same_shape(c) : expect_updates(c, c->out[0]);
}

static linnet_status *exchange_blocks(const op_call *c, bool scatter) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int batch = (int)((const index_params *)c->params)->batch_dims,
        depth = (int)indices->dims[indices->rank - 1];
    size_t batches = tensor_span(indices, 0, batch),
           each = tensor_span(indices, batch, indices->rank - 1);
    size_t block = tensor_span(x, batch + depth, x->rank),
           bytes = block * linnet_type_size(x->type), index;
    for (size_t b = 0, item = 0; b < batches; b++) {
        for (; item < (b + 1) * each; item++) {
            size_t place = b;
            for (int axis = 0; axis < depth; axis++) {
                TRY(read_index(indices, item * (size_t)depth + (size_t)axis, x->dims[batch + axis],
                               &index));
                place = place * (size_t)x->dims[batch + axis] + index;
            }
            exchange(c, scatter, place, item, block, bytes);
        }
    }
    return NULL;
}

static linnet_status *run_gather_nd(const op_call *c) {
    return exchange_blocks(c, false);
}

static linnet_status *run_scatter_nd(const op_call *c) {
    TRY(run_copy(c));
    return exchange_blocks(c, true);
}

#define AXIS INT_OR(index_params, axis, 0)
#define REDUCTION CHOICE(index_params, reduction, "none|add|mul|max|min")

const op index_ops[] = {
    {"Gather", 1, "Ti>T", TYPES_TENSOR, infer_gather, run_gather, OP_MOVES,
     PARAMS(index_params, AXIS)},
    {"GatherElements", 11, "Ti>T", TYPES_TENSOR, infer_gather_elements, run_gather_elements,
     OP_MOVES, PARAMS(index_params, AXIS)},
    {"GatherND", 11, "Ti>T", TYPES_TENSOR, infer_gather_nd, run_gather_nd, OP_MOVES,
     PARAMS(index_params, INT_OR(index_params, batch_dims, 0))},
    {"Scatter", 9, "TiT>T", TYPES_UNPACKED, infer_scatter_elements, run_scatter_elements,
     PARAMS(index_params, AXIS)},
    {"ScatterElements", 11, "TiT>T", TYPES_UNPACKED, infer_scatter_elements, run_scatter_elements,
     PARAMS(index_params, AXIS, REDUCTION)},
    {"ScatterND", 11, "TiT>T", TYPES_UNPACKED, infer_scatter_nd, run_scatter_nd,
     PARAMS(index_params, REDUCTION)},
    {0},
};
