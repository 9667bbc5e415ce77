/* AArch64's NEON. A 6 x 16 tile takes 24 of the 32 registers. See vector_portable.h for meanings.
 */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_NEON_H
#define LINNET_CPU_MICROKERNELS_VECTOR_NEON_H

#include <arm_neon.h>

#define THIS_ISA ISA_NEON
#define ISA_SYMBOL(name) linnet_##name##_neon

enum { LANES = 4, TILE_VECTORS = 4 };

typedef float vec __attribute__((vector_size(16)));

INLINE vec vec_of(float x) {
    return vdupq_n_f32(x);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}
INLINE void vec_accumulate(vec *sum, vec a, vec b) {
    __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(*sum) : "w"(a), "w"(b));
}
INLINE void vec_pin(vec *v) {
    __asm__ volatile("" : "+w"(*v));
}
INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return vbslq_f32(vcltq_f32(a, b), yes, no);
}
INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return vbslq_f32(vceqq_f32(a, a), no, yes);
}

/* NEON's own minimum and maximum treat NaN in another way. */
INLINE vec vec_min(vec a, vec b) {
    return vec_if_less(a, b, a, b);
}
INLINE vec vec_max(vec a, vec b) {
    return vec_if_less(b, a, a, b);
}
INLINE vec vec_sqrt(vec v) {
    return vsqrtq_f32(v);
}

INLINE vec vec_load_part(const float *from, size_t count) {
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void vec_store_part(float *to, vec v, size_t count) {
    if (count & 2)
        vst1_f32(to, vget_low_f32(v));
    if (count & 1)
        to[count & 2] = count & 2 ? v[2] : v[0];
}

INLINE float vec_total(vec v) {
    return vaddvq_f32(v);
}
INLINE float vec_largest(vec v) {
    return vmaxvq_f32(v);
}

#endif
