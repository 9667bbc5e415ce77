/* A file is a header, zeros up to the end of its page, and the driver's blob. */
#include "cache.h"

#include "base/os.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, BLOB_OFFSET = 4096 };

typedef struct {
    char magic[12];
    uint32_t version;
    digest key, contents;
} header;

static header header_for(digest key, const void *bytes, size_t size) {
    return (header){"linnet-npu", FORMAT_VERSION, key, digest_add(key, bytes, size)};
}

static bool locate(const char *folder, digest key, char *path) {
    return *folder && snprintf(path, PATH_MAX, "%s/npu/%016" PRIx64 "%016" PRIx64, folder,
                               key.halves[0], key.halves[1]) < PATH_MAX;
}

cached_blob cache_read(const char *folder, digest key) {
    char path[PATH_MAX];
    cached_blob blob = {0};
    linnet_status *absent =
        locate(folder, key, path) ? os_map_file(path, &blob.mapping, &blob.mapped) : NULL;
    if (absent) {
        linnet_status_free(absent);
        return (cached_blob){0};
    }
    if (blob.mapped > BLOB_OFFSET) {
        blob.bytes = (const char *)blob.mapping + BLOB_OFFSET;
        blob.size = blob.mapped - BLOB_OFFSET;
        header expected = header_for(key, blob.bytes, blob.size);
        if (memcmp(&expected, blob.mapping, sizeof expected) == 0)
            return blob;
    }
    cache_close(&blob);
    return blob;
}

void cache_close(cached_blob *blob) {
    if (blob->mapping)
        os_unmap(blob->mapping, blob->mapped);
    *blob = (cached_blob){0};
}

void cache_write(const char *folder, digest key, const void *bytes, size_t size) {
    char path[PATH_MAX];
    char *file = locate(folder, key, path) ? calloc(1, BLOB_OFFSET + size) : NULL;
    if (!file)
        return;
    header start = header_for(key, bytes, size);
    memcpy(file, &start, sizeof start);
    memcpy(file + BLOB_OFFSET, bytes, size);
    os_replace_file(path, file, BLOB_OFFSET + size);
    free(file);
}
