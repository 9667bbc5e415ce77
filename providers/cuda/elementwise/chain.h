/* Element-wise nodes as chains of links. Each link reads the latest result and any operands. */
#ifndef LINNET_CUDA_CHAIN_H
#define LINNET_CUDA_CHAIN_H

#include "kernels/args.h"
#include "ops/fused.h"

typedef struct {
    bool is_real; /* it computes in float32, and else in int64 */
    int link_count;
    chain_link links[CHAIN_LINKS]; /* an operand is one of the node's inputs */
} chain;

/* The types for which an operator can be a chain; none if it is not element-wise. */
type_set chain_types(const char *op_type);
/* For a node of such an operator, or of several that fuse_chains has joined. */
chain chain_of(const node *n);
extern const op chain_op;

linnet_status *link_for_activation(const activation *a, chain_link *link);

#endif
