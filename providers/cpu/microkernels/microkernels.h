/* The microkernels, float32 unless they say. Each family is one file, compiled once for each
 * instruction set.
 *
 * A kernel takes pointers and strides in elements, cannot fail, and touches nothing outside the
 * elements that it is given. An element's result never depends on how the work was cut up.
 */
#ifndef LINNET_CPU_MICROKERNELS_MICROKERNELS_H
#define LINNET_CPU_MICROKERNELS_MICROKERNELS_H

#include "ops/fused.h"

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

/* Rows in a register tile, for every instruction set. */
enum { TILE_ROWS = 6 };
enum { WIDEST_VECTOR = 16 };
enum { CAST_CHUNK = 512 };
/* A float32 sum of more terms goes in pieces, or its later terms would be rounded away. */
enum { LONGEST_SUM = 2048 };

/* c = clamp(a * b + bias + addend) for one panel of packed weights. */
typedef struct {
    size_t rows, columns, depth;
    const float *a;
    size_t a_stride;
    const float *b; /* depth rows of `columns` padded to whole vectors */
    float *c;
    size_t c_stride;
    const float *bias;       /* may be null */
    const float *addend;     /* may be null or `c`; it has the stride of `c` */
    const activation *clamp; /* may be null */
    const float *upcoming;   /* weights to fetch into the cache meanwhile; never read */
    size_t upcoming_count;
    /* If `tap_count` is not 0, A is that many pieces of `depth`, and `a` is not used. Piece t of
     * row r is at taps[t * a_stride + r] + tap_offset. Those at `zeros` may be skipped. */
    const float *const *taps, *zeros;
    size_t tap_count, tap_offset;
} gemm_strip;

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

/* Dot products of evenly spaced windows with a few filters. Each is `rows` stretches of `length`.
 */
typedef struct {
    size_t pixels, filters, rows, length;
    const float *input, *weights;
    size_t pixel_stride, input_row_stride, filter_stride, weight_row_stride;
    const float *bias, *addend; /* may be null; the addend is laid out like the output */
    float *output;              /* [pixel][filter] */
} dot_strip;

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

typedef enum {
    BINARY_ADD,
    BINARY_SUBTRACT,
    BINARY_MULTIPLY,
    BINARY_DIVIDE,
    BINARY_MAX,
    BINARY_MIN,
    BINARY_PRELU
} binary_kind;

/* Functions of one float that no product absorbs. */
typedef enum {
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_LOG,
    FUNCTION_SOFTPLUS,
    FUNCTION_MISH,
    FUNCTION_SOFTSIGN,
    FUNCTION_ELU, /* x * gain above 0, and (e^(x * rate) - 1) * depth below */
    FUNCTION_THRESHOLD,
    FUNCTION_FLOOR,
    FUNCTION_CEIL,
    FUNCTION_ROUND,
    FUNCTION_SIGN,
    FUNCTION_CUBE,
    FUNCTION_POWER
} function_kind;

typedef struct {
    function_kind kind;
    float gain, rate, depth; /* the threshold and the exponent are `gain` */
} float_function;

/* Over two whole rows of one type: float32, float64, int32, int64 or bool. */
typedef enum {
    TYPED_ADD,
    TYPED_SUBTRACT,
    TYPED_MULTIPLY,
    TYPED_DIVIDE,
    TYPED_MAX,
    TYPED_MIN,
    TYPED_EQUAL,
    TYPED_LESS,
    TYPED_AT_MOST,
    TYPED_AND,
    TYPED_OR,
    TYPED_XOR
} typed_kind;
typedef void typed_loop(void *y, const void *a, const void *b, size_t count);

/* c = a * b for dense matrices of float64, int32 or int64. */
typedef struct {
    linnet_type type;
    size_t rows, columns, depth;
    const void *a, *b;
    void *c;
} typed_product;

