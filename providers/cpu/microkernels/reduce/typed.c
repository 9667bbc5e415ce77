/* Plain loops, for the compiler to vectorise. Integers are unsigned where they must wrap. */
#include "cpu/microkernels/reduce/typed.h"

#include "cpu/microkernels/vector_double.h"
#include "ops/built.h"

// NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression): types, and x != x for NaN
// NOLINTBEGIN(clang-analyzer-core.*): it forgets that two loops have the same count

/* The partial totals of a long row. */
#define PARTS(total) (sizeof(total) == 1 ? 64 : 16)

/* `term` is of the element `x`, and `joined` is of the totals `a` and `b`. */
#define FOLD_ROWS(name, in, total, start, term, joined)                                            \
    static inline total term_of_##name(in x) {                                                     \
        return (total)(term);                                                                      \
    }                                                                                              \
    static inline total join_##name(total a, total b) {                                            \
        return (total)(joined);                                                                    \
    }                                                                                              \
    static inline total long_##name(const in *x, size_t whole) {                                   \
        total parts[PARTS(total)];                                                                 \
        for (size_t j = 0; j < PARTS(total); j++)                                                  \
            parts[j] = start;                                                                      \
        for (size_t i = 0; i < whole; i += PARTS(total))                                           \
            _Pragma("GCC unroll 4") for (size_t j = 0; j < PARTS(total); j++) parts[j] =           \
                join_##name(parts[j], term_of_##name(x[i + j]));                                   \
        for (size_t j = 0; j < PARTS(total) / 4; j++)                                              \
            parts[j] = join_##name(                                                                \
                join_##name(parts[j], parts[j + PARTS(total) / 4]),                                \
                join_##name(parts[j + PARTS(total) / 2], parts[j + PARTS(total) / 4 * 3]));        \
        total all = start;                                                                         \
        for (size_t j = 0; j < PARTS(total) / 4; j++)                                              \
            all = join_##name(all, parts[j]);                                                      \
        return all;                                                                                \
    }

/* `long_row` takes a multiple of PARTS elements. */
#define FOLD_BLOCKS(name, in, total, start, long_row)                                              \
    static void name(const typed_block *block, bool is_first, void *restrict totals) {             \
        const typed_block b = *block;                                                              \
        const in *x = b.x;                                                                         \
        total *y = totals;                                                                         \
        size_t whole = b.columns ? 0 : b.length / PARTS(total) * PARTS(total);                     \
        for (size_t lane = 0; is_first && lane < b.lanes; lane++)                                  \
            y[lane] = start;                                                                       \
        for (size_t lane = 0; whole && lane < b.lanes; lane++)                                     \
            y[lane] = join_##name(y[lane], long_row(x + lane * b.lane_step, whole));               \
        for (size_t i = 0; b.columns && i < b.length; i++)                                         \
            for (size_t lane = 0; lane < b.lanes; lane++)                                          \
                y[lane] = join_##name(y[lane], term_of_##name(x[i * b.step + lane]));              \
        for (size_t lane = 0; !b.columns && whole < b.length && lane < b.lanes; lane++) {          \
            total all = y[lane];                                                                   \
            for (size_t i = whole; i < b.length; i++)                                              \
                all = join_##name(all, term_of_##name(x[i + lane * b.lane_step]));                 \
            y[lane] = all;                                                                         \
        }                                                                                          \
    }

#define FOLD(name, in, total, start, term, joined)                                                 \
    FOLD_ROWS(name, in, total, start, term, joined) FOLD_BLOCKS(name, in, total, start, long_##name)

/* `key` is of the element `x`, and is largest for the extreme. */
#define SEARCH(name, in, key_type, key)                                                            \
    static inline key_type key_of_##name(in x, bool least) {                                       \
        return key;                                                                                \
    }                                                                                              \
    /* The best of the row's blocks is found with vectors, and then searched. */                   \
    static inline int64_t row_##name(const in *x, size_t length, bool least) {                     \
        enum { BLOCK = 32 };                                                                       \
        key_type best = key_of_##name(x[0], least);                                                \
        size_t place = 0;                                                                          \
        for (size_t next = 0; next < length; next += BLOCK) {                                      \
            size_t at = min_size(next, length - BLOCK);                                            \
            key_type top = best;                                                                   \
            for (size_t i = 0; i < BLOCK; i++) {                                                   \
                key_type own = key_of_##name(x[at + i], least);                                    \
                top = own > top ? own : top;                                                       \
            }                                                                                      \
            place = top > best ? at : place;                                                       \
            best = top;                                                                            \
        }                                                                                          \
        while (place + 1 < length && key_of_##name(x[place], least) != best)                       \
            place++;                                                                               \
        return (int64_t)place;                                                                     \
    }                                                                                              \
    static void name(const typed_block *block, bool least, int64_t *restrict places) {             \
        const typed_block b = *block;                                                              \
        const in *x = b.x;                                                                         \
        key_type best[MOST_LANES];                                                                 \
        if (b.step == 1 && b.length >= 64) {                                                       \
            for (size_t lane = 0; lane < b.lanes; lane++)                                          \
                places[lane] = row_##name(x + lane * b.lane_step, b.length, least);                \
            return;                                                                                \
        }                                                                                          \
        for (size_t lane = 0; lane < b.lanes; lane++) {                                            \
            best[lane] = key_of_##name(x[lane * b.lane_step], least);                              \
            places[lane] = 0;                                                                      \
        }                                                                                          \
        for (size_t i = 1; i < b.length; i++)                                                      \
            for (size_t lane = 0; lane < b.lanes; lane++) {                                        \
                key_type next =                                                                    \
                    key_of_##name(x[(ptrdiff_t)(i * b.step + lane * b.lane_step)], least);         \
                places[lane] ^= (places[lane] ^ (int64_t)i) & -(int64_t)(next > best[lane]);       \
                best[lane] = next > best[lane] ? next : best[lane];                                \
            }                                                                                      \
    }

