/* Depthwise convolution of bytes, which become floats as they are loaded. */
#include "cpu/microkernels/quantize/integer_vector.h"

/* A pixel takes long to load and convert, so that starts before its turn. */
enum { LOADS_AHEAD = 3 };

INLINE vec load_pixel(const uint8_t *from, bool is_signed) {
    vec x = to_floats(is_signed ? load_signed_bytes(from) : load_bytes(from));
    vec_pin(&x);
    return x;
}

/* With the width and stride known, each input is loaded once for all the taps that read it. */
INLINE void sum_vector(const integer_windows *d, size_t channel, size_t width, size_t stride,
                       bool is_signed) {
    const uint8_t *const *pixel = d->pixels;
    const float *weights = d->weights + channel;
    vec sums[WINDOWS_AT_ONCE], taps[WIDEST_WINDOW];
    FOR_UNROLLED (size_t p = 0; p < WINDOWS_AT_ONCE; p++)
        sums[p] = vec_of(0);
    for (size_t line = 0; line < d->lines; line++) {
        FOR_UNROLLED (size_t tap = 0; tap < width; tap++, weights += d->channels)
            taps[tap] = vec_load(weights);
        vec loaded[2 * WINDOWS_AT_ONCE + WIDEST_WINDOW];
        FOR_UNROLLED (size_t column = 0; column < LOADS_AHEAD; column++)
            loaded[column] = load_pixel(*pixel++ + channel, is_signed);
        FOR_UNROLLED (size_t column = 0; column < line_length(width, stride); column++) {
            vec x = loaded[column];
            if (column + LOADS_AHEAD < line_length(width, stride))
                loaded[column + LOADS_AHEAD] = load_pixel(*pixel++ + channel, is_signed);
            FOR_UNROLLED (size_t tap = 0; tap < width; tap++) {
                size_t start = column - tap;
                if (column >= tap && start % stride == 0 && start / stride < WINDOWS_AT_ONCE)
                    vec_accumulate(&sums[start / stride], x, taps[tap]);
            }
        }
    }
    int32_t *out = d->sums + channel;
    FOR_UNROLLED (size_t p = 0; p < WINDOWS_AT_ONCE; p++, out += d->channels)
        ivec_store(out, (ivec) __builtin_convertvector(sums[p], signed_vec));
}

INLINE void sum_channels(const integer_windows *d, size_t width, size_t stride) {
    /* The last vector may overlap the one before. */
    for (size_t last = max_size(d->channels, LANES) - LANES, at = 0; at < d->channels;
         at += LANES) {
        if (d->is_signed)
            sum_vector(d, min_size(at, last), width, stride, true);
        else
            sum_vector(d, min_size(at, last), width, stride, false);
    }
}

static void sum_windows_kernel(const integer_windows *windows) {
    const integer_windows d = *windows;
    FOR_UNROLLED (size_t width = 1; width <= WIDEST_WINDOW; width += 2)
        FOR_UNROLLED (size_t stride = 1; stride <= 2; stride++)
            if (shares_loads(width, stride) && d.width == width && d.stride == stride)
                sum_channels(&d, width, stride);
}

const integer_depthwise_config ISA_SYMBOL(integer_depthwise_config) = {LANES, sum_windows_kernel};
