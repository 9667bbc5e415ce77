/* The microkernels of gates, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ELEMENTWISE_GATES_H
#define LINNET_CPU_MICROKERNELS_ELEMENTWISE_GATES_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    /* From `count` pairs of a gate and a value, which are held to the limit:
     * y = gate * sigmoid(alpha * gate) * (value + beta). */
    void (*swiglu)(float *y, const float *pairs, size_t count, float alpha, float beta,
                   float limit);
    /* y = a + b * gate. `y` may be either. */
    void (*add_gated)(float *y, const float *a, const float *b, float gate, size_t count);
} gates_config;

DECLARE_CONFIGS(gates_config, gates_config);

static inline const gates_config *gates_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, gates_config);
}

#endif
