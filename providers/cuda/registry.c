#include "operators.h"

#include "passes/chain.h"
#include "steps/steps.h"

#include <math.h>
#include <string.h>

static const linnet_value *input_of(const linnet_node *n, size_t index) {
    return index < n->input_count ? n->inputs[index] : NULL;
}

static const void *attribute_of(const linnet_node *n, const char *name) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i]->name, name) == 0)
            return n->attributes[i]->items;
    return NULL;
}

static int64_t int_of(const linnet_node *n, const char *name, int64_t fallback) {
    const void *given = attribute_of(n, name);
    if (given)
        memcpy(&fallback, given, sizeof fallback);
    return fallback;
}

static float float_of(const linnet_node *n, const char *name, float fallback) {
    const void *given = attribute_of(n, name);
    if (given)
        memcpy(&fallback, given, sizeof fallback);
    return fallback;
}

/* An absent attribute counts as `usual`. */
static bool says(const linnet_node *n, const char *name, const char *usual) {
    const char *given = attribute_of(n, name);
    return !given || strcmp(given, usual) == 0;
}

static const char *one_output(const linnet_node *n) {
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i])
            return "only its first output is supported";
    return NULL;
}

static bool is_filled_constant(const linnet_value *v) {
    for (int axis = 0; v->data && axis < v->rank; axis++)
        if (!v->dims[axis])
            return false;
    return v->data;
}

static tensor constant_of(const linnet_value *v) {
    tensor t = {v->type, v->rank, true, (void *)v->data};
    for (int axis = 0; axis < v->rank; axis++)
        t.dims[axis] = v->dims[axis];
    return t;
}

static bool is_finite(const tensor *t) {
    double some[CHUNK];
    bool finite = true;
    for (size_t first = 0, total = tensor_count(t); first < total; first += CHUNK) {
        size_t count = min_size(CHUNK, total - first);
        load_reals(some, t->type, t->data, first, 1, count);
        for (size_t i = 0; i < count; i++)
            finite &= isfinite(some[i]) != 0;
    }
    return finite;
}

/* Kernels may skip the padding, whose zeros an infinite weight would turn into NaN. */
static const char *conv_objection(const linnet_node *n) {
    if (!is_filled_constant(n->inputs[1]))
        return "its weights are not a constant";
    tensor weights = constant_of(n->inputs[1]);
    return is_finite(&weights) ? NULL : "a weight is not finite";
}

static const char *transposed_objection(const linnet_node *n) {
    return int_of(n, "group", 1) == 1 ? conv_objection(n) : "it has groups";
}

/* It runs as a product and a sum, which an infinite factor would turn into NaN. */
static bool has_finite_factors(const linnet_node *n) {
    tensor scales = constant_of(n->inputs[1]), variances = constant_of(n->inputs[4]);
    float epsilon = float_of(n, "epsilon", 1e-5f);
    for (size_t i = 0; i < min_size(tensor_count(&scales), tensor_count(&variances)); i++)
        if (!isfinite((float)(real_at(&scales, i) / sqrt(real_at(&variances, i) + epsilon))))
            return false;
    return true;
}

static const char *batch_norm_objection(const linnet_node *n) {
    for (size_t i = 1; i < n->input_count; i++)
        if (!n->inputs[i]->data)
            return "its weights or statistics are not constants";
    if (int_of(n, "training_mode", 0) || !int_of(n, "spatial", 1))
        return "it is not the usual form for inference";
    if (!has_finite_factors(n))
        return "a channel's factor is not finite";
    return n->inputs[0]->rank < 2 || n->inputs[0]->dims[1] < 0 ? "its number of channels is free"
                                                               : one_output(n);
}

/* Whether, apart from leading sizes of 1, `w` has the last axes of `x`. */
static bool repeats_along(const linnet_value *w, const linnet_value *x) {
    int axis = 0;
    while (axis < w->rank && w->dims[axis] == 1)
        axis++;
    for (; axis < w->rank; axis++)
        if (w->rank > x->rank || w->dims[axis] != x->dims[axis + x->rank - w->rank])
            return false;
    return true;
}

