/* Compiled blobs on disk. The cache is only ever a short cut, so nothing here can fail. */
#ifndef LINNET_NPU_CACHE_H
#define LINNET_NPU_CACHE_H

#include "base/cache_folder.h"

/* A copy in pages of its own, since the driver may read it for as long as the graph lives. */
typedef struct {
    void *bytes; /* null if there is no entry, or it is damaged or stale */
    size_t size;
} cached_blob;

cached_blob cache_read(cache_folder folder, digest key);
void cache_close(cached_blob *blob);
void cache_write(cache_folder folder, digest key, const void *bytes, size_t size);

#endif
