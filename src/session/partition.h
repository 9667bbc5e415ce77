/* Gives each node a device, and groups the nodes into parts that run one after another. */
#ifndef LINNET_SESSION_PARTITION_H
#define LINNET_SESSION_PARTITION_H

#include "graph/graph.h"
#include "session/selection.h"

#define NO_NODE SIZE_MAX

/* Devices are numbered by preference, with the CPU last. Nodes are numbered by their `mark`. */
typedef struct {
    region memory;
    const selection *chosen;
    size_t cpu; /* its number */
    graph_part all;
    const char ***declined; /* by preferred device and node: the reason, or null if it is wanted */
    linnet_compiler **compilers; /* by preferred device; null for one that has none */
    size_t **groups;             /* by device with a compiler, and node */
    linnet_save_options save;    /* a copy of the user's */
    size_t *device_of, *part_of;
    graph_part *parts;
    size_t part_count;
    const linnet_graph *view; /* of all the nodes */
    size_t repeated_claims;
} partition;

/* Gives the options for compiling on a device, without allocators. */
typedef linnet_status *options_source(const void *context, partition *p, const device *d,
                                      linnet_compile_options *options);

/* Asks each preferred device what it takes. Start with only `chosen` and `save` set, and call
 * partition_free even after a failure. */
linnet_status *partition_claim(graph *g, const linnet_info *info, options_source *options,
                               const void *context, partition *p);
void partition_free(partition *p);
/* Unless it was asked for by name, makes a failed device decline all that it has not yet. */
linnet_status *partition_exclude(partition *p, size_t device, linnet_status *failure,
                                 const char *doing);
/* After a failed compile. Asks the device again, and excludes it unless it now declines more. */
linnet_status *partition_ask_again(partition *p, size_t device, linnet_status *failure);
/* Sets the devices and parts from what is declined. With `cpu_allowed`, small islands go there. */
linnet_status *partition_group(partition *p, bool cpu_allowed);

/* Sets `part_of` and `part_count`. `stuck` is NO_NODE, or a device whose groups form a cycle. */
linnet_status *number_parts(partition *p, size_t *stuck);

/* Gives values, and nodes that have names, names of their own. Outputs get their ports'. */
linnet_status *give_unique_names(graph *g, const linnet_info *info);
/* Gives each reader of a DequantizeLinear its own, so that quantised groups do not overlap. */
linnet_status *unshare_dequantizers(graph *g);

/* Makes devices decline connected groups of nodes that cannot earn back their copies. */
linnet_status *decline_small_islands(partition *p, bool *changed);

static inline size_t partition_device(const partition *p, size_t part) {
    return p->device_of[p->parts[part].nodes[0]->mark];
}

static inline linnet_compiler *partition_compiler(const partition *p, size_t part) {
    return partition_device(p, part) < p->cpu ? p->compilers[partition_device(p, part)] : NULL;
}

/* For a part that has a compiler. */
static inline size_t partition_group_of(const partition *p, size_t part) {
    return p->groups[partition_device(p, part)][p->parts[part].nodes[0]->mark];
}

#endif
