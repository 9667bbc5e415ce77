/* What the products with weights in blocks share. */
#ifndef LINNET_CPU_MICROKERNELS_QUANTIZE_BLOCK_TILE_H
#define LINNET_CPU_MICROKERNELS_QUANTIZE_BLOCK_TILE_H

#include "cpu/microkernels/quantize/integer_vector.h"
#include "cpu/microkernels/vector_half.h"

#if defined(__wasm_relaxed_simd__)
enum { DOT_BITS = 4 };
#elif defined(KERNELS_SIMD128)
enum { DOT_BITS = 0 };
#else
enum { DOT_BITS = 8 };
#endif

/* One block, and the first of some rows at that block. */
typedef struct {
    const uint32_t *head, *words;
    const char *a;
    const block_summary *summary;
} place;

INLINE vec scales_at(const block_layout *l, const uint32_t *head, size_t v) {
    return l->has_half_scales ? vec_load_float16(head + v * LANES / 2) : vec_load(head + v * LANES);
}

INLINE vec zero_points_at(const block_layout *l, const uint32_t *head, size_t v) {
    return l->has_zero_points ? vec_load(head + scale_words(l, PANEL) + v * LANES)
                              : vec_of(l->zero_point);
}

INLINE place first_block(const block_strip *s, size_t row, size_t size) {
    const block_layout *l = s->layout;
    return (place){s->panel, s->panel + head_words(l, PANEL),
                   (const char *)s->a + row * l->blocks * l->depth * size,
                   s->summaries + row * l->blocks};
}

/* `rows` is how many take turns in A. */
INLINE void next_block(place *at, const block_layout *l, size_t size, size_t rows, bool fetches) {
    enum { FETCH_DISTANCE = 2048 };
    size_t words = block_words(l, PANEL);
    for (size_t line = 0; fetches && line < words * sizeof(uint32_t); line += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)at->head + FETCH_DISTANCE + line));
    *at = (place){at->head + words, at->words + words, at->a + rows * l->depth * size,
                  at->summary + rows};
}

INLINE vec load_within(const float *x, size_t at, size_t count) {
    return at < count ? vec_load_some(x + at, count - at) : vec_of(0);
}

static void store_block_tile(const block_strip *s, vec totals[][PANEL_VECTORS], size_t first_row,
                             size_t rows) {
    for (size_t column = 0; column < s->columns; column += LANES) {
        size_t count = s->columns - column, at = first_row * s->stride + column;
        vec bias = s->bias ? vec_load_some(s->bias + column, count) : vec_of(0);
        for (size_t r = 0; r < rows; r++, at += s->stride) {
            vec y = totals[r][column / LANES] + bias;
            vec_store_some(s->y + at, s->residual ? y + vec_load_some(s->residual + at, count) : y,
                           count);
        }
    }
}

/* Those of block_rounded.c. */
void ISA_SYMBOL(round_rows)(const block_layout *l, void *y, block_summary *summaries,
                            const float *x, size_t count, size_t rows);
void ISA_SYMBOL(multiply_rounded)(const block_strip *s);

#endif
