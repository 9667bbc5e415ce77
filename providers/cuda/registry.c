#include "registry.h"

#include "claim.h"
#include "elementwise/chain.h"
#include "steps.h"

#include <string.h>

#define INPUT(slot) (1u << (slot))
#define AFTER_FIRST (~1u)
#define NUMBERS (GPU_REALS | TYPES_INDEX)

/* The list of an operator with one candidate. */
#define ONLY(method, name) ((const gpu_candidate[]){{&(method), name}, {0}})
#define MOVEMENT(name, candidates, ...)                                                            \
    { name, candidates, GPU_TYPES, .is_shape_arithmetic = true, .host_inputs = __VA_ARGS__ }
#define REDUCTION(name, types)                                                                     \
    { name, ONLY(reduce_method, "reduce"), types, INPUT(1), true }

#define RECURRENT(name)                                                                            \
    {                                                                                              \
        name, NULL, GPU_REALS, .objection = recurrent_objection,                                   \
                               .becomes = "FusedMatMul and Recurrence"                             \
    }

static const gpu_candidate ATTENTION[] = {
    {&dnn_attention_method, "cuDNN", "16-bit floats, fixed shapes, no mask and at least 256 keys"},
    {&own_attention_method, "own"},
    {0},
};

static const gpu_candidate CONVOLUTION[] = {
    {&depthwise_method, "depthwise", "one filter for each channel"},
    {&gemm_method, "tensor cores", "no groups, up to two axes, and no library would be faster"},
    {&pointwise_method, "cuBLASLt", "1x1, with no groups, strides or padding"},
    {&dnn_conv_method, "cuDNN", "it has an engine for the shapes"},
    {&any_gemm_method, "tensor cores", "no groups, and up to two axes"},
    {&direct_conv_method, "direct"},
    {0},
};

static const gpu_candidate PRODUCT[] = {
    {&dense_gemv_method, "gemv", "one matrix of weights, and at most 4 rows"},
    {&gemm_method, "tensor cores", "one matrix of weights, and cuBLASLt would not be faster"},
    {&matmul_method, "cuBLASLt"},
    {0},
};

static const gpu_candidate BLOCK_PRODUCT[] = {
    {&gemv_method, "gemv", "at most 8 rows"},
    {&gemm_method, "tensor cores", "cuBLASLt would not be faster"},
    {&matmul_method, "cuBLASLt"},
    {0},
};

static const gpu_candidate CHAIN[] = {{&chain_method, "chain"}, {0}},
                           LAYER[] = {{&layer_method, "own"}, {0}},
                           ROTARY[] = {{&rotary_method, "rotate"}, {0}},
                           STRIDED[] = {{&strided_method, "strided copy"}, {0}},
                           VIEW[] = {{&view_method, "view"}, {0}};

/* elementwise/chain.c lists the element-wise operators, which all have this row. */
static const gpu_operator ELEMENTWISE = MOVEMENT("", CHAIN, 0, .objection = chain_objection);

