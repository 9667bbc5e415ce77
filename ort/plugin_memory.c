/* Plugins' allocators, and copies between any two memories. */
#include "device/allocator.h"
#include "plugin/host.h"

#include <stdlib.h>

/* One of a plugin's allocators, which keeps its library loaded. */
typedef struct {
    const OrtEpDevice *device;
    OrtAllocator *theirs;
    linnet_memory_source inner;
} lent_allocator;

static void *take(void *context, size_t size) {
    const lent_allocator *a = context;
    return a->inner.allocate(a->inner.context, size);
}

static void give_back(void *context, void *data, size_t size) {
    const lent_allocator *a = context;
    a->inner.free(a->inner.context, data, size);
}

static void destroy(void *context) {
    lent_allocator *a = context;
    a->device->factory->ReleaseAllocator(a->device->factory, a->theirs);
    plugin_release(a->device->library);
    free(a);
}

/* Both results stay null if the plugin has no allocator for this memory. */
static OrtStatus *make_allocator(OrtEnv *env, const OrtEpDevice *d, const OrtMemoryInfo *info,
                                 const OrtKeyValuePairs *settings, linnet_allocator **out,
                                 OrtAllocator **theirs) {
    OrtEpFactory *f = d->factory;
    *out = NULL;
    *theirs = NULL;
    if (f->CreateAllocator && f->ReleaseAllocator)
        ORT_TRY(f->CreateAllocator(f, info, settings, theirs));
    if (!*theirs)
        return NULL;
    lent_allocator *a = malloc(sizeof *a);
    if (!a) {
        f->ReleaseAllocator(f, *theirs);
        return no_memory();
    }
    *a = (lent_allocator){d, *theirs, source_over(*theirs, info)};
    plugin_retain(d->library);
    /* To the engine, memory that the host can touch is the host's. */
    bool is_apart = memory_kind(info) == LINNET_DEVICE_MEMORY;
    linnet_allocator_options options = {
        sizeof options, is_apart ? LINNET_DEVICE_MEMORY : LINNET_HOST_MEMORY,
        is_apart ? d->engine_name : NULL, LINNET_DIRECT,
        .source = &(linnet_memory_source){a, take, give_back, destroy}};
    linnet_status *status = linnet_allocator_create(env->engine, &options, out);
    if (status)
        destroy(a);
    return from_engine(status);
}

OrtStatus *plugins_make_allocator(OrtEnv *env, const OrtMemoryInfo *info, linnet_allocator **out) {
    device_list all;
    ORT_TRY(registry_list(env, 0, &all));
    OrtStatus *status = NULL;
    *out = NULL;
    for (size_t i = 0; !status && !*out && i < all.count; i++) {
        const OrtMemoryInfo *own = device_memory(all.at[i], info->memory_type);
        OrtAllocator *theirs;
        if (all.at[i]->library && own && same_memory(own, info))
            status = make_allocator(env, all.at[i], own, NULL, out, &theirs);
    }
    device_list_free(&all);
    return status;
}

OrtStatus *share_memory(OrtEnv *env, const OrtEpDevice *d, OrtDeviceMemoryType type,
                        const OrtKeyValuePairs *settings, OrtAllocator **shown) {
    const OrtMemoryInfo *info = device_memory(d, type);
    linnet_allocator *engine;
    OrtAllocator *theirs;
    ORT_TRY(make_allocator(env, d, info, settings, &engine, &theirs));
    OrtStatus *status = engine ? env_share(env, info, engine, theirs) : NULL;
    linnet_allocator_release(engine);
    if (shown)
        *shown = status ? NULL : theirs;
    return status;
}

static OrtStatus *share_own(OrtEnv *env, OrtMemoryInfo info, OrtAllocatorType strategy,
                            OrtAllocator **out) {
    info.allocator_type = strategy;
    ORT_TRY(
        ort_CreateAndRegisterAllocatorV2(env, "CUDAExecutionProvider", &info, NULL, NULL, NULL, 0));
    return out ? ort_GetSharedAllocator(env, &info, out) : NULL;
}

OrtStatus *ort_CreateSharedAllocator(OrtEnv *env, const OrtEpDevice *d, OrtDeviceMemoryType type,
                                     OrtAllocatorType strategy, const OrtKeyValuePairs *settings,
                                     OrtAllocator **out) {
    GIVEN(env && d);
    if (!device_memory(d, type))
        return BAD_ARGUMENT("%s has no memory of that type", d->name);
    if (!d->library)
        return share_own(env, *device_memory(d, type), strategy, out);
    return strategy == OrtArenaAllocator
               ? fail(ORT_FAIL, "a plugin pools by itself, as its arena.* "
                                "options say: ask for OrtDeviceAllocator")
               : share_memory(env, d, type, settings, out);
}

OrtStatus *ort_ReleaseSharedAllocator(OrtEnv *env, const OrtEpDevice *d, OrtDeviceMemoryType type) {
    GIVEN(env && d);
    if (!device_memory(d, type))
        return BAD_ARGUMENT("%s has no memory of that type", d->name);
    env_unshare(env, device_memory(d, type));
    return NULL;
}

/* ---- Copies ---- */

static OrtStatus *as_tensor(OrtEnv *env, const OrtValue *value, linnet_tensor **out) {
    const tensor *t;
    ORT_TRY(with_code(ORT_INVALID_ARGUMENT, value_tensor(value, &t)));
    if (memory_kind(&value->memory) != LINNET_DEVICE_MEMORY)
        return from_engine(linnet_tensor_wrap(t->type, t->dims, (size_t)t->rank, t->data, out));
    linnet_allocator *home;
    ORT_TRY(env_find_allocator(env, &value->memory, &home));
    linnet_status *status =
        linnet_tensor_wrap_in(home, t->type, t->dims, (size_t)t->rank, t->data, out);
    linnet_allocator_release(home);
    return from_engine(status);
}

OrtStatus *ort_CopyTensors(const OrtEnv *env, const OrtValue *const *from, OrtValue *const *to,
                           OrtSyncStream *stream, size_t count) {
    GIVEN(env && from && to);
    (void)stream;
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++) {
        linnet_tensor *source = NULL, *target = NULL;
        if (!(status = as_tensor((OrtEnv *)env, from[i], &source)) &&
            !(status = as_tensor((OrtEnv *)env, to[i], &target)))
            status = from_engine(linnet_tensor_copy(target, source));
        linnet_tensor_release(source);
        linnet_tensor_release(target);
    }
    return status;
}
