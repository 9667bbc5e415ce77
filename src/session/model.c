#include "base/call_scope.h"
#include "base/stop.h"
#include "onnx/read_ort.h"
#include "ops/built.h"
#include "passes/conv/ort_layouts.h"
#include "session/outline.h"
#include "session/survey.h"

#include <inttypes.h>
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

static linnet_status *list_files(const tensor_source *source, model_facts *facts) {
    linnet_property *files = REGION_NEW(&facts->memory, linnet_property, source->file_count);
    NEED(facts->info.files = files);
    for (size_t i = 0; i < source->file_count; i++) {
        os_version v = source->files[i].version;
        NEED(files[i].key = region_text(&facts->memory, source->files[i].path));
        NEED(files[i].value =
                 region_format(&facts->memory, "%" PRIu64 " %" PRIu64 " %" PRId64 " %" PRId64,
                               v.inode, v.size, v.modified, v.changed));
    }
    facts->info.file_count = source->file_count;
    return NULL;
}

static linnet_status *read_either_format(tensor_source *source, span bytes, model_file *file) {
    if (!is_ort_format(bytes))
        TRY(read_model(source, bytes, file));
    else if (IS_BUILT(feature_ort_format))
        TRY(read_ort_model(source, bytes, file));
    else
        return UNSUPPORTED("a .ort file needs ort_format in this build's LINNET_OPERATORS");
    if (!IS_BUILT(feature_ort_layouts))
        return NULL;
    TRY(undo_nchwc(file));
    return undo_nhwc(file);
}

static linnet_status *fill_model(linnet_model *model, tensor_source *source, span bytes,
                                 const char *origin) {
    NEED(model);
    atomic_init(&model->references, 1);
    model_facts *facts = model->facts = calloc(1, sizeof *facts);
    NEED(facts);
    atomic_init(&facts->references, 1);
    NEED(facts->origin = region_string(&facts->memory, origin, strlen(origin)));
    facts->is_file = source->given->path != NULL;
    facts->maps_files = source->given->copy_files == LINNET_COPY_NEVER;
    model->file = (model_file){&facts->info, &facts->memory};
    TRY(read_either_format(source, bytes, &model->file));
    TRY(survey_model(&model->file));
    model->file.copied_bytes -= min_size(source->small_copies, model->file.copied_bytes);
    TRY(list_files(source, facts));
    return expose_model(model, source->given);
}

/* Links are not followed: in a model hub's cache the data is beside the link, not its target. */
static linnet_status *find_bytes(tensor_source *source, span *bytes) {
    const linnet_load_options *given = source->given;
    source->folder = given->data_folder && !*given->data_folder ? "." : given->data_folder;
    source->copy = !given->path && given->use != LINNET_BORROW_BYTES;
    *bytes = (span){given->bytes, given->byte_count};
    if (!HAS_FILES && source->held)
        source->file = source->held->contents[0];
    if (!HAS_FILES || !given->path)
        return NULL;
    size_t lead = (size_t)(os_file_name(given->path) - given->path);
    if (!source->folder)
        NEED(source->folder = lead ? region_string(&source->memory, given->path, lead - 1) : ".");
    TRY(tensor_source_open(source, given->path, true, &source->file));
    *bytes = (span){source->file->data, source->file->size};
    return NULL;
}

static linnet_status *read_load_options(const linnet_load_options *given, linnet_load_options *o) {
    TRY(read_sized(o, sizeof *o, given));
    if (!o->path && !o->bytes && o->byte_count)
        return INVALID("the model's bytes are null");
    if (o->threads < 0)
        return INVALID("%d threads were asked for; expected 0 or more", o->threads);
    for (size_t i = 0; i < o->external_file_count; i++)
        if (!o->external_files || !o->external_files[i].name ||
            (!o->external_files[i].bytes && o->external_files[i].size))
            return INVALID("external file %zu has no name or no bytes", i);
    for (size_t i = 0; i < o->constant_count; i++)
        if (!o->constants || !o->constants[i].name || !o->constants[i].tensor ||
            linnet_tensor_memory_kind(o->constants[i].tensor) == LINNET_DEVICE_MEMORY)
            return INVALID("constant %zu needs a name and a tensor in host memory", i);
    for (size_t i = 0; i < o->denoted_dim_count; i++)
        if (!o->denoted_dims || !o->denoted_dims[i].name || o->denoted_dims[i].size < 0)
            return INVALID("denotation %zu needs a name and a size that is not negative", i);
    return NULL;
}

linnet_status *model_load_held(const linnet_load_options *given, held_files *held,
                               linnet_model **out) {
    if (out)
        *out = NULL;
    if (!given || !out)
        return INVALID("the options or the place for the model is null");
    linnet_load_options options = {0};
    TRY(read_load_options(given, &options));
    const char *origin = !HAS_FILES && held ? held->origin
                         : options.path     ? options.path
                                            : "model in memory";
    tensor_source source = {.given = &options, .held = held};
    span bytes;
    call_scope call;
    call_scope_begin(&call, options.memory_limit);
    stop_scope stop;
    stop_begin(&stop, options.stop, options.time_limit, "loading");
    linnet_status *status = find_bytes(&source, &bytes);
    linnet_model *model = status ? NULL : calloc(1, sizeof *model);
    if (!status)
        status = fill_model(model, &source, bytes, origin);
    tensor_source_close(&source);
    status = stop_end(&stop, status ? status : check_stop());
    if (status)
        linnet_model_release(model);
    status = call_scope_end(&call, status);
    *out = status ? NULL : model;
    return status ? status_within(status, "%s", origin) : NULL;
}

linnet_status *linnet_model_load_with(const linnet_load_options *given, linnet_model **out) {
    return model_load_held(given, NULL, out);
}

linnet_status *linnet_model_load(const char *path, linnet_model **out) {
    if (out)
        *out = NULL;
    return path ? linnet_model_load_with(&(linnet_load_options){sizeof(linnet_load_options), path},
                                         out)
                : INVALID("the model's path is null");
}

linnet_status *linnet_model_load_memory(const void *bytes, size_t size, linnet_bytes_use how,
                                        const char *data_folder, linnet_model **out) {
    return linnet_model_load_with(
        &(linnet_load_options){sizeof(linnet_load_options), NULL, bytes, size, how, data_folder},
        out);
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
    strbuf names = {0};
    for (size_t i = 0; i < (output ? info->output_count : info->input_count); i++) {
        *index = i;
        if (strcmp(ports[i]->name, name) == 0)
            return NULL;
        strbuf_printf(&names, "%s'%s'", i ? ", " : "", ports[i]->name);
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
