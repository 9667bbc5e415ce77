#include "plugin/library.h"

#include "base/libraries.h"
#include "base/lock.h"
#include "platform/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Releasing a factory may clear what its file shares with the others, as WebGPU's does. So a
 * library stays on this list until no library of its file is in use. */
static plugin_library *loaded;
static os_mutex loaded_lock;

static void unload(plugin_library *library) {
    for (size_t i = 0; i < library->base.device_count; i++)
        ort_ReleaseEpDevice(library->base.devices[i]);
    for (size_t i = 0; i < library->factory_count; i++)
        ort_ReleaseStatus(library->release_factory(library->factories[i]));
    os_library_close(library->handle);
    region_free(&library->memory);
    free(library);
}

static bool is_in_use(const void *handle) {
    for (const plugin_library *l = loaded; l; l = l->next)
        if (l->handle == handle && l->base.references)
            return true;
    return false;
}

static void unload_unused_locked(void) {
    for (plugin_library **link = &loaded, *l; (l = *link);) {
        if (is_in_use(l->handle)) {
            link = &l->next;
            continue;
        }
        *link = l->next;
        unload(l);
    }
}

static void unload_unused(void) {
    lock_take(&loaded_lock);
    unload_unused_locked();
    lock_drop(&loaded_lock);
}

static OrtStatus *open_memory(OrtEpDevice *d) {
    OrtEpFactory *f = d->factory;
    if (!*d->memories->name || memory_kind(d->memories) != LINNET_DEVICE_MEMORY)
        return NULL;
    if (f->CreateAllocator && f->ReleaseAllocator)
        ORT_TRY(f->CreateAllocator(f, d->memories, NULL, &d->allocator));
    if (d->allocator && f->CreateDataTransfer)
        ORT_TRY(f->CreateDataTransfer(f, &d->transfer));
    return !d->allocator || d->transfer
               ? NULL
               : fail(ORT_FAIL, "%s has memory of its own, and no data transfer", d->name);
}

static OrtStatus *add_devices(plugin_library *library, OrtEpFactory *f) {
    if (!f->GetName || !f->GetVendor || !f->GetSupportedDevices || !f->CreateEp || !f->ReleaseEp)
        return fail(ORT_FAIL, "a factory of %s lacks a function that is required", library->path);
    size_t hardware_count, count = 0, first = library->base.device_count;
    const OrtHardwareDevice *const *hardware = hardware_list(&hardware_count);
    OrtEpDevice *given[MOST_DEVICES] = {0};
    OrtStatus *status =
        f->GetSupportedDevices(f, hardware, hardware_count, given, MOST_DEVICES, &count);
    /* Those that were made before a failure are ours too. */
    for (size_t i = 0; i < min_size(count, MOST_DEVICES); i++)
        if (given[i])
            library->base.devices[library->base.device_count++] = given[i];
    for (size_t i = first; !status && i < library->base.device_count; i++) {
        OrtEpDevice *d = library->base.devices[i];
        d->library = &library->base;
        snprintf(d->engine_name, sizeof d->engine_name, "%s:%zu", library->base.provider.name, i);
        status = key_values_set(&d->metadata, "library_path", library->path) ? open_memory(d)
                                                                             : no_memory();
    }
    return status;
}

static OrtStatus *create_factories(plugin_library *library) {
    CreateEpApiFactoriesFn create =
        (CreateEpApiFactoriesFn)os_library_find(library->handle, "CreateEpFactories");
    library->release_factory =
        (ReleaseEpApiFactoryFn)os_library_find(library->handle, "ReleaseEpFactory");
    if (os_library_find(library->handle, "GetProvider"))
        return fail(ORT_FAIL, "%s needs ONNX Runtime's private C++ interface", library->path);
    if (!create || !library->release_factory)
        return fail(ORT_FAIL, "%s is not a plugin: it lacks CreateEpFactories or ReleaseEpFactory",
                    library->path);
    size_t count = 0;
    ORT_TRY(create(library->name, api_base(), &library->logger, library->factories, MOST_FACTORIES,
                   &count));
    while (library->factory_count < min_size(count, MOST_FACTORIES) &&
           library->factories[library->factory_count])
        library->factory_count++;
    for (size_t i = 0; i < library->factory_count; i++)
        ORT_TRY(add_devices(library, library->factories[i]));
    plugin_as_provider(&library->base);
    return NULL;
}

/* Takes over the handle. */
static OrtStatus *add_library(void *handle, const char *path, const char *name,
                              const char *engine_name, const OrtLogger *logger, ep_library **out) {
    plugin_library *l = calloc(1, sizeof *l);
    if (!l) {
        os_library_close(handle);
        return no_memory();
    }
    l->base.unload_unused = unload_unused;
    l->handle = handle;
    l->logger = *logger;
    l->path = region_text(&l->memory, path);
    l->name = region_text(&l->memory, name);
    l->base.provider.name = region_text(&l->memory, engine_name);
    l->next = loaded;
    loaded = l;
    OrtStatus *status =
        l->path && l->name && l->base.provider.name ? create_factories(l) : no_memory();
    if (status) {
        l->name = NULL;
        unload_unused_locked();
        return status;
    }
    ep_library_retain(*out = &l->base);
    return NULL;
}

static OrtStatus *open_locked(const char *path, const char *name, const char *engine_name,
                              const OrtLogger *logger, ep_library **out) {
    /* Plugins that are built from ONNX Runtime have its telemetry client, which reads this. */
    ORT_NEED(os_default_variable("ORT_DISABLE_TELEMETRY", "1"));
    void *handle;
    linnet_status *status = library_open(path, &handle);
    if (status)
        return with_code(ORT_FAIL, from_engine(status_within(status, "%s", path)));
    for (plugin_library *l = loaded; l; l = l->next) {
        if (l->handle != handle || !l->name || strcmp(l->name, name) != 0)
            continue;
        os_library_close(handle);
        l->logger = *logger;
        ep_library_retain(*out = &l->base);
        return NULL;
    }
    return add_library(handle, path, name, engine_name, logger, out);
}

OrtStatus *plugin_open(const char *path, const char *name, const char *engine_name,
                       const OrtLogger *logger, ep_library **out) {
    char usual[sizeof(provider_name) + sizeof "ExecutionProvider"];
    provider_name stem = provider_name_of_file(path);
    for (char *c = stem.text; *c; c++)
        *c = (char)(*c >= 'a' ? *c - 'a' + 'A' : *c);
    snprintf(usual, sizeof usual, "%sExecutionProvider", stem.text);
    lock_take(&loaded_lock);
    OrtStatus *status = open_locked(path, name ? name : usual, engine_name, logger, out);
    lock_drop(&loaded_lock);
    return status;
}
