/* Writes every form of quantisation as DequantizeLinear, an operator and QuantizeLinear, or as a
 * fused product. Then fuses those groups, and folds the weights that are left. */
#include "passes/quantize/fuse.h"

#include "ops/quantize/contrib_layers.h"
#include "ops/quantize/qlinear.h"

#include <math.h>
#include <string.h>

bool fixed_quantization(const node *n, quantization *q) {
    if (!is_quantize(n) && !is_dequantize(n))
        return false;
    const value *scale = n->inputs[1], *zero_point = n->inputs[2];
    int64_t precision = ((const quantize_params *)n->params)->precision;
    if (!is_float32(is_quantize(n) ? n->inputs[0] : n->outputs[0]) ||
        !type_in((is_quantize(n) ? n->outputs[0] : n->inputs[0])->t.type, TYPES_BYTE) ||
        !is_float32(scale) || !scale->t.known || !is_single(scale) ||
        !is_absent_or_constant(zero_point) || !is_single(zero_point) ||
        (precision && precision != LINNET_FLOAT32))
        return false;
    *q = quantization_of(&scale->t, zero_point ? &zero_point->t : NULL);
    return isnormal(q->scale) && q->scale > 0;
}

int scaled_axis(const node *dequantize) {
    int64_t axis = ((const quantize_params *)dequantize->params)->axis;
    return (int)clamp_int(axis < 0 ? axis + dequantize->inputs[0]->t.rank : axis, -1, MAX_RANK);
}

node *weights_dequantizer(const value *weights, bool *transposed) {
    int order[MAX_RANK];
    *transposed =
        weights->t.rank == 2 && read_order(made_by(weights, "Transpose"), order) && order[0] == 1;
    return dequantizer_of(*transposed ? weights->producer->inputs[0] : weights);
}

linnet_status *add_float32(graph *g, node *at, value *x, value **result) {
    *result = x;
    return !x || is_float32(x) ? NULL : add_cast(g, at, x, LINNET_FLOAT32, result);
}

linnet_status *add_quantize(graph *g, node *at, value *x, value *scale, value *zero_point,
                            linnet_type type, node **out) {
    TRY(add_node(g, at, standard_op("QuantizeLinear"), (value *[]){x, scale, zero_point}, 3, out));
    ((quantize_params *)(*out)->params)->output_dtype = type;
    return NULL;
}

static linnet_status *add_wrapped(graph *g, node *n, node **out) {
    node *inner = *out = graph_new_node(g, wrapped_input_count(n), 1);
    NEED(inner && (inner->attributes = REGION_NEW(&g->memory, attribute, n->attribute_count)));
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        if (strcmp(a->name, "opset") != 0 && strcmp(a->name, "channels_last") != 0)
            inner->attributes[inner->attribute_count++] = *a;
    for (size_t i = 0; i < inner->input_count; i++) {
        value *const *given = n->inputs + wrapped_input_slot(n, i), *x = given[0];
        node *dequantize;
        if (x->t.type != LINNET_BOOL) {
            TRY(add_node(g, n, standard_op("DequantizeLinear"), given, 3, &dequantize));
            TRY(finish_node(g, dequantize, &x));
        }
        node_set_input(inner, i, x);
    }
    TRY(place_node(g, n, wrapped_op(n), inner));
    /* Its default axis is the same at every opset. */
    if (node_is(inner, "Softmax"))
        *(axis_params *)inner->params = *(const axis_params *)n->params;
    return NULL;
}

static linnet_status *lower_wrapper(graph *g, node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (is_float32(n->inputs[i]) && !is_single(n->inputs[i]))
            return NULL;
    value *const *given = n->inputs + wrapped_scale_slot(n), *result;
    node *inner, *quantize;
    TRY(add_wrapped(g, n, &inner));
    TRY(finish_node(g, inner, &result));
    TRY(add_quantize(g, n, result, given[0], given[1], n->outputs[0]->t.type, &quantize));
    return replace_with(g, n, quantize);
}

static linnet_status *add_times(graph *g, node *at, float factor, value **x) {
    value *constant;
    if (factor == 1)
        return NULL;
    TRY(add_scalar(g, factor, &constant));
    return add_binary(g, at, "Mul", *x, constant, x);
}

static linnet_status *spell_out_gemm(graph *g, node *n) {
    const gemm_params *p = n->params;
    value *a = n->inputs[0], *b = n->inputs[1], *addend = p->beta != 0 ? n->inputs[2] : NULL;
    if (!is_float32(a) || a->t.rank != 2 || b->t.rank != 2 || !dequantizer_of(b))
        return NULL;
    if (p->transA)
        TRY(add_transpose(g, n, a, 2, (int[]){1, 0}, &a));
    if (p->transB)
        TRY(add_transpose(g, n, b, 2, (int[]){1, 0}, &b));
    TRY(add_binary(g, n, "MatMul", a, b, &a));
    TRY(add_times(g, n, p->alpha, &a));
    if (addend) {
        TRY(add_times(g, n, p->beta, &addend));
        TRY(add_binary(g, n, "Add", a, addend, &a));
    }
    replace_result(g, n, a);
    return NULL;
}

