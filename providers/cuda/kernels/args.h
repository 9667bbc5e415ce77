/* The kernels and their arguments, shared by the provider (C) and the device code (C++).
 *
 * Each kernel takes one struct and a one-dimensional grid. A tensor starts at a multiple of 16
 * bytes and has fewer than 2^31 elements. A name that ends in 4 takes four adjacent elements to a
 * thread, and its `count` is of threads. */
#ifndef LINNET_CUDA_KERNELS_ARGS_H
#define LINNET_CUDA_KERNELS_ARGS_H

#include <linnet/linnet.h>

#define FOR_EACH_KERNEL(X)                                                                         \
    X(real_chain, chain_args)                                                                      \
    X(real_chain4, chain_args)                                                                     \
    X(integer_chain, chain_args)                                                                   \
    X(finish, finish_args)                                                                         \
    X(finish4, finish_args)                                                                        \
    X(copy, copy_args)                                                                             \
    X(transpose, transpose_args)                                                                   \
    X(sample, sample_args)                                                                         \
    X(triangle, triangle_args)                                                                     \
    X(count_up, count_args)                                                                        \
    X(gather, gather_args)                                                                         \
    X(normalize, normalize_args)                                                                   \
    X(normalize4, normalize_args)                                                                  \
    X(normalize_short, normalize_args)                                                             \
    X(softmax_rows, lane_args)                                                                     \
    X(softmax_columns, lane_args)                                                                  \
    X(find_extreme, lane_args)                                                                     \
    X(running_sum, lane_args)                                                                      \
    X(reduce_reals, reduce_args)                                                                   \
    X(reduce_integers, reduce_args)                                                                \
    X(pool, window_args)                                                                           \
    X(pool4, window_args)                                                                          \
    X(depthwise, window_args)                                                                      \
    X(depthwise4, window_args)                                                                     \
    X(convolve, window_args)                                                                       \
    X(spread, window_args)                                                                         \
    X(depthwise_strip, window_args)                                                                \
    X(arrange, arrange_args)                                                                       \
    X(dequantize, blocks_args)                                                                     \
    X(gemv, blocks_args)                                                                           \
    X(gemv_rows, blocks_args)                                                                      \
    X(top_k, top_k_args)                                                                           \
    X(recur, recurrent_args)                                                                       \
    X(place_heads, place_args)                                                                     \
    X(padding_mask, padding_args)                                                                  \
    X(align_channels, align_args)                                                                  \
    X(attend, attention_args)                                                                      \
    FOR_EACH_FORMAT(ATTENTION_NAMES, X)                                                            \
    FOR_EACH_FORMAT(GEMM_NAMES, X)

/* The kernels from here on use tensor cores and dynamic shared memory. */
#define FOR_EACH_FORMAT(F, X) F(X, float) F(X, tf32) F(X, half) F(X, bfloat)
#define FOR_EACH_HEAD_WIDTH(F, X, format) F(X, format, 32) F(X, format, 64) F(X, format, 128)
/* The parameters of `gemm` in gemm.cuh. */
#define FOR_EACH_GEMM_TILE(F, X, format)                                                           \
    F(X, format, 32, 32, 1, 1, 16, 6)                                                              \
    F(X, format, 64, 32, 2, 1, 16, 4)                                                              \
    F(X, format, 64, 64, 2, 2, 8, 4)                                                               \
    F(X, format, 128, 32, 8, 1, 8, 3)                                                              \
    F(X, format, 128, 64, 4, 2, 8, 3)                                                              \
    F(X, format, 128, 128, 2, 4, 8, 3)

#define ATTENTION_NAME(X, format, width) X(attend_##format##_##width, attention_args)
#define ATTENTION_NAMES(X, format) FOR_EACH_HEAD_WIDTH(ATTENTION_NAME, X, format)
#define GEMM_NAME(X, format, rows, columns, ...) X(gemm_##format##_##rows##x##columns, gemm_args)
#define GEMM_NAMES(X, format) FOR_EACH_GEMM_TILE(GEMM_NAME, X, format)
#define FORMAT_NAME(unused, format) FORMAT_##format,

typedef enum { FOR_EACH_FORMAT(FORMAT_NAME, ) } mma_format;

/* Every GPU with those tensor cores gives a block this much. A piece is what a thread copies. */
enum { MOST_SHARED_BYTES = 96 << 10, PIECE_BYTES = 16 };
enum { WARP = 32, BLOCK_THREADS = 256, BOX_RANK = 8, TENSOR_ALIGNMENT = 16 };

