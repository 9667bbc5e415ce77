/* Turns the sums of an integer product into results. */
#include "cpu/kernels/integer_vector.h"

typedef enum { GIVE_SUMS, GIVE_FLOATS, GIVE_CODES, GIVE_ADDED_CODES } result_kind;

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

/* A combine_params, ready for add_residual. */
typedef struct {
    reader residual;
    vec own_scale, scale;
    rounder to;
} addition;

INLINE addition addition_for(const integer_finish *f) {
    const combine_params *p = f->addition;
    return (addition){reader_for(f->residual_type, p->operands[1]), vec_of(p->operands[0].scale),
                      vec_of(p->scale), rounder_for(&p->result)};
}

/* It rounds as often as a step of its own would. */
INLINE ivec add_residual(const addition *a, vec shifted, const uint8_t *residual, size_t count) {
    vec sum =
        (shifted - ROUNDING_SHIFT) * a->own_scale + read_codes(&a->residual, residual, 1, count);
    return to_codes(sum / a->scale, &a->to);
}

/* `count` columns of each of `vectors` vectors, in all rows. */
INLINE void finish_columns(const integer_finish *given, result_kind kind, size_t column,
                           size_t vectors, size_t count) {
    const integer_finish f = *given;
    const rounder to = rounder_for(&f.result);
    const addition add = kind == GIVE_ADDED_CODES ? addition_for(&f) : (addition){0};
    column_terms terms[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        terms[v] = terms_at(&f, column + v * LANES, count);
    const float *sums = (const float *)f.sums + column;
    for (size_t row = 0, at = column; row < f.rows; row++, at += f.stride, sums += f.sums_stride) {
        FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
            vec x = vec_load_some(sums + v * LANES, count);
            ivec whole = (f.float_sums ? (ivec) __builtin_convertvector(x, signed_vec) : (ivec)x) +
                         terms[v].offset;
            x = to_floats(whole) * terms[v].scale + terms[v].bias;
            if (kind == GIVE_FLOATS && f.residual)
                x += vec_load_some((const float *)f.residual + at + v * LANES, count);
            if (kind == GIVE_ADDED_CODES)
                store_codes((uint8_t *)f.y + at + v * LANES,
                            add_residual(&add, clamp_and_shift(x, &to),
                                         (const uint8_t *)f.residual + at + v * LANES, count),
                            1, count);
            else if (kind == GIVE_CODES)
                store_codes((uint8_t *)f.y + at + v * LANES, to_codes(x, &to), 1, count);
            else
                vec_store_some((float *)f.y + at + v * LANES, kind == GIVE_SUMS ? (vec)whole : x,
                               count);
        }
    }
}

INLINE void finish_as(const integer_finish *f, result_kind kind) {
    size_t column = 0;
    for (; column + PANEL <= f->columns; column += PANEL)
        finish_columns(f, kind, column, PANEL_VECTORS, LANES);
    for (; column < f->columns; column += LANES)
        finish_columns(f, kind, column, 1, f->columns - column);
}

void finish_kernel(const integer_finish *f) {
    if (f->result.type == LINNET_INT32)
        finish_as(f, GIVE_SUMS);
    else if (f->result.type == LINNET_FLOAT32)
        finish_as(f, GIVE_FLOATS);
    else if (f->residual)
        finish_as(f, GIVE_ADDED_CODES);
    else
        finish_as(f, GIVE_CODES);
}
