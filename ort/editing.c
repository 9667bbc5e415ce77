/* Sessions of models that were built or changed with OrtModelEditorApi. Each becomes the bytes of
 * an ONNX model, and is then loaded as any other. */
#include "ort/editing.h"

#include "base/file.h"
#include "ort_abi/paths.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The model of a session that has not been finalized. */
typedef struct draft {
    void *bytes;
    size_t size;
    linnet_model *model; /* borrows the bytes, and gives the session its ports meanwhile */
    bool has_failed;     /* to be finalized */
} draft;

void draft_destroy(draft *d) {
    if (!d)
        return;
    linnet_model_release(d->model);
    free(d->bytes);
    free(d);
}

/* ---- Opsets ---- */

/* ONNX Runtime gives these their latest versions in a model that does not import them. */
static OrtStatus *add_implied_opsets(const OrtSessionOptions *options, opset_list *list) {
    enum { LATEST_ML = 5, LATEST_CUSTOM = 1000 };
    ORT_TRY(opset_add(list, "ai.onnx.ml", LATEST_ML));
    ORT_TRY(opset_add(list, "com.microsoft", 1));
    for (const addition *a = options->additions; a; a = a->next)
        if (a->domain && *a->name)
            ORT_TRY(opset_add(list, a->name, LATEST_CUSTOM));
    return NULL;
}

/* The imports of a loaded model, then those of an edit, then the implied ones. Both may be null. */
static OrtStatus *list_opsets(const linnet_info *loaded, const OrtModel *edit,
                              const OrtSessionOptions *options, opset_list *list) {
    for (size_t i = loaded ? loaded->opset_count : 0; i--;)
        ORT_TRY(opset_add(list, loaded->opsets[i].domain, loaded->opsets[i].version));
    for (size_t i = 0; edit && i < edit->opsets.count; i++) {
        const linnet_opset *added = &edit->opsets.at[i],
                           *known = opset_find(list->at, list->count, added->domain);
        if (known && known->version != added->version)
            return BAD_ARGUMENT("the model has opset %" PRId64
                                " of domain '%s', which cannot be changed to %" PRId64,
                                known->version, known->domain, added->version);
        ORT_TRY(opset_add(list, added->domain, added->version));
    }
    return add_implied_opsets(options, list);
}

OrtStatus *ort_SessionGetOpsetForDomain(const OrtSession *session, const char *domain, int *out) {
    GIVEN(session && domain && out);
    opset_list list = {0};
    OrtStatus *status = list_opsets(session->info, NULL, session->options, &list);
    const linnet_opset *found = opset_find(list.at, list.count, domain);
    if (found)
        *out = (int)found->version;
    else if (!status)
        status = fail(ORT_FAIL, "the model does not use the domain '%s'", domain);
    region_free(&list.memory);
    return status;
}

/* ---- A model from nothing ---- */

/* Adds the model to the session's draft, if it has one. */
static OrtStatus *write_edited(OrtSession *session, const OrtModel *model, wire_writer *out) {
    const draft *d = session->draft;
    if (!model->graph)
        return BAD_ARGUMENT("the model has no graph: call AddGraphToModel first");
    if (!d && !opset_find(model->opsets.at, model->opsets.count, ""))
        return BAD_ARGUMENT("the model names no opset for ONNX's own domain");
    opset_list opsets = {0};
    OrtStatus *status = list_opsets(session->info, model, session->options, &opsets);
    if (!status)
        status = editor_write(d ? (span){d->bytes, d->size} : (span){0}, model->graph, &opsets,
                              session->options, out);
    region_free(&opsets.memory);
    return status;
}

OrtStatus *session_finish_built(OrtSession *session, const OrtModel *model,
                                const OrtSessionOptions *given) {
    wire_writer w = {0};
    OrtStatus *status = write_edited(session, model, &w);
    if (!status)
        status = session_finish(session, &(model_source){NULL, w.bytes, w.size}, given);
    free(w.bytes);
    return status;
}

OrtStatus *ort_CreateSessionFromModel(const OrtEnv *env, const OrtModel *model,
                                      const OrtSessionOptions *options, OrtSession **out) {
    GIVEN(env && model && out);
    return session_open(env, &(model_source){.built = model}, options, out);
}

/* ---- Changing a loaded model ---- */

static model_source source_of(const draft *d) {
    return (model_source){NULL, d->bytes, d->size};
}

/* Takes over the bytes, even on failure. If they are no valid model, the old draft stays. */
static OrtStatus *set_draft(OrtSession *session, void *bytes, size_t size) {
    draft *d = calloc(1, sizeof *d);
    if (!d) {
        free(bytes);
        return no_memory();
    }
    *d = (draft){bytes, size};
    model_source source = source_of(d);
    OrtStatus *status = session_inspect(session, &source, &d->model);
    if (status) {
        draft_destroy(d);
        return status;
    }
    draft *old = session->draft;
    session->draft = d;
    session->info = linnet_model_info(d->model);
    status = session_describe(session);
    draft_destroy(old);
    return status;
}

