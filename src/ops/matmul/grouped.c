#include "ops/matmul/grouped.h"

#include "ops/expect_shape.h"
#include "ops/params.h"

#include <inttypes.h>

static linnet_status *infer_grouped(op_call *c) {
    const tensor *x = c->in[GROUPED_INPUT], *weights = c->in[GROUPED_WEIGHTS],
                 *indices = c->in[GROUPED_INDICES];
    tensor product;
    TRY(op_expect_rank(x, 2, 2));
    TRY(op_expect_rank(weights, 3, 3));
    TRY(op_expect_rank(indices, 2, 2));
    TRY(matmul_shape(c->dims, x, weights, ((const gemm_params *)c->params)->transB, &product));
    TRY(require_shape(indices, "group_indices", SHAPE(x->dims[0], indices->dims[1])));
    give_shape(c->out[0], SHAPE(x->dims[0], indices->dims[1], product.dims[2]));
    return require_shape(c->in[GROUPED_BIAS], "bias", SHAPE(weights->dims[0], product.dims[2]));
}

linnet_status *check_group_indices(const op_call *c) {
    const tensor *indices = c->in[GROUPED_INDICES];
    int64_t groups = c->in[GROUPED_WEIGHTS]->dims[0];
    for (size_t i = 0, count = tensor_count(indices); i < count; i++)
        if (int_at(indices, i) < 0 || int_at(indices, i) >= groups)
            return INVALID("index %" PRId64 " is out of range for %" PRId64 " groups",
                           int_at(indices, i), groups);
    return NULL;
}

static linnet_status *run_grouped(const op_call *c) {
    const tensor *y = c->out[0], *bias = c->in[GROUPED_BIAS];
    bool transposed = ((const gemm_params *)c->params)->transB;
    size_t depth = (size_t)c->in[GROUPED_INPUT]->dims[1], columns = (size_t)y->dims[2];
    TRY(check_group_indices(c));
    for (size_t i = 0, count = tensor_count(y); i < count && !stop_due_at(i, 8 * depth); i++) {
        size_t group = (size_t)int_at(c->in[GROUPED_INDICES], i / columns),
               row = i / columns / (size_t)y->dims[1], column = i % columns;
        double sum = bias ? real_at(bias, group * columns + column) : 0;
        for (size_t k = 0; k < depth; k++)
            sum += real_at(c->in[GROUPED_INPUT], row * depth + k) *
                   real_at(c->in[GROUPED_WEIGHTS],
                           group * depth * columns +
                               (transposed ? column * depth + k : k * columns + column));
        set_real(y, i, sum);
    }
    return NULL;
}

const op *const grouped_matmul_ops[] = {
    OP(GroupedMatMul, 29, "TTi?T>T", TYPES_FLOAT, infer_grouped, run_grouped,
       PARAMS(gemm_params, INT_OR(gemm_params, transB, 0))),
    NULL,
};
