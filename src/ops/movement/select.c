/* Operators that place or pick elements by position. */
#include "ops/common.h"

typedef struct {
    int64_t axis, dtype, k, batch_axis, time_axis;
} select_params;

static linnet_status *hot_axis(const op_call *c, int *axis) {
    return op_axis(c, ((const select_params *)c->params)->axis, c->in[0]->rank + 1, axis);
}

static linnet_status *infer_one_hot(op_call *c) {
    tensor *y = c->out[0];
    int axis;
    dim depth;
    TRY(hot_axis(c, &axis));
    TRY(scalar_size(c, 1, 0, &depth));
    TRY(expect_at_least(depth, 0, "the depth"));
    TRY(op_expect_vector(c, 2, 2));
    y->rank = 0;
    TRY(op_append_dims(y, c->in[0], 0, axis));
    TRY(op_append_dim(y, depth));
    return op_append_dims(y, c->in[0], axis, c->in[0]->rank);
}

static linnet_status *run_one_hot(const op_call *c) {
    const tensor *indices = c->in[0], *y = c->out[0];
    int axis;
    TRY(hot_axis(c, &axis));
    lanes l = lanes_of(y, axis, axis + 1);
    size_t size = linnet_type_size(y->type), count = tensor_count(indices);
    /* Before opset 11, a negative index is out of range. */
    int64_t depth = y->dims[axis],
            lowest = c->node->opset < 11 || indices->type == LINNET_UINT64 ? 0 : -depth;
    fill_elements(y->data, c->in[2]->data, size, tensor_count(y));
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK) {
        int64_t hot[CHUNK];
        size_t n = min_size(CHUNK, count - at);
        load_ints(hot, indices->type, indices->data, at, 1, n);
        for (size_t i = 0; i < n; i++) {
            if (hot[i] < lowest || hot[i] >= depth)
                continue;
            size_t place = (size_t)(hot[i] < 0 ? hot[i] + depth : hot[i]);
            copy_block(y, lane_start(l, at + i) + place * l.inner, c->in[2], 1, size);
        }
    }
    return NULL;
}

/* Without an axis, the input counts as flat. */
static linnet_status *compressed_shape(const op_call *c, tensor *shape, int *axis) {
    const tensor *x = c->in[0];
    int64_t given = ((const select_params *)c->params)->axis;
    tensor_copy_shape(shape, x);
    if (given == ABSENT)
        set_shape(shape, 1, (dim[]){dim_product(c->dims, x->dims, 0, x->rank)});
    return op_axis(c, given == ABSENT ? 0 : given, shape->rank, axis);
}

static linnet_status *infer_compress(op_call *c) {
    const tensor *condition = c->in[1];
    int axis;
    TRY(op_expect_rank(condition, 1, 1));
    TRY(compressed_shape(c, c->out[0], &axis));
    dim *size = &c->out[0]->dims[axis];
    *size = op_has_numbers(c, 1) && !dim_is_symbolic(*size)
                ? (dim)count_truths(condition, (size_t)min_int(condition->dims[0], *size))
                : dim_symbol(c->dims);
    return NULL;
}

static linnet_status *run_compress(const op_call *c) {
    tensor shape;
    int axis;
    TRY(compressed_shape(c, &shape, &axis));
    lanes l = lanes_of(&shape, axis, axis + 1);
    size_t bytes = l.inner * linnet_type_size(c->in[0]->type),
           length = min_size(l.size, tensor_count(c->in[1])), kept = (size_t)c->out[0]->dims[axis];
    for (size_t at = 0, done = 0; at < length && !stop_due(); at += CHUNK) {
        size_t places[CHUNK],
            n = min_size(find_truths(places, c->in[1], at, min_size(CHUNK, length - at)),
                         kept - done);
        for (size_t outer = 0; n && outer < l.outer && !stop_due_at(outer, n * bytes); outer++)
            for (size_t i = 0; i < n; i++)
                copy_block(c->out[0], outer * kept + done + i, c->in[0], outer * l.size + places[i],
                           bytes);
        done += n;
    }
    return NULL;
}

static linnet_type eye_type(const node *n) {
    int64_t dtype = ((const select_params *)n->params)->dtype;
    return dtype == ABSENT ? n->inputs[0]->t.type : named_type(dtype);
}

static linnet_status *check_eye_type(const node *n) {
    return expect_result_type(n, TYPES_BASIC);
}

static linnet_status *infer_eye(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, 2));
    return infer_same_shape(c);
}

static linnet_status *run_eye(const op_call *c) {
    const tensor *y = c->out[0];
    int64_t rows = y->dims[0], columns = y->dims[1],
            k = clamp_int(((const select_params *)c->params)->k, -rows, columns);
    clear_until_stop(y->data, tensor_bytes(y));
    for (int64_t row = max_int(0, -k); row < min_int(rows, columns - k); row++)
        set_int(y, (size_t)(row * columns + row + k), 1);
    return NULL;
}

static linnet_status *check_reverse(const node *n) {
    const select_params *p = n->params;
    return (p->batch_axis == 0 || p->batch_axis == 1) && p->time_axis == 1 - p->batch_axis
               ? NULL
               : BAD_MODEL("of batch_axis and time_axis, one must be 0 and the other 1");
}

static linnet_status *infer_reverse(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, MAX_RANK));
    TRY(op_expect_vector(c, 1, c->in[0]->dims[((const select_params *)c->params)->batch_axis]));
    return infer_same_shape(c);
}

static linnet_status *run_reverse(const op_call *c) {
    const select_params *p = c->params;
    const tensor *x = c->in[0];
    size_t bytes = tensor_span(x, 2, x->rank) * linnet_type_size(x->type);
    int64_t steps = x->dims[p->time_axis], strides[] = {x->dims[1], 1};
    for (int64_t batch = 0; batch < x->dims[p->batch_axis] && !stop_due(); batch++) {
        int64_t length = int_at(c->in[1], (size_t)batch), start = batch * strides[p->batch_axis];
        if (length < 0 || length > steps)
            return INVALID("a sequence's length is %" PRId64 ", but must be from 0 to %" PRId64,
                           length, steps);
        for (int64_t t = 0; t < steps && !stop_due_at((size_t)t, bytes); t++)
            copy_block(c->out[0], (size_t)(start + t * strides[p->time_axis]), x,
                       (size_t)(start + (t < length ? length - 1 - t : t) * strides[p->time_axis]),
                       bytes);
    }
    return NULL;
}

const op *const select_ops[] = {
    OP(Compress, 9, "Tb>T", TYPES_TENSOR, infer_compress, run_compress, OP_MOVES,
       PARAMS(select_params, INT_OR(select_params, axis, ABSENT))),
    OP(EyeLike, 9, "T>R", TYPES_BASIC, infer_eye, run_eye, .result_type = eye_type,
       .set_types = check_eye_type,
       PARAMS(select_params, INT_OR(select_params, dtype, ABSENT), INT_OR(select_params, k, 0))),
    OP(OneHot, 9, "nnT>T", TYPES_UNPACKED, infer_one_hot, run_one_hot,
       PARAMS(select_params, INT_OR(select_params, axis, -1))),
    OP(ReverseSequence, 10, "Ti>T", TYPES_TENSOR, infer_reverse, run_reverse, OP_MOVES,
       .check = check_reverse,
       PARAMS(select_params, INT_OR(select_params, batch_axis, 1),
              INT_OR(select_params, time_axis, 0))),
    NULL,
};
