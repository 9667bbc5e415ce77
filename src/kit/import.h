/* Builds a graph from nothing but the public fields of a linnet_graph. */
#ifndef LINNET_KIT_IMPORT_H
#define LINNET_KIT_IMPORT_H

#include "graph/graph.h"

#include <linnet/provider.h>

/* As graph_clone, but the constants are copied. The caller owns the result. */
linnet_status *import_graph(const linnet_graph *source, graph **out);

#endif
