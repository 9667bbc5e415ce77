/* A plugin's library and its devices. To the engine, it is one provider. */
#ifndef LINNET_PLUGIN_LIBRARY_H
#define LINNET_PLUGIN_LIBRARY_H

#include "plugin/provider.h"

typedef struct plugin_library {
    ep_library base; /* first, so that the two convert */
    struct plugin_library *next;
    /* Linnet loaded it, so a session's `provider_context` is not a plugin_session. */
    bool ignores_context;
    region memory;
    const char *path, *name;
    OrtLogger logger;
    void *handle;
    ReleaseEpApiFactoryFn release_factory;
    OrtEpFactory *factories[MOST_FACTORIES];
    size_t factory_count;
} plugin_library;

static inline const plugin_library *library_of(const OrtEpDevice *d) {
    return (const plugin_library *)d->library;
}

/* Where a device's inputs and outputs lie during a run. */
static inline const OrtMemoryInfo *working_memory(const OrtEpDevice *d) {
    return d->transfer ? d->memories : &CPU_MEMORY;
}

/* ---- provider.c ---- */

/* Fills in `library->provider`, apart from its name. */
void plugin_as_provider(ep_library *library);
/* Copies between the host and the device's working memory. With a stream, it comes after that
 * stream's work, and is done on return unless it stays within the device. */
OrtStatus *device_copy(const OrtEpDevice *d, OrtSyncStream *stream, linnet_direction direction,
                       void *to, const void *from, size_t size);

/* ---- compiler.c ---- */

linnet_status *plugin_open_compiler(linnet_provider *self, size_t device,
                                    const linnet_compile_options *options, linnet_compiler **out);

#endif
