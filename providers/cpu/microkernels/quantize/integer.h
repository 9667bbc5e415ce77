/* The microkernels for quantised values, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_QUANTIZE_INTEGER_H
#define LINNET_CPU_MICROKERNELS_QUANTIZE_INTEGER_H

#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/elementwise/elementwise.h"
#include "ops/quantize/fused.h"

/* ---- Products of integers ---- */

/* A step multiplies four bytes of a row of A by four bytes of each column's weights. Weights have
 * their zero points taken off, so they run from -255 to 255. Every method is exact. */
typedef enum {
    /* Two 16-bit numbers each, which holds any weights. */
    MULTIPLY_WORDS,
    /* The same, in one of VNNI's instructions. */
    MULTIPLY_WORDS_DOT,
    /* Unsigned by signed bytes, summed in pairs in 16 bits. */
    MULTIPLY_BYTES,
    /* The same, summed in 32 bits by VNNI or NEON's dot products. */
    MULTIPLY_BYTES_DOT,
    INTEGER_METHODS
} integer_method;

enum { WIDEST_PANEL = 32 };

/* Four weights of one column that could overflow 16 bits, or the part that no byte holds. */
typedef struct {
    uint32_t weights;
    uint32_t place; /* step * WIDEST_PANEL + column */
} correction;

/* Weights of up to 255 take at most this many corrections. */
enum { MOST_CORRECTIONS_A_STEP = 4, MOST_STEPS = UINT32_MAX / WIDEST_PANEL };

/* The weights of nr columns. */
typedef struct {
    uint32_t *steps;
    correction *corrections;
    size_t correction_count;
} integer_panel;

/* y = (sums + offsets - input_zero_point * totals) * (input_scale * scales) + bias + residual, as
 * far as its type goes. Any of those five arrays may be null. Bytes take their residual by
 * `addition`. */
typedef struct {
    const int32_t *sums;
    size_t rows, columns, sums_stride;
    const int32_t *offsets, *totals;
    const float *scales, *bias;
    const void *residual; /* it has the stride of y */
    linnet_type residual_type;
    const combine_params *addition;
    int32_t input_zero_point;
    float input_scale;
    quantized_range result; /* also int32, or float32 */
    void *y;
    size_t stride;
} requantization;

typedef struct {
    void (*requantize)(const requantization *f);
} requantize_config;

DECLARE_CONFIGS(requantize_config, requantize_config);

static inline const requantize_config *requantize_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, requantize_config);
}

/* Adds A times a panel's steps to `sums`, whose rows are one panel wide. */
typedef struct {
    integer_method method;
    size_t rows, steps;
    const uint8_t *a;
    size_t a_stride; /* bytes */
    const integer_panel *panel;
    int32_t *sums;
    const void *upcoming; /* weights to fetch into the cache meanwhile; never read */
    bool is_fresh;        /* the sums start from 0, and not from what is there. Needs a step */
    const requantization *requantize; /* of these sums, which it may overwrite; may be null */
    bool uses_matrices;               /* MULTIPLY_BYTES_DOT may use Arm's i8mm */
} integer_strip;

/* An integer GEMM microkernel with the layout of its weights. A set's methods all have one nr. */
typedef struct {
    integer_method method;
    linnet_type weight_type; /* int8 or int16. A is unsigned, and as wide */
    size_t mr, nr, kr; /* the rows and columns of a register tile, and the depth of one step */
    void (*multiply)(const integer_strip *strip);
    /* Sets `sums`, which has a spare column, to A times a panel's corrections. Both are transposed:
     * a step of A, or a column of the sums, holds `rows` lanes, which are whole vectors. */
    void (*correct)(integer_method method, const integer_panel *panel, const uint32_t *a,
                    size_t rows, int32_t *sums);
    /* `weights` has `steps * kr` rows of one panel. Guesses the time that it takes, as a
     * share of the time of MULTIPLY_WORDS. */
    float (*guess_time)(integer_method method, const int16_t *weights, size_t steps);
    /* Fills a panel that has its memory, and sets each column's total. */
    void (*pack_panel)(integer_method method, const int16_t *weights, size_t steps,
                       integer_panel *panel, int32_t *totals);
    /* Makes bytes fit for A, adding 128 to signed ones. In place, unless they become words. */
    void (*pack_a)(void *y, const uint8_t *x, size_t count, bool is_signed, bool words);
} integer_gemm_config;

typedef struct {
    integer_gemm_config rows[INTEGER_METHODS];
} integer_gemm_table;

DECLARE_CONFIGS(integer_gemm_table, integer_gemm_table);

/* The caller checks that the processor has the method's instructions. */
static inline const integer_gemm_config *integer_gemm_config_for(instruction_set isa,
                                                                 integer_method method) {
    return &CONFIG_FOR(isa, integer_gemm_table)->rows[method];
}

