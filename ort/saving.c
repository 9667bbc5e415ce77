/* Writes a model as a session compiled it: on the session's options, or through OrtCompileApi. */
#include "ort/session.h"
#include "ort_abi/paths.h"
#include "platform/files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char ENABLE[] = "ep.context_enable", PATH[] = "ep.context_file_path",
                  EMBED[] = "ep.context_embed_mode",
                  EXTERNAL[] = "ep.context_model_external_initializers_file_name";

struct OrtExternalInitializerInfo {
    int64_t offset;
    size_t size;
    ORTCHAR_T *native_path;
    char path[];
};

OrtStatus *ort_CreateExternalInitializerInfo(const ORTCHAR_T *native_path, int64_t offset,
                                             size_t size, OrtExternalInitializerInfo **out) {
    GIVEN(native_path && out);
    UTF8_PATH(path, native_path);
    if (offset < 0)
        return BAD_ARGUMENT("the offset in %s is negative", path);
    ORT_NEED(*out = malloc(sizeof **out + strlen(path) + 1));
    **out = (OrtExternalInitializerInfo){offset, size, os_path_to_native(path)};
    memcpy((*out)->path, path, strlen(path) + 1);
    if ((*out)->native_path)
        return NULL;
    free(*out);
    *out = NULL;
    return no_memory();
}

void ort_ReleaseExternalInitializerInfo(OrtExternalInitializerInfo *info) {
    free(info ? info->native_path : NULL);
    free(info);
}
const ORTCHAR_T *ort_ExternalInitializerInfo_GetFilePath(const OrtExternalInitializerInfo *info) {
    return info->native_path;
}
int64_t ort_ExternalInitializerInfo_GetFileOffset(const OrtExternalInitializerInfo *info) {
    return info->offset;
}
size_t ort_ExternalInitializerInfo_GetByteSize(const OrtExternalInitializerInfo *info) {
    return info->size;
}

/* ---- Saving ---- */

typedef struct {
    compile_output choice;
    const char *external_name, *external_path, *partial_path;
    FILE *external;
    uint64_t external_size;
    OrtExternalInitializerInfo *latest;
} saver;

static linnet_status *write_to_caller(void *context, const void *bytes, size_t size) {
    const saver *s = context;
    return to_engine(s->choice.write(s->choice.write_context, bytes, size));
}

static linnet_status *ask_caller(void *context, const char *name, const linnet_tensor *constant,
                                 linnet_external_place *place) {
    saver *s = context;
    OrtValue value;
    value_lend(&value, constant, &CPU_MEMORY);
    ort_ReleaseExternalInitializerInfo(s->latest);
    s->latest = NULL;
    TRY(to_engine(s->choice.place(s->choice.place_context, name, &value, NULL, &s->latest)));
    if (s->latest)
        *place = (linnet_external_place){s->latest->path, (uint64_t)s->latest->offset};
    return NULL;
}

static linnet_status *write_external_data(void *context, const char *name,
                                          const linnet_tensor *constant,
                                          linnet_external_place *place) {
    saver *s = context;
    size_t size = size_of_tensor(constant);
    if (!size || size < s->choice.least_external)
        return NULL;
    if (!s->external)
        s->external = os_open_stream(s->partial_path, "w");
    static const char zeros[CACHE_LINE];
    size_t padding = (size_t)(-s->external_size % CACHE_LINE);
    if (!s->external || fwrite(zeros, 1, padding, s->external) != padding ||
        fwrite(linnet_tensor_data(constant), 1, size, s->external) != size ||
        fflush(s->external) != 0)
        return status_new(LINNET_IO_ERROR, "cannot write '%s' to %s: %s", name, s->external_path,
                          strerror(errno));
    *place = (linnet_external_place){s->external_name, s->external_size + padding};
    s->external_size += padding + size;
    return NULL;
}

