/* The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3). Each is a one-dimensional rule applied
 * down the columns and then along the rows. The first interpolates at 0 and +-1. The second does at
 * 0, +-NEAR and +-FAR, which loses far less to rounding than the usual +-1 and +-2. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/vector.h"

enum { LARGEST = 6 };

#define NEAR ((float)M_SQRT1_2)
#define FAR ((float)M_SQRT2)

INLINE vec times_plus(float factor, vec x, vec addend) {
    return vec_fma(vec_of(factor), x, addend);
}

/* The weights' rule leaves out these factors, since the output's takes them at no cost. */
#define NEAR_SCALE (-2.0f / 3)
#define FAR_SCALE (1.0f / 6)

INLINE void weights_rule(size_t size, const vec *g, vec *u) {
    u[0] = g[0];
    if (size == 2) {
        u[1] = g[0] + g[2] + g[1];
        u[2] = g[0] + g[2] - g[1];
    } else {
        vec even_near = times_plus(0.5f, g[2], g[0]), even_far = times_plus(2, g[2], g[0]);
        u[1] = times_plus(NEAR, g[1], even_near);
        u[2] = times_plus(-NEAR, g[1], even_near);
        u[3] = times_plus(FAR, g[1], even_far);
        u[4] = times_plus(-FAR, g[1], even_far);
    }
    u[size + 1] = g[2];
}

