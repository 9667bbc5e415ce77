/* Folds along rows or down columns. Stretches are folded in float32 and joined in double, which
 * keeps the rounding error of a long lane near that of a short one. */
#include "cpu/microkernels/reduce/reduce.h"
#include "cpu/microkernels/maths.h"
#include "cpu/microkernels/movement/movement.h"

enum {
    TOGETHER = 4, /* independent vectors, which hide the latency of each step */
    ROW_STRETCH = 1024,
    COLUMN_STRETCH = 32
};

typedef enum {
    LANE_SUM,
    LANE_SIZES,
    LANE_SQUARES,
    LANE_PRODUCT,
    LANE_MAX,
    LANE_MIN,
    LANE_EXP,
    LANE_FIRST,
    LANE_LAST
} lane_fold;

/* Terms of exactly 1 are counted apart, since they would round away the small ones. */
typedef struct {
    vec value, ones;
} partial;

INLINE bool takes_least(lane_fold kind) {
    return kind == LANE_MIN || kind == LANE_FIRST;
}
INLINE bool takes_most(lane_fold kind) {
    return kind == LANE_MAX || kind == LANE_LAST;
}

INLINE float identity_of(lane_fold kind) {
    if (takes_least(kind) || takes_most(kind))
        return takes_most(kind) ? -INFINITY : INFINITY;
    return kind == LANE_PRODUCT ? 1 : 0;
}

INLINE vec join(lane_fold kind, vec a, vec b) {
    switch (kind) {
    case LANE_PRODUCT:
        return a * b;
    case LANE_MAX:
        return vec_max_or_nan(b, a);
    case LANE_MIN:
        return vec_if_nan(b, b, vec_min(b, a));
    case LANE_FIRST:
        return vec_min(b, a);
    case LANE_LAST:
        return vec_max(b, a);
    default:
        return a + b;
    }
}

INLINE double join_total(lane_fold kind, double total, double x, double ones) {
    if (takes_least(kind) || takes_most(kind)) {
        double extreme = takes_most(kind) ? (x > total ? x : total) : (x < total ? x : total);
        return x == x ? extreme : x;
    }
    if (kind == LANE_PRODUCT)
        return total * x;
    return (kind == LANE_EXP ? total + ones : total) + x;
}

/* Takes in the first `lanes` numbers of `x`. */
INLINE void take(lane_fold kind, partial *p, vec x, vec shift, vec place, size_t lanes) {
    vec term = kind == LANE_SIZES ? vec_abs(x) : x;
    if (kind == LANE_SQUARES)
        term = (x - shift) * (x - shift);
    if (kind == LANE_EXP) {
        vec one = (vec)((vec_bits)(x - shift == 0) & (vec_bits)vec_of(1));
        p->ones += vec_keep(one, lanes, 0);
        term = vec_exp_negative(x - shift) - one;
    }
    if (kind == LANE_FIRST || kind == LANE_LAST) {
        // NOLINTNEXTLINE(misc-redundant-expression): it finds NaN
        vec_bits found = (vec_bits)((x == shift) | (x != x));
        term = (vec)((found & (vec_bits)place) | (~found & (vec_bits)vec_of(identity_of(kind))));
    }
    p->value = join(kind, p->value, vec_keep(term, lanes, identity_of(kind)));
}

/* With one partial total, the chains of steps have registers enough to interleave. At the lower
 * limit, the power of two is 0. */
INLINE void take_exponentials(partial *p, const float *x, vec shift) {
    vec terms[CHAINS], rounded[CHAINS];
    typedef int32_t vec_ints __attribute__((vector_size(sizeof(vec))));
    vec_bits ones = {0};
    FOR_UNROLLED (size_t v = 0; v < CHAINS; v++)
        terms[v] = vec_max(vec_of(-88), vec_load(x + v * LANES) - shift);
    exp_fraction_each(terms, rounded, CHAINS);
    FOR_UNROLLED (size_t v = 0; v < CHAINS; v++) {
        vec_bits is_one = (vec_bits)(vec_load(x + v * LANES) == shift);
        ones -= is_one;
        p[v % 2].value =
            vec_fma(terms[v], (vec)((vec_bits)power_of_two(rounded[v]) & ~is_one), p[v % 2].value);
    }
    p->ones += __builtin_convertvector((vec_ints)ones, vec);
}

INLINE float join_lanes(lane_fold kind, vec v) {
    if (takes_least(kind) || takes_most(kind)) {
        float extreme = takes_most(kind) ? vec_largest(v) : -vec_largest(-v);
        return kind >= LANE_FIRST || vec_total(vec_if_nan(v, vec_of(1), vec_of(0))) == 0 ? extreme
                                                                                         : NAN;
    }
    float product = 1;
    for (size_t i = 0; kind == LANE_PRODUCT && i < LANES; i++)
        product *= v[i];
    return kind == LANE_PRODUCT ? product : vec_total(v);
}