static OrtStatus *choose_external(OrtSession *session, const char *name, saver *s,
                                  linnet_save_options *save) {
    save->place = s->choice.place ? ask_caller : NULL;
    if (save->place || !name || !*name)
        return NULL;
    int folder = save->path ? (int)(os_file_name(save->path) - save->path) : 0;
    s->external_name = os_is_rooted(name) ? os_file_name(name) : name;
    s->external_path = os_is_rooted(name) || !folder
                           ? name
                           : region_format(&session->memory, "%.*s%s", folder, save->path, name);
    ORT_NEED(s->external_path &&
             (s->partial_path = region_format(&session->memory, "%s.part", s->external_path)));
    save->place = write_external_data;
    return NULL;
}

static OrtStatus *choose_context_path(OrtSession *session, const saver *s,
                                      linnet_save_options *save) {
    const char *given = key_values_get(&session->options->config, PATH), *model = session->path;
    save->path = given && *given ? given : NULL;
    if (!save->path && model) {
        const char *dot = strrchr(os_file_name(model), '.');
        int length = (int)(dot ? (size_t)(dot - model) : strlen(model));
        ORT_NEED(save->path = region_format(&session->memory, "%.*s_ctx.onnx", length, model));
    }
    if (s->choice.write)
        return NULL;
    if (!save->path)
        return BAD_ARGUMENT("a model in memory needs %s to be compiled", PATH);
    bool keeps =
        !s->choice.is_set || s->choice.flags & OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS;
    return keeps && os_path_exists(save->path) ? fail(ORT_FAIL, "%s exists already", save->path)
                                               : NULL;
}

static OrtStatus *check_format(const OrtKeyValuePairs *config, const char *path) {
    const char *format = key_values_get(config, "session.save_model_format"),
               *suffix = strrchr(path, '.');
    bool is_ort =
        format && *format ? strcmp(format, "ORT") == 0 : suffix && strcmp(suffix, ".ort") == 0;
    return is_ort ? fail(ORT_NOT_IMPLEMENTED,
                         "%s: Linnet saves models as ONNX, and not in the .ort format", path)
                  : NULL;
}

static OrtStatus *choose(OrtSession *session, saver *s, linnet_save_options *save) {
    const OrtKeyValuePairs *config = &session->options->config;
    if (!key_values_is_on(config, ENABLE)) {
        const char *least = key_values_get(
            config, "session.optimized_model_external_initializers_min_size_in_bytes");
        s->choice.least_external = least ? to_size(strtoull(least, NULL, 10)) : 1024;
        save->path = session->options->optimized_path;
        ORT_TRY(check_format(config, save->path));
        return choose_external(
            session,
            key_values_get(config, "session.optimized_model_external_initializers_file_name"), s,
            save);
    }
    s->choice = session->options->output;
    save->embed = key_values_is_on(config, EMBED);
    save->must_compile = (s->choice.flags & OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED) != 0;
    save->write = s->choice.write ? write_to_caller : NULL;
    ORT_TRY(choose_context_path(session, s, save));
    return choose_external(session, key_values_get(config, EXTERNAL), s, save);
}

/* The file of an earlier model may be mapped, so it is replaced and not overwritten. */
static OrtStatus *finish_external(const saver *s, bool keep) {
    if (!s->external)
        return NULL;
    if (fclose(s->external) == 0 && keep && os_rename(s->partial_path, s->external_path))
        return NULL;
    OrtStatus *status =
        keep ? fail(ORT_FAIL, "cannot write %s: %s", s->external_path, strerror(errno)) : NULL;
    os_remove_file(s->partial_path);
    return status;
}

