/* The ways to multiply on tensor cores. intrinsics.cuh says which thread holds what. */
#pragma once

#include "kernels/common.cuh"

#include <float.h>

#ifdef HAS_MATRIX_INSTRUCTIONS

/* Only the exact format has low parts. */
template <int N> struct fragment { uint32_t high[N], low[N]; };

/* 3xTF32: each float is the sum of two TF32 numbers, and three products keep its precision. */
struct float_format {
    typedef float element;
    enum { HAS_LOW_PARTS = true };

    /* The instruction cuts off 13 bits. The high part is left to that, so that the largest floats
     * stay finite, and the low part is rounded. */
    DEVICE void split(uint32_t x, uint32_t &high, uint32_t &low) {
        high = x;
        low = __float_as_uint(__uint_as_float(x) - __uint_as_float(x & 0xffffe000u)) + 0x1000;
    }

    /* Tensor cores round their sums towards 0, which would build up along a row. */
    DEVICE void multiply(float (&sum)[4], float (&low_sum)[4], const fragment<4> &a,
                         const fragment<2> &b) {
        float product[4] = {};
        multiply_tf32(product, a.high, b.high);
        multiply_tf32(low_sum, a.low, b.high);
        multiply_tf32(low_sum, a.high, b.low);
        FOR_UNROLLED (i, 4)
            sum[i] += product[i];
    }
};

template <typename T> struct rough_format {
    typedef T element;
    enum { HAS_LOW_PARTS = false };

    DEVICE void split(uint32_t x, uint32_t &high, uint32_t &low) {
        high = sizeof(T) == 4 ? round_to_tf32(__uint_as_float(x)) : x;
        low = 0;
    }

    DEVICE void multiply(float (&sum)[4], float (&)[4], const fragment<4> &a,
                         const fragment<2> &b) {
        if (sizeof(T) == 4)
            multiply_tf32(sum, a.high, b.high);
        else if (type_of(T()) == LINNET_FLOAT16)
            multiply_half(sum, a.high, b.high);
        else
            multiply_bfloat(sum, a.high, b.high);
    }
};

typedef rough_format<float> tf32_format;
typedef rough_format<__half> half_format;
typedef rough_format<__nv_bfloat16> bfloat_format;

template <typename FORMAT, int N> DEVICE fragment<N> fragment_of(const uint32_t *words) {
    fragment<N> f;
    FOR_UNROLLED (i, N)
        FORMAT::split(words[i], f.high[i], f.low[i]);
    return f;
}

/* Infinity times a low part is NaN, or has the wrong sign. And a rounded low part would carry the
 * largest float over the top. */
template <typename FORMAT> DEVICE float with_low_parts(float sum, float low_sum) {
    return FORMAT::HAS_LOW_PARTS && fabsf(sum) < INFINITY
               ? fminf(fmaxf(sum + low_sum, -FLT_MAX), FLT_MAX)
               : sum;
}

#define ON_TENSOR_CORES(...) __VA_ARGS__
#else
/* The provider launches no such kernel that was compiled for an older instruction set. */
#define ON_TENSOR_CORES(...) __trap()
#endif
