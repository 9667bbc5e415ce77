/* A plugin's library and its devices. To the engine, it is one provider. */
#ifndef LINNET_PLUGIN_LIBRARY_H
#define LINNET_PLUGIN_LIBRARY_H

#include "base/region.h"
#include "ort/env.h"
#include "ort_abi/ep_api.h"

#include <linnet/provider.h>

enum { MOST_FACTORIES = 4, MOST_DEVICES = 8 /* of one factory */ };

typedef struct plugin_library plugin_library;

struct OrtHardwareDevice {
    OrtHardwareDeviceType type;
    uint32_t vendor_id, device_id;
    char vendor[64];
    OrtKeyValuePairs metadata;
};

/* This machine's: NPUs, GPUs, then the CPU. They last as long as the process. */
const OrtHardwareDevice *const *hardware_list(size_t *count);

struct OrtEpDevice {
    const OrtHardwareDevice *hardware;
    const char *name, *vendor;
    OrtKeyValuePairs metadata, options;
    OrtEpFactory *factory; /* this and the next are null for a device of the engine's own */
    plugin_library *library;
    char engine_name[96];
    OrtMemoryInfo memories[2]; /* its own, and what the host can touch; an empty name means none */
    OrtAllocator *allocator;   /* with `transfer`, if it computes in its own memory */
    OrtDataTransferImpl *transfer;
};

/* Null if it has none. */
const OrtMemoryInfo *device_memory(const OrtEpDevice *d, OrtDeviceMemoryType type);
/* Where its inputs and outputs lie during a run. */
static inline const OrtMemoryInfo *working_memory(const OrtEpDevice *d) {
    return d->transfer ? d->memories : &CPU_MEMORY;
}
bool is_virtual(const OrtEpDevice *d);
bool is_discrete(const OrtEpDevice *d);

struct plugin_library {
    linnet_provider provider; /* first, so that the two convert; destroying it drops a reference */
    ref_count references;
    const linnet_host *host; /* null if the engine is the one in this library */
    region memory;
    const char *path;
    OrtLogger logger;
    void *handle;
    ReleaseEpApiFactoryFn release_factory;
    OrtEpFactory *factories[MOST_FACTORIES];
    OrtEpDevice *devices[MOST_FACTORIES * MOST_DEVICES];
    size_t factory_count, device_count;
};

/* `name` is the one that the plugin is told, and `provider_name` the engine's. */
OrtStatus *plugin_open(const char *path, const char *name, const char *provider_name,
                       const OrtLogger *logger, plugin_library **out);
plugin_library *plugin_retain(plugin_library *library);
void plugin_release(plugin_library *library);

/* QNN up to 2.3 says 0, and has the fields of 23. */
static inline bool has_version(uint32_t said, uint32_t needed) {
    return (said ? said : 23) >= needed;
}

/* ---- provider.c ---- */

/* Fills in `library->provider`, apart from its name. */
void plugin_as_provider(plugin_library *library);
/* A status must be freed by the engine that made it. Both take over their argument. */
linnet_status *to_host(const plugin_library *library, OrtStatus *status);
OrtStatus *from_host(const plugin_library *library, linnet_status *status);
/* Copies between the host and the device's working memory. */
OrtStatus *device_copy(const OrtEpDevice *d, linnet_direction direction, void *to, const void *from,
                       size_t size);

/* ---- compiler.c ---- */

linnet_status *plugin_open_compiler(linnet_provider *self, size_t device,
                                    const linnet_compile_options *options, linnet_compiler **out);

#endif
