/* Sums along a row, for the instruction set that is being compiled. */
#ifndef LINNET_CPU_MICROKERNELS_REDUCE_SUM_H
#define LINNET_CPU_MICROKERNELS_REDUCE_SUM_H

#include "cpu/microkernels/vector.h"

/* Long sums go by blocks, which keeps their rounding error near that of a short one. */
enum { SUM_BLOCK = 1024 };

INLINE vec add_distance(vec sum, vec distance, bool squared) {
    return squared ? vec_fma(distance, distance, sum) : sum + distance;
}

/* The sum of x - centre, or of its squares. */
INLINE double sum_around(const float *x, size_t count, float centre, bool squared) {
    double total = 0;
    for (size_t at = 0; at < count;) {
        size_t end = min_size(at + SUM_BLOCK, count);
        vec sums[4] = {vec_of(0), vec_of(0), vec_of(0), vec_of(0)};
        for (; at + 4 * LANES <= end; at += 4 * LANES)
            FOR_UNROLLED (size_t i = 0; i < 4; i++)
                sums[i] = add_distance(sums[i], vec_load(x + at + i * LANES) - centre, squared);
        for (; at < end; at += LANES)
            sums[0] = add_distance(
                sums[0], vec_keep(vec_load_some(x + at, end - at) - centre, end - at, 0), squared);
        total += vec_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

#endif
