/* Channels-last pools. */
#pragma once

#include "conv/window.cuh"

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

template <typename T, int N> DEVICE void take_largest_of_nine(const window_args &a, pixel p) {
    pack<T, N> x[9];
    float top[N];
    load_nine(x, a, p, -INFINITY);
    FOR_UNROLLED (i, 9 * N)
        top[i % N] = i < N ? widen(x[0].at[i]) : larger(top[i % N], widen(x[i / N].at[i % N]));
    store_as<T>(a.y, p.at, top);
}

template <int N> DEVICE void run_pool(const window_args &a) {
    if (thread_number() >= a.count)
        return;
    pixel p = locate<N>(a);
    if (a.pooling == POOL_MAX && is_three_by_three(a))
        return with_real_type(a.type,
                              [&](auto zero) { take_largest_of_nine<decltype(zero), N>(a, p); });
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
