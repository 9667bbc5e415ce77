#include "ort_abi/options.h"

#include "base/ort_settings.h"
#include "ort_abi/paths.h"
#include "ort_abi/value.h"
#include "platform/libraries.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

OrtStatus *replace_text(char **owned, const char *text) {
    char *copy = text ? text_copy(text) : NULL;
    ORT_NEED(copy || !text);
    free(*owned);
    *owned = copy;
    return NULL;
}

static void release_contents(const addition *a) {
    ort_ReleaseValue(a->value);
    ort_ReleaseCustomOpDomain(a->domain);
    os_library_close(a->library);
}

OrtStatus *options_add(OrtSessionOptions *options, const addition *like, const char *name) {
    size_t size = strlen(name) + 1;
    addition *added = malloc(sizeof *added + size), **link = &options->additions;
    if (!added) {
        release_contents(like);
        return no_memory();
    }
    *added = *like;
    added->next = NULL;
    memcpy(added->name, name, size);
    while (*link)
        link = &(*link)->next;
    *link = added;
    return NULL;
}

const addition *options_find(const OrtSessionOptions *options, unsigned kind, const char *name) {
    const addition *a = options->additions;
    while (a && (a->kind != kind || (name && strcmp(a->name, name) != 0)))
        a = a->next;
    return a;
}

void options_drop_externals(OrtSessionOptions *options) {
    for (addition **link = &options->additions, *a; (a = *link);) {
        if (a->kind != ADDED_EXTERNAL && a->kind != ADDED_FILE) {
            link = &a->next;
            continue;
        }
        *link = a->next;
        release_contents(a);
        free(a);
    }
}

OrtStatus *options_add_device(OrtSessionOptions *options, const char *name) {
    return options_add(options, &(addition){.kind = ADDED_DEVICE}, name);
}

OrtStatus *ort_CreateSessionOptions(OrtSessionOptions **out) {
    GIVEN(out);
    OrtSessionOptions *options = calloc(1, sizeof *options);
    ORT_NEED(options);
    OrtStatus *status = from_engine(linnet_stop_create(&options->load_stop));
    if (status)
        free(options);
    *out = status ? NULL : options;
    return status;
}

void ort_ReleaseSessionOptions(OrtSessionOptions *options) {
    if (!options)
        return;
    ep_device_list_free(&options->plugin_devices);
    linnet_stop_release(options->load_stop);
    for (addition *a = options->additions, *next; a; a = next) {
        next = a->next;
        release_contents(a);
        free(a);
    }
    key_values_free(&options->config);
    key_values_free(&options->fixed_dims);
    key_values_free(&options->denoted_dims);
    key_values_free(&options->engine_options);
    free(options->profile_prefix);
    free(options->optimized_path);
    free(options);
}

static OrtStatus *copy_addition(OrtSessionOptions *to, const addition *a) {
    addition copy = {
        .kind = a->kind, .bytes = a->bytes, .size = a->size, .domain = domain_retain(a->domain)};
    if (a->value)
        ORT_TRY(value_share(a->value, &copy.value));
    if (a->library && !(copy.library = os_library_open(a->name, OS_LIBRARY_IF_LOADED)))
        return fail(ORT_FAIL, "the library %s is no longer loaded", a->name);
    return options_add(to, &copy, a->name);
}

