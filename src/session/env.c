#include "session/env.h"

#include "base/lock.h"
#include "base/text.h"
#include "cpu/provider.h"
#include "device/weight_pool.h"
#include "ops/built.h"
#include "platform/locks.h"
#include "platform/process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double USUAL_IDLE_SECONDS = 3;
static const uint64_t USUAL_CACHE_LIMIT = 10000000000;

/* A weak reference: the shared environment goes with its last session, never at exit. Counts fall
 * under the lock, so that nobody revives one that is being destroyed. */
static os_mutex shared_lock;
static linnet_env *shared_env;

static void destroy(linnet_env *env) {
    for (size_t i = 0; i < env->shared_count; i++)
        linnet_allocator_release(env->shared[i]);
    env_forget_providers(env);
    device_release(env->cpu);
    weight_pool_release(env->weights);
    idle_watch_release(env->watch);
    os_mutex_destroy(&env->lock);
    region_free(&env->memory);
    free(env);
}

static const char *cache_path(region *memory, const char *given) {
    const char *own = given ? given : os_variable("LINNET_CACHE_DIR"), *below,
               *home = os_cache_home(&below);
    if (own)
        return region_text(memory, own);
    return home ? region_format(memory, "%s%s/linnet", home, below) : "";
}

static linnet_status *read_cache_limit(const char *text, uint64_t *limit) {
    static const char *const UNITS[] = {"", "kB", "MB", "GB", "TB"};
    enum { MOST_DIGITS = 18 };
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + strspn(text + digits, " ");
    *limit = strtoull(text, NULL, 10);
    for (size_t i = 0; digits && digits <= MOST_DIGITS && i < COUNT_OF(UNITS); i++) {
        if (text_same_ignoring_case(unit, UNITS[i]))
            return NULL;
        *limit = *limit > UINT64_MAX / 1000 ? UINT64_MAX : *limit * 1000;
    }
    return INVALID("LINNET_CACHE_LIMIT is a whole number of bytes, kB, MB, GB or TB, not '%s'",
                   text);
}

static linnet_status *choose_caches(linnet_env *env, const linnet_env_options *options) {
    const char *limit = os_variable("LINNET_CACHE_LIMIT");
    env->caches = (cache_folder){cache_path(&env->memory, options->cache_folder),
                                 options->cache_limit ? options->cache_limit : USUAL_CACHE_LIMIT};
    NEED(env->caches.path);
    return limit && !options->cache_limit ? read_cache_limit(limit, &env->caches.limit) : NULL;
}

static linnet_status *add_cpu(linnet_env *env) {
    linnet_provider *provider;
    provider_handle *handle;
    TRY(cpu_provider_create(&provider));
    TRY(provider_adopt(provider, NULL, &handle));
    device_array found;
    linnet_status *status = devices_discover(handle, env->watch, &found);
    if (!status)
        env->cpu = device_retain(found.at[0]);
    device_array_free(&found);
    linnet_provider_handle_release(handle);
    return status;
}

static linnet_status *fill_env(linnet_env *env, const linnet_env_options *given) {
    linnet_env_options options = {0};
    TRY(read_sized(&options, sizeof options, given));
    if (isnan(options.idle_seconds))
        return INVALID("idle_seconds is not a number");
    if (options.idle_seconds >= 0)
        TRY(idle_watch_create(options.idle_seconds > 0 ? options.idle_seconds : USUAL_IDLE_SECONDS,
                              &env->watch));
    TRY(choose_caches(env, &options));
    if (SHARES_WEIGHTS)
        TRY(weight_pool_create(false, &env->weights));
    return add_cpu(env);
}

linnet_status *linnet_env_create(const linnet_env_options *options, linnet_env **out) {
    if (!out)
        return INVALID("the place for the environment is null");
    linnet_env *env = *out = calloc(1, sizeof *env);
    NEED(env);
    atomic_init(&env->references, 1);
    os_mutex_init(&env->lock);
    linnet_status *status = fill_env(env, options);
    if (status)
        destroy(env);
    *out = status ? NULL : env;
    return status;
}

linnet_status *env_acquire(linnet_env *env, linnet_env **out) {
    linnet_status *status = NULL;
    lock_take(&shared_lock);
    *out = env ? env : shared_env;
    if (*out) {
        ref_retain(&(*out)->references);
    } else {
        status = linnet_env_create(NULL, out);
        shared_env = *out;
    }
    lock_drop(&shared_lock);
    return status;
}

void linnet_env_release(linnet_env *env) {
    if (!env)
        return;
    lock_take(&shared_lock);
    bool last = ref_release(&env->references);
    if (last && env == shared_env)
        shared_env = NULL;
    lock_drop(&shared_lock);
    if (last)
        destroy(env);
}

linnet_status *linnet_allocator_create(linnet_env *env, const linnet_allocator_options *given,
                                       linnet_allocator **out) {
    if (out)
        *out = NULL;
    if (!env || !out)
        return INVALID("the environment or the place for the allocator is null");
    linnet_allocator_options options = {0};
    TRY(read_sized(&options, sizeof options, given));
    device *d = NULL;
    if (options.device)
        TRY(env_find_device(env, options.device, &d));
    linnet_status *status = allocator_create(&options, d, env->watch, out);
    device_release(d);
    return status;
}

static size_t shared_index(const linnet_env *env, const device *d, linnet_memory_kind kind) {
    size_t at = 0;
    while (at < env->shared_count &&
           (env->shared[at]->device != d || env->shared[at]->kind != kind))
        at++;
    return at;
}

linnet_status *linnet_env_share_allocator(linnet_env *env, linnet_allocator *a) {
    if (!env || !a)
        return INVALID("the environment or the allocator is null");
    lock_take(&env->lock);
    size_t at = shared_index(env, a->device, a->kind);
    linnet_allocator *replaced = at < env->shared_count ? env->shared[at] : NULL;
    bool has_room =
        replaced || region_grow(&env->memory, &env->shared, at, sizeof(linnet_allocator *));
    if (has_room) {
        env->shared[at] = allocator_retain(a);
        env->shared_count += !replaced;
    }
    lock_drop(&env->lock);
    linnet_allocator_release(replaced);
    return has_room ? NULL : status_no_memory();
}

linnet_allocator *env_shared_allocator(linnet_env *env, const device *d, linnet_memory_kind kind) {
    lock_take(&env->lock);
    size_t at = shared_index(env, d, kind);
    linnet_allocator *a = at < env->shared_count ? allocator_retain(env->shared[at]) : NULL;
    lock_drop(&env->lock);
    return a;
}
