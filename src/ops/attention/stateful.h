/* The layers that carry a state from token to token. */
#ifndef LINNET_OPS_ATTENTION_STATEFUL_H
#define LINNET_OPS_ATTENTION_STATEFUL_H

#include "ops/op.h"

enum { CAUSAL_INPUT, CAUSAL_WEIGHTS, CAUSAL_BIAS, CAUSAL_PAST };

typedef struct {
    int64_t dilation;
    int activation; /* Swish, unless it is 0 */
} causal_conv_params;

/* LinearAttention's slots. */
enum { RECALL_QUERY, RECALL_KEY, RECALL_VALUE, RECALL_PAST, RECALL_DECAY, RECALL_RATE };
enum { RECALL_RESULT, RECALL_PRESENT, RECALL_STATES };

typedef struct {
    size_t batch, length, depth, width;
    size_t state_heads;
    size_t readers; /* the result's heads for each state head */
    float scale;
} linear_attention_sizes;

linear_attention_sizes linear_attention_sizes_of(const op_call *c);

/* Where one state head finds one token's numbers, and puts its results. */
typedef struct {
    size_t query, key, value, decay, rate, result, state;
    size_t decay_step; /* 0 if the head has one for all its rows */
} linear_attention_places;

/* `plane` counts the state heads of all items. */
linear_attention_places linear_attention_places_of(const op_call *c,
                                                   const linear_attention_sizes *s, size_t plane,
                                                   size_t token);

#endif
