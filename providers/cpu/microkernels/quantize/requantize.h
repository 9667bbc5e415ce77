/* Turns one vector of an integer product's sums into results. */
#ifndef LINNET_CPU_MICROKERNELS_QUANTIZE_REQUANTIZE_H
#define LINNET_CPU_MICROKERNELS_QUANTIZE_REQUANTIZE_H

#include "cpu/microkernels/quantize/integer_vector.h"

typedef enum { OUTPUT_INT32, OUTPUT_FLOAT32, OUTPUT_QUANTIZED, OUTPUT_QUANTIZED_SUM } result_kind;

INLINE result_kind result_kind_of(const requantization *f) {
    if (f->result.type == LINNET_INT32 || f->result.type == LINNET_FLOAT32)
        return f->result.type == LINNET_INT32 ? OUTPUT_INT32 : OUTPUT_FLOAT32;
    return f->residual ? OUTPUT_QUANTIZED_SUM : OUTPUT_QUANTIZED;
}

/* What all columns share, for keeping in registers. */
typedef struct {
    void *y;
    const void *residual;
    quantizer to, total_to;
    dequantizer other;
    vec own_scale, total_scale;
} requantizer;

INLINE requantizer requantizer_for(const requantization *f, result_kind kind) {
    requantizer ready = {f->y, f->residual, quantizer_for(&f->result)};
    if (kind != OUTPUT_QUANTIZED_SUM)
        return ready;
    ready.total_to = quantizer_for(&f->addition->result);
    ready.other = dequantizer_for(f->residual_type, f->addition->operands[1]);
    ready.own_scale = vec_of(f->addition->operands[0].scale);
    ready.total_scale = vec_of(f->addition->scale);
    return ready;
}

typedef struct {
    ivec offset;
    vec scale, bias;
} column_terms;

INLINE column_terms terms_at(const requantization *f, size_t column, size_t count) {
    column_terms t = {ivec_of(0), vec_of(f->input_scale), vec_of(0)};
    if (f->offsets)
        t.offset = (ivec)vec_load_some((const float *)f->offsets + column, count);
    if (f->totals)
        t.offset -= (ivec)vec_load_some((const float *)f->totals + column, count) *
                    (uint32_t)f->input_zero_point;
    if (f->scales)
        t.scale *= vec_load_some(f->scales + column, count);
    if (f->bias)
        t.bias = vec_load_some(f->bias + column, count);
    return t;
}

/* Scaled sums are quantised in two halves, so that other work can go between them. An addition
 * rounds as often as a step of its own would. */
INLINE vec begin_requantize(const requantizer *f, result_kind kind, vec x, size_t at,
                            size_t count) {
    x = into_range(x, &f->to);
    if (kind == OUTPUT_QUANTIZED)
        return x;
    return to_whole(x) * f->own_scale +
           load_dequantized(&f->other, (const uint8_t *)f->residual + at, 1, count);
}

INLINE void end_requantize(const requantizer *f, result_kind kind, vec x, size_t at, size_t count) {
    store_quantized((uint8_t *)f->y + at,
                    kind == OUTPUT_QUANTIZED ? round_to_quantized(x, &f->to)
                                             : to_quantized(x / f->total_scale, &f->total_to),
                    1, count);
}

#endif
