/* Loads a provider's library, and checks what it hands over. */
#include "device/allocator.h"

#include "base/build_id.h"
#include "base/libraries.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static PRINTF_LIKE(2, 3) linnet_status *fail(linnet_code code, const char *format, ...) {
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return status_new(code == LINNET_OK ? LINNET_DEVICE_ERROR : code, "%s", message);
}

static linnet_status *allocate(linnet_allocator *allocator, size_t size, linnet_block **block,
                               void **data) {
    TRY(allocator_take(allocator, size, block));
    *data = (*block)->data;
    return NULL;
}

static const linnet_host host = {
    sizeof host, LINNET_PROVIDER_VERSION, fail,         linnet_status_free,
    allocate,    buffer_release,          SOURCE_DIGEST};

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

/* Plugins call ONNX Runtime's ABI, so their host is the library that offers it. */
static linnet_status *load_plugin(const char *path, provider_handle **out) {
    typedef linnet_status *opener(const linnet_host *, const char *, linnet_provider **);
    region memory = {0};
    const char *own = library_own_folder(&memory),
               *file = own ? region_format(&memory, "%s/ort/libonnxruntime.so.1", own) : NULL;
    void *library = NULL;
    linnet_status *status = file ? library_open(file, &library) : status_no_memory();
    opener *open = status ? NULL : (opener *)os_library_find(library, "linnet_plugin_open");
    if (file && !open)
        status =
            status_within(status ? status : status_new(LINNET_INVALID_FILE, "it is not Linnet's"),
                          "this is a plugin for ONNX Runtime, and those need %s", file);
    region_free(&memory);
    linnet_provider *provider = NULL;
    if (open)
        status = open(&host, path, &provider);
    if (open && !status)
        return provider_adopt(provider, library, out);
    os_library_close(library);
    return status;
}

linnet_status *provider_load(const char *path, provider_handle **out) {
    typedef linnet_status *creator(const linnet_host *, linnet_provider **);
    void *library;
    *out = NULL;
    TRY(library_open(path, &library));
    creator *create = (creator *)os_library_find(library, "linnet_provider_create");
    linnet_provider *provider = NULL;
    linnet_status *status = create ? create(&host, &provider) : NULL;
    if (!status && provider)
        return provider_adopt(provider, library, out);
    if (!create && os_library_find(library, "CreateEpFactories"))
        status = load_plugin(path, out);
    else if (!status)
        status = status_new(LINNET_INVALID_FILE,
                            "this is not a Linnet provider: linnet_provider_create %s",
                            create ? "gave nothing" : "is missing");
    os_library_close(library);
    return status;
}
