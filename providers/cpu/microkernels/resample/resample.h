/* The microkernels of resampling, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_RESAMPLE_RESAMPLE_H
#define LINNET_CPU_MICROKERNELS_RESAMPLE_RESAMPLE_H

#include "cpu/microkernels/microkernels.h"
#include "ops/resample/pixel_tap.h"

typedef struct {
    /* y[i] = addend[i] + the sum of weight * x[offset * stride + i]. The addend may be null or y.
     */
    void (*mix)(float *y, const float *addend, const float *x, const pixel_tap *taps,
                size_t tap_count, size_t stride, size_t count);
    /* y[i] = the sum of weight * x[offset], over the ith set of taps. */
    void (*filter)(float *y, const float *x, const pixel_tap *taps, size_t tap_count, size_t count);
} interpolate_config;

DECLARE_CONFIGS(interpolate_config, interpolate_config);

static inline const interpolate_config *interpolate_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, interpolate_config);
}

typedef struct {
    /* As `mix` with no addend, for each of `rows` sets of taps. */
    void (*sample)(float *y, size_t y_stride, const float *x, size_t x_stride,
                   const deformed_tap *taps, size_t rows, size_t count);
} deform_config;

DECLARE_CONFIGS(deform_config, deform_config);

static inline const deform_config *deform_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, deform_config);
}

/* Bilinear samples of all of an image's planes. */
typedef struct {
    const float *x, *grid;
    float *y;
    size_t channels, height, width, points, y_stride;
    bool aligned, border;
} grid_strip;

typedef struct {
    void (*sample)(const grid_strip *strip);
} grid_sample_config;

DECLARE_CONFIGS(grid_sample_config, grid_sample_config);

static inline const grid_sample_config *grid_sample_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, grid_sample_config);
}

#endif
