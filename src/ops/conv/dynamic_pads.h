/* What ConvTransposeWithDynamicPads shares with its lowering. Its params are ConvTranspose's. */
#ifndef LINNET_OPS_CONV_DYNAMIC_PADS_H
#define LINNET_OPS_CONV_DYNAMIC_PADS_H

#include "ops/op.h"

enum { DYNAMIC_PADS = 2, DYNAMIC_PADS_BIAS };

/* Checks such pads, and gives those of a Pad that cuts as much from the unpadded result. */
extern const op cutting_pads_op;

#endif
