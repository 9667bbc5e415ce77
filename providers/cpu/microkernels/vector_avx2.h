/* AVX2 with FMA. A 6 x 16 tile takes 12 of the 16 registers. See vector_portable.h for meanings. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_AVX2_H
#define LINNET_CPU_MICROKERNELS_VECTOR_AVX2_H

#include <immintrin.h>

#define THIS_ISA ISA_AVX2
#define ISA_SYMBOL(name) linnet_##name##_avx2

enum { LANES = 8, TILE_VECTORS = 2 };

typedef float vec __attribute__((vector_size(32)));

INLINE vec vec_of(float x) {
    return _mm256_set1_ps(x);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}
INLINE void vec_accumulate(vec *sum, vec a, vec b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(*sum) : "x"(a), "x"(b));
}
INLINE void vec_pin(vec *v) {
    __asm__ volatile("" : "+x"(*v));
}
INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}
INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}
INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}
INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}
INLINE vec vec_sqrt(vec v) {
    return _mm256_sqrt_ps(v);
}

INLINE vec vec_load_part(const float *from, size_t count) {
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                                                       _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
}

/* In pieces, because a masked store is slow on AMD's cores. */
INLINE void vec_store_part(float *to, vec v, size_t count) {
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        _mm_store_ss(to + (count & 6), rest);
}

INLINE float vec_total(vec v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

INLINE float vec_largest(vec v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
}

#endif
