/* A graph as provider.h shows it: the reverse of kit_copy_graph. */
#ifndef LINNET_KIT_GRAPH_VIEW_H
#define LINNET_KIT_GRAPH_VIEW_H

#include "graph/graph.h"

#include <linnet/provider.h>

/* The view borrows from `part` and lives in `memory`. It carries the limits of this thread's
 * call, so it is not to be used after that call. */
linnet_status *graph_view(const graph_part *part, region *memory, linnet_graph *view);

linnet_status *node_view(const node *n, region *memory, const linnet_node **view);

#endif
