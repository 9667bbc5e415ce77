/* The channels-last form of a graph, for a plugin that prefers NHWC. */
#ifndef LINNET_PLUGIN_LAYOUT_H
#define LINNET_PLUGIN_LAYOUT_H

#include "base/region.h"
#include "base/status.h"

#include <linnet/provider.h>

#define NO_GROUP SIZE_MAX

/* Where a node of a rewritten graph comes from. */
typedef struct {
    size_t node; /* of the engine's graph: itself, or the one that a Transpose was added for */
    bool has_new_output; /* it has its channels last, and the engine does not know it */
} node_origin;

typedef struct {
    linnet_graph view;
    node_origin *origins;  /* by node */
    struct graph *storage; /* what the view shows; null if that is the engine's own graph */
} rewritten_graph;

/* Whether the operator is one whose channels ONNX Runtime moves last, unless the plugin objects. */
bool is_layout_sensitive(const linnet_node *n);
/* Whether the rewrite can handle this node. */
bool can_move_channels(const linnet_node *n);
/* Moves the channels last for each node that has `moved` set, and for the element-wise nodes that
 * follow it in its group. Values that cross a group's edge stay as they are. The nodes that were
 * moved get `channels_last`, and the Transposes that are added are not bound. */
linnet_status *move_groups_last(struct graph *g, const size_t *groups, const bool *moved);
/* The same on a copy, which borrows from `from` and `memory`, and must be freed even after a
 * failure. */
linnet_status *rewrite_channels_last(region *memory, const linnet_graph *from, const size_t *groups,
                                     const bool *moved, rewritten_graph *out);
void rewritten_graph_free(rewritten_graph *rewritten);

#endif
