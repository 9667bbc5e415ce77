/* Layers that are a few standard operators in a row become those, which the later passes then fuse
 * with their neighbours. */
#include "passes/lower_composites.h"

#include "ops/attention/attention.h"
#include "ops/composite.h"

#include <string.h>

static bool is_microsoft(const node *n, const char *op_type) {
    return node_is_in(n, "com.microsoft", op_type);
}

static bool is_read(const node *n, size_t output) {
    return n->outputs[output] && n->outputs[output]->uses;
}

/* Gives the readers of each output its replacement, and drops what nothing reads. */
static void replace_outputs(graph *g, node *n, value *const *results, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!is_read(n, i))
            continue;
        /* Later shapes are written in the old symbols. */
        if (!results[i]->t.known && n->outputs[i]->t.rank != UNKNOWN_RANK)
            tensor_copy_shape(&results[i]->t, &n->outputs[i]->t);
        graph_replace(g, n->outputs[i], results[i]);
    }
    for (size_t i = 0; i < count; i++)
        graph_prune(g, results[i]);
}

/* These change `x`, unless there is nothing to add or to apply. */
static linnet_status *add_to(graph *g, node *at, value **x, value *addend) {
    return addend ? add_binary(g, at, "Add", *x, addend, x) : NULL;
}

static linnet_status *apply(graph *g, node *at, value **x, const element_function *f) {
    return f->definition ? add_with_params(g, at, f->definition, x, 1, &f->params, x) : NULL;
}

static linnet_status *lower_activation(graph *g, node *n) {
    bool is_gated = ((const activation_detail *)n->op->detail)->is_gated;
    value *y = n->inputs[0], *second = n->input_count > 1 ? n->inputs[1] : NULL;
    TRY(add_to(g, n, &y, is_gated ? NULL : second));
    TRY(apply(g, n, &y, n->params));
    if (is_gated)
        TRY(add_binary(g, n, "Mul", y, second, &y));
    replace_result(g, n, y);
    return NULL;
}

static linnet_status *lower_activated_product(graph *g, node *n) {
    bool is_conv = is_microsoft(n, "FusedConv");
    value *y;
    TRY(add_with_params(g, n, standard_op(is_conv ? "Conv" : "Gemm"), n->inputs, 3, n->params, &y));
    TRY(add_to(g, n, &y, is_conv ? n->inputs[3] : NULL));
    TRY(apply(g, n, &y,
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

static linnet_status *add_norm(graph *g, node *at, bool centred, value *const *inputs,
                               value **result) {
    return add_with_params(g, at, standard_op(centred ? "LayerNormalization" : "RMSNormalization"),
                           inputs, centred ? 3 : 2, at->params, result);
}

static linnet_status *lower_simplified_norm(graph *g, node *n) {
    value *y;
    if (is_read(n, 1))
        return NULL;
    TRY(add_norm(g, n, false, n->inputs, &y));
    replace_result(g, n, y);
    return NULL;
}

static linnet_status *lower_skip_norm(graph *g, node *n) {
    if (is_read(n, SKIP_MEAN) || is_read(n, SKIP_SCALE))
        return NULL;
    value *results[SKIP_SUM + 1] = {[SKIP_SUM] = n->inputs[SKIP_INPUT]}, **sum = &results[SKIP_SUM];
    value *bias = n->inputs[skip_bias_slot(n)], *other = n->inputs[SKIP_ADDEND];
    /* A product can absorb its own bias, and the optimiser puts it on either side. */
    if (bias && !made_by(*sum, "MatMul") && made_by(other, "MatMul")) {
        other = *sum;
        *sum = n->inputs[SKIP_ADDEND];
    }
    TRY(add_to(g, n, sum, bias));
    TRY(add_to(g, n, sum, other));
    TRY(add_norm(g, n, skip_norm_is_centred(n),
                 (value *[]){*sum, n->inputs[SKIP_GAMMA], n->inputs[SKIP_BETA]}, &results[0]));
    replace_outputs(g, n, results, COUNT_OF(results));
    return NULL;
}

/* Adds a node that also has a second output if `at` has one that is read. */
static linnet_status *add_with_second_output(graph *g, node *at, const op *definition,
                                             value *const *inputs, size_t count, value **results) {
    node *n;
    TRY(add_node(g, at, definition, inputs, count, &n));
    if (definition->params_size)
        memcpy(n->params, at->params, definition->params_size);
    if (is_read(at, 1)) {
        NEED(results[1] = graph_add_value(g, at->outputs[1]->name));
        node_set_output(n, 1, results[1]);
    }
    return finish_node(g, n, &results[0]);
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
        TRY(add_to(g, n, sum, i ? rows : NULL));
    }
    TRY(add_norm(g, n, true, (value *[]){*sum, in[EMBED_GAMMA], in[EMBED_BETA]}, &results[0]));
    replace_outputs(g, n, results, COUNT_OF(results));
    return NULL;
}

static linnet_status *lower_attention(graph *g, node *n) {
    value *inputs[PROJECTED_SLOTS], *results[2] = {NULL};
    memcpy(inputs, n->inputs + 2, sizeof inputs);
    TRY(add_binary(g, n, "MatMul", n->inputs[0], n->inputs[1], &inputs[PROJECTED_INPUT]));
    TRY(add_to(g, n, &inputs[PROJECTED_INPUT], n->inputs[2]));
    TRY(add_with_second_output(g, n, &projected_attention_op, inputs, PROJECTED_SLOTS, results));
    replace_outputs(g, n, results, COUNT_OF(results));
    return NULL;
}

typedef linnet_status *lowering(graph *g, node *n);

static lowering *lowering_for(const node *n) {
    static const struct {
        const char *op_type;
        lowering *lower;
    } microsoft[] = {{"Attention", lower_attention},
                     {"EmbedLayerNormalization", lower_embedding},
                     {"FusedConv", lower_activated_product},
                     {"FusedGemm", lower_activated_product},
                     {"FusedMatMul", lower_scaled_matmul},
                     {"SkipLayerNormalization", lower_skip_norm},
                     {"SkipSimplifiedLayerNormalization", lower_skip_norm}};
    if (node_is(n, "Einsum"))
        return lower_einsum;
    if (node_is(n, "SimplifiedLayerNormalization"))
        return lower_simplified_norm;
    if (is_composite_activation(n->op))
        return lower_activation;
    for (size_t i = 0; i < COUNT_OF(microsoft); i++)
        if (is_microsoft(n, microsoft[i].op_type))
            return microsoft[i].lower;
    return NULL;
}

linnet_status *lower_layers(graph *g) {
    FOR_EACH_NODE (n, g) {
        lowering *lower = lowering_for(n);
        if (!lower)
            continue;
        TRY(widen_node(g, n));
        if (is_float32(n->outputs[0]) || lower == lower_einsum)
            TRY(lower(g, n));
    }
    return NULL;
}
