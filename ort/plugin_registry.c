/* The plugins that are registered with the environment, and the list of all devices. */
#include "base/libraries.h"
#include "base/lock.h"
#include "ort/plugins.h"
#include "ort_abi/paths.h"
#include "platform/locks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct registration {
    struct registration *next;
    ep_library *library; /* `handle` keeps it */
    linnet_provider_handle *handle;
    char name[];
} registration;

typedef struct own_device {
    struct own_device *next;
    OrtEpDevice shown;
    OrtHardwareDevice hardware;
} own_device;

struct plugin_registry {
    os_mutex lock; /* guards the rest */
    region memory;
    registration *registered; /* oldest first */
    size_t serial;
    own_device *own;
    ep_device_list listed; /* what GetEpDevices gave, until a plugin comes or goes */
};

/* ---- Listing ---- */

const char *own_provider_name(region *memory, const char *name) {
    if (strcmp(name, "cpu") == 0)
        return "CPUExecutionProvider";
    return strncmp(name, "cuda:", strlen("cuda:")) == 0
               ? "CUDAExecutionProvider"
               : region_format(memory, "Linnet_%.*s", (int)strcspn(name, ":"), name);
}

static OrtStatus *describe_own(struct plugin_registry *registry, const linnet_device *d,
                               own_device *own) {
    size_t count;
    const OrtHardwareDevice *const *machine = hardware_list(&count);
    bool is_cpu = strcmp(d->provider, "cpu") == 0, is_cuda = strcmp(d->provider, "cuda") == 0;
    own->hardware.type = d->kind == LINNET_NPU   ? OrtHardwareDeviceType_NPU
                         : d->kind == LINNET_GPU ? OrtHardwareDeviceType_GPU
                                                 : OrtHardwareDeviceType_CPU;
    own->hardware.vendor_id = is_cuda                           ? VENDOR_NVIDIA
                              : strcmp(d->vendor, "Intel") == 0 ? 0x8086
                                                                : 0;
    snprintf(own->hardware.vendor, sizeof own->hardware.vendor, "%s", d->vendor);
    /* Programs know the CPU's provider by ONNX Runtime's name and vendor. */
    own->shown = (OrtEpDevice){is_cpu ? machine[count - 1] : &own->hardware,
                               own_provider_name(&registry->memory, d->name),
                               is_cpu ? "Microsoft" : "Linnet"};
    snprintf(own->shown.engine_name, sizeof own->shown.engine_name, "%s", d->name);
    for (size_t i = 0; is_cuda && i < COUNT_OF(own->shown.memories); i++)
        own->shown.memories[i] = cuda_memory(i ? LINNET_PINNED_MEMORY : LINNET_DEVICE_MEMORY,
                                             (int)strtol(d->name + sizeof "cuda", NULL, 10));
    ORT_NEED(own->shown.name &&
             key_values_set(&own->shown.metadata, "version", api_base()->GetVersionString()) &&
             (!d->is_discrete || key_values_set(&own->hardware.metadata, "Discrete", "1")) &&
             (!d->is_virtual || key_values_set(&own->hardware.metadata, "is_virtual", "1")));
    return NULL;
}

static OrtStatus *add_own(struct plugin_registry *registry, const linnet_device *d,
                          ep_device_list *out) {
    for (const registration *r = registry->registered; r; r = r->next)
        if (strcmp(r->library->provider.name, d->provider) == 0)
            return NULL;
    own_device *own = registry->own;
    while (own && strcmp(own->shown.engine_name, d->name) != 0)
        own = own->next;
    if (!own) {
        ORT_NEED(own = REGION_NEW(&registry->memory, own_device, 1));
        own->next = registry->own;
        registry->own = own;
        ORT_TRY(describe_own(registry, d, own));
    }
    return ep_device_list_add(out, &own->shown);
}

static OrtStatus *list_locked(OrtEnv *env, unsigned kinds, ep_device_list *out) {
    static const linnet_device CPU = {sizeof CPU, "cpu", "cpu", LINNET_CPU, ""};
    linnet_device_list *found = NULL;
    if (kinds)
        ORT_TRY(from_engine(linnet_env_list_devices_of(env->engine, kinds, &found)));
    OrtStatus *status = add_own(env->plugins, &CPU, out);
    for (size_t i = 1; found && !status && i < found->count; i++)
        status = add_own(env->plugins, found->devices[i], out);
    linnet_device_list_release(found);
    for (const registration *r = env->plugins->registered; r; r = r->next)
        for (size_t i = 0; !status && i < r->library->device_count; i++)
            status = ep_device_list_add(out, r->library->devices[i]);
    if (status)
        ep_device_list_free(out);
    return status;
}

OrtStatus *plugins_list_devices(OrtEnv *env, unsigned kinds, ep_device_list *out) {
    *out = (ep_device_list){0};
    lock_take(&env->plugins->lock);
    OrtStatus *status = list_locked(env, kinds, out);
    lock_drop(&env->plugins->lock);
    return status;
}

OrtStatus *plugins_find_device(const OrtSession *session, const linnet_device *d,
                               const OrtEpDevice **out) {
    for (size_t i = 0; (*out = plugin_session_device(session->plugins, i)); i++)
        if (strcmp((*out)->engine_name, d->name) == 0)
            return NULL;
    struct plugin_registry *registry = session->env->plugins;
    ep_device_list found = {0};
    lock_take(&registry->lock);
    OrtStatus *status = add_own(registry, d, &found);
    lock_drop(&registry->lock);
    *out = found.count ? found.at[0] : NULL;
    ep_device_list_free(&found);
    return status;
}

