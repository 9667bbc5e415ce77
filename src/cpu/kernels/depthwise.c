/* Depthwise convolution: a run of output pixels at a time, one vector of channels at a time. */
#include "cpu/kernels/vector.h"

enum { PIXELS = 8, WIDEST_UNROLLED = 7 };

typedef struct {
    size_t first, count; /* output pixels */
    int64_t origin;      /* the input column under the first one's first tap */
    uint32_t inside;     /* bit i: column origin + i is in the image */
} pixel_run;

INLINE void finish_run(const depthwise_row *d, const pixel_run *run, vec sums[PIXELS],
                       size_t channel, size_t lanes) {
    size_t at = run->first * d->channels + channel;
    if (d->addend)
        FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
            if (p < run->count)
                sums[p] += vec_load_some(d->addend + at + p * d->channels, lanes);
    if (d->clamp)
        FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
            sums[p] = vec_clamp(sums[p], d->clamp->alpha, d->clamp->beta);
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++, at += d->channels) {
        if (p == run->count)
            break;
        vec_store_some(d->output + at, sums[p], lanes);
    }
}

static void any_shape(const depthwise_row *d, const pixel_run *run, size_t channel) {
    const window_axis *a = d->axis;
    size_t lanes = d->channels - channel;
    const float *weights = d->weights + channel;
    vec sums[PIXELS];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load_some(d->bias + channel, lanes);
    for (size_t row = 0; row < d->kernel_rows; row++) {
        const float *input = d->input + row * d->input_row_stride + channel;
        for (int64_t tap = 0; tap < a->kernel; tap++, weights += d->channels) {
            vec weight = vec_load_some(weights, lanes);
            size_t column = (size_t)(run->origin + tap * a->dilation);
            FOR_UNROLLED (size_t p = 0; p < PIXELS; p++, column += (size_t)a->stride)
                if (column < (size_t)a->in)
                    sums[p] = vec_fma(vec_load_some(input + column * d->channels, lanes), weight,
                                      sums[p]);
        }
    }
    finish_run(d, run, sums, channel, lanes);
}

/* With the width and stride known, each input is loaded once for all the taps that read it. */
INLINE void fixed_shape(const depthwise_row *d, const pixel_run *run, size_t channel, size_t width,
                        size_t stride, uint32_t inside) {
    const float *weights = d->weights + channel;
    size_t channels = d->channels;
    vec sums[PIXELS], taps[WIDEST_UNROLLED];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load(d->bias + channel);
    for (size_t row = 0; row < d->kernel_rows; row++) {
        FOR_UNROLLED (size_t tap = 0; tap < width; tap++, weights += channels)
            taps[tap] = vec_load(weights);
        uintptr_t at = (uintptr_t)(d->input + row * d->input_row_stride + channel) +
                       (size_t)run->origin * channels * sizeof(float);
        FOR_UNROLLED (size_t column = 0; column < (PIXELS - 1) * stride + width;
                      column++, at += channels * sizeof(float)) {
            /* Without this, the compiler keeps every column's offset and spills them all. */
            __asm__("" : "+r"(at));
            if (!(inside >> column & 1))
                continue;
            vec x = vec_load((const void *)at);
            FOR_UNROLLED (size_t tap = 0; tap < width; tap++)
                if (column >= tap && (column - tap) % stride == 0 &&
                    (column - tap) / stride < PIXELS)
                    vec_accumulate(&sums[(column - tap) / stride], x, taps[tap]);
        }
    }
    finish_run(d, run, sums, channel, LANES);
}

INLINE size_t whole_vectors(const depthwise_row *d, const pixel_run *run, size_t width,
                            size_t stride) {
    size_t channel = 0;
    uint32_t needed = (1u << ((PIXELS - 1) * stride + width)) - 1;
    if ((run->inside & needed) == needed)
        for (; channel + LANES <= d->channels; channel += LANES)
            fixed_shape(d, run, channel, width, stride, UINT32_MAX);
    /* The last channels share a vector with some that are done, if doing those again is harmless.
     */
    size_t end =
        d->channels >= LANES && d->addend != d->output ? d->channels : d->channels / LANES * LANES;
    for (; channel < end; channel += LANES)
        fixed_shape(d, run, min_size(channel, d->channels - LANES), width, stride, run->inside);
    return channel;
}

static uint32_t bits_below(int64_t count) {
    return (uint32_t)(((uint64_t)1 << clamp_int(count, 0, 32)) - 1);
}

void depthwise_kernel(const depthwise_row *row) {
    const depthwise_row d = *row;
    const window_axis *a = d.axis;
    int64_t stride = a->dilation == 1 ? a->stride : 0;
    for (size_t first = 0; first < (size_t)a->out; first += PIXELS) {
        pixel_run run = {first, min_size(PIXELS, (size_t)a->out - first),
                         (int64_t)first * a->stride - a->before};
        run.inside = bits_below(a->in - run.origin) & ~bits_below(-run.origin);
        size_t channel = 0;
        if (a->kernel == 3 && stride == 1)
            channel = whole_vectors(&d, &run, 3, 1);
        else if (a->kernel == 3 && stride == 2)
            channel = whole_vectors(&d, &run, 3, 2);
        else if (a->kernel == 5 && stride == 1)
            channel = whole_vectors(&d, &run, 5, 1);
        else if (a->kernel == 5 && stride == 2)
            channel = whole_vectors(&d, &run, 5, 2);
        else if (a->kernel == 7 && stride == 1)
            channel = whole_vectors(&d, &run, 7, 1);
        for (; channel < d.channels; channel += LANES)
            any_shape(row, &run, channel);
    }
}
