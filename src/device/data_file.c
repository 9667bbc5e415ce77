#include "device/data_file.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    ref_count references;
    input_file opened;
    bool is_open;
    char *real_path; /* absolute, in case the working folder changes */
    char name[];
} data_file;

typedef struct {
    buffer memory; /* first, so that a pointer to it can be cast back */
    data_file *file;
    size_t offset;
} unread_range;

static void release_file(data_file *f) {
    if (!ref_release(&f->references))
        return;
    if (HAS_FILES && f->is_open)
        file_close(&f->opened);
    free(f->real_path);
    free(f);
}

static void destroy_range(buffer *b) {
    release_file(((unread_range *)b)->file);
    free(b);
}

static linnet_status *make_range(data_file *f, size_t offset, size_t size, buffer **out) {
    unread_range *r = malloc(sizeof *r);
    NEED(r);
    ref_retain(&f->references);
    *r = (unread_range){{1, BUFFER_UNREAD, NULL, size, destroy_range}, f, offset};
    *out = &r->memory;
    return NULL;
}

static linnet_status *open_file(data_file *f, bool keep_open, buffer **out) {
    TRY(file_open(f->name, &f->opened));
    linnet_status *status = file_await_writers(&f->opened);
    f->is_open = keep_open;
    if (!keep_open)
        file_close(&f->opened);
    TRY(status);
    TRY(file_real_path(f->name, &f->real_path));
    return make_range(f, 0, f->opened.size, out);
}

linnet_status *data_file_open(const char *path, bool keep_open, buffer **out, os_version *version) {
    *out = NULL;
    data_file *f = calloc(1, sizeof *f + strlen(path) + 1);
    NEED(f);
    atomic_init(&f->references, 1);
    memcpy(f->name, path, strlen(path) + 1);
    linnet_status *status = open_file(f, keep_open, out);
    *version = f->opened.version;
    release_file(f);
    return status;
}

linnet_status *unread_subrange(const buffer *whole, size_t offset, size_t size, buffer **out) {
    return make_range(((const unread_range *)whole)->file, offset, size, out);
}

linnet_status *unread_failure(const buffer *unread, linnet_status *status) {
    return status ? status_within(status, "external data '%s'",
                                  ((const unread_range *)unread)->file->name)
                  : NULL;
}

static linnet_status *read_range(const unread_range *r, team *threads, range part, void *data,
                                 digest *sum, bool checks_times) {
    if (!HAS_FILES)
        return UNSUPPORTED("there are no files");
    const data_file *f = r->file;
    input_file file = f->opened;
    if (!f->is_open)
        TRY(file_open(f->real_path, &file));
    file.version = f->opened.version;
    linnet_status *status =
        bulk_read(threads, &file, r->offset + part.begin, data, part.end - part.begin, sum);
    if (!status && checks_times)
        status = file_check_unchanged(&file, f->real_path);
    if (!f->is_open)
        file_close(&file);
    return status;
}

linnet_status *unread_fetch(const buffer *unread, team *threads, range part, void *data,
                            digest *sum) {
    return unread_failure(unread,
                          read_range((const unread_range *)unread, threads, part, data, sum, true));
}

linnet_status *unread_refetch(const buffer *unread, team *threads, range part, void *data,
                              digest sum) {
    digest found;
    linnet_status *status =
        read_range((const unread_range *)unread, threads, part, data, &found, false);
    return unread_failure(unread,
                          status || digest_equal(found, sum) ? status : file_changed_error());
}
