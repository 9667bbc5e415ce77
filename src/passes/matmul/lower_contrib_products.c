/* ONNX Runtime's own products and convolutions become standard nodes, which later passes fuse
 * again. */
#include "ops/conv/dynamic_pads.h"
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

static linnet_status *lower_short_matmul(graph *g, node *n) {
    value *operands[2], *y;
    for (size_t i = 0; i < 2; i++)
        TRY(add_cast(g, n, n->inputs[i], LINNET_INT32, &operands[i]));
    TRY(add_binary(g, n, "MatMul", operands[0], operands[1], &y));
    replace_result(g, n, y);
    return NULL;
}

/* The pads are cut from the result of a ConvTranspose that has none. */
static linnet_status *lower_dynamic_pads(graph *g, node *n) {
    static const int64_t spatial[WINDOW_AXES] = {2, 3, 4};
    value *const *in = n->inputs, *y, *cuts, *axes;
    int count = in[1]->t.rank - 2;
    if (count < 1 || count > WINDOW_AXES ||
        ((const window_params *)n->params)->auto_pad != PAD_AS_GIVEN)
        return NULL;
    TRY(add_with_params(g, n, standard_op("ConvTranspose"),
                        (value *[]){in[0], in[1], in[DYNAMIC_PADS_BIAS]}, 3, n->params, &y));
    if (in[DYNAMIC_PADS]) {
        TRY(add_with_params(g, n, &cutting_pads_op, &in[DYNAMIC_PADS], 1, NULL, &cuts));
        TRY(graph_add_constant(g, &(tensor){LINNET_INT64, 1, .dims = {count}}, spatial, &axes));
        TRY(add_with_settings(g, n, "Pad", (value *[]){y, cuts, NULL, axes}, 4, &(setting){0}, &y));
    }
    replace_result(g, n, y);
    return NULL;
}

linnet_status *lower_contrib_products(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (node_is_contrib(n, "FusedConv") || node_is_contrib(n, "FusedGemm"))
            TRY(lower_in_float32(g, n, lower_activated_product));
        else if (node_is_contrib(n, "FusedMatMul") || node_is_contrib(n, "TransposeMatMul"))
            TRY(lower_in_float32(g, n, lower_scaled_matmul));
        else if (node_is_contrib(n, "MatMulInteger16"))
            TRY(lower_short_matmul(g, n));
        else if (node_is_contrib(n, "ConvTransposeWithDynamicPads"))
            TRY(lower_in_float32(g, n, lower_dynamic_pads));
    }
    return NULL;
}
