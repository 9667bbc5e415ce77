/* A plugin's devices and memory, behind the provider interface. */
#include "ort_abi/stream.h"
#include "platform/files.h"
#include "plugin/library.h"

#include <stdlib.h>
#include <string.h>

static linnet_device_kind kind_of(const OrtEpDevice *d) {
    return d->hardware->type == OrtHardwareDeviceType_NPU   ? LINNET_NPU
           : d->hardware->type == OrtHardwareDeviceType_GPU ? LINNET_GPU
                                                            : LINNET_CPU;
}

static linnet_status *list_device(const OrtEpDevice *d, linnet_device_sink *add, void *context) {
    linnet_property *properties = calloc(d->metadata.count + 1, sizeof *properties);
    if (!properties)
        return status_no_memory();
    for (size_t i = 0; i < d->metadata.count; i++)
        properties[i] = (linnet_property){d->metadata.keys[i], d->metadata.values[i]};
    linnet_status *status =
        add(context,
            &(linnet_device){sizeof(linnet_device), .kind = kind_of(d), d->vendor, d->name,
                             .is_discrete = is_discrete(d),
                             is_virtual(d) || is_display_only(d->hardware), d->transfer != NULL,
                             .property_count = d->metadata.count, properties});
    free(properties);
    return status;
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    const ep_library *library = (ep_library *)self;
    for (size_t i = 0; i < library->device_count; i++)
        TRY(list_device(library->devices[i], add, context));
    return NULL;
}

static linnet_status *allocate(linnet_provider *self, size_t device, linnet_memory_kind kind,
                               size_t size, void **data) {
    const OrtEpDevice *d = ((ep_library *)self)->devices[device];
    (void)kind;
    bool is_locked = ep_library_lock(d->library);
    *data = d->allocator->Alloc(d->allocator, size);
    ep_library_unlock(is_locked);
    return *data ? NULL : status_no_memory();
}

static void give_back(linnet_provider *self, size_t device, linnet_memory_kind kind, void *data,
                      size_t size) {
    OrtAllocator *allocator = ((ep_library *)self)->devices[device]->allocator;
    (void)kind, (void)size;
    bool is_locked = ep_library_lock((ep_library *)self);
    allocator->Free(allocator, data);
    ep_library_unlock(is_locked);
}

OrtStatus *device_copy(const OrtEpDevice *d, OrtSyncStream *stream, linnet_direction direction,
                       void *to, const void *from, size_t size) {
    OrtValue source, target;
    int64_t count = (int64_t)size;
    ORT_TRY(value_view(&source, LINNET_UINT8, &count, 1, from,
                       direction == LINNET_TO_DEVICE ? &CPU_MEMORY : d->memories));
    ORT_TRY(value_view(&target, LINNET_UINT8, &count, 1, to,
                       direction == LINNET_TO_HOST ? &CPU_MEMORY : d->memories));
    if (!d->transfer->CanCopy(d->transfer, ort_Value_GetMemoryDevice(&source),
                              ort_Value_GetMemoryDevice(&target)))
        return fail(ORT_EP_FAIL, "%s cannot copy from '%s' to '%s'", d->name, source.memory.name,
                    target.memory.name);
    ORT_TRY(d->transfer->CopyTensors(d->transfer, &(const OrtValue *){&source},
                                     &(OrtValue *){&target}, stream ? &stream : NULL, 1));
    return direction == LINNET_WITHIN_DEVICE ? NULL : stream_wait(stream);
}

static linnet_status *copy(linnet_provider *self, size_t device, linnet_direction direction,
                           void *to, const void *from, size_t size) {
    const OrtEpDevice *d = ((ep_library *)self)->devices[device];
    bool is_locked = ep_library_lock(d->library);
    OrtStatus *status = device_copy(d, NULL, direction, to, from, size);
    ep_library_unlock(is_locked);
    return to_engine(status);
}

static void destroy(linnet_provider *self) {
    ep_library_release((ep_library *)self);
}

void plugin_as_provider(ep_library *library) {
    library->provider = (linnet_provider){sizeof(linnet_provider),
                                          LINNET_PROVIDER_VERSION,
                                          destroy,
                                          library->provider.name,
                                          .list_devices = list_devices,
                                          .allocate = allocate,
                                          give_back,
                                          copy,
                                          .open_compiler = plugin_open_compiler,
                                          .opaque_memory = true};
    for (size_t i = 0; i < library->device_count; i++) {
        library->provider.kinds |= kind_of(library->devices[i]);
        library->provider.updates_caches |= library->devices[i]->transfer != NULL;
    }
    /* One with no device is still asked, so that it is listed as absent. */
    if (!library->device_count)
        library->provider.kinds = LINNET_CPU | LINNET_GPU | LINNET_NPU;
}

provider_name provider_name_of(const char *text, size_t length) {
    provider_name name = {"plugin"};
    length = min_size(length, sizeof name.text - 1);
    for (size_t i = 0; i < length; i++) {
        char c = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        name.text[i] = (char)((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ? c : '_');
        name.text[i + 1] = '\0';
    }
    return name;
}

provider_name provider_name_of_file(const char *path) {
    static const char *const PREFIXES[] = {"lib", "onnxruntime_", "providers_"};
    const char *stem = os_file_name(path);
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (strncmp(stem, PREFIXES[i], strlen(PREFIXES[i])) == 0)
            stem += strlen(PREFIXES[i]);
    return provider_name_of(stem, strcspn(stem, "."));
}
