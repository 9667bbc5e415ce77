/* Operators whose result is their input read with other strides. */
#include "ops/params.h"

#include <inttypes.h>

static linnet_status *run_strided(const op_call *c) {
    const strided_detail *detail = c->node->op->detail;
    size_t first = 0, size = linnet_type_size(c->out[0]->type);
    walk w;
    walk_begin(&w);
    TRY(detail->view(c, &w, &first));
    walk_copy(&w, (range){0, tensor_count(c->out[0])}, c->out[0]->data,
              (const char *)c->in[0]->data + first * size, size);
    return NULL;
}

static void add_permuted(walk *w, const tensor *x, const int *order) {
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(x, strides);
    for (int axis = 0; axis < x->rank; axis++)
        walk_add_axis(w, (size_t)x->dims[order[axis]], strides[order[axis]], 0, 0);
}

linnet_status *transpose_order(const node *n, int rank, int *order) {
    int_list perm = ((const transpose_params *)n->params)->perm;
    if (perm.at && perm.count != (size_t)rank)
        return INVALID("perm has %zu axes, but the input has rank %d", perm.count, rank);
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t from = perm.at ? perm.at[axis] : rank - 1 - axis;
        if (from < 0 || from >= rank || (seen >> from & 1))
            return INVALID("perm does not list each axis once");
        seen |= 1u << from;
        order[axis] = (int)from;
    }
    return NULL;
}

static linnet_status *infer_transpose(op_call *c) {
    int order[MAX_RANK];
    TRY(transpose_order(c->node, c->in[0]->rank, order));
    c->out[0]->rank = c->in[0]->rank;
    for (int axis = 0; axis < c->in[0]->rank; axis++)
        c->out[0]->dims[axis] = c->in[0]->dims[order[axis]];
    return NULL;
}

static linnet_status *view_transpose(const op_call *c, walk *w, size_t *first) {
    int order[MAX_RANK];
    TRY(transpose_order(c->node, c->in[0]->rank, order));
    add_permuted(w, c->in[0], order);
    *first = 0;
    return NULL;
}

typedef struct {
    int_list starts, ends, axes;
} slice_params;

typedef struct {
    dim start, step, count;
} stretch;

static dim place_index(dim_pool *dims, dim index, dim size, dim lowest, dim highest) {
    if (dim_is_size(dims, index))
        return dim_min(dims, index, highest);
    return dim_max(dims, dim_add(dims, size, index), lowest);
}

static stretch slice_axis(dim_pool *dims, dim size, dim start, dim end, dim step) {
    bool signs_known = (!dim_is_symbolic(start) || dim_is_size(dims, start)) &&
                       (!dim_is_symbolic(end) || dim_is_size(dims, end));
    if (!signs_known)
        return (stretch){0, 1, dim_symbol(dims)};
    dim last = dim_sub(dims, size, 1), length;
    if (step > 0) {
        start = place_index(dims, start, size, 0, size);
        length = dim_sub(dims, place_index(dims, end, size, 0, size), start);
    } else {
        start = dim_min(dims, place_index(dims, start, size, 0, last), last);
        length = dim_sub(dims, start, place_index(dims, end, size, -1, last));
    }
    return (stretch){
        start, step,
        dim_div_up(dims, dim_max(dims, length, 0), step > 0 ? step : dim_sub(dims, 0, step))};
}

static linnet_status *read_slice(const op_call *c, bool bounds_known, stretch *stretches) {
    const slice_params *p = c->params;
    const tensor *x = c->in[0];
    short_list starts = {0}, ends = {0}, axes, steps;
    if (bounds_known) {
        TRY(op_list(c, 1, p->starts, &starts));
        TRY(op_list(c, 2, p->ends, &ends));
    }
    TRY(op_list(c, 3, p->axes, &axes));
    TRY(op_list(c, 4, (int_list){0}, &steps));
    TRY(op_axes(c, &axes, x->rank, bounds_known ? starts.count : x->rank));
    if (bounds_known && (starts.count != axes.count || ends.count != axes.count ||
                         (steps.count >= 0 && steps.count != axes.count)))
        return INVALID("starts, ends, axes and steps must have one length");
    for (int axis = 0; axis < x->rank; axis++)
        stretches[axis] = (stretch){0, 1, x->dims[axis]};
    for (int i = 0; i < axes.count; i++) {
        stretch *s = &stretches[axes.at[i]];
        dim step = i < steps.count ? steps.at[i] : 1;
        if (step == 0)
            return INVALID("a step is 0");
        if (bounds_known)
            *s = slice_axis(c->dims, s->count, starts.at[i], ends.at[i], step);
        else
            s->count = dim_symbol(c->dims);
    }
    return NULL;
}

