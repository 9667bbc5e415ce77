/* For the shape rules of layers, whose inputs are many and each have one right shape. */
#ifndef LINNET_OPS_EXPECT_SHAPE_H
#define LINNET_OPS_EXPECT_SHAPE_H

#include "ops/op.h"

#define SHAPE(...) ((tensor){.rank = (int)COUNT_OF(((dim[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

/* Whether the two may be the same shape. */
bool shape_fits(const tensor *t, tensor shape);
/* These two do nothing for an omitted tensor. */
linnet_status *require_shape(const tensor *t, const char *name, tensor shape);
void give_shape(tensor *t, tensor shape);
/* The width of each of `count` heads that lie side by side in the last axis. `name` is the
 * attribute that counts them. */
linnet_status *split_into_heads(const op_call *c, const tensor *t, const char *name, dim count,
                                dim *width);

/* A layer that is built on a standard operator's first output calls its shape rule and its kernel
 * with these. `in` must have every slot of that operator. */
linnet_status *infer_as(const op_call *c, const op *definition, const void *params, tensor **in,
                        tensor *out);
linnet_status *run_as(const op_call *c, const op *definition, const void *params, tensor **in,
                      tensor *out);

#endif
