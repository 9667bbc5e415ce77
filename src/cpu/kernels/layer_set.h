/* The layer kernels of the instruction set that is being compiled. */
#ifndef LINNET_CPU_KERNELS_LAYER_SET_H
#define LINNET_CPU_KERNELS_LAYER_SET_H

#include "cpu/kernels/layers.h"
#include "cpu/kernels/maths.h"

#define advance_kernel WITH_SUFFIX(advance_kernel)
#define reset_kernel WITH_SUFFIX(reset_kernel)

void advance_kernel(const cell_step *step);
void reset_kernel(const cell_step *step);

#endif
