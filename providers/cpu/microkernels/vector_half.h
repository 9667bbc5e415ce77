/* Vectors of float32 to and from as many float16 or bfloat16, which need not be aligned. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_HALF_H
#define LINNET_CPU_MICROKERNELS_VECTOR_HALF_H

#include "cpu/microkernels/vector.h"

typedef uint16_t vec_shorts __attribute__((vector_size(sizeof(vec) / 2)));

INLINE vec_bits load_shorts(const void *from) {
#if defined(KERNELS_AVX512)
    return (vec_bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
#elif defined(KERNELS_AVX2)
    return (vec_bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
#else
    vec_shorts shorts;
    memcpy(&shorts, from, sizeof shorts);
    return __builtin_convertvector(shorts, vec_bits);
#endif
}

INLINE void store_shorts(void *to, vec_bits bits) {
    vec_shorts shorts = __builtin_convertvector(bits, vec_shorts);
    memcpy(to, &shorts, sizeof shorts);
}

INLINE vec vec_load_bfloat16(const void *from) {
    return (vec)(load_shorts(from) << 16);
}

/* To the nearest even, in the low half of each lane. NaN stays NaN. */
INLINE vec_bits round_to_bfloat16(vec x) {
    vec_bits bits = (vec_bits)x;
    return (vec_bits)vec_if_nan(x, (vec)(bits | 0x400000u),
                                (vec)(bits + 0x7fffu + (bits >> 16 & 1))) >>
           16;
}

INLINE void vec_store_bfloat16(void *to, vec x) {
    store_shorts(to, round_to_bfloat16(x));
}

INLINE vec vec_load_float16(const void *from) {
#if defined(KERNELS_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(KERNELS_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(KERNELS_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
#else
    vec_bits half = load_shorts(from), rest = (half & 0x7fff) << 13;
    vec normal = (vec)(rest + (112u << 23));
    /* A subnormal is given a leading 1, which is then taken off. */
    vec size = vec_if_less(normal, vec_of(0x1p-14f), (vec)(rest + (113u << 23)) - 0x1p-14f,
                           vec_if_less(normal, vec_of(0x1p16f), normal, (vec)(rest | 255u << 23)));
    return vec_with_sign(size, (vec)(half << 16));
#endif
}

INLINE void vec_store_float16(void *to, vec x) {
#if defined(KERNELS_AVX512)
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(KERNELS_AVX2)
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(KERNELS_NEON)
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(x)));
#else
    /* Adding a half leaves a subnormal's units, rounded, in the low bits. */
    vec size = vec_min(vec_of(0x1p16f), vec_abs(x));
    vec_bits bits = (vec_bits)size, small = (vec_bits)(size + 0.5f) - (vec_bits)vec_of(0.5f),
             normal = (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    vec half = vec_if_nan(x, (vec)((vec_bits){0} + 0x7e00),
                          vec_if_less(size, vec_of(0x1p-14f), (vec)small, (vec)normal));
    store_shorts(to, (vec_bits)half | ((vec_bits)x >> 16 & 0x8000));
#endif
}

INLINE vec vec_load_half(linnet_type type, const void *from) {
    return type == LINNET_FLOAT16 ? vec_load_float16(from) : vec_load_bfloat16(from);
}

#endif
