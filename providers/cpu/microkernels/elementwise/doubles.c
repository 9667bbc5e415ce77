/* The functions of one float64. */
#include "cpu/microkernels/elementwise/typed.h"
#include "cpu/microkernels/reduce/typed.h"
#include "cpu/microkernels/vector_double.h"
#include "ops/built.h"

INLINE dvec magnitude(dvec x) {
    return (dvec)((dvec_mask)x & INT64_MAX);
}

INLINE dvec with_sign(dvec size, dvec sign) {
    return (dvec)((dvec_mask)size | ((dvec_mask)sign & INT64_MIN));
}

/* e^x is the result plus 1, times 2^whole. */
INLINE dvec exp_fraction(dvec x, dvec *whole) {
    static const double series[] = {1 / 6227020800.,
                                    1 / 479001600.,
                                    1 / 39916800.,
                                    1 / 3628800.,
                                    1 / 362880.,
                                    1 / 40320.,
                                    1 / 5040.,
                                    1 / 720.,
                                    1 / 120.,
                                    1 / 24.,
                                    1 / 6.,
                                    1 / 2.,
                                    1};
    *whole = x * M_LOG2E + DOUBLE_ROUNDER - DOUBLE_ROUNDER;
    /* The first part of ln 2 is short enough for its product to be exact. */
    dvec rest = x - *whole * 0x1.62e42feep-1 - *whole * 0x1.a39ef35793c76p-33;
    return rest * dvec_polynomial(rest, series, COUNT_OF(series));
}

/* This and the next three are within a few units in the last place. */
INLINE dvec exponential(dvec x) {
    dvec whole,
        y = exp_fraction(
            dvec_choose(x < -746, dvec_of(-746), dvec_choose(x > 710, dvec_of(710), x)), &whole);
    /* In two steps, to reach both the subnormals and infinity. */
    dvec half = whole * 0.5 + DOUBLE_ROUNDER;
    return (y + 1) * dvec_power_of_two(half) *
           dvec_power_of_two(whole - (half - DOUBLE_ROUNDER) + DOUBLE_ROUNDER);
}

INLINE dvec sigmoid(dvec x) {
    dvec small = exponential(-magnitude(x));
    return dvec_choose(x < 0, small, dvec_of(1)) / (small + 1);
}

INLINE dvec hyperbolic_tangent(dvec x) {
    dvec size = magnitude(x), whole,
         y = exp_fraction(dvec_choose(size > 20, dvec_of(40), size * 2), &whole);
    dvec scale = dvec_power_of_two(whole + DOUBLE_ROUNDER),
         less_one = dvec_fma(y, scale, scale - 1);
    return with_sign(less_one / (less_one + 2), x);
}

/* sin(x + shift * pi). Pi is in three parts, of which two are short enough for exact products. */
INLINE dvec sine(dvec x, double shift) {
    static const double series[] = {1 / 51090942171709440000.,
                                    -1 / 121645100408832000.,
                                    1 / 355687428096000.,
                                    -1 / 1307674368000.,
                                    1 / 6227020800.,
                                    -1 / 39916800.,
                                    1 / 362880.,
                                    -1 / 5040.,
                                    1 / 120.,
                                    -1 / 6.,
                                    1};
    dvec rounded = x * (1 / M_PI) + shift + DOUBLE_ROUNDER,
         taken = rounded - DOUBLE_ROUNDER - shift;
    dvec rest =
        x - taken * 0x1.921fb544p1 - taken * 0x1.0b4611a4p-33 - taken * 0x1.13198a2e03707p-64;
    dvec y = (dvec)((dvec_bits)(rest * dvec_polynomial(rest * rest, series, COUNT_OF(series))) ^
                    (dvec_bits)rounded << 63);
    for (int i = 0; i < DOUBLE_LANES; i++)
        if (__builtin_expect(!(fabs(x[i]) < 0x1p20), 0))
            y[i] = shift != 0 ? cos(x[i]) : sin(x[i]);
    return y;
}

INLINE dvec nearest(dvec x) {
    dvec size = magnitude(x);
    return with_sign(dvec_choose(size < 0x1p52, size + 0x1p52 - 0x1p52, size), x);
}

INLINE dvec round_down(dvec x) {
    dvec whole = nearest(x);
    return dvec_choose(x < whole, whole - 1, whole);
}

INLINE dvec clip(dvec x, dvec low, dvec high) {
    x = dvec_choose(x < low, low, x);
    return dvec_choose(x > high, high, x);
}

INLINE dvec sign(dvec x) {
    return dvec_choose(magnitude(x) > 0, with_sign(dvec_of(1), x),
                       dvec_choose(x == 0, dvec_of(0), x));
}

/* Each operator, with its result for the vector `x`. `p` and `q` are its typed_constants. */
#define FUNCTIONS(X)                                                                               \
    X(Abs, magnitude(x))                                                                           \
    X(Ceil, -round_down(-x))                                                                       \
    X(Clip, clip(x, p, q))                                                                         \
    X(Cos, sine(x, 0.5))                                                                           \
    X(Exp, exponential(x))                                                                         \
    X(Floor, round_down(x))                                                                        \
    X(Neg, -x)                                                                                     \
    X(Reciprocal, 1 / x)                                                                           \
    X(Relu, dvec_choose(x < 0, dvec_of(0), x))                                                     \
    X(Round, nearest(x))                                                                           \
    X(Shrink, dvec_choose(x < -p, x + q, dvec_choose(x > p, x - q, dvec_of(0))))                   \
    X(Sigmoid, sigmoid(x))                                                                         \
    X(Sign, sign(x))                                                                               \
    X(Sin, sine(x, 0))                                                                             \
    X(Sqrt, dvec_sqrt(x))                                                                          \
    X(Tanh, hyperbolic_tangent(x))

