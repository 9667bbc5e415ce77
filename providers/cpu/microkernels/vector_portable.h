/* Plain C on the compiler's generic vectors, which become SSE2 on x86-64. It also defines what the
 * other sets' functions mean. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_PORTABLE_H
#define LINNET_CPU_MICROKERNELS_VECTOR_PORTABLE_H

/* Tests build this set a second time with AVX-512's widths, to run on any processor. */
#ifdef KERNELS_WIDE
#define THIS_ISA ISA_WIDE
#define ISA_SYMBOL(name) linnet_##name##_wide
enum { LANES = 16, TILE_VECTORS = 4 };
#else
#define THIS_ISA ISA_PORTABLE
#define ISA_SYMBOL(name) linnet_##name##_portable
enum { LANES = 4, TILE_VECTORS = 2 };
#endif

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t vec_mask __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_of(float x) {
    return x - (vec){0};
}

/* a * b + c, rounded once where the processor can. */
INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

/* The same into a register tile. Other sets pin the instruction and its order, because a compiler
 * that is free to move the sums between registers ends up spilling some. */
INLINE void vec_accumulate(vec *sum, vec a, vec b) {
    *sum = vec_fma(a, b, *sum);
}

/* Has `v` computed by this point, so that the compiler keeps chains of steps interleaved. */
INLINE void vec_pin(vec *v) {
    (void)v;
}

INLINE vec vec_choose(vec_mask mask, vec yes, vec no) {
    return (vec)((mask & (vec_mask)yes) | (~mask & (vec_mask)no));
}
INLINE vec vec_if_less(vec a, vec b, vec yes, vec no) {
    return vec_choose(a < b, yes, no);
}
INLINE vec vec_if_nan(vec a, vec yes, vec no) {
    return vec_choose(((vec_mask)a & INT32_MAX) > 0x7f800000, yes, no);
}

/* Both give `b` if either is NaN. */
INLINE vec vec_min(vec a, vec b) {
    return vec_if_less(a, b, a, b);
}
INLINE vec vec_max(vec a, vec b) {
    return vec_if_less(b, a, a, b);
}

INLINE vec vec_sqrt(vec v) {
    for (int i = 0; i < LANES; i++)
        v[i] = sqrtf(v[i]);
    return v;
}

/* For 0 < count < LANES. Inlined into every unrolled tile, these would be a sixth of this set's
 * code. */
__attribute__((noinline, unused)) static vec vec_load_part(const float *from, size_t count) {
    vec v = {from[0]};
    FOR_UNROLLED (size_t i = 1; i < LANES - 1; i++)
        v[i] = i < count ? from[i] : 0;
    return v;
}

__attribute__((noinline, unused)) static void vec_store_part(float *to, vec v, size_t count) {
    to[0] = v[0];
    FOR_UNROLLED (size_t i = 1; i < LANES - 1; i++)
        if (i < count)
            to[i] = v[i];
}

INLINE float vec_total(vec v) {
    float total = v[0];
    for (int i = 1; i < LANES; i++)
        total += v[i];
    return total;
}

/* For lanes that are not NaN. */
INLINE float vec_largest(vec v) {
    float largest = v[0];
    for (int i = 1; i < LANES; i++)
        largest = v[i] > largest ? v[i] : largest;
    return largest;
}

#endif
