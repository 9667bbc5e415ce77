/* AVX-512 F and BW. A 6 x 64 tile takes 24 of 32 registers. See vector_portable.h for meanings. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_AVX512_H
#define LINNET_CPU_MICROKERNELS_VECTOR_AVX512_H

#include <immintrin.h>

#define THIS_ISA ISA_AVX512
#define ISA_SYMBOL(name) linnet_##name##_avx512

enum { LANES = 16, TILE_VECTORS = 4 };

typedef float vec __attribute__((vector_size(64)));

INLINE vec vec_of(float x) {
    return _mm512_set1_ps(x);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
INLINE void vec_accumulate(vec *sum, vec a, vec b) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
}
INLINE void vec_pin(vec *v) {
    __asm__ volatile("" : "+v"(*v));
}
INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}
INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, a, _CMP_UNORD_Q), no, yes);
}
INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}
INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}
INLINE vec vec_sqrt(vec v) {
    return _mm512_sqrt_ps(v);
}
INLINE vec vec_load_part(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
}
INLINE void vec_store_part(float *to, vec v, size_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), v);
}
INLINE float vec_total(vec v) {
    return _mm512_reduce_add_ps(v);
}
INLINE float vec_largest(vec v) {
    return _mm512_reduce_max_ps(v);
}

#endif