static linnet_status *infer_slice(op_call *c) {
    if (!op_has_numbers(c, 3) || !op_has_numbers(c, 4))
        return op_unknown_dims(c, c->out[0], c->in[0]->rank);
    stretch stretches[MAX_RANK];
    TRY(read_slice(c, op_has_sizes(c, 1) && op_has_sizes(c, 2), stretches));
    c->out[0]->rank = c->in[0]->rank;
    for (int axis = 0; axis < c->in[0]->rank; axis++)
        c->out[0]->dims[axis] = stretches[axis].count;
    return NULL;
}

static linnet_status *view_slice(const op_call *c, walk *w, size_t *first) {
    stretch stretches[MAX_RANK];
    ptrdiff_t strides[MAX_RANK];
    TRY(read_slice(c, true, stretches));
    tensor_strides(c->in[0], strides);
    for (int axis = 0; axis < c->in[0]->rank; axis++) {
        const stretch *s = &stretches[axis];
        *first += (size_t)(s->start * strides[axis]);
        walk_add_axis(w, (size_t)s->count, s->count > 1 ? (ptrdiff_t)s->step * strides[axis] : 0, 0,
                      0);
    }
    return NULL;
}

typedef struct {
    int_list border; /* left, top, right and bottom */
    int_list scale;  /* the result's height and width, in place of the last two borders */
} crop_params;

static linnet_status *check_crop(const node *n) {
    const crop_params *p = n->params;
    if (p->border.count != 4 || (p->scale.count && p->scale.count != 2))
        return BAD_MODEL("border must have 4 values, and scale 2 if it is given");
    for (size_t i = 0; i < 4 + p->scale.count; i++) {
        int64_t size = i < 4 ? p->border.at[i] : p->scale.at[i - 4];
        if (size < 0 || size > INT32_MAX)
            return BAD_MODEL("border or scale holds %" PRId64 ", which is out of range", size);
    }
    return NULL;
}

static linnet_status *infer_crop(op_call *c) {
    const crop_params *p = c->params;
    TRY(op_expect_rank(c->in[0], 4, 4));
    tensor_copy_shape(c->out[0], c->in[0]);
    for (int i = 0; i < 2; i++) {
        dim *size = &c->out[0]->dims[2 + i], before = p->border.at[1 - i],
            after = p->border.at[3 - i], wanted = p->scale.count ? p->scale.at[i] : 0;
        if (!dim_is_symbolic(*size) && *size < before + max_int(after, wanted))
            return INVALID("the crop does not fit in shape %s", shape_text(c->in[0]).text);
        *size = p->scale.count ? wanted : dim_sub(c->dims, *size, before + after);
    }
    return NULL;
}

static linnet_status *view_crop(const op_call *c, walk *w, size_t *first) {
    const int64_t *border = ((const crop_params *)c->params)->border.at;
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(c->in[0], strides);
    *first = (size_t)(border[1] * strides[2] + border[0]);
    for (int axis = 0; axis < 4; axis++)
        walk_add_axis(w, (size_t)c->out[0]->dims[axis], strides[axis], 0, 0);
    return NULL;
}

/* Reads the second input as a list of sizes. The rank is unknown if its length is. */
static linnet_status *read_sizes(op_call *c, tensor *sizes) {
    if (!op_has_sizes(c, 1))
        return op_unknown_dims(c, sizes, op_length(c, 1));
    short_list list;
    TRY(op_list(c, 1, (int_list){0}, &list));
    for (sizes->rank = 0; sizes->rank < list.count;) {
        dim size = list.at[sizes->rank];
        if (size < 0 && !dim_is_symbolic(size))
            return INVALID("input 1 holds the negative size %" PRId64, size);
        TRY(op_append_dim(sizes, size));
    }
    return NULL;
}