static const char *layer_norm_objection(const linnet_node *n) {
    for (size_t i = 1; i < n->input_count; i++)
        if (n->inputs[i] && !repeats_along(n->inputs[i], n->inputs[0]))
            return "its weights do not have the input's last axes";
    return one_output(n);
}

static const char *attention_objection(const linnet_node *n) {
    const linnet_value *mask = input_of(n, 3);
    for (size_t i = 4; i < n->input_count; i++)
        if (n->inputs[i])
            return "it has a cache or key lengths";
    for (size_t i = 0; i < 3; i++)
        if (n->inputs[i]->rank < 1 || n->inputs[i]->dims[n->inputs[i]->rank - 1] <= 0)
            return "the width of its heads is free";
    if (mask && !type_in(mask->type, GPU_REALS | TYPES_BOOL))
        return "its mask holds integers";
    if (float_of(n, "softcap", 0) > 0 || int_of(n, "left_window_size", -1) >= 0 ||
        int_of(n, "right_window_size", -1) >= 0)
        return "it has a soft cap or a window";
    return one_output(n);
}

static const char *resize_objection(const linnet_node *n) {
    if (!says(n, "mode", "nearest") &&
        (!says(n, "mode", "linear") || !type_in(n->inputs[0]->type, GPU_REALS)))
        return "only nearest, and linear for floats, are supported";
    const char *positions = attribute_of(n, "coordinate_transformation_mode");
    if (int_of(n, "antialias", 0) || !says(n, "keep_aspect_ratio_policy", "stretch") ||
        attribute_of(n, "scales") || (positions && strcmp(positions, "tf_crop_and_resize") == 0))
        return "it antialiases, crops, keeps an aspect ratio or has scales as an attribute";
    return NULL;
}

static const char *scatter_objection(const linnet_node *n) {
    return says(n, "reduction", "none") ? NULL : "it has a reduction";
}

static const char *tile_objection(const linnet_node *n) {
    return 2 * n->inputs[0]->rank > BOX_RANK ? "its rank is above 4" : NULL;
}

static const char *chain_objection(const linnet_node *n) {
    if (n->input_count > CHAIN_OPERANDS)
        return "it has more than 8 inputs";
    const linnet_value *x = n->inputs[strcmp(n->op_type, "Where") == 0];
    bool mixes = strcmp(n->op_type, "Pow") == 0 && !type_in(x->type, GPU_REALS);
    return type_in(x->type, chain_types(n->op_type)) && !mixes
               ? NULL
               : "it is not supported for this element type";
}

#define INPUT(slot) (1u << (slot))
#define AFTER_FIRST (~1u)
#define NUMBERS (GPU_REALS | TYPES_INDEX)
#define LIGHT(name, method, ...)                                                                   \
    { name, method, GPU_TYPES, .is_light = true, .host_inputs = __VA_ARGS__ }
#define REDUCTION(name, types)                                                                     \
    { name, &reduce_method, types, INPUT(1), true }

