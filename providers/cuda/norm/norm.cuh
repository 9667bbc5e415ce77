/* Normalisations and softmax. No sum's order depends on timing. */
#pragma once

#include "kernels/common.cuh"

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

template <typename T> DEVICE void run_normalize_short(const normalize_args &a) {
    typedef pack<T, 4> quad;
    const T *row = (const T *)a.x + blockIdx.x * a.size;
    quad stored[SHORT_ROW_QUADS], scales[SHORT_ROW_QUADS], biases[SHORT_ROW_QUADS] = {};
    float x[SHORT_ROW_QUADS][4], first = a.centred ? widen(*row) : 0, sum = 0, squares = 0;
    auto for_each_quad = [&](auto function) {
        FOR_UNROLLED (i, SHORT_ROW_QUADS)
            if (uint32_t at = i * blockDim.x + threadIdx.x; 4 * at < a.size)
                function(i, at);
    };
    for_each_quad([&](int i, uint32_t at) {
        stored[i] = ((const quad *)row)[at];
        scales[i] = ((const quad *)a.scale.data)[at];
        if (a.bias.data)
            biases[i] = ((const quad *)a.bias.data)[at];
    });
    for_each_quad([&](int i, uint32_t) {
        FOR_UNROLLED (j, 4)
            sum += x[i][j] = widen(stored[i].at[j]) - first;
    });
    float mean = a.centred ? across_block<false>(sum) / (float)a.size : 0;
    for_each_quad([&](int i, uint32_t) {
        FOR_UNROLLED (j, 4) {
            x[i][j] -= mean;
            squares += x[i][j] * x[i][j];
        }
    });
    float factor = rsqrtf(across_block<false>(squares) / (float)a.size + a.epsilon);
    for_each_quad([&](int i, uint32_t at) {
        FOR_UNROLLED (j, 4)
            x[i][j] = x[i][j] * factor * widen(scales[i].at[j]) + widen(biases[i].at[j]);
        store_as<T>(a.y, blockIdx.x * a.size + 4 * at, x[i]);
    });
}

KERNEL(normalize_short, normalize_args) {
    with_real_type(a.type, [&](auto zero) { run_normalize_short<decltype(zero)>(a); });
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
