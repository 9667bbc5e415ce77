/* What the kernels share. Element types are switched on at run time: every thread takes the same
 * branch, and it saves a copy of each kernel for each type. */
#pragma once

#include "args.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

/* The tests compile these files for the host, and bring their own version of this part. */
#ifdef __CUDACC__
#include "intrinsics.cuh"
#endif

#define FOR_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define NOT_UNROLLED _Pragma("unroll 1")

/* One that has nothing to do before the previous kernel has finished. */
#define KERNEL(name, args_type)                                                                    \
    DEVICE void name##_body(const args_type &a);                                                   \
    ENTRY_POINT(name, args_type, BLOCK_THREADS, 0) {                                               \
        wait_for_previous_kernel();                                                                \
        name##_body(a);                                                                            \
    }                                                                                              \
    DEVICE void name##_body(const args_type &a)

template <typename T, int N> struct alignas(sizeof(T) * N) pack { T at[N]; };

DEVICE uint32_t thread_number() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

DEVICE uint32_t quotient(uint32_t n, const divisor &d) {
    return (__umulhi(n, d.multiplier) + n) >> d.shift;
}

/* Gives the remainder, and leaves the quotient in `n`. */
DEVICE uint32_t peel(uint32_t &n, const divisor &d) {
    uint32_t whole = quotient(n, d), rest = n - whole * d.size;
    n = whole;
    return rest;
}

DEVICE int32_t offset_in(const box &shape, const int32_t *strides, uint32_t position) {
    int32_t offset = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        offset += (int32_t)peel(position, shape.sizes[axis]) * strides[axis];
    return offset;
}

DEVICE void report(const fault_site &site, int64_t index, int64_t size) {
    volatile fault *record = site.record;
    if (record->step)
        return;
    record->index = index;
    record->size = size;
    record->step = site.step;
}

/* ---- Elements ---- */

DEVICE float widen(float x) {
    return x;
}
DEVICE float widen(__half x) {
    return __half2float(x);
}
DEVICE float widen(__nv_bfloat16 x) {
    return __bfloat162float(x);
}
DEVICE void narrow(float &to, float x) {
    to = x;
}
DEVICE void narrow(__half &to, float x) {
    to = __float2half_rn(x);
}
DEVICE void narrow(__nv_bfloat16 &to, float x) {
    to = __float2bfloat16_rn(x);
}

template <typename T, int N> DEVICE void load_as(float (&x)[N], const void *data, int64_t at) {
    pack<T, N> stored = *(const pack<T, N> *)((const T *)data + at);
    FOR_UNROLLED (i, N)
        x[i] = widen(stored.at[i]);
}

template <typename T, int N> DEVICE void store_as(void *data, int64_t at, const float (&x)[N]) {
    pack<T, N> stored;
    FOR_UNROLLED (i, N)
        narrow(stored.at[i], x[i]);
    *(pack<T, N> *)((T *)data + at) = stored;
}

DEVICE bool is_real(int type) {
    return type == LINNET_FLOAT32 || type == LINNET_FLOAT16 || type == LINNET_BFLOAT16;
}

DEVICE int type_of(float) {
    return LINNET_FLOAT32;
}
DEVICE int type_of(__half) {
    return LINNET_FLOAT16;
}
DEVICE int type_of(__nv_bfloat16) {
    return LINNET_BFLOAT16;
}

/* For code with many loads, which a branch at each would keep from being in flight together. */
template <typename F> DEVICE void with_real_type(int type, F function) {
    if (type == LINNET_FLOAT32)
        function(0.0f);
    else if (type == LINNET_FLOAT16)
        function(__half());
    else
        function(__nv_bfloat16());
}

/* These take a real type, and an `at` that is a multiple of N. */
template <int N> DEVICE void load(float (&x)[N], const void *data, int type, int64_t at) {
    if (type == LINNET_FLOAT32)
        load_as<float>(x, data, at);
    else if (type == LINNET_FLOAT16)
        load_as<__half>(x, data, at);
    else
        load_as<__nv_bfloat16>(x, data, at);
}

template <int N> DEVICE void store(void *data, int type, int64_t at, const float (&x)[N]) {
    if (type == LINNET_FLOAT32)
        store_as<float>(data, at, x);
    else if (type == LINNET_FLOAT16)
        store_as<__half>(data, at, x);
    else
        store_as<__nv_bfloat16>(data, at, x);
}

