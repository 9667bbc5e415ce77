#include "device/buffer.h"

#include "base/call_scope.h"
#include "base/file.h"
#include "platform/memory.h"

#include <stdlib.h>

linnet_status *buffer_out_of_memory(size_t size) {
    return status_new(LINNET_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", size);
}

static void free_buffer(buffer *b) {
    if (b->kind != BUFFER_FILE)
        call_scope_refund(b->size);
    if (b->kind != BUFFER_HEAP)
        os_unmap(b->data, b->size);
    free(b);
}

static linnet_status *adopt_mapping(buffer_kind kind, void *data, size_t size, buffer **out) {
    *out = malloc(sizeof **out);
    if (!*out) {
        os_unmap(data, size);
        return status_no_memory();
    }
    **out = (buffer){1, kind, data, size, free_buffer};
    return NULL;
}

linnet_status *buffer_create(size_t size, buffer **out) {
    /* The heap maps so large a block anew each time, and would fault it in by small pages. Where
     * pages are never taken back, those of the heap would be lost to mappings. */
    enum { LARGEST_REUSED = OS_TAKES_PAGES_BACK ? 32 << 20 : 256 << 10 };
    if (size >= LARGEST_REUSED && size < SIZE_CEILING)
        return buffer_create_persistent(size, out);
    buffer *b = *out = size < SIZE_CEILING && call_scope_charge(size)
                           ? malloc(sizeof *b + CACHE_LINE + size)
                           : NULL;
    if (!b)
        return buffer_out_of_memory(size);
    char *after = (char *)(b + 1);
    *b = (buffer){1, BUFFER_HEAP, after + -(uintptr_t)after % CACHE_LINE, size, free_buffer};
    return NULL;
}

linnet_status *buffer_create_persistent(size_t size, buffer **out) {
    if (size < SMALLEST_MAPPING || size >= SIZE_CEILING)
        return buffer_create(size, out);
    *out = NULL;
    void *data = call_scope_charge(size) ? os_map_pages(size) : NULL;
    return data ? adopt_mapping(BUFFER_PAGES, data, size, out) : buffer_out_of_memory(size);
}

linnet_status *buffer_map_open(const input_file *file, buffer **out) {
    void *data;
    TRY(file_map(file, &data));
    return adopt_mapping(BUFFER_FILE, data, file->size, out);
}

linnet_status *buffer_map(const char *path, buffer **out, os_version *version) {
    input_file file;
    *out = NULL;
    TRY(file_open(path, &file));
    linnet_status *status = buffer_map_open(&file, out);
    file_close(&file);
    if (version)
        *version = file.version;
    return status;
}

void buffer_evict(const buffer *b, const void *data, size_t size) {
    if (b && b->kind == BUFFER_FILE)
        os_evict(data, size);
}

buffer *buffer_retain(buffer *b) {
    if (b)
        ref_retain(&b->references);
    return b;
}

void buffer_release(buffer *b) {
    if (b && ref_release(&b->references))
        b->destroy(b);
}
