/* A sliding window. A thread takes adjacent channels of one output pixel. */
#pragma once

#include "kernels/common.cuh"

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

DEVICE bool is_three_by_three(const window_args &a) {
    const slide &d = a.axes[0];
    return d.in == 1 && d.kernel == 1 && d.out.size == 1 && !d.before && a.axes[1].kernel == 3 &&
           a.axes[2].kernel == 3;
}

/* Such a window, written out so that all of its loads are in flight together. */
template <typename T, int N>
DEVICE void load_nine(pack<T, N> (&x)[9], const window_args &a, const pixel &p, float padding) {
    const slide &h = a.axes[1], &w = a.axes[2];
    FOR_UNROLLED (tap, 9) {
        int32_t row = source_of<false>(h, p.position[1], tap / 3),
                column = source_of<false>(w, p.position[2], tap % 3);
        uint32_t at = ((p.image * h.in + row) * w.in + column) * a.channels + p.channel;
        FOR_UNROLLED (i, N)
            narrow(x[tap].at[i], padding);
        if (row >= 0 && column >= 0)
            x[tap] = *(const pack<T, N> *)((const T *)a.x + at);
    }
}

/* Calls `function` with the first element of each input pixel in the window, and the tap's number.
 */
template <bool TRANSPOSED, typename F>
DEVICE void for_each_tap(const window_args &a, const pixel &p, F function) {
    const slide &d = a.axes[0], &h = a.axes[1], &w = a.axes[2];
    for (int32_t i = 0; i < d.kernel; i++) {
        int32_t z = source_of<TRANSPOSED>(d, p.position[0], i);
        for (int32_t j = 0; z >= 0 && j < h.kernel; j++) {
            int32_t y = source_of<TRANSPOSED>(h, p.position[1], j);
            for (int32_t k = 0; y >= 0 && k < w.kernel; k++) {
                int32_t x = source_of<TRANSPOSED>(w, p.position[2], k);
                if (x >= 0)
                    function((((p.image * d.in + z) * h.in + y) * w.in + x) * a.channels,
                             (uint32_t)((i * h.kernel + j) * w.kernel + k));
            }
        }
    }
}
