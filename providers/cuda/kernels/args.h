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
    X(attend, attention_args)                                                                      \
    FOR_EACH_WIDTH(X, attend_float)                                                                \
    FOR_EACH_WIDTH(X, attend_tf32)                                                                 \
    FOR_EACH_WIDTH(X, attend_half)                                                                 \
    FOR_EACH_WIDTH(X, attend_bfloat)
#define FOR_EACH_WIDTH(X, name)                                                                    \
    X(name##_32, attention_args) X(name##_64, attention_args) X(name##_128, attention_args)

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

/* A block takes one row. */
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
    divisor filters;
    slide axes[3];
    epilogue then;
} window_args;

/* ---- Attention ---- */

typedef struct {
    void *data;
    int32_t batch, head, position, width; /* strides */
} head_tensor;

enum { ATTENTION_THREADS = 128, TILE_QUERIES = 64 };

/* `attend` gives a warp to each query. The others give a block to each TILE_QUERIES of a head, and
 * need rows of adjacent numbers that start at, and are, multiples of 16 bytes. */
typedef struct {
    head_tensor q, k, v, mask, y;
    int type, mask_type, mask_replaces, causal, zero_if_hidden, zero_if_nan;
    uint32_t count; /* of queries, in all heads */
    uint32_t heads, heads_per_key, queries, keys, depth, width;
    float scale;
} attention_args;

#endif