static const gpu_operator OPERATORS[] = {
    /* attention/ */
    {"Attention", LAYER, GPU_REALS, .objection = attention_objection},
    {"Attention", NULL, GPU_REALS, .objection = projection_objection,
     .becomes = "a product and ProjectedAttention", MICROSOFT},
    {"GroupQueryAttention", LAYER, GPU_REALS, INPUT(6), .objection = group_query_objection,
     MICROSOFT},
    {"MultiHeadAttention", LAYER, GPU_REALS, INPUT(8), .objection = multi_head_objection,
     MICROSOFT},
    {"ProjectedAttention", LAYER},
    {"RotaryEmbedding", ROTARY, GPU_REALS},
    {"RotaryEmbedding", ROTARY, GPU_REALS, MICROSOFT},
    {"FusedAttention", ATTENTION},
    {"PackedAttention", ATTENTION},
    /* conv/ */
    {"Conv", NULL, GPU_REALS, .objection = conv_objection, .becomes = "FusedConv"},
    {"ConvTranspose", NULL, GPU_REALS, .objection = transposed_objection,
     .becomes = "FusedConv, or a product and FusedSpread"},
    {"FusedConv", CONVOLUTION},
    {"FusedSpread", ONLY(spread_method, "spread")},
    /* elementwise/ */
    {"BiasGelu", NULL, GPU_REALS, .becomes = "Add and Gelu", MICROSOFT},
    {"Chain", CHAIN},
    {"FastGelu", NULL, GPU_REALS, .becomes = "Add and Gelu", MICROSOFT},
    {"Gelu", NULL, GPU_REALS, .becomes = "Gelu", MICROSOFT},
    {"QuickGelu", NULL, GPU_REALS, .becomes = "Swish", MICROSOFT},
    /* matmul/ */
    {"AlignChannels", ONLY(align_method, "align")},
    {"FusedMatMul", PRODUCT},
    {"FusedMatMul", NULL, GPU_REALS, .becomes = "MatMul and Mul", MICROSOFT},
    {"Gemm", NULL, GPU_REALS, .becomes = "FusedMatMul"},
    {"MatMul", NULL, GPU_REALS, .becomes = "FusedMatMul"},
    /* movement/ */
    MOVEMENT("Concat", ONLY(join_method, "join"), 0),
    MOVEMENT("ConstantOfShape", ONLY(fill_method, "fill"), INPUT(0)),
    MOVEMENT("DepthToSpace", STRIDED, 0),
    MOVEMENT("Expand", STRIDED, INPUT(1)),
    MOVEMENT("Flatten", VIEW, 0),
    MOVEMENT("Gather", ONLY(gather_method, "gather"), 0),
    MOVEMENT("GatherElements", ONLY(elements_method, "gather"), 0),
    MOVEMENT("GatherND", ONLY(blocks_method, "gather"), 0),
    MOVEMENT("Identity", VIEW, 0),
    MOVEMENT("Range", ONLY(range_method, "range"), ~0u),
    MOVEMENT("Reshape", VIEW, INPUT(1)),
    MOVEMENT("ScatterElements", ONLY(elements_method, "scatter"), 0,
             .objection = scatter_objection),
    MOVEMENT("ScatterND", ONLY(blocks_method, "scatter"), 0, .objection = scatter_objection),
    MOVEMENT("Shape", NULL, 0),
    {"ShapeCheck", VIEW, .host_inputs = ~0u},
    MOVEMENT("Size", NULL, 0),
    {"Sizes"},
    MOVEMENT("Slice", STRIDED, AFTER_FIRST),
    MOVEMENT("SpaceToDepth", STRIDED, 0),
    MOVEMENT("Split", ONLY(join_method, "split"), INPUT(1)),
    MOVEMENT("Squeeze", VIEW, INPUT(1)),
    MOVEMENT("Tile", STRIDED, INPUT(1), .objection = tile_objection),
    MOVEMENT("Transpose", STRIDED, 0),
    MOVEMENT("Trilu", ONLY(triangle_method, "triangle"), INPUT(1)),
    MOVEMENT("Unsqueeze", VIEW, INPUT(1)),
    /* norm/ */
    {"BatchNormalization", NULL, GPU_REALS, .objection = batch_norm_objection,
     .becomes = "Mul and Add"},
    {"GroupNormalization", ONLY(group_norm_method, "normalize"), GPU_REALS},
    {"InstanceNormalization", ONLY(group_norm_method, "normalize"), GPU_REALS},
    {"LayerNormalization", ONLY(layer_norm_method, "normalize"), GPU_REALS,
     .objection = layer_norm_objection},
    {"LogSoftmax", ONLY(softmax_method, "softmax"), GPU_REALS},
    {"RMSNormalization", ONLY(layer_norm_method, "normalize"), GPU_REALS,
     .objection = layer_norm_objection},
    {"SimplifiedLayerNormalization", NULL, GPU_REALS, .objection = simplified_norm_objection,
     .becomes = "RMSNormalization"},
    {"SkipLayerNormalization", NULL, GPU_REALS, .objection = skip_norm_objection,
     .becomes = "Add and LayerNormalization", MICROSOFT},
    {"SkipSimplifiedLayerNormalization", NULL, GPU_REALS, .objection = skip_norm_objection,
     .becomes = "Add and RMSNormalization", MICROSOFT},
    {"Softmax", ONLY(softmax_method, "softmax"), GPU_REALS},
    /* pool/ */
    {"AveragePool", NULL, GPU_REALS, .becomes = "FusedAveragePool"},
    {"FusedAveragePool", ONLY(pool_method, "pool")},
    {"FusedMaxPool", ONLY(pool_method, "pool")},
    {"MaxPool", NULL, GPU_REALS, .objection = one_output, .becomes = "FusedMaxPool"},
    /* quantize/ */
    {"BlocksMatMul", BLOCK_PRODUCT},
    {"DequantizeBlocks", ONLY(dequantize_method, "dequantize")},
    {"MatMulNBits", NULL, GPU_REALS, .objection = nbits_objection, .becomes = "BlocksMatMul",
     MICROSOFT},
    /* recurrent/ */
    RECURRENT("GRU"),
    RECURRENT("LSTM"),
    RECURRENT("RNN"),
    {"Recurrence", ONLY(recurrence_method, "steps")},
    /* reduce/ */
    {"ArgMax", ONLY(extreme_method, "search"), NUMBERS},
    {"ArgMin", ONLY(extreme_method, "search"), NUMBERS},
    {"CumSum", ONLY(running_sum_method, "running sum"), NUMBERS, INPUT(1), true},
    REDUCTION("GlobalAveragePool", GPU_REALS),
    REDUCTION("GlobalMaxPool", GPU_REALS),
    REDUCTION("ReduceL1", NUMBERS),
    REDUCTION("ReduceL2", GPU_REALS),
    REDUCTION("ReduceLogSum", GPU_REALS),
    REDUCTION("ReduceMax", NUMBERS),
    REDUCTION("ReduceMean", NUMBERS),
    REDUCTION("ReduceMin", NUMBERS),
    REDUCTION("ReduceProd", NUMBERS),
    REDUCTION("ReduceSum", NUMBERS),
    REDUCTION("ReduceSumSquare", NUMBERS),
    {"TopK", ONLY(top_k_method, "select"), GPU_REALS | TYPE_BIT(LINNET_INT32), INPUT(1)},
    /* resample/ */
    MOVEMENT("Pad", ONLY(pad_method, "sample"), AFTER_FIRST),
    {"Resize", ONLY(resize_method, "sample"), GPU_TYPES, AFTER_FIRST,
     .objection = resize_objection},
    {"Upsample", ONLY(resize_method, "sample"), GPU_TYPES, AFTER_FIRST,
     .objection = resize_objection},
};

