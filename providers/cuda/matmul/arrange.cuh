/* Puts weights and inputs in the form that the products read. */
#pragma once

#include "kernels/common.cuh"

KERNEL(arrange, arrange_args) {
    for (uint32_t i = 0; i < ARRANGED_EACH; i++) {
        uint32_t to = (blockIdx.x * ARRANGED_EACH + i) * BLOCK_THREADS + threadIdx.x, run = to;
        if (to >= a.count)
            return;
        uint32_t channel = peel(run, a.aligned), at = run * a.channels + channel, matrix = at,
                 row = peel(matrix, a.rows), column = peel(matrix, a.columns);
        float x = 0;
        if (channel < a.channels)
            x = real_at(a.x, a.x_type, (matrix * a.rows.size + row) * a.columns.size + column);
        if (uint32_t filter = quotient(at, a.scale_run); a.scale)
            x *= a.scale[peel(filter, a.scale_count)];
#ifdef HAS_WARPGROUP_INSTRUCTIONS
        x = a.is_tf32 ? __uint_as_float(round_to_tf32(x)) : x;
#endif
        set_real(a.y, a.type, to, x);
    }
}

/* A thread writes one piece. */
template <typename T> DEVICE void run_align_channels(const align_args &a) {
    enum { PER_PIECE = sizeof(uint4) / sizeof(T) };
    uint32_t image = thread_number(), first = peel(image, a.pixel_pieces) * PER_PIECE,
             pixel = peel(image, a.pixels), start = image * a.pixels.size * a.channels + pixel;
    float x[PER_PIECE] = {};
    FOR_UNROLLED (i, PER_PIECE)
        if (first + i < a.channels)
            x[i] = real_at(a.x, a.x_type, start + (first + i) * a.pixels.size);
    store_as<T>(a.y, (int64_t)thread_number() * PER_PIECE, x);
}

KERNEL(align_channels, align_args) {
    if (thread_number() < a.count)
        with_real_type(a.type, [&](auto zero) { run_align_channels<decltype(zero)>(a); });
}