static OrtStatus *copy_options(OrtSessionOptions *to, const OrtSessionOptions *from) {
    *to = (OrtSessionOptions){from->threads,
                              from->uses_global_threads,
                              from->no_memory_pattern,
                              from->no_cpu_arena,
                              from->mode,
                              from->logger,
                              from->has_log_level,
                              from->cuda_arena,
                              from->selection,
                              from->output,
                              from->thread_functions,
                              .load_stop = to->load_stop};
    ORT_TRY(ort_SessionOptionsSetLoadCancellationFlag(to, atomic_load(&from->is_cancelled)));
    ORT_NEED(key_values_merge(&to->config, &from->config) &&
             key_values_merge(&to->fixed_dims, &from->fixed_dims) &&
             key_values_merge(&to->denoted_dims, &from->denoted_dims) &&
             key_values_merge(&to->engine_options, &from->engine_options));
    ORT_TRY(replace_text(&to->profile_prefix, from->profile_prefix));
    ORT_TRY(replace_text(&to->optimized_path, from->optimized_path));
    for (const addition *a = from->additions; a; a = a->next)
        ORT_TRY(copy_addition(to, a));
    for (size_t i = 0; i < from->plugin_devices.count; i++)
        ORT_TRY(ep_device_list_add(&to->plugin_devices, from->plugin_devices.at[i]));
    return NULL;
}

OrtStatus *ort_CloneSessionOptions(const OrtSessionOptions *from, OrtSessionOptions **out) {
    GIVEN(from);
    ORT_TRY(ort_CreateSessionOptions(out));
    OrtStatus *status = copy_options(*out, from);
    if (status) {
        ort_ReleaseSessionOptions(*out);
        *out = NULL;
    }
    return status;
}

/* ---- Single settings ---- */

// NOLINTBEGIN(bugprone-macro-parentheses): it defines a function
#define SETTER(function, field, setting)                                                           \
    OrtStatus *ort_##function(OrtSessionOptions *options) {                                        \
        GIVEN(options);                                                                            \
        options->field = setting;                                                                  \
        return NULL;                                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

SETTER(EnableMemPattern, no_memory_pattern, false)
SETTER(DisableMemPattern, no_memory_pattern, true)
SETTER(EnableCpuMemArena, no_cpu_arena, false)
SETTER(DisableCpuMemArena, no_cpu_arena, true)
SETTER(DisablePerSessionThreads, uses_global_threads, true)

OrtStatus *ort_GetMemPatternEnabled(const OrtSessionOptions *options, int *out) {
    GIVEN(options && out);
    *out = !options->no_memory_pattern;
    return NULL;
}

OrtStatus *ort_SetIntraOpNumThreads(OrtSessionOptions *options, int threads) {
    GIVEN(options);
    options->threads = threads;
    return NULL;
}

OrtStatus *ort_SetSessionExecutionMode(OrtSessionOptions *options, ExecutionMode mode) {
    GIVEN(options);
    if (mode != ORT_SEQUENTIAL && mode != ORT_PARALLEL)
        return BAD_ARGUMENT("there is no execution mode %d", (int)mode);
    options->mode = mode;
    return NULL;
}

OrtStatus *ort_GetSessionExecutionMode(const OrtSessionOptions *options, ExecutionMode *out) {
    GIVEN(options && out);
    *out = options->mode;
    return NULL;
}

/* The level is ignored. Programs lower it to skip work on a model that was optimised beforehand,
 * and would not want the plain kernels. */
OrtStatus *ort_SetSessionGraphOptimizationLevel(OrtSessionOptions *options,
                                                GraphOptimizationLevel level) {
    GIVEN(options);
    return (unsigned)level <= ORT_ENABLE_LAYOUT || level == ORT_ENABLE_ALL
               ? NULL
               : BAD_ARGUMENT("there is no optimization level %d", (int)level);
}

OrtStatus *ort_SetOptimizedModelFilePath(OrtSessionOptions *options, const ORTCHAR_T *native_path) {
    GIVEN(options && native_path);
    UTF8_PATH(path, native_path);
    return replace_text(&options->optimized_path, *path ? path : NULL);
}

OrtStatus *ort_EnableProfiling(OrtSessionOptions *options, const ORTCHAR_T *native_prefix) {
    GIVEN(options && native_prefix);
    UTF8_PATH(prefix, native_prefix);
    return replace_text(&options->profile_prefix, prefix);
}

OrtStatus *ort_DisableProfiling(OrtSessionOptions *options) {
    GIVEN(options);
    return replace_text(&options->profile_prefix, NULL);
}

