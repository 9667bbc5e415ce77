/* LinearAttention of either domain, and GatedDeltaNet, describe themselves as one layer. Each head
 * has a state S of [depth, width], and each token does this:
 *
 *     S *= exp(decay);  update = rate * (value - key S);  S += outer(key, update);  y = query S
 *
 * Without a rate, the update is the value. */
#ifndef LINNET_OPS_ATTENTION_LINEAR_ATTENTION_H
#define LINNET_OPS_ATTENTION_LINEAR_ATTENTION_H

#include "ops/attention/sequences.h"

/* The heads of each token lie side by side, from `first` on in its `stride` numbers. */
typedef struct {
    const tensor *t;
    dim heads;
    size_t first, stride;
} token_heads;

typedef enum { DECAY_AS_GIVEN, DECAY_SOFTPLUS, DECAY_SIGMOID } decay_gate;

typedef struct {
    token_sequences sequences;
    token_heads queries, keys, values; /* there is a state for each head of values */
    dim depth, width;
    float scale;        /* of the results; 0 for one over the root of the depth */
    float unit_epsilon; /* unless it is 0, queries and keys are brought to length 1 */

    const tensor *decay, *rate; /* each may be null */
    bool decays_by_row;         /* it has a decay for each place in the depth */
    bool shares_rate;           /* between the heads */
    bool squashes_rate;         /* by a sigmoid */
    decay_gate gate;
    const tensor *gate_logs, *gate_biases;
    float lowest_decay;

    const tensor *y, *past, *present; /* the last two may be null */
    bool is_transposed;               /* those hold S as [width, depth] */
    const tensor *states;             /* after each token; may be null */
    /* The decays, keys and updates of each item's first tokens; may be null. */
    const tensor *captured, *capture_counts, *capture_switch;
    int64_t capacity;
} linear_attention_layer;

/* Checks the inputs' shapes, and gives the outputs theirs. */
linnet_status *describe_linear_attention(const op_call *c, linear_attention_layer *l);

/* The heads of the result that read each state. */
static inline size_t readers_of(const linear_attention_layer *l) {
    return max_size((size_t)(l->queries.heads / l->values.heads), 1);
}

double result_scale(const linear_attention_layer *l);

/* Where one state finds one token's numbers, and puts its results. */
typedef struct {
    size_t query, key, value, result;
} token_places;

token_places token_places_of(const linear_attention_layer *l, size_t token, size_t head);
/* The logarithm of a row's decay, after the gate. */
double log_decay_at(const linear_attention_layer *l, size_t token, size_t head, size_t row);
double rate_at(const linear_attention_layer *l, size_t token, size_t head);

/* How many of the item's tokens go to `captured`, which starts as zeros. */
size_t tokens_to_capture(const linear_attention_layer *l, size_t item);

typedef struct {
    float *decay, *update;
    float *key; /* null unless the head is the first of those that share it */
} capture_places;

/* `step` counts the item's own tokens. */
capture_places capture_places_of(const linear_attention_layer *l, size_t item, size_t step,
                                 size_t head);

/* For the plain kernel's rows in the table. */
size_t linear_attention_scratch(const op_call *c);
linnet_status *run_plain_linear_attention(const op_call *c);

#endif
