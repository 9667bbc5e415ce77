/* Distances as sums of squared differences. A matrix product would take fewer operations, but it
 * cancels for points that are close to each other, and those are the ones that models look for. */
#include "cpu/microkernels/ml/ml.h"
#include "cpu/microkernels/vector_double.h"

enum { TILE_ROWS = 4 };

/* `V` is the vector's type, and starts the names of its functions. The sums are copied before their
 * address is taken, so that they stay in registers. */
#define DISTANCES(name, number, V)                                                                 \
    static void store_##name(const distance_strip *s, size_t row, range columns, const V *sums) {  \
        __typeof__(number) *y = (number *)s->y + row * s->y_stride;                                \
        for (size_t at = columns.begin; at < columns.end;                                          \
             at += sizeof(V) / sizeof(number), sums++) {                                           \
            V sum = s->adds ? *sums + V##_load_some(y + at, columns.end - at) : *sums;             \
            V##_store_some(y + at, s->roots ? V##_sqrt(sum) : sum, columns.end - at);              \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    INLINE void tile_of_##name(const distance_strip *s, size_t row, size_t rows, size_t column,    \
                               size_t vectors) {                                                   \
        const number *a = (const number *)s->a + row * s->a_stride;                                \
        const char *b = (const char *)s->panel + column * sizeof(number);                          \
        V sums[TILE_ROWS][TILE_VECTORS] = {0}, spilled[TILE_ROWS][TILE_VECTORS];                   \
        for (size_t k = 0; k < s->depth; k++, b += TILE_VECTORS * sizeof(V))                       \
            FOR_UNROLLED (size_t r = 0; r < rows; r++)                                             \
                FOR_UNROLLED (size_t v = 0; v < vectors; v++) {                                    \
                    V gap = V##_of(a[r * s->a_stride + k]) - V##_load(b + v * sizeof(V));          \
                    sums[r][v] = V##_fma(gap, gap, sums[r][v]);                                    \
                }                                                                                  \
        FOR_UNROLLED (size_t r = 0; r < rows; r++)                                                 \
            FOR_UNROLLED (size_t v = 0; v < vectors; v++)                                          \
                spilled[r][v] = sums[r][v];                                                        \
        range columns = {column,                                                                   \
                         min_size(column + vectors * sizeof(V) / sizeof(number), s->columns)};     \
        for (size_t r = 0; r < rows; r++)                                                          \
            store_##name(s, row + r, columns, spilled[r]);                                         \
    }                                                                                              \
                                                                                                   \
    static void distances_of_##name(const distance_strip *s) {                                     \
        enum { WIDTH = sizeof(V) / sizeof(number) };                                               \
        size_t row = 0;                                                                            \
        for (; row + TILE_ROWS <= s->rows; row += TILE_ROWS) {                                     \
            if (s->columns > (size_t)TILE_VECTORS * WIDTH / 2)                                     \
                tile_of_##name(s, row, TILE_ROWS, 0, TILE_VECTORS);                                \
            else                                                                                   \
                for (size_t column = 0; column < s->columns; column += WIDTH)                      \
                    tile_of_##name(s, row, TILE_ROWS, column, 1);                                  \
        }                                                                                          \
        for (; row < s->rows; row++)                                                               \
            tile_of_##name(s, row, 1, 0, TILE_VECTORS);                                            \
    }

DISTANCES(floats, float, vec)
DISTANCES(doubles, double, dvec)

const distance_config ISA_SYMBOL(distance_config) = {TILE_VECTORS * sizeof(vec),
                                                     distances_of_floats, distances_of_doubles};