OrtStatus *ort_SetSessionLogId(OrtSessionOptions *options, const char *id) {
    GIVEN(options);
    logger_set_id(&options->logger, id);
    return NULL;
}

OrtStatus *ort_SetSessionLogSeverityLevel(OrtSessionOptions *options, int level) {
    GIVEN(options);
    options->has_log_level = level >= 0;
    options->logger.level = (OrtLoggingLevel)max_int(level, 0);
    return NULL;
}

OrtStatus *ort_SetUserLoggingFunction(OrtSessionOptions *options, OrtLoggingFunction write,
                                      void *context) {
    GIVEN(options);
    options->logger.write = write;
    options->logger.context = context;
    return NULL;
}

OrtStatus *ort_SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool cancel) {
    GIVEN(options);
    atomic_store(&options->is_cancelled, cancel);
    (cancel ? linnet_stop_request : linnet_stop_clear)(options->load_stop);
    return NULL;
}

OrtStatus *ort_AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                              int64_t size) {
    GIVEN(options && name);
    ORT_NEED(key_values_format(&options->fixed_dims, name, "%" PRId64, size));
    return NULL;
}

OrtStatus *ort_AddFreeDimensionOverride(OrtSessionOptions *options, const char *denotation,
                                        int64_t size) {
    GIVEN(options && denotation);
    ORT_NEED(key_values_format(&options->denoted_dims, denotation, "%" PRId64, size));
    return NULL;
}

/* ---- Configuration entries ---- */

OrtStatus *config_add(OrtKeyValuePairs *config, const char *key, const char *value) {
    enum { LONGEST_KEY = 1024, LONGEST_VALUE = 8192 };
    if (!key || !value || !*key || strlen(key) > LONGEST_KEY || strlen(value) > LONGEST_VALUE)
        return BAD_ARGUMENT("an entry needs a key of 1 to %d bytes and a value of at most %d",
                            LONGEST_KEY, LONGEST_VALUE);
    ORT_NEED(key_values_set(config, key, value));
    return NULL;
}

OrtStatus *options_set_for_device(OrtSessionOptions *options, const OrtEpDevice *d, const char *key,
                                  const char *value, bool replace) {
    region memory = {0};
    char *entry = region_format(&memory, "ep.%s.%s", d->name, key);
    for (size_t i = 0; entry && i < strlen("ep.") + strlen(d->name); i++)
        if (entry[i] >= 'A' && entry[i] <= 'Z')
            entry[i] = (char)(entry[i] - 'A' + 'a');
    OrtStatus *status = !entry ? no_memory()
                        : replace || !key_values_get(&options->config, entry)
                            ? config_add(&options->config, entry, value)
                            : NULL;
    region_free(&memory);
    return status;
}

static OrtStatus *follow_alias(OrtSessionOptions *options, ort_alias alias, int number,
                               const char *text) {
    switch (alias) {
    case ORT_ALIAS_THREADS:
        return ort_SetIntraOpNumThreads(options, number);
    case ORT_ALIAS_PER_SESSION_THREADS:
        if (number && options->uses_global_threads)
            return BAD_ARGUMENT("per-session threads were disabled, and cannot be enabled again");
        return number ? NULL : ort_DisablePerSessionThreads(options);
    case ORT_ALIAS_CPU_ARENA:
        return (number ? ort_EnableCpuMemArena : ort_DisableCpuMemArena)(options);
    case ORT_ALIAS_MEMORY_PATTERN:
        return (number ? ort_EnableMemPattern : ort_DisableMemPattern)(options);
    case ORT_ALIAS_EXECUTION_MODE:
        return ort_SetSessionExecutionMode(options, (ExecutionMode)number);
    case ORT_ALIAS_LOG_LEVEL:
        return ort_SetSessionLogSeverityLevel(options, number);
    case ORT_ALIAS_LOG_ID:
        return ort_SetSessionLogId(options, text);
    case ORT_ALIAS_PROFILE_PREFIX:
        return replace_text(&options->profile_prefix, *text ? text : NULL);
    case ORT_ALIAS_OPTIMIZED_PATH:
        return replace_text(&options->optimized_path, *text ? text : NULL);
    default:
        return NULL;
    }
}

