/* The microkernel of pools, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_POOL_POOL_H
#define LINNET_CPU_MICROKERNELS_POOL_POOL_H

#include "cpu/microkernels/microkernels.h"

/* Evenly spaced boxes of channels-last pixels to sum, or to take the largest of. */
typedef struct {
    const float *first;
    size_t counts[WINDOW_AXES], strides[WINDOW_AXES];
    size_t channels;
    bool largest;
    float scale; /* of a sum */
    size_t count, spacing, y_spacing;
} pixel_box;

typedef struct {
    void (*pool)(const pixel_box *box, float *y);
} pool_config;

DECLARE_CONFIGS(pool_config, pool_config);

static inline const pool_config *pool_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, pool_config);
}

#endif
