#ifndef LINNET_CPU_ATTENTION_ROTARY_H
#define LINNET_CPU_ATTENTION_ROTARY_H

#include "cpu/microkernels/attention/attention.h"
#include "ops/attention/rotary.h"

/* Writes only the elements that are rotated. `x` may be `y`. */
void rotate_floats(const rotary_config *kernels, const rotation *r, size_t row, float *y,
                   const float *x);

#endif
