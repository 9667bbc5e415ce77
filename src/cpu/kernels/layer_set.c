#include "cpu/kernels/layer_set.h"

const layer_kernels WITH_SUFFIX(layer_kernels) = {
    .advance = advance_kernel,
    .reset = reset_kernel,
};
