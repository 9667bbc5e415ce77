/* powf on vectors. It works in double precision, so a power that a float can hold is exact. */
#ifndef LINNET_CPU_MICROKERNELS_ELEMENTWISE_POWER_H
#define LINNET_CPU_MICROKERNELS_ELEMENTWISE_POWER_H

#include "cpu/microkernels/vector_double.h"

typedef float narrow_vec __attribute__((vector_size(sizeof(vec) / 2)));
typedef union {
    vec whole;
    narrow_vec halves[2];
} split_vec;

/* (fraction * 2^exponent)^y, for a fraction within a factor of the root of 2 from 1. */
INLINE dvec wide_power(dvec fraction, dvec exponent, dvec y) {
    static const double logarithm[] = {2 / 13., 2 / 11., 2 / 9., 2 / 7., 2 / 5., 2 / 3., 2};
    static const double exponential[] = {1 / 362880., 1 / 40320., 1 / 5040., 1 / 720., 1 / 120.,
                                         1 / 24.,     1 / 6.,     1 / 2.,    1,        1};
    dvec s = (fraction - 1) / (fraction + 1);
    dvec t =
        y * dvec_fma(s * M_LOG2E, dvec_polynomial(s * s, logarithm, COUNT_OF(logarithm)), exponent);
    t = dvec_choose(t < -200, dvec_of(-200), dvec_choose(t > 200, dvec_of(200), t));
    dvec rounded = t + DOUBLE_ROUNDER;
    return dvec_polynomial((t - (rounded - DOUBLE_ROUNDER)) * M_LN2, exponential,
                           COUNT_OF(exponential)) *
           dvec_power_of_two(rounded);
}

INLINE vec vec_pow(vec x, vec y) {
    const uint32_t root_half = 0x3f3504f3;
    vec size = vec_abs(x), rounded = y + 0x1.8p23f, zero = vec_of(0), one = vec_of(1);
    vec_bits bits = (vec_bits)size + (0x3f800000 - root_half);
    split_vec fraction = {(vec)((bits & 0x7fffff) + root_half)}, given = {y}, result,
              exponent = {(vec)((bits >> 23) | 0x4b000000) - (0x1p23f + 127)};
    FOR_UNROLLED (size_t i = 0; i < 2; i++)
        result.halves[i] =
            __builtin_convertvector(wide_power(__builtin_convertvector(fraction.halves[i], dvec),
                                               __builtin_convertvector(exponent.halves[i], dvec),
                                               __builtin_convertvector(given.halves[i], dvec)),
                                    narrow_vec);
    vec of_negative = vec_if_less(zero, vec_abs(rounded - 0x1.8p23f - y), vec_of(NAN),
                                  (vec)((vec_bits)result.whole | (vec_bits)rounded << 31));
    vec power = vec_if_less(x, zero, of_negative, result.whole);
    /* The C library knows the rules for zeros, infinities and NaN. */
    vec is_odd = vec_if_less(size, vec_of(0x1p-126f), one,
                             vec_if_less(size, vec_of(INFINITY),
                                         vec_if_less(vec_abs(y), vec_of(0x1p22f), zero, one), one));
    if (vec_largest(is_odd) > 0)
        for (int i = 0; i < LANES; i++)
            if (is_odd[i] > 0)
                power[i] = powf(x[i], y[i]);
    return power;
}

#endif
