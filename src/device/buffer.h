/* Counted memory: the system's, a mapped file, or a block of an allocator. */
#ifndef LINNET_DEVICE_BUFFER_H
#define LINNET_DEVICE_BUFFER_H

#include "base/status.h"

/* Lasting memory of this size or more is mapped, not taken from the heap. */
enum { SMALLEST_MAPPING = 256 << 10 };

typedef enum { BUFFER_HEAP, BUFFER_PAGES, BUFFER_FILE, BUFFER_BLOCK } buffer_kind;

typedef struct linnet_block {
    ref_count references;
    buffer_kind kind;
    void *data; /* aligned to a cache line */
    size_t size;
    void (*give_back)(struct linnet_block *b); /* of a block */
    uint64_t stamp;                            /* of a file: see os_file */
} buffer;

/* Uninitialised memory from the heap, which recycles it: for what is made on every call. */
linnet_status *buffer_create(size_t size, buffer **out);
/* Uninitialised memory that is kept for long. Large sizes get huge pages, which go straight back to
 * the system on release. */
linnet_status *buffer_create_lasting(size_t size, buffer **out);
linnet_status *buffer_map(const char *path, buffer **out);
/* A copy of a whole file, which may change afterwards. */
linnet_status *buffer_read(const char *path, buffer **out);

/* Says that a range will not be read soon. Only a mapped file gives the memory back. */
void buffer_evict(const buffer *b, const void *data, size_t size);

/* These accept null. */
buffer *buffer_retain(buffer *b);
void buffer_release(buffer *b);

#endif
