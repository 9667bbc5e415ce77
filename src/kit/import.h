/* Builds a graph from nothing but the public fields of a linnet_graph. */
#ifndef LINNET_KIT_IMPORT_H
#define LINNET_KIT_IMPORT_H

#include "graph/graph.h"

#include <linnet/provider.h>

/* As graph_clone, but the constants are copied. The caller owns the result. */
linnet_status *import_graph(const linnet_graph *source, graph **out);

/* For rewrites that need no inference. Every value keeps the source's type and sizes, whose
 * negative numbers can only be moved and compared. Constants and attributes are borrowed, so
 * `source` must outlive the result. Subgraphs are left out. */
linnet_status *borrow_graph(const linnet_graph *source, graph **out);

#endif
