/* Turns one vector of an integer product's sums into results. */
#ifndef LINNET_CPU_MICROKERNELS_QUANTIZE_REQUANTIZE_H
#define LINNET_CPU_MICROKERNELS_QUANTIZE_REQUANTIZE_H

#include "cpu/microkernels/quantize/integer_vector.h"

typedef enum { GIVE_SUMS, GIVE_FLOATS, GIVE_CODES, GIVE_ADDED_CODES } result_kind;

INLINE result_kind result_kind_of(const integer_finish *f) {
    if (f->result.type == LINNET_INT32 || f->result.type == LINNET_FLOAT32)
        return f->result.type == LINNET_INT32 ? GIVE_SUMS : GIVE_FLOATS;
    return f->residual ? GIVE_ADDED_CODES : GIVE_CODES;
}

/* What all columns share, for keeping in registers. */
typedef struct {
    void *y;
    const void *residual;
    rounder to, total_to;
    reader other;
    vec own_scale, total_scale;
} finisher;

INLINE finisher finisher_for(const integer_finish *f, result_kind kind) {
    finisher ready = {f->y, f->residual, rounder_for(&f->result)};
    if (kind != GIVE_ADDED_CODES)
        return ready;
    ready.total_to = rounder_for(&f->addition->result);
    ready.other = reader_for(f->residual_type, f->addition->operands[1]);
    ready.own_scale = vec_of(f->addition->operands[0].scale);
    ready.total_scale = vec_of(f->addition->scale);
    return ready;
}

typedef struct {
    ivec offset;
    vec scale, bias;
} column_terms;

INLINE column_terms terms_at(const integer_finish *f, size_t column, size_t count) {
    column_terms t = {ivec_of(0), vec_of(f->input_scale), vec_of(0)};
    if (f->offsets)
        t.offset = (ivec)vec_load_some((const float *)f->offsets + column, count);
    if (f->totals)
        t.offset -=
            (ivec)vec_load_some((const float *)f->totals + column, count) * (uint32_t)f->input_zero;
    if (f->scales)
        t.scale *= vec_load_some(f->scales + column, count);
    if (f->bias)
        t.bias = vec_load_some(f->bias + column, count);
    return t;
}

/* Scaled sums become codes in two halves, so that other work can go between them. An addition
 * rounds as often as a step of its own would. */
INLINE vec begin_codes(const finisher *f, result_kind kind, vec x, size_t at, size_t count) {
    x = into_range(x, &f->to);
    if (kind == GIVE_CODES)
        return x;
    return to_whole(x) * f->own_scale +
           read_codes(&f->other, (const uint8_t *)f->residual + at, 1, count);
}

INLINE void end_codes(const finisher *f, result_kind kind, vec x, size_t at, size_t count) {
    store_codes((uint8_t *)f->y + at,
                kind == GIVE_CODES ? round_to_codes(x, &f->to)
                                   : to_codes(x / f->total_scale, &f->total_to),
                1, count);
}

#endif