INLINE double fold_row(lane_fold kind, const float *x, size_t length, vec shift, double total) {
    static const float counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec place = vec_load(counting);
    for (size_t at = 0; at < length;) {
        size_t end = min_size(at + ROW_STRETCH, length);
        partial p[TOGETHER];
        FOR_UNROLLED (size_t i = 0; i < TOGETHER; i++)
            p[i] = (partial){vec_of(identity_of(kind)), vec_of(0)};
        for (; kind == LANE_EXP && at + (size_t)CHAINS * LANES <= end; at += (size_t)CHAINS * LANES)
            take_exponentials(p, x + at, shift);
        for (; kind != LANE_EXP && at + (size_t)TOGETHER * LANES <= end;
             at += (size_t)TOGETHER * LANES, place += (float)TOGETHER * LANES)
            FOR_UNROLLED (size_t i = 0; i < TOGETHER; i++)
                take(kind, &p[i], vec_load(x + at + i * LANES), shift, place + (float)(i * LANES),
                     LANES);
        for (; at < end; at += LANES, place += (float)LANES)
            take(kind, p, vec_load_some(x + at, end - at), shift, place, end - at);
        vec all =
            join(kind, join(kind, p[0].value, p[1].value), join(kind, p[2].value, p[3].value));
        total = join_total(kind, total, join_lanes(kind, all),
                           vec_total(p[0].ones + p[1].ones + p[2].ones + p[3].ones));
    }
    return total;
}

/* `vectors` of `lanes` columns each, from column `first` on. */
INLINE void fold_column_group(lane_fold kind, const lane_block *b, range rows, size_t first,
                              size_t vectors, size_t lanes, const float *shifts, float *values,
                              float *ones) {
    partial p[TOGETHER];
    vec shift[TOGETHER], place = vec_of((float)rows.begin);
    FOR_UNROLLED (size_t i = 0; i < vectors; i++) {
        p[i] = (partial){vec_of(identity_of(kind)), vec_of(0)};
        shift[i] = vec_load_some(shifts + first + i * LANES, lanes);
    }
    for (size_t row = rows.begin; row < rows.end; row++, place += 1.0f)
        FOR_UNROLLED (size_t i = 0; i < vectors; i++)
            take(kind, &p[i], vec_load_some(b->x + row * b->step + first + i * LANES, lanes),
                 shift[i], place, LANES);
    FOR_UNROLLED (size_t i = 0; i < vectors; i++) {
        vec_store(values + first + i * LANES, p[i].value);
        if (kind == LANE_EXP)
            vec_store(ones + first + i * LANES, p[i].ones);
    }
}

INLINE void fold_block(lane_fold kind, const lane_block *b, const float *shifts, double *totals) {
    for (size_t lane = 0; !b->columns && lane < b->lanes; lane++)
        totals[lane] = fold_row(kind, b->x + lane * b->lane_step, b->length, vec_of(shifts[lane]),
                                totals[lane]);
    for (size_t row = 0; b->columns && row < b->length; row += COLUMN_STRETCH) {
        range rows = {row, min_size(row + COLUMN_STRETCH, b->length)};
        float values[MOST_LANES], ones[MOST_LANES];
        size_t at = 0, count = b->lanes;
        for (; at + (size_t)TOGETHER * LANES <= count; at += (size_t)TOGETHER * LANES)
            fold_column_group(kind, b, rows, at, TOGETHER, LANES, shifts, values, ones);
        for (; at < count; at += LANES)
            fold_column_group(kind, b, rows, at, 1, count - at, shifts, values, ones);
        for (size_t i = 0; i < count; i++)
            totals[i] = join_total(kind, totals[i], values[i], kind == LANE_EXP ? ones[i] : 0);
    }
}

/* The block itself, or if its rows are short a copy in `turned` that has them as columns. */
__attribute__((noinline)) static lane_block turn_short_rows(lane_block b, float *restrict turned) {
    if (b.columns || b.length > SHORT_ROW)
        return b;
    ISA_SYMBOL(transpose_config).transpose(turned, MOST_LANES, b.x, b.lane_step, b.lanes, b.length);
    return (lane_block){turned, b.length, MOST_LANES, b.lanes, 1, true};
}

#define FOLD(name, kind, start)                                                                    \
    static void name(const lane_block *block, const float *shifts, double *totals) {               \
        float turned[SHORT_ROW * MOST_LANES];                                                      \
        const lane_block b = turn_short_rows(*block, turned);                                      \
        fold_block(kind, &b, shifts, totals);                                                      \
    }                                                                                              \
    const fold_config ISA_SYMBOL(name) = {name, start}

