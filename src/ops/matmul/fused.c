/* The shape rule of the product that rewrites make. */
#include "ops/fused.h"

#include "ops/params.h"

/* A rewrite proved this for all inputs that are not empty. Kernels must not depend on a proof. */
linnet_status *check_epilogue(const op_call *c) {
    const tensor *residual = c->in[LINEAR_RESIDUAL], *y = c->out[0];
    if (c->dims || !residual || tensor_same_shape(residual, y))
        return NULL;
    return INVALID("shapes %s and %s cannot be added", shape_text(y).text,
                   shape_text(residual).text);
}

static linnet_status *infer_fused_matmul(op_call *c) {
    tensor *y = c->out[0];
    TRY(matmul_shape(c->dims, c->in[LINEAR_INPUT], c->in[LINEAR_WEIGHTS],
                     ((const linear_params *)c->params)->transposed, y));
    return check_epilogue(c);
}

const op fused_matmul_op = {"FusedMatMul",
                            1,
                            "TT?TTT>T",
                            TYPE_BIT(LINNET_FLOAT32),
                            infer_fused_matmul,
                            .flags = OP_LINEAR,
                            .params_size = sizeof(linear_params)};
