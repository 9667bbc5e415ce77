#include "ort/python/bridge.h"

#include "base/libraries.h"
#include "base/seed.h"
#include "ort/custom.h"
#include "ort/profile.h"
#include "platform/files.h"

#include <stdlib.h>

int linnet_ort_code(const linnet_status *status) {
    return (int)take_passed_code(status);
}

void linnet_ort_set_seed(uint64_t seed) {
    seed_fix(seed);
}

static OrtStatus *copy_pairs(OrtKeyValuePairs *to, linnet_ort_pairs from) {
    for (size_t i = 0; i < from.count; i++)
        ORT_NEED(key_values_set(to, from.keys[i], from.values[i]));
    return NULL;
}

static linnet_ort_pairs view_pairs(const OrtKeyValuePairs *pairs) {
    return (linnet_ort_pairs){pairs->count, (const char *const *)pairs->keys,
                              (const char *const *)pairs->values};
}

/* ---- The log ---- */

static linnet_ort_log_sink *_Atomic log_sink;

void linnet_ort_set_log_sink(linnet_ort_log_sink *sink) {
    log_sink = sink;
}

static void write_log(void *context, OrtLoggingLevel level, const char *category, const char *id,
                      const char *location, const char *message) {
    linnet_ort_log_sink *sink = log_sink;
    (void)context;
    if (!sink || !sink((int)level, category, id, location, message))
        log_to_stderr(level, id, location, message);
}

static OrtLogger logger_at(int level, const char *id) {
    OrtLogger logger = {write_log, NULL, (OrtLoggingLevel)level};
    logger_set_id(&logger, id);
    return logger;
}

/* ---- A library is the options that it registered its operators in ---- */

linnet_status *linnet_ort_library_open(const char *path, linnet_ort_pairs config,
                                       linnet_ort_library **out) {
    OrtSessionOptions *options;
    TRY(to_engine(ort_CreateSessionOptions(&options)));
    OrtStatus *status = copy_pairs(&options->config, config);
    ORTCHAR_T *native = os_path_to_native(path);
    if (!status)
        status = native ? ort_RegisterCustomOpsLibrary_V2(options, native) : no_memory();
    free(native);
    if (status)
        ort_ReleaseSessionOptions(options);
    *out = status ? NULL : (linnet_ort_library *)options;
    return to_engine(status);
}

void linnet_ort_library_release(linnet_ort_library *library) {
    ort_ReleaseSessionOptions((OrtSessionOptions *)library);
}

static OrtStatus *add_domains(OrtSessionOptions *options, const linnet_ort_library *library) {
    for (const addition *a = ((const OrtSessionOptions *)library)->additions; a; a = a->next)
        if (a->domain)
            ORT_TRY(ort_AddCustomOpDomain(options, a->domain));
    return NULL;
}

/* ---- Plugins ---- */

static linnet_status *add_plugin(linnet_env *env, const char *path, const char *name, int log_level,
                                 linnet_provider_handle **handle,
                                 const linnet_ort_plugin **plugin) {
    ep_library *library;
    OrtLogger logger = logger_at(log_level, "");
    TRY(to_engine(plugin_open(path, *name ? name : NULL, provider_name_of_file(path).text, &logger,
                              &library)));
    library->provider.comes_last = !*name;
    TRY(linnet_env_add_provider(env, &library->provider, handle));
    *plugin = (const linnet_ort_plugin *)library;
    return NULL;
}

linnet_status *linnet_ort_register(linnet_env *env, const char *path, const char *name,
                                   int log_level, linnet_provider_handle **handle,
                                   const linnet_ort_plugin **plugin) {
    void *library = NULL;
    *plugin = NULL;
    /* If it cannot be opened, the engine says why. */
    linnet_status_free(library_open(path, &library));
    linnet_status *status = library && os_library_find(library, "CreateEpFactories")
                                ? add_plugin(env, path, name, log_level, handle, plugin)
                                : linnet_env_register_provider(env, path, handle);
    os_library_close(library);
    return status;
}

static linnet_ort_hardware describe_hardware(const OrtHardwareDevice *h) {
    return (linnet_ort_hardware){(int)h->type, h->vendor_id, h->device_id, h->vendor,
                                 view_pairs(&h->metadata)};
}

static linnet_ort_memory describe_memory(const OrtMemoryInfo *m) {
    return (linnet_ort_memory){m->name, m->allocator_type,   m->device_id,
                               m->use,  (int)m->memory_type, m->vendor};
}

bool linnet_ort_plugin_device(const linnet_ort_plugin *plugin, size_t index,
                              linnet_ort_device *out) {
    const ep_library *library = (const ep_library *)plugin;
    if (!library || index >= library->device_count)
        return false;
    const OrtEpDevice *d = library->devices[index];
    *out = (linnet_ort_device){d->engine_name,
                               d->name,
                               d->vendor,
                               view_pairs(&d->metadata),
                               view_pairs(&d->options),
                               describe_hardware(d->hardware),
                               {describe_memory(d->memories), describe_memory(d->memories + 1)},
                               d};
    return true;
}

bool linnet_ort_hardware_at(size_t index, linnet_ort_hardware *out) {
    size_t count;
    const OrtHardwareDevice *const *all = hardware_list(&count);
    if (index < count)
        *out = describe_hardware(all[index]);
    return index < count;
}

linnet_status *linnet_ort_compatibility(const OrtEpDevice *const *devices, size_t count,
                                        const char *info, int *out) {
    OrtCompiledModelCompatibility answer;
    TRY(to_engine(ort_GetModelCompatibilityForEpDevices(devices, count, info, &answer)));
    *out = (int)answer;
    return NULL;
}

