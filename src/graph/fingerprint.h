/* Hashes that identify a graph, for cache keys. */
#ifndef LINNET_GRAPH_FINGERPRINT_H
#define LINNET_GRAPH_FINGERPRINT_H

#include "base/bulk.h"
#include "graph/graph.h"

typedef struct {
    digest structure; /* nodes, attributes, types and shapes, in subgraphs too */
    digest contents;  /* every byte of every constant and attribute */
} fingerprint;

/* Adds the part to what `f` holds. */
linnet_status *fingerprint_part(const graph_part *part, team *threads, fingerprint *f);

#endif
