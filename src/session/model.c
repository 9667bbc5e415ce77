#include "session/session.h"
#include "session/survey.h"

#include <stdlib.h>
#include <string.h>

const char *linnet_version(void) {
    return LINNET_VERSION;
}

void facts_release(model_facts *facts) {
    if (!facts || !ref_release(&facts->references))
        return;
    region_free(&facts->memory);
    free(facts);
}

void linnet_model_release(linnet_model *model) {
    if (!model || !ref_release(&model->references))
        return;
    graph_destroy(model->file.g);
    facts_release(model->facts);
    free(model);
}

static linnet_status *fill_model(linnet_model *model, tensor_source *source, span bytes,
                                 const char *origin) {
    NEED(model);
    atomic_init(&model->references, 1);
    model_facts *facts = model->facts = calloc(1, sizeof *facts);
    NEED(facts);
    atomic_init(&facts->references, 1);
    NEED(facts->origin = region_string(&facts->memory, origin, strlen(origin)));
    model->file = (model_file){&facts->info, &facts->memory};
    TRY(read_model(source, bytes, &model->file));
    return survey_model(&model->file);
}

static linnet_status *load(tensor_source *source, span bytes, const char *origin,
                           linnet_model **out) {
    linnet_model *model = calloc(1, sizeof *model);
    linnet_status *status = fill_model(model, source, bytes, origin);
    if (status)
        linnet_model_release(model);
    *out = status ? NULL : model;
    return status;
}

/* Links are not followed: in a model hub's cache the data is beside the link, not its target. */
static linnet_status *load_path(tensor_source *source, const char *path, linnet_model **out) {
    const char *slash = strrchr(path, '/');
    NEED(source->folder =
             slash ? region_string(&source->memory, path, (size_t)(slash - path)) : ".");
    TRY(buffer_map(path, &source->file));
    return load(source, (span){source->file->data, source->file->size}, path, out);
}

linnet_status *linnet_model_load(const char *path, linnet_model **out) {
    if (out)
        *out = NULL;
    if (!path || !out)
        return INVALID("the path or the place for the model is null");
    tensor_source source = {0};
    linnet_status *status = load_path(&source, path, out);
    buffer_release(source.file);
    tensor_source_close(&source);
    return status ? status_within(status, "%s", path) : NULL;
}

linnet_status *linnet_model_load_memory(const void *bytes, size_t size, linnet_bytes_use how,
                                        const char *data_folder, linnet_model **out) {
    static const char origin[] = "model in memory";
    if (out)
        *out = NULL;
    if ((!bytes && size) || !out)
        return INVALID("the bytes or the place for the model is null");
    tensor_source source = {.copy = how != LINNET_BORROW_BYTES,
                            .folder = data_folder && !*data_folder ? "." : data_folder};
    linnet_status *status = load(&source, (span){bytes, size}, origin, out);
    tensor_source_close(&source);
    return status ? status_within(status, "%s", origin) : NULL;
}

const linnet_info *linnet_model_info(const linnet_model *model) {
    return &model->facts->info;
}

static linnet_status *find_port(const linnet_info *info, bool output, const char *name,
                                size_t *index) {
    if (!info || !name || !index)
        return INVALID("the info, the name or the place for the index is null");
    const linnet_port *const *ports = output ? info->outputs : info->inputs;
    const char *kind = output ? "output" : "input";
    phrase names = {0};
    for (size_t i = 0; i < (output ? info->output_count : info->input_count); i++) {
        *index = i;
        if (strcmp(ports[i]->name, name) == 0)
            return NULL;
        phrase_add(&names, "%s'%s'", i ? ", " : "", ports[i]->name);
    }
    for (size_t i = 0; !output && i < info->overridable_count; i++) {
        *index = info->input_count + i;
        if (strcmp(info->overridables[i]->name, name) == 0)
            return NULL;
    }
    *index = 0;
    return status_new(LINNET_NOT_FOUND, "the model has no %s named '%s'; its %ss are: %s", kind,
                      name, kind, names.length ? names.text : "none");
}

linnet_status *linnet_info_find_input(const linnet_info *info, const char *name, size_t *index) {
    return find_port(info, false, name, index);
}
linnet_status *linnet_info_find_output(const linnet_info *info, const char *name, size_t *index) {
    return find_port(info, true, name, index);
}
