/* The pools of float32 that rewrites make, in either layout. */
#include "ops/fused.h"

#include "ops/params.h"

const op fused_max_pool_op = {"FusedMaxPool",
                              1,
                              "T>T",
                              TYPE_BIT(LINNET_FLOAT32),
                              infer_pool,
                              .flags = OP_ANY_RANK,
                              .params_size = sizeof(window_params)};
const op fused_average_pool_op = {"FusedAveragePool",
                                  1,
                                  "T>T",
                                  TYPE_BIT(LINNET_FLOAT32),
                                  infer_pool,
                                  .flags = OP_ANY_RANK,
                                  .params_size = sizeof(window_params)};
