/* The transforms of Winograd's F(4x4, 3x3) in whole numbers, at 0, +-1 and +-2. Each is a rule
 * applied along both axes. The usual fractions are left out of the filters' rule, and the sums'
 * rule gives multiples of the results. Inputs grow to 100 * 128, and weights to 49 * 255. */
#include "cpu/microkernels/quantize/integer_vector.h"

enum { WORDS = 2 * LANES, STEP_BYTES = TILE_TAPS * PANEL * 2 };

/* ---- Filters ---- */

/* Adds up the columns, and finds their bases. */
static bool survey_filters(filter_panel *panel, const int16_t *weights, size_t rows) {
    int32_t totals[PANEL] = {0}, sizes[PANEL] = {0};
    int16_t least[PANEL] = {0};
    for (const int16_t *w = weights; w < weights + rows * PANEL; w += PANEL)
        for (size_t i = 0; i < PANEL; i++) {
            totals[i] += w[i];
            sizes[i] += w[i] < 0 ? -w[i] : w[i];
            least[i] = (int16_t)(w[i] < least[i] ? w[i] : least[i]);
        }
    bool is_light = true;
    for (size_t i = 0; i < PANEL; i++) {
        panel->totals[i] = totals[i];
        panel->bases[i][0] = panel->bases[i][1] = least[i];
        is_light &= sizes[i] < HEAVIEST_FILTER;
    }
    return is_light;
}

static bool pack_filters_kernel(filter_panel *panel, const int16_t *weights, size_t channels) {
    static const int16_t none[PANEL];
    if (!survey_filters(panel, weights, TILE_TAPS * channels))
        return false;
    uint8_t *restrict out = panel->quantized;
    for (size_t channel = 0; channel < channels; channel += 2)
        for (size_t tap = 0; tap < TILE_TAPS; tap++, out += (size_t)2 * PANEL) {
            const int16_t *first = weights + (tap * channels + channel) * PANEL,
                          *second = channel + 1 < channels ? first + PANEL : none;
            for (size_t i = 0; i < PANEL; i++) {
                out[2 * i] = (uint8_t)(first[i] - panel->bases[i][0]);
                out[2 * i + 1] = (uint8_t)(second[i] - panel->bases[i][1]);
            }
        }
    return true;
}

INLINE word_vec filter_rule(size_t position, const word_vec *g) {
    if (position == 0 || position == TILE_SPAN - 1)
        return g[position ? 2 : 0];
    word_vec even = position < 3 ? g[0] + g[2] : g[0] + (g[2] << 2),
             odd = position < 3 ? g[1] : g[1] + g[1];
    return position % 2 ? even + odd : even - odd;
}

INLINE void transform_filter_row(const filter_panel *panel, size_t row, size_t steps, uint32_t *out,
                                 size_t stride) {
    word_vec bases[PANEL_VECTORS], column[3], line[3];
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        column[0] = column[1] = column[2] = (word_vec)ivec_load(panel->bases[v * LANES]);
        bases[v] = filter_rule(row, column);
    }
    const uint8_t *quantized = panel->quantized;
    for (size_t step = 0; step < steps; step++, quantized += STEP_BYTES, out += PANEL)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
            FOR_UNROLLED (size_t x = 0; x < 3; x++) {
                FOR_UNROLLED (size_t y = 0; y < 3; y++)
                    column[y] = load_words(quantized + ((y * 3 + x) * PANEL_VECTORS + v) * WORDS);
                line[x] = filter_rule(row, column) + bases[v];
            }
            FOR_UNROLLED (size_t x = 0; x < TILE_SPAN; x++)
                ivec_store(out + x * stride + v * LANES, (ivec)filter_rule(x, line));
        }
}

static void transform_filters_kernel(const filter_panel *panel, size_t row, size_t steps,
                                     uint32_t *out, size_t stride) {
    FOR_UNROLLED (size_t constant = 0; constant < TILE_SPAN; constant++)
        if (row == constant)
            transform_filter_row(panel, constant, steps, out, stride);
}

/* ---- Inputs ---- */

INLINE void input_rule(const word_vec *d, word_vec *v) {
    word_vec even_near = d[4] - (d[2] << 2), odd_near = d[3] - (d[1] << 2);
    word_vec even_far = d[4] - d[2], odd_far = d[3] - d[1];
    v[0] = ((d[0] - d[2]) << 2) + even_far;
    v[1] = even_near + odd_near;
    v[2] = even_near - odd_near;
    v[3] = even_far + (odd_far + odd_far);
    v[4] = even_far - (odd_far + odd_far);
    v[5] = d[5] - d[3] - (odd_far << 2);
}

