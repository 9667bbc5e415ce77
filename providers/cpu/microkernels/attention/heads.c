/* Work on single heads, where there are too few rows to pay for packing. */
#include "cpu/microkernels/attention/attention.h"
#include "cpu/microkernels/maths.h"

/* Twelve sums at most, which every instruction set holds in registers. */
enum { MOST_ROWS = 3, DOTS = 4, MOST_VECTORS = 8 };

/* For a b whose columns are adjacent numbers. */
INLINE void dot_tile(const thin_product *p, size_t row, size_t rows, size_t column, size_t columns,
                     bool adds) {
    vec sums[MOST_ROWS][DOTS] = {0};
    const float *a = p->a + row * p->a_stride, *b = p->b + column * p->column_stride;
    uintptr_t fetch = (uintptr_t)p->upcoming + column * p->depth * sizeof *b;
    size_t k = 0;
    for (; k + LANES <= p->depth; k += LANES)
        FOR_UNROLLED (size_t j = 0; j < columns; j++) {
            vec x = vec_load(b + j * p->column_stride + k);
            if (j * LANES % LINE_FLOATS == 0)
                __builtin_prefetch((const void *)(fetch + (k * columns + j * LANES) * sizeof *b), 0,
                                   2);
            FOR_UNROLLED (size_t r = 0; r < rows; r++)
                sums[r][j] = vec_fma(vec_load(a + r * p->a_stride + k), x, sums[r][j]);
        }
    if (k < p->depth)
        FOR_UNROLLED (size_t j = 0; j < columns; j++) {
            vec x = vec_load_part(b + j * p->column_stride + k, p->depth - k);
            FOR_UNROLLED (size_t r = 0; r < rows; r++)
                sums[r][j] =
                    vec_fma(vec_load_part(a + r * p->a_stride + k, p->depth - k), x, sums[r][j]);
        }
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        FOR_UNROLLED (size_t j = 0; j < columns; j++) {
            float *c = p->c + (row + r) * p->c_stride + column + j;
            *c = adds ? *c + vec_total(sums[r][j]) : vec_total(sums[r][j]);
        }
}

/* For a b whose rows are adjacent numbers. */
INLINE void sum_tile(const thin_product *p, size_t row, size_t rows, size_t column, size_t vectors,
                     size_t lanes, bool adds) {
    vec sums[MOST_ROWS][MOST_VECTORS];
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            sums[r][v] = vec_of(0);
    const float *a = p->a + row * p->a_stride, *b = p->b + column;
    uintptr_t fetch = (uintptr_t)p->upcoming + column * p->depth * sizeof *b;
    for (size_t k = 0; k < p->depth; k++, b += p->depth_stride, fetch += vectors * sizeof(vec))
        FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
            if (v * LANES % LINE_FLOATS == 0)
                __builtin_prefetch((const void *)(fetch + v * sizeof(vec)), 0, 2);
            vec x = vec_load_some(b + v * LANES, lanes);
            FOR_UNROLLED (size_t r = 0; r < rows; r++)
                sums[r][v] = vec_fma(vec_of(a[r * p->a_stride + k]), x, sums[r][v]);
        }
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
            float *c = p->c + (row + r) * p->c_stride + column + v * LANES;
            vec_store_some(c, adds ? sums[r][v] + vec_load_some(c, lanes) : sums[r][v], lanes);
        }
}

INLINE void multiply_rows(const thin_product *p, size_t row, size_t rows, bool adds) {
    size_t column = 0;
    if (p->column_stride > 1) {
        for (; column + DOTS <= p->columns; column += DOTS)
            dot_tile(p, row, rows, column, DOTS, adds);
        for (; column < p->columns; column++)
            dot_tile(p, row, rows, column, 1, adds);
        return;
    }
    size_t widest = (size_t)MOST_VECTORS * LANES;
    for (; rows == 1 && column + widest <= p->columns; column += widest)
        sum_tile(p, row, 1, column, MOST_VECTORS, LANES, adds);
    for (; column + widest / 2 <= p->columns; column += widest / 2)
        sum_tile(p, row, rows, column, MOST_VECTORS / 2, LANES, adds);
    for (; column < p->columns; column += LANES)
        sum_tile(p, row, rows, column, 1, p->columns - column, adds);
}

static void multiply_piece(const thin_product *product, bool adds) {
    const thin_product p = *product;
    for (size_t row = 0, rows; row < p.rows; row += rows) {
        rows = p.rows - row == MOST_ROWS + 1 ? 2 : min_size(p.rows - row, MOST_ROWS);
        if (rows == 1)
            multiply_rows(&p, row, 1, adds);
        else if (rows == 2)
            multiply_rows(&p, row, 2, adds);
        else
            multiply_rows(&p, row, MOST_ROWS, adds);
    }
}

