/* The matrix product. Rows of A are read where they lie, one number at a time, against whole
 * vectors of packed B. Meanwhile the next weights are fetched, a little on every step, so that
 * streaming them from memory hides behind the arithmetic. */
#ifndef LINNET_CPU_MICROKERNELS_MATMUL_GEMM_TILE_H
#define LINNET_CPU_MICROKERNELS_MATMUL_GEMM_TILE_H

#include "cpu/microkernels/matmul/matmul.h"
#include "cpu/microkernels/vector_half.h"

/* The file that includes this defines it. */
INLINE void accumulate(vec *sum, vec x, vec weights);

#ifdef KERNELS_SIMD128
/* An engine keeps some of the 16 registers for itself, and unrolls small loops. */
enum { TILE_ROWS = 4, UNROLL = 1 };
#elif defined(KERNELS_PORTABLE)
enum { TILE_ROWS = 6, UNROLL = 2 };
#else
enum { TILE_ROWS = 6, UNROLL = 4 };
#endif
enum { TILE_COLUMNS = TILE_VECTORS * LANES, FETCHES = TILE_VECTORS / 2 };

typedef struct {
    uintptr_t at;
    size_t step;
} fetcher;

/* `stored` is a 16-bit type for weights that are widened as they are read, and else float32. */
INLINE size_t vector_words(linnet_type stored) {
    return stored == LINNET_FLOAT32 ? LANES : LANES / 2;
}

INLINE vec load_weights(const float *b, size_t v, linnet_type stored) {
    b += v * vector_words(stored);
    return stored == LINNET_FLOAT32 ? vec_load(b) : vec_load_half(stored, b);
}

INLINE void multiply_step(vec sums[TILE_ROWS][TILE_VECTORS], const float *const *a, size_t k,
                          const float *b, size_t rows, size_t vectors, linnet_type stored) {
    vec weights[TILE_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        weights[v] = load_weights(b, v, stored);
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        vec x = vec_of(a[r][k]);
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            accumulate(&sums[r][v], x, weights[v]);
    }
}

INLINE void store_tile(const gemm_strip *s, vec sums[TILE_ROWS][TILE_VECTORS], size_t first_row,
                       size_t rows, size_t vectors, size_t last_lanes) {
    size_t stride = s->c_stride;
    if (s->addend) {
        const float *addend = s->addend + first_row * stride;
        FOR_UNROLLED (size_t r = 0; r < rows; r++, addend += stride)
            FOR_UNROLLED (size_t v = 0; v < vectors; v++)
                sums[r][v] +=
                    vec_load_some(addend + v * LANES, v + 1 < vectors ? LANES : last_lanes);
    }
    if (s->clamp) {
        FOR_UNROLLED (size_t r = 0; r < rows; r++)
            FOR_UNROLLED (size_t v = 0; v < vectors; v++)
                sums[r][v] = vec_clamp(sums[r][v], s->clamp->alpha, s->clamp->beta);
    }
    float *c = s->c + first_row * stride;
    FOR_UNROLLED (size_t r = 0; r < rows; r++, c += stride)
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            vec_store_some(c + v * LANES, sums[r][v], v + 1 < vectors ? LANES : last_lanes);
}

/* Rows of C lie far apart, where the processor does not look ahead by itself. */
INLINE void fetch_rows(const float *first, size_t stride, size_t rows, size_t vectors) {
    FOR_UNROLLED (size_t r = 0; r < rows; r++, first += stride)
        FOR_UNROLLED (size_t at = 0; at < vectors * LANES; at += CACHE_LINE / sizeof(float))
            __builtin_prefetch(first + at);
}

INLINE void multiply_piece(vec sums[TILE_ROWS][TILE_VECTORS], const float *const *a,
                           const float **b, size_t depth, fetcher *fetch, size_t rows,
                           size_t vectors, linnet_type stored) {
    size_t k = 0;
    for (size_t whole = depth / UNROLL * UNROLL; k < whole; k += UNROLL) {
        FOR_UNROLLED (size_t i = 0; i < FETCHES; i++, fetch->at += fetch->step)
            __builtin_prefetch((const void *)fetch->at, 0, 2);
        FOR_UNROLLED (size_t i = 0; i < UNROLL; i++, *b += vectors * vector_words(stored))
            multiply_step(sums, a, k + i, *b, rows, vectors, stored);
    }
    for (; k < depth; k++, *b += vectors * vector_words(stored))
        multiply_step(sums, a, k, *b, rows, vectors, stored);
}

INLINE bool is_padding(const float *const *taps, const float *zeros, size_t rows) {
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        if (taps[r] != zeros)
            return false;
    return true;
}

