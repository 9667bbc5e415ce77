/* Convolution with too few filters to fill a vector, so the lanes run along the window. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/vector.h"

enum { PIXELS = 4, FILTERS = 3 };

INLINE void add_products(const dot_strip *s, vec sums[PIXELS][FILTERS], const float *x,
                         const float *w, size_t pixels, size_t filters, size_t lanes) {
    vec weights[FILTERS];
    FOR_UNROLLED (size_t f = 0; f < filters; f++)
        weights[f] = vec_load_some(w + f * s->filter_stride, lanes);
    FOR_UNROLLED (size_t p = 0; p < pixels; p++) {
        vec input = vec_load_some(x + p * s->pixel_stride, lanes);
        FOR_UNROLLED (size_t f = 0; f < filters; f++)
            vec_accumulate(&sums[p][f], input, weights[f]);
    }
}

INLINE void dot_tile(const dot_strip *s, size_t pixel, size_t filter, size_t pixels,
                     size_t filters) {
    vec sums[PIXELS][FILTERS];
    FOR_UNROLLED (size_t p = 0; p < pixels; p++)
        FOR_UNROLLED (size_t f = 0; f < filters; f++)
            sums[p][f] = vec_of(0);
    for (size_t row = 0; row < s->rows; row++) {
        const float *x = s->input + pixel * s->pixel_stride + row * s->input_row_stride,
                    *w = s->weights + filter * s->filter_stride + row * s->weight_row_stride;
        size_t at = 0;
        for (; at + LANES <= s->length; at += LANES)
            add_products(s, sums, x + at, w + at, pixels, filters, LANES);
        if (at < s->length)
            add_products(s, sums, x + at, w + at, pixels, filters, s->length - at);
    }
    FOR_UNROLLED (size_t p = 0; p < pixels; p++) {
        FOR_UNROLLED (size_t f = 0; f < filters; f++) {
            size_t at = (pixel + p) * s->filters + filter + f;
            float y = vec_total(sums[p][f]) + (s->bias ? s->bias[filter + f] : 0);
            s->output[at] = s->addend ? y + s->addend[at] : y;
        }
    }
}

INLINE void dot_filters(const dot_strip *s, size_t filter, size_t filters) {
    size_t pixel = 0;
    for (; pixel + PIXELS <= s->pixels; pixel += PIXELS)
        dot_tile(s, pixel, filter, PIXELS, filters);
    for (; pixel < s->pixels; pixel++)
        dot_tile(s, pixel, filter, 1, filters);
}

static void dots_kernel(const dot_strip *strip) {
    const dot_strip s = *strip;
    for (size_t filter = 0, count; filter < s.filters; filter += count) {
        size_t left = s.filters - filter;
        count = divide_up(left, divide_up(left, FILTERS));
        if (count == FILTERS)
            dot_filters(&s, filter, FILTERS);
        else if (count == 2)
            dot_filters(&s, filter, 2);
        else
            dot_filters(&s, filter, 1);
    }
}

const dots_config ISA_SYMBOL(dots_config) = {LANES, dots_kernel};
