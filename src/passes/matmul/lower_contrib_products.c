/* ONNX Runtime's FusedConv, FusedGemm and FusedMatMul become standard nodes, which later passes
 * fuse again. */
#include "passes/build.h"

static linnet_status *lower_activated_product(graph *g, node *n) {
    bool is_conv = node_is_contrib(n, "FusedConv");
    value *y;
    TRY(add_with_params(g, n, standard_op(is_conv ? "Conv" : "Gemm"), n->inputs, 3, n->params, &y));
    TRY(add_addend(g, n, &y, is_conv ? n->inputs[3] : NULL));
    TRY(add_activation(g, n, &y,
                       is_conv ? &((const activated_conv_params *)n->params)->function
                               : &((const activated_gemm_params *)n->params)->function));
    replace_result(g, n, y);
    return NULL;
}

static linnet_status *lower_scaled_matmul(graph *g, node *n) {
    const scaled_matmul_params *p = n->params;
    value *operands[2], *y, *scale;
    bool transposes[] = {p->transA || p->transBatchA, p->transB || p->transBatchB};
    for (size_t i = 0; i < 2; i++)
        if (transposes[i] && n->inputs[i]->t.rank == UNKNOWN_RANK)
            return NULL;
    for (size_t i = 0; i < 2; i++) {
        int order[MAX_RANK];
        scaled_matmul_order(p, i, n->inputs[i]->t.rank, order);
        TRY(add_reordered(g, n, n->inputs[i], order, &operands[i]));
    }
    TRY(add_binary(g, n, "MatMul", operands[0], operands[1], &y));
    if (p->alpha != 1) {
        TRY(add_scalar(g, p->alpha, &scale));
        TRY(add_binary(g, n, "Mul", y, scale, &y));
    }
    replace_result(g, n, y);
    return NULL;
}

linnet_status *lower_contrib_products(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (node_is_contrib(n, "FusedConv") || node_is_contrib(n, "FusedGemm"))
            TRY(lower_in_float32(g, n, lower_activated_product));
        else if (node_is_contrib(n, "FusedMatMul"))
            TRY(lower_in_float32(g, n, lower_scaled_matmul));
    }
    return NULL;
}
