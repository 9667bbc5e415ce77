#include "base/bulk.h"

#include <stdlib.h>

/* Small enough to be hashed while it is still in the core's cache. */
enum { PIECE = 256 << 10 };

typedef struct {
    const input_file *file; /* null if the bytes are there already */
    size_t offset, size;
    char *data;
    digest *sums; /* for each piece; may be null */
    _Atomic(linnet_status *) failure;
} bulk_job;

static void take_piece(void *context, size_t index, size_t thread) {
    bulk_job *job = context;
    size_t at = index * PIECE, size = min_size(PIECE, job->size - at);
    linnet_status *status = HAS_FILES && job->file
                                ? file_read_at(job->file, job->offset + at, job->data + at, size)
                                : NULL;
    if (status)
        linnet_status_free(atomic_exchange(&job->failure, status));
    else if (job->sums)
        job->sums[index] = digest_add((digest){0}, job->data + at, size);
    (void)thread;
}

linnet_status *bulk_read(team *threads, const input_file *file, size_t offset, void *data,
                         size_t size, digest *sum) {
    size_t count = divide_up(size, PIECE);
    bulk_job job = {file, offset, size, data};
    if (sum)
        NEED(job.sums = calloc(count + 1, sizeof(digest)));
    team_run(threads, count, take_piece, &job);
    if (sum)
        *sum = digest_add((digest){0}, job.sums, count * sizeof(digest));
    free(job.sums);
    linnet_status *failure = atomic_load(&job.failure);
    return failure ? failure : check_stop();
}

linnet_status *bulk_digest(team *threads, const void *data, size_t size, digest *sum) {
    return bulk_read(threads, NULL, 0, (void *)data, size, sum);
}
