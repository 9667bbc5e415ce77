/* Compiled blobs on disk. The cache is only ever a short cut, so nothing here can fail. */
#ifndef LINNET_NPU_CACHE_H
#define LINNET_NPU_CACHE_H

#include "digest.h"

typedef struct {
    void *mapping;
    size_t mapped;
    const void *bytes; /* null if there is no entry, or it is damaged or stale */
    size_t size;
} cached_blob;

cached_blob cache_read(const char *folder, digest key);
void cache_close(cached_blob *blob);
void cache_write(const char *folder, digest key, const void *bytes, size_t size);

#endif