FOLD(sum_fold, LANE_SUM, 0);
FOLD(abs_sum_fold, LANE_SIZES, 0);
FOLD(product_fold, LANE_PRODUCT, 1);
FOLD(max_fold, LANE_MAX, -INFINITY);
FOLD(min_fold, LANE_MIN, INFINITY);
FOLD(squares_fold, LANE_SQUARES, 0);
FOLD(exp_fold, LANE_EXP, -1);
FOLD(first_fold, LANE_FIRST, INFINITY);
FOLD(last_fold, LANE_LAST, -INFINITY);

static void map_lanes(const lane_block *block, const lane_map *m, float *y) {
    float turned[SHORT_ROW * MOST_LANES];
    lane_block b = turn_short_rows(*block, turned);
    float *out = b.x == turned ? turned : y;
    for (size_t at = 0; b.columns && at < b.length * b.step; at += b.step)
        for (size_t i = 0; i < b.lanes; i++)
            out[at + i] = (b.x[at + i] - m->shifts[i]) * m->scales[i] + m->offsets[i];
    if (out == turned)
        ISA_SYMBOL(transpose_config)
            .transpose(y, block->lane_step, turned, MOST_LANES, b.length, b.lanes);
    for (size_t lane = 0, at = 0; !b.columns && lane < b.lanes; lane++, at += b.lane_step) {
        float shift = m->shifts[lane], scale = m->scales[lane], offset = m->offsets[lane];
        size_t i = 0;
        for (; i + LANES <= b.length; i += LANES)
            vec_store(y + at + i, (vec_load(b.x + at + i) - shift) * scale + offset);
        if (i < b.length)
            vec_store_part(y + at + i,
                           (vec_load_part(b.x + at + i, b.length - i) - shift) * scale + offset,
                           b.length - i);
    }
}

/* So few terms keep their digits in float32. */
static void accumulate_short(lane_block b, bool exclusive, float *y) {
    for (size_t i = 0; i < b.lanes; i += LANES) {
        vec total = vec_of(0);
        for (size_t row = 0, at = i; row < b.length; row++, at += b.step) {
            vec before = total;
            total += vec_load_some(b.x + (ptrdiff_t)at, b.lanes - i);
            vec_store_some(y + (ptrdiff_t)at, exclusive ? before : total, b.lanes - i);
        }
    }
}

static void accumulate(const lane_block *block, bool exclusive, float *y) {
    lane_block b = *block;
    ptrdiff_t step = (ptrdiff_t)b.step, end = (ptrdiff_t)b.length * step;
    if (b.columns && b.length <= SHORT_ROW) {
        accumulate_short(b, exclusive, y);
        return;
    }
    double totals[MOST_LANES] = {0};
    for (ptrdiff_t at = 0; b.columns && at != end; at += step) {
        const float *in = b.x + at;
        float *out = y + at;
        if (exclusive)
            for (size_t i = 0; i < b.lanes; i++) {
                out[i] = (float)totals[i];
                totals[i] += in[i];
            }
        else
            for (size_t i = 0; i < b.lanes; i++)
                out[i] = (float)(totals[i] += in[i]);
    }
    for (size_t lane = 0; !b.columns && lane < b.lanes; lane++) {
        const float *in = b.x + lane * b.lane_step;
        float *out = y + lane * b.lane_step;
        double total = 0;
        for (ptrdiff_t at = 0; at != end; at += step) {
            double before = total;
            total += in[at];
            out[at] = (float)(exclusive ? before : total);
        }
    }
}

static void finish(float *restrict y, const double *totals, size_t count, double scale, bool root) {
    for (size_t i = 0; !root && i < count; i++)
        y[i] = (float)(totals[i] * scale);
    for (size_t i = 0; root && i < count; i++)
        y[i] = (float)sqrt(totals[i]);
}

const lane_config ISA_SYMBOL(lane_config) = {map_lanes, accumulate};
const totals_config ISA_SYMBOL(totals_config) = {finish};

static void invert(float *restrict y, const double *totals, size_t count, bool root) {
    for (size_t at = 0; at < count; at += LANES) {
        float norms[LANES] = {0};
        size_t some = min_size(LANES, count - at);
        if (some == LANES)
            for (size_t i = 0; i < LANES; i++)
                norms[i] = (float)totals[at + i];
        else
            for (size_t i = 0; i < some; i++)
                norms[i] = (float)totals[at + i];
        vec norm = root ? vec_sqrt(vec_load(norms)) : vec_load(norms);
        vec_store_some(y + at, (vec)((vec_bits)(1.0f / norm) & (vec_bits)(norm != 0)), some);
        /* A total may be too large for a float, though its inverse is not too small. */
        for (size_t i = 0; vec_largest(vec_if_nan(norm, vec_of(0), norm)) == INFINITY && i < some;
             i++)
            y[at + i] = totals[at + i] == 0
                            ? 0
                            : (float)(1 / (root ? sqrt(totals[at + i]) : totals[at + i]));
    }
}

const inverse_config ISA_SYMBOL(inverse_config) = {invert};
