/* A vector of floats for the instruction set that this file is being compiled for. Arithmetic and
 * comparisons use the compiler's own operators; each set's header supplies the rest. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_H
#define LINNET_CPU_MICROKERNELS_VECTOR_H

#include "cpu/microkernels/microkernels.h"

#include <math.h>
#include <string.h>

/* Kernels are written as loops with constant bounds, which these turn into registers. With a
 * sanitizer's checks on every access that would take minutes to compile. */
#ifdef SANITIZED
#define INLINE static inline
#define FOR_UNROLLED for
#elif defined(__clang__)
/* Given a count, Clang would unroll by that count before it has inlined the real bound. */
#define INLINE static inline __attribute__((always_inline))
#define FOR_UNROLLED _Pragma("clang loop unroll(full)") for
#else
#define INLINE static inline __attribute__((always_inline))
#define FOR_UNROLLED _Pragma("GCC unroll 32") for
#endif

#if defined(KERNELS_AVX512)
#include "cpu/microkernels/vector_avx512.h"
#elif defined(KERNELS_AVX2)
#include "cpu/microkernels/vector_avx2.h"
#elif defined(KERNELS_NEON)
#include "cpu/microkernels/vector_neon.h"
#elif defined(KERNELS_SIMD128)
#include "cpu/microkernels/vector_simd128.h"
#else
#include "cpu/microkernels/vector_portable.h"
#endif

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_load(const void *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vec_store(float *to, vec v) {
    memcpy(to, &v, sizeof v);
}

/* These take the first `count` lanes, or all if there are that many. The rest load as 0. */
INLINE vec vec_load_some(const float *from, size_t count) {
    return count >= LANES ? vec_load(from) : vec_load_part(from, count);
}

INLINE void vec_store_some(float *to, vec v, size_t count) {
    if (count >= LANES)
        vec_store(to, v);
    else
        vec_store_part(to, v, count);
}

INLINE vec vec_abs(vec v) {
    return (vec)((vec_bits)v & 0x7fffffffu);
}
/* For a `size` that is not negative. */
INLINE vec vec_with_sign(vec size, vec sign) {
    return (vec)((vec_bits)size | ((vec_bits)sign & 0x80000000u));
}

/* NaN passes through. */
INLINE vec vec_clamp(vec v, float low, float high) {
    return vec_min(vec_of(high), vec_max(vec_of(low), v));
}

/* Unlike vec_max, NaN on either side gives NaN. */
INLINE vec vec_max_or_nan(vec a, vec b) {
    return vec_if_nan(a, a, vec_max(a, b));
}

/* `v` in the first `count` lanes and `other` in the rest. */
INLINE vec vec_keep(vec v, size_t count, float other) {
    static const float lane[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return count >= LANES ? v : vec_if_less(vec_load(lane), vec_of((float)count), v, vec_of(other));
}

#endif
