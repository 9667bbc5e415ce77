/* A session's allocators. */
#include "base/lock.h"
#include "ort/session.h"
#include "platform/locks.h"

#include <stdlib.h>
#include <string.h>

/* Takes over `exposed`. */
static OrtStatus *remember(OrtSession *session, OrtAllocator *exposed) {
    session_memory *m = REGION_NEW(&session->memory, session_memory, 1);
    if (!m) {
        ort_ReleaseAllocator(exposed);
        return no_memory();
    }
    *m = (session_memory){session->memories, *allocator_memory(exposed), exposed};
    session->memories = m;
    return NULL;
}

static OrtAllocator *find(const OrtSession *session, const OrtMemoryInfo *info) {
    for (const session_memory *m = session->memories; m; m = m->next)
        if (same_memory(&m->info, info))
            return m->exposed;
    return NULL;
}

static OrtStatus *find_or_make(OrtSession *session, const OrtMemoryInfo *asked,
                               OrtAllocator **out) {
    *out = find(session, asked);
    if (*out)
        return NULL;
    linnet_memory_kind kind = memory_kind(asked);
    OrtMemoryInfo info = asked->vendor == VENDOR_NVIDIA    ? cuda_memory(kind, asked->device_id)
                         : same_memory(asked, &CPU_MEMORY) ? CPU_MEMORY
                                                           : *asked;
    bool pools = kind != LINNET_HOST_MEMORY || !session->options->no_cpu_arena;
    OrtArenaCfg limits = kind == LINNET_DEVICE_MEMORY && info.vendor == VENDOR_NVIDIA
                             ? session->options->cuda_arena
                             : (OrtArenaCfg){0};
    info.allocator_type = pools ? OrtArenaAllocator : OrtDeviceAllocator;
    ORT_TRY(env_make_allocator(session->env, &info, pools ? &limits : NULL, out));
    return remember(session, *out);
}

OrtStatus *session_allocator(OrtSession *session, const OrtMemoryInfo *info, OrtAllocator **out) {
    lock_take(&session->lock);
    OrtStatus *status = find_or_make(session, info, out);
    lock_drop(&session->lock);
    return status;
}

/* Entries are only ever added at the front, so the rest of the list needs no lock. */
static const session_memory *memories_of(const OrtSession *given) {
    OrtSession *session = (OrtSession *)given;
    lock_take(&session->lock);
    const session_memory *first = session->memories;
    lock_drop(&session->lock);
    return first;
}

const OrtMemoryInfo *session_memory_of_allocator(const OrtSession *session,
                                                 const linnet_allocator *engine) {
    for (const session_memory *m = memories_of(session); m; m = m->next)
        if (allocator_engine(m->exposed) == engine)
            return &m->info;
    return &CPU_MEMORY;
}

const OrtMemoryInfo *session_memory_of_device(const OrtSession *session,
                                              const linnet_device *device) {
    for (const session_memory *m = memories_of(session); m; m = m->next)
        if (memory_kind(&m->info) == LINNET_DEVICE_MEMORY &&
            strcmp(allocator_device(m->exposed), device->name) == 0)
            return &m->info;
    return &CPU_MEMORY;
}

static OrtStatus *take_shared(OrtSession *session) {
    OrtStatus *status = NULL;
    lock_take(&session->env->lock);
    for (const shared_allocator *a = session->env->shared; a && !status; a = a->next)
        status = remember(session, allocator_share(a->exposed));
    lock_drop(&session->env->lock);
    return status;
}

static const char CUDA[] = "cuda:";

static bool is_gpu(const addition *a) {
    return a->kind == ADDED_DEVICE && strncmp(a->name, CUDA, strlen(CUDA)) == 0;
}

bool session_has_device_memory(const OrtSession *session) {
    const linnet_placement *placed = linnet_session_placement(session->engine);
    bool found = false;
    for (const addition *a = session->options->additions; a; a = a->next)
        found |= is_gpu(a);
    for (size_t i = 0; i < placed->device_count; i++)
        found |= placed->devices[i]->has_device_memory != 0;
    return found;
}

OrtStatus *session_choose_allocators(OrtSession *session, linnet_options *options) {
    if (session->settings.uses_env_allocators)
        ORT_TRY(take_shared(session));
    for (const addition *a = session->options->additions; a; a = a->next) {
        if (!is_gpu(a))
            continue;
        for (linnet_memory_kind kind = LINNET_PINNED_MEMORY; kind <= LINNET_DEVICE_MEMORY; kind++) {
            OrtMemoryInfo info = cuda_memory(kind, (int)strtol(a->name + strlen(CUDA), NULL, 10));
            OrtAllocator *made;
            ORT_TRY(session_allocator(session, &info, &made));
        }
    }
    linnet_allocator **list = NULL;
    for (const session_memory *m = session->memories; m; m = m->next) {
        ORT_NEED(region_grow(&session->memory, &list, options->allocator_count,
                             sizeof(linnet_allocator *)));
        list[options->allocator_count++] = allocator_engine(m->exposed);
    }
    options->allocators = list;
    return NULL;
}

OrtStatus *ort_CreateAllocator(const OrtSession *session, const OrtMemoryInfo *info,
                               OrtAllocator **out) {
    GIVEN(session && info && out);
    OrtAllocator *borrowed;
    ORT_TRY(session_allocator((OrtSession *)session, info, &borrowed));
    *out = allocator_share(borrowed);
    return NULL;
}

static OrtStatus *find_arena(OrtSession *session, ort_arena arena, OrtAllocator **out) {
    *out = NULL;
    if (!arena.is_gpu && arena.number == 0)
        ORT_TRY(session_allocator(session, &CPU_MEMORY, out));
    if (arena.is_gpu) {
        OrtMemoryInfo info = cuda_memory(LINNET_DEVICE_MEMORY, arena.number);
        lock_take(&session->lock);
        *out = find(session, &info);
        lock_drop(&session->lock);
    }
    return *out && allocator_is_arena(*out) ? NULL : from_engine(ort_missing_arena(arena));
}

OrtStatus *session_shrink(OrtSession *session, const char *list, bool now) {
    /* The memory that a run used is idle only once the engine lets go of its scratch. */
    if (now)
        linnet_session_trim(session->engine);
    while (*list) {
        ort_arena arena;
        ORT_TRY(from_engine(ort_next_arena(&list, &arena)));
        OrtAllocator *found;
        ORT_TRY(find_arena(session, arena, &found));
        if (now)
            linnet_allocator_trim(allocator_engine(found));
    }
    return NULL;
}
