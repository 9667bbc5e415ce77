/* What com.microsoft's RMS normalisations share with each other, and with their tuned kernel. */
#ifndef LINNET_OPS_NORM_GATED_NORMS_H
#define LINNET_OPS_NORM_GATED_NORMS_H

#include "ops/op.h"

enum { GATED_INPUT, GATED_SCALE, GATED_GATE };
enum { GATE_SILU, GATE_SWISH, GATE_SIGMOID };

typedef struct {
    float epsilon;
    int activation;
} gated_norm_params;

/* What normalises `count` elements, once each is multiplied by `factor`. */
double inverse_rms(const tensor *x, size_t first, size_t count, double factor, float epsilon);

#endif
