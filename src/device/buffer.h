/* Reference-counted memory: the system's, a file's, or a block of an allocator. Any thread may
 * retain and release it. */
#ifndef LINNET_DEVICE_BUFFER_H
#define LINNET_DEVICE_BUFFER_H

#include "base/file.h"
#include "platform/memory.h"

/* Persistent buffers of this size or more are mapped, not taken from the heap. */
enum { SMALLEST_MAPPING = OS_TAKES_PAGES_BACK ? 256 << 10 : 32 << 10 };

typedef enum {
    BUFFER_HEAP,
    BUFFER_PAGES,
    BUFFER_FILE,        /* mapped */
    BUFFER_BLOCK,       /* of an allocator */
    BUFFER_SHARED,      /* see weight_pool.h */
    BUFFER_SLICE,       /* see slices.h */
    BUFFER_WEIGHT_VIEW, /* see kept_weight.h */
    /* These have no data. */
    BUFFER_KEPT_WEIGHT, /* see kept_weight.h */
    BUFFER_UNREAD,      /* see data_file.h */
    BUFFER_TABLE        /* see ops/movement/stored_gather.h */
} buffer_kind;

typedef struct linnet_block {
    ref_count references;
    buffer_kind kind;
    void *data; /* aligned to a cache line, unless it is a slice or a view */
    size_t size;
    void (*destroy)(struct linnet_block *b); /* runs in the module that created the buffer */
} buffer;

/* Uninitialised memory from the heap, which reuses it quickly. For buffers that each call creates.
 */
linnet_status *buffer_create(size_t size, buffer **out);
/* Uninitialised memory for long-lived data. Large sizes get huge pages, which return to the system
 * on release. */
linnet_status *buffer_create_persistent(size_t size, buffer **out);
NEVER_NULL linnet_status *buffer_out_of_memory(size_t size);
/* Maps a file. Use it only at the user's request: later writes to the file are visible, and
 * truncating it crashes the process. `version` may be null. */
linnet_status *buffer_map(const char *path, buffer **out, os_version *version);
linnet_status *buffer_map_open(const input_file *file, buffer **out);

/* Whether it is part of a file or of a file's copy. A small constant should be copied out rather
 * than retain all of that. */
static inline bool buffer_is_of_file(const buffer *b) {
    return b->kind == BUFFER_FILE || b->kind >= BUFFER_SLICE;
}

/* Says that a range will not be read soon. Only a mapped file gives the memory back. */
void buffer_evict(const buffer *b, const void *data, size_t size);

/* These accept null. */
buffer *buffer_retain(buffer *b);
void buffer_release(buffer *b);

#endif
