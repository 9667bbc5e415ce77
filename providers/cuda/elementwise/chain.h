/* Element-wise nodes as chains of links. Each link reads the latest result and any operands. */
#ifndef LINNET_CUDA_CHAIN_H
#define LINNET_CUDA_CHAIN_H

#include "kernels/args.h"
#include "ops/fused.h"
#include "passes/elementwise/fuse_chains.h"

typedef struct {
    bool is_real; /* it computes in float32, and else in int64 */
    int link_count;
    chain_link links[CHAIN_LINKS]; /* an operand is one of the node's inputs */
} chain;

/* The types for which an operator can be a chain; none if it is not element-wise. */
type_set chain_types(const char *op_type);
/* Each such operator in turn, and then null. */
const char *chain_operator_at(size_t index);
/* For a node of such an operator, or of several that have been fused. */
chain chain_of(const node *n);
chain chain_of_fused(const chain_params *p);

linnet_status *link_for_activation(const activation *a, chain_link *link);

#endif