/* ---- MULTIPLY_BYTES with 16-bit sums over runs of 4, 8 or 16 steps: see gemm_runs.c ---- */

enum { RUN_LENGTHS = 3, SHORTEST_RUN = 4, LONGEST_RUN = 16, LIMITS_A_STEP = RUN_LENGTHS + 1 };

/* How far from its centre A may lie in a step's run, for each pair of bytes, less 2^15.
 * A matrix has a row of them for each length of run, and one for how far from 0 a lone pair may
 * lie once the corrections rejoin their weights. */
typedef struct {
    int16_t pairs[2];
} run_limit;

/* A stray: a run of A that is over its limit, and has to be summed again in 32 bits. */
typedef struct {
    uint32_t row, step;
} stray_run;

/* With more strays than one in this many of the shortest runs, single steps are quicker. */
enum { RUNS_A_STRAY = 16 };

typedef struct {
    size_t length; /* 1 if there are no runs */
    bool rejoins;  /* A is small enough for weights with their corrections put back */
    bool lowers;   /* it is so only without its floors, and that copy is multiplied */
    uint16_t centre;
    /* These rows are as long as A's, in whole cache lines. */
    uint8_t *floors, *lowered;
    size_t lowered_stride;
    stray_run *strays;
    size_t stray_count;
} run_plan;

typedef struct {
    /* Sets the limits of LONGEST_RUN steps from `first` on, from a matrix's packed panels. */
    void (*limit_runs)(run_limit *limits, const integer_panel *panels, size_t count, size_t steps,
                       size_t first, bool rejoins);
    /* Sets the longest runs that suit the strip's A, if any do. It needs SHORTEST_RUN steps.
     * `rejoins` and `lowers` come as whether it may. */
    void (*plan_runs)(const integer_strip *strip, const run_limit *limits, run_plan *plan);
    /* The strip must be requantized. */
    void (*multiply_runs)(const integer_strip *strip, const run_plan *plan);
} integer_runs_config;

DECLARE_CONFIGS(integer_runs_config, integer_runs_config);

static inline const integer_runs_config *integer_runs_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, integer_runs_config);
}

/* ---- Winograd's F(4x4, 3x3) ---- */

/* Transformed bytes fit in words, and a step holds two channels. Sums wrap, and the last transform
 * leaves 26 of their bits. Inputs are taken less CENTRE, so a result is exact if the sizes of its
 * filter's weights add up to less than HEAVIEST_FILTER. */
enum {
    TILE_SIDE = 4,
    TILE_SPAN = TILE_SIDE + 2,
    TILE_POSITIONS = TILE_SPAN * TILE_SPAN,
    TILE_TAPS = 9,
    CENTRE = 128,
    HEAVIEST_FILTER = (1 << 25) / CENTRE
};

/* A panel's filters. A weight is its stored byte plus its column's base. */
typedef struct {
    int32_t totals[WIDEST_PANEL];
    int16_t bases[WIDEST_PANEL][2];
    uint8_t quantized[]; /* [step][tap][column][2] */
} filter_panel;

typedef struct {
    const uint8_t *pixels; /* with at least nr channels */
    tile_place place;
    uint8_t padding;
    bool is_signed;
    uint32_t *positions;
    size_t stride;
} integer_tile;

typedef struct {
    /* `weights` is [tap][channel][column]. Fails if a filter is too heavy. */
    bool (*pack_filters)(filter_panel *panel, const int16_t *weights, size_t channels);
    /* Writes one row of positions, which lie `stride` apart. */
    void (*transform_filters)(const filter_panel *panel, size_t row, size_t steps, uint32_t *out,
                              size_t stride);
    void (*transform_input)(const integer_tile *tile);
    /* From a panel's sums at each position, to a square of pixels that are one panel wide. */
    void (*transform_sums)(int32_t *pixels, size_t row_stride, const int32_t *positions,
                           size_t stride);
} integer_winograd_config;

DECLARE_CONFIGS(integer_winograd_config, integer_winograd_config);

static inline const integer_winograd_config *integer_winograd_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, integer_winograd_config);
}

/* ---- Depthwise convolution ---- */

enum { WINDOWS_AT_ONCE = 8, WIDEST_WINDOW = 7 };

/* Windows that lie side by side. A line is a row of the kernel if it `shares_loads`, and else one
 * tap, with a width and stride of 1. */
typedef struct {
    size_t lines, width, stride;
    size_t channels; /* with fewer than a vector, each array needs room for one past its end */
    bool is_signed;
    const uint8_t **pixels; /* [line][line_length] */
    const float *weights;   /* [line][width][channel] */
    int32_t *sums;          /* [window][channel] */
} integer_windows;

static inline bool shares_loads(size_t width, size_t stride) {
    return stride == 1 ? width % 2 && width <= WIDEST_WINDOW
                       : stride == 2 && (width == 3 || width == 5);
}

