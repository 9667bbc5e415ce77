#include "device/allocator.h"

#include "base/call_scope.h"
#include "base/lock.h"
#include "platform/memory.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_FIRST_CHUNK = 1 << 20, LARGEST_DOUBLED_CHUNK = 1 << 30 };

static const char *const KIND_NAMES[] = {"host", "pinned", "device"};

static void free_at_source(linnet_allocator *a, void *data, size_t size) {
    if (a->source.allocate)
        a->source.free(a->source.context, data, size);
    else if (a->device)
        a->device->provider->api.free(a->device->provider->self, a->device->index, a->kind, data,
                                      size);
    else if (size >= SMALLEST_MAPPING)
        os_unmap(data, size);
    else
        os_free_aligned(data);
}

static linnet_status *allocate_at_source(linnet_allocator *a, size_t size, void **data) {
    if (a->source.allocate)
        *data = a->source.allocate(a->source.context, size);
    else if (a->device)
        TRY(a->device->provider->api.allocate(a->device->provider->self, a->device->index, a->kind,
                                              size, data));
    else
        *data =
            size >= SMALLEST_MAPPING ? os_map_pages(size) : os_allocate_aligned(ARENA_UNIT, size);
    NEED(*data);
    if ((uintptr_t)*data % CACHE_LINE == 0 || (a->device && a->device->provider->api.opaque_memory))
        return NULL;
    free_at_source(a, *data, size);
    return INVALID("the source gave memory that is not aligned to %d bytes", CACHE_LINE);
}

static linnet_status *get_chunk(linnet_allocator *a, size_t size, arena_block **out) {
    linnet_allocator_stats *s = &a->stats;
    if (s->limit && size > s->limit - s->reserved)
        return status_new(LINNET_OUT_OF_MEMORY,
                          "out of memory: the allocator's limit is %zu bytes, and it holds %zu",
                          s->limit, s->reserved);
    NEED(a->device || call_scope_charge(size));
    arena_block *chunk = arena_new_record(&a->arena);
    NEED(chunk);
    linnet_status *status = allocate_at_source(a, size, &chunk->memory.data);
    if (status) {
        arena_drop_record(&a->arena, chunk);
        return status;
    }
    chunk->memory.size = size;
    s->source_allocations++;
    s->reserved += size;
    s->peak_reserved = max_size(s->peak_reserved, s->reserved);
    *out = chunk;
    return NULL;
}

static void drop_chunk(linnet_allocator *a, arena_block *chunk) {
    free_at_source(a, chunk->memory.data, chunk->memory.size);
    call_scope_refund(a->device ? 0 : chunk->memory.size);
    a->stats.source_frees++;
    a->stats.reserved -= chunk->memory.size;
    arena_drop_record(&a->arena, chunk);
}

/* The error is dropped: a failed device no longer uses the memory, and its next run reports the
 * failure. */
static void wait_ignoring_errors(const linnet_allocator *a, uint64_t mark) {
    linnet_status_free(device_wait(a->device, mark));
}

static void reclaim(linnet_allocator *a, bool wait) {
    if (!a->in_flight)
        return;
    if (wait)
        wait_ignoring_errors(a, a->last_in_flight->mark);
    for (uint64_t done = wait ? UINT64_MAX : device_finished(a->device);
         a->in_flight && a->in_flight->mark <= done;) {
        arena_block *b = a->in_flight;
        a->in_flight = b->next;
        arena_put(&a->arena, b);
    }
}

static void drop_free_chunks(linnet_allocator *a) {
    for (arena_block *chunk = arena_take_free_chunks(&a->arena), *next; chunk; chunk = next) {
        next = chunk->next;
        drop_chunk(a, chunk);
    }
}

/* With doubling, a new chunk is as large as all existing ones together. Null on failure, since the
 * caller has other things to try. */
static arena_block *grow_arena(linnet_allocator *a, size_t size) {
    size_t wanted = max_size(a->first_chunk, min_size(a->stats.reserved, LARGEST_DOUBLED_CHUNK));
    if (a->stats.limit)
        wanted = min_size(wanted, (a->stats.limit - a->stats.reserved) / ARENA_UNIT * ARENA_UNIT);
    arena_block *chunk = NULL;
    linnet_status_free(get_chunk(a, a->doubles ? max_size(wanted, size) : size, &chunk));
    if (chunk)
        arena_put(&a->arena, chunk);
    return arena_take(&a->arena, size);
}

/* Tries in order of cost: a free block, a new chunk, a wait for the device, and a chunk of exactly
 * this size after releasing all free chunks. */
static linnet_status *take_pooled(linnet_allocator *a, size_t size, arena_block **out) {
    reclaim(a, false);
    *out = arena_take(&a->arena, size);
    if (!*out)
        *out = grow_arena(a, size);
    if (*out)
        return NULL;
    reclaim(a, true);
    *out = arena_take(&a->arena, size);
    if (*out)
        return NULL;
    drop_free_chunks(a);
    return get_chunk(a, size, out);
}

static void release_block(buffer *memory) {
    arena_block *b = (arena_block *)memory;
    linnet_allocator *a = b->owner;
    if (!a->pools)
        wait_ignoring_errors(a, device_queued(a->device));
    lock_take(&a->lock);
    a->stats.in_use -= memory->size;
    if (a->pools) {
        b->mark = device_queued(a->device);
        b->next = NULL;
        *(a->in_flight ? &a->last_in_flight->next : &a->in_flight) = b;
        a->last_in_flight = b;
        reclaim(a, false);
    } else {
        drop_chunk(a, b);
    }
    lock_drop(&a->lock);
    idle_touch(&a->idle);
    linnet_allocator_release(a);
}

