/* The microkernels of reductions and searches, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_REDUCE_REDUCE_H
#define LINNET_CPU_MICROKERNELS_REDUCE_REDUCE_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    float (*sum)(const float *x, size_t count);
} sum_config;

DECLARE_CONFIGS(sum_config, sum_config);

static inline const sum_config *sum_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, sum_config);
}

enum { MOST_LANES = 256 };

/* Up to MOST_LANES lanes of numbers. They are columns, side by side, or else `step` is 1. */
typedef struct {
    const float *x;
    size_t length, step, lanes, lane_step;
    bool columns;
} lane_block;

typedef enum {
    LANE_SUM,
    LANE_SIZES,
    LANE_SQUARES, /* of x - shift */
    LANE_PRODUCT,
    LANE_MAX,
    LANE_MIN,
    LANE_EXP, /* the sum of exp(x - shift), where no x is above the shift */
    /* The place of a number that equals the shift or is NaN, in lanes of up to 2^24. */
    LANE_FIRST,
    LANE_LAST
} lane_fold;

/* For each lane: y = (x - shift) * scale + offset. */
typedef struct {
    float shifts[MOST_LANES], scales[MOST_LANES], offsets[MOST_LANES];
} lane_map;

typedef struct {
    /* Folds each lane into its total. */
    void (*fold)(lane_fold kind, const lane_block *block, const float *shifts, double *totals);
    /* In these two, `y` is laid out like the block. A negative step runs a lane backwards. */
    void (*map)(const lane_block *block, const lane_map *map, float *y);
    void (*accumulate)(const lane_block *block, bool exclusive, float *y);
} reduce_config;

DECLARE_CONFIGS(reduce_config, reduce_config);

static inline const reduce_config *reduce_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, reduce_config);
}

#endif
