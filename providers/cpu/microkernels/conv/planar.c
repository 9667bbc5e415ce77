/* Convolution with too few filters to fill a vector, so the lanes run along the image. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/vector.h"

enum { VECTORS = 3, FILTERS = 4 };

INLINE void convolve_filters(const planar_strip *s, size_t first, size_t filters) {
    for (size_t pixel = 0; pixel < s->pixels; pixel += (size_t)VECTORS * LANES) {
        vec sums[FILTERS][VECTORS];
        FOR_UNROLLED (size_t f = 0; f < filters; f++)
            FOR_UNROLLED (size_t v = 0; v < VECTORS; v++)
                sums[f][v] = vec_of(s->bias ? s->bias[first + f] : 0);
        const float *weights = s->weights + first;
        for (size_t k = 0; k < s->depth; k++, weights += s->filters) {
            vec x[VECTORS];
            FOR_UNROLLED (size_t v = 0; v < VECTORS; v++)
                x[v] = vec_load(s->input + pixel + s->offsets[k] + v * LANES);
            FOR_UNROLLED (size_t f = 0; f < filters; f++)
                FOR_UNROLLED (size_t v = 0; v < VECTORS; v++)
                    vec_accumulate(&sums[f][v], x[v], vec_of(weights[f]));
        }
        FOR_UNROLLED (size_t f = 0; f < filters; f++)
            FOR_UNROLLED (size_t v = 0; v < VECTORS; v++)
                vec_store(s->output + (first + f) * s->plane + pixel + v * LANES, sums[f][v]);
    }
}

static void convolve_kernel(const planar_strip *strip) {
    const planar_strip s = *strip;
    for (size_t first = 0, count; first < s.filters; first += count) {
        size_t left = s.filters - first;
        count = divide_up(left, divide_up(left, FILTERS));
        FOR_UNROLLED (size_t filters = 1; filters <= FILTERS; filters++)
            if (filters == count)
                convolve_filters(&s, first, filters);
    }
}

const planar_config ISA_SYMBOL(planar_config) = {LANES, (size_t)VECTORS *LANES, convolve_kernel};