/* `*is_within_limit` tells whether a failure came from the source rather than from the allocator's
 * limit. */
static linnet_status *take_block(linnet_allocator *a, size_t rounded, buffer **out,
                                 bool *is_within_limit) {
    arena_block *b = NULL;
    lock_take(&a->lock);
    linnet_status *status = a->pools ? take_pooled(a, rounded, &b) : get_chunk(a, rounded, &b);
    if (!status) {
        atomic_store(&b->memory.references, 1);
        b->memory.destroy = release_block;
        b->owner = allocator_retain(a);
        a->stats.allocations++;
        a->stats.in_use += b->memory.size;
        a->stats.peak_in_use = max_size(a->stats.peak_in_use, a->stats.in_use);
    }
    *is_within_limit = !a->stats.limit || rounded <= a->stats.limit - a->stats.reserved;
    lock_drop(&a->lock);
    *out = status ? NULL : &b->memory;
    return status;
}

/* Other sessions' arenas may be holding what the device has run out of. */
static bool trim_other_arenas(const linnet_allocator *a) {
    bool found = false;
    lock_take(&a->device->arenas_lock);
    for (linnet_allocator *other = a->device->arenas; other; other = other->next_arena) {
        if (other == a || other->kind != a->kind)
            continue;
        linnet_allocator_trim(other);
        found = true;
    }
    lock_drop(&a->device->arenas_lock);
    return found;
}

linnet_status *allocator_allocate(linnet_allocator *a, size_t size, buffer **out) {
    if (!a)
        return buffer_create(size, out);
    size_t rounded = round_up(max_size(min_size(size, SIZE_CEILING), 1), ARENA_UNIT);
    bool is_within_limit;
    linnet_status *status = take_block(a, rounded, out, &is_within_limit);
    if (linnet_status_code(status) == LINNET_OUT_OF_MEMORY && is_within_limit && a->device &&
        trim_other_arenas(a)) {
        linnet_status_free(status);
        status = take_block(a, rounded, out, &is_within_limit);
    }
    idle_touch(&a->idle);
    return status ? device_failure(a->device,
                                   status_within(status, "cannot allocate %zu bytes of %s memory",
                                                 size, KIND_NAMES[a->kind]))
                  : NULL;
}

void linnet_allocator_trim(linnet_allocator *a) {
    if (!a)
        return;
    lock_take(&a->lock);
    reclaim(a, true);
    drop_free_chunks(a);
    arena_free_spare_records(&a->arena);
    lock_drop(&a->lock);
}

static void on_idle(void *context) {
    linnet_allocator_trim(context);
}

static linnet_status *check_options(const linnet_allocator_options *o, const device *d) {
    if ((unsigned)o->kind > LINNET_DEVICE_MEMORY || (unsigned)o->strategy > LINNET_DIRECT ||
        (unsigned)o->growth > LINNET_GROW_EXACTLY)
        return INVALID("the allocator's kind, strategy or growth is not one that exists");
    if (o->source && (!o->source->allocate || !o->source->free))
        return INVALID("a memory source needs both allocate and free");
    if (o->kind == LINNET_HOST_MEMORY)
        return NULL;
    if (!d)
        return INVALID("%s memory needs a device", KIND_NAMES[o->kind]);
    bool offered =
        o->kind == LINNET_PINNED_MEMORY ? d->info.has_pinned_memory : d->info.has_device_memory;
    return offered ? NULL
                   : UNSUPPORTED("device %s has no %s memory", d->info.name, KIND_NAMES[o->kind]);
}

static void list_arena(linnet_allocator *a, bool is_listed) {
    if (!a->pools || !a->device)
        return;
    lock_take(&a->device->arenas_lock);
    linnet_allocator **link = &a->device->arenas;
    while (*link && *link != a)
        link = &(*link)->next_arena;
    *link = is_listed ? a : a->next_arena;
    lock_drop(&a->device->arenas_lock);
}

linnet_status *allocator_create(const linnet_allocator_options *o, device *d, idle_watch *watch,
                                linnet_allocator **out) {
    TRY(check_options(o, d));
    linnet_allocator *a = *out = calloc(1, sizeof *a);
    NEED(a);
    atomic_init(&a->references, 1);
    a->kind = o->kind;
    a->device = o->kind == LINNET_HOST_MEMORY ? NULL : device_retain(d);
    if (o->source)
        a->source = *o->source;
    a->pools =
        o->strategy == LINNET_ARENA && !(a->device && a->device->provider->api.opaque_memory);
    a->doubles = o->growth == LINNET_GROW_DOUBLING;
    a->first_chunk = round_up(
        o->first_chunk ? min_size(o->first_chunk, SIZE_CEILING) : DEFAULT_FIRST_CHUNK, ARENA_UNIT);
    a->stats.limit = o->limit;
    os_mutex_init(&a->lock);
    list_arena(a, true);
    if (a->pools)
        idle_add(watch, &a->idle, on_idle, a);
    return NULL;
}

linnet_allocator *allocator_retain(linnet_allocator *a) {
    if (a)
        ref_retain(&a->references);
    return a;
}

void linnet_allocator_release(linnet_allocator *a) {
    if (!a || !ref_release(&a->references))
        return;
    idle_remove(&a->idle);
    list_arena(a, false);
    linnet_allocator_trim(a);
    if (a->source.destroy)
        a->source.destroy(a->source.context);
    os_mutex_destroy(&a->lock);
    device_release(a->device);
    free(a);
}

void linnet_allocator_get_stats(linnet_allocator *a, linnet_allocator_stats *stats) {
    size_t size = stats->size;
    lock_take(&a->lock);
    memcpy(stats, &a->stats, min_size(size, sizeof *stats));
    lock_drop(&a->lock);
    stats->size = size;
}
