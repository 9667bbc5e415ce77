/* Plugins' allocators, and copies between any two memories. */
#include "ort/plugins.h"
#include "ort_abi/stream.h"

#include <stdlib.h>

/* One of a plugin's allocators, which keeps its library loaded. */
typedef struct {
    const OrtEpDevice *device;
    OrtAllocator *theirs;
    linnet_memory_source inner;
} plugin_allocator;

static void *take(void *context, size_t size) {
    const plugin_allocator *a = context;
    bool is_locked = ep_library_lock(a->device->library);
    void *data = a->inner.allocate(a->inner.context, size);
    ep_library_unlock(is_locked);
    return data;
}

static void give_back(void *context, void *data, size_t size) {
    const plugin_allocator *a = context;
    bool is_locked = ep_library_lock(a->device->library);
    a->inner.free(a->inner.context, data, size);
    ep_library_unlock(is_locked);
}

static void destroy(void *context) {
    plugin_allocator *a = context;
    a->device->factory->ReleaseAllocator(a->device->factory, a->theirs);
    ep_library_release(a->device->library);
    free(a);
}

/* `info` names one of the device's memories. Both results stay null if the plugin has no allocator
 * for it. */
static OrtStatus *make_allocator(OrtEnv *env, const OrtEpDevice *d, const OrtMemoryInfo *info,
                                 const OrtKeyValuePairs *settings, OrtAllocator **out,
                                 OrtAllocator **theirs) {
    OrtEpFactory *f = d->factory;
    *out = NULL;
    *theirs = NULL;
    if (f->CreateAllocator && f->ReleaseAllocator)
        ORT_TRY(f->CreateAllocator(f, device_memory(d, info->memory_type), settings, theirs));
    if (!*theirs)
        return NULL;
    plugin_allocator *a = malloc(sizeof *a);
    if (!a) {
        f->ReleaseAllocator(f, *theirs);
        return no_memory();
    }
    *a = (plugin_allocator){d, *theirs, source_over(*theirs, info)};
    ep_library_retain(d->library);
    /* The engine treats a plugin's host-accessible memory as host memory. */
    bool is_device_memory = memory_kind(info) == LINNET_DEVICE_MEMORY;
    linnet_allocator_options options = {
        sizeof options, is_device_memory ? LINNET_DEVICE_MEMORY : LINNET_HOST_MEMORY,
        is_device_memory ? d->engine_name : NULL, LINNET_DIRECT,
        .source = &(linnet_memory_source){a, take, give_back, destroy}};
    linnet_allocator *engine;
    linnet_status *status = linnet_allocator_create(env->engine, &options, &engine);
    if (status)
        destroy(a);
    return status ? from_engine(status) : allocator_expose(engine, &options, info, out);
}

OrtStatus *plugins_make_allocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out) {
    ep_device_list all;
    ORT_TRY(plugins_list_devices(env, 0, &all));
    OrtStatus *status = NULL;
    *out = NULL;
    for (size_t i = 0; !status && !*out && i < all.count; i++) {
        const OrtMemoryInfo *own = device_memory(all.at[i], info->memory_type);
        OrtAllocator *theirs;
        if (all.at[i]->library && own && same_memory(own, info))
            status = make_allocator(env, all.at[i], info, NULL, out, &theirs);
    }
    ep_device_list_free(&all);
    return status;
}

OrtStatus *plugins_share_memory(OrtEnv *env, const OrtEpDevice *d, OrtDeviceMemoryType type,
                                const OrtKeyValuePairs *settings, OrtAllocator **shown) {
    const OrtMemoryInfo *info = device_memory(d, type);
    OrtAllocator *exposed, *theirs;
    ORT_TRY(make_allocator(env, d, info, settings, &exposed, &theirs));
    OrtStatus *status = exposed ? env_share(env, exposed, theirs) : NULL;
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
               : plugins_share_memory(env, d, type, settings, out);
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
    ORT_TRY(with_code(ORT_INVALID_ARGUMENT, value_expect_tensor(value)));
    OrtAllocator *home = NULL;
    if (memory_kind(&value->memory) == LINNET_DEVICE_MEMORY)
        ORT_TRY(env_find_allocator(env, &value->memory, &home));
    linnet_status *status = linnet_tensor_wrap_in(allocator_engine(home), value->type, value->dims,
                                                  value->rank, value->data, out);
    ort_ReleaseAllocator(home);
    return from_engine(status);
}

OrtStatus *ort_CopyTensors(const OrtEnv *env, const OrtValue *const *from, OrtValue *const *to,
                           OrtSyncStream *stream, size_t count) {
    GIVEN(env && from && to);
    /* The copies are done on return, so they come before whatever the stream gets next. */
    OrtStatus *status = stream_wait(stream);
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
