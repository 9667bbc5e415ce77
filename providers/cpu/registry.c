#include "cpu/registry.h"

#include <string.h>

extern const kernel_candidate attention_layer_candidate, block_matmul_candidate, cast_candidate,
    causal_conv_candidate, chain_candidate, concat_split_candidate, conv_transpose_candidate,
    deform_conv_candidate, depthwise_block_candidate, depthwise_candidate, distances_candidate,
    dynamic_quantize_candidate, elementwise_candidate, experts_candidate, features_candidate,
    few_filters_candidate, fused_attention_candidate, gated_add_candidate, gated_norm_candidate,
    gemm_candidate, generation_candidate, grid_sample_candidate, group_moments_candidate,
    group_norm_candidate, grouped_matmul_candidate, igemm_candidate, integer_binary_candidate,
    integer_depthwise_candidate, integer_gemm_candidate, integer_igemm_candidate,
    integer_lstm_candidate, integer_planar_candidate, integer_pool_candidate,
    integer_winograd_candidate, layer_norm_candidate, linear_attention_candidate,
    linear_model_candidate, lookup_candidate, lrn_candidate, narrow_groups_candidate,
    padded_igemm_candidate, packed_attention_candidate, planar_candidate, typed_fold_candidate,
    pool_candidate, quantize_linear_candidate, recurrent_candidate, reduce_candidate,
    resize_candidate, rotary_candidate, scaled_silu_candidate, softmax_candidate,
    strided_copy_candidate, svm_candidate, trees_candidate, typed_candidate, typed_matmul_candidate,
    where_candidate, winograd_candidate, double_norm_candidate, double_deform_candidate,
    winograd_line_candidate;

typedef struct {
    const char *domain;
    const char *op_type; /* "*" for every element-wise operator */
    const kernel_candidate *candidate;
} registry_entry;

/* The entry is all null unless the build has `key`. */
#define ENTRY(key, domain, op_type, candidate)                                                     \
    { IF_BUILT(key, domain), IF_BUILT(key, op_type), IF_BUILT(key, &(candidate)) }
