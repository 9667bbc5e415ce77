/* What an environment, its options and its sessions keep about plugins. */
#ifndef LINNET_PLUGIN_HOST_H
#define LINNET_PLUGIN_HOST_H

#include "ort/plugins.h"
#include "plugin/library.h"

typedef struct {
    char text[64];
} plugin_name;

/* In the letters that the engine allows in a provider's name. */
plugin_name plain_name(const char *text, size_t length);

/* ---- registry.c ---- */

/* A list of devices, each of which retains its library. Start from {0}. */
typedef struct {
    const OrtEpDevice **at;
    size_t count;
} device_list;

OrtStatus *device_list_add(device_list *list, const OrtEpDevice *d);
void device_list_free(device_list *list);

/* What callers call the provider of one of the engine's own devices. Null when out of memory. */
const char *own_provider_name(region *memory, const char *device);
/* The CPU, the engine's own devices of these linnet_device_kinds, and all of the plugins'. */
OrtStatus *registry_list(OrtEnv *env, unsigned kinds, device_list *out);

/* ---- memory.c ---- */

/* Offers an allocator of the device to sessions. `shown` may be null. */
OrtStatus *share_memory(OrtEnv *env, const OrtEpDevice *d, OrtDeviceMemoryType type,
                        const OrtKeyValuePairs *settings, OrtAllocator **shown);

/* ---- choice.c ---- */

/* Where a compiled model goes, beyond what the session's configuration says. */
typedef struct {
    bool is_set; /* by the compile API */
    uint32_t flags;
    OrtWriteBufferFunc write;
    OrtGetInitializerLocationFunc place;
    void *write_context, *place_context;
    size_t least_external; /* bytes */
} output_choice;

struct plugin_options {
    device_list devices;
    bool has_policy;
    OrtExecutionProviderDevicePolicy policy;
    EpSelectionDelegate delegate;
    void *delegate_context;
    output_choice output;
};

/* Null when out of memory. */
struct plugin_options *plugin_options_of(OrtSessionOptions *options);
/* Sets the entry "ep.NAME.KEY". Unless `replace`, one that is there stays. */
OrtStatus *set_device_option(OrtSessionOptions *options, const OrtEpDevice *d, const char *key,
                             const char *value, bool replace);

/* ---- session.c ---- */

struct plugin_session {
    struct plugin_instance *instances; /* under the session's lock; each is retained */
    bool has_contexts;                 /* a plugin gave nodes to save */
};

/* ---- saving.c ---- */

/* linnet_session_create, with whatever the session's options say about saving the model. */
OrtStatus *create_and_save(OrtSession *session, const linnet_model *model, linnet_options *options);

#endif
