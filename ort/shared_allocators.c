/* The allocators that the environment offers to sessions. */
#include "base/lock.h"
#include "ort/plugins.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes over the source's context, even on failure. */
static OrtStatus *create_in(OrtEnv *env, const OrtMemoryInfo *info,
                            linnet_allocator_options options, OrtAllocator **out) {
    char name[32];
    options.size = sizeof options;
    options.kind = memory_kind(info);
    options.device = options.kind == LINNET_HOST_MEMORY ? NULL : name;
    snprintf(name, sizeof name, "cuda:%d", info->device_id);
    linnet_allocator *engine = NULL;
    OrtStatus *status =
        options.device && info->vendor != VENDOR_NVIDIA
            ? BAD_ARGUMENT("no device has the memory '%s'", info->name)
            : with_code(ORT_INVALID_ARGUMENT,
                        from_engine(linnet_allocator_create(env->engine, &options, &engine)));
    if (status && options.source && options.source->destroy)
        options.source->destroy(options.source->context);
    return status ? status : allocator_expose(engine, &options, info, out);
}

static void *allocate_externally(void *context, size_t size) {
    return ((const OrtArenaCfg *)context)->external_alloc(size);
}

static void free_externally(void *context, void *data, size_t size) {
    (void)size;
    ((const OrtArenaCfg *)context)->external_free(data);
}

static OrtStatus *create_external(OrtEnv *env, const OrtMemoryInfo *info, const OrtArenaCfg *given,
                                  OrtAllocator **out) {
    OrtArenaCfg *kept = malloc(sizeof *kept);
    ORT_NEED(kept);
    *kept = *given;
    linnet_memory_source source = {kept, allocate_externally, free_externally, free};
    return create_in(env, info,
                     (linnet_allocator_options){.strategy = LINNET_DIRECT, .source = &source}, out);
}

OrtStatus *env_make_allocator(OrtEnv *env, const OrtMemoryInfo *info, const OrtArenaCfg *limits,
                              OrtAllocator **out) {
    *out = NULL;
    if (!same_memory(info, &CPU_MEMORY))
        ORT_TRY(plugins_make_allocator(env, info, out));
    if (*out)
        return NULL;
    if (limits && limits->external_alloc && limits->external_free)
        return create_external(env, info, limits, out);
    linnet_allocator_options options = {.strategy = LINNET_DIRECT};
    if (limits)
        options = (linnet_allocator_options){
            .limit = limits->limit, .growth = limits->growth, .first_chunk = limits->first_chunk};
    return create_in(env, info, options, out);
}

/* Under the lock. It points at null if there is none. */
static shared_allocator **link_to(OrtEnv *env, const OrtMemoryInfo *info) {
    shared_allocator **link = &env->shared;
    while (*link && !same_memory(allocator_memory((*link)->exposed), info))
        link = &(*link)->next;
    return link;
}

OrtStatus *env_find_allocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out) {
    lock_take(&env->lock);
    const shared_allocator *entry = *link_to(env, info);
    *out = entry ? allocator_share(entry->exposed) : NULL;
    lock_drop(&env->lock);
    return *out ? NULL : env_make_allocator(env, info, NULL, out);
}

/* A null `entry` only removes. False if nothing was replaced. */
static bool replace(OrtEnv *env, const OrtMemoryInfo *info, shared_allocator *entry) {
    lock_take(&env->lock);
    shared_allocator **link = link_to(env, info), *old = *link, *rest = old ? old->next : NULL;
    if (entry)
        entry->next = rest;
    *link = entry ? entry : rest;
    lock_drop(&env->lock);
    if (!old)
        return false;
    ort_ReleaseAllocator(old->exposed);
    free(old);
    return true;
}

OrtStatus *env_share(OrtEnv *env, OrtAllocator *exposed, OrtAllocator *shown) {
    shared_allocator *entry = malloc(sizeof *entry);
    if (!entry) {
        ort_ReleaseAllocator(exposed);
        return no_memory();
    }
    *entry = (shared_allocator){NULL, exposed, shown ? shown : exposed};
    replace(env, allocator_memory(exposed), entry);
    return NULL;
}

bool env_unshare(OrtEnv *env, const OrtMemoryInfo *info) {
    return replace(env, info, NULL);
}

