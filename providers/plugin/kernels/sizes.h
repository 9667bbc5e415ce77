/* Shape arithmetic. The host does it between a part's kernels, with plain ones, since a round trip
 * to the device or a part on the CPU would cost far more than these few numbers do. */
#ifndef LINNET_PLUGIN_KERNELS_SIZES_H
#define LINNET_PLUGIN_KERNELS_SIZES_H

#include "passes/infer.h"

static inline bool runs_on_host(const node *n) {
    return n->op && !n->channels_last && op_can_run_early(n);
}

static inline bool reads_only_shapes(const node *n) {
    return node_is(n, "Shape") || node_is(n, "Size");
}

/* Whether the host can run the node, and its results are a few numbers. */
bool is_cheap_on_host(const node *n);
/* Whether it is also made only from constants and values that have `is_size` set, by id. */
bool follows_from_sizes(const node *n, const bool *is_size);
void mark_sizes(const node *n, bool *is_size);

#endif
