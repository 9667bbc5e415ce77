/* Channels-last convolutions. */
#pragma once

#include "conv/window.cuh"
#include "elementwise/elementwise.cuh"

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
