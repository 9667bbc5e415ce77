/* Before opset 7, an operand could be lined up from a given axis instead of from the end. */
#ifndef LINNET_PASSES_ELEMENTWISE_OLD_BROADCAST_H
#define LINNET_PASSES_ELEMENTWISE_OLD_BROADCAST_H

#include "graph/graph.h"

/* Gives such an operand trailing axes of size 1, so that NumPy's rule means the same. The node's
 * inputs are inferred, and the node need not be bound. */
linnet_status *align_old_broadcast(graph *g, node *n);

#endif
