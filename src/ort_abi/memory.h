/* Kinds of memory, and allocators. */
#ifndef LINNET_ORT_ABI_MEMORY_H
#define LINNET_ORT_ABI_MEMORY_H

#include "ort_abi/api.h"

/* A plain value, which may be copied. */
struct OrtMemoryInfo {
    OrtMemoryInfoDeviceType device_type;
    OrtDeviceMemoryType memory_type;
    uint32_t vendor;
    int device_id;
    uint32_t alignment;
    OrtAllocatorType allocator_type;
    OrtMemType use;
    char name[100];
};

enum { VENDOR_NVIDIA = 0x10de };

extern const OrtMemoryInfo CPU_MEMORY;
OrtMemoryInfo cuda_memory(linnet_memory_kind kind, int device_id);

linnet_memory_kind memory_kind(const OrtMemoryInfo *info);
/* True for the same memory of the same device, whatever the names and strategies. */
bool same_memory(const OrtMemoryInfo *a, const OrtMemoryInfo *b);

/* In bytes, with 0 for the default. */
struct OrtArenaCfg {
    size_t limit, first_chunk;
    linnet_growth growth;
    /* With both, blocks come straight from these functions of the caller's. */
    void *(*external_alloc)(size_t size);
    void (*external_free)(void *data);
};

/* The C library's heap. It is never released. */
OrtAllocator *default_allocator(void);
/* Wraps one of the engine's allocators, which was made with `options`, and takes it over even on
 * failure. Any thread may use the result, and ort_ReleaseAllocator releases it. */
OrtStatus *allocator_expose(linnet_allocator *engine, const linnet_allocator_options *options,
                            const OrtMemoryInfo *info, OrtAllocator **out);
/* Another reference to one that allocator_expose made. Any other is returned as it is. */
OrtAllocator *allocator_share(OrtAllocator *allocator);
/* What allocator_expose was given, or null for any other allocator. */
linnet_allocator *allocator_engine(const OrtAllocator *allocator);
/* These three are only for one that allocator_expose made. The device's name is "" for the host. */
const OrtMemoryInfo *allocator_memory(const OrtAllocator *allocator);
bool allocator_is_arena(const OrtAllocator *allocator);
const char *allocator_device(const OrtAllocator *allocator);

/* Memory from a caller's allocator, for what is handed to the caller. */
OrtStatus *give_bytes(OrtAllocator *allocator, size_t size, void *pointer);
OrtStatus *give_text(OrtAllocator *allocator, const char *text, char **out);
/* An array of copies, or null if `count` is 0. */
OrtStatus *give_texts(OrtAllocator *allocator, const char *const *texts, size_t count, char ***out);
/* Writes text and its terminator to a buffer of `*size` bytes, and sets `*size` to what that takes.
 * A null buffer only asks. */
OrtStatus *fill_text(const char *text, char *out, size_t *size);

#endif
