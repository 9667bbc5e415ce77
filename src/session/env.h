/* The environment: the providers that it knows, their devices, and its shared allocators. */
#ifndef LINNET_SESSION_ENV_H
#define LINNET_SESSION_ENV_H

#include "base/cache_folder.h"
#include "base/text.h"
#include "device/allocator.h"
#include "platform/locks.h"

/* A provider's library, whether or not it could be loaded. */
typedef struct provider_entry {
    struct provider_entry *next;
    const char *name;
    provider_handle *provider; /* null if loading failed */
    device_array devices;      /* empty until they are wanted */
    const char *absence;       /* why there are none, once that is known */
} provider_entry;

enum { ALL_KINDS = LINNET_CPU | LINNET_GPU | LINNET_NPU };

struct linnet_env {
    ref_count references;
    idle_watch *watch; /* null if memory is kept */
    cache_folder caches;
    device *cpu;
    struct weight_pool *weights; /* of the sessions that share theirs */
    os_mutex lock;               /* guards the rest */
    region memory;
    provider_entry *providers;
    bool searched;
    linnet_allocator **shared;
    size_t shared_count;
};

/* A reference to `env`, or to the environment that sessions without one share. */
linnet_status *env_acquire(linnet_env *env, linnet_env **out);
/* A reference to the allocator that is shared for this memory, or null. */
linnet_allocator *env_shared_allocator(linnet_env *env, const device *d, linnet_memory_kind kind);

/* A snapshot of devices. */
typedef struct {
    linnet_device_list list; /* first, so that the two convert */
    device_array devices;
    region memory;
} inventory;

/* The CPU, and what is offered by providers that may have these kinds and, unless it is null, have
 * this name. No other provider opens its driver. */
linnet_status *env_inventory(linnet_env *env, unsigned kinds, const char *provider,
                             inventory **out);
void inventory_release(inventory *found);
/* Adds each absent provider and its reason to a message. */
void inventory_explain(const inventory *found, strbuf *message);

/* A reference to the device of this name. A provider's name alone means its first device. */
linnet_status *env_find_device(linnet_env *env, const char *name, device **out);
void env_forget_providers(linnet_env *env);

#endif