/* Divides numbers below 2^31 with a product and a shift. */
typedef struct {
    uint32_t size, multiplier, shift;
} divisor;

/* A shape, innermost axis first. Strides that go with it are in the same order. */
typedef struct {
    int rank;
    divisor sizes[BOX_RANK];
} box;

/* What a kernel found wrong with its data, in host memory. */
typedef struct {
    int64_t index, size; /* the size is negative for a division by zero */
    uint32_t step;       /* counted from 1; 0 while all is well */
} fault;

typedef struct {
    fault *record;
    uint32_t step;
} fault_site;

/* ---- Element-wise ---- */

typedef enum {
    DO_COPY,
    /* Activations */
    DO_CLAMP,
    DO_LEAKY_RELU,
    DO_HARD_SIGMOID,
    DO_HARD_SWISH,
    DO_SIGMOID,
    DO_SWISH,
    DO_TANH,
    DO_GELU,
    DO_GELU_TANH,
    DO_ERF,
    DO_EXP,
    DO_SQRT,
    DO_RECIPROCAL,
    DO_ABS,
    DO_NEGATE,
    /* Arithmetic and logic */
    DO_ADD,
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_DIVIDE,
    DO_SCALE,
    DO_MIN,
    DO_MAX,
    DO_RAISE_TO, /* unlike those two, these pass over a limit that is NaN */
    DO_LOWER_TO,
    DO_EQUAL,
    DO_LESS,
    DO_GREATER,
    DO_AT_MOST,
    DO_AT_LEAST,
    DO_NONZERO,
    DO_NOT,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_WHERE,
    DO_PRELU,
    DO_TO_HALF,
    DO_TO_BFLOAT,
    /* Rare */
    DO_MODULO,
    DO_REMAINDER,
    DO_POWER,
    DO_LOG,
    DO_SIN,
    DO_COS,
    DO_FLOOR,
    DO_CEIL,
    DO_ROUND,
    DO_SIGN,
    DO_ELU,
    DO_SOFTPLUS,
    DO_MISH,
    DO_IS_NAN
} operation;

enum { CHAIN_OPERANDS = 8, CHAIN_LINKS = 16, LATEST_RESULT = -1 };

typedef struct {
    uint8_t operation;
    int8_t from[3]; /* an operand, or LATEST_RESULT */
    float alpha, beta;
} chain_link;

typedef struct {
    const void *data;
    int type, is_dense; /* a dense one has the result's shape */
    int32_t strides[BOX_RANK];
} chain_operand;

typedef struct {
    void *y;
    int type, link_count;
    uint32_t count;
    box shape;
    chain_link links[CHAIN_LINKS];
    chain_operand operands[CHAIN_OPERANDS];
    fault_site site;
} chain_args;

/* activation(x * scale + bias + residual), with a scale and a bias for each channel. */
typedef struct {
    const void *scale, *bias, *residual; /* each may be null */
    chain_link activation;
} epilogue;

typedef struct {
    void *y;
    int type, from_zero; /* otherwise it starts from what y holds */
    uint32_t count;
    divisor channels;
    epilogue then;
} finish_args;

/* ---- Moving. A unit is 1, 2, 4, 8 or 16 bytes, and sizes and strides count units. ---- */

typedef struct {
    void *to;
    const void *from; /* null to write `filler` */
    uint64_t filler;
    uint32_t unit, count;
    box shape;
    int32_t to_strides[BOX_RANK], from_strides[BOX_RANK];
} copy_args;

enum { TILE = 32 };

/* Matrices of [rows, columns] become [columns, rows]. A block takes one tile. Units are up to 8. */
typedef struct {
    void *to;
    const void *from;
    uint32_t unit, rows, columns;
} transpose_args;

/* An output position shows `index`, blended with the next by `fraction`; the filler if negative. */
typedef struct {
    int32_t index;
    float fraction;
} sample_tap;

typedef struct {
    void *y;
    const void *x;
    uint64_t filler;
    int type;
    uint32_t unit, count;
    uint32_t blended; /* bits of the axes that have fractions */
    box shape;
    int32_t strides[BOX_RANK];
    const sample_tap *taps[BOX_RANK]; /* null for an axis that stays as it is */
} sample_args;

typedef struct {
    void *y;
    const void *x;
    uint32_t unit, count, upper;
    divisor rows, columns;
    int64_t diagonal;
} triangle_args;

typedef struct {
    void *y;
    int type;
    uint32_t count;
    double real_start, real_step;
    int64_t start, step;
} count_args;

