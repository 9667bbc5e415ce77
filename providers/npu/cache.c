/* A file is a header, zeros up to the end of its page, and the driver's blob. */
#include "cache.h"

#include "base/bulk.h"
#include "platform/memory.h"

#include <string.h>

enum { FORMAT_VERSION = 2, BLOB_OFFSET = 4096 };

typedef struct {
    cache_header start;
    digest sum;
    char zeros[BLOB_OFFSET - sizeof(cache_header) - sizeof(digest)];
} header;

static bool read_blob(const input_file *file, header *expected, cached_blob *blob) {
    header found;
    if (file->size <= sizeof found)
        return false;
    blob->size = file->size - sizeof found;
    blob->bytes = os_map_pages(blob->size);
    return blob->bytes && status_ignore(file_read_at(file, 0, &found, sizeof found)) &&
           status_ignore(bulk_read(&(team){.size = 1}, file, sizeof found, blob->bytes, blob->size,
                                   &expected->sum)) &&
           memcmp(expected, &found, sizeof found) == 0;
}

cached_blob cache_read(cache_folder folder, digest key) {
    cache_entry entry;
    cache_locate(folder, NPU_CACHE, key, &entry);
    header expected = {cache_header_for(NPU_CACHE, FORMAT_VERSION, key)};
    cached_blob blob = {0};
    input_file file;
    if (!cache_open(&entry, (file_piece){&expected.start, sizeof expected.start}, &file))
        return blob;
    if (!read_blob(&file, &expected, &blob))
        cache_close(&blob);
    file_close(&file);
    return blob;
}

void cache_close(cached_blob *blob) {
    if (blob->bytes)
        os_unmap(blob->bytes, blob->size);
    *blob = (cached_blob){0};
}

void cache_write(cache_folder folder, digest key, const void *bytes, size_t size) {
    cache_entry entry;
    cache_locate(folder, NPU_CACHE, key, &entry);
    header start = {cache_header_for(NPU_CACHE, FORMAT_VERSION, key)};
    if (status_ignore(bulk_digest(&(team){.size = 1}, bytes, size, &start.sum)))
        cache_store(&entry, (file_piece[]){{&start, sizeof start}, {bytes, size}}, 2);
}