#define ACCUMULATE(name, type)                                                                     \
    static void name(const typed_block *block, bool exclusive, void *restrict results) {           \
        const typed_block b = *block;                                                              \
        const type *x = b.x;                                                                       \
        type *y = results;                                                                         \
        ptrdiff_t step = (ptrdiff_t)b.step, end = (ptrdiff_t)b.length * step,                      \
                  lag = exclusive ? step : 0;                                                      \
        typedef type several __attribute__((vector_size(sizeof(vec))));                            \
        const ptrdiff_t width = sizeof(several) / sizeof(type);                                    \
        ptrdiff_t done = 0;                                                                        \
        for (; b.columns && b.length <= SHORT_ROW && done + width <= (ptrdiff_t)b.lanes;           \
             done += width) {                                                                      \
            several total = {0}, next;                                                             \
            for (ptrdiff_t at = done; at != done + end; at += step, total += next) {               \
                memcpy(&next, x + at, sizeof next);                                                \
                several result = exclusive ? total : total + next;                                 \
                memcpy(y + at, &result, sizeof result);                                            \
            }                                                                                      \
        }                                                                                          \
        for (ptrdiff_t lane = done; b.columns && lane < (ptrdiff_t)b.lanes; lane++)                \
            y[lane] = exclusive ? 0 : x[lane];                                                     \
        for (ptrdiff_t at = step; b.columns && at != end; at += step)                              \
            for (ptrdiff_t lane = done; lane < (ptrdiff_t)b.lanes; lane++)                         \
                y[at + lane] = y[at - step + lane] + x[at - lag + lane];                           \
        for (size_t lane = 0; !b.columns && lane < b.lanes; lane++) {                              \
            const type *in = x + lane * b.lane_step;                                               \
            type *out = y + lane * b.lane_step, total = out[0] = exclusive ? 0 : in[0];            \
            for (ptrdiff_t at = step; at != end; at += step)                                       \
                out[at] = total += in[at - lag];                                                   \
        }                                                                                          \
    }

