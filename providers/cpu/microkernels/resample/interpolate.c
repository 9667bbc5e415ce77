/* Weighted sums of pixels. */
#include "cpu/microkernels/maths.h"
#include "cpu/microkernels/resample/resample.h"

INLINE void mix_vectors(float *y, const float *addend, const float *x, const pixel_tap *taps,
                        size_t tap_count, size_t stride, size_t vectors, size_t lanes) {
    vec sums[4];
    FOR_UNROLLED (size_t i = 0; i < vectors; i++)
        sums[i] = addend ? vec_load_some(addend + i * LANES, lanes) : vec_of(0);
    for (const pixel_tap *t = taps; t < taps + tap_count; t++)
        FOR_UNROLLED (size_t i = 0; i < vectors; i++)
            sums[i] = vec_fma(vec_of((float)t->weight),
                              vec_load_some(x + t->offset * stride + i * LANES, lanes), sums[i]);
    FOR_UNROLLED (size_t i = 0; i < vectors; i++)
        vec_store_some(y + i * LANES, sums[i], lanes);
}

static void mix_pixels_kernel(float *y, const float *addend, const float *x, const pixel_tap *taps,
                              size_t tap_count, size_t stride, size_t count) {
    size_t at = 0, group = 4 * (size_t)LANES;
    for (; at + group <= count; at += group)
        mix_vectors(y + at, addend ? addend + at : NULL, x + at, taps, tap_count, stride, 4, LANES);
    for (; at < count; at += LANES)
        mix_vectors(y + at, addend ? addend + at : NULL, x + at, taps, tap_count, stride, 1,
                    count - at);
}

static void sample_deformed_kernel(float *y, size_t y_stride, const float *x, size_t x_stride,
                                   const deformed_tap *taps, size_t rows, size_t count) {
    for (; rows; rows--, y += y_stride, taps++) {
        if (count <= LANES && taps->count == 4)
            mix_vectors(y, NULL, x, taps->corners, 4, x_stride, 1, count);
        else
            mix_pixels_kernel(y, NULL, x, taps->corners, taps->count, x_stride, count);
    }
}

static void filter_pixels_kernel(float *y, const float *x, const pixel_tap *taps, size_t tap_count,
                                 size_t count) {
    for (size_t i = 0; tap_count == 2 && i < count; i++, taps += 2)
        y[i] =
            (float)taps[0].weight * x[taps[0].offset] + (float)taps[1].weight * x[taps[1].offset];
    for (size_t i = 0; tap_count != 2 && i < count; i++) {
        float sum = 0;
        for (const pixel_tap *end = taps + tap_count; taps < end; taps++)
            sum += (float)taps->weight * x[taps->offset];
        y[i] = sum;
    }
}

typedef int32_t vec_whole __attribute__((vector_size(sizeof(vec))));

/* The pixels on both sides of some points. One outside the image is read at 0 and masked. */
typedef struct {
    vec_whole at[2], inside[2];
    vec weight[2];
} neighbours;

INLINE neighbours neighbours_of(const grid_strip *s, vec coordinate, size_t length) {
    float size = (float)length;
    vec at = s->aligned ? (coordinate + 1.0f) * (0.5f * (size - 1))
                        : ((coordinate + 1.0f) * size - 1.0f) * 0.5f;
    float low = s->border ? 0 : -2, high = s->border ? size - 1 : size + 1;
    at = vec_if_nan(at, vec_of(low), vec_clamp(at, low, high));
    vec_whole below = __builtin_convertvector(at, vec_whole);
    below += at < __builtin_convertvector(below, vec);
    vec fraction = at - __builtin_convertvector(below, vec);
    neighbours n = {.weight = {1.0f - fraction, fraction}};
    FOR_UNROLLED (int i = 0; i < 2; i++) {
        n.inside[i] = (below + i >= 0) & (below + i < (int32_t)length) & (at > -1.0f);
        n.at[i] = (below + i) & n.inside[i];
    }
    return n;
}

typedef struct {
    uint32_t at[4][LANES];
    vec_whole inside[4];
    vec weight[4];
} corners;

INLINE void find_corners(const grid_strip *s, size_t first, corners *c) {
    vec across = vec_of(0), down = vec_of(0);
    FOR_UNROLLED (size_t i = 0; i < LANES; i++) {
        size_t point = min_size(first + i, s->points - 1);
        across[i] = s->grid[2 * point];
        down[i] = s->grid[2 * point + 1];
    }
    neighbours columns = neighbours_of(s, across, s->width),
               rows = neighbours_of(s, down, s->height);
    FOR_UNROLLED (size_t i = 0; i < 4; i++) {
        vec_whole at = rows.at[i / 2] * (int32_t)s->width + columns.at[i % 2];
        memcpy(c->at[i], &at, sizeof at);
        c->inside[i] = rows.inside[i / 2] & columns.inside[i % 2];
        c->weight[i] = rows.weight[i / 2] * columns.weight[i % 2];
    }
}

INLINE vec blend_corners(const float *plane, const corners *c) {
    vec sum = vec_of(0);
    FOR_UNROLLED (size_t i = 0; i < 4; i++) {
        vec pixels = vec_of(0);
        FOR_UNROLLED (size_t lane = 0; lane < LANES; lane++)
            pixels[lane] = plane[c->at[i][lane]];
        sum = vec_fma((vec)((vec_whole)pixels & c->inside[i]), c->weight[i], sum);
    }
    return sum;
}

static void sample_grid_kernel(const grid_strip *s) {
    /* Enough points to make the most of a plane while it is in the cache. */
    enum { POINTS = 256 };
    corners found[POINTS / LANES];
    for (size_t first = 0; first < s->points; first += POINTS) {
        size_t count = min_size(POINTS, s->points - first);
        for (size_t i = 0; i < count; i += LANES)
            find_corners(s, first + i, &found[i / LANES]);
        for (size_t channel = 0; channel < s->channels; channel++)
            for (size_t i = 0; i < count; i += LANES)
                vec_store_some(
                    s->y + channel * s->y_stride + first + i,
                    blend_corners(s->x + channel * s->height * s->width, &found[i / LANES]),
                    count - i);
    }
}

const interpolate_config ISA_SYMBOL(interpolate_config) = {mix_pixels_kernel, filter_pixels_kernel};

const grid_sample_config ISA_SYMBOL(grid_sample_config) = {sample_grid_kernel};

const deform_config ISA_SYMBOL(deform_config) = {sample_deformed_kernel};
