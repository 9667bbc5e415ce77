/* The operators that the GPU takes, and what runs each. */
#ifndef LINNET_CUDA_REGISTRY_H
#define LINNET_CUDA_REGISTRY_H

#include "graph/graph.h"

#include <linnet/provider.h>

#define GPU_REALS (TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT16) | TYPE_BIT(LINNET_BFLOAT16))
#define GPU_INTEGERS (TYPES_INDEX | TYPE_BIT(LINNET_INT8) | TYPE_BIT(LINNET_UINT8))
#define GPU_TYPES (GPU_REALS | GPU_INTEGERS | TYPES_BOOL)

typedef struct method method;

typedef struct {
    const method *method;
    const char *name;
    const char *condition; /* in words, for listings; may be null */
} gpu_candidate;

typedef struct {
    const char *name;
    /* In order of preference, up to a null method. Null if the host always computes the operator,
     * or a pass always replaces it. The last one never declines. */
    const gpu_candidate *candidates;
    type_set types;           /* of its first input; none if only passes make it */
    unsigned host_inputs;     /* bits of the inputs whose elements planning reads */
    bool is_shape_arithmetic; /* it may be part of the arithmetic that gives such an input */
    const char *(*objection)(const linnet_node *n); /* null, or why this node is declined */
    const char *becomes;                            /* what a pass replaces it with */
    const char *domain;                             /* null for ONNX's own, and for Linnet's */
} gpu_operator;

/* Null if the GPU lacks it. */
const gpu_operator *gpu_operator_named(const char *domain, const char *name);

static inline const gpu_operator *gpu_operator_of(const node *n) {
    return gpu_operator_named(n->domain ? n->domain : "", n->op_type);
}

static inline bool is_host_input(const gpu_operator *o, size_t slot) {
    return o && slot < 32 && (o->host_inputs >> slot & 1);
}

void list_gpu_kernels(linnet_kernel_sink *add, void *context);

#endif
