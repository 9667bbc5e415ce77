/* What the products of integers share: a tile of sums, and its way down a strip. */
#ifndef LINNET_CPU_MICROKERNELS_QUANTIZE_GEMM_TILE_H
#define LINNET_CPU_MICROKERNELS_QUANTIZE_GEMM_TILE_H

#include "cpu/microkernels/quantize/integer_vector.h"

/* Weights of this many steps stay in the first cache while all rows pass over them. */
enum { BLOCK_STEPS = 16384 / sizeof(ivec) / PANEL_VECTORS };

enum { TILE_ROWS = INTEGER_TILE_ROWS };

typedef ivec tile[TILE_ROWS][PANEL_VECTORS];

/* Some rows of A against some steps. */
typedef struct {
    const uint8_t *a;
    size_t a_stride, steps;
    const uint32_t *b;
    int32_t *sums;
    uintptr_t fetch;
    bool is_fresh;
    size_t fetch_step; /* for each step */
    bool uses_matrices;
} pass;

/* The pass that starts at step `first`, and goes no further than `end`. */
INLINE pass pass_from(const integer_strip *s, size_t first, size_t end) {
    size_t steps = min_size(BLOCK_STEPS, end - first);
    const uint32_t *b = s->panel->steps + first * PANEL;
    return (pass){s->a + 4 * first,
                  s->a_stride,
                  steps,
                  b,
                  s->sums,
                  (uintptr_t)(end - first - steps >= LONGEST_RUN ? b + steps * PANEL : s->upcoming),
                  s->is_fresh && !first,
                  .uses_matrices = s->uses_matrices};
}

INLINE void open_tile(const pass *p, tile t, const uint8_t **a, size_t rows) {
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        a[r] = p->a + r * p->a_stride;
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            t[r][v] = p->is_fresh ? ivec_of(0) : ivec_load(p->sums + r * PANEL + v * LANES);
    }
}

/* `lost` is what every row's sums hold too much. */
INLINE void store_tile(int32_t *sums, tile t, const ivec *lost, size_t rows) {
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            ivec_store(sums + r * PANEL + v * LANES, t[r][v] - lost[v]);
}

INLINE void move_down(pass *p, size_t rows) {
    p->a += rows * p->a_stride;
    p->sums += rows * PANEL;
}

INLINE size_t fetch_step_for(size_t rows, size_t tallest, size_t run) {
    return min_size(divide_up(sizeof(ivec) * PANEL_VECTORS * tallest, rows), CACHE_LINE / run);
}

#endif