OrtStatus *create_and_save(OrtSession *session, const linnet_model *model,
                           linnet_options *options) {
    saver s = {0};
    linnet_save_options save = {sizeof save, .context = &s};
    bool compiles = key_values_is_on(&session->options->config, ENABLE);
    if (compiles || session->options->optimized_path) {
        ORT_TRY(choose(session, &s, &save));
        options->save = &save;
    }
    linnet_status *refusal = linnet_session_create(model, options, &session->engine);
    session->engine_code = linnet_status_code(refusal);
    OrtStatus *status = from_engine(refusal);
    options->save = NULL;
    /* A session leaves a compiled model only if something was compiled. */
    bool compiled_nothing =
        !status && compiles && !s.choice.is_set && !plugin_session_has_contexts(session->plugins);
    if (compiled_nothing && save.path)
        os_remove_file(save.path);
    ort_ReleaseExternalInitializerInfo(s.latest);
    OrtStatus *later = finish_external(&s, !status && !compiled_nothing);
    if (status && save.must_compile && ort_GetErrorCode(status) == ORT_EP_FAIL)
        set_code(status, ORT_FAIL);
    return status ? status : later;
}

/* ---- OrtCompileApi ---- */

struct OrtModelCompilationOptions {
    OrtSessionOptions *options;
    char *path;
    model_source source;
    OrtAllocator *allocator;
    void **buffer;
    size_t *size;
};

void ort_ReleaseModelCompilationOptions(OrtModelCompilationOptions *c) {
    if (!c)
        return;
    ort_ReleaseSessionOptions(c->options);
    free(c->path);
    free(c);
}

static compile_output *output_of(const OrtModelCompilationOptions *c) {
    return &c->options->output;
}

