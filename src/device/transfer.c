#include "device/transfer.h"

#include <string.h>

static linnet_status *queue_copy(device *d, linnet_direction direction, void *to, const void *from,
                                 size_t size) {
    idle_touch(&d->idle);
    return device_failure(
        d, d->provider->api.copy(d->provider->self, d->index, direction, to, from, size));
}

static linnet_status *copy_and_wait(device *d, linnet_direction direction, void *to,
                                    const void *from, size_t size) {
    TRY(queue_copy(d, direction, to, from, size));
    return device_finish(d);
}

/* A staged copy goes in pieces, so that the host copies one while the device copies another. */
enum { SMALLEST_PIECE = 1 << 20, MOST_PIECES = 16 };

static size_t piece_size(size_t size) {
    return round_up(divide_up(size, MOST_PIECES), SMALLEST_PIECE);
}

static linnet_status *upload_staged(device *d, char *to, const char *from, size_t size,
                                    char *stage) {
    for (size_t at = 0; at < size; at += piece_size(size)) {
        size_t length = min_size(piece_size(size), size - at);
        TRY(queue_copy(d, LINNET_TO_DEVICE, to + at, memcpy(stage + at, from + at, length),
                       length));
    }
    return NULL;
}

static linnet_status *download_staged(device *d, char *to, const char *from, size_t size,
                                      char *stage) {
    size_t piece = piece_size(size), count = divide_up(size, piece);
    uint64_t marks[MOST_PIECES];
    for (size_t i = 0, at = 0; i < count; i++, at += piece) {
        TRY(queue_copy(d, LINNET_TO_HOST, stage + at, from + at, min_size(piece, size - at)));
        marks[i] = device_queued(d);
    }
    for (size_t i = 0, at = 0; i < count; i++, at += piece) {
        TRY(device_wait(d, marks[i]));
        memcpy(to + at, stage + at, min_size(piece, size - at));
    }
    return NULL;
}

static linnet_status *upload(device *d, void *to, location from, size_t size,
                             linnet_allocator *staging) {
    if (from.device == d)
        return queue_copy(d, LINNET_TO_DEVICE, to, from.data, size);
    if (!staging || staging->device != d)
        return copy_and_wait(d, LINNET_TO_DEVICE, to, from.data, size);
    buffer *stage;
    TRY(allocator_allocate(staging, size, &stage));
    linnet_status *status = upload_staged(d, to, from.data, size, stage->data);
    /* The allocator does not reuse the block until the copy is done. */
    buffer_release(stage);
    return status;
}

static linnet_status *download(device *d, location to, const void *from, size_t size,
                               linnet_allocator *staging) {
    if (!staging || staging->device != d || to.device == d)
        return copy_and_wait(d, LINNET_TO_HOST, to.data, from, size);
    buffer *stage;
    TRY(allocator_allocate(staging, size, &stage));
    linnet_status *status = download_staged(d, to.data, from, size, stage->data);
    buffer_release(stage);
    return status;
}

static linnet_status *through_host(device *target, void *to, device *source, const void *from,
                                   size_t size, linnet_allocator *staging) {
    linnet_allocator *home = staging && staging->device == target ? staging : NULL;
    buffer *between;
    TRY(allocator_allocate(home, size, &between));
    linnet_status *status = download(source, location_in(home, between->data), from, size, staging);
    if (!status)
        status = upload(target, to, location_in(home, between->data), size, NULL);
    buffer_release(between);
    return status;
}

linnet_status *transfer(location to, location from, size_t size, linnet_allocator *staging) {
    device *target = location_device(to), *source = location_device(from);
    if (!size)
        return NULL;
    if (target && target == source)
        return queue_copy(target, LINNET_WITHIN_DEVICE, to.data, from.data, size);
    if (target && source)
        return through_host(target, to.data, source, from.data, size, staging);
    if (target)
        return upload(target, to.data, from, size, staging);
    if (source)
        return download(source, to, from.data, size, staging);
    memmove(to.data, from.data, size);
    return NULL;
}
