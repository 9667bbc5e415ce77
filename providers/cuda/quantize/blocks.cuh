/* Weights of 4 or 8 bits, with a scale and a zero point for each block of a column. */
#pragma once

#include "elementwise/elementwise.cuh"

template <typename T, int BITS> struct block_unit {
    pack<uint32_t, BITS / 4> codes;
    T scale;
    uint8_t zero_point;

    /* A code in the low bits of 2^23 is that much more than it, exactly. */
    __device__ float less_zero_point(int i) const {
        uint32_t code = codes.at[i * BITS / 32] >> i * BITS % 32 & ((1 << BITS) - 1);
        return __uint_as_float(0x4b000000 | code) - __uint_as_float(0x4b000000 | zero_point);
    }
};

template <typename T, int BITS>
DEVICE block_unit<T, BITS> unit_at(const blocks_args &a, uint32_t column, uint32_t unit) {
    uint32_t block = unit >> a.block_shift;
    uint8_t zero_point = 1 << (BITS - 1);
    if (a.zero_points)
        zero_point = a.zero_points[column * ((a.blocks * BITS + 7) / 8) + block * BITS / 8] >>
                         block * BITS % 8 &
                     ((1 << BITS) - 1);
    return {
        ((const pack<uint32_t, BITS / 4> *)a.codes)[(column * a.blocks << a.block_shift) + unit],
        ((const T *)a.scales)[column * a.blocks + block], zero_point};
}

template <int BITS> struct bits_tag {
    enum { value = BITS };
};

template <typename F> DEVICE void with_type_and_bits(const blocks_args &a, F function) {
    with_real_type(a.type, [&](auto zero) {
        if (a.bits == 4)
            function(zero, bits_tag<4>());
        else
            function(zero, bits_tag<8>());
    });
}

template <typename T, int BITS> DEVICE void run_dequantize(const blocks_args &a) {
    uint32_t column = thread_number(), unit = peel(column, a.units);
    if (column >= a.columns)
        return;
    block_unit<T, BITS> u = unit_at<T, BITS>(a, column, unit);
    FOR_UNROLLED (half, 2) {
        float x[4];
        FOR_UNROLLED (i, 4)
            x[i] = u.less_zero_point(4 * half + i) * widen(u.scale);
        store_as<T>(a.y, thread_number() * UNIT_CODES + 4 * half, x);
    }
}

KERNEL(dequantize, blocks_args) {
    with_type_and_bits(
        a, [&](auto zero, auto bits) { run_dequantize<decltype(zero), decltype(bits)::value>(a); });
}