static linnet_status *read_file(const char *path, void **bytes, size_t *size) {
    input_file file;
    TRY(file_open(path, &file));
    *size = file.size;
    *bytes = malloc(max_size(file.size, 1));
    linnet_status *status = *bytes ? file_read_at(&file, 0, *bytes, file.size) : status_no_memory();
    file_close(&file);
    return status;
}

static OrtStatus *begin_draft(OrtSession *session, const model_source *source) {
    void *bytes = NULL;
    size_t size = source->size;
    linnet_status *status = source->path ? read_file(source->path, &bytes, &size) : NULL;
    if (status) {
        free(bytes);
        return from_engine(status_within(status, "%s", source->path));
    }
    if (!source->path)
        ORT_NEED(bytes = malloc(max_size(size, 1)));
    if (!source->path && size)
        memcpy(bytes, source->bytes, size);
    return set_draft(session, bytes, size);
}

static OrtStatus *open_draft(const OrtEnv *env, const model_source *source,
                             const OrtSessionOptions *options, OrtSession **out) {
    ORT_TRY(session_begin(env, source->path, options, out));
    return session_keep_unless(begin_draft(*out, source), out);
}

OrtStatus *ort_CreateModelEditorSession(const OrtEnv *env, const ORTCHAR_T *native_path,
                                        const OrtSessionOptions *options, OrtSession **out) {
    GIVEN(env && native_path && out);
    UTF8_PATH(path, native_path);
    return open_draft(env, &(model_source){path}, options, out);
}

OrtStatus *ort_CreateModelEditorSessionFromArray(const OrtEnv *env, const void *bytes, size_t size,
                                                 const OrtSessionOptions *options,
                                                 OrtSession **out) {
    GIVEN(env && (bytes || !size) && out);
    return open_draft(env, &(model_source){NULL, bytes, size}, options, out);
}

static OrtStatus *check_not_failed(const draft *d) {
    return d->has_failed ? fail(ORT_FAIL, "finalizing failed, so the session can only be released")
                         : NULL;
}

OrtStatus *ort_ApplyModelToModelEditorSession(OrtSession *session, OrtModel *model) {
    GIVEN(session && model);
    const draft *old = session->draft;
    if (!old)
        return fail(ORT_MODEL_LOADED, "the session is ready to run, and can no longer be edited");
    ORT_TRY(check_not_failed(old));
    /* The edit adds its initializers to the options, and one that is refused must leave none. */
    OrtSessionOptions *before = session->options, *after;
    ORT_TRY(ort_CloneSessionOptions(before, &after));
    session->options = after;
    wire_writer w = {0};
    OrtStatus *status = write_edited(session, model, &w);
    if (status)
        free(w.bytes);
    else
        status = set_draft(session, w.bytes, w.size);
    bool is_applied = session->draft != old;
    session->options = is_applied ? after : before;
    ort_ReleaseSessionOptions(is_applied ? before : after);
    return status;
}

static bool names_devices(const OrtSessionOptions *options) {
    return options_find(options, ADDED_DEVICE, NULL) || options->plugin_devices.count ||
           options->selection.is_set;
}

/* As in ONNX Runtime, only the providers of the options that finalize a session count. */
static OrtStatus *take_devices(OrtSessionOptions *to, const OrtSessionOptions *from) {
    if (!from || names_devices(to))
        return NULL;
    to->selection = from->selection;
    to->cuda_arena = from->cuda_arena;
    ORT_NEED(key_values_merge(&to->engine_options, &from->engine_options));
    for (size_t i = 0; i < from->config.count; i++)
        if (strncmp(from->config.keys[i], "ep.", 3) == 0)
            ORT_NEED(key_values_set(&to->config, from->config.keys[i], from->config.values[i]));
    for (const addition *a = from->additions; a; a = a->next)
        if (a->kind == ADDED_DEVICE)
            ORT_TRY(options_add_device(to, a->name));
    for (size_t i = 0; i < from->plugin_devices.count; i++)
        ORT_TRY(ep_device_list_add(&to->plugin_devices, from->plugin_devices.at[i]));
    return NULL;
}

OrtStatus *ort_FinalizeModelEditorSession(OrtSession *session, const OrtSessionOptions *options,
                                          OrtPrepackedWeightsContainer *weights) {
    GIVEN(session);
    draft *d = session->draft;
    if (!d)
        return NULL;
    ORT_TRY(check_not_failed(d));
    d->has_failed = true;
    session->has_container = weights;
    ORT_TRY(take_devices(session->options, options));
    model_source source = source_of(d);
    ORT_TRY(session_finish(session, &source, options));
    session->draft = NULL;
    draft_destroy(d);
    return NULL;
}