/* Moves each unit of the dense `items` from or to its place in `data`. Its position in `shape`
 * gives a start in both `data` and `indices`, and `depth` indices from there add to the first. */
typedef struct {
    void *items, *data;
    const void *indices;
    int index_type, depth, scatters;
    uint32_t unit, count;
    box shape;
    int32_t data_strides[BOX_RANK], index_strides[BOX_RANK];
    int32_t limits[BOX_RANK], steps[BOX_RANK]; /* of each indexed axis */
    fault_site site;
} gather_args;

/* ---- Along axes ---- */

/* Element i of the whole tensor has the weight i / share % count. */
typedef struct {
    const void *data; /* may be null */
    divisor share, count;
} row_weights;

enum { SHORT_ROW_QUADS = 4 };

/* A block takes one row. `normalize_short` keeps it in registers, at most SHORT_ROW_QUADS fours to
 * a thread, and needs a weight for each element of it. */
typedef struct {
    void *y;
    const void *x;
    int type, centred;
    uint32_t size;
    float epsilon;
    row_weights scale, bias;
} normalize_args;

/* `count` lanes of `size` elements, which are `inner` apart. */
typedef struct {
    void *y;
    const void *x;
    int type;
    uint32_t count, size;
    divisor inner;
    int logarithm, smallest, last_of_ties, exclusive, reverse;
} lane_args;

typedef enum { FOLD_SUM, FOLD_PRODUCT, FOLD_MAX, FOLD_MIN } fold_kind;
typedef enum { TAKE_AS_IS, TAKE_SIZE, TAKE_SQUARE } take_kind;
typedef enum { END_AS_IS, END_MEAN, END_ROOT, END_LOG } end_kind;

/* `team` threads, a power of two, share each result. They are adjacent if `team_is_adjacent`. */
typedef struct {
    void *y;
    const void *x;
    int type, fold, take, end, team_is_adjacent;
    uint32_t count, size, team;
    box kept, folded;
    int32_t kept_strides[BOX_RANK], folded_strides[BOX_RANK];
} reduce_args;

/* A block takes one lane, with `room` keys of scratch: a power of two that is at least `k`. */
typedef struct {
    lane_args lanes;
    int64_t *indices;
    uint64_t *keys;
    uint32_t k, room;
} top_k_args;

/* ---- Recurrent layers ---- */

enum { RECURRENT_ITEMS = 4 };
/* A GRU that resets before its product takes two launches for each step. */
typedef enum { FIRST_STATES, WHOLE_STEP, RESET_ONLY, AFTER_RESET } recurrent_phase;

/* One step in time. A warp takes one hidden unit of one direction, for RECURRENT_ITEMS of the
 * batch. States are floats of [direction, item, unit]. */
typedef struct {
    void *y, *last_hidden, *last_cell;
    const void *from_input, *feedback, *bias, *first_hidden, *first_cell, *peepholes;
    const int32_t *lengths;
    float *hidden, *next_hidden, *cell, *reset, *update;
    int type, phase, is_reversed, batch_first, input_forget;
    uint32_t gates, step, steps, batch, directions;
    divisor units, item_groups;
    float clip;
    chain_link functions[2][3];
    fault_site site;
} recurrent_args;

/* ---- Windows, channels-last ---- */

typedef struct {
    int32_t in, kernel, stride, dilation, before, after;
    divisor out;
} slide;

typedef enum { POOL_MAX, POOL_MEAN, POOL_MEAN_WITH_PADDING, POOL_SUM } pool_kind;

/* Depthwise weights are [tap, channel], and others [filter, tap, channel of the group]. */
typedef struct {
    void *y;
    const void *x, *weights;
    int type, pooling;
    uint32_t count, channels, group_channels, group_filters;
    uint32_t out_width; /* for strips */
    divisor filters;
    slide axes[3];
    epilogue then;
} window_args;

/* `depthwise_strip` takes four channels of STRIP_PIXELS adjacent pixels to a thread. Its last
 * axis's `out` counts strips. */
enum { STRIP_PIXELS = 4 };

/* ---- Products ---- */

enum { MOST_ARRIVALS = 1024, ARRANGED_EACH = 16 };

/* One part of a recipe: see weights.h. */
typedef struct {
    void *y;
    const void *x;
    const float *scale;
    int type, x_type;
    uint32_t count, channels;
    divisor aligned, rows, columns, scale_run, scale_count;
} arrange_args;

