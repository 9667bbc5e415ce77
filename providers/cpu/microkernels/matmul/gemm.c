/* The matrix product of floats. */
#include "cpu/microkernels/matmul/gemm_tile.h"

INLINE void accumulate(vec *sum, vec x, vec weights) {
    vec_accumulate(sum, x, weights);
}

/* Apart from the rest, so that the common case keeps all its registers. */
__attribute__((noinline)) static void multiply_indirectly(const gemm_strip *strip) {
    multiply_any_width(strip, true);
}

void gemm_kernel(const gemm_strip *strip) {
    if (strip->tap_count)
        multiply_indirectly(strip);
    else if (strip->depth > LONGEST_SUM)
        multiply_in_pieces(strip, gemm_kernel);
    else
        multiply_any_width(strip, false);
}
