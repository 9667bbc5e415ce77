/* Gives each node a device, and groups the nodes into parts that run one after another. */
#ifndef LINNET_SESSION_PARTITION_H
#define LINNET_SESSION_PARTITION_H

#include "graph/graph.h"
#include "session/selection.h"

/* Devices are numbered by preference, with the CPU last. Nodes are numbered by their `mark`. */
typedef struct {
    region memory;
    const selection *chosen;
    size_t cpu; /* its number */
    graph_part all;
    const char ***declined; /* by preferred device and node: the reason, or null if it is wanted */
    size_t *device_of, *part_of;
    graph_part *parts;
    size_t part_count;
} partition;

/* Asks each preferred device what it takes. Free `p->memory` even after a failure. */
linnet_status *partition_claim(graph *g, const selection *chosen, partition *p);
/* Unless it was asked for by name, makes a failed device decline all that it has not yet. */
linnet_status *partition_exclude(partition *p, size_t device, linnet_status *failure,
                                 const char *doing);
/* Sets the devices and parts from what is declined. With `cpu_allowed`, small islands go there. */
linnet_status *partition_group(partition *p, bool cpu_allowed);

/* Makes devices decline connected groups of nodes that cannot earn back their copies. */
linnet_status *decline_small_islands(partition *p, bool *changed);

static inline size_t partition_device(const partition *p, size_t part) {
    return p->device_of[p->parts[part].nodes[0]->mark];
}

#endif
