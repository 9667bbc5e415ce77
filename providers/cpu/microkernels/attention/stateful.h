/* The microkernels of layers that carry a state, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ATTENTION_STATEFUL_H
#define LINNET_CPU_MICROKERNELS_ATTENTION_STATEFUL_H

#include "cpu/microkernels/microkernels.h"

/* A token's rows of `depth` numbers, in their order. */
enum { FACTOR_DECAY, FACTOR_KEY, FACTOR_QUERY, FACTOR_ROWS };

/* Some tokens of one head, by the rule of ops/attention/linear_attention.h. */
typedef struct {
    size_t tokens, depth, width;
    const float *factors;
    const float *rates; /* may be null */
    const float *values;
    float *results;
    size_t value_stride, result_stride;
    float *updates; /* [token, width]; may be null */
    const float *past;
    float *present; /* may be the past */
    float *strip;   /* room for `depth` rows of the config's strip_columns */
} delta_run;

typedef struct {
    size_t strip_columns;
    /* For a state of [depth, width], and at least one token. */
    void (*recall)(const delta_run *run);
    /* For a state of [width, depth], and exactly one. */
    void (*recall_transposed)(const delta_run *run);
    /* y = x * factor / sqrt(the sum of its squares + epsilon) */
    void (*to_length)(float *y, const float *x, size_t count, float factor, float epsilon);
    void (*fill)(float *y, float x, size_t count);
} linear_attention_config;

DECLARE_CONFIGS(linear_attention_config, linear_attention_config);

static inline const linear_attention_config *linear_attention_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, linear_attention_config);
}

enum { FEWEST_STEP_TAPS = 2, MOST_STEP_TAPS = 4 };

/* One token, for channels whose weights and states are each adjacent numbers. */
typedef struct {
    size_t channels, taps;
    const float *weights, *bias; /* the bias may be null */
    const float *x;
    float *y;
    size_t stride; /* between channels, in those two */
    const float *past;
    float *present; /* may be the past */
} conv_step;

typedef struct {
    /* y[i] = bias + the sum of weights[tap] * x[i + tap * dilation] */
    void (*along)(float *y, const float *x, const float *weights, size_t taps, size_t dilation,
                  float bias, size_t count);
    /* y[i] = bias[i] + the sum of weights[tap * count + i] * rows[tap][i]. `bias` may be null. */
    void (*across)(float *y, const float *const *rows, const float *weights, size_t taps,
                   const float *bias, size_t count);
    void (*step)(const conv_step *step);
} causal_conv_config;

DECLARE_CONFIGS(causal_conv_config, causal_conv_config);

static inline const causal_conv_config *causal_conv_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, causal_conv_config);
}

#endif
