/* Shows a plugin to an engine: the one in this library, or liblinnet's. */
#include "ort_abi/value.h"
#include "plugin/host.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static linnet_status *made_by(const linnet_host *host, OrtStatus *status) {
    linnet_status *ours = to_engine(status);
    if (!ours || !host)
        return ours;
    linnet_status *theirs =
        (host->fail)(linnet_status_code(ours), "%s", linnet_status_message(ours));
    linnet_status_free(ours);
    return theirs;
}

linnet_status *to_host(const plugin_library *library, OrtStatus *status) {
    return made_by(library->host, status);
}

OrtStatus *from_host(const plugin_library *library, linnet_status *status) {
    if (!status || !library->host)
        return from_engine(status);
    OrtStatus *ours = from_engine(
        linnet_status_create(linnet_status_code(status), linnet_status_message(status)));
    library->host->free_status(status);
    return ours;
}

static linnet_device_kind kind_of(const OrtEpDevice *d) {
    return d->hardware->type == OrtHardwareDeviceType_NPU   ? LINNET_NPU
           : d->hardware->type == OrtHardwareDeviceType_GPU ? LINNET_GPU
                                                            : LINNET_CPU;
}

static linnet_status *list_device(const OrtEpDevice *d, linnet_device_sink *add, void *context) {
    linnet_property *properties = calloc(d->metadata.count + 1, sizeof *properties);
    if (!properties)
        return to_host(d->library, no_memory());
    for (size_t i = 0; i < d->metadata.count; i++)
        properties[i] = (linnet_property){d->metadata.keys[i], d->metadata.values[i]};
    linnet_status *status = add(
        context, &(linnet_device){sizeof(linnet_device), .kind = kind_of(d), d->vendor, d->name,
                                  .is_discrete = is_discrete(d), is_virtual(d), d->transfer != NULL,
                                  .property_count = d->metadata.count, properties});
    free(properties);
    return status;
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    const plugin_library *library = (plugin_library *)self;
    for (size_t i = 0; i < library->device_count; i++)
        TRY(list_device(library->devices[i], add, context));
    return NULL;
}

static linnet_status *allocate(linnet_provider *self, size_t device, linnet_memory_kind kind,
                               size_t size, void **data) {
    const OrtEpDevice *d = ((plugin_library *)self)->devices[device];
    (void)kind;
    *data = d->allocator->Alloc(d->allocator, size);
    return *data ? NULL : to_host(d->library, no_memory());
}

static void give_back(linnet_provider *self, size_t device, linnet_memory_kind kind, void *data,
                      size_t size) {
    OrtAllocator *allocator = ((plugin_library *)self)->devices[device]->allocator;
    (void)kind, (void)size;
    allocator->Free(allocator, data);
}

OrtStatus *device_copy(const OrtEpDevice *d, linnet_direction direction, void *to, const void *from,
                       size_t size) {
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
    return d->transfer->CopyTensors(d->transfer, &(const OrtValue *){&source},
                                    &(OrtValue *){&target}, NULL, 1);
}

static linnet_status *copy(linnet_provider *self, size_t device, linnet_direction direction,
                           void *to, const void *from, size_t size) {
    const OrtEpDevice *d = ((plugin_library *)self)->devices[device];
    return to_host(d->library, device_copy(d, direction, to, from, size));
}

static void destroy(linnet_provider *self) {
    plugin_release((plugin_library *)self);
}

void plugin_as_provider(plugin_library *library) {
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
    for (size_t i = 0; i < library->device_count; i++)
        library->provider.kinds |= kind_of(library->devices[i]);
    /* One with no device is still asked, so that it is listed as absent. */
    if (!library->device_count)
        library->provider.kinds = LINNET_CPU;
}

plugin_name plain_name(const char *text, size_t length) {
    plugin_name name = {"plugin"};
    length = min_size(length, sizeof name.text - 1);
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        name.text[i] = (char)(c < 128 && isalnum(c) ? c | (isalpha(c) ? 32 : 0) : '_');
        name.text[i + 1] = '\0';
    }
    return name;
}

static plugin_name name_of_file(const char *path) {
    static const char *const PREFIXES[] = {"lib", "onnxruntime_", "providers_"};
    const char *stem = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (strncmp(stem, PREFIXES[i], strlen(PREFIXES[i])) == 0)
            stem += strlen(PREFIXES[i]);
    return plain_name(stem, strcspn(stem, "."));
}

LINNET_API linnet_status *linnet_plugin_open(const linnet_host *host, const char *path,
                                             linnet_provider **out);

static void discard(void *context, OrtLoggingLevel level, const char *category, const char *id,
                    const char *location, const char *message) {
    (void)context, (void)level, (void)category, (void)id, (void)location, (void)message;
}

/* liblinnet's way in. libonnxruntime_providers_qnn.so becomes the provider "qnn", and is told that
 * it is QNNExecutionProvider. */
linnet_status *linnet_plugin_open(const linnet_host *host, const char *path,
                                  linnet_provider **out) {
    plugin_name name = name_of_file(path);
    char told[sizeof name.text + 32];
    snprintf(told, sizeof told, "%sExecutionProvider", name.text);
    for (size_t i = 0; name.text[i]; i++)
        if (told[i] >= 'a')
            told[i] = (char)(told[i] & ~32);
    plugin_library *library = NULL;
    OrtStatus *status = plugin_open(path, told, name.text,
                                    &(OrtLogger){discard, NULL, ORT_LOGGING_LEVEL_FATAL}, &library);
    if (status)
        return made_by(host, status);
    library->host = host;
    *out = &library->provider;
    return NULL;
}
