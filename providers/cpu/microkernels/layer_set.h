/* The layer kernels of the instruction set that is being compiled. */
#ifndef LINNET_CPU_MICROKERNELS_LAYER_SET_H
#define LINNET_CPU_MICROKERNELS_LAYER_SET_H

#include "cpu/microkernels/layers.h"
#include "cpu/microkernels/maths.h"

#define multiply_row_kernel WITH_SUFFIX(multiply_row_kernel)
#define advance_kernel WITH_SUFFIX(advance_kernel)
#define reset_kernel WITH_SUFFIX(reset_kernel)
#define multiply_layer_kernel WITH_SUFFIX(multiply_layer_kernel)
#define exponentiate_layer_kernel WITH_SUFFIX(exponentiate_layer_kernel)
#define rotate_layer_kernel WITH_SUFFIX(rotate_layer_kernel)
#define remember_layer_kernel WITH_SUFFIX(remember_layer_kernel)
#define filter_layer_kernel WITH_SUFFIX(filter_layer_kernel)

void multiply_row_kernel(float *y, const float *x, const float *packed, const float *bias,
                         size_t depth);
void advance_kernel(const cell_step *step);
void reset_kernel(const cell_step *step);
void multiply_layer_kernel(const thin_product *product);
float exponentiate_layer_kernel(float *x, float scale, const float *bias, bool replaces,
                                size_t count);
void rotate_layer_kernel(float *y, const float *x, const float *cosines, const float *sines,
                         size_t pairs, bool interleaved);
void remember_layer_kernel(float *state, const float *decay, const float *key, const float *update,
                           size_t rows, size_t columns);
void filter_layer_kernel(float *y, const float *x, const float *weights, size_t taps,
                         size_t dilation, float bias, size_t count);

#endif
