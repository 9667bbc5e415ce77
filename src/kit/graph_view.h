/* A graph as providers read it. */
#ifndef LINNET_SESSION_GRAPH_VIEW_H
#define LINNET_SESSION_GRAPH_VIEW_H

#include "graph/graph.h"

#include <linnet/provider.h>

/* The view borrows from `part` and lives in `memory`. */
linnet_status *graph_view(const graph_part *part, region *memory, linnet_graph *view);

linnet_status *node_view(const node *n, region *memory, const linnet_node **view);

#endif