/* The node stays, as what follows its projection. */
static linnet_status *lower_quantized_attention(graph *g, node *n) {
    value *factors[PROJECTION_SLOTS],
        *rest[PROJECTED_SLOTS] = {NULL, n->inputs[QUANTIZED_PADDING], n->inputs[QUANTIZED_PAST]};
    node *product;
    if (n->inputs[0]->t.rank != 3 || n->inputs[1]->t.rank != 2 || n->outputs[0]->t.rank != 3)
        return NULL;
    for (size_t i = 0; i < PROJECTION_SLOTS; i++)
        factors[i] = n->inputs[projection_slots[i]];
    TRY(add_node(g, n, projection_op(), factors, PROJECTION_SLOTS, &product));
    TRY(infer_node(g, product));
    rest[PROJECTED_INPUT] = product->outputs[0];
    for (size_t i = 0; i < n->input_count; i++)
        node_set_input(n, i, i < PROJECTED_SLOTS ? rest[i] : NULL);
    n->input_count = PROJECTED_SLOTS;
    n->op = &projected_attention_op;
    TRY(lower_integer_product(g, product));
    return widen_node(g, n);
}

static linnet_status *lower(graph *g, node *n) {
    if (wrapped_op(n))
        return lower_wrapper(g, n);
    if (product_slots(n->op))
        return lower_integer_product(g, n);
    if (node_is_in(n, "com.microsoft", "MatMulNBits"))
        return lower_nbits(g, n);
    if (IS_BUILT(MatMulBnb4) && node_is_contrib(n, "MatMulBnb4"))
        return lower_bnb4(g, n);
    if (IS_BUILT(MatMulFpQ4) && node_is_contrib(n, "MatMulFpQ4"))
        return lower_fpq4(g, n);
    if (node_is_in(n, "com.microsoft", "QAttention"))
        return lower_quantized_attention(g, n);
    return node_is(n, "Gemm") ? spell_out_gemm(g, n) : NULL;
}

static linnet_status *fold_weights(graph *g, node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (!is_absent_or_constant(n->inputs[i]))
            return NULL;
    if (!op_can_run_early(n))
        return NULL;
    bool folded;
    TRY(infer_node(g, n));
    return is_dequantize(n) || node_is(n, "DequantizePacked") ? force_fold(g, n)
                                                              : fold_node(g, n, &folded);
}

static bool has_quantized_reader(const node *dequantize) {
    for (const use *u = dequantize->outputs[0]->uses; u; u = u->next)
        if (node_is(u->reader, "MatMul") || node_is(u->reader, "Conv") ||
            node_is(u->reader, "Gather"))
            return true;
    return false;
}

/* Gives up after `budget` nodes, and at weights that should stay quantised for another reader. */
static bool rests_on_constants(const node *n, size_t *budget) {
    if (!n || !*budget || !op_can_run_early(n) || (is_dequantize(n) && has_quantized_reader(n)))
        return false;
    --*budget;
    for (size_t i = 0; i < n->input_count; i++)
        if (!is_absent_or_constant(n->inputs[i]) &&
            !rests_on_constants(n->inputs[i]->producer, budget))
            return false;
    return true;
}

static linnet_status *fold_with_sources(graph *g, node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (!is_absent_or_constant(n->inputs[i]))
            TRY(fold_with_sources(g, n->inputs[i]->producer));
    return fold_weights(g, n);
}

static linnet_status *fuse(graph *g, node *n) {
    /* Weights may be computed from quantised constants, as when they are standardised. */
    if (is_quantize(n) && !dequantizer_of(n->inputs[0]) && rests_on_constants(n, &(size_t){32}))
        return fold_with_sources(g, n);
    if (is_quantize(n))
        return fuse_quantize(g, n);
    if (node_is(n, "Cast") || node_is(n, "Mul") || node_is(n, "Add"))
        return fuse_after_product(g, n);
    if (!node_is(n, "MatMul") && !node_is(n, "Conv"))
        return sink_dequantize(g, n);
    bool fused = false;
    TRY(fuse_dequantized_product(g, n, &fused));
    return fused ? NULL : fuse_dequantized_weights(g, n);
}

linnet_status *fuse_quantized(graph *g) {
    FOR_EACH_NODE (n, g)
        TRY(lower(g, n));
    FOR_EACH_NODE (n, g)
        TRY(fuse(g, n));
    FOR_EACH_NODE (n, g)
        TRY(fold_weights(g, n));
    return NULL;
}
