/* Operators that are a few standard ones in a row, as their lowerings read them. */
#ifndef LINNET_OPS_COMPOSITE_H
#define LINNET_OPS_COMPOSITE_H

#include "ops/params.h"
#include "ops/window.h"

/* A standard operator of one element, with its attributes. */
typedef struct {
    unary_params params;  /* first, so that its attributes can be bound */
    const op *definition; /* null for none */
} element_function;

/* The activation that an attribute names. A parameter that is NaN takes its default. */
linnet_status *find_activation(const string *name, float alpha, float beta, element_function *f);

/* y = f(y + addend), in place. The addend may be null. */
linnet_status *apply_function(const op_call *c, const element_function *f, const tensor *y,
                              const tensor *addend);

/* The `detail` of the GELUs and the gated units, whose params are an element_function. */
typedef struct {
    const char *function;
    bool approximate;
    bool is_gated; /* the second input is a factor; otherwise it is a bias */
} activation_detail;

bool is_composite_activation(const op *definition);

typedef struct {
    window_params window; /* first, as the window functions expect */
    const string *activation;
    float_list activation_params;
    element_function function;
} activated_conv_params;

typedef struct {
    gemm_params gemm; /* first, as Gemm's functions expect */
    const string *activation;
    float activation_alpha, activation_beta, activation_gamma;
    element_function function;
} activated_gemm_params;

typedef struct {
    float alpha;
    int64_t transA, transB, transBatchA, transBatchB;
} scaled_matmul_params;

/* The transposition that com.microsoft's FusedMatMul makes of an input. */
void scaled_matmul_order(const scaled_matmul_params *p, size_t input, int rank, int *order);

/* The skip normalisations have norm_params. The simplified one lacks SKIP_BETA. */
enum { SKIP_INPUT, SKIP_ADDEND, SKIP_GAMMA, SKIP_BETA };
enum { SKIP_RESULT, SKIP_MEAN, SKIP_SCALE, SKIP_SUM };

static inline bool skip_norm_is_centred(const node *n) {
    return node_is_in(n, "com.microsoft", "SkipLayerNormalization");
}
static inline size_t skip_bias_slot(const node *n) {
    return SKIP_BETA + skip_norm_is_centred(n);
}

/* EmbedLayerNormalization has norm_params too. */
enum {
    EMBED_WORDS,
    EMBED_SEGMENTS,
    EMBED_WORD_TABLE,
    EMBED_POSITION_TABLE,
    EMBED_SEGMENT_TABLE,
    EMBED_GAMMA,
    EMBED_BETA,
    EMBED_MASK,
    EMBED_POSITIONS,
    EMBED_SLOTS
};
enum { EMBED_RESULT, EMBED_LENGTHS, EMBED_SUM };

/* Its work on integers. From the words, segments, mask and positions, it refuses negative ids, and
 * gives each token's position and each item's length. */
extern const op token_places_op;

#endif
