#include "onnx/reader.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DESCRIPTION = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_PROPERTY = 14,
    MODEL_FUNCTION = 25,

    GRAPH_NAME = 2,
    GRAPH_DESCRIPTION = 10,
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,
    PROPERTY_KEY = 1,
    PROPERTY_VALUE = 2
};

linnet_status *reader_leave_out(reader *r, const char *what) {
    model_file *file = r->file;
    NEED(region_grow(&file->g->memory, &file->unreadable, file->unreadable_count, sizeof what));
    file->unreadable[file->unreadable_count++] = what;
    return NULL;
}

/* This text is only displayed, so unlike a name it may be cut short by a NUL byte. */
static const char *display_text(reader *r, span message, uint32_t number) {
    span text = wire_get(message, BYTES_TAG(number)).bytes;
    return region_string(r->file->info_memory, (const char *)text.at, text.size);
}

static linnet_status *list_opsets(reader *r, span model) {
    linnet_info *info = r->file->info;
    linnet_opset *o =
        REGION_NEW(r->file->info_memory, linnet_opset, wire_count(model, BYTES_TAG(MODEL_OPSET)));
    NEED(info->opsets = o);
    for (field f; wire_find(&model, BYTES_TAG(MODEL_OPSET), &f); o++, info->opset_count++) {
        NEED(o->domain = display_text(r, f.bytes, OPSET_DOMAIN));
        o->version = wire_get(f.bytes, NUMBER_TAG(OPSET_VERSION)).number;
    }
    return NULL;
}

static linnet_status *read_header(reader *r, span model) {
    linnet_info *info = r->file->info;
    const int *opset = map_get(&r->opsets, "", 0);
    info->opset = opset ? *opset : 0;
    info->ir_version = wire_get(model, NUMBER_TAG(MODEL_IR_VERSION)).number;
    NEED(info->producer = display_text(r, model, MODEL_PRODUCER));
    NEED(info->producer_version = display_text(r, model, MODEL_PRODUCER_VERSION));
    NEED(info->domain = display_text(r, model, MODEL_DOMAIN));
    NEED(info->description = display_text(r, model, MODEL_DESCRIPTION));
    info->model_version = wire_get(model, NUMBER_TAG(MODEL_VERSION)).number;
    span body = wire_get(model, BYTES_TAG(MODEL_GRAPH)).bytes;
    NEED(info->graph_name = display_text(r, body, GRAPH_NAME));
    NEED(info->graph_description = display_text(r, body, GRAPH_DESCRIPTION));
    linnet_property *p = REGION_NEW(r->file->info_memory, linnet_property,
                                    wire_count(model, BYTES_TAG(MODEL_PROPERTY)));
    NEED(info->properties = p);
    for (field f; wire_find(&model, BYTES_TAG(MODEL_PROPERTY), &f); p++, info->property_count++) {
        NEED(p->key = display_text(r, f.bytes, PROPERTY_KEY));
        NEED(p->value = display_text(r, f.bytes, PROPERTY_VALUE));
    }
    return NULL;
}

static linnet_status *check_outline(span model) {
    linnet_status *status = wire_check(model);
    const char *absent = NULL;
    if (!wire_count(model, BYTES_TAG(MODEL_GRAPH)))
        absent = "graph";
    else if (!wire_count(model, BYTES_TAG(MODEL_OPSET)))
        absent = "opset";
    if (!status && !absent)
        return NULL;
    linnet_status *other = refuse_other_formats(model);
    if (other)
        linnet_status_free(status);
    if (other || status)
        return other ? other : status;
    return status_new(LINNET_INVALID_FILE,
                      "the data is cut off (truncated) or is not an ONNX model: it has no %s",
                      absent);
}

static linnet_status *read_parts(reader *r, span model) {
    TRY(check_outline(model));
    NEED(r->g = r->file->g = graph_create());
    TRY(read_opsets(r, model, MODEL_OPSET, &r->opsets));
    TRY(list_opsets(r, model));
    TRY(read_header(r, model));
    span rest = model;
    for (field f; wire_find(&rest, BYTES_TAG(MODEL_FUNCTION), &f);)
        TRY(index_function(r, f.bytes));
    return read_main_graph(r, wire_get(model, BYTES_TAG(MODEL_GRAPH)).bytes);
}

static linnet_status *read_with_replacements(reader *r, span bytes) {
    const linnet_load_options *given = r->source->given;
    size_t count = given ? given->constant_count : 0;
    NEED(r->source->is_placed = REGION_NEW(&r->source->memory, bool, count));
    TRY(read_parts(r, bytes));
    for (size_t i = 0; i < count; i++)
        if (count - i <= given->required_constant_count && !r->source->is_placed[i])
            return INVALID("there is no initializer '%s' to replace", given->constants[i].name);
    return NULL;
}

linnet_status *read_model(tensor_source *source, span bytes, model_file *file) {
    reader r = {.source = source, .file = file};

    linnet_status *status = read_with_replacements(&r, bytes);

    map_free(&r.opsets);
    free_functions(&r);
    region_free(&r.scratch);
    return status;
}