INLINE void transform_channels(const integer_tile *t, size_t channel, bool whole) {
    const tile_place *p = &t->place;
    const uint16_t flip = t->is_signed ? 0x80 : 0;
    word_vec half[TILE_SPAN][TILE_SPAN], line[TILE_SPAN], result[TILE_SPAN];
    FOR_UNROLLED (size_t x = 0; x < TILE_SPAN; x++) {
        size_t at = p->corner + x * p->pixel_stride + channel;
        FOR_UNROLLED (size_t y = 0; y < TILE_SPAN; y++, at += p->row_stride)
            line[y] = whole || has_pixel(p, y, x) ? load_words(t->pixels + at) ^ flip
                                                  : (uint16_t)t->padding + (word_vec){0};
        input_rule(line, half[x]);
    }
    char *out = (char *)t->positions + channel * sizeof(int16_t);
    FOR_UNROLLED (size_t y = 0; y < TILE_SPAN; y++) {
        FOR_UNROLLED (size_t x = 0; x < TILE_SPAN; x++)
            line[x] = half[x][y];
        input_rule(line, result);
        /* No other position changes when all pixels do by the same amount. */
        if (y == 1)
            result[1] -= TILE_POSITIONS * CENTRE;
        FOR_UNROLLED (size_t x = 0; x < TILE_SPAN; x++, out += t->stride * sizeof(uint32_t))
            ivec_store(out, (ivec)result[x]);
    }
}

static void transform_input_kernel(const integer_tile *tile) {
    const integer_tile t = *tile;
    /* The last vector may overlap the one before. */
    for (size_t last = t.place.pixel_stride - WORDS, at = 0; at < last + WORDS; at += WORDS) {
        if (is_all_inside(&t.place, TILE_SPAN))
            transform_channels(&t, min_size(at, last), true);
        else
            transform_channels(&t, min_size(at, last), false);
    }
}

/* ---- Sums ---- */

/* Result i is three times too large, and shifted left by shifts[i]. */
static const unsigned shifts[TILE_SIDE] = {3, 2, 1, 1};

INLINE void output_rule(const ivec *m, ivec *y) {
    ivec sum_near = m[1] + m[2], difference_near = m[1] - m[2];
    ivec sum_far = m[3] + m[4], difference_far = m[3] - m[4];
    y[0] = m[0] * 6 + sum_far - (sum_near << 2);
    y[1] = difference_far - difference_near - difference_near;
    y[2] = sum_far - sum_near;
    y[3] = m[5] * 6 + (difference_far + difference_far - difference_near);
}

/* Times 9 this is 1, in 32 bits. */
#define NINTH 0x38e38e39u

static void transform_sums_kernel(int32_t *pixels, size_t row_stride, const int32_t *positions,
                                  size_t stride) {
    const unsigned lost = 2 * shifts[0];
    for (size_t column = 0; column < PANEL; column += LANES) {
        ivec half[TILE_SPAN][TILE_SIDE], line[TILE_SPAN], result[TILE_SIDE];
        const int32_t *in = positions + column;
        FOR_UNROLLED (size_t y = 0; y < TILE_SPAN; y++) {
            FOR_UNROLLED (size_t x = 0; x < TILE_SPAN; x++, in += stride)
                line[x] = ivec_load(in);
            output_rule(line, half[y]);
        }
        FOR_UNROLLED (size_t x = 0; x < TILE_SIDE; x++) {
            FOR_UNROLLED (size_t y = 0; y < TILE_SPAN; y++)
                line[y] = half[y][x];
            output_rule(line, result);
            FOR_UNROLLED (size_t y = 0; y < TILE_SIDE; y++) {
                ivec shifted = result[y] * (NINTH << (lost - shifts[x] - shifts[y]));
                ivec_store(pixels + y * row_stride + x * PANEL + column,
                           (ivec)((signed_vec)shifted >> (int)lost));
            }
        }
    }
}

const integer_winograd_config ISA_SYMBOL(integer_winograd_config) = {
    pack_filters_kernel, transform_filters_kernel, transform_input_kernel, transform_sums_kernel};
