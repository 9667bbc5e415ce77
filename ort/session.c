/* Making and releasing sessions. */
#include "base/lock.h"
#include "base/thread_pool.h"
#include "ort/custom.h"
#include "ort/editing.h"
#include "ort/plugins.h"
#include "ort/profile.h"
#include "ort_abi/metadata.h"
#include "ort_abi/paths.h"
#include "platform/clock.h"

#include <linnet/operator.h>
#include <stdlib.h>
#include <string.h>

static size_t count_additions(const OrtSessionOptions *options) {
    size_t count = 0;
    for (const addition *a = options->additions; a; a = a->next)
        count++;
    return count;
}

static OrtStatus *choose_denotations(OrtSession *session, linnet_load_options *load) {
    const OrtKeyValuePairs *given = &session->options->denoted_dims;
    linnet_fixed_dim *dims = REGION_NEW(&session->memory, linnet_fixed_dim, given->count);
    ORT_NEED(load->denoted_dims = dims);
    for (size_t i = 0; i < given->count; i++)
        if (*given->values[i] != '-')
            dims[load->denoted_dim_count++] =
                (linnet_fixed_dim){given->keys[i], strtoll(given->values[i], NULL, 10)};
    return NULL;
}

/* A model that was edited is in memory, but its external data is still beside its file. */
static const char *folder_of_model(OrtSession *session) {
    const char *path = session->path, *name = path ? os_file_name(path) : NULL;
    return name != path ? region_string(&session->memory, path, (size_t)(name - path)) : ".";
}

static OrtStatus *describe_load(OrtSession *session, const model_source *source,
                                linnet_load_options *load) {
    const OrtSessionOptions *options = session->options;
    linnet_named_tensor *constants =
        REGION_NEW(&session->memory, linnet_named_tensor, count_additions(options));
    linnet_named_bytes *files =
        REGION_NEW(&session->memory, linnet_named_bytes, count_additions(options));
    ORT_NEED(constants && files);
    *load = (linnet_load_options){
        sizeof *load,          source->path, source->bytes, source->size, .external_files = files,
        .constants = constants};
    for (const addition *a = options->additions; a; a = a->next) {
        if (a->kind == ADDED_CONSTANT)
            constants[load->constant_count++] = (linnet_named_tensor){a->name, a->value->tensor};
        if (a->kind == ADDED_FILE)
            files[load->external_file_count++] = (linnet_named_bytes){a->name, a->bytes, a->size};
    }
    /* Only what AddInitializer was given has to outlive the session. */
    load->borrowed_constant_count = load->constant_count;
    /* As in ONNX Runtime, these must name an initializer, and yield to what AddInitializer gave. */
    for (const addition *a = options->additions; a; a = a->next) {
        if (a->kind != ADDED_EXTERNAL)
            continue;
        constants[load->constant_count++] = (linnet_named_tensor){a->name, a->value->tensor};
        load->required_constant_count++;
    }
    load->only_external_files = load->external_file_count != 0;
    load->data_folder = session->settings.data_folder;
    if (!source->path && !load->data_folder)
        ORT_NEED(load->data_folder = folder_of_model(session));
    load->threads = session->threads;
    load->copy_files = session->settings.copy_files;
    load->strict_shapes = session->settings.strict_shapes;
    return choose_denotations(session, load);
}

static OrtStatus *load_model(OrtSession *session, const linnet_load_options *load,
                             linnet_model **out) {
    OrtStatus *status = from_engine(linnet_model_load_with(load, out));
    bool has_externals = load->required_constant_count || load->external_file_count;
    options_drop_externals(session->options);
    return status && has_externals && ort_GetErrorCode(status) == ORT_INVALID_ARGUMENT
               ? with_code(ORT_FAIL, status)
               : status;
}

static bool shares_weights(const OrtSession *session) {
    return session->settings.sharing
               ? session->settings.sharing == ORT_SWITCH_ON
               : session->has_container || options_find(session->options, ADDED_CONSTANT, NULL);
}

