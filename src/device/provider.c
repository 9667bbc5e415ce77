/* Checks what a provider hands over, and keeps it and its library until the last use. */
#include "device/device.h"

#include "base/libraries.h"

#include <stdlib.h>
#include <string.h>

void linnet_provider_handle_release(provider_handle *p) {
    if (!p || !ref_release(&p->references))
        return;
    if (p->self->destroy)
        p->self->destroy(p->self);
    os_library_close(p->library);
    free(p);
}

static linnet_status *check_provider(provider_handle *p) {
    uint32_t version = p->self->version;
    if (version != LINNET_PROVIDER_VERSION)
        return UNSUPPORTED("it is too %s: it has interface version %u, and this Linnet needs %d",
                           version < LINNET_PROVIDER_VERSION ? "old" : "new", version,
                           LINNET_PROVIDER_VERSION);
    const linnet_provider *api = memcpy(&p->api, p->self, min_size(p->self->size, sizeof p->api));
    if (!api->destroy || !api->list_devices ||
        (!api->open_compiler && (!api->claim || !api->compile)) || !api->queued != !api->finished ||
        !api->queued != !api->wait)
        return status_new(LINNET_DEVICE_ERROR, "it lacks a function that is required");
    if (!api->name || !*api->name ||
        api->name[strspn(api->name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return status_new(LINNET_DEVICE_ERROR,
                          "its name is not lower-case letters, digits, '-' and '_'");
    return NULL;
}

linnet_status *provider_adopt(linnet_provider *provider, void *library, provider_handle **out) {
    provider_handle *p = *out = malloc(sizeof *p);
    if (!p) {
        if (provider->destroy)
            provider->destroy(provider);
        os_library_close(library);
        return status_no_memory();
    }
    *p = (provider_handle){1, provider, .library = library};
    linnet_status *status = check_provider(p);
    if (status)
        linnet_provider_handle_release(p);
    *out = status ? NULL : p;
    return status;
}
