/* Distances as sums of squared differences. A matrix product would take fewer operations, but it
 * cancels for points that are close to each other, and those are the ones that models look for. */
#include "cpu/microkernels/ml/ml.h"
#include "cpu/microkernels/vector_double.h"

enum { TILE_ROWS = 4 };

/* `V` is the vector's type, and starts the names of its functions. */
#define DISTANCES(name, number, V)                                                                 \
    static void store_##name(const distance_strip *s, size_t row, const V *sums) {                 \
        enum { WIDTH = sizeof(V) / sizeof(number) };                                               \
        __typeof__(number) *y = (number *)s->y + row * s->y_stride;                                \
        for (size_t at = 0; at < s->columns; at += WIDTH, sums++) {                                \
            V sum = s->adds ? *sums + V##_load_some(y + at, s->columns - at) : *sums;              \
            V##_store_some(y + at, s->roots ? V##_sqrt(sum) : sum, s->columns - at);               \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    INLINE void tile_of_##name(const distance_strip *s, size_t first, size_t rows) {               \
        const number *a = (const number *)s->a + first * s->a_stride;                              \
        const char *b = s->panel;                                                                  \
        V sums[TILE_ROWS][TILE_VECTORS] = {0};                                                     \
        for (size_t k = 0; k < s->depth; k++, b += TILE_VECTORS * sizeof(V))                       \
            FOR_UNROLLED (size_t r = 0; r < rows; r++)                                             \
                FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {                               \
                    V gap = V##_of(a[r * s->a_stride + k]) - V##_load(b + v * sizeof(V));          \
                    sums[r][v] = V##_fma(gap, gap, sums[r][v]);                                    \
                }                                                                                  \
        FOR_UNROLLED (size_t r = 0; r < rows; r++) {                                               \
            V row[TILE_VECTORS]; /* a copy, so that the sums can stay in registers */              \
            FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)                                     \
                row[v] = sums[r][v];                                                               \
            store_##name(s, first + r, row);                                                       \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static void distances_of_##name(const distance_strip *s) {                                     \
        size_t row = 0;                                                                            \
        for (; row + TILE_ROWS <= s->rows; row += TILE_ROWS)                                       \
            tile_of_##name(s, row, TILE_ROWS);                                                     \
        for (; row < s->rows; row++)                                                               \
            tile_of_##name(s, row, 1);                                                             \
    }

DISTANCES(floats, float, vec)
DISTANCES(doubles, double, dvec)

const distance_config ISA_SYMBOL(distance_config) = {TILE_VECTORS * sizeof(vec),
                                                     distances_of_floats, distances_of_doubles};
