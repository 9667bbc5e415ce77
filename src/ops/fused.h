/* Operators that only rewrites make, for a provider's private graph. They have shape rules and no
 * plain kernels: what they replace is their reference. All are float32, and each is defined
 * in its subject's folder. */
#ifndef LINNET_OPS_FUSED_H
#define LINNET_OPS_FUSED_H

#include "ops/window.h"

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_CLAMP, /* from alpha to beta */
    ACTIVATION_LEAKY_RELU,
    ACTIVATION_HARD_SIGMOID,
    ACTIVATION_HARD_SWISH,
    ACTIVATION_SIGMOID,
    ACTIVATION_SWISH,
    ACTIVATION_TANH,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_ERF,
    ACTIVATION_EXP,
    ACTIVATION_SQRT,
    ACTIVATION_RECIPROCAL,
    ACTIVATION_ABS,
    ACTIVATION_NEGATE,
    /* From here on, the kinds are those of the provider that fused them into its own graph. */
    FIRST_PROVIDER_ACTIVATION
} activation_kind;

typedef struct {
    activation_kind kind;
    float alpha, beta;
} activation;

/* Whether the node is a float32 function of its first input that the list above has. */
bool activation_of(const node *n, activation *a);

/* Both compute activation(product * scale + bias + residual), with a scale and a bias for each
 * output channel. The convolution is channels-last, apart from its weights. */
enum { LINEAR_INPUT, LINEAR_WEIGHTS, LINEAR_BIAS, LINEAR_RESIDUAL, LINEAR_SCALE, LINEAR_SLOTS };

typedef struct {
    window_params window; /* first, as the window functions expect */
    bool transposed;      /* a matrix product's weights are [..., N, K] */
    activation activation;
} linear_params;

extern const op fused_conv_op, fused_matmul_op;
/* Refuses a residual whose shape is not that of the result. */
linnet_status *check_epilogue(const op_call *c);

/* A depthwise FusedConv over two axes, and the 1x1 FusedConv before it, whose input it takes. */
enum { BLOCK_WEIGHTS = LINEAR_SLOTS, BLOCK_BIAS, BLOCK_SCALE, BLOCK_SLOTS };

typedef struct {
    linear_params depthwise; /* first, as the window functions expect */
    activation between;
} block_params;

extern const op depthwise_block_op;

/* Channels-last pools, with window_params. */
extern const op fused_max_pool_op, fused_average_pool_op;

/* Sums a channels-last input of [..., tap * filter] into where a ConvTranspose's taps land. */
typedef struct {
    window_params window; /* first, as the window functions expect */
    tensor weights;       /* only the shape */
} spread_params;

/* With depthwise weights of [tap, channel] as a second input, it takes the pixels themselves. */
extern const op fused_spread_op;
linnet_status *spread_window(const op_call *c, window *w);

/* Of an image and a scale for each channel, with norm_params: for each channel, its group's mean,
 * and its scale over its group's deviation. Both are shaped to broadcast, in either layout. */
extern const op group_moments_op;

/* A score that a mask takes this far down is taken to weigh nothing, so long as another in its row
 * stays above LOW_SCORE. */
enum { HIDDEN_SCORE = -10000, LOW_SCORE = -1000 };

/* softmax(Q K^T * scale + mask) V. A bool mask hides the keys at which it is false. */
enum { ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_MASK, ATTENTION_RESULT };
enum { AXIS_BATCH, AXIS_HEAD, AXIS_POSITION, AXIS_WIDTH, ATTENTION_AXES };

typedef struct {
    int rank; /* of all but the mask */
    /* For each tensor, where it keeps each logical axis; negative for one that it lacks. */
    int axes[ATTENTION_RESULT + 1][ATTENTION_AXES];
    float scale;
    bool causal;
    /* The mask is 0 where a score stays, and else the negative number that takes its place, as a
     * Where does. Adding it would let a hidden NaN or infinity through. */
    bool mask_replaces;
    bool zero_nan; /* weights that would be NaN are 0, as an IsNaN and Where after the Softmax do */
    /* The Attention operator's rules: query heads share key heads, a short mask hides the rest, and
     * a query that sees nothing gives zeros. Without them, sizes of 1 broadcast. */
    bool operator_rules;
} fused_attention_params;

extern const op fused_attention_op;

/* The logical shape of one of the node's tensors. */
tensor attention_view(const fused_attention_params *p, int slot, const tensor *t);

/* An integer tensor computed from the sizes of its inputs, in place of a chain of shape
 * arithmetic. This one does have a kernel. Input i gives `symbols[i]` by its axis `axes[i]`. */
typedef struct {
    const dim_pool *pool;
    tensor shape;
    const dim *contents, *symbols;
    const int *axes;
} sizes_params;

extern const op sizes_op;

#endif
