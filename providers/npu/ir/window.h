/* What the rules for convolutions and pools share. Padding is always written out, since OpenVINO
 * and ONNX round and split it by different rules. */
#ifndef LINNET_NPU_WINDOW_H
#define LINNET_NPU_WINDOW_H

#include "ir/rule.h"

typedef struct {
    int rank;
    int64_t kernel[SPATIAL_AXES], strides[SPATIAL_AXES], dilations[SPATIAL_AXES];
    int64_t before[SPATIAL_AXES], after[SPATIAL_AXES];
    bool pads_itself, extra_after; /* by auto_pad */
} geometry;

/* As the attributes give it. `kernel` is null for a pool. */
geometry read_geometry(translator *t, const int64_t *kernel);
/* The same, with auto_pad worked out. */
geometry sliding_geometry(translator *t, const int64_t *kernel);
/* The length of input that this many window positions cover. */
int64_t window_extent(const geometry *g, int axis, int64_t positions);
void share_padding(geometry *g, int axis, int64_t total);
/* A layer's attributes: the geometry, `list` under the name `key`, and `more`. */
const char *window_attributes(translator *t, const geometry *g, const char *key,
                              const int64_t *list, const char *more);

#endif
