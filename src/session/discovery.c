/* Finds providers' libraries and asks for their devices, each only once it is wanted. */
#include "session/env.h"

#include "base/libraries.h"
#include "base/lock.h"
#include "ops/built.h"
#include "platform/process.h"
#include "session/provider_library.h"

#include <stdlib.h>
#include <string.h>

static const char FILE_PREFIX[] = "liblinnet_";

static void free_entry(provider_entry *e) {
    device_array_free(&e->devices);
    linnet_provider_handle_release(e->provider);
    free(e);
}

void env_forget_providers(linnet_env *env) {
    for (provider_entry *next; env->providers; env->providers = next) {
        next = env->providers->next;
        free_entry(env->providers);
    }
}

static bool is_name_taken(const linnet_env *env, const char *name) {
    for (const provider_entry *e = env->providers; e; e = e->next)
        if (e->provider && strcmp(e->name, name) == 0)
            return true;
    return strcmp(name, env->cpu->info.provider) == 0;
}

/* Takes over the provider, even on failure. */
static linnet_status *add_entry(linnet_env *env, provider_entry entry, bool in_front) {
    provider_entry *e = malloc(sizeof *e), **link = &env->providers;
    if (!e) {
        linnet_provider_handle_release(entry.provider);
        return status_no_memory();
    }
    while (*link && !in_front)
        link = &(*link)->next;
    entry.next = *link;
    *e = entry;
    *link = e;
    return NULL;
}

/* Keeps a failure as a reason. Lack of memory is no fault of the provider, so that is passed on. */
static linnet_status *keep_reason(linnet_env *env, linnet_status *status, const char **reason) {
    if (!status || status == status_no_memory())
        return status;
    *reason = region_text(&env->memory, linnet_status_message(status));
    linnet_status_free(status);
    return *reason ? NULL : status_no_memory();
}

static linnet_status *add_found_library(void *context, const char *path) {
    linnet_env *env = context;
    provider_entry entry = {0};
    linnet_status *status = provider_load(path, &entry.provider);
    if (status) {
        const char *stem = os_file_name(path);
        if (strncmp(stem, FILE_PREFIX, strlen(FILE_PREFIX)) == 0)
            stem += strlen(FILE_PREFIX);
        TRY(keep_reason(env, status_within(status, "%s", path), &entry.absence));
        NEED(entry.name = region_string(&env->memory, stem, strcspn(stem, ".")));
        return add_entry(env, entry, false);
    }
    entry.name = entry.provider->api.name;
    if (!is_name_taken(env, entry.name))
        return add_entry(env, entry, false);
    /* As on any search path, the first of a name hides the others. */
    linnet_provider_handle_release(entry.provider);
    return NULL;
}

static linnet_status *search_libraries(linnet_env *env) {
    static const char pattern[] = "liblinnet_*" OS_MODULE_SUFFIX;
    for (const char *rest = os_variable("LINNET_PROVIDER_PATH"); rest && *rest;
         rest += strspn(rest, OS_LIST_SEPARATOR)) {
        size_t length = strcspn(rest, OS_LIST_SEPARATOR);
        const char *place = region_string(&env->memory, rest, length);
        NEED(place);
        TRY(library_search(place, pattern, add_found_library, env));
        rest += length;
    }
    const char *own = library_own_folder(&env->memory),
               *beside = own ? region_format(&env->memory, "%s/providers", own) : NULL;
    NEED(beside);
    if (*own)
        TRY(library_search(beside, pattern, add_found_library, env));
    env->searched = true;
    return NULL;
}

/* Takes over `p`. */
static linnet_status *add_registered(linnet_env *env, provider_handle *p, provider_handle **out) {
    bool in_front = !p->api.comes_last;
    lock_take(&env->lock);
    linnet_status *status = in_front || env->searched ? NULL : search_libraries(env);
    if (!status && is_name_taken(env, p->api.name))
        status = INVALID("a provider named '%s' is already there", p->api.name);
    if (!status) {
        ref_retain(&p->references);
        status = add_entry(env, (provider_entry){.name = p->api.name, .provider = p}, in_front);
    }
    lock_drop(&env->lock);
    if (out && !status)
        *out = p;
    else
        linnet_provider_handle_release(p);
    return status;
}

