/* Operators that read a shape or give the same bytes another one. */
#include "ops/params.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t start, end, allowzero, axis;
    int_list axes;
} shape_params;

range shape_axes(const node *n, int rank) {
    const shape_params *p = n->params;
    int64_t begin = clamp_int(p->start < 0 ? p->start + rank : p->start, 0, rank);
    return (range){(size_t)begin,
                   (size_t)clamp_int(p->end < 0 ? p->end + rank : p->end, begin, rank)};
}

static linnet_status *infer_shape(op_call *c) {
    range axes = shape_axes(c->node, c->in[0]->rank);
    c->out[0]->rank = 1;
    c->out[0]->dims[0] = (dim)(axes.end - axes.begin);
    return NULL;
}

static linnet_status *run_shape(const op_call *c) {
    memcpy(c->out[0]->data, c->in[0]->dims + shape_axes(c->node, c->in[0]->rank).begin,
           tensor_bytes(c->out[0]));
    return NULL;
}

static linnet_status *infer_size(op_call *c) {
    c->out[0]->rank = 0;
    return NULL;
}

static linnet_status *run_size(const op_call *c) {
    set_int(c->out[0], 0, (int64_t)tensor_count(c->in[0]));
    return NULL;
}

static linnet_status *cannot_reshape(const tensor *x, const short_list *target) {
    strbuf text = {0};
    for (int i = 0; i < target->count; i++) {
        if (dim_is_symbolic(target->at[i]))
            strbuf_printf(&text, "%s?", i ? ", " : "");
        else
            strbuf_printf(&text, "%s%" PRId64, i ? ", " : "", target->at[i]);
    }
    return INVALID("shape %s cannot be reshaped to [%s]", shape_text(x).text, text.text);
}

/* Sets the size at `open`, if there is one, so that the element counts match. */
static bool match_count(op_call *c, const tensor *x, tensor *y, int open) {
    if (x->rank == UNKNOWN_RANK) {
        if (open >= 0)
            y->dims[open] = dim_symbol(c->dims);
        return true;
    }
    dim count = dim_product(c->dims, x->dims, 0, x->rank),
        given = dim_product(c->dims, y->dims, 0, y->rank);
    if (open < 0)
        return !dims_conflict(count, given);
    y->dims[open] = dim_div(c->dims, count, given);
    return given != 0 && (dim_is_symbolic(count) || dim_is_symbolic(given) || count % given == 0);
}

/* What a symbolic size in the target comes to, given that 0 means "copy this axis". */
static dim computed_size(const op_call *c, const short_list *target, int axis) {
    const tensor *x = c->in[0];
    dim size = target->at[axis];
    if (dim_is_nonzero(c->dims, size))
        return size;
    if (x->rank == UNKNOWN_RANK)
        return dim_symbol(c->dims);
    /* Where a 0 has no axis to copy, or would leave no empty axis for an empty input, the run
     * fails. */
    bool fails = dim_zero_implies(c->dims, size, dim_product(c->dims, x->dims, 0, x->rank));
    for (int other = 0; other < target->count; other++)
        fails &= other == axis || target->at[other] > 0;
    return fails || axis >= x->rank ? size : dim_or_else(c->dims, size, x->dims[axis]);
}

static linnet_status *infer_reshape(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    if (!op_has_sizes(c, 1))
        return op_unknown_dims(c, y, op_length(c, 1));
    short_list target;
    TRY(op_list(c, 1, (int_list){0}, &target));
    int open = -1;
    bool zero_copies = !((const shape_params *)c->params)->allowzero;
    for (y->rank = 0; y->rank < target.count;) {
        dim size = target.at[y->rank];
        if (size == 0 && zero_copies) {
            if (x->rank != UNKNOWN_RANK && y->rank >= x->rank)
                return cannot_reshape(x, &target);
            size = x->rank == UNKNOWN_RANK ? dim_symbol(c->dims) : x->dims[y->rank];
        } else if (size == -1 && open < 0) {
            open = y->rank;
            size = 1;
        } else if (!dim_is_size(c->dims, size)) {
            return dim_is_symbolic(size) ? op_unknown_dims(c, y, target.count)
                                         : cannot_reshape(x, &target);
        } else if (dim_is_symbolic(size) && zero_copies) {
            size = computed_size(c, &target, y->rank);
        }
        TRY(op_append_dim(y, size));
    }
    return match_count(c, x, y, open) ? NULL : cannot_reshape(x, &target);
}

