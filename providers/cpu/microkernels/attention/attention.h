/* The microkernels of attention layers, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ATTENTION_ATTENTION_H
#define LINNET_CPU_MICROKERNELS_ATTENTION_ATTENTION_H

#include "cpu/microkernels/microkernels.h"

/* c = a b for a few rows, reading b where it lies. Either its rows or its columns must be adjacent
 * numbers. */
typedef struct {
    size_t rows, columns, depth;
    const float *a;
    size_t a_stride;
    const float *b;
    size_t depth_stride, column_stride;
    float *c;
    size_t c_stride;
    const void *upcoming; /* as many bytes as b, to fetch into the cache meanwhile; never read */
} thin_product;

typedef struct {
    void (*multiply)(const thin_product *product);
    /* A softmax that leaves the division to its caller: x = e^(x * scale + bias - the largest of
     * those). Returns the sum, which is 0 only if all were minus infinity. `x` is padded to whole
     * vectors, and `bias` may be null. If it `replaces`, it is 0 or takes the product's place. */
    float (*exponentiate)(float *x, float scale, const float *bias, bool replaces, size_t count,
                          float *largest);
    /* y = 0 where the mask is true, and minus infinity elsewhere. */
    void (*mask_to_bias)(float *y, const uint8_t *mask, size_t count);
} attention_config;

DECLARE_CONFIGS(attention_config, attention_config);

static inline const attention_config *attention_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, attention_config);
}

typedef struct {
    /* Rotates the pairs of elements at the start of `x`, which may be `y`. */
    void (*rotate)(float *y, const float *x, const float *cosines, const float *sines, size_t pairs,
                   bool interleaved);
} rotary_config;

DECLARE_CONFIGS(rotary_config, rotary_config);

static inline const rotary_config *rotary_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, rotary_config);
}

#endif