static bool has_free_axis(const linnet_info *info, const char *name) {
    for (size_t i = 0; *name && i < info->input_count; i++) {
        const linnet_port *port = info->inputs[i];
        for (int axis = 0; !is_container_type(port->type) && axis < port->rank; axis++)
            if (port->dims[axis] < 0 && strcmp(port->dim_names[axis], name) == 0)
                return true;
    }
    return false;
}

/* ONNX Runtime ignores a name that the model does not have. */
static OrtStatus *choose_dims(OrtSession *session, const linnet_info *info,
                              linnet_options *options) {
    const OrtKeyValuePairs *given = &session->options->fixed_dims;
    linnet_fixed_dim *dims = REGION_NEW(&session->memory, linnet_fixed_dim, given->count);
    ORT_NEED(options->fixed_dims = dims);
    for (size_t i = 0; i < given->count; i++)
        if (has_free_axis(info, given->keys[i]) && *given->values[i] != '-')
            dims[options->fixed_dim_count++] =
                (linnet_fixed_dim){given->keys[i], strtoll(given->values[i], NULL, 10)};
    return NULL;
}

static OrtStatus *choose_devices(OrtSession *session, linnet_options *options) {
    const OrtSessionOptions *given = session->options;
    options->no_cpu_fallback = session->settings.no_cpu_fallback;
    if (options->no_cpu_fallback && options_find(given, ADDED_DEVICE, "cpu"))
        return BAD_ARGUMENT("the CPU was appended, and session.disable_cpu_ep_fallback is set");
    const char *names = "";
    for (const addition *a = given->additions; a; a = a->next)
        if (a->kind == ADDED_DEVICE)
            ORT_NEED(names = region_format(&session->memory, "%s%s,", names, a->name));
    ORT_NEED(!*names || (options->devices = region_format(&session->memory, "%scpu", names)));
    return NULL;
}

/* An entry such as "linnet.cuda.fp16" reaches an option that ONNX Runtime has no name for. */
static OrtStatus *choose_provider_options(OrtSession *session, linnet_options *options) {
    const OrtKeyValuePairs *config = &session->options->config;
    OrtKeyValuePairs *all = &session->options->engine_options;
    for (size_t i = 0; i < config->count; i++) {
        linnet_property option =
            ort_provider_option((linnet_property){config->keys[i], config->values[i]});
        ORT_NEED(!option.key || key_values_set(all, option.key, option.value));
    }
    linnet_property *list = REGION_NEW(&session->memory, linnet_property, all->count);
    ORT_NEED(options->provider_options = list);
    for (size_t i = 0; i < all->count; i++)
        list[options->provider_option_count++] = (linnet_property){all->keys[i], all->values[i]};
    return NULL;
}

static bool has_custom_operator(const linnet_options *options, const linnet_operator_name *op) {
    for (size_t i = 0; i < options->operator_count; i++)
        if (strcmp(options->operators[i]->name, op->name) == 0 &&
            strcmp(options->operators[i]->domain, op->domain) == 0)
            return true;
    return false;
}

static const linnet_operator_name *find_unheard_of(const linnet_info *info,
                                                   const linnet_options *options) {
    for (size_t i = 0; i < info->unknown_operator_count; i++) {
        const linnet_operator_name *op = &info->unknown_operators[i];
        if (!has_custom_operator(options, op) && strcmp(op->domain, "com.microsoft") != 0)
            return op;
    }
    return NULL;
}

/* ONNX Runtime says NOT_IMPLEMENTED only of an operator that it has heard of. */
static OrtErrorCode code_of_refusal(const linnet_model *model, const linnet_options *options,
                                    OrtErrorCode code) {
    const linnet_operator_name *op = find_unheard_of(linnet_model_info(model), options);
    if (op && code == ORT_NOT_IMPLEMENTED)
        return *op->domain ? ORT_FAIL : ORT_INVALID_GRAPH;
    bool needs_cpu =
        options->no_cpu_fallback && (code == ORT_NOT_IMPLEMENTED || code == ORT_NO_SUCHFILE);
    return needs_cpu ? ORT_FAIL : code;
}