#define LOOP(op_type, result)                                                                      \
    static void loop_##op_type(void *out, const void *in, const void *constants, size_t count) {   \
        const double *given = ((const typed_constants *)constants)->reals;                         \
        const dvec p = dvec_of(given[0]), q = dvec_of(given[1]);                                   \
        (void)p, (void)q;                                                                          \
        for (size_t at = 0; at < count; at += DOUBLE_LANES) {                                      \
            dvec x = dvec_load((const double *)in + at);                                           \
            dvec_store_some((double *)out + at, result, DOUBLE_LANES);                             \
        }                                                                                          \
    }
FUNCTIONS(LOOP)

#define ROW(op_type, result) TYPED_ROW(op_type, op_type, [TYPED_FLOAT64] = loop_##op_type),
static const typed_function *const functions[] = {FUNCTIONS(ROW)};

const typed_config ISA_SYMBOL(double_config) = {functions, COUNT_OF(functions)};

INLINE void map_run(const typed_block *b, size_t first, size_t count, const double *shifts,
                    const double *divisors, double *y) {
    for (size_t i = 0; i < count; i += DOUBLE_LANES) {
        size_t some = count - i;
        dvec x = dvec_load_some((const double *)b->x + first + i, some) -
                 (b->columns ? dvec_load_some(shifts + i, some) : dvec_of(*shifts));
        if (divisors)
            x /= b->columns ? dvec_load_some(divisors + i, some) : dvec_of(*divisors);
        dvec_store_some(y + first + i, divisors ? x : exponential(x), some);
    }
}

/* Short rows would spend more on map_run's choices than on dividing. */
static void divide_whole_rows(typed_block b, const double *shifts, const double *divisors,
                              double *y) {
    const double *x = b.x;
    for (size_t lane = 0; lane < b.lanes; lane++, x += b.lane_step, y += b.lane_step) {
        const dvec shift = dvec_of(shifts[lane]), divisor = dvec_of(divisors[lane]);
        for (size_t i = 0; i < b.length; i += DOUBLE_LANES)
            dvec_store_some(y + i, (dvec_load(x + i) - shift) / divisor, DOUBLE_LANES);
    }
}

static void map_doubles(const typed_block *block, const double *shifts, const double *divisors,
                        double *y) {
    const typed_block b = *block;
    if (divisors && !b.columns && b.length % DOUBLE_LANES == 0) {
        divide_whole_rows(b, shifts, divisors, y);
        return;
    }
    for (size_t run = 0; run < (b.columns ? b.length : b.lanes); run++) {
        size_t lane = b.columns ? 0 : run;
        map_run(&b, run * (b.columns ? b.step : b.lane_step), b.columns ? b.lanes : b.length,
                shifts + lane, divisors ? divisors + lane : NULL, y);
    }
}

static void sum_exponentials(const typed_block *block, const double *shifts, double *totals) {
    static const double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const typed_block b = *block;
    size_t across = b.columns ? DOUBLE_LANES : 1, down = b.columns ? 1 : DOUBLE_LANES;
    for (size_t lane = 0; lane < b.lanes; lane += across) {
        dvec shift =
                 b.columns ? dvec_load_some(shifts + lane, b.lanes - lane) : dvec_of(shifts[lane]),
             ones = {0}, others = {0};
        for (size_t i = 0; i < b.length; i += down) {
            size_t some = min_size(b.columns ? b.lanes - lane : b.length - i, DOUBLE_LANES);
            dvec term = exponential(
                dvec_load_some((const double *)b.x + lane * b.lane_step + i * b.step, some) -
                shift);
            term = dvec_choose(dvec_load(numbers) < (double)some, term, dvec_of(0));
            ones += dvec_choose(term == 1, term, dvec_of(0));
            others += dvec_choose(term == 1, dvec_of(0), term);
        }
        if (b.columns) {
            dvec_store_some(totals + lane,
                            dvec_load_some(totals + lane, b.lanes - lane) + ones + others,
                            b.lanes - lane);
            continue;
        }
        for (size_t i = 1; i < DOUBLE_LANES; i++) {
            ones[0] += ones[i];
            others[0] += others[i];
        }
        totals[lane] = totals[lane] + ones[0] + others[0];
    }
}

static void finish_doubles(double *totals, size_t count, double divisor, bool root) {
    for (size_t at = 0; at < count; at += DOUBLE_LANES) {
        dvec x = dvec_load_some(totals + at, count - at);
        x = divisor == 1 ? x : x / divisor;
        dvec_store_some(totals + at, root ? dvec_sqrt(x) : x, count - at);
    }
}

static void scale_doubles(double *y, const double *x, size_t count, double shift, double scale,
                          double offset) {
    size_t at = 0;
#pragma GCC unroll 4
    for (; at + DOUBLE_LANES <= count; at += DOUBLE_LANES)
        dvec_store_some(y + at, (dvec_load(x + at) - shift) * scale + offset, DOUBLE_LANES);
    for (; at < count; at++)
        y[at] = (x[at] - shift) * scale + offset;
}

const double_map_config ISA_SYMBOL(double_map_config) = {map_doubles, sum_exponentials,
                                                         finish_doubles, scale_doubles};
