/* GroupedMatMul, the product that picks its weights for each row. */
#ifndef LINNET_OPS_MATMUL_GROUPED_H
#define LINNET_OPS_MATMUL_GROUPED_H

#include "ops/op.h"

enum { GROUPED_INPUT, GROUPED_WEIGHTS, GROUPED_INDICES, GROUPED_BIAS };

/* GroupedMatMul has gemm_params. This refuses an index that names no group. */
linnet_status *check_group_indices(const op_call *c);

#endif
