#include "cpu/microkernels/reduce/sum.h"

#include "cpu/microkernels/reduce/reduce.h"

static float sum_kernel(const float *x, size_t count) {
    return (float)sum_around(x, count, 0, false);
}

const sum_config ISA_SYMBOL(sum_config) = {sum_kernel};
