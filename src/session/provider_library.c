#include "session/provider_library.h"

#include "base/libraries.h"
#include "session/host.h"

/* Its name keeps it out of the search for providers, as it has no device without a plugin. */
static const char PLUGIN_HOST[] = "providers/libort_plugin_host" OS_MODULE_SUFFIX;

static linnet_status *load_plugin(const char *path, provider_handle **out) {
    typedef linnet_status *wrapper(const linnet_host *, const char *, linnet_provider **);
    region memory = {0};
    const char *own = library_own_folder(&memory),
               *file = own ? region_format(&memory, "%s/%s", own, PLUGIN_HOST) : NULL;
    void *library = NULL;
    linnet_status *status = file ? library_open(file, &library) : status_no_memory();
    wrapper *wrap = status ? NULL : (wrapper *)os_library_find(library, "linnet_provider_wrap");
    if (file && !wrap)
        status =
            status_within(status ? status : status_new(LINNET_INVALID_FILE, "it is not Linnet's"),
                          "this is a plugin for ONNX Runtime, and those need %s", file);
    region_free(&memory);
    linnet_provider *provider = NULL;
    if (wrap)
        status = wrap(&provider_host, path, &provider);
    if (wrap && !status)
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
    linnet_status *status = create ? create(&provider_host, &provider) : NULL;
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
