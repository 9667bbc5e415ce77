/* What the methods of convolution share. */
#ifndef LINNET_CPU_CONV_H
#define LINNET_CPU_CONV_H

#include "cpu/pack.h"

/* A FusedConv's weights, as one matrix for each group. */
weight_source conv_weights(const node *n, const tensor *w);
double conv_flops(const op_call *c);

/* The methods for constant weights that choose_conv tries before its own. */
family_chooser choose_depthwise, choose_few_filters, choose_winograd;

#endif
