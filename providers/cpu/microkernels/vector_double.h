/* A vector of doubles that is as wide as vector.h's vector of floats. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_DOUBLE_H
#define LINNET_CPU_MICROKERNELS_VECTOR_DOUBLE_H

#include "cpu/microkernels/vector.h"

enum { DOUBLE_LANES = LANES / 2 };

typedef double dvec __attribute__((vector_size(sizeof(vec))));
typedef int64_t dvec_mask __attribute__((vector_size(sizeof(dvec))));
typedef uint64_t dvec_bits __attribute__((vector_size(sizeof(dvec))));

/* Adding this rounds to a whole number, and leaves it in the lowest bits. */
#define DOUBLE_ROUNDER 0x1.8p52

INLINE dvec dvec_of(double x) {
    return x - (dvec){0};
}

INLINE dvec dvec_load(const void *from) {
    return (dvec)vec_load(from);
}

/* As vec_load_some and vec_store_some. */
INLINE dvec dvec_load_some(const double *from, size_t count) {
    if (count >= DOUBLE_LANES)
        return dvec_load(from);
#if defined(KERNELS_AVX512) || defined(KERNELS_AVX2)
    return (dvec)vec_load_part((const float *)from, 2 * count);
#else
    dvec v = {0};
    for (size_t i = 0; i < count; i++)
        v[i] = from[i];
    return v;
#endif
}

INLINE void dvec_store_some(double *to, dvec v, size_t count) {
    if (count >= DOUBLE_LANES) {
        memcpy(to, &v, sizeof v);
        return;
    }
#if defined(KERNELS_AVX512) || defined(KERNELS_AVX2)
    vec_store_part((float *)to, (vec)v, 2 * count);
#else
    for (size_t i = 0; i < count; i++)
        to[i] = v[i];
#endif
}

/* a * b + c, rounded once where the processor can. */
INLINE dvec dvec_fma(dvec a, dvec b, dvec c) {
#if defined(KERNELS_AVX512)
    return _mm512_fmadd_pd(a, b, c);
#elif defined(KERNELS_AVX2)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(KERNELS_NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* Highest power first. */
INLINE dvec dvec_polynomial(dvec x, const double *coefficients, size_t count) {
    dvec sum = dvec_of(coefficients[0]);
    FOR_UNROLLED (size_t i = 1; i < count; i++)
        sum = dvec_fma(sum, x, dvec_of(coefficients[i]));
    return sum;
}

INLINE dvec dvec_choose(dvec_mask mask, dvec yes, dvec no) {
    return (dvec)((mask & (dvec_mask)yes) | (~mask & (dvec_mask)no));
}

/* `b` if either is NaN. */
INLINE dvec dvec_max(dvec a, dvec b) {
#if defined(KERNELS_AVX512)
    return _mm512_max_pd(a, b);
#elif defined(KERNELS_AVX2)
    return _mm256_max_pd(a, b);
#else
    return dvec_choose(a > b, a, b);
#endif
}

/* Of a number to which DOUBLE_ROUNDER was added. */
INLINE dvec dvec_power_of_two(dvec rounded) {
    return (dvec)(((dvec_bits)rounded + 1023) << 52);
}

INLINE dvec dvec_sqrt(dvec v) {
#if defined(KERNELS_AVX512)
    return _mm512_sqrt_pd(v);
#elif defined(KERNELS_AVX2)
    return _mm256_sqrt_pd(v);
#elif defined(KERNELS_NEON)
    return vsqrtq_f64(v);
#else
    for (int i = 0; i < DOUBLE_LANES; i++)
        v[i] = sqrt(v[i]);
    return v;
#endif
}

#endif