linnet_status *linnet_env_register_provider(linnet_env *env, const char *path,
                                            provider_handle **out) {
    if (out)
        *out = NULL;
    if (!env || !path)
        return INVALID("the environment or the path is null");
    provider_handle *p;
    linnet_status *status = provider_load(path, &p);
    if (!status)
        status = add_registered(env, p, out);
    return status ? status_within(status, "%s", path) : status;
}

linnet_status *linnet_env_add_provider(linnet_env *env, linnet_provider *provider,
                                       provider_handle **out) {
    if (out)
        *out = NULL;
    if (!provider)
        return INVALID("the provider is null");
    provider_handle *p;
    TRY(provider_adopt(provider, NULL, &p));
    if (env)
        return add_registered(env, p, out);
    linnet_provider_handle_release(p);
    return INVALID("the environment is null");
}

void linnet_env_unregister_provider(linnet_env *env, provider_handle *p) {
    if (!env || !p)
        return;
    lock_take(&env->lock);
    provider_entry **link = &env->providers;
    while (*link && (*link)->provider != p)
        link = &(*link)->next;
    provider_entry *e = *link;
    if (e)
        *link = e->next;
    for (size_t i = env->shared_count; i--;) {
        if (!env->shared[i]->device || env->shared[i]->device->provider != p)
            continue;
        linnet_allocator_release(env->shared[i]);
        env->shared[i] = env->shared[--env->shared_count];
    }
    lock_drop(&env->lock);
    if (e)
        free_entry(e);
}

static linnet_status *add_to_inventory(linnet_env *env, provider_entry *e, inventory *found) {
    if (!e->absence && !e->devices.count)
        TRY(keep_reason(env, devices_discover(e->provider, env->watch, &e->devices), &e->absence));
    for (size_t i = 0; i < e->devices.count; i++)
        NEED(device_array_add(&found->devices, e->devices.at[i]));
    if (!e->absence)
        return NULL;
    linnet_device_list *list = &found->list;
    linnet_property absent = {region_text(&found->memory, e->name),
                              region_text(&found->memory, e->absence)};
    NEED(absent.key && absent.value &&
         region_grow(&found->memory, &list->absent, list->absent_count, sizeof absent));
    ((linnet_property *)list->absent)[list->absent_count++] = absent;
    return NULL;
}

static linnet_status *fill_inventory(linnet_env *env, unsigned kinds, const char *name,
                                     inventory *found) {
    NEED(device_array_add(&found->devices, env->cpu));
    if (HAS_FILES && !env->searched)
        TRY(search_libraries(env));
    for (provider_entry *e = env->providers; e; e = e->next)
        if ((!name || strcmp(name, e->name) == 0) &&
            (!e->provider || (e->provider->api.kinds & kinds)))
            TRY(add_to_inventory(env, e, found));
    const linnet_device **infos =
        REGION_NEW(&found->memory, const linnet_device *, found->devices.count);
    NEED(found->list.devices = infos);
    for (; found->list.count < found->devices.count; found->list.count++)
        infos[found->list.count] = &found->devices.at[found->list.count]->info;
    return NULL;
}

linnet_status *env_inventory(linnet_env *env, unsigned kinds, const char *provider,
                             inventory **out) {
    inventory *found = *out = calloc(1, sizeof *found);
    NEED(found);
    lock_take(&env->lock);
    linnet_status *status = fill_inventory(env, kinds, provider, found);
    lock_drop(&env->lock);
    if (status)
        inventory_release(found);
    *out = status ? NULL : found;
    return status;
}

void inventory_release(inventory *found) {
    if (!found)
        return;
    device_array_free(&found->devices);
    region_free(&found->memory);
    free(found);
}

void inventory_explain(const inventory *found, strbuf *message) {
    for (size_t i = 0; i < found->list.absent_count; i++)
        strbuf_printf(message, "; provider %s: %s", found->list.absent[i].key,
                      found->list.absent[i].value);
}

linnet_status *linnet_env_list_devices_of(linnet_env *env, unsigned kinds,
                                          linnet_device_list **list) {
    if (list)
        *list = NULL;
    if (!env || !list)
        return INVALID("the environment or the place for the list is null");
    inventory *found;
    TRY(env_inventory(env, kinds, NULL, &found));
    *list = &found->list;
    return NULL;
}

