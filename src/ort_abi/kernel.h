/* What the code of a custom operator or a plugin sees of a node and of one run of it. */
#ifndef LINNET_ORT_ABI_KERNEL_H
#define LINNET_ORT_ABI_KERNEL_H

#include "base/thread_pool.h"
#include "ort_abi/logger.h"
#include "ort_abi/value.h"

#include <linnet/provider.h>

/* What a session offers to kernels. The session embeds it, and any thread may call it. */
typedef struct kernel_services {
    /* The caller releases the allocator. */
    OrtStatus *(*allocator)(struct kernel_services *self, const OrtMemoryInfo *info,
                            OrtAllocator **out);
    /* The threads for one KernelContext_ParallelFor. */
    OrtStatus *(*threads)(struct kernel_services *self, team *out);
} kernel_services;

/* Whoever calls the code embeds this in a struct of its own. */
struct OrtKernelContext {
    size_t input_count, output_count;
    const OrtValue *const *inputs; /* null for an omitted one */
    /* `index` is in range. It gives the same value when asked again, and null for an omitted
     * output. */
    OrtStatus *(*output)(OrtKernelContext *self, size_t index, const int64_t *dims, size_t rank,
                         OrtValue **out);
    const OrtLogger *logger;
    kernel_services *services; /* null leaves the heap and the calling thread */
};

/* It borrows all that it points to, unless CreateOpAttr made it. */
struct OrtOpAttr {
    const char *name;
    OrtOpAttrType type;
    size_t count; /* of numbers or strings */
    /* As ReadOpAttr gives it: a STRING has no terminator, and each of STRINGS has one. */
    const void *data;
    size_t size;
    const OrtValue *tensor; /* of a TENSOR */
};

/* Copies an attribute into `memory`. */
OrtStatus *attribute_read(region *memory, const linnet_attribute *from, OrtOpAttr *to);
/* The other way, for one that CreateOpAttr made. */
OrtStatus *attribute_write(region *memory, const OrtOpAttr *from, linnet_attribute *to);

#endif
