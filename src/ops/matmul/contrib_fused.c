/* com.microsoft's FusedGemm, and FusedMatMul or TransposeMatMul, which ONNX Runtime's optimiser
 * saves. */
#include "ops/composite.h"
#include "ops/expect_shape.h"

#include <limits.h>
#include <math.h>
#include <string.h>

static linnet_status *check_gemm(const node *n) {
    activated_gemm_params *p = n->params;
    return find_activation(p->activation, p->activation_alpha,
                           isnan(p->activation_gamma) ? p->activation_beta : p->activation_gamma,
                           &p->function);
}

static linnet_status *infer_activated_gemm(op_call *c) {
    return infer_as(c, op_find("", "Gemm", 7), c->params, c->in, c->out[0]);
}

static linnet_status *run_activated_gemm(const op_call *c) {
    TRY(run_as(c, op_find("", "Gemm", 7), c->params, c->in, c->out[0]));
    return apply_function(c, &((const activated_gemm_params *)c->params)->function, c->out[0],
                          NULL);
}

void scaled_matmul_order(const scaled_matmul_params *p, size_t input, int rank, int *order) {
    bool rotates = (input ? p->transBatchB : p->transBatchA) && rank > 2;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = !rotates || axis == rank - 1 ? axis : (axis + 1) % (rank - 1);
    if ((input ? p->transB : p->transA) && rank > 1) {
        order[rank - 1] = order[rank - 2];
        order[rank - 2] = rank - 1;
    }
}

/* Gives the shape of an input once it is transposed, and copies it to `data` unless that is null.
 */
static tensor transposed_input(const op_call *c, size_t input, void *data) {
    const tensor *x = c->in[input];
    tensor y = {x->type, x->rank, .data = data};
    int order[MAX_RANK];
    scaled_matmul_order(c->params, input, x->rank, order);
    for (int axis = 0; axis < x->rank; axis++)
        y.dims[axis] = x->dims[order[axis]];
    if (!data || !tensor_count(x))
        return y;
    ptrdiff_t strides[MAX_RANK];
    walk w;
    tensor_strides(x, strides);
    walk_begin(&w);
    for (int axis = 0; axis < x->rank; axis++)
        walk_add_axis(&w, (size_t)y.dims[axis], strides[order[axis]], 0, 0);
    walk_copy(&w, (range){0, tensor_count(x)}, data, x->data, linnet_type_size(x->type));
    return y;
}

static linnet_status *infer_scaled_matmul(op_call *c) {
    tensor a = transposed_input(c, 0, NULL), b = transposed_input(c, 1, NULL);
    return matmul_shape(c->dims, &a, &b, false, c->out[0]);
}

static size_t scaled_matmul_scratch(const op_call *c) {
    return size_product(tensor_count(c->out[0]), sizeof(double)) + tensor_bytes(c->in[0]) +
           tensor_bytes(c->in[1]);
}

/* The products are kept wide, since the scale may be what brings them into range. */
static linnet_status *run_scaled_matmul(const op_call *c) {
    tensor wide = *c->out[0];
    size_t count = tensor_count(&wide);
    double *products = wide.data = c->scratch;
    wide.type = LINNET_FLOAT64;
    tensor a = transposed_input(c, 0, products + count),
           b = transposed_input(c, 1, (char *)a.data + tensor_bytes(&a));
    TRY(run_as(c, op_find("", "MatMul", INT_MAX), NULL, (tensor *[]){&a, &b}, &wide));
    for (size_t i = 0; i < count && !stop_due_at(i, 1); i++)
        set_real(c->out[0], i, products[i] * ((const scaled_matmul_params *)c->params)->alpha);
    return NULL;
}

#define PARAMETER(field) FLOAT_OR(activated_gemm_params, field, NAN)
#define SWITCH(field) INT_OR(scaled_matmul_params, field, 0)

const op *const activated_product_ops[] = {
    OP(FusedGemm, 1, "TT?T>T", TYPES_FLOAT, infer_activated_gemm, run_activated_gemm, MICROSOFT,
       .check = check_gemm,
       PARAMS(activated_gemm_params, FLOAT_OR(gemm_params, alpha, 1),
              FLOAT_OR(gemm_params, beta, 1), INT_OR(gemm_params, transA, 0),
              INT_OR(gemm_params, transB, 0), TEXT(activated_gemm_params, activation),
              PARAMETER(activation_alpha), PARAMETER(activation_beta),
              PARAMETER(activation_gamma))),
    OP(FusedMatMul, 1, "TT>T", TYPES_FLOAT, infer_scaled_matmul, run_scaled_matmul, MICROSOFT,
       .scratch_size = scaled_matmul_scratch,
       PARAMS(scaled_matmul_params, FLOAT_OR(scaled_matmul_params, alpha, 1), SWITCH(transA),
              SWITCH(transB), SWITCH(transBatchA), SWITCH(transBatchB))),
    OP(TransposeMatMul, 1, "TT>T", TYPES_FLOAT, infer_scaled_matmul, run_scaled_matmul, MICROSOFT,
       .scratch_size = scaled_matmul_scratch,
       PARAMS(scaled_matmul_params, FLOAT_OR(scaled_matmul_params, alpha, 1), SWITCH(transA),
              SWITCH(transB))),
    NULL,
};
