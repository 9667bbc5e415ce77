/* The kernels that a plugin registers, and the choice among them. */
#ifndef LINNET_PLUGIN_KERNELS_REGISTRY_H
#define LINNET_PLUGIN_KERNELS_REGISTRY_H

#include "ort_abi/ep_api.h"
#include "ort_abi/kernel.h"

/* An output that is its input's bytes, or that may be written over them. */
typedef struct {
    int input, output;
    bool is_mutable;
} kernel_alias;

typedef struct {
    OrtKernelDef *def;
    OrtKernelCreateFunc create;
    void *context;
} registered_kernel;

/* By ONNX Runtime's rules. Null if none fits the node, or `registry` is null. */
const registered_kernel *registry_find(const OrtKernelRegistry *registry, const linnet_node *n);

bool kernel_wants_host(const OrtKernelDef *def, bool is_output, size_t slot);
/* Null if the output has none. */
const kernel_alias *kernel_alias_of(const OrtKernelDef *def, size_t output);

#endif
