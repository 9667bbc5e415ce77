/* A mixture of experts, as com.microsoft's MoE and QMoE describe it. Each token goes through the k
 * two-layer networks that the router scores highest, and their results are weighed and summed. */
#ifndef LINNET_OPS_MATMUL_EXPERTS_H
#define LINNET_OPS_MATMUL_EXPERTS_H

#include "ops/reduce/heap.h"

enum { EXPERT_RELU, EXPERT_GELU, EXPERT_SILU, EXPERT_IDENTITY, EXPERT_SWIGLU };

typedef struct {
    int64_t k, normalize_routing_weights, swiglu_fusion, swiglu_limit_after_activation;
    int64_t expert_weight_bits; /* 0 in MoE */
    int64_t fc1_expert_weight_bits, fc2_expert_weight_bits;
    int64_t block_size, weights_prepacked, accuracy_level;
    int activation_type, quant_type;
    float activation_alpha, activation_beta, swiglu_limit;
} experts_params;

enum { EXPERTS_INPUT, EXPERTS_ROUTER, EXPERTS_MOST_INPUTS = 21 };
enum { EXPERTS_UP, EXPERTS_DOWN };

/* The inputs that hold one layer of all the experts. Those that MoE lacks are 0. */
typedef struct {
    size_t weights, bias, scales, zero_points, global_scales;
} expert_slots;

expert_slots expert_slots_of(const experts_params *p, size_t layer);

typedef enum {
    CODES_INTEGER,
    CODES_INTERLEAVED, /* integers, in the order of CUTLASS's kernels for SM80 */
    CODES_FP4
} expert_coding;

/* One layer's weights, as [expert, column, depth]. */
typedef struct {
    const tensor *weights, *bias;
    dim columns, depth;
    size_t bits; /* 0 for floats, which have none of what follows */
    const tensor *scales, *zero_points, *global_scales;
    size_t block; /* the depth that shares a scale; 0 for all of it */
    expert_coding coding;
} expert_matrices;

/* How a token's experts are chosen and weighed. ONNX Runtime has three kernels, which differ. */
typedef struct {
    const tensor *scores;
    const tensor *weights; /* if given, the scores only choose */
    size_t k;
    bool normalizes;   /* the weights of the chosen experts sum to 1 */
    bool later_wins;   /* a tie */
    bool skips_slight; /* experts whose weight is not above `least_weight` */
    float least_weight;
} routing;

typedef struct {
    dim tokens, experts;
    routing routing;
    expert_matrices layers[2];
} experts_layer;

/* Checks the inputs' shapes. */
linnet_status *describe_experts(const op_call *c, experts_layer *l);

/* ---- routing.c ---- */

typedef struct {
    size_t expert; /* NO_EXPERT if it is skipped */
    double weight;
} expert_choice;

#define NO_EXPERT SIZE_MAX

/* Gives k choices. `ranking` is room for k. */
void route_token(const routing *r, size_t token, candidate *ranking, expert_choice *choices);

/* ---- expert_weights.c: a quantised weight is (code - zero point) * scale ---- */

/* The codes of one column, for some of its depth. Those of FP4 are integers below 32. */
void read_expert_codes(const expert_matrices *m, size_t expert, size_t column, range depth,
                       uint8_t *codes);
/* Of the block that holds `k`. */
double expert_scale(const expert_matrices *m, size_t expert, size_t column, size_t k);
float expert_zero_point(const expert_matrices *m, size_t expert, size_t column, size_t k);

#endif
