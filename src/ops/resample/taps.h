/* Weighted sums of pixels at computed places. The places are found once, for all channels. */
#ifndef LINNET_OPS_RESAMPLE_TAPS_H
#define LINNET_OPS_RESAMPLE_TAPS_H

#include "ops/common.h"
#include "ops/resample/pixel_tap.h"

/* Channels go together, which shares the loads of the taps and overlaps the sums. */
enum { TAP_CHANNELS = 4 };

/* Planes past `channels` repeat the first. */
static inline __attribute__((always_inline)) void
sum_real_taps(void *data, linnet_type type, size_t first, size_t plane, size_t channels,
              const pixel_tap *taps, size_t count, double *sums) {
    const tensor x = {type, .data = data};
    size_t second = channels > 1 ? plane : 0, third = channels > 2 ? 2 * plane : 0,
           fourth = channels > 3 ? 3 * plane : 0;
    double a = 0, b = 0, c = 0, d = 0;
    for (const pixel_tap *t = taps; t < taps + count; t++) {
        a += t->weight * number_at(&x, first + t->offset);
        b += t->weight * number_at(&x, first + t->offset + second);
        c += t->weight * number_at(&x, first + t->offset + third);
        d += t->weight * number_at(&x, first + t->offset + fourth);
    }
    sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
}

/* The sums for up to TAP_CHANNELS planes, which lie `plane` apart from element `first` on. */
static inline __attribute__((always_inline)) void sum_taps(const tensor *x, size_t first,
                                                           size_t plane, size_t channels,
                                                           const pixel_tap *taps, size_t count,
                                                           double sums[TAP_CHANNELS]) {
    if (x->type == LINNET_FLOAT32) {
        sum_real_taps(x->data, LINNET_FLOAT32, first, plane, channels, taps, count, sums);
    } else if (x->type == LINNET_FLOAT64) {
        sum_real_taps(x->data, LINNET_FLOAT64, first, plane, channels, taps, count, sums);
    } else {
        for (size_t i = 0; i < channels; i++) {
            sums[i] = 0;
            for (const pixel_tap *t = taps; t < taps + count; t++)
                sums[i] += t->weight * real_at(x, first + i * plane + t->offset);
        }
    }
}

/* Extends taps over the earlier axes by those of one more, of this size. Gives the new count. */
static inline size_t multiply_taps(pixel_tap *taps, size_t count, const pixel_tap *more,
                                   size_t added, size_t size) {
    for (size_t i = count; i--;) {
        pixel_tap t = taps[i];
        for (size_t j = 0; j < added; j++)
            taps[i * added + j] =
                (pixel_tap){t.offset * size + more[j].offset, t.weight * more[j].weight};
    }
    return count * added;
}

/* floor, without a call. The number must fit. */
static inline int64_t whole_below(double x) {
    int64_t whole = (int64_t)x;
    return whole - (x < (double)whole);
}

/* The pixels on both sides of a position, less those outside the axis. Gives their count. */
static inline size_t linear_taps(pixel_tap taps[2], double at, int64_t size) {
    if (!(at > -1 && at < (double)size) || !size)
        return 0;
    int64_t low = whole_below(at);
    size_t count = 0;
    if (low >= 0)
        taps[count++] = (pixel_tap){(size_t)low, (double)(low + 1) - at};
    if (low + 1 < size)
        taps[count++] = (pixel_tap){(size_t)(low + 1), at - (double)low};
    return count;
}

/* The same in a plane, with each weight times `scale`. */
static inline size_t bilinear_taps(pixel_tap taps[4], double y, double x, int64_t height,
                                   int64_t width, double scale) {
    if (y >= 0 && y < (double)(height - 1) && x >= 0 && x < (double)(width - 1)) {
        int64_t row = (int64_t)y, column = (int64_t)x;
        size_t corner = (size_t)(row * width + column), below = corner + (size_t)width;
        double upper = scale * ((double)(row + 1) - y), lower = scale * (y - (double)row),
               left = (double)(column + 1) - x, right = x - (double)column;
        taps[0] = (pixel_tap){corner, upper * left};
        taps[1] = (pixel_tap){corner + 1, upper * right};
        taps[2] = (pixel_tap){below, lower * left};
        taps[3] = (pixel_tap){below + 1, lower * right};
        return 4;
    }
    pixel_tap more[2];
    taps[0] = (pixel_tap){0, scale};
    size_t count = multiply_taps(taps, 1, more, linear_taps(more, y, height), (size_t)height);
    return multiply_taps(taps, count, more, linear_taps(more, x, width), (size_t)width);
}

/* Keys's cubic convolution kernel. */
static inline double cubic_weight(double a, double distance) {
    double d = fabs(distance);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

#endif
