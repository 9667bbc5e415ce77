/* For the shape rules of layers, whose inputs are many and each have one right shape. */
#ifndef LINNET_OPS_LAYERS_SHAPES_H
#define LINNET_OPS_LAYERS_SHAPES_H

#include "ops/op.h"

#define SHAPE(...) ((tensor){.rank = (int)COUNT_OF(((dim[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

/* Whether the two may be the same shape. */
bool shape_fits(const tensor *t, tensor shape);
/* These two do nothing for an omitted tensor. */
linnet_status *require_shape(const tensor *t, const char *name, tensor shape);
void give_shape(tensor *t, tensor shape);

#endif
