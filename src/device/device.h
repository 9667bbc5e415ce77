/* Loaded providers and their devices. A device retains its provider, which keeps its library
 * loaded. Threads may share both. */
#ifndef LINNET_DEVICE_DEVICE_H
#define LINNET_DEVICE_DEVICE_H

#include "base/idle.h"
#include "base/region.h"
#include "platform/locks.h"

#include <linnet/provider.h>

typedef struct linnet_provider_handle {
    ref_count references;
    linnet_provider *self; /* what its functions are called with */
    linnet_provider api;   /* a checked copy, null where an older provider's struct ends */
    void *library;         /* null if it is linked in */
} provider_handle;

/* Takes over the provider and its library, even on failure. */
linnet_status *provider_adopt(linnet_provider *provider, void *library, provider_handle **out);

typedef struct {
    ref_count references;
    provider_handle *provider;
    size_t index;
    linnet_device info;
    region memory;
    idle_entry idle;
    os_mutex arenas_lock;     /* taken before any allocator's own */
    linnet_allocator *arenas; /* those of its memory, linked by `next_arena` */
} device;

typedef struct {
    device **at;
    size_t count;
} device_array;

/* All of the provider's devices, or none and an error. */
linnet_status *devices_discover(provider_handle *provider, idle_watch *watch, device_array *out);
/* Adds the provider's `offline_device`. */
linnet_status *device_add_offline(provider_handle *provider, idle_watch *watch, device_array *to);
bool device_array_add(device_array *array, device *d);
void device_array_free(device_array *array);

/* The rest accept null, which stands for the host. */
device *device_retain(device *d);
void device_release(device *d);
void device_trim(device *d);

/* A mark is a position in the device's queue. These give the latest queued and the latest finished,
 * or 0 if it has no queue. */
uint64_t device_queued(const device *d);
uint64_t device_finished(const device *d);
linnet_status *device_wait(const device *d, uint64_t mark);
/* Waits for all that is queued. */
linnet_status *device_finish(const device *d);

/* Puts the device's name in front of a failure. Passes null through. */
linnet_status *device_failure(const device *d, linnet_status *status);

#endif
