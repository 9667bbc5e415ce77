/* The transforms of Winograd's F(4, 3), F(4, 4) and F(4, 5). The input's rule for a point is the
 * polynomial that vanishes at the other finite points, with pixel i in place of the i-th power.
 * Points come in pairs, so the even and the odd powers are summed once for both. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/vector.h"

enum { MOST_POINTS = 8, MOST_PAIRS = 3 };

/* The product of x^2 - a^2 over the pairs a other than `skipped`, on every second pixel. */
INLINE vec vanishing(size_t taps, size_t skipped, const vec *d) {
    float factors[MOST_PAIRS + 1] = {1};
    size_t degree = 0;
    FOR_UNROLLED (size_t pair = 0; pair < point_pairs(taps); pair++) {
        float square = paired_point(taps, pair) * paired_point(taps, pair);
        if (pair == skipped)
            continue;
        degree++;
        FOR_UNROLLED (size_t k = MOST_PAIRS; k; k--)
            factors[k] -= square * factors[k - 1];
    }
    vec sum = d[2 * degree];
    FOR_UNROLLED (size_t k = 1; k <= degree; k++)
        sum = vec_fma(vec_of(factors[k]), d[2 * (degree - k)], sum);
    return sum;
}

INLINE void transform_pixels(const winograd_line *l, size_t taps, const vec *d, float *out,
                             size_t lanes) {
    vec_store_some(out, vanishing(taps, MOST_PAIRS, d), lanes);
    FOR_UNROLLED (size_t pair = 0; pair < point_pairs(taps); pair++) {
        vec odd = vanishing(taps, pair, d + 1), even = vanishing(taps, pair, d + 2);
        float a = paired_point(taps, pair);
        vec_store_some(out + (2 * pair + 1) * l->point_stride, vec_fma(vec_of(a), odd, even),
                       lanes);
        vec_store_some(out + (2 * pair + 2) * l->point_stride, vec_fma(vec_of(-a), odd, even),
                       lanes);
    }
    if (taps % 2)
        vec_store_some(out + (taps + 2) * l->point_stride, vanishing(taps, MOST_PAIRS, d + 1),
                       lanes);
}

INLINE void transform_input(const winograd_line *l, size_t taps, size_t tile, size_t channel,
                            size_t lanes, bool whole, vec *squares) {
    vec d[MOST_POINTS];
    FOR_UNROLLED (size_t i = 0; i < taps + 3; i++) {
        size_t pixel = tile * LINE_TILE + i;
        d[i] =
            whole || (pixel >= l->inside.begin && pixel < l->inside.end)
                ? vec_load_some(l->pixels + (l->start + pixel * l->pixel_stride + channel), lanes)
                : vec_of(0);
    }
    FOR_UNROLLED (size_t i = 0; i < LINE_TILE; i++)
        vec_accumulate(&squares[i], d[i], d[i]);
    transform_pixels(l, taps, d, l->points + tile * l->tile_stride + channel, lanes);
}

INLINE void transform_inputs(winograd_line l, size_t taps, float *energies) {
    for (size_t tile = 0; tile < l.tiles; tile++) {
        vec squares[LINE_TILE] = {vec_of(0), vec_of(0), vec_of(0), vec_of(0)};
        size_t first = tile * LINE_TILE, channel = 0;
        if (first >= l.inside.begin && first + taps + 3 <= l.inside.end)
            for (; channel + LANES <= l.channels; channel += LANES)
                transform_input(&l, taps, tile, channel, LANES, true, squares);
        for (; channel < l.channels; channel += LANES)
            transform_input(&l, taps, tile, channel, min_size(LANES, l.channels - channel), false,
                            squares);
        FOR_UNROLLED (size_t i = 0; i < LINE_TILE; i++)
            energies[first + i] = vec_total(squares[i]);
    }
}

static void winograd_line_input_kernel(const winograd_line *line, float *energies) {
    if (line->taps == 3)
        transform_inputs(*line, 3, energies);
    else if (line->taps == 4)
        transform_inputs(*line, 4, energies);
    else
        transform_inputs(*line, 5, energies);
}

INLINE void transform_output(const winograd_line *l, size_t taps, size_t tile, size_t channel,
                             size_t lanes, size_t count) {
    const float *in = l->points + tile * l->tile_stride + channel;
    vec y[LINE_TILE] = {vec_load(in), vec_of(0), vec_of(0),
                        taps % 2 ? vec_load(in + (taps + 2) * l->point_stride) : vec_of(0)};
    FOR_UNROLLED (size_t pair = 0; pair < point_pairs(taps); pair++) {
        vec plus = vec_load(in + (2 * pair + 1) * l->point_stride),
            minus = vec_load(in + (2 * pair + 2) * l->point_stride);
        float power = 1;
        FOR_UNROLLED (size_t i = 0; i < LINE_TILE; i++, power *= paired_point(taps, pair))
            y[i] = vec_fma(vec_of(power), i % 2 ? plus - minus : plus + minus, y[i]);
    }
    vec bias = l->bias ? vec_load_some(l->bias + channel, lanes) : vec_of(0);
    size_t at = l->start + tile * LINE_TILE * l->pixel_stride + channel;
    FOR_UNROLLED (size_t i = 0; i < LINE_TILE; i++, at += l->pixel_stride) {
        if (i == count)
            break;
        vec sum = l->addend ? y[i] + bias + vec_load_some(l->addend + at, lanes) : y[i] + bias;
        vec_store_some(l->pixels + at,
                       l->clamp ? vec_clamp(sum, l->clamp->alpha, l->clamp->beta) : sum, lanes);
    }
}

INLINE void transform_outputs(winograd_line l, size_t taps) {
    for (size_t tile = 0; tile < l.tiles; tile++) {
        size_t count = l.inside.end - tile * LINE_TILE, channel = 0;
        if (count >= LINE_TILE)
            for (; channel + LANES <= l.channels; channel += LANES)
                transform_output(&l, taps, tile, channel, LANES, LINE_TILE);
        for (; channel < l.channels; channel += LANES)
            transform_output(&l, taps, tile, channel, min_size(LANES, l.channels - channel), count);
    }
}

static void winograd_line_output_kernel(const winograd_line *line) {
    if (line->taps == 3)
        transform_outputs(*line, 3);
    else if (line->taps == 4)
        transform_outputs(*line, 4);
    else
        transform_outputs(*line, 5);
}

static void winograd_line_weights_kernel(float *out, const float *in, const float *factors,
                                         size_t taps, size_t count) {
    for (size_t at = 0; at < count; at += LANES) {
        vec sum = vec_of(0);
        for (size_t tap = 0; tap < taps; tap++)
            sum = vec_fma(vec_of(factors[tap]), vec_load(in + tap * count + at), sum);
        vec_store(out + at, sum);
    }
}

const winograd_line_config ISA_SYMBOL(winograd_line_config) = {
    winograd_line_weights_kernel, winograd_line_input_kernel, winograd_line_output_kernel};
