/* TopK: a radix select of the k largest keys, and a bitonic sort of those. */
#pragma once

#include "kernels/common.cuh"

/* No two of a lane are equal. Ties go to the lower index, and NaN is above all numbers. */
DEVICE uint64_t key_at(const lane_args &a, uint32_t index) {
    uint32_t at = place_in_lane(a, blockIdx.x, index), bits;
    if (is_real(a.type)) {
        float x = real_at(a.x, a.type, at);
        bits = x != x ? ~0u : x < 0 ? ~__float_as_uint(x) : __float_as_uint(x) | 1u << 31;
    } else {
        bits = (uint32_t)integer_at(a.x, a.type, at) ^ 1u << 31;
    }
    return (uint64_t)(a.smallest ? ~bits : bits) << 32 | (uint32_t)~index;
}

/* The least key that is chosen, or a number between that and the next. */
DEVICE uint64_t find_threshold(const lane_args &a, uint32_t k) {
    __shared__ uint32_t counts[BLOCK_THREADS], digit, above, within;
    uint64_t prefix = 0, known = 0;
    for (int shift = 56;; shift -= 8) {
        counts[threadIdx.x] = 0;
        __syncthreads();
        _Pragma("unroll 4") for (uint32_t i = threadIdx.x; i < a.size;
                                 i += BLOCK_THREADS) if (uint64_t key = key_at(a, i);
                                                         (key & known) == prefix)
            atomicAdd(&counts[key >> shift & 0xff], 1u);
        __syncthreads();
        uint32_t higher = 0;
        for (uint32_t other = threadIdx.x + 1; other < BLOCK_THREADS; other++)
            higher += counts[other];
        if (higher < k && higher + counts[threadIdx.x] >= k)
            digit = threadIdx.x, above = higher, within = counts[threadIdx.x];
        __syncthreads();
        prefix |= (uint64_t)digit << shift;
        known |= (uint64_t)0xff << shift;
        k -= above;
        if (within == k)
            return prefix;
    }
}

DEVICE void sort_descending(uint64_t *keys, uint32_t count) {
    for (uint32_t run = 2; run <= count; run *= 2)
        for (uint32_t distance = run / 2; distance; distance /= 2) {
            for (uint32_t i = threadIdx.x; i < count / 2; i += BLOCK_THREADS) {
                uint32_t low = 2 * i - (i & (distance - 1));
                uint64_t first = keys[low], second = keys[low + distance];
                if ((first < second) == !(low & run))
                    keys[low] = second, keys[low + distance] = first;
            }
            __syncthreads();
        }
}

KERNEL(top_k, top_k_args) {
    enum { SHARED_KEYS = 2048 };
    __shared__ uint64_t near[SHARED_KEYS];
    __shared__ uint32_t chosen;
    uint64_t *keys = a.room <= SHARED_KEYS ? near : a.keys + (uint64_t)blockIdx.x * a.room;
    if (threadIdx.x == 0)
        chosen = 0;
    uint64_t threshold = find_threshold(a.lanes, a.k);
    _Pragma("unroll 4") for (uint32_t i = threadIdx.x; i < a.lanes.size;
                             i += BLOCK_THREADS) if (uint64_t key = key_at(a.lanes, i);
                                                     key >= threshold)
        keys[atomicAdd(&chosen, 1u)] = key;
    for (uint32_t i = a.k + threadIdx.x; i < a.room; i += BLOCK_THREADS)
        keys[i] = 0;
    __syncthreads();
    sort_descending(keys, a.room);
    lane_args results = a.lanes;
    results.size = a.k;
    uint32_t size = a.lanes.type == LINNET_FLOAT32 || a.lanes.type == LINNET_INT32 ? 4 : 2;
    for (uint32_t i = threadIdx.x; i < a.k; i += BLOCK_THREADS) {
        uint32_t index = ~(uint32_t)keys[i], to = place_in_lane(results, blockIdx.x, i);
        move_unit(a.lanes.y, to, a.lanes.x, place_in_lane(a.lanes, blockIdx.x, index), size);
        a.indices[to] = index;
    }
}
