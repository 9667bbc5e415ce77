#include "passes/rewrite.h"

/* The other input of a Mul, if one is made by a node of this type. */
static value *factor_beside(const node *product, const char *op_type, node **maker) {
    for (size_t side = 0; product && side < 2; side++)
        if ((*maker = made_by(product->inputs[side], op_type)))
            return product->inputs[1 - side];
    return NULL;
}

static bool is_by_column(const value *v, const value *weights) {
    return v->t.known && v->t.rank <= 1 &&
           (tensor_count(&v->t) == 1 || v->t.dims[0] == weights->t.dims[1]);
}

/* Cast(MatMulInteger(q, w, z, wz)) * (s * ws), where q, s, z = DynamicQuantizeLinear(x). */
static linnet_status *fuse_dynamic_product(graph *g, node *n) {
    node *cast = NULL;
    const node *scales = made_by(factor_beside(n, "Cast", &cast), "Mul");
    const node *product = scales ? made_by(cast->inputs[0], "MatMulInteger") : NULL;
    const node *quantizer = product ? made_by(product->inputs[0], "DynamicQuantizeLinear") : NULL;
    if (!quantizer || !is_float32(n->outputs[0]) || !product->inputs[2] ||
        product->inputs[2] != quantizer->outputs[2])
        return NULL;
    size_t side = scales->inputs[0] == quantizer->outputs[1];
    value *in[] = {quantizer->inputs[0], product->inputs[1], scales->inputs[side],
                   product->inputs[3]};
    const op *fused = op_find("com.microsoft", "DynamicQuantizeMatMul", 1);
    if (!fused || scales->inputs[1 - side] != quantizer->outputs[1] || in[1]->t.rank != 2 ||
        !is_by_column(in[2], in[1]) || (in[3] && !is_by_column(in[3], in[1])))
        return NULL;
    node *made;
    TRY(add_node(g, n, fused, in, COUNT_OF(in), &made));
    return replace_with(g, n, made);
}

/* Fusion sets only the params, and may leave out the scale. */
static linnet_status *complete_norm(graph *g, node *n) {
    norm_params p = *(const norm_params *)n->params;
    NEED(n->attributes = REGION_NEW(&g->memory, attribute, 2));
    NEED(attribute_copy(&g->memory, &n->attributes[0],
                        &(attribute){"axis", ATTRIBUTE_INT, LINNET_INT64, 1, &p.axis}));
    NEED(attribute_copy(&g->memory, &n->attributes[1],
                        &(attribute){"epsilon", ATTRIBUTE_FLOAT, LINNET_FLOAT32, 1, &p.epsilon}));
    n->attribute_count = 2;
    value *one = n->inputs[1];
    if (!one) {
        TRY(add_scalar(g, 1, &one));
        node_set_input(n, 1, one);
    }
    return NULL;
}

linnet_status *fuse_for_float16(graph *g) {
    if (standard_op("LayerNormalization") && standard_op("RMSNormalization"))
        TRY(fuse_normalizations(g));
    FOR_EACH_NODE (n, g) {
        if (node_is(n, "Mul"))
            TRY(fuse_dynamic_product(g, n));
        else if (!n->attribute_count &&
                 (node_is(n, "LayerNormalization") || node_is(n, "RMSNormalization")))
            TRY(complete_norm(g, n));
    }
    return NULL;
}
