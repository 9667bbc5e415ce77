/* What the lowerings of layers share. */
#ifndef LINNET_PASSES_LAYERS_LOWER_H
#define LINNET_PASSES_LAYERS_LOWER_H

#include "passes/rewrite.h"

linnet_status *add_cast(graph *g, node *at, value *x, linnet_type type, value **result);
/* Makes the node's 16-bit float inputs and outputs float32, with casts around it. */
linnet_status *widen_node(graph *g, node *n);

#endif
