/* What ONNX Runtime's rarer normalisations share with their lowerings. */
#ifndef LINNET_OPS_NORM_CONTRIB_NORMS_H
#define LINNET_OPS_NORM_CONTRIB_NORMS_H

#include "ops/composite.h"

/* QEmbedLayerNormalization has EmbedLayerNormalization's slots, without the positions. Then it has
 * a scale for each from EMBED_WORD_TABLE to EMBED_BETA, and a zero point for each. */
static inline bool embedding_is_quantized(const node *n) {
    return node_is_in(n, "com.microsoft", "QEmbedLayerNormalization");
}
static inline size_t embedding_scale_slot(size_t slot) {
    return slot - EMBED_WORD_TABLE + EMBED_POSITIONS;
}
static inline size_t embedding_zero_point_slot(size_t slot) {
    return embedding_scale_slot(slot) + EMBED_MASK - EMBED_WORD_TABLE;
}

typedef struct {
    float scale;
    float_list bias;
} image_scaler_params;

/* Of MeanVarianceNormalization. Before opset 9, `across_channels` sets the axes. */
typedef struct {
    standardize_params standard; /* first, as the tuned kernel expects */
    int64_t across_channels, normalize_variance;
} old_standardize_params;

#endif
