/* Max and average pools of channels-last pixels. */
#include "cpu/microkernels/pool/pool.h"
#include "cpu/microkernels/reduce/sum.h"

enum { POOL_VECTORS = 4 };

INLINE void pool_line(const pixel_box *box, const float *x, vec *totals, size_t vectors,
                      size_t lanes, bool largest) {
    vec sums[POOL_VECTORS] = {0};
    for (size_t i = 0; i < box->counts[2]; i++, x += box->strides[2]) {
        FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
            if (largest)
                totals[v] = vec_max_or_nan(vec_load_some(x + v * LANES, lanes), totals[v]);
            else
                sums[v] += vec_load_some(x + v * LANES, lanes);
        }
    }
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        totals[v] = largest ? totals[v] : totals[v] + sums[v];
}

INLINE void pool_channels(const pixel_box *box, float *y, size_t channel, size_t vectors,
                          size_t lanes, bool largest) {
    vec totals[POOL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        totals[v] = vec_of(largest ? -INFINITY : 0);
    if (box->counts[0] * box->counts[1] == 1)
        pool_line(box, box->first + channel, totals, vectors, lanes, largest);
    else
        for (size_t i = 0; i < box->counts[0]; i++)
            for (size_t j = 0; j < box->counts[1]; j++)
                pool_line(box, box->first + i * box->strides[0] + j * box->strides[1] + channel,
                          totals, vectors, lanes, largest);
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        vec_store_some(y + channel + v * LANES, largest ? totals[v] : totals[v] * box->scale,
                       lanes);
}

INLINE void pool_all(const pixel_box *box, float *y, bool largest) {
    size_t channel = 0, group = (size_t)POOL_VECTORS * LANES;
    for (; channel + group <= box->channels; channel += group)
        pool_channels(box, y, channel, POOL_VECTORS, LANES, largest);
    if (channel + group / 2 <= box->channels) {
        pool_channels(box, y, channel, POOL_VECTORS / 2, LANES, largest);
        channel += group / 2;
    }
    /* The last vector overlaps the one before, if there is one. */
    for (; channel < box->channels; channel += LANES)
        pool_channels(box, y, box->channels < LANES ? 0 : min_size(channel, box->channels - LANES),
                      1, box->channels, largest);
}

/* Sums the two halves of any long axis apart, for one vector of channels. */
static vec sum_by_halves(const pixel_box *box, size_t axis) {
    if (axis == WINDOW_AXES) {
        float sums[LANES] = {0};
        pool_channels(box, sums, 0, 1, box->channels, false);
        return vec_load(sums);
    }
    if (box->counts[axis] <= SUM_BLOCK)
        return sum_by_halves(box, axis + 1);
    pixel_box front = *box, back = *box;
    front.counts[axis] /= 2;
    back.counts[axis] -= front.counts[axis];
    back.first += front.counts[axis] * box->strides[axis];
    return sum_by_halves(&front, axis) + sum_by_halves(&back, axis);
}

static void sum_long_box(pixel_box box, float *y) {
    const float *first = box.first;
    for (size_t channel = 0, count = box.channels; channel < count; channel += LANES) {
        box.first = first + channel;
        box.channels = count - channel;
        vec_store_some(y + channel, sum_by_halves(&box, 0), box.channels);
    }
}

static void pool_kernel(const pixel_box *box, float *y) {
    pixel_box one = *box;
    bool is_long = max_size(one.counts[0] * one.counts[1], one.counts[2]) > SUM_BLOCK;
    for (size_t i = 0; i < one.count; i++, y += one.y_spacing) {
        one.first = box->first + i * one.spacing;
        if (one.largest)
            pool_all(&one, y, true);
        else if (is_long)
            sum_long_box(one, y);
        else
            pool_all(&one, y, false);
    }
}

const pool_config ISA_SYMBOL(pool_config) = {pool_kernel};