OrtStatus *ort_GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **out, size_t *count) {
    GIVEN(env && out && count);
    struct plugin_registry *registry = env->plugins;
    lock_take(&registry->lock);
    OrtStatus *status = registry->listed.count
                            ? NULL
                            : list_locked((OrtEnv *)env, ANY_DEVICE_KIND, &registry->listed);
    *out = registry->listed.at;
    *count = registry->listed.count;
    lock_drop(&registry->lock);
    return status;
}

/* ---- Registering and unregistering ---- */

static registration **link_to(struct plugin_registry *registry, const char *name) {
    registration **link = &registry->registered;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static void unregister(OrtEnv *env, registration **link) {
    registration *r = *link;
    *link = r->next;
    ep_device_list_free(&env->plugins->listed);
    for (size_t i = 0; i < r->library->device_count; i++)
        for (size_t kind = 0; kind < 2; kind++)
            if (*r->library->devices[i]->memories[kind].name)
                env_unshare(env, &r->library->devices[i]->memories[kind]);
    linnet_env_unregister_provider(env->engine, r->handle);
    linnet_provider_handle_release(r->handle);
    free(r);
}

/* A relative path starts at this library's folder, as in ONNX Runtime. */
static const char *locate(region *memory, const char *path) {
    if (os_is_rooted(path))
        return path;
    const char *folder = library_folder(memory);
    return folder ? region_format(memory, "%s/%s", folder, path) : NULL;
}

static OrtStatus *open_registered(OrtEnv *env, registration *r, const char *path) {
    region memory = {0};
    /* The number makes the name unique: the engine has providers of its own, and sessions may still
     * use a library that was registered under this name before. */
    const char *provider = region_format(
        &memory, "%s-%zu", provider_name_of(r->name, strlen(r->name)).text, ++env->plugins->serial);
    path = locate(&memory, path);
    OrtStatus *status = provider && path
                            ? plugin_open(path, r->name, provider, &env->logger, &r->library)
                            : no_memory();
    region_free(&memory);
    return status ? status
                  : from_engine(
                        linnet_env_add_provider(env->engine, &r->library->provider, &r->handle));
}

static OrtStatus *register_locked(OrtEnv *env, const char *name, const char *path) {
    registration **link = link_to(env->plugins, name);
    if (*link)
        return fail(ORT_FAIL, "a library is already registered as '%s'", name);
    registration *r = calloc(1, sizeof *r + strlen(name) + 1);
    ORT_NEED(r);
    memcpy(r->name, name, strlen(name) + 1);
    OrtStatus *status = open_registered(env, r, path);
    if (status) {
        free(r);
        return status;
    }
    *link = r;
    ep_device_list_free(&env->plugins->listed);
    for (size_t i = 0; !status && i < r->library->device_count; i++)
        for (size_t kind = 0; !status && kind < 2; kind++)
            if (*r->library->devices[i]->memories[kind].name)
                status = plugins_share_memory(env, r->library->devices[i],
                                              r->library->devices[i]->memories[kind].memory_type,
                                              NULL, NULL);
    if (status)
        unregister(env, link);
    return status;
}

OrtStatus *ort_RegisterExecutionProviderLibrary(OrtEnv *env, const char *name,
                                                const ORTCHAR_T *native_path) {
    GIVEN(env && name && native_path);
    UTF8_PATH(path, native_path);
    lock_take(&env->plugins->lock);
    OrtStatus *status = register_locked(env, name, path);
    lock_drop(&env->plugins->lock);
    return status;
}

OrtStatus *ort_UnregisterExecutionProviderLibrary(OrtEnv *env, const char *name) {
    GIVEN(env && name);
    lock_take(&env->plugins->lock);
    registration **link = link_to(env->plugins, name);
    bool found = *link;
    if (found)
        unregister(env, link);
    lock_drop(&env->plugins->lock);
    return found ? NULL : fail(ORT_FAIL, "no library is registered as '%s'", name);
}

OrtStatus *plugins_start(OrtEnv *env) {
    ORT_NEED(env->plugins = calloc(1, sizeof *env->plugins));
    os_mutex_init(&env->plugins->lock);
    return NULL;
}

void plugins_stop(OrtEnv *env) {
    struct plugin_registry *registry = env->plugins;
    if (!registry)
        return;
    while (registry->registered)
        unregister(env, &registry->registered);
    ep_device_list_free(&registry->listed);
    for (own_device *own = registry->own; own; own = own->next) {
        key_values_free(&own->shown.metadata);
        key_values_free(&own->hardware.metadata);
    }
    os_mutex_destroy(&registry->lock);
    region_free(&registry->memory);
    free(registry);
}

/* A plugin calls this while it is registered, so it must not take the registry's lock. */
OrtStatus *ort_GetEnvConfigEntries(OrtKeyValuePairs **out) {
    GIVEN(out);
    OrtEnv *env = env_current();
    OrtStatus *status = key_values_clone(env ? &env->config : NULL, out);
    ort_ReleaseEnv(env);
    return status;
}
