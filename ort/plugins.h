/* The plugins that callers register, and the choice among their devices and the engine's own. Any
 * thread may call these, apart from the first two. */
#ifndef LINNET_ORT_PLUGINS_H
#define LINNET_ORT_PLUGINS_H

#include "ort/session.h"

/* ---- plugin_registry.c ---- */

/* After the engine's environment is made, and before it is released, even if starting failed. */
OrtStatus *plugins_start(OrtEnv *env);
void plugins_stop(OrtEnv *env);

enum { ANY_DEVICE_KIND = LINNET_CPU | LINNET_GPU | LINNET_NPU };

/* The CPU, the engine's own devices of these linnet_device_kinds, and all of the plugins'. */
OrtStatus *plugins_list_devices(OrtEnv *env, unsigned kinds, ep_device_list *out);
/* One of the session's devices, as GetEpDevices lists it. It lasts as long as the session. */
OrtStatus *plugins_find_device(const OrtSession *session, const linnet_device *d,
                               const OrtEpDevice **out);
/* What callers call the provider of one of the engine's own devices. Null when out of memory. */
const char *own_provider_name(region *memory, const char *device);

/* ---- plugin_memory.c ---- */

/* A new allocator of the plugin that has this memory, or null if none has it. */
OrtStatus *plugins_make_allocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out);
/* Offers an allocator of the device to sessions. `shown` may be null. */
OrtStatus *plugins_share_memory(OrtEnv *env, const OrtEpDevice *d, OrtDeviceMemoryType type,
                                const OrtKeyValuePairs *settings, OrtAllocator **shown);

/* ---- device_choice.c ---- */

/* Whether `name` is the stem, or the stem and "ExecutionProvider". */
bool names_provider(const char *name, const char *stem);
/* SessionOptionsAppendExecutionProvider, for a name that is neither the CPU's nor CUDA's. */
OrtStatus *plugins_append(OrtSessionOptions *options, const char *name,
                          const OrtKeyValuePairs *settings);
/* Appends the devices that the session's policy picks, or sets the engine's policy. */
OrtStatus *plugins_follow_policy(OrtSession *session, const linnet_info *model,
                                 linnet_options *options);

#endif