/* ---- A host is an OrtSession that only borrows its engine ---- */

static OrtStatus *write_compiled(void *context, const void *bytes, size_t size) {
    const linnet_save_options *save = context;
    return from_engine(save->write(save->context, bytes, size));
}

static OrtStatus *place_constant(void *context, const char *name, const OrtValue *value,
                                 const OrtExternalInitializerInfo *earlier,
                                 OrtExternalInitializerInfo **out) {
    const linnet_save_options *save = context;
    linnet_external_place place = {0};
    (void)earlier;
    ORT_TRY(from_engine(save->place(save->context, name, value->tensor, &place)));
    if (!place.file)
        return NULL;
    ORTCHAR_T *native = os_path_to_native(place.file);
    ORT_NEED(native);
    OrtStatus *status = ort_CreateExternalInitializerInfo(native, (int64_t)place.offset,
                                                          size_of_tensor(value->tensor), out);
    free(native);
    return status;
}

static OrtStatus *fill_options(OrtSessionOptions *options, const linnet_ort_request *r) {
    ORT_TRY(copy_pairs(&options->config, r->config));
    for (size_t i = 0; i < r->library_count; i++)
        ORT_TRY(add_domains(options, r->libraries[i]));
    if (r->compile)
        options->output = (compile_output){true,
                                           r->compile_flags,
                                           r->compile->write ? write_compiled : NULL,
                                           r->compile->place ? place_constant : NULL,
                                           (void *)r->compile,
                                           (void *)r->compile,
                                           r->least_external};
    return replace_text(&options->optimized_path, r->optimized_path);
}

static OrtStatus *fill_host(OrtSession *host, const linnet_model *model, linnet_options *options,
                            const linnet_ort_request *r) {
    host->logger = logger_at(r->log_level, r->log_id);
    ORT_TRY(ort_CreateEnv(ORT_LOGGING_LEVEL_WARNING, "", &host->env));
    ORT_TRY(ort_CreateSessionOptions(&host->options));
    ORT_TRY(fill_options(host->options, r));
    ORT_NEED(!r->path || (host->path = region_text(&host->memory, r->path)));
    ORT_TRY(custom_operators(host, options));
    /* Runs that time the devices do not come through linnet_ort_run. */
    if (r->has_plugins && options->policy != LINNET_POLICY_FASTEST)
        ORT_TRY(
            plugin_session_create(host->options, &host->logger, &host->services, &host->plugins));
    options->provider_context = host->plugins;
    ORT_TRY(create_and_save(host, model, options));
    session_log_placement(host);
    return NULL;
}

/* The engine's codes say more than ONNX Runtime's, apart from the one that it gives to theirs. */
static linnet_status *failure_of(const OrtSession *host, OrtStatus *status) {
    if (!host->engine_code || host->engine_code == LINNET_DEVICE_ERROR)
        return to_engine(status);
    linnet_status *own = linnet_status_create(host->engine_code, ort_GetErrorMessage(status));
    ort_ReleaseStatus(status);
    return own;
}

linnet_status *linnet_ort_session_create(const linnet_model *model, linnet_options options,
                                         const linnet_ort_request *request,
                                         linnet_session **session, linnet_ort_host **out) {
    OrtSession *host = session_allocate();
    NEED(host);
    OrtStatus *status = fill_host(host, model, &options, request);
    if (status) {
        linnet_status *failure = failure_of(host, status);
        session_drop(host);
        return failure;
    }
    *session = host->engine;
    *out = (linnet_ort_host *)host;
    return NULL;
}

void linnet_ort_host_release(linnet_ort_host *given) {
    OrtSession *host = (OrtSession *)given;
    if (!host)
        return;
    host->engine = NULL;
    session_drop(host);
}

linnet_status *linnet_ort_run(linnet_ort_pairs config, linnet_status *(*run)(void *),
                              void *context) {
    OrtRunOptions *options;
    TRY(to_engine(ort_CreateRunOptions(&options)));
    plugin_run plugins;
    plugin_run_begin(&plugins, options);
    linnet_status *status = to_engine(copy_pairs(&options->config, config));
    if (!status)
        status = run(context);
    OrtStatus *later = plugin_run_end(&plugins, NULL);
    ort_ReleaseRunOptions(options);
    if (!status)
        return to_engine(later);
    ort_ReleaseStatus(later);
    return status;
}

linnet_status *linnet_ort_set_dynamic_options(linnet_ort_host *host, linnet_ort_pairs options) {
    OrtSession none = {0};
    return to_engine(ort_SetEpDynamicOptions(host ? (OrtSession *)host : &none, options.keys,
                                             options.values, options.count));
}

/* ---- Profiles ---- */

linnet_status *linnet_ort_profile_start(const char *prefix, profile **out) {
    OrtLogger logger = logger_at(ORT_LOGGING_LEVEL_ERROR, "");
    return to_engine(profile_start(prefix, &logger, out));
}

void linnet_ort_profile_step(void *p, const linnet_step *step) {
    profile_step(p, step);
}

void linnet_ort_profile_span(profile *p, const char *name, double seconds) {
    profile_span(p, name, os_seconds() - seconds);
}

uint64_t linnet_ort_profile_start_ns(const profile *p) {
    return profile_start_ns(p);
}

linnet_status *linnet_ort_profile_end(profile *p, const char **path) {
    return to_engine(profile_end(p, path));
}

void linnet_ort_profile_release(profile *p) {
    profile_destroy(p);
}
