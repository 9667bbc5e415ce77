/* Elementary functions on vectors. The polynomials are minimax fits; tests/unit/test_maths.c holds
 * each function to its error bound. NaN always gives NaN. */
#ifndef LINNET_CPU_MATHS_H
#define LINNET_CPU_MATHS_H

#include "cpu/kernels/vector.h"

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

/* e^x is the result times 2^(*rounded - ROUNDER). */
INLINE vec exp_fraction(vec x, vec *rounded) {
    static const float series[] = {
        0.00138146023f, 0.00836871564f, 0.041668389f, 0.166665211f, 0.49999994f, 1, 1};
    *rounded = vec_fma(x, vec_of((float)M_LOG2E), vec_of(ROUNDER));
    vec whole = *rounded - ROUNDER;
    /* ln 2 in two parts, the first short enough for an exact product. */
    vec rest = vec_fma(whole, vec_of(-0x1.62ep-1f), x);
    return polynomial(vec_fma(whole, vec_of((float)(0x1.62ep-1 - M_LN2)), rest), series,
                      COUNT_OF(series));
}

/* For x <= 0. Results below 1e-30 are 0, so that later products never turn subnormal and slow. */
INLINE vec vec_exp_negative(vec x) {
    vec rounded, fraction = exp_fraction(vec_max(vec_of(-70), x), &rounded);
    return vec_if_less(x, vec_of(-69), vec_of(0), fraction * power_of_two(rounded));
}

INLINE vec vec_exp(vec x) {
    vec rounded, fraction = exp_fraction(vec_clamp(x, -104, 89), &rounded);
    /* In two steps, to reach both the subnormals and infinity. */
    vec whole = rounded - ROUNDER, half = vec_fma(whole, vec_of(0.5f), vec_of(ROUNDER));
    return fraction * power_of_two(half) * power_of_two(whole - (half - ROUNDER) + ROUNDER);
}

INLINE vec vec_sigmoid(vec x) {
    vec small = vec_exp_negative(-vec_abs(x));
    return vec_if_less(x, vec_of(0), small, vec_of(1)) / (small + 1.0f);
}

/* 2^x, for -0.5 <= x <= 0.5. */
static const float EXP2_SERIES[] = {0.00132647273f, 0.00967151299f, 0.0555073358f,
                                    0.240222424f,   0.693147004f,   1};

/* 2^x is the result times *scale, for -126 <= x <= 128. */
INLINE vec exp2_fraction(vec x, vec *scale) {
    vec rounded = x + ROUNDER;
    *scale = power_of_two(rounded);
    return polynomial(x - (rounded - ROUNDER), EXP2_SERIES, COUNT_OF(EXP2_SERIES));
}

/* x / (1 + 2^power). As in vec_exp_negative, a gate below 1e-30 is 0. */
INLINE vec gated(vec x, vec power) {
    vec held = vec_if_less(vec_of(100), power, vec_of(128), vec_max(vec_of(-64), power)), scale,
        fraction = exp2_fraction(held, &scale);
    return x / vec_fma(fraction, scale, vec_of(1));
}

INLINE vec vec_swish(vec x, float alpha) {
    return gated(x, x * (alpha * (float)-M_LOG2E));
}

INLINE vec vec_tanh(vec x) {
    static const float series[] = {0.0187512282f, -0.0535641424f, 0.133312345f, -0.333332986f, 1};
    vec size = vec_abs(x), small = vec_exp_negative(size * -2.0f);
    vec near_zero = size * polynomial(size * size, series, COUNT_OF(series));
    return vec_with_sign(
        vec_if_less(size, vec_of(0.4f), near_zero, (1.0f - small) / (1.0f + small)), x);
}

#define TAIL_END 6.0f

/* The normal distribution's mass above t, for 0 <= t <= TAIL_END, as 2^polynomial. */
INLINE vec normal_tail(vec t) {
    static const float exponent[] = {2.38912635e-05f,
                                     -0.000689535402f,
                                     0.00782395434f,
                                     -0.0530281104f,
                                     -0.459041327f,
                                     -1.15112185f,
                                     -1};
    vec scale, fraction = exp2_fraction(polynomial(t, exponent, COUNT_OF(exponent)), &scale);
    return fraction * scale;
}

INLINE vec vec_gelu(vec x) {
    vec t = vec_min(vec_of(TAIL_END), vec_abs(x));
    return vec_fma(-t, normal_tail(t), vec_max(vec_of(0), x));
}

INLINE vec vec_gelu_tanh(vec x) {
    const double slope = -1.5957691216057308 * M_LOG2E; /* from 2 sqrt(2 / pi) */
    return gated(x, x * vec_fma(x * x, vec_of((float)(slope * 0.044715)), vec_of((float)slope)));
}

INLINE vec vec_erf(vec x) {
    static const float series[] = {0.00471993629f, -0.0267581604f, 0.112828381f, -0.376126081f,
                                   1.12837911f};
    vec size = vec_abs(x), tail = normal_tail(vec_min(vec_of(TAIL_END), size * (float)M_SQRT2));
    vec near_zero = size * polynomial(size * size, series, COUNT_OF(series));
    return vec_with_sign(
        vec_if_less(size, vec_of(0.5f), near_zero, vec_fma(tail, vec_of(-2), vec_of(1))), x);
}

#endif