OrtStatus *ort_AddSessionConfigEntry(OrtSessionOptions *options, const char *key,
                                     const char *value) {
    GIVEN(options);
    ort_alias alias = ORT_ALIAS_NONE;
    int number = 0;
    if (key && value)
        ORT_TRY(from_engine(ort_read_alias((linnet_property){key, value}, &alias, &number)));
    return alias ? follow_alias(options, alias, number, value)
                 : config_add(&options->config, key, value);
}

OrtStatus *ort_HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out) {
    GIVEN(options && key && out);
    *out = key_values_get(&options->config, key) != NULL;
    return NULL;
}

OrtStatus *ort_GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *out,
                                     size_t *size) {
    GIVEN(options && key && size);
    const char *value = key_values_get(&options->config, key);
    return value ? fill_text(value, out, size)
                 : BAD_ARGUMENT("the session's options have no entry '%s'", key);
}

OrtStatus *ort_GetSessionOptionsConfigEntries(const OrtSessionOptions *options,
                                              OrtKeyValuePairs **out) {
    GIVEN(options && out);
    return key_values_clone(&options->config, out);
}

/* ---- Initializers ---- */

static OrtStatus *add_once(OrtSessionOptions *options, addition *like, const char *name,
                           const OrtValue *value) {
    if (options_find(options, like->kind, name))
        return BAD_ARGUMENT("'%s' was added already", name);
    if (value &&
        (is_container_type(value->type) || memory_kind(&value->memory) == LINNET_DEVICE_MEMORY))
        return BAD_ARGUMENT("initializer '%s' must be a tensor in host memory", name);
    /* The engine needs a tensor, which misaligned elements do not have. */
    if (value)
        ORT_TRY(value->tensor
                    ? value_share(value, &like->value)
                    : value_copy(value->type, value->dims, value->rank, value->data, &like->value));
    return options_add(options, like, name);
}

OrtStatus *ort_AddInitializer(OrtSessionOptions *options, const char *name, const OrtValue *value) {
    GIVEN(options && name && value);
    return add_once(options, &(addition){.kind = ADDED_CONSTANT}, name, value);
}

OrtStatus *ort_AddExternalInitializers(OrtSessionOptions *options, const char *const *names,
                                       const OrtValue *const *values, size_t count) {
    GIVEN(options && (!count || (names && values)));
    for (size_t i = 0; i < count; i++) {
        GIVEN(names[i] && values[i]);
        ORT_TRY(add_once(options, &(addition){.kind = ADDED_EXTERNAL}, names[i], values[i]));
    }
    return NULL;
}

OrtStatus *ort_AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                        const ORTCHAR_T *const *names,
                                                        char *const *contents, const size_t *sizes,
                                                        size_t count) {
    GIVEN(options && (!count || (names && contents && sizes)));
    for (size_t i = 0; i < count; i++) {
        GIVEN(names[i]);
        UTF8_PATH(name, names[i]);
        ORT_TRY(add_once(options,
                         &(addition){.kind = ADDED_FILE, .bytes = contents[i], .size = sizes[i]},
                         name, NULL));
    }
    return NULL;
}

/* A profile holds Linnet's steps, and no events of a plugin's own. */
bool ort_SessionOptionsGetEnableProfiling(const OrtSessionOptions *options) {
    (void)options;
    return false;
}

OrtStatus *ort_SessionOptionsGetWeightlessSourceModelBuffer(const OrtSessionOptions *options,
                                                            const void **bytes, size_t *size) {
    GIVEN(options && bytes && size);
    *bytes = NULL;
    *size = 0;
    return NULL;
}