static OrtStatus *check_operators_exist(OrtSession *session, const linnet_model *model) {
    linnet_options options = {sizeof options};
    ORT_TRY(custom_operators(session, &options));
    const linnet_operator_name *op = find_unheard_of(linnet_model_info(model), &options);
    return op ? fail(code_of_refusal(model, &options, ORT_NOT_IMPLEMENTED),
                     "the model's opset of domain '%s' has no operator %s", op->domain, op->name)
              : NULL;
}

OrtStatus *session_inspect(OrtSession *session, const model_source *source, linnet_model **out) {
    linnet_load_options load;
    ORT_TRY(describe_load(session, source, &load));
    load.use = LINNET_BORROW_BYTES;
    load.copy_files = LINNET_COPY_AS_NEEDED;
    load.required_constant_count = 0;
    ORT_TRY(from_engine(linnet_model_load_with(&load, out)));
    OrtStatus *status = check_operators_exist(session, *out);
    if (status) {
        linnet_model_release(*out);
        *out = NULL;
    }
    return status;
}

static OrtStatus *create_engine(OrtSession *session, const linnet_model *model,
                                linnet_options *options) {
    /* The engine's own policies may pick a plugin that was not appended. */
    if (session->options->plugin_devices.count || session->options->selection.is_set)
        ORT_TRY(plugin_session_create(session->options, &session->logger, &session->services,
                                      &session->plugins));
    options->provider_context = session->plugins;
    ORT_TRY(create_and_save(session, model, options));
    /* Made now, these allocators are still found after the plugin is unregistered. */
    const OrtEpDevice *d;
    for (size_t i = 0; (d = plugin_session_device(session->plugins, i)); i++) {
        OrtAllocator *borrowed;
        ORT_TRY(d->transfer ? session_allocator(session, d->memories, &borrowed) : NULL);
    }
    return NULL;
}

static OrtStatus *compile(OrtSession *session, const linnet_model *model, const linnet_stop *stop) {
    linnet_options options = {sizeof options, session->env->engine, .stop = stop};
    options.take_weights = 1;
    options.share_weights = shares_weights(session);
    ORT_TRY(session_follow_model(session, linnet_model_info(model)));
    ORT_TRY(session_choose_threads(session, &options));
    ORT_TRY(choose_dims(session, linnet_model_info(model), &options));
    ORT_TRY(plugins_follow_policy(session, linnet_model_info(model), &options));
    ORT_TRY(choose_devices(session, &options));
    ORT_TRY(session_review_entries(session, linnet_model_info(model), &options));
    ORT_TRY(choose_provider_options(session, &options));
    ORT_TRY(session_choose_allocators(session, &options));
    ORT_TRY(custom_operators(session, &options));
    OrtStatus *status = create_engine(session, model, &options);
    if (session->settings.strict_shapes && ort_GetErrorCode(status) == ORT_INVALID_GRAPH)
        return with_code(ORT_FAIL, status);
    if (status)
        return with_code(code_of_refusal(model, &options, ort_GetErrorCode(status)), status);
    if (options.no_cpu_fallback && strncmp(linnet_session_device(session->engine), "cpu", 3) == 0)
        return fail(ORT_FAIL,
                    "the model needs the CPU, and session.disable_cpu_ep_fallback is set");
    session->info = linnet_session_info(session->engine);
    return session_describe(session);
}

void session_log_placement(const OrtSession *session) {
    const linnet_placement *placed = linnet_session_placement(session->engine);
    logger_say(&session->logger, ORT_LOGGING_LEVEL_INFO, "Linnet %s runs %s on %s, with %d threads",
               LINNET_VERSION, session->path ? session->path : "the model",
               linnet_session_device(session->engine), linnet_session_threads(session->engine));
    linnet_sharing_stats shared = LINNET_SHARING_STATS_INIT;
    linnet_session_get_sharing_stats(session->engine, &shared);
    if (shares_weights(session))
        logger_say(&session->logger, ORT_LOGGING_LEVEL_INFO,
                   "the sessions that share hold %zu bytes of weights", shared.held);
    for (size_t i = 0; i < placed->node_count; i++)
        if (placed->nodes[i]->declined_count)
            logger_say(&session->logger, ORT_LOGGING_LEVEL_VERBOSE, "'%s' is on %s; %s: %s",
                       placed->nodes[i]->name, placed->nodes[i]->device,
                       placed->nodes[i]->declined->key, placed->nodes[i]->declined->value);
}

