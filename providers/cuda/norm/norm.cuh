/* Kernels that work along axes. No sum's order depends on timing. */
#pragma once

#include "common.cuh"

template <int N>
DEVICE void load_weights(float (&x)[N], const row_weights &w, int type, uint32_t position) {
    uint32_t rest = quotient(position, w.share), at = peel(rest, w.count);
    if (w.share.size == 1) {
        load(x, w.data, type, at);
        return;
    }
    float same = real_at(w.data, type, at);
    FOR_UNROLLED (i, N)
        x[i] = same;
}

/* The mean of a row's distances from `centre`, or of their squares. */
template <int N, bool SQUARED> DEVICE float row_mean(const normalize_args &a, float centre) {
    float x[N], sum = 0;
    for (uint32_t at = threadIdx.x * N; at < a.size; at += blockDim.x * N) {
        load(x, a.x, a.type, blockIdx.x * a.size + at);
        FOR_UNROLLED (i, N)
            sum += SQUARED ? (x[i] - centre) * (x[i] - centre) : x[i] - centre;
    }
    return across_block<false>(sum) / (float)a.size;
}

template <int N> DEVICE void run_normalize(const normalize_args &a) {
    uint32_t start = blockIdx.x * a.size;
    float mean = 0, x[N], weights[N];
    if (a.centred) {
        /* Summing distances from one element keeps a large offset from rounding the rest away. */
        mean = real_at(a.x, a.type, start);
        mean += row_mean<N, false>(a, mean);
    }
    float factor = 1 / sqrtf(row_mean<N, true>(a, mean) + a.epsilon);
    for (uint32_t at = start + threadIdx.x * N; at < start + a.size; at += blockDim.x * N) {
        load(x, a.x, a.type, at);
        FOR_UNROLLED (i, N)
            x[i] = (x[i] - mean) * factor;
        if (a.scale.data) {
            load_weights(weights, a.scale, a.type, at);
            FOR_UNROLLED (i, N)
                x[i] *= weights[i];
        }
        if (a.bias.data) {
            load_weights(weights, a.bias, a.type, at);
            FOR_UNROLLED (i, N)
                x[i] += weights[i];
        }
        store(a.y, a.type, at, x);
    }
}

KERNEL(normalize, normalize_args) {
    run_normalize<1>(a);
}
KERNEL(normalize4, normalize_args) {
    run_normalize<4>(a);
}

DEVICE uint32_t place_in_lane(const lane_args &a, uint32_t lane, uint32_t index) {
    uint32_t within = peel(lane, a.inner);
    return (lane * a.size + index) * a.inner.size + within;
}

/* A lane has a whole block if `TOGETHER`, and else one thread. */
template <bool TOGETHER> DEVICE void run_softmax(const lane_args &a, uint32_t lane) {
    uint32_t start = place_in_lane(a, lane, 0), first = TOGETHER ? threadIdx.x : 0,
             step = TOGETHER ? blockDim.x : 1;
    float top = -INFINITY, sum = 0, ones = 0;
    for (uint32_t i = first; i < a.size; i += step)
        top = fmaxf(top, real_at(a.x, a.type, start + i * a.inner.size));
    top = TOGETHER ? across_block<true>(top) : top;
    for (uint32_t i = first; i < a.size; i += step) {
        float x = real_at(a.x, a.type, start + i * a.inner.size) - top;
        /* The largest's own 1 would round a small logarithm away, so it is kept apart. */
        if (a.logarithm && x == 0)
            ones++;
        else
            sum += expf(x);
    }
    sum = TOGETHER ? across_block<false>(sum) : sum;
    ones = TOGETHER && a.logarithm ? across_block<false>(ones) : ones;
    float total = a.logarithm ? log1pf(sum + (ones - 1)) : 1 / sum;
    for (uint32_t i = first; i < a.size; i += step) {
        float x = real_at(a.x, a.type, start + i * a.inner.size) - top;
        set_real(a.y, a.type, start + i * a.inner.size, a.logarithm ? x - total : expf(x) * total);
    }
}

KERNEL(softmax_rows, lane_args) {
    run_softmax<true>(a, blockIdx.x);
}
KERNEL(softmax_columns, lane_args) {
    if (thread_number() < a.count)
        run_softmax<false>(a, thread_number());
}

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
