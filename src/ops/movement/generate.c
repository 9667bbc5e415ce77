/* Operators that make a tensor from a few numbers. */
#include "ops/common.h"

typedef struct {
    const tensor *value;
} fill_params;

static linnet_status *check_fill(const node *n) {
    const tensor *filler = ((const fill_params *)n->params)->value;
    return !filler || tensor_count(filler) == 1 ? NULL : BAD_MODEL("its value must be one element");
}

static linnet_type fill_type(const node *n) {
    const tensor *filler = ((const fill_params *)n->params)->value;
    return filler ? filler->type : LINNET_FLOAT32;
}

static linnet_status *infer_fill(op_call *c) {
    tensor *y = c->out[0];
    if (!op_has_sizes(c, 0))
        return op_unknown_dims(c, y, op_length(c, 0));
    short_list sizes;
    TRY(op_list(c, 0, (int_list){0}, &sizes));
    for (y->rank = 0; y->rank < sizes.count;)
        TRY(op_append_dim(y, sizes.at[y->rank]));
    return NULL;
}

static linnet_status *run_fill(const op_call *c) {
    const tensor *filler = ((const fill_params *)c->params)->value;
    const tensor *y = c->out[0];
    if (type_in(y->type, TYPES_PACKED)) {
        for (size_t i = 0, count = tensor_count(y); i < count && !stop_due_at(i, 8); i++)
            store_element_bits(y->type, y->data, i, load_element_bits(y->type, filler->data, 0));
        return NULL;
    }
    fill_elements(y->data, filler ? filler->data : NULL, linnet_type_size(y->type),
                  tensor_count(y));
    return NULL;
}

/* Only com.microsoft's Range may omit it. */
static const tensor *step_of(const op_call *c) {
    static const int64_t one = 1;
    static const tensor usual = {LINNET_INT64, .data = (void *)&one};
    return c->in[2] ? c->in[2] : &usual;
}

static dim integer_steps(const op_call *c) {
    dim start = op_size_at(c, 0, 0), limit = op_size_at(c, 1, 0),
        delta = c->in[2] ? op_size_at(c, 2, 0) : 1;
    dim length = delta > 0 ? dim_sub(c->dims, limit, start) : dim_sub(c->dims, start, limit);
    return dim_div_up(c->dims, dim_max(c->dims, length, 0),
                      delta > 0 ? delta : dim_sub(c->dims, 0, delta));
}

static linnet_status *infer_range(op_call *c) {
    bool real = type_in(c->in[0]->type, TYPES_FLOAT), readable = true;
    for (size_t i = 0; i < 3; i++) {
        TRY(op_expect_scalar(c, i));
        readable &= real || i == 2 ? op_has_numbers(c, i) : op_has_sizes(c, i);
    }
    if (!readable)
        return op_unknown_dims(c, c->out[0], 1);
    double delta = real_at(step_of(c), 0);
    if (delta == 0)
        return INVALID("its step is 0");
    c->out[0]->rank = 1;
    c->out[0]->dims[0] =
        real ? max_int(real_to_int(ceil((real_at(c->in[1], 0) - real_at(c->in[0], 0)) / delta)), 0)
             : integer_steps(c);
    return NULL;
}

static linnet_status *run_range(const op_call *c) {
    const tensor *y = c->out[0];
    double start = real_at(c->in[0], 0), delta = real_at(step_of(c), 0);
    uint64_t whole_start = (uint64_t)int_at(c->in[0], 0),
             whole_delta = (uint64_t)int_at(step_of(c), 0);
    size_t count = tensor_count(y);
    for (size_t i = 0; type_in(y->type, TYPES_FLOAT) && i < count && !stop_due_at(i, 1); i++)
        set_number(y, i, start + (double)(int64_t)i * delta);
    for (size_t at = 0; !type_in(y->type, TYPES_FLOAT) && at < count && !stop_due_at(at, 1);
         at += CHUNK) {
        int64_t values[CHUNK];
        for (size_t i = 0; i < CHUNK; i++)
            values[i] = (int64_t)(whole_start + (at + i) * whole_delta);
        store_ints(y->type, y->data, at, values, min_size(CHUNK, count - at));
    }
    return NULL;
}

const op *const generate_ops[] = {
    OP(ConstantOfShape, 9, "T>R", TYPES_INDEX, infer_fill, run_fill, .check = check_fill,
       .result_type = fill_type, PARAMS(fill_params, TENSOR(fill_params, value))),
    OP(Range, 11, "TTT>T", TYPES_FLOAT | TYPES_SIGNED, infer_range, run_range,
       PARAMS(fill_params, IGNORED(stash_type))),
    OP(Range, 1, "TT?T>T", TYPES_FLOAT | TYPES_SIGNED, infer_range, run_range, MICROSOFT),
    NULL,
};