static inline size_t line_length(size_t width, size_t stride) {
    return (WINDOWS_AT_ONCE - 1) * stride + width;
}

typedef struct {
    size_t channel_tile; /* the channels in one vector */
    void (*sum_windows)(const integer_windows *windows);
} integer_depthwise_config;

DECLARE_CONFIGS(integer_depthwise_config, integer_depthwise_config);

static inline const integer_depthwise_config *integer_depthwise_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, integer_depthwise_config);
}

/* ---- Products of floats and weights that are quantised in blocks ---- */

/* A panel is a row of blocks. Each has a scale for each column, then a zero point for each if they
 * vary, and then rows of a 32-bit word for each column. Byte i of a word holds weight i, and for 4
 * bits weight i + 4 above it. */
typedef struct {
    size_t bits;          /* 4 or 8 */
    size_t depth, blocks; /* a block's depth is a multiple of 16 */
    bool has_zero_points;
    float zero_point;              /* if they do not vary */
    const float *levels;           /* what the 16 codes stand for; null if they are integers */
    bool has_half_scales;          /* float16 holds them all exactly */
    bool uses_dots, uses_matrices; /* for rounded rows: as MULTIPLY_BYTES_DOT, and Arm's i8mm */
    bool uses_words;               /* or else as MULTIPLY_WORDS */
} block_layout;

/* The 32-bit words of a block that is `width` columns wide: its scales, all before its weights, and
 * all. */
static inline size_t scale_words(const block_layout *l, size_t width) {
    return width >> l->has_half_scales;
}
static inline size_t head_words(const block_layout *l, size_t width) {
    return scale_words(l, width) + l->has_zero_points * width;
}
static inline size_t block_words(const block_layout *l, size_t width) {
    return head_words(l, width) + l->depth * l->bits / 32 * width;
}

/* The bytes of each number in a rounded row. */
static inline size_t rounded_size(const block_layout *l) {
    return l->uses_words ? 2 : 1;
}

/* Of one block of one row of A. The scale is for rows rounded to bytes. */
typedef struct {
    float sum, scale;
} block_summary;

/* y = A times one panel + bias + residual, for rows from `prepare_rows`. */
typedef struct {
    const block_layout *layout;
    bool rounded;
    size_t rows, columns;
    const void *a;
    const block_summary *summaries;
    const uint32_t *panel;
    const float *bias, *residual; /* may be null; the residual has the stride of y */
    float *y;
    size_t stride;
} block_strip;

typedef struct {
    size_t mr,
        nr; /* mr is a multiple of the rows of every register tile, and nr is their columns */
    /* Writes rows of `count` floats, padded to whole blocks, as floats or rounded to bytes. Rows
     * may be interleaved, so a strip must start a multiple of mr after them, and end there or with
     * them. */
    void (*prepare_rows)(const block_layout *l, bool rounded, void *y, block_summary *summaries,
                         const float *x, size_t count, size_t rows);
    void (*multiply_blocks)(const block_strip *strip);
    /* The first `width` columns of some blocks, as rows of that many floats: whole vectors. */
    void (*expand_blocks)(const block_layout *l, float *y, size_t width, const uint32_t *first,
                          size_t blocks);
    size_t dot_bits; /* of the widest weights for which dot products of bytes beat words */
} block_gemm_config;

DECLARE_CONFIGS(block_gemm_config, block_gemm_config);

static inline const block_gemm_config *block_gemm_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, block_gemm_config);
}

/* ---- Element by element ---- */

/* Quantised values here are integers of 8 or 16 bits. */
typedef struct {
    const void *data;
    linnet_type type;
    quantization q;
    size_t step; /* 1, or 0 for one number */
} quantized_operand;

typedef struct {
    void (*quantize)(void *y, const quantized_range *to, float scale, const float *x, size_t count);
    void (*dequantize)(float *y, const quantized_operand *x, size_t count);
    /* Widens `limits` to hold all of x but NaN. */
    void (*extend_limits)(float limits[2], const float *x, size_t count);
    instruction_set isa;
} quantize_config;

DECLARE_CONFIGS(quantize_config, quantize_config);

static inline const quantize_config *quantize_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, quantize_config);
}

typedef struct {
    /* Adds, subtracts or multiplies bytes. */
    void (*combine)(binary_kind kind, uint8_t *y, const quantized_range *to, float scale,
                    const quantized_operand operands[2], size_t count);
    void (*look_up)(const lookup_params *p, uint8_t *y, const uint8_t *x, size_t count);
    /* y = the larger of y and x, for bytes. */
    void (*keep_larger)(uint8_t *y, const uint8_t *x, size_t count, bool is_signed);
} byte_elementwise_config;

DECLARE_CONFIGS(byte_elementwise_config, byte_elementwise_config);

static inline const byte_elementwise_config *byte_elementwise_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, byte_elementwise_config);
}

#endif