OrtStatus *ort_GetSharedAllocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out) {
    GIVEN(env && info && out);
    lock_take(&env->lock);
    const shared_allocator *entry = *link_to(env, info);
    *out = entry ? entry->shown : NULL;
    lock_drop(&env->lock);
    if (!*out && same_memory(info, &CPU_MEMORY))
        *out = default_allocator();
    return NULL;
}

OrtStatus *ort_UnregisterAllocator(OrtEnv *env, const OrtMemoryInfo *info) {
    GIVEN(env && info);
    return env_unshare(env, info) ? NULL
                                  : BAD_ARGUMENT("no allocator is registered for '%s'", info->name);
}

static OrtStatus *create_and_share(OrtEnv *env, const OrtMemoryInfo *info,
                                   const OrtArenaCfg *limits) {
    static const OrtArenaCfg usual = {0};
    bool pools = info->allocator_type == OrtArenaAllocator;
    OrtAllocator *made;
    ORT_TRY(env_make_allocator(env, info, !pools ? NULL : limits ? limits : &usual, &made));
    return env_share(env, made, NULL);
}

OrtStatus *ort_CreateAndRegisterAllocator(OrtEnv *env, const OrtMemoryInfo *info,
                                          const OrtArenaCfg *limits) {
    GIVEN(env && info);
    if (memory_kind(info) != LINNET_HOST_MEMORY)
        return BAD_ARGUMENT("'%s' is not the CPU's memory: use CreateAndRegisterAllocatorV2",
                            info->name);
    return create_and_share(env, info, limits);
}

OrtStatus *ort_CreateAndRegisterAllocatorV2(OrtEnv *env, const char *provider,
                                            const OrtMemoryInfo *info, const OrtArenaCfg *limits,
                                            const char *const *keys, const char *const *values,
                                            size_t count) {
    GIVEN(env && provider && info);
    if (strcmp(provider, "CPUExecutionProvider") == 0)
        return ort_CreateAndRegisterAllocator(env, info, limits);
    if (strcmp(provider, "CUDAExecutionProvider") != 0)
        return BAD_ARGUMENT(
            "allocators are made for CPUExecutionProvider and CUDAExecutionProvider, not for '%s'",
            provider);
    if (info->vendor != VENDOR_NVIDIA)
        return BAD_ARGUMENT("'%s' is not CUDA's memory", info->name);
    OrtArenaCfg from_options;
    ORT_TRY(cuda_read_arena(keys, values, count, &from_options));
    return create_and_share(env, info, limits ? limits : &from_options);
}

/* The engine wants more alignment than a caller's allocator promises. The address that it gave is
 * kept just before the block. */
static void *allocate_aligned(void *context, size_t size) {
    OrtAllocator *theirs = context;
    char *given = theirs->Alloc(theirs, size + CACHE_LINE + sizeof given);
    if (!given)
        return NULL;
    char *data = given + sizeof given + -((uintptr_t)given + sizeof given) % CACHE_LINE;
    memcpy(data - sizeof given, &given, sizeof given);
    return data;
}

static void *allocate_on_device(void *context, size_t size) {
    OrtAllocator *theirs = context;
    return theirs->Alloc(theirs, size);
}

static void free_on_device(void *context, void *data, size_t size) {
    OrtAllocator *theirs = context;
    (void)size;
    theirs->Free(theirs, data);
}

static void free_aligned(void *context, void *data, size_t size) {
    free_on_device(context, ((void **)data)[-1], size);
}

linnet_memory_source source_over(OrtAllocator *allocator, const OrtMemoryInfo *info) {
    return memory_kind(info) == LINNET_DEVICE_MEMORY
               ? (linnet_memory_source){allocator, allocate_on_device, free_on_device}
               : (linnet_memory_source){allocator, allocate_aligned, free_aligned};
}

OrtStatus *ort_RegisterAllocator(OrtEnv *env, OrtAllocator *allocator) {
    GIVEN(env && allocator && allocator->Alloc && allocator->Free && allocator->Info);
    const OrtMemoryInfo *info = allocator->Info(allocator);
    GIVEN(info);
    if (info->allocator_type == OrtArenaAllocator)
        return BAD_ARGUMENT(
            "a caller's allocator must say that it is an OrtDeviceAllocator, even if it pools");
    linnet_memory_source source = source_over(allocator, info);
    OrtAllocator *made;
    ORT_TRY(create_in(env, info,
                      (linnet_allocator_options){.strategy = LINNET_DIRECT, .source = &source},
                      &made));
    return env_share(env, made, allocator);
}
