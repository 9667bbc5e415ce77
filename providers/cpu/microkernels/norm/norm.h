/* The microkernels of Softmax and normalisations, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_NORM_NORM_H
#define LINNET_CPU_MICROKERNELS_NORM_NORM_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    /* y = softmax(x * scale + bias). Returns the largest argument, or NaN if one was NaN. */
    float (*softmax)(float *y, const float *x, float scale, const float *bias, size_t count);
    void (*softmax_columns)(float *y, const float *x, size_t rows, size_t columns, size_t stride);
} softmax_config;

DECLARE_CONFIGS(softmax_config, softmax_config);

static inline const softmax_config *softmax_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, softmax_config);
}

typedef struct {
    const float *scale, *bias; /* may be null */
    float epsilon;
    bool centred;
} row_norm;

typedef struct {
    void (*normalize)(const row_norm *norm, float *y, const float *x, size_t rows, size_t count);
} norm_config;

DECLARE_CONFIGS(norm_config, norm_config);

static inline const norm_config *norm_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, norm_config);
}

/* The base of LRN's power: bias + scale * the sum of squares of `taps` runs, `step` apart. */
typedef struct {
    const float *first;
    size_t taps, step;
    float scale, bias;
} lrn_window;

typedef struct {
    void (*bases)(const lrn_window *from, float *y, size_t count);
    /* y = x / base^0.75 */
    void (*three_quarters)(const lrn_window *from, float *y, const float *x, size_t count);
} lrn_config;

DECLARE_CONFIGS(lrn_config, lrn_config);

static inline const lrn_config *lrn_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, lrn_config);
}

#endif