const gpu_operator *gpu_operator_named(const char *domain, const char *name) {
    for (const gpu_operator *o = OPERATORS; o < OPERATORS + COUNT_OF(OPERATORS); o++)
        if (strcmp(o->name, name) == 0 && strcmp(o->domain ? o->domain : "", domain) == 0)
            return o;
    return !*domain && chain_types(name) ? &ELEMENTWISE : NULL;
}

static void list_operator(const char *name, const gpu_operator *o, linnet_kernel_sink *add,
                          void *context) {
    strbuf other = {0};
    if (o->becomes)
        strbuf_printf(&other, "becomes %s", o->becomes);
    if (!o->candidates)
        add(context, name, o->becomes ? other.text : "on the host, while planning", "");
    for (const gpu_candidate *c = o->candidates; c && c->method; c++)
        add(context, name, c->name, c->condition ? c->condition : "");
}

void list_gpu_kernels(linnet_kernel_sink *add, void *context) {
    for (const gpu_operator *o = OPERATORS; o < OPERATORS + COUNT_OF(OPERATORS); o++) {
        strbuf name = {0};
        strbuf_printf(&name, "%s%s%s", o->domain ? o->domain : "", o->domain ? "." : "", o->name);
        list_operator(name.text, o, add, context);
    }
    for (size_t i = 0; chain_operator_at(i); i++)
        list_operator(chain_operator_at(i), &ELEMENTWISE, add, context);
}
