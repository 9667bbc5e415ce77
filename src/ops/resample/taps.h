/* Weighted sums of pixels at computed places. The places are found once, for all channels. */
#ifndef LINNET_OPS_RESAMPLE_TAPS_H
#define LINNET_OPS_RESAMPLE_TAPS_H

#include "ops/common.h"
#include "ops/resample/pixel_tap.h"

/* Channels go together, which shares the loads of the taps and overlaps the sums. */
enum { TAP_CHANNELS = 4 };

/* The sums for up to TAP_CHANNELS planes, which lie `plane` apart from element `first` on. */
static inline void sum_taps(const tensor *x, size_t first, size_t plane, size_t channels,
                            const pixel_tap *taps, size_t count, double *sums) {
    if (x->type == LINNET_FLOAT32 && channels == TAP_CHANNELS) {
        double a = 0, b = 0, c = 0, d = 0;
        for (const pixel_tap *t = taps; t < taps + count; t++) {
            a += t->weight * float_at(x, first + t->offset);
            b += t->weight * float_at(x, first + t->offset + plane);
            c += t->weight * float_at(x, first + t->offset + 2 * plane);
            d += t->weight * float_at(x, first + t->offset + 3 * plane);
        }
        sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
        return;
    }
    for (size_t i = 0; i < channels; i++) {
        sums[i] = 0;
        for (const pixel_tap *t = taps; t < taps + count; t++)
            sums[i] += t->weight * number_at(x, first + i * plane + t->offset);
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

/* Keys's cubic convolution kernel. */
static inline double cubic_weight(double a, double distance) {
    double d = fabs(distance);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

#endif
