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
    OrtSyncStream *stream;     /* may be null */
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

/* ---- kernel_info.c ---- */

/* What an OrtKernelInfo borrows from the session that it is made for. */
typedef struct {
    const OrtLogger *logger;
    const OrtSessionOptions *options;
    kernel_services *services;
    const OrtMemoryInfo *memory; /* where the kernel computes */
    OrtSession *session;         /* null for a plugin's kernel */
    const struct OrtEp *ep;      /* null for a custom operator */
} kernel_owner;

struct OrtKernelInfo {
    ref_count references;
    region memory;
    kernel_owner owner;
    /* Set it to null before the node goes. Constants not asked for until then are not shown. */
    const linnet_node *node;
    const char *name, *op_type, *domain;
    int opset;
    size_t input_count, output_count, attribute_count;
    linnet_port *ports;    /* the inputs, then the outputs */
    OrtValue **constants;  /* owned; for each input, once it was asked for */
    OrtOpAttr *attributes; /* region_grow made it */
};

/* A copy of the node, which ort_ReleaseKernelInfo releases. */
OrtStatus *kernel_info_create(const kernel_owner *owner, const linnet_node *node,
                              OrtKernelInfo **out);
/* Null if the node does not have it. */
const OrtOpAttr *kernel_info_attribute(const OrtKernelInfo *info, const char *name);

#endif