/* Evenly spaced boxes of channels-last pixels to sum, or to take the largest of. */
typedef struct {
    const float *first;
    size_t counts[WINDOW_AXES], strides[WINDOW_AXES];
    size_t channels;
    bool largest;
    float scale; /* of a sum */
    size_t count, spacing;
} pixel_box;

typedef struct {
    const float *scale, *bias; /* may be null */
    float epsilon;
    bool centred;
} row_norm;

typedef struct {
    const char *name;
    size_t vector_width, panel_width;
    void (*gemm)(const gemm_strip *strip);
    /* The same where each float of A and B is two of bfloat16. On AVX-512 it needs the BF16 set. */
    void (*gemm_pairs)(const gemm_strip *strip);
    /* Rounds `count` floats into pairs, padded with 0. `y` may be `x`. */
    void (*pair_up)(float *y, const float *x, size_t count);
    /* The same from two rows of whole vectors. A null `second` is zeros. */
    void (*pair_rows)(float *y, const float *first, const float *second, size_t count);
    void (*depthwise)(const depthwise_row *row);
    void (*dots)(const dot_strip *strip);
    /* Nine rows of `count` weights become (size + 2)^2 rows. */
    void (*winograd_weights)(size_t size, float *out, size_t out_stride, const float *in,
                             size_t in_stride, size_t count);
    /* The sum of squares of each 2 x 2 block of an input tile's pixels, by rows. */
    void (*winograd_energies)(const winograd_tile *tile, float *energies);
    void (*winograd_input)(const winograd_tile *tile);
    void (*winograd_output)(const winograd_tile *tile);
    void (*activate)(const activation *a, float *y, const float *x, size_t rows, size_t columns,
                     size_t stride);
    /* A step is 1, or 0 for one number. */
    void (*binary)(binary_kind kind, float *y, const float *a, size_t a_step, const float *b,
                   size_t b_step, size_t count);
    /* The same, for each of the dense rows of `a` and the one row `b`. */
    void (*binary_rows)(binary_kind kind, float *y, const float *a, const float *b, size_t rows,
                        size_t columns);
    /* Adds each of the dense rows of `x`, times the one row of weights, to a row of `y`. */
    void (*add_weighted)(float *y, size_t y_stride, const float *x, const float *weights,
                         size_t rows, size_t columns);
    /* y = 0 where the mask is true, and minus infinity elsewhere. */
    void (*mask_to_bias)(float *y, const uint8_t *mask, size_t count);
    /* y = softmax(x * scale + bias). Returns the largest argument, or NaN if one was NaN. */
    float (*softmax)(float *y, const float *x, float scale, const float *bias, size_t count);
    void (*softmax_columns)(float *y, const float *x, size_t rows, size_t columns, size_t stride);
    void (*normalize)(const row_norm *norm, float *y, const float *x, size_t rows, size_t count);
    float (*sum)(const float *x, size_t count);
    void (*pool)(const pixel_box *box, float *y);
    /* y[j][i] = x[i][j]. `x` need not be aligned. */
    void (*transpose)(float *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                      size_t columns);
    void (*function)(const float_function *f, float *y, const float *x, size_t count);
    /* Null for a pair that has no loop. */
    typed_loop *(*find_loop)(typed_kind kind, linnet_type type);
    /* y = condition ? a : b, for elements of 1, 2, 4 or 8 bytes. */
    void (*select)(size_t size, void *y, const uint8_t *condition, const void *a, const void *b,
                   size_t count);
    /* As convert_elements, for at most CAST_CHUNK. False, with nothing written, if it needs that.
     */
    bool (*cast)(linnet_type to, void *y, linnet_type from, const void *x, size_t count);
    void (*multiply)(const typed_product *p);
    const struct layer_kernels *layers;
    const struct lane_kernels *lanes;
    const struct integer_set *integers;
} kernel_set;

extern const kernel_set portable_kernels, avx2_kernels, avx512_kernels, neon_kernels, wide_kernels;

#endif