static const gpu_operator OPERATORS[] = {
    {"ArgMax", &extreme_method, NUMBERS},
    {"ArgMin", &extreme_method, NUMBERS},
    {"Attention", NULL, GPU_REALS, .objection = attention_objection},
    {"AveragePool", NULL, GPU_REALS},
    {"BatchNormalization", NULL, GPU_REALS, .objection = batch_norm_objection},
    LIGHT("Concat", &join_method, 0),
    LIGHT("ConstantOfShape", &fill_method, INPUT(0)),
    {"Conv", NULL, GPU_REALS, .objection = conv_objection},
    {"ConvTranspose", NULL, GPU_REALS, .objection = transposed_objection},
    {"CumSum", &running_sum_method, NUMBERS, INPUT(1), true},
    LIGHT("DepthToSpace", &strided_method, 0),
    LIGHT("Expand", &strided_method, INPUT(1)),
    LIGHT("Flatten", &view_method, 0),
    LIGHT("Gather", &gather_method, 0),
    LIGHT("GatherElements", &elements_method, 0),
    LIGHT("GatherND", &blocks_method, 0),
    {"Gemm", NULL, GPU_REALS},
    REDUCTION("GlobalAveragePool", GPU_REALS),
    REDUCTION("GlobalMaxPool", GPU_REALS),
    {"GroupNormalization", &group_norm_method, GPU_REALS},
    LIGHT("Identity", &view_method, 0),
    {"InstanceNormalization", &group_norm_method, GPU_REALS},
    {"LayerNormalization", &layer_norm_method, GPU_REALS, .objection = layer_norm_objection},
    {"LogSoftmax", &softmax_method, GPU_REALS},
    {"MatMul", NULL, GPU_REALS},
    {"MaxPool", NULL, GPU_REALS, .objection = one_output},
    LIGHT("Pad", &pad_method, AFTER_FIRST),
    {"RMSNormalization", &layer_norm_method, GPU_REALS, .objection = layer_norm_objection},
    LIGHT("Range", &range_method, ~0u),
    REDUCTION("ReduceL1", NUMBERS),
    REDUCTION("ReduceL2", GPU_REALS),
    REDUCTION("ReduceLogSum", GPU_REALS),
    REDUCTION("ReduceMax", NUMBERS),
    REDUCTION("ReduceMean", NUMBERS),
    REDUCTION("ReduceMin", NUMBERS),
    REDUCTION("ReduceProd", NUMBERS),
    REDUCTION("ReduceSum", NUMBERS),
    REDUCTION("ReduceSumSquare", NUMBERS),
    LIGHT("Reshape", &view_method, INPUT(1)),
    {"Resize", &resize_method, GPU_TYPES, AFTER_FIRST, .objection = resize_objection},
    LIGHT("ScatterElements", &elements_method, 0, .objection = scatter_objection),
    LIGHT("ScatterND", &blocks_method, 0, .objection = scatter_objection),
    LIGHT("Shape", NULL, 0),
    LIGHT("Size", NULL, 0),
    LIGHT("Slice", &strided_method, AFTER_FIRST),
    {"Softmax", &softmax_method, GPU_REALS},
    LIGHT("SpaceToDepth", &strided_method, 0),
    LIGHT("Split", &join_method, INPUT(1)),
    LIGHT("Squeeze", &view_method, INPUT(1)),
    LIGHT("Tile", &strided_method, INPUT(1), .objection = tile_objection),
    LIGHT("Transpose", &strided_method, 0),
    LIGHT("Trilu", &triangle_method, INPUT(1)),
    LIGHT("Unsqueeze", &view_method, INPUT(1)),
    {"Upsample", &resize_method, GPU_TYPES, AFTER_FIRST, .objection = resize_objection},
    /* What passes make. With no types, these are never claimed. */
    {"Chain", &chain_method},
    {"FusedAttention", &attention_method},
    {"FusedAveragePool", &pool_method},
    {"FusedConv", &conv_method},
    {"FusedMatMul", &matmul_method},
    {"FusedMaxPool", &pool_method},
    {"FusedSpread", &spread_method},
    {"PackedAttention", &attention_method},
    {"ShapeCheck", &view_method, .host_inputs = ~0u},
    {"Sizes"},
};

const gpu_operator *gpu_operator_named(const char *name) {
    static const gpu_operator elementwise =
        LIGHT("", &chain_method, 0, .objection = chain_objection);
    for (size_t i = 0; i < COUNT_OF(OPERATORS); i++)
        if (strcmp(OPERATORS[i].name, name) == 0)
            return &OPERATORS[i];
    return chain_types(name) ? &elementwise : NULL;
}
