/* Copies between any two memories. */
#ifndef LINNET_DEVICE_TRANSFER_H
#define LINNET_DEVICE_TRANSFER_H

#include "device/allocator.h"

typedef struct {
    void *data;
    linnet_memory_kind kind;
    device *device; /* null for host memory */
} location;

/* `home` may be null, for host memory. */
static inline location location_in(const linnet_allocator *home, void *data) {
    return (location){data, home ? home->kind : LINNET_HOST_MEMORY, home ? home->device : NULL};
}

/* The device whose memory this is, or null if the host can read it. */
static inline device *location_device(location at) {
    return at.kind == LINNET_DEVICE_MEMORY ? at.device : NULL;
}

/* A copy to the host is complete on return. A copy to a device may still be queued, but only if its
 * source is that device's own or pinned memory. Other host memory is copied through `staging`, if
 * that is the same device's pinned allocator. It may be null. */
linnet_status *transfer(location to, location from, size_t size, linnet_allocator *staging);

#endif
