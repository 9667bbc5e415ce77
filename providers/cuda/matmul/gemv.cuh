/* Products of a few rows, which are bound by reading the weights. */
#pragma once

#include "quantize/blocks.cuh"

/* Weights that are real numbers, in the form of a block_unit. */
template <typename T> struct block_unit<T, 0> {
    float numbers[2][4], scale;

    __device__ float less_zero_point(int i) const {
        return numbers[i / 4][i % 4];
    }
};

template <typename T, int BITS>
DEVICE block_unit<T, BITS> weights_at(const blocks_args &a, uint32_t column, uint32_t unit) {
    if constexpr (BITS != 0) {
        return unit_at<T, BITS>(a, column, unit);
    } else {
        block_unit<T, 0> u;
        u.scale = 1;
        FOR_UNROLLED (half, 2)
            load_as<T>(u.numbers[half], a.codes,
                       (column * a.units.size + unit) * UNIT_CODES + 4 * half);
        return u;
    }
}

enum { GEMV_WARPS = BLOCK_THREADS / WARP };

template <typename T, int BITS, int ROWS>
DEVICE void sum_units(float (&sums)[ROWS][GEMV_COLUMNS], const blocks_args &a, uint32_t row,
                      uint32_t column, uint32_t first) {
    _Pragma("unroll 2") for (uint32_t unit = first; unit < a.units.size; unit += a.slices * WARP) {
        block_unit<T, BITS> weights[GEMV_COLUMNS];
        float x[ROWS][2][4];
        FOR_UNROLLED (j, GEMV_COLUMNS)
            weights[j] = weights_at<T, BITS>(a, smaller(column + j, a.columns - 1), unit);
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
    if (a.scales)
        prefetch_bytes((const char *)a.scales + first_block * size, blocks * size);
    wait_for_previous_kernel();
    auto sum = [&](auto zero, auto bits) {
        sum_units<decltype(zero), decltype(bits)::value>(
            sums, a, row * ROWS, left + warp / a.slices * GEMV_COLUMNS,
            warp % a.slices * WARP + threadIdx.x % WARP);
    };
    if (a.scales)
        with_type_and_bits(a, sum);
    else
        with_real_type(a.type, [&](auto zero) { sum(zero, bits_tag<0>()); });
    FOR_UNROLLED (i, ROWS * GEMV_COLUMNS) {
        float part = across_warp<false>(sums[i / GEMV_COLUMNS][i % GEMV_COLUMNS]);
        if (threadIdx.x % WARP == 0)
            parts[warp][i] = part;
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
