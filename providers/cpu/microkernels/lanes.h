/* The microkernels of reductions, searches and resampling, under the rules of kernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_LANES_H
#define LINNET_CPU_MICROKERNELS_LANES_H

#include "cpu/microkernels/microkernels.h"
#include "ops/resample/pixel_tap.h"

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

/* Bilinear samples of all of an image's planes. */
typedef struct {
    const float *x, *grid;
    float *y;
    size_t channels, height, width, points, y_stride;
    bool aligned, border;
} grid_strip;

typedef struct lane_kernels {
    /* Folds each lane into its total. */
    void (*fold)(lane_fold kind, const lane_block *block, const float *shifts, double *totals);
    /* In these two, `y` is laid out like the block. A negative step runs a lane backwards. */
    void (*map)(const lane_block *block, const lane_map *map, float *y);
    void (*accumulate)(const lane_block *block, bool exclusive, float *y);
    /* y[i] = addend[i] + the sum of weight * x[offset * stride + i]. The addend may be null or y.
     */
    void (*mix)(float *y, const float *addend, const float *x, const pixel_tap *taps,
                size_t tap_count, size_t stride, size_t count);
    /* y[i] = the sum of weight * x[offset], over the ith set of taps. */
    void (*filter)(float *y, const float *x, const pixel_tap *taps, size_t tap_count, size_t count);
    void (*sample)(const grid_strip *strip);
} lane_kernels;

#endif