#define EXTREMES(suffix, type, lowest, highest)                                                    \
    FOLD(max_##suffix, type, type, lowest, x, a > b ? a : b)                                       \
    FOLD(min_##suffix, type, type, highest, x, a < b ? a : b)                                      \
    SEARCH(search_##suffix, type, type, x ^ (type) - (int)least)

#define INTEGER(suffix, type, wrapping)                                                            \
    FOLD(sum_##suffix, wrapping, wrapping, 0, x, a + b)                                            \
    FOLD(sizes_##suffix, type, wrapping, 0, x < 0 ? 0 - (wrapping)x : (wrapping)x, a + b)          \
    FOLD(squares_##suffix, wrapping, wrapping, 0, x *x, a + b)                                     \
    FOLD(product_##suffix, wrapping, wrapping, 1, x, a *b)                                         \
    FOLD(real_sum_##suffix, type, double, 0, x, a + b)                                             \
    FOLD(real_squares_##suffix, type, double, 0, (double)x *(double)x, a + b)                      \
    ACCUMULATE(accumulate_##suffix, wrapping)

EXTREMES(uint8, uint8_t, 0, UINT8_MAX)
EXTREMES(int8, int8_t, INT8_MIN, INT8_MAX)
EXTREMES(int32, int32_t, INT32_MIN, INT32_MAX)
EXTREMES(int64, int64_t, INT64_MIN, INT64_MAX)
INTEGER(int32, int32_t, uint32_t)
INTEGER(int64, int64_t, uint64_t)
FOLD(wide_sum_int32, int32_t, uint64_t, 0, x, a + b)
FOLD(any_true, uint8_t, uint8_t, 0, x != 0, a | b)
FOLD(all_true, uint8_t, uint8_t, 1, x != 0, a &b)

/* An integer that orders as the number does, with NaN above everything. */
#define REAL_KEY(type, whole, largest)                                                             \
    static inline whole type##_key(type x, bool least) {                                           \
        whole bits;                                                                                \
        memcpy(&bits, &x, sizeof bits);                                                            \
        whole negates = -(whole)((bits < 0) ^ least),                                              \
              key = ((bits & largest) ^ negates) - negates, is_nan = -(whole)(x != x);             \
        return (key & ~is_nan) | (largest & is_nan);                                               \
    }                                                                                              \
    SEARCH(search_##type, type, whole, type##_key(x, least))

/* `x`, or `other` if that is NaN. */
static inline double or_nan(double x, double other) {
    return other != other ? other : x;
}

REAL_KEY(float, int32_t, INT32_MAX)
REAL_KEY(double, int64_t, INT64_MAX)
FOLD(sum_double, double, double, 0, x, a + b)
FOLD(sizes_double, double, double, 0, fabs(x), a + b)
FOLD(squares_double, double, double, 0, x *x, a + b)
FOLD(product_double, double, double, 1, x, a *b)
FOLD_ROWS(max_double, double, double, -INFINITY, x, or_nan(a > b ? a : b, a))
FOLD_ROWS(min_double, double, double, INFINITY, x, or_nan(a < b ? a : b, a))

/* Looking for NaN at each element is slow, so that waits until the row's sum hints at one. */
INLINE double extreme_double(const double *x, size_t whole, bool least) {
    enum { COUNT = PARTS(double) / DOUBLE_LANES };
    dvec tops[COUNT], sums[COUNT] = {0};
    FOR_UNROLLED (size_t v = 0; v < COUNT; v++)
        tops[v] = dvec_of(-INFINITY);
    for (size_t i = 0; i < whole; i += PARTS(double))
        FOR_UNROLLED (size_t v = 0; v < COUNT; v++) {
            dvec next = dvec_load(x + i + v * DOUBLE_LANES);
            tops[v] = dvec_max(tops[v], least ? -next : next);
            sums[v] += next;
        }
    FOR_UNROLLED (size_t v = 1; v < COUNT; v++) {
        tops[0] = dvec_max(tops[0], tops[v]);
        sums[0] += sums[v];
    }
    double top = tops[0][0], sum = sums[0][0];
    FOR_UNROLLED (size_t i = 1; i < DOUBLE_LANES; i++) {
        top = top > tops[0][i] ? top : tops[0][i];
        sum += sums[0][i];
    }
    if (isnan(sum))
        return least ? long_min_double(x, whole) : long_max_double(x, whole);
    return least ? -top : top;
}

#define LARGEST_DOUBLE(x, whole) extreme_double(x, whole, false)
#define LEAST_DOUBLE(x, whole) extreme_double(x, whole, true)
FOLD_BLOCKS(max_double, double, double, -INFINITY, LARGEST_DOUBLE)
FOLD_BLOCKS(min_double, double, double, INFINITY, LEAST_DOUBLE)
ACCUMULATE(accumulate_double, double)

// NOLINTEND(clang-analyzer-core.*)
// NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression)

#define EXTREME_FOLDS(suffix, type)                                                                \
    [FOLD_OF_MAX] = {max_##suffix, type}, {                                                        \
        min_##suffix, type                                                                         \
    }
#define ARITHMETIC_FOLDS(suffix, type)                                                             \
    {sum_##suffix, type}, {sizes_##suffix, type}, {squares_##suffix, type},                        \
        {product_##suffix, type}, EXTREME_FOLDS(suffix, type)
#define INTEGER_ROW(suffix, type, wide_sum)                                                        \
    {                                                                                              \
        type,                                                                                      \
            {ARITHMETIC_FOLDS(suffix, type),                                                       \
             {wide_sum, LINNET_INT64},                                                             \
             {real_sum_##suffix, LINNET_FLOAT64},                                                  \
             {real_squares_##suffix, LINNET_FLOAT64}},                                             \
            search_##suffix, accumulate_##suffix                                                   \
    }

static const typed_folds rows[] = {
    {LINNET_BOOL, {[FOLD_OF_MAX] = {any_true, LINNET_BOOL}, {all_true, LINNET_BOOL}}},
    {LINNET_UINT8, {EXTREME_FOLDS(uint8, LINNET_UINT8)}, search_uint8},
    {LINNET_INT8, {EXTREME_FOLDS(int8, LINNET_INT8)}, search_int8},
    INTEGER_ROW(int32, LINNET_INT32, wide_sum_int32),
    INTEGER_ROW(int64, LINNET_INT64, sum_int64),
    {LINNET_FLOAT32, .search = search_float},
    {LINNET_FLOAT64,
     {ARITHMETIC_FOLDS(double, LINNET_FLOAT64),
      {sum_double, LINNET_FLOAT64},
      {sum_double, LINNET_FLOAT64},
      {squares_double, LINNET_FLOAT64}},
     search_double,
     accumulate_double},
    {0},
};

const typed_fold_config ISA_SYMBOL(typed_fold_config) = {rows};
