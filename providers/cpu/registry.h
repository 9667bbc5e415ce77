/* Which tuned kernels can run an operator on the CPU. registry.c has the table. */
#ifndef LINNET_CPU_REGISTRY_H
#define LINNET_CPU_REGISTRY_H

#include "cpu/cpu.h"

typedef struct {
    const char *name;
    const char *condition; /* what `accepts` asks, in words */
    /* Whether the kernel suits this node of its operator. Null if it suits all. */
    bool (*accepts)(const cpu_target *target, const node *n);
    /* Prepacks weights, and sets the kernel and its state. It may still decline, by leaving
     * `*chosen` null, for what only the weights' values show. A constant of rank 2 or more may be
     * unaligned now, and may move afterwards. */
    linnet_status *(*prepare)(compiler *cc, node *n, const kernel **chosen, const void **state);
    /* In place of `prepare`, for a kernel whose only state is the cpu_target. */
    const kernel *kernel;
} kernel_candidate;

/* Names every candidate, for linnet_provider's `list_kernels`. */
void registry_list(linnet_kernel_sink *add, void *context);

/* Prepares the first candidate that takes the node. With none, its plain kernel runs. */
linnet_status *registry_prepare(compiler *cc, node *n, const kernel **chosen, const void **state);

/* The predicate of kernels for a first input of float32. */
bool accepts_float32(const cpu_target *target, const node *n);
/* The same for a first input and a result of float64. */
bool accepts_float64(const cpu_target *target, const node *n);

#endif
