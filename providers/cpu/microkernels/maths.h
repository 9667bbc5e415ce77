/* Elementary functions on vectors. The polynomials are minimax fits; tests/unit/test_maths.c holds
 * each function to its error bound. NaN always gives NaN. */
#ifndef LINNET_CPU_MICROKERNELS_MATHS_H
#define LINNET_CPU_MICROKERNELS_MATHS_H

#include "cpu/microkernels/vector.h"

/* Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits. */
#define ROUNDER (0x1.8p23f + 127)

INLINE vec power_of_two(vec rounded) {
    return (vec)((vec_bits)rounded << 23);
}

/* Highest power first. */
INLINE vec polynomial(vec x, const float *coefficients, size_t count) {
    vec sum = vec_of(coefficients[0]);
    FOR_UNROLLED (size_t i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_of(coefficients[i]));
    return sum;
}

/* These functions are long chains of dependent steps. Those named _each take up to this many
 * vectors a step at a time, in place, which keeps the multipliers busier than the processor can by
 * itself. */
enum { CHAINS = 4 };

INLINE void polynomial_each(vec *x, size_t count, const float *coefficients, size_t terms) {
    vec sums[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        sums[v] = vec_of(coefficients[0]);
    FOR_UNROLLED (size_t i = 1; i < terms; i++)
        FOR_UNROLLED (size_t v = 0; v < count; v++) {
            sums[v] = vec_fma(sums[v], x[v], vec_of(coefficients[i]));
            vec_pin(&sums[v]);
        }
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        x[v] = sums[v];
}

/* e^x is e^result times 2^(rounded - ROUNDER). */
INLINE vec reduce_by_ln2(vec x, vec *rounded) {
    *rounded = vec_fma(x, vec_of((float)M_LOG2E), vec_of(ROUNDER));
    vec whole = *rounded - ROUNDER;
    /* ln 2 in two parts, the first short enough for an exact product. */
    return vec_fma(whole, vec_of((float)(0x1.62ep-1 - M_LN2)),
                   vec_fma(whole, vec_of(-0x1.62ep-1f), x));
}

/* e^x is the result times 2^(rounded - ROUNDER). */
INLINE void exp_fraction_each(vec *x, vec *rounded, size_t count) {
    static const float series[] = {
        0.00138146023f, 0.00836871564f, 0.041668389f, 0.166665211f, 0.49999994f, 1, 1};
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        x[v] = reduce_by_ln2(x[v], &rounded[v]);
    polynomial_each(x, count, series, COUNT_OF(series));
}

/* 2^x, for -0.5 <= x <= 0.5. */
static const float EXP2_SERIES[] = {0.00132647273f, 0.00967151299f, 0.0555073358f,
                                    0.240222424f,   0.693147004f,   1};

/* For x <= 0, as 2^(x log2 e). The product's rounding shows only in results that are too small to
 * count in a sum whose largest term is 1. Those below 1e-30 are 0, so that later products never
 * turn subnormal and slow. Masks leave the multipliers free, where a clamp or a blend would not. */
INLINE void exp_negative_each(vec *x, size_t count) {
    vec scales[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++) {
        vec_bits tiny = (vec_bits)(x[v] < -69.0f);
        vec kept = (vec)((vec_bits)x[v] & ~tiny),
            rounded = vec_fma(kept, vec_of((float)M_LOG2E), vec_of(ROUNDER));
        scales[v] = (vec)((vec_bits)power_of_two(rounded) & ~tiny);
        x[v] = vec_fma(kept, vec_of((float)M_LOG2E), ROUNDER - rounded);
    }
    polynomial_each(x, count, EXP2_SERIES, COUNT_OF(EXP2_SERIES));
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        x[v] *= scales[v];
}

INLINE vec vec_exp_negative(vec x) {
    exp_negative_each(&x, 1);
    return x;
}

/* Times `factor`, even where e^x alone would be subnormal. */
INLINE vec vec_exp_times(vec x, vec factor) {
    vec rounded, fraction = vec_clamp(x, -104, 90);
    exp_fraction_each(&fraction, &rounded, 1);
    /* In two steps, to reach both the subnormals and infinity. */
    vec whole = rounded - ROUNDER, half = vec_fma(whole, vec_of(0.5f), vec_of(ROUNDER));
    return fraction * power_of_two(half) * factor *
           power_of_two(whole - (half - ROUNDER) + ROUNDER);
}

INLINE vec vec_exp(vec x) {
    return vec_exp_times(x, vec_of(1));
}

/* With e^r as (even + r) / (even - r), one division serves both. As in vec_exp_negative, a result
 * below 1e-30 is 0: there the power of two is infinite. */
INLINE void sigmoid_each(vec *x, size_t count) {
    /* r coth(r / 2) in powers of r^2, for r within ln 2 / 2 of 0. */
    static const float series[] = {-0.00276669131f, 0.166666251f, 2};
    vec rounded[CHAINS], evens[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++) {
        x[v] = reduce_by_ln2(
            vec_if_less(x[v], vec_of(-69), vec_of(88.7f), vec_max(vec_of(-32), -x[v])),
            &rounded[v]);
        evens[v] = x[v] * x[v];
    }
    polynomial_each(evens, count, series, COUNT_OF(series));
    FOR_UNROLLED (size_t v = 0; v < count; v++) {
        vec below = evens[v] - x[v];
        x[v] = below / vec_fma(evens[v] + x[v], power_of_two(rounded[v]), below);
    }
}

INLINE vec vec_sigmoid(vec x) {
    sigmoid_each(&x, 1);
    return x;
}

/* 2^x is the result times the scale, for -126 <= x <= 128. */
INLINE void exp2_fraction_each(vec *x, vec *scales, size_t count) {
    FOR_UNROLLED (size_t v = 0; v < count; v++) {
        vec rounded = x[v] + ROUNDER;
        scales[v] = power_of_two(rounded);
        x[v] -= rounded - ROUNDER;
    }
    polynomial_each(x, count, EXP2_SERIES, COUNT_OF(EXP2_SERIES));
}

/* x / (1 + 2^power). As in vec_exp_negative, a gate below 1e-30 is 0. */
INLINE void gate_each(vec *x, vec *powers, size_t count) {
    vec scales[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        powers[v] =
            vec_if_less(vec_of(100), powers[v], vec_of(128), vec_max(vec_of(-64), powers[v]));
    exp2_fraction_each(powers, scales, count);
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        x[v] /= vec_fma(powers[v], scales[v], vec_of(1));
}

INLINE void swish_each(vec *x, size_t count, float alpha) {
    vec powers[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        powers[v] = x[v] * (alpha * (float)-M_LOG2E);
    gate_each(x, powers, count);
}

/* (e^2x - 1) / (e^2x + 1), where e^2x is scale * 2^f, and 2^f is (even + f) / (even - f). */
INLINE void tanh_each(vec *x, size_t count) {
    /* f coth(f ln 2 / 2) in powers of f^2, for -0.5 <= f <= 0.5. */
    static const float series[] = {-0.000923347629f, 0.115524858f, 2.88539004f};
    const vec slope = vec_of((float)(2 * M_LOG2E));
    vec fractions[CHAINS], evens[CHAINS], scales[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++) {
        vec size = vec_min(vec_of(10), vec_abs(x[v])),
            rounded = vec_fma(size, slope, vec_of(ROUNDER));
        scales[v] = power_of_two(rounded);
        fractions[v] = vec_fma(size, slope, ROUNDER - rounded);
        evens[v] = fractions[v] * fractions[v];
    }
    polynomial_each(evens, count, series, COUNT_OF(series));
    FOR_UNROLLED (size_t v = 0; v < count; v++) {
        vec less = scales[v] - 1.0f, more = scales[v] + 1.0f;
        x[v] = vec_with_sign(vec_fma(less, evens[v], more * fractions[v]) /
                                 vec_fma(more, evens[v], less * fractions[v]),
                             x[v]);
    }
}

INLINE vec vec_tanh(vec x) {
    tanh_each(&x, 1);
    return x;
}

/* Here the exponent below reaches -127, which makes the tail exactly 0. */
#define TAIL_END 13.0f

/* The normal distribution's mass above t, for 0 <= t <= TAIL_END, as 2^polynomial. */
INLINE void normal_tail_each(vec *t, size_t count) {
    static const float exponent[] = {2.38912635e-05f,
                                     -0.000689535402f,
                                     0.00782395434f,
                                     -0.0530281104f,
                                     -0.459041327f,
                                     -1.15112185f,
                                     -1};
    vec scales[CHAINS];
    polynomial_each(t, count, exponent, COUNT_OF(exponent));
    exp2_fraction_each(t, scales, count);
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        t[v] *= scales[v];
}

INLINE void gelu_each(vec *x, size_t count) {
    vec sizes[CHAINS], tails[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        sizes[v] = tails[v] = vec_min(vec_of(TAIL_END), vec_abs(x[v]));
    normal_tail_each(tails, count);
    /* The difference is max(0, x), but NaN at minus infinity, as the formula is. */
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        x[v] = vec_fma(-sizes[v], tails[v], x[v] - vec_min(vec_of(0), x[v]));
}

INLINE void gelu_tanh_each(vec *x, size_t count) {
    const double slope = -1.5957691216057308 * M_LOG2E; /* from 2 sqrt(2 / pi) */
    vec powers[CHAINS];
    FOR_UNROLLED (size_t v = 0; v < count; v++)
        powers[v] =
            x[v] * vec_fma(x[v] * x[v], vec_of((float)(slope * 0.044715)), vec_of((float)slope));
    gate_each(x, powers, count);
}

INLINE vec vec_erf(vec x) {
    static const float series[] = {0.00471993629f, -0.0267581604f, 0.112828381f, -0.376126081f,
                                   1.12837911f};
    vec size = vec_abs(x), tail = vec_min(vec_of(TAIL_END), size * (float)M_SQRT2);
    normal_tail_each(&tail, 1);
    vec near_zero = size * polynomial(size * size, series, COUNT_OF(series));
    return vec_with_sign(
        vec_if_less(size, vec_of(0.5f), near_zero, vec_fma(tail, vec_of(-2), vec_of(1))), x);
}

#endif
