#include "onnx/reader.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_PROPERTY = 14,
    MODEL_FUNCTION = 25,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,

    PROPERTY_KEY = 1,
    PROPERTY_VALUE = 2
};

linnet_status *reader_leave_out(reader *r, const char *what) {
    model_file *file = r->file;
    NEED(region_grow(&r->g->memory, &file->unreadable, file->unreadable_count, sizeof what));
    file->unreadable[file->unreadable_count++] = what;
    return NULL;
}

static linnet_status *read_initializer(reader *r, scope *s, span message, bool sparse) {
    TRY(wire_check(message));
    value *v;
    TRY(scope_value(r, s, sparse ? sparse_tensor_name(message) : tensor_proto_name(message), &v));
    return v ? read_constant(r, message, sparse, v) : BAD_MODEL("an initializer has no name");
}

static linnet_status *read_inputs(reader *r, scope *s, span body) {
    linnet_info *info = r->file->info;
    linnet_port **ports =
        REGION_NEW(r->file->info_memory, linnet_port *, wire_count(body, BYTES_TAG(GRAPH_INPUT)));
    NEED(info->inputs = (const linnet_port *const *)ports);
    for (field f; wire_find(&body, BYTES_TAG(GRAPH_INPUT), &f);) {
        value *v;
        TRY(scope_value(r, s, port_name(f.bytes), &v));
        if (!v)
            return BAD_MODEL("an input of the graph has no name");
        /* Older exporters list every weight among the inputs. */
        if (v->t.known)
            continue;
        TRY(check_undefined(v));
        TRY(read_port(r, f.bytes, &ports[info->input_count]));
        v->t.type = ports[info->input_count++]->type;
        NEED(graph_add_input(r->g, v));
    }
    return NULL;
}

static linnet_status *read_outputs(reader *r, scope *s, span body) {
    linnet_info *info = r->file->info;
    size_t count = wire_count(body, BYTES_TAG(GRAPH_OUTPUT));
    if (!count)
        return BAD_MODEL("the graph has no outputs");
    linnet_port **ports = REGION_NEW(r->file->info_memory, linnet_port *, count);
    NEED(info->outputs = (const linnet_port *const *)ports);
    NEED(r->g->results = graph_new_node(r->g, count, 0));
    for (field f; wire_find(&body, BYTES_TAG(GRAPH_OUTPUT), &f); info->output_count++) {
        value *v;
        TRY(scope_value(r, s, port_name(f.bytes), &v));
        if (!v)
            return BAD_MODEL("an output of the graph has no name");
        TRY(read_port(r, f.bytes, &ports[info->output_count]));
        node_set_input(r->g->results, info->output_count, v);
    }
    return NULL;
}

static linnet_status *read_graph(reader *r, scope *s, span body) {
    TRY(wire_check(body));
    span rest = body;
    for (field f; wire_next(&rest, &f);)
        if (f.tag == BYTES_TAG(GRAPH_INITIALIZER) || f.tag == BYTES_TAG(GRAPH_SPARSE_INITIALIZER))
            TRY(read_initializer(r, s, f.bytes, f.tag != BYTES_TAG(GRAPH_INITIALIZER)));
    TRY(read_inputs(r, s, body));
    rest = body;
    for (field f; wire_find(&rest, BYTES_TAG(GRAPH_NODE), &f);)
        TRY(read_node(r, s, f.bytes));
    TRY(read_outputs(r, s, body));
    return graph_sort(r->g);
}

/* Unlike a name, this text is only shown, so a NUL byte may end it. */
static const char *loose_text(reader *r, span message, uint32_t number) {
    span text = wire_get(message, BYTES_TAG(number)).bytes;
    return region_string(r->file->info_memory, (const char *)text.at, text.size);
}

static linnet_status *read_header(reader *r, span model) {
    linnet_info *info = r->file->info;
    const int *opset = map_get(&r->opsets, "", 0);
    info->opset = opset ? *opset : 0;
    info->ir_version = wire_get(model, NUMBER_TAG(MODEL_IR_VERSION)).number;
    NEED(info->producer = loose_text(r, model, MODEL_PRODUCER));
    NEED(info->producer_version = loose_text(r, model, MODEL_PRODUCER_VERSION));
    linnet_property *p = REGION_NEW(r->file->info_memory, linnet_property,
                                    wire_count(model, BYTES_TAG(MODEL_PROPERTY)));
    NEED(info->properties = p);
    for (field f; wire_find(&model, BYTES_TAG(MODEL_PROPERTY), &f); p++, info->property_count++) {
        NEED(p->key = loose_text(r, f.bytes, PROPERTY_KEY));
        NEED(p->value = loose_text(r, f.bytes, PROPERTY_VALUE));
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

static linnet_status *read_parts(reader *r, scope *s, span model) {
    TRY(check_outline(model));
    NEED(r->g = r->file->g = graph_create());
    TRY(read_opsets(r, model, MODEL_OPSET, &r->opsets));
    TRY(read_header(r, model));
    span rest = model;
    for (field f; wire_find(&rest, BYTES_TAG(MODEL_FUNCTION), &f);)
        TRY(index_function(r, f.bytes));
    return read_graph(r, s, wire_get(model, BYTES_TAG(MODEL_GRAPH)).bytes);
}

linnet_status *read_model(tensor_source *source, span bytes, model_file *file) {
    reader r = {.source = source, .file = file};
    scope s = {0};
    linnet_status *status = read_parts(&r, &s, bytes);
    map_free(&s.values);
    map_free(&r.opsets);
    free_functions(&r);
    region_free(&r.scratch);
    return status;
}
