/* Turns the sums of an integer product into results. */
#include "cpu/microkernels/quantize/requantize.h"

INLINE ivec sums_at(const column_terms *t, const float *sums, size_t count) {
    return (ivec)vec_load_some(sums, count) + t->offset;
}

INLINE vec scaled(const column_terms *t, ivec whole) {
    return vec_fma(to_floats(whole), t->scale, t->bias);
}

/* Gives `count` results, or a whole vector, from element `at` on. */
INLINE void requantize_vector(const requantizer *f, result_kind kind, const column_terms *t,
                              ivec whole, size_t at, size_t count) {
    vec x = scaled(t, whole);
    if (kind == OUTPUT_FLOAT32 && f->residual)
        x += vec_load_some((const float *)f->residual + at, count);
    if (kind == OUTPUT_INT32 || kind == OUTPUT_FLOAT32)
        vec_store_some((float *)f->y + at, kind == OUTPUT_INT32 ? (vec)whole : x, count);
    else
        end_requantize(f, kind, begin_requantize(f, kind, x, at, count), at, count);
}

typedef struct {
    vec x[2][PANEL_VECTORS];
} row_pair;

/* A panel's width of two rows, up to their last rounding. */
INLINE row_pair scale_row_pair(const requantization *f, const requantizer *ready, result_kind kind,
                               const column_terms *terms, const float *sums, size_t at) {
    row_pair p;
    FOR_UNROLLED (size_t r = 0; r < 2; r++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            p.x[r][v] =
                scaled(&terms[v], sums_at(&terms[v], sums + r * f->sums_stride + v * LANES, LANES));
    FOR_UNROLLED (size_t r = 0; r < 2; r++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            if (kind == OUTPUT_QUANTIZED_SUM)
                p.x[r][v] = vec_min(ready->total_to.high,
                                    begin_requantize(ready, kind, p.x[r][v],
                                                     at + r * f->stride + v * LANES, LANES) /
                                        ready->total_scale);
    return p;
}

/* Requantizing takes a long chain of instructions, so each pair of rows is stored one iteration
 * late. */
INLINE void requantize_row_pairs(const requantization *f, const requantizer *ready,
                                 result_kind kind, const column_terms *terms, const float *sums,
                                 size_t at) {
    const quantizer *to = kind == OUTPUT_QUANTIZED ? &ready->to : &ready->total_to;
    row_pair held = scale_row_pair(f, ready, kind, terms, sums, at);
    for (size_t left = f->rows / 2 - 1; left; left--) {
        sums += 2 * f->sums_stride;
        row_pair next = scale_row_pair(f, ready, kind, terms, sums, at + 2 * f->stride);
        store_row_pair((uint8_t *)ready->y + at, f->stride, held.x, to);
        held = next;
        at += 2 * f->stride;
    }
    store_row_pair((uint8_t *)ready->y + at, f->stride, held.x, to);
}

/* Whether every 32-bit sum would scale to below 2^31, as it does with the usual small scales. */
INLINE bool scales_down(const column_terms terms[PANEL_VECTORS]) {
    ivec may_overflow = {0};
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        may_overflow |= ~(ivec)(vec_abs(terms[v].scale) * 0x1p31f + terms[v].bias < 0x1p30f);
    return !lanes_set(may_overflow);
}

/* `count` columns of each of `vectors` vectors, in all rows. */
INLINE void requantize_columns(const requantization *given, result_kind kind, size_t column,
                               size_t vectors, size_t count) {
    const requantization f = *given;
    const requantizer ready = requantizer_for(&f, kind);
    column_terms terms[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        terms[v] = terms_at(&f, column + v * LANES, count);
    const float *sums = (const float *)f.sums + column;
    bool in_pairs = vectors == PANEL_VECTORS && (kind == OUTPUT_QUANTIZED_SUM ||
                                                 (kind == OUTPUT_QUANTIZED && scales_down(terms)));
    size_t row = in_pairs ? f.rows / 2 * 2 : 0;
    if (row)
        requantize_row_pairs(&f, &ready, kind, terms, sums, column);
    sums += row * f.sums_stride;
    for (size_t at = row * f.stride + column; row < f.rows;
         row++, at += f.stride, sums += f.sums_stride)
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            requantize_vector(&ready, kind, &terms[v], sums_at(&terms[v], sums + v * LANES, count),
                              at + v * LANES, count);
}

INLINE void requantize_as(const requantization *f, result_kind kind) {
    size_t column = 0;
    for (; column + PANEL <= f->columns; column += PANEL)
        requantize_columns(f, kind, column, PANEL_VECTORS, LANES);
    for (; column < f->columns; column += LANES)
        requantize_columns(f, kind, column, 1, f->columns - column);
}

void ISA_SYMBOL(requantize)(const requantization *f) {
    FOR_UNROLLED (result_kind kind = OUTPUT_INT32; kind <= OUTPUT_QUANTIZED_SUM; kind++)
        if (kind == result_kind_of(f))
            requantize_as(f, kind);
}

const requantize_config ISA_SYMBOL(requantize_config) = {ISA_SYMBOL(requantize)};
