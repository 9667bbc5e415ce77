/* ONNX Runtime's fused normalisations become additions and a standard normalisation, which later
 * passes fuse with their neighbours. */
#include "ops/norm/contrib_norms.h"
#include "passes/build.h"

static linnet_status *add_norm(graph *g, node *at, bool centred, value *const *inputs,
                               value **result) {
    return add_with_params(g, at, standard_op(centred ? "LayerNormalization" : "RMSNormalization"),
                           inputs, centred ? 3 : 2, at->params, result);
}

static linnet_status *lower_simplified_norm(graph *g, node *n) {
    value *y;
    if (output_is_read(n, 1))
        return NULL;
    TRY(add_norm(g, n, false, n->inputs, &y));
    replace_result(g, n, y);
    return NULL;
}

static linnet_status *lower_skip_norm(graph *g, node *n) {
    if (output_is_read(n, SKIP_MEAN) || output_is_read(n, SKIP_SCALE))
        return NULL;
    value *results[SKIP_SUM + 1] = {[SKIP_SUM] = n->inputs[SKIP_INPUT]}, **sum = &results[SKIP_SUM];
    value *bias = n->inputs[skip_bias_slot(n)], *other = n->inputs[SKIP_ADDEND];
    /* A product can absorb its own bias, and the optimiser puts it on either side. */
    if (bias && !made_by(*sum, "MatMul") && made_by(other, "MatMul")) {
        other = *sum;
        *sum = n->inputs[SKIP_ADDEND];
    }
    TRY(add_addend(g, n, sum, bias));
    TRY(add_addend(g, n, sum, other));
    TRY(add_norm(g, n, skip_norm_is_centred(n),
                 (value *[]){*sum, n->inputs[SKIP_GAMMA], n->inputs[SKIP_BETA]}, &results[0]));
    replace_outputs(g, n, results, COUNT_OF(results));
    return NULL;
}

/* The rows `ids` of an input, or with none all of it, as floats. */
static linnet_status *add_embedding_input(graph *g, node *n, size_t slot, value *ids, value **x) {
    *x = n->inputs[slot];
    if (ids)
        TRY(add_binary(g, n, "Gather", *x, ids, x));
    if (!embedding_is_quantized(n))
        return NULL;
    value *operands[] = {*x, n->inputs[embedding_scale_slot(slot)],
                         n->inputs[embedding_zero_point_slot(slot)]};
    return add_with_settings(g, n, "DequantizeLinear", operands, 3, &(setting){0}, x);
}

/* DequantizeLinear would take more than one scale. */
static bool has_fixed_scales(const node *n) {
    for (size_t i = EMBED_POSITIONS; i < n->input_count; i++)
        if (n->inputs[i] &&
            (!has_fixed_shape(&n->inputs[i]->t) || tensor_count(&n->inputs[i]->t) != 1))
            return false;
    return true;
}

static linnet_status *lower_embedding(graph *g, node *n) {
    value *const *in = n->inputs, *results[EMBED_SUM + 1] = {NULL}, **sum = &results[EMBED_SUM];
    bool quantized = embedding_is_quantized(n);
    if (quantized && !has_fixed_scales(n))
        return NULL;
    TRY(add_with_second_output(g, n, &token_places_op,
                               (value *[]){in[EMBED_WORDS], in[EMBED_SEGMENTS], in[EMBED_MASK],
                                           quantized ? NULL : in[EMBED_POSITIONS]},
                               4, results));
    value *ids[] = {in[EMBED_WORDS], results[0], in[EMBED_SEGMENTS]}, *gamma, *beta;
    for (size_t i = 0; i < COUNT_OF(ids) && ids[i]; i++) {
        value *rows;
        TRY(add_embedding_input(g, n, EMBED_WORD_TABLE + i, ids[i], i ? &rows : sum));
        TRY(add_addend(g, n, sum, i ? rows : NULL));
    }
    TRY(add_embedding_input(g, n, EMBED_GAMMA, NULL, &gamma));
    TRY(add_embedding_input(g, n, EMBED_BETA, NULL, &beta));
    TRY(add_norm(g, n, true, (value *[]){*sum, gamma, beta}, &results[0]));
    replace_outputs(g, n, results, quantized ? EMBED_SUM : COUNT_OF(results));
    return NULL;
}

static linnet_status *lower_image_scaler(graph *g, node *n) {
    const image_scaler_params *p = n->params;
    const tensor *x = &n->inputs[0]->t;
    value *y, *bias = NULL;
    if (x->rank != 4 || dim_is_symbolic(x->dims[1]))
        return NULL;
    if (p->bias.count)
        TRY(graph_add_constant(g, &(tensor){LINNET_FLOAT32, 3, .dims = {(dim)p->bias.count, 1, 1}},
                               p->bias.at, &bias));
    TRY(add_with_number(g, n, "Mul", n->inputs[0], p->scale, &y));
    TRY(add_addend(g, n, &y, bias));
    replace_result(g, n, y);
    return NULL;
}

/* The tuned MeanVarianceNormalization always divides by the deviation. */
static bool only_centres(const node *n) {
    return node_is(n, "MeanVarianceNormalization") && n->op->since < 9 &&
           !((const old_standardize_params *)n->params)->normalize_variance;
}

static linnet_status *lower_centring(graph *g, node *n) {
    reduce_params p = {((const standardize_params *)n->params)->axes, .keepdims = 1};
    value *y;
    TRY(add_with_params(g, n, standard_op("ReduceMean"), n->inputs, 1, &p, &y));
    TRY(add_binary(g, n, "Sub", n->inputs[0], y, &y));
    replace_result(g, n, y);
    return NULL;
}

linnet_status *lower_contrib_norms(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (node_is(n, "SimplifiedLayerNormalization"))
            TRY(lower_in_float32(g, n, lower_simplified_norm));
        else if (node_is_contrib(n, "SkipLayerNormalization") ||
                 node_is_contrib(n, "SkipSimplifiedLayerNormalization"))
            TRY(lower_in_float32(g, n, lower_skip_norm));
        else if (node_is_contrib(n, "EmbedLayerNormalization") || embedding_is_quantized(n))
            TRY(lower_in_float32(g, n, lower_embedding));
        else if (node_is(n, "ImageScaler"))
            TRY(lower_in_float32(g, n, lower_image_scaler));
        else if (only_centres(n))
            TRY(lower_in_float32(g, n, lower_centring));
    }
    return NULL;
}