static linnet_status *infer_expand(op_call *c) {
    tensor target = {0};
    TRY(read_sizes(c, &target));
    if (target.rank == UNKNOWN_RANK)
        return NULL;
    tensor_copy_shape(c->out[0], c->in[0]);
    if (!broadcast_shape(c->dims, c->out[0], &target, target.rank))
        return INVALID("shape %s cannot be expanded to %s", shape_text(c->in[0]).text,
                       shape_text(&target).text);
    return c->needs_data ? op_unknown_dims(c, c->out[0], c->out[0]->rank) : NULL;
}

static linnet_status *view_expand(const op_call *c, walk *w, size_t *first) {
    walk_broadcast(w, c->out[0], c->out[0]->rank, (const tensor *const *)c->in, 1, 0);
    *first = 0;
    return NULL;
}

static linnet_status *infer_tile(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    TRY(op_expect_vector(c, 1, x->rank));
    if (!op_has_sizes(c, 1))
        return op_unknown_dims(c, y, x->rank);
    TRY(read_sizes(c, y));
    for (int axis = 0; axis < x->rank; axis++)
        y->dims[axis] = dim_mul(c->dims, x->dims[axis], y->dims[axis]);
    return NULL;
}

static linnet_status *view_tile(const op_call *c, walk *w, size_t *first) {
    const tensor *x = c->in[0];
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(x, strides);
    for (int axis = 0; axis < x->rank; axis++) {
        walk_add_axis(w, (size_t)(c->out[0]->dims[axis] / x->dims[axis]), 0, 0, 0);
        walk_add_axis(w, (size_t)x->dims[axis], strides[axis], 0, 0);
    }
    *first = 0;
    return NULL;
}

typedef struct {
    int64_t blocksize;
    int mode; /* 0: the block's position varies slower than the channel */
} block_params;

static linnet_status *check_block(const node *n) {
    int64_t size = ((const block_params *)n->params)->blocksize;
    return size > 0 && size <= INT32_MAX ? NULL
                                         : BAD_MODEL("blocksize %" PRId64 " is out of range", size);
}

static linnet_status *scale_axes(op_call *c, const int64_t *times, const int64_t *over) {
    const tensor *x = c->in[0];
    TRY(op_expect_rank(x, 4, 4));
    c->out[0]->rank = 4;
    for (int axis = 0; axis < 4; axis++) {
        if (!dim_is_symbolic(x->dims[axis]) && x->dims[axis] % over[axis])
            return INVALID("axis %d of shape %s is not a multiple of %" PRId64, axis,
                           shape_text(x).text, over[axis]);
        c->out[0]->dims[axis] =
            dim_mul(c->dims, dim_div(c->dims, x->dims[axis], over[axis]), times[axis]);
    }
    return NULL;
}

static linnet_status *infer_depth_to_space(op_call *c) {
    int64_t b = ((const block_params *)c->params)->blocksize;
    return scale_axes(c, (int64_t[]){1, 1, b, b}, (int64_t[]){1, b * b, 1, 1});
}

static linnet_status *infer_space_to_depth(op_call *c) {
    int64_t b = ((const block_params *)c->params)->blocksize;
    return scale_axes(c, (int64_t[]){1, b * b, 1, 1}, (int64_t[]){1, 1, b, b});
}

static linnet_status *view_depth_to_space(const op_call *c, walk *w, size_t *first) {
    const block_params *p = c->params;
    const int64_t *x = c->in[0]->dims, b = p->blocksize, channels = c->out[0]->dims[1];
    if (p->mode)
        add_permuted(w, &(tensor){.rank = 6, .dims = {x[0], channels, b, b, x[2], x[3]}},
                     (int[]){0, 1, 4, 2, 5, 3});
    else
        add_permuted(w, &(tensor){.rank = 6, .dims = {x[0], b, b, channels, x[2], x[3]}},
                     (int[]){0, 3, 4, 1, 5, 2});
    *first = 0;
    return NULL;
}

