/* The library's entry point, and the environment. */
#include "ort/plugins.h"

#include "base/lock.h"
#include "platform/locks.h"

#include <stdlib.h>

LINNET_API const OrtApiBase *OrtGetApiBase(void);

const OrtApiBase *OrtGetApiBase(void) {
    return api_base();
}

/* Every CreateEnv gives this one while it lives. The lock also guards its count. */
static os_mutex current_lock;
static OrtEnv *current;

static void destroy(OrtEnv *env) {
    while (env->shared)
        env_unshare(env, allocator_memory(env->shared->exposed));
    plugins_stop(env);
    linnet_workers_release(env->workers);
    linnet_env_release(env->engine);
    key_values_free(&env->config);
    os_mutex_destroy(&env->lock);
    free(env);
}

static OrtStatus *fill(OrtEnv *env, const OrtEnvCreationOptions *options) {
    env->logger = (OrtLogger){options->custom_logging_function, options->custom_logging_param,
                              (OrtLoggingLevel)options->logging_severity_level};
    logger_set_id(&env->logger, options->log_id);
    if (options->threading_options)
        ORT_TRY(env_start_threads(env, options->threading_options));
    ORT_NEED(key_values_merge(&env->config, options->config_entries));
    ORT_TRY(from_engine(linnet_env_create(NULL, &env->engine)));
    return plugins_start(env);
}

static OrtStatus *create(const OrtEnvCreationOptions *options, OrtEnv **out) {
    OrtEnv *env = calloc(1, sizeof *env);
    ORT_NEED(env);
    os_mutex_init(&env->lock);
    OrtStatus *status = fill(env, options);
    if (status)
        destroy(env);
    else
        *out = env;
    return status;
}

static OrtStatus *acquire(const OrtEnvCreationOptions *options, OrtEnv **out) {
    if (!out)
        return BAD_ARGUMENT("the place for the environment is null");
    lock_take(&current_lock);
    OrtStatus *status = current ? NULL : create(options, &current);
    if (current)
        current->references++;
    *out = current;
    lock_drop(&current_lock);
    return status;
}

OrtEnv *env_current(void) {
    lock_take(&current_lock);
    OrtEnv *env = current;
    if (env)
        env->references++;
    lock_drop(&current_lock);
    return env;
}

void ort_ReleaseEnv(OrtEnv *env) {
    lock_take(&current_lock);
    bool last = env && env == current && --env->references == 0;
    if (last)
        current = NULL;
    lock_drop(&current_lock);
    if (last)
        destroy(env);
}

OrtStatus *ort_CreateEnvWithOptions(const OrtEnvCreationOptions *options, OrtEnv **out) {
    GIVEN(options && options->log_id);
    if ((unsigned)options->logging_severity_level > ORT_LOGGING_LEVEL_FATAL)
        return BAD_ARGUMENT("there is no logging level %d", options->logging_severity_level);
    return acquire(options, out);
}

OrtStatus *ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction write,
                                                             void *context, OrtLoggingLevel level,
                                                             const char *id,
                                                             const OrtThreadingOptions *threading,
                                                             OrtEnv **out) {
    return acquire(
        &(OrtEnvCreationOptions){ORT_API_VERSION, (int32_t)level, id, write, context, threading},
        out);
}

OrtStatus *ort_CreateEnvWithCustomLogger(OrtLoggingFunction write, void *context,
                                         OrtLoggingLevel level, const char *id, OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(write, context, level, id, NULL, out);
}

OrtStatus *ort_CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char *id,
                                              const OrtThreadingOptions *threading, OrtEnv **out) {
    return ort_CreateEnvWithCustomLoggerAndGlobalThreadPools(NULL, NULL, level, id, threading, out);
}

OrtStatus *ort_CreateEnv(OrtLoggingLevel level, const char *id, OrtEnv **out) {
    return ort_CreateEnvWithGlobalThreadPools(level, id, NULL, out);
}

OrtStatus *ort_UpdateEnvWithCustomLogLevel(OrtEnv *env, OrtLoggingLevel level) {
    GIVEN(env);
    lock_take(&env->lock);
    env->logger.level = level;
    lock_drop(&env->lock);
    return NULL;
}

OrtStatus *check_device(const char *name) {
    OrtEnv *env = env_current();
    linnet_env *temporary = NULL;
    linnet_status *status = env ? NULL : linnet_env_create(NULL, &temporary);
    if (!status)
        status = linnet_env_check_device(env ? env->engine : temporary, name);
    linnet_env_release(temporary);
    ort_ReleaseEnv(env);
    return with_code(ORT_FAIL, from_engine(status));
}

OrtStatus *ort_GetAvailableProviders(char ***out, int *count) {
    static const char *const names[] = {"CUDAExecutionProvider", "CPUExecutionProvider"};
    GIVEN(out && count);
    OrtStatus *absence = check_device("cuda");
    *count = absence ? 1 : 2;
    ort_ReleaseStatus(absence);
    return give_texts(default_allocator(), names + 2 - *count, (size_t)*count, out);
}

OrtStatus *ort_ReleaseAvailableProviders(char **names, int count) {
    for (int i = 0; names && i < count; i++)
        free(names[i]);
    free(names);
    return NULL;
}