OrtStatus *ort_CreateModelCompilationOptionsFromSessionOptions(const OrtEnv *env,
                                                               const OrtSessionOptions *options,
                                                               OrtModelCompilationOptions **out) {
    GIVEN(env && options && out);
    OrtModelCompilationOptions *c = calloc(1, sizeof *c);
    ORT_NEED(c);
    OrtStatus *status = ort_CloneSessionOptions(options, &c->options);
    if (!status)
        status = config_add(&c->options->config, ENABLE, "1");
    if (status) {
        ort_ReleaseModelCompilationOptions(c);
        return status;
    }
    output_of(c)->is_set = true;
    *out = c;
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetInputModelPath(OrtModelCompilationOptions *c,
                                                         const ORTCHAR_T *native_path) {
    GIVEN(c && native_path && *native_path);
    UTF8_PATH(path, native_path);
    ORT_TRY(replace_text(&c->path, path));
    c->source = (model_source){c->path};
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetInputModelFromBuffer(OrtModelCompilationOptions *c,
                                                               const void *bytes, size_t size) {
    GIVEN(c && bytes && size);
    c->source = (model_source){NULL, bytes, size};
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetInputModel(OrtModelCompilationOptions *c,
                                                     const OrtModel *model) {
    GIVEN(c && model);
    c->source = (model_source){.built = model};
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetOutputModelPath(OrtModelCompilationOptions *c,
                                                          const ORTCHAR_T *native_path) {
    GIVEN(c && native_path && *native_path);
    UTF8_PATH(path, native_path);
    output_of(c)->write = NULL;
    return config_add(&c->options->config, PATH, path);
}

OrtStatus *ort_ModelCompilationOptions_SetOutputModelExternalInitializersFile(
    OrtModelCompilationOptions *c, const ORTCHAR_T *native_path, size_t least) {
    GIVEN(c && native_path && *native_path);
    UTF8_PATH(path, native_path);
    output_of(c)->least_external = least;
    output_of(c)->place = NULL;
    return config_add(&c->options->config, EXTERNAL, path);
}

OrtStatus *ort_ModelCompilationOptions_SetOutputModelWriteFunc(OrtModelCompilationOptions *c,
                                                               OrtWriteBufferFunc write,
                                                               void *context) {
    GIVEN(c && write);
    output_of(c)->write = write;
    output_of(c)->write_context = context;
    return NULL;
}

static OrtStatus *write_buffer(void *context, const void *bytes, size_t size) {
    const OrtModelCompilationOptions *c = context;
    ORT_TRY(give_bytes(c->allocator, size, c->buffer));
    memcpy(*c->buffer, bytes, size);
    *c->size = size;
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetOutputModelBuffer(OrtModelCompilationOptions *c,
                                                            OrtAllocator *allocator, void **bytes,
                                                            size_t *size) {
    GIVEN(c && allocator && bytes && size);
    c->allocator = allocator;
    c->buffer = bytes;
    c->size = size;
    return ort_ModelCompilationOptions_SetOutputModelWriteFunc(c, write_buffer, c);
}

OrtStatus *ort_ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(
    OrtModelCompilationOptions *c, OrtGetInitializerLocationFunc place, void *context) {
    GIVEN(c && place);
    output_of(c)->place = place;
    output_of(c)->place_context = context;
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetEpContextEmbedMode(OrtModelCompilationOptions *c,
                                                             bool embed) {
    GIVEN(c);
    return config_add(&c->options->config, EMBED, embed ? "1" : "0");
}

OrtStatus *ort_ModelCompilationOptions_SetFlags(OrtModelCompilationOptions *c, uint32_t flags) {
    GIVEN(c);
    output_of(c)->flags = flags;
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetEpContextBinaryInformation(OrtModelCompilationOptions *c,
                                                                     const ORTCHAR_T *native_folder,
                                                                     const ORTCHAR_T *native_name) {
    GIVEN(c && native_folder && native_name && *native_folder && *native_name);
    UTF8_PATH(folder, native_folder);
    UTF8_PATH(name, native_name);
    ORT_NEED(key_values_format(&c->options->config, PATH, "%s/%s", folder, name));
    return NULL;
}

OrtStatus *ort_ModelCompilationOptions_SetGraphOptimizationLevel(OrtModelCompilationOptions *c,
                                                                 GraphOptimizationLevel level) {
    GIVEN(c);
    return ort_SetSessionGraphOptimizationLevel(c->options, level);
}

OrtStatus *ort_CompileModel(const OrtEnv *env, const OrtModelCompilationOptions *c) {
    GIVEN(env && c);
    if (!c->source.path && !c->source.bytes && !c->source.built)
        return BAD_ARGUMENT("the model to compile was not given");
    OrtSession *session;
    ORT_TRY(session_open(env, &c->source, c->options, &session));
    ort_ReleaseSession(session);
    return NULL;
}

/* ---- What a compiled model says of itself ---- */

static OrtStatus *read_compatibility(const linnet_load_options *load, const char *provider,
                                     OrtAllocator *allocator, char **out) {
    static const char PREFIX[] = "ep_compatibility_info.";
    linnet_model *model;
    ORT_TRY(from_engine(linnet_model_load_with(load, &model)));
    const linnet_info *info = linnet_model_info(model);
    OrtStatus *status = NULL;
    *out = NULL;
    for (const linnet_property *p = info->properties;
         !*out && !status && p < info->properties + info->property_count; p++)
        if (strncmp(p->key, PREFIX, strlen(PREFIX)) == 0 &&
            strcmp(p->key + strlen(PREFIX), provider) == 0)
            status = give_text(allocator, p->value, out);
    linnet_model_release(model);
    return status;
}

OrtStatus *ort_GetCompatibilityInfoFromModel(const ORTCHAR_T *native_path, const char *provider,
                                             OrtAllocator *allocator, char **out) {
    GIVEN(native_path && provider && out);
    UTF8_PATH(path, native_path);
    return read_compatibility(&(linnet_load_options){sizeof(linnet_load_options), path}, provider,
                              allocator, out);
}

OrtStatus *ort_GetCompatibilityInfoFromModelBytes(const void *bytes, size_t size,
                                                  const char *provider, OrtAllocator *allocator,
                                                  char **out) {
    GIVEN(bytes && provider && out);
    return read_compatibility(&(linnet_load_options){sizeof(linnet_load_options), NULL, bytes, size,
                                                     LINNET_BORROW_BYTES, "."},
                              provider, allocator, out);
}