static linnet_status *view_space_to_depth(const op_call *c, walk *w, size_t *first) {
    const block_params *p = c->params;
    const int64_t *x = c->in[0]->dims, b = p->blocksize;
    tensor blocks = {.rank = 6, .dims = {x[0], x[1], x[2] / b, b, x[3] / b, b}};
    add_permuted(w, &blocks, p->mode ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4});
    *first = 0;
    return NULL;
}

typedef struct {
    int64_t dim, size, step;
} unfold_params;

static linnet_status *check_unfold(const node *n) {
    const unfold_params *p = n->params;
    return p->size > 0 && p->step > 0 ? NULL : BAD_MODEL("size and step must be above 0");
}

static linnet_status *infer_unfold(op_call *c) {
    const unfold_params *p = c->params;
    tensor *y = c->out[0];
    int axis;
    TRY(op_axis(c, p->dim, c->in[0]->rank, &axis));
    tensor_copy_shape(y, c->in[0]);
    if (!dim_is_symbolic(y->dims[axis]) && y->dims[axis] < p->size)
        return INVALID("size is %" PRId64 ", which is more than axis %d of shape %s", p->size, axis,
                       shape_text(y).text);
    y->dims[axis] =
        dim_add(c->dims, dim_div(c->dims, dim_sub(c->dims, y->dims[axis], p->size), p->step), 1);
    return op_append_dim(y, p->size);
}

static linnet_status *view_unfold(const op_call *c, walk *w, size_t *first) {
    const unfold_params *p = c->params;
    const tensor *x = c->in[0];
    ptrdiff_t strides[MAX_RANK];
    int unfolded;
    TRY(op_axis(c, p->dim, x->rank, &unfolded));
    tensor_strides(x, strides);
    for (int axis = 0; axis < x->rank; axis++)
        walk_add_axis(w, (size_t)c->out[0]->dims[axis],
                      strides[axis] *
                          (axis == unfolded ? (ptrdiff_t)min_int(p->step, x->dims[axis]) : 1),
                      0, 0);
    walk_add_axis(w, (size_t)p->size, strides[unfolded], 0, 0);
    *first = 0;
    return NULL;
}

#define STRIDED(infer, view, more)                                                                 \
    TYPES_TENSOR, infer, run_strided, OP_MOVES | (more), &(const strided_detail) {                 \
        view                                                                                       \
    }
#define BLOCKS                                                                                     \
    .check = check_block, PARAMS(block_params, INT_REQUIRED(block_params, blocksize),              \
                                 CHOICE(block_params, mode, "DCR|CRD"))

const op *const strided_ops[] = {
    OP(Crop, 1, "T>T", STRIDED(infer_crop, view_crop, 0), .check = check_crop,
       PARAMS(crop_params, INTS(crop_params, border), INTS(crop_params, scale))),
    OP(DepthToSpace, 1, "T>T", STRIDED(infer_depth_to_space, view_depth_to_space, 0), BLOCKS),
    OP(DynamicSlice, 1, "Tii?ii>T", STRIDED(infer_slice, view_slice, 0),
       .params_size = sizeof(slice_params)),
    OP(Expand, 8, "Ti>T", STRIDED(infer_expand, view_expand, 0)),
    OP(Slice, 1, "T?iiii>T", STRIDED(infer_slice, view_slice, OP_ANY_LAYOUT),
       PARAMS(slice_params, INTS(slice_params, starts), INTS(slice_params, ends),
              INTS(slice_params, axes))),
    OP(SpaceToDepth, 1, "T>T", STRIDED(infer_space_to_depth, view_space_to_depth, 0), BLOCKS),
    OP(Tile, 6, "Ti>T", STRIDED(infer_tile, view_tile, 0)),
    OP(Transpose, 1, "T>T", STRIDED(infer_transpose, view_transpose, 0),
       PARAMS(transpose_params, INTS(transpose_params, perm))),
    OP(UnfoldTensor, 1, "T>T", STRIDED(infer_unfold, view_unfold, 0), MICROSOFT,
       .check = check_unfold,
       PARAMS(unfold_params, INT_OR(unfold_params, dim, -1), INT_REQUIRED(unfold_params, size),
              INT_OR(unfold_params, step, 1))),
    NULL,
};