static linnet_status *infer_flatten(op_call *c) {
    const tensor *x = c->in[0];
    int64_t given = ((const shape_params *)c->params)->axis;
    int axis = x->rank;
    if (given != x->rank)
        TRY(op_axis(c, given, x->rank, &axis));
    c->out[0]->rank = 2;
    c->out[0]->dims[0] = dim_product(c->dims, x->dims, 0, axis);
    c->out[0]->dims[1] = dim_product(c->dims, x->dims, axis, x->rank);
    return NULL;
}

static bool lists(const short_list *axes, int axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] == axis)
            return true;
    return false;
}

static linnet_status *infer_squeeze(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    if (!op_has_numbers(c, 1))
        return NULL;
    short_list axes;
    TRY(op_list(c, 1, ((const shape_params *)c->params)->axes, &axes));
    TRY(op_axes(c, &axes, x->rank, 0));
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        dim size = x->dims[axis];
        if (!axes.count && dim_is_symbolic(size))
            return op_unknown_dims(c, y, UNKNOWN_RANK);
        if (axes.count ? !lists(&axes, axis) : size != 1)
            y->dims[y->rank++] = size;
        else if (dims_conflict(size, 1))
            return INVALID("axis %d of shape %s cannot be squeezed", axis, shape_text(x).text);
    }
    return NULL;
}

static linnet_status *infer_unsqueeze(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    if (!op_has_numbers(c, 1))
        return NULL;
    short_list axes;
    TRY(op_list(c, 1, ((const shape_params *)c->params)->axes, &axes));
    if (axes.count < 0)
        return INVALID("it has no axes");
    int rank = x->rank + axes.count;
    TRY(op_axes(c, &axes, (int)min_int(rank, WALK_RANK), 0));
    y->rank = 0;
    for (int next = 0; y->rank < rank;)
        TRY(op_append_dim(y, lists(&axes, y->rank) || next == x->rank ? 1 : x->dims[next++]));
    return NULL;
}

static linnet_status *infer_expand_dims(op_call *c) {
    TRY(op_expect_scalar(c, 1));
    return infer_unsqueeze(c);
}

#define IDENTITY "T>T", TYPES_ANY, infer_same_shape, run_copy, OP_VIEW | OP_MOVES
#define VIEW(infer) TYPES_TENSOR, infer, run_copy, OP_VIEW | OP_MOVES

const op *const shape_ops[] = {
    OP(Flatten, 1, "T>T", VIEW(infer_flatten), PARAMS(shape_params, INT_OR(shape_params, axis, 1))),
    OP(Identity, 1, IDENTITY),
    OP(Reshape, 5, "Ti>T", VIEW(infer_reshape) | OP_ANY_RANK,
       PARAMS(shape_params, INT_OR(shape_params, allowzero, 0))),
    OP(Shape, 1, "T>i", TYPES_TENSOR, infer_shape, run_shape, OP_SHAPE_ONLY,
       PARAMS(shape_params, INT_OR(shape_params, start, 0), INT_OR(shape_params, end, MAX_RANK))),
    OP(Size, 1, "T>i", TYPES_TENSOR, infer_size, run_size, OP_SHAPE_ONLY),
    OP(Squeeze, 1, "T?i>T", VIEW(infer_squeeze), PARAMS(shape_params, INTS(shape_params, axes))),
    OP(Unsqueeze, 1, "T?i>T", VIEW(infer_unsqueeze),
       PARAMS(shape_params, INTS(shape_params, axes))),
    /* ONNX Runtime's own. It saves the copies between devices, which Linnet places anew. */
    OP(ExpandDims, 1, "TI>T", VIEW(infer_expand_dims), .params_size = sizeof(shape_params),
       MICROSOFT),
    OP(MemcpyFromHost, 1, IDENTITY),
    OP(MemcpyToHost, 1, IDENTITY),
    OP(SampleOp, 1, IDENTITY, MICROSOFT),
    NULL,
};
