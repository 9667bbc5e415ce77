/* Turns the sums of an integer product into results. */
#include "cpu/kernels/integer_finish.h"

/* Gives `count` results, or a whole vector, from element `at` on. */
INLINE void finish_vector(const finisher *f, result_kind kind, const column_terms *t, ivec sums,
                          size_t at, size_t count) {
    ivec whole = sums + t->offset;
    vec x = to_floats(whole) * t->scale + t->bias;
    if (kind == GIVE_FLOATS && f->residual)
        x += vec_load_some((const float *)f->residual + at, count);
    if (kind == GIVE_SUMS || kind == GIVE_FLOATS)
        vec_store_some((float *)f->y + at, kind == GIVE_SUMS ? (vec)whole : x, count);
    else
        end_codes(f, kind, begin_codes(f, kind, x, at, count), at, count);
}

/* `count` columns of each of `vectors` vectors, in all rows. */
INLINE void finish_columns(const integer_finish *given, result_kind kind, size_t column,
                           size_t vectors, size_t count) {
    const integer_finish f = *given;
    const finisher ready = finisher_for(&f, kind);
    column_terms terms[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        terms[v] = terms_at(&f, column + v * LANES, count);
    const float *sums = (const float *)f.sums + column;
    for (size_t row = 0, at = column; row < f.rows; row++, at += f.stride, sums += f.sums_stride) {
        FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
            vec x = vec_load_some(sums + v * LANES, count);
            finish_vector(&ready, kind, &terms[v],
                          f.float_sums ? (ivec) __builtin_convertvector(x, signed_vec) : (ivec)x,
                          at + v * LANES, count);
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
    FOR_UNROLLED (result_kind kind = GIVE_SUMS; kind <= GIVE_ADDED_CODES; kind++)
        if (kind == result_kind_of(f))
            finish_as(f, kind);
}
