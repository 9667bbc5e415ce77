/* Kernels over a sliding window. A thread takes adjacent channels of one output pixel. */
#pragma once

#include "elementwise.cuh"

struct pixel {
    uint32_t at, channel, image; /* `at` is the thread's first element of the output */
    int32_t position[3];
};

template <int N> DEVICE pixel locate(const window_args &a) {
    pixel p;
    uint32_t rest = p.at = thread_number() * N;
    p.channel = peel(rest, a.filters);
    FOR_UNROLLED (i, 3)
        p.position[2 - i] = (int32_t)peel(rest, a.axes[2 - i].out);
    p.image = rest;
    return p;
}

/* The input position that a tap reads; negative if there is none. A transposed convolution's taps
 * go from its input to its output, so there it is the position whose tap lands here. */
template <bool TRANSPOSED> DEVICE int32_t source_of(const slide &s, int32_t position, int32_t tap) {
    int32_t at = position * (TRANSPOSED ? 1 : s.stride) - s.before + tap * s.dilation;
    if (TRANSPOSED) {
        int32_t distance = position + s.before - tap * s.dilation;
        at = distance >= 0 && distance % s.stride == 0 ? distance / s.stride : -1;
    }
    return at < s.in ? at : -1;
}

/* Calls `visit` with the first element of each input pixel in the window, and the tap's number. */
template <bool TRANSPOSED, typename F>
DEVICE void for_each_tap(const window_args &a, const pixel &p, F visit) {
    const slide &d = a.axes[0], &h = a.axes[1], &w = a.axes[2];
    for (int32_t i = 0; i < d.kernel; i++) {
        int32_t z = source_of<TRANSPOSED>(d, p.position[0], i);
        for (int32_t j = 0; z >= 0 && j < h.kernel; j++) {
            int32_t y = source_of<TRANSPOSED>(h, p.position[1], j);
            for (int32_t k = 0; y >= 0 && k < w.kernel; k++) {
                int32_t x = source_of<TRANSPOSED>(w, p.position[2], k);
                if (x >= 0)
                    visit((((p.image * d.in + z) * h.in + y) * w.in + x) * a.channels,
                          (uint32_t)((i * h.kernel + j) * w.kernel + k));
            }
        }
    }
}

/* The taps that land in the input or its padding. With ceil_mode, a window may reach past both. */
DEVICE uint32_t padded_taps(const window_args &a, const pixel &p) {
    uint32_t count = 1;
    FOR_UNROLLED (axis, 3) {
        const slide &s = a.axes[axis];
        int32_t room = s.before + s.in + s.after - p.position[axis] * s.stride;
        count *= (uint32_t)smaller(s.kernel, (room + s.dilation - 1) / s.dilation);
    }
    return count;
}

template <int N> DEVICE void run_pool(const window_args &a) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<N>(a);
    float total[N];
    uint32_t taps = 0;
    FOR_UNROLLED (i, N)
        total[i] = a.pooling == POOL_MAX ? -INFINITY : 0;
    for_each_tap<false>(a, p, [&](uint32_t input, uint32_t) {
        float x[N];
        load(x, a.x, a.type, input + p.channel);
        FOR_UNROLLED (i, N)
            total[i] = a.pooling == POOL_MAX ? larger(total[i], x[i]) : total[i] + x[i];
        taps++;
    });
    if (a.pooling == POOL_MEAN || a.pooling == POOL_MEAN_WITH_PADDING) {
        float count = (float)(a.pooling == POOL_MEAN ? taps : padded_taps(a, p));
        FOR_UNROLLED (i, N)
            total[i] /= count;
    }
    store(a.y, a.type, p.at, total);
}

KERNEL(pool, window_args) {
    run_pool<1>(a);
}
KERNEL(pool4, window_args) {
    run_pool<4>(a);
}

template <typename T, int N> DEVICE void sum_taps(const window_args &a, pixel p, float (&sum)[N]) {
    for_each_tap<false>(a, p, [&](uint32_t input, uint32_t tap) {
        float x[N], weight[N];
        load_as<T>(x, a.x, input + p.channel);
        load_as<T>(weight, a.weights, tap * a.channels + p.channel);
        FOR_UNROLLED (i, N)
            sum[i] += x[i] * weight[i];
    });
}

/* The usual 3 by 3, written out so that all of its loads are in flight together. */
template <typename T, int N> DEVICE void sum_nine(const window_args &a, pixel p, float (&sum)[N]) {
    const slide &h = a.axes[1], &w = a.axes[2];
    FOR_UNROLLED (tap, 9) {
        int32_t row = source_of<false>(h, p.position[1], tap / 3),
                column = source_of<false>(w, p.position[2], tap % 3);
        float x[N] = {}, weight[N];
        if (row >= 0 && column >= 0)
            load_as<T>(x, a.x, ((p.image * h.in + row) * w.in + column) * a.channels + p.channel);
        load_as<T>(weight, a.weights, tap * a.channels + p.channel);
        FOR_UNROLLED (i, N)
            sum[i] += x[i] * weight[i];
    }
}

template <typename T, int N>
DEVICE void sum_window(const window_args &a, pixel p, float (&sum)[N]) {
    const slide &d = a.axes[0];
    bool is_flat = d.in == 1 && d.kernel == 1 && d.out.size == 1 && !d.before;
    if (is_flat && a.axes[1].kernel == 3 && a.axes[2].kernel == 3)
        sum_nine<T>(a, p, sum);
    else
        sum_taps<T>(a, p, sum);
}

template <int N> DEVICE void run_depthwise(const window_args &a) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<N>(a);
    float sum[N] = {};
    if (a.type == LINNET_FLOAT32)
        sum_window<float>(a, p, sum);
    else if (a.type == LINNET_FLOAT16)
        sum_window<__half>(a, p, sum);
    else
        sum_window<__nv_bfloat16>(a, p, sum);
    store_finished(a.y, a.type, p.at, p.channel, a.then, sum);
}

KERNEL(depthwise, window_args) {
    run_depthwise<1>(a);
}
KERNEL(depthwise4, window_args) {
    run_depthwise<4>(a);
}

/* Any convolution, slowly: for those that cuDNN has no engine for. */
KERNEL(convolve, window_args) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<1>(a);
    uint32_t taps = a.axes[0].kernel * a.axes[1].kernel * a.axes[2].kernel,
             first = p.channel / a.group_filters * a.group_channels;
    float sum[1] = {};
    for_each_tap<false>(a, p, [&](uint32_t input, uint32_t tap) {
        for (uint32_t i = 0; i < a.group_channels; i++)
            sum[0] += real_at(a.x, a.type, input + first + i) *
                      real_at(a.weights, a.type, (p.channel * taps + tap) * a.group_channels + i);
    });
    store_finished(a.y, a.type, p.at, p.channel, a.then, sum);
}

/* The second half of a transposed convolution. An input pixel holds [tap, filter]. */
KERNEL(spread, window_args) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<1>(a);
    float sum = 0;
    for_each_tap<true>(a, p, [&](uint32_t input, uint32_t tap) {
        sum += real_at(a.x, a.type, input + tap * a.filters.size + p.channel);
    });
    set_real(a.y, a.type, p.at, sum);
}
