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

template <typename T, int N> DEVICE void sum_nine(const window_args &a, pixel p, float (&sum)[N]) {
    pack<T, N> x[9];
    load_nine(x, a, p, 0);
    FOR_UNROLLED (tap, 9) {
        float weight[N];
        load_as<T>(weight, a.weights, tap * a.channels + p.channel);
        FOR_UNROLLED (i, N)
            sum[i] += widen(x[tap].at[i]) * weight[i];
    }
}

template <int N> DEVICE void run_depthwise(const window_args &a) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<N>(a);
    float sum[N] = {};
    with_real_type(a.type, [&](auto zero) {
        if (is_three_by_three(a))
            sum_nine<decltype(zero)>(a, p, sum);
        else
            sum_taps<decltype(zero)>(a, p, sum);
    });
    store_finished(a.y, a.type, p.at, p.channel, a.then, sum);
}

KERNEL(depthwise, window_args) {
    run_depthwise<1>(a);
}
KERNEL(depthwise4, window_args) {
    run_depthwise<4>(a);
}

/* One row of the windows of a strip, whose pixels share most of their inputs. */
template <typename T, int WIDTH, int STRIDE>
DEVICE void sum_strip_row(const window_args &a, const pixel &p, int32_t tap_row,
                          float (&sums)[STRIP_PIXELS][4]) {
    enum { SPAN = (STRIP_PIXELS - 1) * STRIDE + WIDTH };
    const slide &h = a.axes[1], &w = a.axes[2];
    int32_t row = source_of<false>(h, p.position[1], tap_row),
            left = p.position[2] * STRIP_PIXELS * STRIDE - w.before;
    uint32_t start = ((p.image * h.in + row) * w.in + left) * a.channels + p.channel;
    pack<T, 4> x[SPAN] = {};
    FOR_UNROLLED (i, SPAN)
        if (row >= 0 && (uint32_t)(left + i) < (uint32_t)w.in)
            x[i] = *(const pack<T, 4> *)((const T *)a.x + (start + i * a.channels));
    FOR_UNROLLED (tap, WIDTH) {
        float weight[4];
        load_as<T>(weight, a.weights, (tap_row * WIDTH + tap) * a.channels + p.channel);
        FOR_UNROLLED (i, STRIP_PIXELS * 4)
            sums[i / 4][i % 4] += widen(x[i / 4 * STRIDE + tap].at[i % 4]) * weight[i % 4];
    }
}

template <typename T, int WIDTH>
DEVICE void sum_strip(const window_args &a, const pixel &p, float (&sums)[STRIP_PIXELS][4]) {
    NOT_UNROLLED
    for (int32_t row = 0; row < a.axes[1].kernel; row++)
        if (a.axes[2].stride == 1)
            sum_strip_row<T, WIDTH, 1>(a, p, row, sums);
        else
            sum_strip_row<T, WIDTH, 2>(a, p, row, sums);
}

/* For windows 3, 5 or 7 wide, at a stride of 1 or 2. */
KERNEL(depthwise_strip, window_args) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<4>(a);
    float sums[STRIP_PIXELS][4] = {};
    with_real_type(a.type, [&](auto zero) {
        if (a.axes[2].kernel == 3)
            sum_strip<decltype(zero), 3>(a, p, sums);
        else if (a.axes[2].kernel == 5)
            sum_strip<decltype(zero), 5>(a, p, sums);
        else
            sum_strip<decltype(zero), 7>(a, p, sums);
    });
    uint32_t column = p.position[2] * STRIP_PIXELS,
             first = (p.image * a.axes[1].out.size + p.position[1]) * a.out_width + column;
    FOR_UNROLLED (i, STRIP_PIXELS)
        if (column + i < a.out_width)
            store_finished(a.y, a.type, (first + i) * a.channels + p.channel, p.channel, a.then,
                           sums[i]);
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
