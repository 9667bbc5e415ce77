/* WebAssembly's SIMD, which is compiled a second time with relaxed SIMD. See vector_portable.h for
 * meanings. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_SIMD128_H
#define LINNET_CPU_MICROKERNELS_VECTOR_SIMD128_H

#include <wasm_simd128.h>

#define THIS_ISA ISA_SIMD128
#define ISA_SYMBOL(name) linnet_##name##_simd128

enum { LANES = 4, TILE_VECTORS = 2 };

typedef float vec __attribute__((vector_size(16)));

INLINE vec vec_of(float x) {
    return (vec){x, x, x, x};
}
INLINE vec vec_fma(vec a, vec b, vec c) {
#ifdef __wasm_relaxed_simd__
    return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
    return a * b + c;
#endif
}
INLINE void vec_accumulate(vec *sum, vec a, vec b) {
    *sum = vec_fma(a, b, *sum);
}
INLINE void vec_pin(vec *v) {
    (void)v;
}
INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return (vec)wasm_v128_bitselect((v128_t)yes, (v128_t)no, a < b);
}
INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return (vec)wasm_v128_bitselect((v128_t)yes, (v128_t)no, wasm_f32x4_ne((v128_t)a, (v128_t)a));
}
INLINE vec vec_min(vec a, vec b) {
    return (vec)wasm_f32x4_pmin((v128_t)b, (v128_t)a);
}
INLINE vec vec_max(vec a, vec b) {
    return (vec)wasm_f32x4_pmax((v128_t)b, (v128_t)a);
}
INLINE vec vec_sqrt(vec v) {
    return (vec)wasm_f32x4_sqrt((v128_t)v);
}

/* Inlined into every unrolled tile, these would be much of the code. */
__attribute__((noinline, unused)) static vec vec_load_part(const float *from, size_t count) {
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

__attribute__((noinline, unused)) static void vec_store_part(float *to, vec v, size_t count) {
    to[0] = v[0];
    if (count > 1)
        to[1] = v[1];
    if (count > 2)
        to[2] = v[2];
}

INLINE float vec_total(vec v) {
    v += __builtin_shufflevector(v, v, 2, 3, 0, 1);
    return v[0] + v[1];
}
INLINE float vec_largest(vec v) {
    v = vec_max(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
    return v[0] > v[1] ? v[0] : v[1];
}

#endif
