/* The names that one instruction set gives to the kernels of lanes.h. */
#ifndef LINNET_CPU_MICROKERNELS_LANE_SET_H
#define LINNET_CPU_MICROKERNELS_LANE_SET_H

#include "cpu/microkernels/lanes.h"
#include "cpu/microkernels/maths.h"

#define mix_pixels_kernel WITH_SUFFIX(mix_pixels_kernel)
#define filter_pixels_kernel WITH_SUFFIX(filter_pixels_kernel)
#define sample_grid_kernel WITH_SUFFIX(sample_grid_kernel)

void mix_pixels_kernel(float *y, const float *addend, const float *x, const pixel_tap *taps,
                       size_t tap_count, size_t stride, size_t count);
void filter_pixels_kernel(float *y, const float *x, const pixel_tap *taps, size_t tap_count,
                          size_t count);
void sample_grid_kernel(const grid_strip *strip);

#endif
