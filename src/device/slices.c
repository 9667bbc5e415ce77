#include "device/slices.h"

#include "base/bulk.h"
#include "base/call_scope.h"
#include "platform/memory.h"
#include "platform/processor.h"

#include <stdlib.h>

/* Reading less than this takes less time than starting a thread. */
enum { BYTES_PER_THREAD = 4 << 20 };

typedef struct {
    ref_count slices;
    char *data;
    size_t size;
    ref_count users[]; /* of each huge page */
} pages;

typedef struct {
    buffer memory; /* first, so that a pointer to it can be cast back */
    pages *of;
} slice;

static range pages_under(const slice *s) {
    size_t at = (size_t)((char *)s->memory.data - s->of->data);
    return (range){at / HUGE_PAGE, divide_up(at + s->memory.size, HUGE_PAGE)};
}

static void destroy_slice(buffer *b) {
    pages *p = ((slice *)b)->of;
    for (range r = pages_under((slice *)b); r.begin < r.end; r.begin++) {
        size_t at = r.begin * HUGE_PAGE, size = min_size(HUGE_PAGE, p->size - at);
        if (!ref_release(&p->users[r.begin]))
            continue;
        os_evict(p->data + at, size);
        call_scope_refund(size);
    }
    free(b);
    if (!ref_release(&p->slices))
        return;
    os_unmap(p->data, max_size(p->size, 1));
    free(p);
}

static buffer *fill_slice(slice *s, pages *of, const void *data, size_t size) {
    *s = (slice){{1, BUFFER_SLICE, (void *)data, size, destroy_slice}, of};
    ref_retain(&of->slices);
    for (range r = pages_under(s); r.begin < r.end; r.begin++)
        ref_retain(&of->users[r.begin]);
    return &s->memory;
}

linnet_status *slice_create(size_t size, buffer **out) {
    *out = NULL;
    if (size > os_memory_bytes() || !call_scope_charge(size))
        return buffer_out_of_memory(size);
    pages *p = calloc(1, sizeof *p + divide_up(size, HUGE_PAGE) * sizeof(ref_count));
    slice *s = malloc(sizeof *s);
    if (!p || !s || !(p->data = os_map_pages(max_size(size, 1)))) {
        free(p);
        free(s);
        return buffer_out_of_memory(size);
    }
    p->size = size;
    *out = fill_slice(s, p, p->data, size);
    return NULL;
}

linnet_status *slice_subrange(const buffer *from, const void *data, size_t size, buffer **out) {
    slice *s = malloc(sizeof *s);
    NEED(s);
    *out = fill_slice(s, ((const slice *)from)->of, data, size);
    return NULL;
}

static linnet_status *read_whole(const input_file *file, const char *path, size_t threads,
                                 buffer **out) {
    TRY(file_await_writers(file));
    TRY(slice_create(file->size, out));
    NEED(*out);
    team readers;
    size_t useful = file->size / BYTES_PER_THREAD;
    if (!threads && useful > 1)
        threads = (size_t)os_usable_cores();
    team_create(&readers, min_size(threads, useful));
    linnet_status *status = bulk_read(&readers, file, 0, (*out)->data, file->size, NULL);
    team_destroy(&readers);
    return status ? status : file_check_unchanged(file, path);
}

linnet_status *slice_read_file(const char *path, size_t threads, buffer **out,
                               os_version *version) {
    input_file file;
    *out = NULL;
    TRY(file_open(path, &file));
    linnet_status *status = read_whole(&file, path, threads, out);
    file_close(&file);
    *version = file.version;
    if (status) {
        buffer_release(*out);
        *out = NULL;
    }
    return status;
}