static void inherit_logger(OrtSession *session) {
    const OrtLogger *own = &session->options->logger;
    lock_take(&session->env->lock);
    session->logger = session->env->logger;
    lock_drop(&session->env->lock);
    if (own->write) {
        session->logger.write = own->write;
        session->logger.context = own->context;
    }
    if (session->options->has_log_level)
        session->logger.level = own->level;
    if (*own->id)
        logger_set_id(&session->logger, own->id);
}

static OrtStatus *check_not_cancelled(const OrtSessionOptions *options) {
    return options && atomic_load(&options->is_cancelled)
               ? fail(ORT_MODEL_LOAD_CANCELED, "loading the model was cancelled")
               : NULL;
}

static OrtStatus *fill(OrtSession *session, const char *path, const OrtSessionOptions *given) {
    ORT_TRY(given ? ort_CloneSessionOptions(given, &session->options)
                  : ort_CreateSessionOptions(&session->options));
    inherit_logger(session);
    ORT_NEED(!path || (session->path = region_text(&session->memory, path)));
    ORT_TRY(check_not_cancelled(given));
    ORT_TRY(session_read_settings(session));
    if (session->options->profile_prefix)
        ORT_TRY(
            profile_start(session->options->profile_prefix, &session->logger, &session->profile));
    return NULL;
}

static OrtStatus *load_and_compile(OrtSession *session, const model_source *source,
                                   const OrtSessionOptions *given) {
    double start = os_seconds();
    linnet_load_options load = {0};
    linnet_model *model;
    ORT_TRY(describe_load(session, source, &load));
    load.stop = given ? given->load_stop : NULL;
    ORT_TRY(load_model(session, &load, &model));
    profile_span(session->profile, source->path ? "model_loading_uri" : "model_loading_array",
                 start);
    start = os_seconds();
    OrtStatus *status = compile(session, model, load.stop);
    linnet_model_release(model);
    ORT_TRY(status);
    profile_span(session->profile, "session_initialization", start);
    session_log_placement(session);
    return NULL;
}

OrtStatus *session_finish(OrtSession *session, const model_source *source,
                          const OrtSessionOptions *given) {
    OrtStatus *status = load_and_compile(session, source, given),
              *cancelled = check_not_cancelled(given);
    if (cancelled)
        ort_ReleaseStatus(status);
    return cancelled ? cancelled : status;
}

static OrtStatus *kernel_allocator(kernel_services *self, const OrtMemoryInfo *info,
                                   OrtAllocator **out) {
    return ort_CreateAllocator((OrtSession *)self, info, out);
}

/* The engine does not lend its own workers, so kernels may need a pool of theirs. */
static OrtStatus *kernel_threads(kernel_services *self, team *out) {
    OrtSession *session = (OrtSession *)self;
    size_t size = session->engine ? (size_t)linnet_session_threads(session->engine) : 1;
    *out = (team){NULL, 1};
    if (size == 1)
        return NULL;
    lock_take(&session->lock);
    linnet_status *status = NULL;
    if (!session->workers && !session->helpers && !(status = thread_pool_create(&session->helpers)))
        thread_pool_reserve(session->helpers, size);
    *out = (team){session->workers ? session->workers : session->helpers, size};
    lock_drop(&session->lock);
    return from_engine(status);
}

OrtSession *session_allocate(void) {
    OrtSession *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->services = (kernel_services){kernel_allocator, kernel_threads};
    atomic_init(&session->references, 1);
    os_mutex_init(&session->lock);
    return session;
}

OrtStatus *session_keep_unless(OrtStatus *failure, OrtSession **session) {
    if (failure) {
        session_drop(*session);
        *session = NULL;
    }
    return failure;
}

