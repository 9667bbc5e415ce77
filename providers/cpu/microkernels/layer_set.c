#include "cpu/microkernels/layer_set.h"

const layer_kernels WITH_SUFFIX(layer_kernels) = {
    .multiply_row = multiply_row_kernel,
    .advance = advance_kernel,
    .reset = reset_kernel,
    .multiply = multiply_layer_kernel,
    .exponentiate = exponentiate_layer_kernel,
    .rotate = rotate_layer_kernel,
    .remember = remember_layer_kernel,
    .filter = filter_layer_kernel,
};
