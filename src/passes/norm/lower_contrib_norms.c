/* ONNX Runtime's fused normalisations become additions and a standard normalisation, which later
 * passes fuse with their neighbours. */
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

static linnet_status *lower_embedding(graph *g, node *n) {
    value *const *in = n->inputs, *results[EMBED_SUM + 1] = {NULL}, **sum = &results[EMBED_SUM];
    TRY(add_with_second_output(
        g, n, &token_places_op,
        (value *[]){in[EMBED_WORDS], in[EMBED_SEGMENTS], in[EMBED_MASK], in[EMBED_POSITIONS]}, 4,
        results));
    value *ids[] = {in[EMBED_WORDS], results[0], in[EMBED_SEGMENTS]};
    for (size_t i = 0; i < COUNT_OF(ids) && ids[i]; i++) {
        value *rows;
        TRY(add_binary(g, n, "Gather", in[EMBED_WORD_TABLE + i], ids[i], i ? &rows : sum));
        TRY(add_addend(g, n, sum, i ? rows : NULL));
    }
    TRY(add_norm(g, n, true, (value *[]){*sum, in[EMBED_GAMMA], in[EMBED_BETA]}, &results[0]));
    replace_outputs(g, n, results, COUNT_OF(results));
    return NULL;
}

linnet_status *lower_contrib_norms(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (node_is(n, "SimplifiedLayerNormalization"))
            TRY(lower_in_float32(g, n, lower_simplified_norm));
        else if (node_is_contrib(n, "SkipLayerNormalization") ||
                 node_is_contrib(n, "SkipSimplifiedLayerNormalization"))
            TRY(lower_in_float32(g, n, lower_skip_norm));
        else if (node_is_contrib(n, "EmbedLayerNormalization"))
            TRY(lower_in_float32(g, n, lower_embedding));
    }
    return NULL;
}