DEVICE float real_at(const void *data, int type, int64_t at) {
    float x[1];
    load(x, data, type, at);
    return x[0];
}

DEVICE void set_real(void *data, int type, int64_t at, float value) {
    const float x[1] = {value};
    store(data, type, at, x);
}

DEVICE int64_t integer_at(const void *data, int type, int64_t at) {
    if (type == LINNET_INT64)
        return ((const int64_t *)data)[at];
    if (type == LINNET_INT32)
        return ((const int32_t *)data)[at];
    uint8_t byte = ((const uint8_t *)data)[at];
    if (type == LINNET_BOOL)
        return byte != 0;
    return type == LINNET_INT8 ? (int64_t)(int8_t)byte : (int64_t)byte;
}

DEVICE void set_integer(void *data, int type, int64_t at, int64_t x) {
    if (type == LINNET_INT64)
        ((int64_t *)data)[at] = x;
    else if (type == LINNET_INT32)
        ((int32_t *)data)[at] = (int32_t)x;
    else
        ((uint8_t *)data)[at] = type == LINNET_BOOL ? x != 0 : (uint8_t)x;
}

/* For code that is written once for float and int64_t. */
DEVICE void read(float &x, const void *data, int type, int64_t at) {
    x = real_at(data, type, at);
}
DEVICE void read(int64_t &x, const void *data, int type, int64_t at) {
    x = integer_at(data, type, at);
}
DEVICE void write(void *data, int type, int64_t at, float x) {
    set_real(data, type, at, x);
}
DEVICE void write(void *data, int type, int64_t at, int64_t x) {
    set_integer(data, type, at, x);
}

/* Integers wrap. */
DEVICE float plus(float a, float b) {
    return a + b;
}
DEVICE int64_t plus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}
DEVICE float times(float a, float b) {
    return a * b;
}
DEVICE int64_t times(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* NaN wins. */
template <typename T> DEVICE T larger(T a, T b) {
    return a > b || a != a ? a : b;
}
template <typename T> DEVICE T smaller(T a, T b) {
    return a < b || a != a ? a : b;
}

DEVICE uint64_t bits_at(const void *data, uint32_t unit, int64_t at) {
    if (unit == 4)
        return ((const uint32_t *)data)[at];
    if (unit == 2)
        return ((const uint16_t *)data)[at];
    return unit == 8 ? ((const uint64_t *)data)[at] : ((const uint8_t *)data)[at];
}

DEVICE void set_bits(void *data, uint32_t unit, int64_t at, uint64_t bits) {
    if (unit == 4)
        ((uint32_t *)data)[at] = (uint32_t)bits;
    else if (unit == 2)
        ((uint16_t *)data)[at] = (uint16_t)bits;
    else if (unit == 8)
        ((uint64_t *)data)[at] = bits;
    else
        ((uint8_t *)data)[at] = (uint8_t)bits;
}

DEVICE void move_unit(void *to, int64_t to_at, const void *from, int64_t from_at, uint32_t unit) {
    if (unit == 16)
        ((uint4 *)to)[to_at] = ((const uint4 *)from)[from_at];
    else
        set_bits(to, unit, to_at, bits_at(from, unit, from_at));
}

/* ---- Across threads. Every thread of the warp or block must call these. ---- */

/* Over each `width` adjacent threads. The largest passes NaN over. */
template <bool LARGEST, int WIDTH = WARP> DEVICE float across_warp(float x) {
    for (int distance = WIDTH / 2; distance; distance /= 2) {
        float other = __shfl_xor_sync(0xffffffffu, x, distance);
        x = LARGEST ? fmaxf(x, other) : x + other;
    }
    return x;
}

template <bool LARGEST> DEVICE float across_block(float x) {
    __shared__ float parts[BLOCK_THREADS / WARP];
    x = across_warp<LARGEST>(x);
    if (blockDim.x == WARP)
        return x;
    if (threadIdx.x % WARP == 0)
        parts[threadIdx.x / WARP] = x;
    __syncthreads();
    x = parts[0];
    for (uint32_t warp = 1; warp < blockDim.x / WARP; warp++)
        x = LARGEST ? fmaxf(x, parts[warp]) : x + parts[warp];
    __syncthreads();
    return x;
}

DEVICE uint32_t place_in_lane(const lane_args &a, uint32_t lane, uint32_t index) {
    uint32_t within = peel(lane, a.inner);
    return (lane * a.size + index) * a.inner.size + within;
}