linnet_status *linnet_env_list_devices(linnet_env *env, linnet_device_list **list) {
    return linnet_env_list_devices_of(env, ALL_KINDS, list);
}

void linnet_device_list_release(linnet_device_list *list) {
    inventory_release((inventory *)list);
}

static linnet_status *find_provider(linnet_env *env, const char *name, provider_handle **out) {
    if (strcmp(name, env->cpu->info.provider) == 0) {
        *out = env->cpu->provider;
        return NULL;
    }
    TRY(env->searched ? NULL : search_libraries(env));
    const char *reason = "its library was not found";
    for (const provider_entry *e = env->providers; e; e = e->next) {
        if (strcmp(e->name, name) != 0)
            continue;
        if ((*out = e->provider))
            return NULL;
        reason = e->absence;
    }
    return status_new(LINNET_NOT_FOUND, "provider '%s' is not available: %s", name, reason);
}

linnet_status *linnet_env_list_kernels(linnet_env *env, const char *provider,
                                       linnet_kernel_sink *add, void *context) {
    if (!env || !provider || !add)
        return INVALID("the environment, the provider's name or the function is null");
    provider_handle *p = NULL;
    lock_take(&env->lock);
    linnet_status *status = find_provider(env, provider, &p);
    if (p)
        ref_retain(&p->references);
    lock_drop(&env->lock);
    if (p && p->api.list_kernels)
        p->api.list_kernels(p->self, add, context);
    else if (p)
        status = UNSUPPORTED("provider '%s' does not list its kernels", provider);
    linnet_provider_handle_release(p);
    return status;
}

static linnet_status *refuse_name(linnet_env *env, const char *name, const char *provider,
                                  const inventory *found) {
    strbuf why = {0};
    inventory_explain(found, &why);
    for (size_t i = 1; i < found->list.count; i++)
        strbuf_printf(&why, "%s%s", i == 1 ? "; its provider has " : ", ",
                      found->list.devices[i]->name);
    if (!why.length) {
        strbuf_printf(&why,
                      "; no provider is named '%s' (%s%s" OS_MODULE_SUFFIX
                      " was not found), and the providers are: cpu",
                      provider, FILE_PREFIX, provider);
        lock_take(&env->lock);
        for (const provider_entry *e = env->providers; e; e = e->next)
            strbuf_printf(&why, ", %s", e->name);
        lock_drop(&env->lock);
    }
    return status_new(LINNET_NOT_FOUND, "device '%s' is not available%s", name, why.text);
}

/* It opens no driver. */
static linnet_status *find_offline_device(linnet_env *env, const char *provider, device **out) {
    provider_handle *p = NULL;
    device_array found = {0};
    lock_take(&env->lock);
    linnet_status *status = find_provider(env, provider, &p);
    if (p && p->api.offline_device)
        status = device_add_offline(p, env->watch, &found);
    else if (p)
        status = status_new(LINNET_NOT_FOUND, "provider '%s' has no offline device", provider);
    lock_drop(&env->lock);
    *out = found.count ? device_retain(*found.at) : NULL;
    device_array_free(&found);
    return status;
}

linnet_status *env_find_device(linnet_env *env, const char *name, device **out) {
    *out = strcmp(name, "cpu") == 0 || strcmp(name, "cpu:0") == 0 ? device_retain(env->cpu) : NULL;
    if (*out)
        return NULL;
    strbuf provider = {0};
    strbuf_printf(&provider, "%.*s", (int)strcspn(name, ":"), name);
    if (HAS_OFFLINE_DEVICES && strcmp(name + strcspn(name, ":"), ":offline") == 0)
        return find_offline_device(env, provider.text, out);
    inventory *found;
    TRY(env_inventory(env, ALL_KINDS, provider.text, &found));
    for (size_t i = 1; !*out && i < found->devices.count; i++)
        if (!strchr(name, ':') || strcmp(name, found->list.devices[i]->name) == 0)
            *out = device_retain(found->devices.at[i]);
    linnet_status *status = *out ? NULL : refuse_name(env, name, provider.text, found);
    inventory_release(found);
    return status;
}

linnet_status *linnet_env_check_device(linnet_env *env, const char *name) {
    if (!env || !name)
        return INVALID("the environment or the device's name is null");
    device *found;
    TRY(env_find_device(env, name, &found));
    device_release(found);
    return NULL;
}
