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

/* ---- A few rows, which are bound by reading the weights ---- */

enum { GEMV_WARPS = BLOCK_THREADS / WARP };

template <typename T, int BITS, int ROWS>
DEVICE void sum_units(float (&sums)[ROWS][GEMV_COLUMNS], const blocks_args &a, uint32_t row,
                      uint32_t column, uint32_t first) {
    _Pragma("unroll 2") for (uint32_t unit = first; unit < a.units.size; unit += a.slices * WARP) {
        block_unit<T, BITS> weights[GEMV_COLUMNS];
        float x[ROWS][2][4];
        FOR_UNROLLED (j, GEMV_COLUMNS)
            weights[j] = unit_at<T, BITS>(a, smaller(column + j, a.columns - 1), unit);
        FOR_UNROLLED (i, 2 * ROWS)
            load_as<T>(x[i / 2][i % 2], a.x,
                       (smaller(row + i / 2, a.rows - 1) * a.units.size + unit) * UNIT_CODES +
                           i % 2 * 4);
        FOR_UNROLLED (i, ROWS * GEMV_COLUMNS) {
            const block_unit<T, BITS> &w = weights[i / ROWS];
            float sum = 0;
            FOR_UNROLLED (k, UNIT_CODES)
                sum += w.less_zero_point(k) * x[i % ROWS][k / 4][k % 4];
            sums[i % ROWS][i / ROWS] += sum * widen(w.scale);
        }
    }
}

DEVICE void prefetch_bytes(const void *start, uint64_t size) {
    enum { LINE = 128 };
    for (uint64_t at = threadIdx.x * LINE; at < size; at += BLOCK_THREADS * LINE)
        prefetch_to_l2((const char *)start + at);
}

template <int ROWS> DEVICE void run_gemv(const blocks_args &a) {
    __shared__ float parts[GEMV_WARPS][ROWS * GEMV_COLUMNS];
    uint32_t row = blockIdx.x, width = GEMV_WARPS / a.slices * GEMV_COLUMNS,
             left = peel(row, a.column_groups) * width, warp = threadIdx.x / WARP;
    uint64_t first_block = left * a.blocks, blocks = smaller(width, a.columns - left) * a.blocks,
             block_bytes = a.bits << a.block_shift, size = a.type == LINNET_FLOAT32 ? 4 : 2;
    float sums[ROWS][GEMV_COLUMNS] = {};
    prefetch_bytes(a.codes + first_block * block_bytes, blocks * block_bytes);
    prefetch_bytes((const char *)a.scales + first_block * size, blocks * size);
    wait_for_previous_kernel();
    with_type_and_bits(a, [&](auto zero, auto bits) {
        sum_units<decltype(zero), decltype(bits)::value>(
            sums, a, row * ROWS, left + warp / a.slices * GEMV_COLUMNS,
            warp % a.slices * WARP + threadIdx.x % WARP);
    });
    FOR_UNROLLED (i, ROWS * GEMV_COLUMNS) {
        float sum = across_warp<false>(sums[i / GEMV_COLUMNS][i % GEMV_COLUMNS]);
        if (threadIdx.x % WARP == 0)
            parts[warp][i] = sum;
    }
    __syncthreads();
    uint32_t within = threadIdx.x % width, own = threadIdx.x / width;
    if (own >= ROWS || row * ROWS + own >= a.rows || left + within >= a.columns)
        return;
    float total[1] = {};
    for (uint32_t slice = 0; slice < a.slices; slice++)
        total[0] += parts[within / GEMV_COLUMNS * a.slices + slice]
                         [own * GEMV_COLUMNS + within % GEMV_COLUMNS];
    store_finished(a.y, a.type, (row * ROWS + own) * a.columns + left + within, left + within,
                   a.then, total);
}

ENTRY_POINT(gemv, blocks_args, BLOCK_THREADS, 4) {
    run_gemv<1>(a);
}
ENTRY_POINT(gemv_rows, blocks_args, BLOCK_THREADS, 2) {
    run_gemv<GEMV_ROWS>(a);
}
