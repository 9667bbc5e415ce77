/* An allocator pairs a source of host, pinned or device memory with a strategy (direct or arena)
 * that works for any of them. Each block retains its allocator, which retains its device. Any
 * thread may call these functions. */
#ifndef LINNET_DEVICE_ALLOCATOR_H
#define LINNET_DEVICE_ALLOCATOR_H

#include "device/arena.h"
#include "device/device.h"
#include "platform/locks.h"

struct linnet_allocator {
    ref_count references;
    linnet_memory_kind kind;
    device *device;              /* null for host memory */
    linnet_memory_source source; /* the caller's, if `allocate` is set */
    bool pools, doubles;
    size_t first_chunk;
    idle_entry idle;
    linnet_allocator *next_arena; /* of the same device */
    os_mutex lock;                /* guards the rest */
    arena arena;
    /* Released blocks that the device may still use, oldest first. */
    arena_block *in_flight, *last_in_flight;
    linnet_allocator_stats stats;
};

/* Ignores the options' device name in favour of `d`. */
linnet_status *allocator_create(const linnet_allocator_options *options, device *d,
                                idle_watch *watch, linnet_allocator **out);
/* These accept null, which stands for the system's heap. */
linnet_allocator *allocator_retain(linnet_allocator *a);
linnet_status *allocator_allocate(linnet_allocator *a, size_t size, buffer **out);

#endif