INLINE void input_rule(size_t size, const vec *d, vec *v) {
    if (size == 2) {
        v[0] = d[0] - d[2];
        v[1] = d[1] + d[2];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    vec even_near = times_plus(-2, d[2], d[4]), odd_near = times_plus(-2, d[1], d[3]);
    vec even_far = times_plus(-0.5f, d[2], d[4]), odd_far = times_plus(-0.5f, d[1], d[3]);
    v[0] = times_plus(-2.5f, d[2], d[0] + d[4]);
    v[1] = times_plus(NEAR, odd_near, even_near);
    v[2] = times_plus(-NEAR, odd_near, even_near);
    v[3] = times_plus(FAR, odd_far, even_far);
    v[4] = times_plus(-FAR, odd_far, even_far);
    v[5] = times_plus(-2.5f, d[3], d[1] + d[5]);
}

INLINE void output_rule(size_t size, const vec *m, vec *y) {
    vec sum_near = m[1] + m[2], difference_near = m[1] - m[2];
    if (size == 2) {
        y[0] = times_plus(0.5f, sum_near, m[0]);
        y[1] = times_plus(0.5f, difference_near, m[3]);
        return;
    }
    vec sum_far = m[3] + m[4], difference_far = m[3] - m[4];
    y[0] = times_plus(FAR_SCALE, sum_far, times_plus(NEAR_SCALE, sum_near, m[0]));
    y[1] = times_plus(FAR * FAR_SCALE, difference_far, difference_near * (NEAR * NEAR_SCALE));
    y[2] = times_plus(2 * FAR_SCALE, sum_far, sum_near * (NEAR_SCALE / 2));
    y[3] = times_plus(2 * FAR * FAR_SCALE, difference_far,
                      times_plus(NEAR / 2 * NEAR_SCALE, difference_near, m[5]));
}

/* Halfway through the transform. An inner row takes each column of taps as a polynomial, at its
 * point. The first and the last are the taps at `g` themselves. */
INLINE void load_line(vec line[3], const float *g, size_t width, bool is_inner, float point) {
    FOR_UNROLLED (size_t x = 0; x < 3; x++, g += width) {
        line[x] = vec_load(g + (is_inner ? 6 * width : 0));
        if (is_inner)
            line[x] =
                times_plus(point, times_plus(point, line[x], vec_load(g + 3 * width)), vec_load(g));
    }
}

INLINE void transform_row(winograd_weights w, size_t size, bool is_inner, float point) {
    for (; w.channels; w.channels--, w.taps += 9 * w.width, w.positions += w.width)
        for (size_t at = 0; at < w.width; at += LANES) {
            vec line[3], result[LARGEST];
            load_line(line, w.taps + at, w.width, is_inner, point);
            weights_rule(size, line, result);
            FOR_UNROLLED (size_t x = 0; x < size + 2; x++)
                vec_store(w.positions + x * w.stride + at, result[x]);
        }
}

INLINE void transform_weights(winograd_weights w, size_t size, size_t row) {
    static const float points[][LARGEST] = {{0, 1, -1}, {0, NEAR, -NEAR, FAR, -FAR}};
    w.taps += row > size ? 6 * w.width : 0;
    if (row && row <= size)
        transform_row(w, size, true, points[size / 4][row]);
    else
        transform_row(w, size, false, 0);
}

static void winograd_weights_kernel(const winograd_weights *weights, size_t row) {
    if (weights->size == 2)
        transform_weights(*weights, 2, row);
    else
        transform_weights(*weights, 4, row);
}

INLINE void add_squares(const winograd_tile *t, size_t side, size_t channel, size_t lanes,
                        bool whole, vec *sums) {
    size_t row = t->place.corner + channel;
    FOR_UNROLLED (size_t y = 0; y < side; y++, row += t->place.row_stride)
        FOR_UNROLLED (size_t x = 0; x < side; x++) {
            if (!whole && !has_pixel(&t->place, y, x))
                continue;
            vec pixel = vec_load_some(t->pixels + (row + x * t->place.pixel_stride), lanes);
            vec_accumulate(&sums[y / 2 * (side / 2) + x / 2], pixel, pixel);
        }
}

INLINE void measure_blocks(winograd_tile t, size_t side, float *energies) {
    vec sums[LARGEST * LARGEST / 4];
    FOR_UNROLLED (size_t i = 0; i < side * side / 4; i++)
        sums[i] = vec_of(0);
    size_t channel = 0;
    if (is_all_inside(&t.place, side))
        for (; channel + LANES <= t.channels; channel += LANES)
            add_squares(&t, side, channel, LANES, true, sums);
    for (; channel + LANES <= t.channels; channel += LANES)
        add_squares(&t, side, channel, LANES, false, sums);
    if (channel < t.channels)
        add_squares(&t, side, channel, t.channels - channel, false, sums);
    FOR_UNROLLED (size_t i = 0; i < side * side / 4; i++)
        energies[i] = vec_total(sums[i]);
}

static void winograd_energies_kernel(const winograd_tile *tile, float *energies) {
    if (tile->size == 2)
        measure_blocks(*tile, 4, energies);
    else
        measure_blocks(*tile, LARGEST, energies);
}

INLINE void transform_input(const winograd_tile *t, size_t size, size_t channel, size_t lanes,
                            bool whole) {
    vec half[LARGEST][LARGEST], line[LARGEST], result[LARGEST];
    for (size_t x = 0; x < size + 2; x++) {
        size_t at = t->place.corner + x * t->place.pixel_stride + channel;
        FOR_UNROLLED (size_t y = 0; y < size + 2; y++, at += t->place.row_stride)
            line[y] = whole || has_pixel(&t->place, y, x) ? vec_load_some(t->pixels + at, lanes)
                                                          : vec_of(0);
        input_rule(size, line, half[x]);
    }
    float *out = t->positions + channel;
    for (size_t y = 0; y < size + 2; y++) {
        FOR_UNROLLED (size_t x = 0; x < size + 2; x++)
            line[x] = half[x][y];
        input_rule(size, line, result);
        FOR_UNROLLED (size_t x = 0; x < size + 2; x++, out += t->stride)
            vec_store(out, result[x]);
    }
}

INLINE void transform_inputs(winograd_tile t, size_t size) {
    size_t channel = 0;
    if (is_all_inside(&t.place, size + 2))
        for (; channel + LANES <= t.channels; channel += LANES)
            transform_input(&t, size, channel, LANES, true);
    for (; channel + LANES <= t.channels; channel += LANES)
        transform_input(&t, size, channel, LANES, false);
    if (channel < t.channels)
        transform_input(&t, size, channel, t.channels - channel, false);
}

static void winograd_input_kernel(const winograd_tile *tile) {
    if (tile->size == 2)
        transform_inputs(*tile, 2);
    else
        transform_inputs(*tile, 4);
}

INLINE void transform_output(const winograd_tile *t, size_t size, size_t channel, size_t lanes) {
    vec half[LARGEST][LARGEST], line[LARGEST], result[LARGEST];
    const float *in = t->positions + channel;
    for (size_t y = 0; y < size + 2; y++) {
        FOR_UNROLLED (size_t x = 0; x < size + 2; x++, in += t->stride)
            line[x] = vec_load(in);
        output_rule(size, line, half[y]);
    }
    vec bias = t->bias ? vec_load_some(t->bias + channel, lanes) : vec_of(0);
    for (size_t x = 0; x < t->place.columns.end; x++) {
        FOR_UNROLLED (size_t y = 0; y < size + 2; y++)
            line[y] = half[y][x];
        output_rule(size, line, result);
        size_t at = t->place.corner + x * t->place.pixel_stride + channel;
        FOR_UNROLLED (size_t y = 0; y < size; y++, at += t->place.row_stride) {
            if (y == t->place.rows.end)
                break;
            vec sum = t->addend ? result[y] + bias + vec_load_some(t->addend + at, lanes)
                                : result[y] + bias;
            vec_store_some(t->pixels + at,
                           t->clamp ? vec_clamp(sum, t->clamp->alpha, t->clamp->beta) : sum, lanes);
        }
    }
}

INLINE void transform_outputs(winograd_tile t, size_t size) {
    size_t channel = 0;
    for (; channel + LANES <= t.channels; channel += LANES)
        transform_output(&t, size, channel, LANES);
    if (channel < t.channels)
        transform_output(&t, size, channel, t.channels - channel);
}

static void winograd_output_kernel(const winograd_tile *tile) {
    if (tile->size == 2)
        transform_outputs(*tile, 2);
    else
        transform_outputs(*tile, 4);
}

const winograd_config ISA_SYMBOL(winograd_config) = {winograd_weights_kernel,
                                                     winograd_energies_kernel,
                                                     winograd_input_kernel, winograd_output_kernel};
