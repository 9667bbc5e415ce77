/* Hosts a plugin that registers kernels: what the rest of the host calls. */
#ifndef LINNET_PLUGIN_KERNELS_KERNELS_H
#define LINNET_PLUGIN_KERNELS_KERNELS_H

#include "plugin/instance.h"

/* ---- groups.c ---- */

/* The arrays are by node. */
typedef struct {
    plugin_instance *instance;
    region *memory;
    const linnet_info *model;
    bool *is_taken;                /* the plugin's answer */
    size_t *group_of, group_count; /* at first, only the fused groups */
    const char **reasons;          /* at first, set for the nodes that it may not take */
    map *sizes;                    /* gets the names of the values that follow from shapes */
} kernel_placement;

/* Puts the nodes that have kernels, and the shape arithmetic between them, into few groups. */
linnet_status *group_kernels(kernel_placement *k, const linnet_graph *view);

/* ---- executable.c ---- */

linnet_status *kernel_executable_create(plugin_instance *instance, const linnet_graph *part,
                                        const map *sizes, linnet_executable **out);

#endif
