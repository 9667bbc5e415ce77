/* The microkernels of convolutions other than the GEMM, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_CONV_CONV_H
#define LINNET_CPU_MICROKERNELS_CONV_CONV_H

#include "cpu/microkernels/microkernels.h"

/* One output row of a channels-last depthwise convolution. */
typedef struct {
    const float *input; /* the first kernel row that is inside the image, at column 0 */
    size_t input_row_stride, channels;
    const window_axis *axis; /* the width */
    size_t kernel_rows;
    const float *weights; /* [kernel row][kernel column][channel], from that same row */
    const float *bias;
    const float *addend; /* may be null */
    const activation *clamp;
    float *output;
    /* If groups of several channels mix, weights are [vector][kernel row][member][kernel column]
     * [lane], and the last vector ends at the last channel. */
    size_t members, vector_stride;
    size_t span; /* the channels of the whole groups that one vector holds */
} depthwise_row;

/* A group that fills a whole vector needs this many kernel columns, undilated, at stride 1 or 2. */
enum { MIXING_COLUMNS = 3 };

typedef struct {
    size_t channel_tile; /* the channels in one vector */
    void (*convolve)(const depthwise_row *row);
} depthwise_config;

DECLARE_CONFIGS(depthwise_config, depthwise_config);

static inline const depthwise_config *depthwise_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, depthwise_config);
}

/* For rows with more than one member in each group, which the config above does not take. */
DECLARE_CONFIGS(depthwise_config, narrow_groups_config);

static inline const depthwise_config *narrow_groups_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, narrow_groups_config);
}

/* Dot products of evenly spaced windows with a few filters. Each is `rows` stretches of `length`.
 */
typedef struct {
    size_t pixels, filters, rows, length;
    const float *input, *weights;
    size_t pixel_stride, input_row_stride, filter_stride, weight_row_stride;
    const float *bias, *addend; /* may be null; the addend is laid out like the output */
    float *output;              /* [pixel][filter] */
} dot_strip;

typedef struct {
    size_t kr; /* how much of a stretch one step takes */
    void (*convolve)(const dot_strip *strip);
} dots_config;

DECLARE_CONFIGS(dots_config, dots_config);

static inline const dots_config *dots_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, dots_config);
}

/* output[filter * plane + pixel] is the bias plus the sum of input[pixel + offsets[k]] times
 * weights[k * filters + filter]. */
typedef struct {
    size_t pixels, filters, depth;
    const float *input;
    const uint32_t *offsets;
    const float *weights, *bias; /* the bias may be null */
    float *output;
    size_t plane;
} planar_strip;

typedef struct {
    size_t lanes;
    size_t pixel_tile; /* a strip's pixels are rounded up to a multiple of this */
    void (*convolve)(const planar_strip *strip);
} planar_config;

DECLARE_CONFIGS(planar_config, planar_config);

static inline const planar_config *planar_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, planar_config);
}

/* A square of pixels in channels-last images. */
typedef struct {
    size_t corner; /* its offset; it wraps if that is before the image */
    size_t row_stride, pixel_stride;
    range rows, columns; /* the part of it that is inside the image */
} tile_place;

static inline bool has_pixel(const tile_place *p, size_t y, size_t x) {
    return y - p->rows.begin < p->rows.end - p->rows.begin &&
           x - p->columns.begin < p->columns.end - p->columns.begin;
}

static inline bool is_all_inside(const tile_place *p, size_t side) {
    return p->rows.end - p->rows.begin == side && p->columns.end - p->columns.begin == side;
}

/* Winograd's F(m x m, 3 x 3) works on squares of m + 2, whose positions lie `stride` apart and
 * have their channels padded to whole vectors. */
typedef struct {
    size_t size; /* m: 2 or 4 */
    float *positions;
    size_t stride, channels;
    float *pixels;
    tile_place place;
    const float *bias, *addend; /* for the output; may be null */
    const activation *clamp;
} winograd_tile;

/* Weights of [channel][tap][width], and room for one row of their positions. The width is whole
 * vectors. */
typedef struct {
    size_t size, channels, width;
    const float *taps;
    float *positions;
    size_t stride;
} winograd_weights;

typedef struct {
    void (*transform_weights)(const winograd_weights *weights, size_t row);
    /* The sum of squares of each 2 x 2 block of an input tile's pixels, by rows. */
    void (*energies)(const winograd_tile *tile, float *energies);
    void (*transform_input)(const winograd_tile *tile);
    void (*transform_output)(const winograd_tile *tile);
} winograd_config;

DECLARE_CONFIGS(winograd_config, winograd_config);

static inline const winograd_config *winograd_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, winograd_config);
}

/* Winograd's F(4, r) along a line of pixels, for r of 3 to 5, interpolates at r + 3 points: 0, then
 * each of these and its negative, and then infinity if one more is needed. */
enum { LINE_TILE = 4 };

static inline size_t point_pairs(size_t taps) {
    return taps == 3 ? 2 : 3;
}

static inline float paired_point(size_t taps, size_t pair) {
    static const float few[] = {0.625f, 1.5f}, many[] = {1, 0.5f, 2};
    return taps == 3 ? few[pair] : many[pair];
}

/* Consecutive tiles of a line. Pixel i is at `pixels + start + i * pixel_stride` if it is
 * `inside`, and point p of tile t is at `points + p * point_stride + t * tile_stride`. */
typedef struct {
    size_t taps, tiles, channels;
    float *points;
    size_t point_stride, tile_stride;
    float *pixels;
    size_t start, pixel_stride; /* `start` wraps if the first pixel is padding */
    range inside;
    const float *bias, *addend; /* for the output; may be null */
    const activation *clamp;
} winograd_line;

typedef struct {
    /* The sum of `taps` rows of `count` weights, each times its factor. */
    void (*combine_weights)(float *out, const float *in, const float *factors, size_t taps,
                            size_t count);
    /* Also gives the sum of squares of each tile's first LINE_TILE pixels. */
    void (*transform_input)(const winograd_line *line, float *energies);
    void (*transform_output)(const winograd_line *line);
} winograd_line_config;

DECLARE_CONFIGS(winograd_line_config, winograd_line_config);

static inline const winograd_line_config *winograd_line_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, winograd_line_config);
}

typedef struct {
    /* Adds each of the dense rows of `x`, times the one row of weights, to a row of `y`. */
    void (*add_weighted)(float *y, size_t y_stride, const float *x, const float *weights,
                         size_t rows, size_t columns);
    /* Adds rows of a few vectors at most, which do not overlap. */
    void (*add_short)(float *y, size_t y_stride, const float *x, size_t x_stride, size_t rows,
                      size_t columns);
} conv_transpose_config;

DECLARE_CONFIGS(conv_transpose_config, conv_transpose_config);

static inline const conv_transpose_config *conv_transpose_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, conv_transpose_config);
}

#endif
