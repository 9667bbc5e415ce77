/* Kernels that copy, pick or make elements. */
#pragma once

#include "kernels/common.cuh"

KERNEL(copy, copy_args) {
    uint32_t rest = thread_number();
    if (rest >= a.count)
        return;
    int32_t to = 0, from = 0;
    for (int axis = 0; axis < a.shape.rank; axis++) {
        int32_t at = (int32_t)peel(rest, a.shape.sizes[axis]);
        to += at * a.to_strides[axis];
        from += at * a.from_strides[axis];
    }
    if (a.from)
        move_unit(a.to, to, a.from, from, a.unit);
    else
        set_bits(a.to, a.unit, to, a.filler);
}

KERNEL(transpose, transpose_args) {
    __shared__ uint64_t tile[TILE][TILE + 1];
    uint32_t across = (a.columns + TILE - 1) / TILE, down = (a.rows + TILE - 1) / TILE;
    uint32_t left = blockIdx.x % across * TILE, top = blockIdx.x / across % down * TILE;
    uint32_t start = blockIdx.x / across / down * a.rows * a.columns, lane = threadIdx.x % TILE;
    for (uint32_t i = threadIdx.x / TILE; i < TILE; i += BLOCK_THREADS / TILE)
        if (top + i < a.rows && left + lane < a.columns)
            tile[i][lane] = bits_at(a.from, a.unit, start + (top + i) * a.columns + left + lane);
    __syncthreads();
    for (uint32_t i = threadIdx.x / TILE; i < TILE; i += BLOCK_THREADS / TILE)
        if (left + i < a.columns && top + lane < a.rows)
            set_bits(a.to, a.unit, start + (left + i) * a.rows + top + lane, tile[lane][i]);
}

KERNEL(triangle, triangle_args) {
    uint32_t position = thread_number(), rest = position;
    if (position >= a.count)
        return;
    int64_t column = peel(rest, a.columns), above = column - peel(rest, a.rows);
    bool kept = a.upper ? above >= a.diagonal : above <= a.diagonal;
    set_bits(a.y, a.unit, position, kept ? bits_at(a.x, a.unit, position) : 0);
}

KERNEL(count_up, count_args) {
    uint32_t i = thread_number();
    if (i >= a.count)
        return;
    if (is_real(a.type))
        set_real(a.y, a.type, i, (float)(a.real_start + i * a.real_step));
    else
        set_integer(a.y, a.type, i, plus(a.start, times((int64_t)i, a.step)));
}

KERNEL(gather, gather_args) {
    uint32_t item = thread_number();
    if (item >= a.count)
        return;
    int32_t place = offset_in(a.shape, a.data_strides, item),
            first = offset_in(a.shape, a.index_strides, item);
    for (int axis = 0; axis < a.depth; axis++) {
        int64_t index = integer_at(a.indices, a.index_type, first + axis), limit = a.limits[axis];
        if (index < -limit || index >= limit) {
            report(a.site, index, limit);
            return;
        }
        place += (int32_t)(index < 0 ? index + limit : index) * a.steps[axis];
    }
    if (a.scatters)
        move_unit(a.data, place, a.items, item, a.unit);
    else
        move_unit(a.items, item, a.data, place, a.unit);
}