/* A warp of `gemv` takes GEMV_COLUMNS, in units of UNIT_CODES, and `slices` warps share their sums.
 * `gemv_rows` does so for GEMV_ROWS at once. A thread of `dequantize` writes a unit to y [N, K]. */
enum { UNIT_CODES = 8, GEMV_COLUMNS = 4, GEMV_ROWS = 4 };

typedef struct {
    void *y;
    const void *x, *scales;
    const uint8_t *codes, *zero_points; /* as MatMulNBits has them; with no scales, real numbers */
    int type;
    uint32_t bits, rows, columns, blocks, block_shift; /* the last takes a unit to its block */
    uint32_t slices;
    divisor units, column_groups;
    epilogue then;
} blocks_args;

enum { GEMM_SUMS_PADDING = 8 }; /* floats after each row of a tile's sums in shared memory */

/* y [rows, columns] is each window of x times the weights [columns, tap, channel]. A
 * matrix is an image one pixel high. Each tile's sum is shared between `splits` blocks. */
typedef struct {
    void *y;
    const void *x, *weights;
    float *partial_sums; /* [tile, split, the tile's results] */
    uint32_t *arrivals;  /* for each tile; 0 between launches */
    uint32_t rows, columns, pieces, split_steps, has_constant_weights;
    divisor column_tiles, splits, pixel_pieces, kernel_width;
    slide down, across;
    epilogue then; /* with no scale */
} gemm_args;

/* [image, channel, pixel] becomes [image, pixel, channel], with zeros to fill each last piece. */
typedef struct {
    void *y;
    const void *x;
    int type, x_type;
    uint32_t count, channels;
    divisor pixel_pieces, pixels;
} align_args;

/* ---- Attention ---- */

typedef struct {
    void *data;
    int32_t batch, head, position, width; /* strides */
} head_tensor;

typedef enum { LENGTHS_FIXED, LENGTHS_COUNT_KEYS, LENGTHS_GIVE_LAST_KEY } lengths_kind;

/* What span_of_item in ops/attention/attention.h goes by. */
typedef struct {
    const void *lengths;
    int kind, type;
    int32_t past, fresh, keys, queries;
} span_args;

/* The queries, keys or values, on their way to where attention reads them. */
typedef struct {
    head_tensor to, fresh, bias, past;
    divisor heads, width, units; /* a unit of the past is `unit` bytes */
    uint32_t unit, is_rotated, is_cache;
    uint32_t fresh_end,
        end; /* of its threads: one for each fresh element, and then for each unit */
} head_stream;

enum { HEAD_STREAMS = 3 };

typedef struct {
    head_stream streams[HEAD_STREAMS];
    span_args spans;
    divisor tokens[HEAD_STREAMS], capacity;
    const void *cosines, *sines, *positions;
    int type, position_type, counts_on, interleaved, keeps_rest;
    uint32_t pairs, table_rows, item_rows; /* the last, if the tables have rows for each item */
    fault_site site;
} place_args;

/* Makes [item, row, key] floats of com.microsoft's ends, or of its ones and zeros. */
typedef struct {
    float *y;
    const int32_t *padding;
    uint32_t count, has_ends, starts; /* where those follow the ends; 0 if they do not */
    divisor keys;
    float score;
} padding_args;

enum { ATTENTION_WARPS = 4, TILE_QUERIES = 16, TILE_KEYS = 32 };

/* The tiles of keys that a block holds at once, and of values, by the pieces in a row. Each row has
 * one more, so that the threads of a warp meet different banks. */
#define HELD_KEY_TILES(pieces) ((pieces) > 16 ? 2 : 4)

/* `attend` gives a warp to each query. The others give `key_warps` to each TILE_QUERIES of a head,
 * and need rows of adjacent numbers that start at, and are, multiples of 16 bytes. */
typedef struct {
    head_tensor q, k, v, mask, y;
    span_args spans;
    int32_t before, after; /* how far from itself a query sees; negative for no limit */
    int32_t query_step; /* 0 if the queries are the heads that share a key head, at one position */
    /* `splits` blocks share the keys of one block's queries: see gemm_args. */
    float *partial_states;
    uint32_t *arrivals, splits;
    int type, mask_type, mask_replaces, zero_if_hidden, zero_if_nan;
    int mask_is_aligned; /* each row is adjacent numbers, from a multiple of 8 */
    uint32_t key_warps;  /* 1, or HELD_KEY_TILES */
    uint32_t count;      /* of queries, in all heads */
    uint32_t heads, heads_per_key, queries, keys, depth, width;
    float scale, softcap;
} attention_args;

#endif
