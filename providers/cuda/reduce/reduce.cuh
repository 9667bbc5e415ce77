/* Searches, running sums and reductions. No sum's order depends on timing. */
#pragma once

#include "kernels/common.cuh"

/* NaN counts as more extreme than any number. */
template <typename T>
DEVICE bool beats(const lane_args &a, uint32_t lane, uint32_t index, uint32_t other) {
    T x, y;
    read(x, a.x, a.type, place_in_lane(a, lane, index));
    read(y, a.x, a.type, place_in_lane(a, lane, other));
    if (x == y || (x != x && y != y))
        return a.last_of_ties ? index > other : index < other;
    return x != x || (a.smallest ? x < y : x > y);
}

template <typename T> DEVICE void run_find_extreme(const lane_args &a, uint32_t lane) {
    uint32_t best = 0;
    for (uint32_t i = threadIdx.x % WARP; i < a.size; i += WARP)
        best = beats<T>(a, lane, i, best) ? i : best;
    for (int distance = WARP / 2; distance; distance /= 2) {
        uint32_t other = __shfl_xor_sync(0xffffffffu, best, distance);
        best = beats<T>(a, lane, other, best) ? other : best;
    }
    if (threadIdx.x % WARP == 0)
        ((int64_t *)a.y)[lane] = best;
}

/* A warp takes one lane. */
KERNEL(find_extreme, lane_args) {
    uint32_t lane = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    if (lane >= a.count)
        return;
    if (is_real(a.type))
        run_find_extreme<float>(a, lane);
    else
        run_find_extreme<int64_t>(a, lane);
}

template <typename T> DEVICE void run_running_sum(const lane_args &a, uint32_t lane) {
    T total = 0, x;
    for (uint32_t i = 0; i < a.size; i++) {
        uint32_t at = place_in_lane(a, lane, a.reverse ? a.size - 1 - i : i);
        read(x, a.x, a.type, at);
        write(a.y, a.type, at, a.exclusive ? total : plus(total, x));
        total = plus(total, x);
    }
}

KERNEL(running_sum, lane_args) {
    if (thread_number() >= a.count)
        return;
    if (is_real(a.type))
        run_running_sum<float>(a, thread_number());
    else
        run_running_sum<int64_t>(a, thread_number());
}

template <typename T> DEVICE T fold(int kind, T a, T b) {
    if (kind == FOLD_SUM || kind == FOLD_PRODUCT)
        return kind == FOLD_SUM ? plus(a, b) : times(a, b);
    return kind == FOLD_MAX ? larger(a, b) : smaller(a, b);
}

/* Gives each result to the first thread of its team, and says whether this thread has one. */
template <typename T>
DEVICE bool fold_in_teams(const reduce_args &a, T lowest, T highest, uint32_t &result, T &total) {
    __shared__ T parts[BLOCK_THREADS];
    uint32_t teams = BLOCK_THREADS / a.team, spacing = a.team_is_adjacent ? 1 : teams;
    uint32_t member = threadIdx.x / spacing % a.team;
    result = blockIdx.x * teams + (a.team_is_adjacent ? threadIdx.x / a.team : threadIdx.x % teams);
    total = a.fold == FOLD_MAX ? lowest : a.fold == FOLD_MIN ? highest : a.fold == FOLD_PRODUCT;
    int32_t start = result < a.count ? offset_in(a.kept, a.kept_strides, result) : 0;
    for (uint32_t i = member; result < a.count && i < a.size; i += a.team) {
        T x;
        read(x, a.x, a.type, start + offset_in(a.folded, a.folded_strides, i));
        if (a.take != TAKE_AS_IS)
            x = times(x, a.take == TAKE_SQUARE ? x : (T)(x < 0 ? -1 : 1));
        total = fold(a.fold, total, x);
    }
    for (uint32_t half = a.team / 2; half; half /= 2) {
        /* Writers and readers are different threads, and no slot is written twice. */
        if (member >= half && member < 2 * half)
            parts[threadIdx.x] = total;
        __syncthreads();
        if (member < half)
            total = fold(a.fold, total, parts[threadIdx.x + half * spacing]);
    }
    return member == 0 && result < a.count;
}

KERNEL(reduce_reals, reduce_args) {
    uint32_t result;
    float total;
    if (!fold_in_teams<float>(a, -INFINITY, INFINITY, result, total))
        return;
    if (a.end == END_MEAN)
        total /= (float)a.size;
    else if (a.end != END_AS_IS)
        total = a.end == END_ROOT ? sqrtf(total) : logf(total);
    set_real(a.y, a.type, result, total);
}

KERNEL(reduce_integers, reduce_args) {
    uint32_t result;
    int64_t total, highest = a.type == LINNET_INT64 ? INT64_MAX : INT32_MAX;
    if (fold_in_teams<int64_t>(a, -highest - 1, highest, result, total))
        set_integer(a.y, a.type, result, a.end == END_MEAN && a.size ? total / a.size : total);
}