static void multiply_kernel(const thin_product *product) {
    thin_product piece = *product;
    for (size_t k = 0; !k || k < product->depth; k += LONGEST_SUM) {
        piece.depth = min_size(product->depth - k, LONGEST_SUM);
        piece.a = product->a + k;
        piece.b = product->b + k * product->depth_stride;
        multiply_piece(&piece, k > 0);
    }
}

INLINE vec masked(vec score, vec bias, bool replaces) {
    return replaces ? vec_if_less(bias, vec_of(0), bias, score) : score + bias;
}

INLINE void score_vectors(float *x, float scale, const float *bias, bool replaces, size_t at,
                          size_t vectors, vec *tops) {
    FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
        vec score = vec_load(x + at + v * LANES) * scale;
        if (bias)
            score = masked(score, vec_load(bias + at + v * LANES), replaces);
        vec_store(x + at + v * LANES, score);
        tops[v] = vec_max(score, tops[v]);
    }
}

INLINE float find_largest(float *x, float scale, const float *bias, bool replaces, size_t count) {
    vec tops[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < CHAINS; v++)
        tops[v] = vec_of(-INFINITY);
    size_t at = 0;
    for (; at + CHAINS * LANES <= count; at += CHAINS * LANES)
        score_vectors(x, scale, bias, replaces, at, CHAINS, tops);
    for (; at + LANES <= count; at += LANES)
        score_vectors(x, scale, bias, replaces, at, 1, tops);
    if (at < count) {
        vec score = vec_load_part(x + at, count - at) * scale;
        score =
            vec_keep(bias ? masked(score, vec_load_part(bias + at, count - at), replaces) : score,
                     count - at, -INFINITY);
        vec_store(x + at, score);
        tops[1] = vec_max(score, tops[1]);
    }
    return vec_largest(vec_max(vec_max(tops[0], tops[1]), vec_max(tops[2], tops[3])));
}

INLINE void exponentiate_vectors(float *x, float shift, size_t vectors, vec *sums) {
    vec weights[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        weights[v] = vec_load(x + v * LANES) - shift;
    exp_negative_each(weights, vectors);
    FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
        vec_store(x + v * LANES, weights[v]);
        sums[v] += weights[v];
    }
}

INLINE float exponentiate_piece(float *x, float shift, size_t count) {
    vec sums[CHAINS] = {0};
    size_t at = 0, end = round_up(count, LANES);
    for (; at + CHAINS * LANES <= end; at += CHAINS * LANES)
        exponentiate_vectors(x + at, shift, CHAINS, sums);
    for (; at < end; at += LANES)
        exponentiate_vectors(x + at, shift, 1, sums);
    return vec_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static float exponentiate_kernel(float *x, float scale, const float *bias, bool replaces,
                                 size_t count, float *top) {
    float largest = *top = !bias      ? find_largest(x, scale, NULL, false, count)
                           : replaces ? find_largest(x, scale, bias, true, count)
                                      : find_largest(x, scale, bias, false, count),
          shift = largest == -INFINITY ? 0 : largest, total = 0;
    for (size_t at = 0; at < count; at += LONGEST_SUM)
        total += exponentiate_piece(x + at, shift, min_size(count - at, LONGEST_SUM));
    return total;
}

INLINE void rotate_vector(float *y, const float *x, const float *cosines, const float *sines,
                          size_t pairs, size_t lanes) {
    vec a = vec_load_some(x, lanes), b = vec_load_some(x + pairs, lanes),
        cosine = vec_load_some(cosines, lanes), sine = vec_load_some(sines, lanes);
    vec_store_some(y, a * cosine - b * sine, lanes);
    vec_store_some(y + pairs, a * sine + b * cosine, lanes);
}

static void rotate_kernel(float *y, const float *x, const float *cosines, const float *sines,
                          size_t pairs, bool interleaved) {
    for (size_t i = 0; interleaved && i < pairs; i++) {
        float a = x[2 * i], b = x[2 * i + 1];
        y[2 * i] = a * cosines[i] - b * sines[i];
        y[2 * i + 1] = a * sines[i] + b * cosines[i];
    }
    size_t whole = interleaved ? 0 : pairs / LANES * LANES;
#pragma GCC unroll 2
    for (size_t i = 0; i < whole; i += LANES)
        rotate_vector(y + i, x + i, cosines + i, sines + i, pairs, LANES);
    if (!interleaved && whole < pairs)
        rotate_vector(y + whole, x + whole, cosines + whole, sines + whole, pairs, pairs - whole);
}

/* Written on bits, so that the compiler vectorises it. */
static void mask_to_bias_kernel(float *restrict y, const uint8_t *restrict mask, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = mask[i] ? 0 : 0xff800000u;
        memcpy(y + i, &bits, sizeof bits);
    }
}

const attention_config ISA_SYMBOL(attention_config) = {multiply_kernel, exponentiate_kernel,
                                                       mask_to_bias_kernel};

const rotary_config ISA_SYMBOL(rotary_config) = {rotate_kernel};
