#include "plugin/library.h"

#include "base/libraries.h"

#include <stdio.h>
#include <stdlib.h>

static void unload(ep_library *self) {
    plugin_library *library = (plugin_library *)self;
    for (size_t i = 0; i < library->base.device_count; i++)
        ort_ReleaseEpDevice(library->base.devices[i]);
    for (size_t i = 0; i < library->factory_count; i++)
        ort_ReleaseStatus(library->release_factory(library->factories[i]));
    os_library_close(library->handle);
    region_free(&library->memory);
    free(library);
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

static OrtStatus *load(plugin_library *library, const char *name) {
    linnet_status *status = library_open(library->path, &library->handle);
    if (status)
        return with_code(ORT_FAIL, from_engine(status_within(status, "%s", library->path)));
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
    ORT_TRY(create(name, api_base(), &library->logger, library->factories, MOST_FACTORIES, &count));
    while (library->factory_count < min_size(count, MOST_FACTORIES) &&
           library->factories[library->factory_count])
        library->factory_count++;
    for (size_t i = 0; i < library->factory_count; i++)
        ORT_TRY(add_devices(library, library->factories[i]));
    plugin_as_provider(&library->base);
    return NULL;
}

OrtStatus *plugin_open(const char *path, const char *name, const char *engine_name,
                       const OrtLogger *logger, ep_library **out) {
    plugin_library *library = calloc(1, sizeof *library);
    ORT_NEED(library);
    atomic_init(&library->base.references, 1);
    library->base.unload = unload;
    library->logger = *logger;
    library->path = region_text(&library->memory, path);
    library->base.provider.name = region_text(&library->memory, engine_name);
    const char *kept = region_text(&library->memory, name);
    OrtStatus *status =
        library->path && library->base.provider.name && kept ? load(library, kept) : no_memory();
    if (status)
        unload(&library->base);
    else
        *out = &library->base;
    return status;
}