#define STANDARD(op_type, candidate) ENTRY(op_type, "", #op_type, candidate)
#define CONTRIB(op_type, candidate) ENTRY(op_type, "com.microsoft", #op_type, candidate)
#define ML(op_type, candidate) ENTRY(op_type, "ai.onnx.ml", #op_type, candidate)
/* For types other than float32, which a small build tunes only if it lists Cast. */
#define TYPED(op_type, candidate)                                                                  \
    { IF_TYPED(op_type, ""), IF_TYPED(op_type, #op_type), IF_TYPED(op_type, &(candidate)) }
#define IF_TYPED(op_type, x) IF_BUILT(Cast_tuned, IF_BUILT(op_type, x))
/* An operator that only rewrites make. */
#define FUSED(op_type, candidate) ENTRY(fused_##op_type, "", #op_type, candidate)
#define CONV(kernel, candidate) ENTRY(Conv_##kernel, "", "FusedConv", candidate)

/* An operator's candidates are in order of preference. */
static const registry_entry registry[] = {
    /* attention/ */
    FUSED(FusedAttention, fused_attention_candidate),
    FUSED(PackedAttention, packed_attention_candidate),
    STANDARD(Attention, attention_layer_candidate),
    FUSED(ProjectedAttention, attention_layer_candidate),
    CONTRIB(DecoderMaskedMultiHeadAttention, attention_layer_candidate),
    CONTRIB(GroupQueryAttention, attention_layer_candidate),
    CONTRIB(SparseAttention, attention_layer_candidate),
    CONTRIB(MultiHeadAttention, attention_layer_candidate),
    STANDARD(RotaryEmbedding, rotary_candidate),
    CONTRIB(RotaryEmbedding, rotary_candidate),
    CONTRIB(MRotaryEmbedding, rotary_candidate),
    STANDARD(LinearAttention, linear_attention_candidate),
    CONTRIB(LinearAttention, linear_attention_candidate),
    CONTRIB(GatedDeltaNet, linear_attention_candidate),
    STANDARD(CausalConvWithState, causal_conv_candidate),
    CONTRIB(CausalConvWithState, causal_conv_candidate),
    CONTRIB(VarlenCausalConvWithState, causal_conv_candidate),
    /* conv/ */
    CONV(gemm, padded_igemm_candidate),
    CONV(depthwise, depthwise_candidate),
    CONV(grouped, narrow_groups_candidate),
    CONV(few_filters, planar_candidate),
    CONV(few_filters, few_filters_candidate),
    CONV(winograd, winograd_candidate),
    CONV(winograd, winograd_line_candidate),
    CONV(gemm, igemm_candidate),
    FUSED(DepthwiseBlock, depthwise_block_candidate),
    FUSED(FusedSpread, conv_transpose_candidate),
    STANDARD(DeformConv, deform_conv_candidate),
    TYPED(DeformConv, double_deform_candidate),
    /* elementwise/ */
    {"", "*", &elementwise_candidate},
    ENTRY(Cast_tuned, "", "*", typed_candidate),
    STANDARD(Clip, elementwise_candidate),
    TYPED(Clip, typed_candidate),
    FUSED(Chain, chain_candidate),
    ENTRY(Cast_tuned, "", "Cast", cast_candidate),
    STANDARD(Where, where_candidate),
    CONTRIB(GatedAdd, gated_add_candidate),
    CONTRIB(ScaledSiLU, scaled_silu_candidate),
    /* generation/ */
    CONTRIB(BeamSearch, generation_candidate),
    CONTRIB(GreedySearch, generation_candidate),
    CONTRIB(Sampling, generation_candidate),
    CONTRIB(WhisperBeamSearch, generation_candidate),
    /* matmul/ */
    FUSED(FusedMatMul, gemm_candidate),
    STANDARD(MatMul, typed_matmul_candidate),
    STANDARD(GroupedMatMul, grouped_matmul_candidate),
    CONTRIB(MoE, experts_candidate),
    CONTRIB(QMoE, experts_candidate),
    /* ml/ */
    CONTRIB(CDist, distances_candidate),
    ML(Binarizer, features_candidate),
    ML(Imputer, features_candidate),
    ML(Normalizer, features_candidate),
    ML(Scaler, features_candidate),
    ML(LinearClassifier, linear_model_candidate),
    ML(LinearRegressor, linear_model_candidate),
    ML(SVMClassifier, linear_model_candidate),
    ML(SVMClassifier, svm_candidate),
    ML(SVMRegressor, linear_model_candidate),
    ML(SVMRegressor, svm_candidate),
    ML(TreeEnsemble, trees_candidate),
    ML(TreeEnsembleClassifier, trees_candidate),
    ML(TreeEnsembleRegressor, trees_candidate),
    /* movement/ */
    STANDARD(Concat, concat_split_candidate),
    STANDARD(Split, concat_split_candidate),
    STANDARD(Crop, strided_copy_candidate),
    STANDARD(DepthToSpace, strided_copy_candidate),
    STANDARD(DynamicSlice, strided_copy_candidate),
    STANDARD(Expand, strided_copy_candidate),
    STANDARD(Slice, strided_copy_candidate),
    STANDARD(SpaceToDepth, strided_copy_candidate),
    STANDARD(Tile, strided_copy_candidate),
    STANDARD(Transpose, strided_copy_candidate),
    CONTRIB(UnfoldTensor, strided_copy_candidate),
    /* norm/ */
    STANDARD(Softmax, softmax_candidate),
    STANDARD(LayerNormalization, layer_norm_candidate),
    STANDARD(RMSNormalization, layer_norm_candidate),
    STANDARD(GroupNormalization, group_norm_candidate),
    STANDARD(InstanceNormalization, group_norm_candidate),
    FUSED(GroupMoments, group_moments_candidate),
    STANDARD(LRN, lrn_candidate),
    CONTRIB(GatedRMSNorm, gated_norm_candidate),
    STANDARD(LogSoftmax, reduce_candidate),
    STANDARD(LpNormalization, reduce_candidate),
    STANDARD(MeanVarianceNormalization, reduce_candidate),
    TYPED(BatchNormalization, double_norm_candidate),
    TYPED(GroupNormalization, double_norm_candidate),
    TYPED(InstanceNormalization, double_norm_candidate),
    TYPED(LayerNormalization, double_norm_candidate),
    TYPED(LogSoftmax, double_norm_candidate),
    TYPED(LpNormalization, double_norm_candidate),
    TYPED(RMSNormalization, double_norm_candidate),
    TYPED(Softmax, double_norm_candidate),
    /* pool/ */
    FUSED(FusedAveragePool, pool_candidate),
    FUSED(FusedMaxPool, pool_candidate),
    /* quantize/ */
    FUSED(IntegerConv, integer_depthwise_candidate),
    FUSED(IntegerConv, integer_planar_candidate),
    FUSED(IntegerConv, integer_winograd_candidate),
    FUSED(IntegerConv, integer_igemm_candidate),
    FUSED(IntegerMatMul, integer_gemm_candidate),
    FUSED(BlocksMatMul, block_matmul_candidate),
    CONTRIB(DynamicQuantizeLSTM, integer_lstm_candidate),
    STANDARD(QuantizeLinear, quantize_linear_candidate),
    CONTRIB(QuantizeLinear, quantize_linear_candidate),
    STANDARD(DequantizeLinear, quantize_linear_candidate),
    CONTRIB(DequantizeLinear, quantize_linear_candidate),
    STANDARD(DynamicQuantizeLinear, dynamic_quantize_candidate),
    FUSED(Lookup, lookup_candidate),
    FUSED(Combine, integer_binary_candidate),
    FUSED(BytePool, integer_pool_candidate),
    /* recurrent/ */
    STANDARD(GRU, recurrent_candidate),
    STANDARD(LSTM, recurrent_candidate),
    STANDARD(RNN, recurrent_candidate),
    /* reduce/ */
    TYPED(ArgMax, typed_fold_candidate),
    TYPED(ArgMin, typed_fold_candidate),
    TYPED(CumSum, typed_fold_candidate),
    TYPED(Hardmax, typed_fold_candidate),
    TYPED(ReduceL1, typed_fold_candidate),
    TYPED(ReduceL2, typed_fold_candidate),
    TYPED(ReduceLogSum, typed_fold_candidate),
    TYPED(ReduceLogSumExp, typed_fold_candidate),
    TYPED(ReduceMax, typed_fold_candidate),
    TYPED(ReduceMean, typed_fold_candidate),
    TYPED(ReduceMin, typed_fold_candidate),
    TYPED(ReduceProd, typed_fold_candidate),
    TYPED(ReduceSum, typed_fold_candidate),
    TYPED(ReduceSumSquare, typed_fold_candidate),
    STANDARD(ArgMax, reduce_candidate),
    STANDARD(ArgMin, reduce_candidate),
    STANDARD(CumSum, reduce_candidate),
    STANDARD(GlobalAveragePool, reduce_candidate),
    STANDARD(GlobalMaxPool, reduce_candidate),
    STANDARD(Hardmax, reduce_candidate),
    STANDARD(ReduceL1, reduce_candidate),
    STANDARD(ReduceL2, reduce_candidate),
    STANDARD(ReduceLogSum, reduce_candidate),
    STANDARD(ReduceLogSumExp, reduce_candidate),
    STANDARD(ReduceMax, reduce_candidate),
    STANDARD(ReduceMean, reduce_candidate),
    STANDARD(ReduceMin, reduce_candidate),
    STANDARD(ReduceProd, reduce_candidate),
    STANDARD(ReduceSum, reduce_candidate),
    STANDARD(ReduceSumSquare, reduce_candidate),
    /* resample/ */
    STANDARD(GridSample, grid_sample_candidate),
    CONTRIB(GridSample, grid_sample_candidate),
    STANDARD(Resize, resize_candidate),
    STANDARD(Upsample, resize_candidate),
    /* training/ */
    STANDARD(SoftmaxCrossEntropyLoss, reduce_candidate),
    TYPED(SoftmaxCrossEntropyLoss, double_norm_candidate),
};

static bool is_entry_for(const registry_entry *entry, const op *definition) {
    if (entry->op_type[0] == '*')
        return definition->flags & OP_ELEMENTWISE;
    return entry->op_type[0] == definition->name[0] &&
           strcmp(entry->op_type, definition->name) == 0 &&
           strcmp(entry->domain, op_domain(definition)) == 0;
}

linnet_status *registry_prepare(compiler *cc, node *n, const kernel **chosen, const void **state) {
    /* A user's operator may have the name of one that rewrites make. */
    if (n->op->flags & OP_USERS)
        return NULL;
    for (const registry_entry *entry = registry; entry < registry + COUNT_OF(registry) && !*chosen;
         entry++) {
        const kernel_candidate *c = entry->candidate;
        if (!c || !is_entry_for(entry, n->op) || (c->accepts && !c->accepts(&cc->target, n)))
            continue;
        *chosen = c->kernel;
        *state = c->kernel ? &cc->target : NULL;
        if (c->prepare)
            TRY(c->prepare(cc, n, chosen, state));
    }
    return NULL;
}

void registry_list(linnet_kernel_sink *add, void *context) {
    for (const registry_entry *e = registry; e < registry + COUNT_OF(registry); e++) {
        if (!e->candidate)
            continue;
        strbuf op_type = {0};
        strbuf_printf(&op_type, "%s%s%s", e->domain, *e->domain ? "." : "", e->op_type);
        add(context, op_type.text, e->candidate->name, e->candidate->condition);
    }
}

bool accepts_float32(const cpu_target *target, const node *n) {
    (void)target;
    return n->inputs[0]->t.type == LINNET_FLOAT32;
}

bool accepts_float64(const cpu_target *target, const node *n) {
    (void)target;
    return n->inputs[0]->t.type == LINNET_FLOAT64 && n->outputs[0]->t.type == LINNET_FLOAT64;
}