INLINE void multiply_tile(const gemm_strip *s, fetcher *fetch, size_t first_row, size_t rows,
                          size_t vectors, bool indirect, linnet_type stored) {
    size_t last_lanes = s->columns - (vectors - 1) * LANES;
    vec sums[TILE_ROWS][TILE_VECTORS];
    const float *a[TILE_ROWS], *b = s->b;
    FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
        vec bias = s->bias
                       ? vec_load_some(s->bias + v * LANES, v + 1 < vectors ? LANES : last_lanes)
                       : vec_of(0);
        FOR_UNROLLED (size_t r = 0; r < rows; r++)
            sums[r][v] = bias;
    }
    fetch_rows((s->addend ? s->addend : s->c) + first_row * s->c_stride, s->c_stride, rows,
               vectors);
    for (size_t tap = 0; tap < (indirect ? s->tap_count : 1); tap++) {
        if (indirect && is_padding(s->taps + tap * s->a_stride + first_row, s->zeros, rows)) {
            b += s->depth * vectors * LANES;
            continue;
        }
        FOR_UNROLLED (size_t r = 0; r < rows; r++)
            a[r] = indirect ? s->taps[tap * s->a_stride + first_row + r] + s->tap_offset
                            : s->a + (first_row + r) * s->a_stride;
        multiply_piece(sums, a, &b, s->depth, fetch, rows, vectors, stored);
    }
    if (THIS_ISA != ISA_SIMD128 && last_lanes == LANES)
        store_tile(s, sums, first_row, rows, vectors, LANES);
    else
        store_tile(s, sums, first_row, rows, vectors, last_lanes);
}

INLINE void multiply_strip(const gemm_strip *s, size_t vectors, bool indirect) {
    size_t pieces = divide_up(s->rows, TILE_ROWS) * (indirect ? s->tap_count : 1),
           fetches = pieces * (s->depth / UNROLL) * FETCHES;
    fetcher fetch = {(uintptr_t)s->b, 0};
    if (s->upcoming_count && fetches)
        fetch =
            (fetcher){(uintptr_t)s->upcoming,
                      min_size(divide_up(s->upcoming_count * sizeof(float), fetches), CACHE_LINE)};
    for (size_t row = 0, rows; row < s->rows; row += rows) {
        /* Two middling tiles keep the multipliers busier than a full one and a sliver. */
        size_t left = s->rows - row;
        rows =
            left > TILE_ROWS && left < TILE_ROWS + 4 ? (left + 1) / 2 : min_size(left, TILE_ROWS);
        /* A shorter tile drops the cases that it cannot reach. */
        switch (TILE_ROWS > 5 || rows < TILE_ROWS ? rows : 0) {
        case 1:
            multiply_tile(s, &fetch, row, 1, vectors, indirect, LINNET_FLOAT32);
            break;
        case 2:
            multiply_tile(s, &fetch, row, 2, vectors, indirect, LINNET_FLOAT32);
            break;
        case 3:
            multiply_tile(s, &fetch, row, 3, vectors, indirect, LINNET_FLOAT32);
            break;
        case 4:
            multiply_tile(s, &fetch, row, min_size(4, TILE_ROWS), vectors, indirect,
                          LINNET_FLOAT32);
            break;
        case 5:
            multiply_tile(s, &fetch, row, min_size(5, TILE_ROWS), vectors, indirect,
                          LINNET_FLOAT32);
            break;
        default:
            multiply_tile(s, &fetch, row, TILE_ROWS, vectors, indirect, LINNET_FLOAT32);
        }
    }
}

/* For a deep strip without taps. Each piece starts its sums afresh, and adds them to C. */
__attribute__((noinline)) static void multiply_in_pieces(const gemm_strip *strip,
                                                         void (*kernel)(const gemm_strip *),
                                                         size_t weight_size) {
    gemm_strip piece = *strip;
    for (size_t k = 0; k < strip->depth; k += LONGEST_SUM) {
        bool last = strip->depth - k <= LONGEST_SUM;
        piece.depth = last ? strip->depth - k : LONGEST_SUM;
        piece.a = strip->a + k;
        piece.b = strip->b + k * round_up(strip->columns, LANES) * weight_size / sizeof(float);
        piece.clamp = last ? strip->clamp : NULL;
        kernel(&piece);
        piece.bias = NULL;
        piece.addend = piece.c;
    }
}

INLINE void multiply_any_width(const gemm_strip *strip, bool indirect) {
    size_t vectors = divide_up(strip->columns, LANES);
    if (vectors == TILE_VECTORS)
        multiply_strip(strip, TILE_VECTORS, indirect);
    else if (TILE_VECTORS > 3 && vectors == 3)
        multiply_strip(strip, 3, indirect);
    else if (TILE_VECTORS > 2 && vectors == 2)
        multiply_strip(strip, 2, indirect);
    else
        multiply_strip(strip, 1, indirect);
}

/* With one row, a single panel has too few sums to keep the multipliers busy. */
enum { ROW_VECTORS = WIDEST_ROW / WIDEST_VECTOR };

INLINE void multiply_one_row(float *y, const float *x, const float *packed, const float *bias,
                             size_t depth, linnet_type stored) {
    const size_t width = TILE_VECTORS * vector_words(stored);
    vec sums[ROW_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < ROW_VECTORS; v++)
        sums[v] = bias ? vec_load(bias + v * LANES) : vec_of(0);
    for (size_t first = 0; !first || first < depth; first += LONGEST_SUM) {
        for (size_t k = first, end = min_size(first + LONGEST_SUM, depth); k < end;
             k++, packed += width)
            FOR_UNROLLED (size_t v = 0; v < ROW_VECTORS; v++)
                sums[v] = vec_fma(vec_of(x[k]),
                                  load_weights(packed + v / TILE_VECTORS * depth * width,
                                               v % TILE_VECTORS, stored),
                                  sums[v]);
        FOR_UNROLLED (size_t v = 0; v < ROW_VECTORS; v++) {
            vec_store(y + v * LANES, first ? sums[v] + vec_load(y + v * LANES) : sums[v]);
            sums[v] = vec_of(0);
        }
    }
}

#endif
