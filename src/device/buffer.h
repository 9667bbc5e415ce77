/* Counted memory: the system's, a file's, or a block of an allocator. */
#ifndef LINNET_DEVICE_BUFFER_H
#define LINNET_DEVICE_BUFFER_H

#include "base/os.h"

/* Lasting memory of this size or more is mapped, not taken from the heap. */
enum { SMALLEST_MAPPING = 256 << 10 };

typedef enum {
    BUFFER_HEAP,
    BUFFER_PAGES,
    BUFFER_FILE,  /* mapped */
    BUFFER_BLOCK, /* of an allocator */
    BUFFER_SLICE, /* see slices.h */
    BUFFER_LOAN,  /* see deposit.h */
    /* These have no data. */
    BUFFER_DEPOSIT, /* see deposit.h */
    BUFFER_UNREAD,  /* see data_file.h */
    BUFFER_TABLE    /* see ops/movement/stored_gather.h */
} buffer_kind;

typedef struct linnet_block {
    ref_count references;
    buffer_kind kind;
    void *data; /* aligned to a cache line, unless it is a slice or a loan */
    size_t size;
    void (*give_back)(struct linnet_block *b); /* the maker's code, whichever module releases it */
} buffer;

/* Uninitialised memory from the heap, which recycles it: for what is made on every call. */
linnet_status *buffer_create(size_t size, buffer **out);
/* Uninitialised memory that is kept for long. Large sizes get huge pages, which go straight back to
 * the system on release. */
linnet_status *buffer_create_lasting(size_t size, buffer **out);
NEVER_NULL linnet_status *buffer_refusal(size_t size);
/* Only where the user chose it: a write to the file shows, and cutting it raises SIGBUS. `version`
 * may be null. */
linnet_status *buffer_map(const char *path, buffer **out, os_version *version);
linnet_status *buffer_map_open(const input_file *file, buffer **out);

/* Whether it is part of a file or of its copy, which a small constant should not keep alive. */
static inline bool buffer_is_of_file(const buffer *b) {
    return b->kind == BUFFER_FILE || b->kind >= BUFFER_SLICE;
}

/* Says that a range will not be read soon. Only a mapped file gives the memory back. */
void buffer_evict(const buffer *b, const void *data, size_t size);

/* These accept null. */
buffer *buffer_retain(buffer *b);
void buffer_release(buffer *b);

#endif
