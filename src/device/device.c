#include "device/device.h"

#include <stdlib.h>
#include <string.h>

device *device_retain(device *d) {
    if (d)
        ref_retain(&d->references);
    return d;
}

void device_release(device *d) {
    if (!d || !ref_release(&d->references))
        return;
    idle_remove(&d->idle);
    linnet_provider_handle_release(d->provider);
    os_mutex_destroy(&d->arenas_lock);
    region_free(&d->memory);
    free(d);
}

bool device_array_add(device_array *array, device *d) {
    device **longer = realloc(array->at, (array->count + 1) * sizeof(device *));
    if (!longer)
        return false;
    array->at = longer;
    array->at[array->count++] = device_retain(d);
    return true;
}

void device_array_free(device_array *array) {
    for (size_t i = 0; i < array->count; i++)
        device_release(array->at[i]);
    free(array->at);
    *array = (device_array){0};
}

static bool is_the_cpu(const device *d) {
    return strcmp(d->provider->api.name, "cpu") == 0;
}

/* Copies every string, so that the provider may free its own as soon as the call returns. */
static linnet_status *copy_description(device *d, const linnet_device *given) {
    const linnet_provider *api = &d->provider->api;
    linnet_device *info = memcpy(&d->info, given, min_size(given->size, sizeof *given));
    if (info->kind != LINNET_CPU && info->kind != LINNET_GPU && info->kind != LINNET_NPU)
        return status_new(LINNET_DEVICE_ERROR, "it lists a device of no known kind");
    if ((info->has_device_memory || info->has_pinned_memory) &&
        (!api->allocate || !api->free || !api->copy))
        return status_new(LINNET_DEVICE_ERROR,
                          "it lists a device with memory, but cannot allocate, free and copy");
    info->size = sizeof *info;
    NEED(info->provider = region_text(&d->memory, api->name));
    if (d->index == LINNET_NONE)
        NEED(info->name = region_format(&d->memory, "%s:offline", api->name));
    else
        NEED(info->name = !is_the_cpu(d) ? region_format(&d->memory, "%s:%zu", api->name, d->index)
                                         : info->provider);
    NEED(info->vendor = region_text(&d->memory, info->vendor));
    NEED(info->model = region_text(&d->memory, info->model));
    linnet_property *p = region_copy(&d->memory, info->properties, info->property_count, sizeof *p);
    NEED(info->properties = p);
    for (; p < info->properties + info->property_count; p++) {
        NEED(p->key = region_text(&d->memory, p->key));
        NEED(p->value = region_text(&d->memory, p->value));
    }
    return NULL;
}

typedef struct {
    provider_handle *provider;
    idle_watch *watch;
    device_array *found;
} discovery;

static void on_idle(void *context) {
    device_trim(context);
}

static linnet_status *add_device(void *context, const linnet_device *given) {
    discovery *search = context;
    device *d = calloc(1, sizeof *d);
    NEED(d);
    atomic_init(&d->references, 1);
    os_mutex_init(&d->arenas_lock);
    d->provider = search->provider;
    ref_retain(&d->provider->references);
    d->index = given == d->provider->api.offline_device ? LINNET_NONE : search->found->count;
    if (d->provider->api.trim)
        idle_add(search->watch, &d->idle, on_idle, d);
    linnet_status *status = copy_description(d, given);
    if (!status && !device_array_add(search->found, d))
        status = status_no_memory();
    device_release(d);
    return status;
}

linnet_status *devices_discover(provider_handle *provider, idle_watch *watch, device_array *out) {
    *out = (device_array){0};
    linnet_status *status =
        provider->api.list_devices(provider->self, add_device, &(discovery){provider, watch, out});
    if (!status && !out->count)
        status = status_new(LINNET_NOT_FOUND, "it found no device");
    if (status)
        device_array_free(out);
    return status;
}

linnet_status *device_add_offline(provider_handle *provider, idle_watch *watch, device_array *to) {
    return add_device(&(discovery){provider, watch, to}, provider->api.offline_device);
}

void device_trim(device *d) {
    if (d && d->provider->api.trim)
        d->provider->api.trim(d->provider->self, d->index);
}

uint64_t device_queued(const device *d) {
    return d && d->provider->api.queued ? d->provider->api.queued(d->provider->self, d->index) : 0;
}

uint64_t device_finished(const device *d) {
    return d && d->provider->api.finished ? d->provider->api.finished(d->provider->self, d->index)
                                          : 0;
}

linnet_status *device_wait(const device *d, uint64_t mark) {
    return d && mark ? device_failure(d, d->provider->api.wait(d->provider->self, d->index, mark))
                     : NULL;
}

linnet_status *device_finish(const device *d) {
    return device_wait(d, device_queued(d));
}

linnet_status *device_failure(const device *d, linnet_status *status) {
    if (!status || !d || is_the_cpu(d))
        return status;
    static const char WORD[] = "device ";
    const char *message = linnet_status_message(status);
    size_t length = strlen(d->info.name);
    bool is_named = strncmp(message, WORD, strlen(WORD)) == 0 &&
                    strncmp(message + strlen(WORD), d->info.name, length) == 0 &&
                    message[strlen(WORD) + length] == ':';
    return is_named ? status : status_within(status, "device %s", d->info.name);
}