OrtStatus *session_begin(const OrtEnv *env, const char *path, const OrtSessionOptions *options,
                         OrtSession **out) {
    OrtSession *session = *out = session_allocate();
    ORT_NEED(session);
    session->env = env_current();
    return session_keep_unless(session->env && session->env == env
                                   ? fill(session, path, options)
                                   : BAD_ARGUMENT("the environment has been released"),
                               out);
}

OrtStatus *session_open(const OrtEnv *env, const model_source *source,
                        const OrtSessionOptions *options, OrtSession **out) {
    ORT_TRY(session_begin(env, source->path, options, out));
    (*out)->has_container = source->has_container;
    return session_keep_unless(source->built ? session_finish_built(*out, source->built, options)
                                             : session_finish(*out, source, options),
                               out);
}

void session_drop(OrtSession *session) {
    if (!ref_release(&session->references))
        return;
    /* The engine goes first: it calls the code and the allocators that the rest keeps. */
    linnet_session_release(session->engine);
    plugin_session_destroy(session->plugins);
    linnet_workers_release(session->helpers);
    linnet_workers_release(session->workers);
    profile_destroy(session->profile);
    for (const session_memory *m = session->memories; m; m = m->next)
        ort_ReleaseAllocator(m->exposed);
    map_free(&session->input_places);
    map_free(&session->output_places);
    draft_destroy(session->draft);
    ort_ReleaseSessionOptions(session->options);
    ort_ReleaseEnv(session->env);
    os_mutex_destroy(&session->lock);
    region_free(&session->memory);
    free(session);
}

void ort_ReleaseSession(OrtSession *session) {
    if (session && background_finish(session))
        session_drop(session);
}

OrtStatus *ort_CreateSession(const OrtEnv *env, const ORTCHAR_T *native_path,
                             const OrtSessionOptions *options, OrtSession **out) {
    GIVEN(env && native_path && out);
    UTF8_PATH(path, native_path);
    return session_open(env, &(model_source){path}, options, out);
}

OrtStatus *ort_CreateSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                      const OrtSessionOptions *options, OrtSession **out) {
    GIVEN(env && (bytes || !size) && out);
    return session_open(env, &(model_source){NULL, bytes, size}, options, out);
}

OrtStatus *ort_SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out) {
    GIVEN(session && out);
    return metadata_create(session->info, out);
}

OrtStatus *ort_SetEpDynamicOptions(OrtSession *session, const char *const *keys,
                                   const char *const *values, size_t count) {
    GIVEN(session && keys && values);
    for (size_t i = 0; i < max_size(count, 1); i++)
        if (!count || !keys[i] || !values[i] || !*keys[i] || !*values[i])
            return BAD_ARGUMENT("expected one or more options, with no empty key or value");
    return plugin_session_set_options(session->plugins, keys, values, count);
}

/* The environment holds the shared weights, so a container only says that a session shares. */

OrtStatus *ort_CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer **out) {
    GIVEN(out);
    ORT_NEED(*out = malloc(1));
    return NULL;
}

void ort_ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer *weights) {
    free(weights);
}

OrtStatus *ort_CreateSessionWithPrepackedWeightsContainer(const OrtEnv *env,
                                                          const ORTCHAR_T *native_path,
                                                          const OrtSessionOptions *options,
                                                          OrtPrepackedWeightsContainer *weights,
                                                          OrtSession **out) {
    GIVEN(env && native_path && out);
    UTF8_PATH(path, native_path);
    return session_open(env, &(model_source){path, .has_container = weights}, options, out);
}

OrtStatus *ort_CreateSessionFromArrayWithPrepackedWeightsContainer(
    const OrtEnv *env, const void *bytes, size_t size, const OrtSessionOptions *options,
    OrtPrepackedWeightsContainer *weights, OrtSession **out) {
    GIVEN(env && (bytes || !size) && out);
    return session_open(env, &(model_source){NULL, bytes, size, .has_container = weights}, options,
                        out);
}
