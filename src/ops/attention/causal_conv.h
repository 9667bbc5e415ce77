/* Depthwise convolutions along time, which carry their last inputs from call to call. */
#ifndef LINNET_OPS_ATTENTION_CAUSAL_CONV_H
#define LINNET_OPS_ATTENTION_CAUSAL_CONV_H

#include "ops/attention/sequences.h"

typedef struct {
    token_sequences sequences;
    dim channels, taps, dilation;
    dim history; /* positions in a state */
    const tensor *x, *weights, *bias, *past, *y, *present;
    bool channels_last, state_channels_last;
    bool activates; /* with Swish */
    /* The first inputs of each item, as [item, capacity, channel]. */
    const tensor *captured, *capture_counts;
} causal_conv_layer;

/* Checks the inputs' shapes, and gives the outputs theirs. */
linnet_status *describe_causal_conv(const op_call *c, causal_conv_layer *l);
void capture_inputs(const causal_conv_layer *l);

#endif
