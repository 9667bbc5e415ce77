/* The functions of float64 that follow distances in a Gaussian process or a kernel method. */
#include "cpu/microkernels/elementwise/doubles.h"

#include "cpu/microkernels/vector_double.h"
#include "ops/built.h"

typedef int64_t dvec_mask __attribute__((vector_size(sizeof(dvec))));
typedef uint64_t dvec_bits __attribute__((vector_size(sizeof(dvec))));

/* Adding this rounds to a whole number, and leaves it in the lowest bits. */
#define ROUNDER 0x1.8p52

INLINE dvec choose(dvec_mask mask, dvec yes, dvec no) {
    return (dvec)((mask & (dvec_mask)yes) | (~mask & (dvec_mask)no));
}

INLINE dvec power_of_two(dvec rounded) {
    return (dvec)(((dvec_bits)rounded + 1023) << 52);
}

/* Within two units in the last place. */
INLINE dvec exponential(dvec x) {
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
                                    1,
                                    1};
    x = choose(x < -746, dvec_of(-746), choose(x > 710, dvec_of(710), x));
    dvec whole = x * M_LOG2E + ROUNDER - ROUNDER, half = whole * 0.5 + ROUNDER;
    /* The first part of ln 2 is short enough for its product to be exact. */
    dvec rest = x - whole * 0x1.62e42feep-1 - whole * 0x1.a39ef35793c76p-33, y = dvec_of(series[0]);
    FOR_UNROLLED (size_t i = 1; i < COUNT_OF(series); i++)
        y = dvec_fma(y, rest, dvec_of(series[i]));
    /* In two steps, to reach both the subnormals and infinity. */
    return y * power_of_two(half) * power_of_two(whole - (half - ROUNDER) + ROUNDER);
}

#define FUNCTIONS(X)                                                                               \
    X(Abs, (dvec)((dvec_mask)x & INT64_MAX))                                                       \
    X(Exp, exponential(x))                                                                         \
    X(Neg, -x)                                                                                     \
    X(Sqrt, dvec_sqrt(x))

#define LOOP(op_type, result)                                                                      \
    static void loop_##op_type(double *out, const double *in, size_t count) {                      \
        for (size_t at = 0; at < count; at += DOUBLE_LANES) {                                      \
            dvec x = dvec_load_some(in + at, count - at);                                          \
            dvec_store_some(out + at, result, count - at);                                         \
        }                                                                                          \
    }
FUNCTIONS(LOOP)

#define ROW(op_type, result) {#op_type, IF_BUILT(op_type, loop_##op_type)},
static const double_function functions[] = {FUNCTIONS(ROW){0}};

const double_function_config ISA_SYMBOL(double_function_config) = {functions};
