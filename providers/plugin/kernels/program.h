/* A part, or a branch of an If in one, as a list of a plugin's kernels. It holds the state of its
 * run too, since its instance's lock allows only one. */
#ifndef LINNET_PLUGIN_KERNELS_PROGRAM_H
#define LINNET_PLUGIN_KERNELS_PROGRAM_H

#include "ops/op.h"
#include "plugin/instance.h"
#include "plugin/kernels/registry.h"

typedef struct kernel_program kernel_program;

/* A value of the program's graph. The arrays are by memory_side. */
typedef struct {
    size_t input, output; /* its first place among the graph's, or LINNET_NONE */
    size_t last_step;     /* that needs it; the count of steps for an output */
    OrtValue *constant[2];
    bool is_constant, stays_on_host; /* the second is for a constant that the host reads */
    /* During a run: */
    bool is_there[2];
    tensor t;
    void *data[2];
    pool_block *held[2]; /* null for memory that is the engine's or a constant's */
} value_slot;

/* With neither a kernel nor branches, the host runs the node. */
typedef struct {
    const node *node;
    const OrtKernelDef *def;
    OrtKernelInfo *info;
    OrtKernelImpl *kernel;
    struct branch {
        kernel_program *program;
        size_t first_captured;
    } branches[2]; /* else, then */
} kernel_step;

struct kernel_program {
    region memory;
    plugin_instance *instance;
    graph *g; /* without its constants' elements */
    kernel_step *steps;
    size_t step_count;
    value_slot *slots; /* by id */
    /* Room for the inputs and outputs of any one step. */
    OrtValue *values;
    const OrtValue **arguments;
    tensor **tensors, *shapes;
};

/* Without memory of its own, a device computes in the host's. */
static inline memory_side side_for(const plugin_instance *instance, bool wants_host) {
    return wants_host || !instance->device->transfer ? ON_HOST : ON_DEVICE;
}

/* ---- rewrite.c ---- */

/* The plugin's kernel for the node, or null. `*shown` is the node as that kernel knows it. */
linnet_status *find_kernel(const plugin_instance *instance, region *memory, const node *n,
                           linnet_node *shown, const registered_kernel **kernel);
/* Replaces an inferred graph with the one that the plugin is fastest on. Nodes that only the plugin
 * can run are unbound, or have `channels_last`. */
linnet_status *rewrite_for_kernels(const plugin_instance *instance, graph **g);

/* ---- build.c ---- */

/* Takes over an unbound graph. `is_size` says which inputs follow from shapes. Destroy the program
 * even after a failure. */
linnet_status *kernel_program_create(plugin_instance *instance, graph *g, const bool *is_size,
                                     kernel_program **out);
void kernel_program_destroy(kernel_program *p);

/* ---- run.c ---- */

/* May return while the device is still at work. */
linnet_status *kernel_program_run(kernel_program *p, const linnet_execution *execution);

#endif
