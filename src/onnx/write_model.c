#include "onnx/write_model.h"

#include <string.h>

enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_DOMAIN = 4 };
enum { MODEL_VERSION = 5, MODEL_DESCRIPTION = 6, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { MODEL_PROPERTY = 14, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_DESCRIPTION = 10 };
enum { GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_VALUE_INFO = 13 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { NODE_DOMAIN = 7, ATTRIBUTE_BODY = 6 };

/* Before this version, initializers had to be inputs too. */
enum { OLDEST_IR = 4, DEFAULT_OPSET = 17 };

typedef struct {
    const char *domain;
    int version;
} opset;

typedef struct {
    const model_to_write *model;
    wire_writer *out;
    region memory;
    map written; /* the names of constants and outputs */
    opset *opsets;
    size_t opset_count, body_count;
    strbuf prefix; /* that no name in the main graph starts with */
} writer;

/* A graph that is being written. The main one has no `outer`. */
typedef struct scope {
    const struct scope *outer;
    const node *owner;
    const attribute *attribute;
    size_t number;
} scope;

/* Out of memory gives "", and is recorded in the wire writer. */
static const char *generate_name(writer *w, const scope *s, const char *kind, size_t index) {
    const char *name =
        region_format(&w->memory, "%s%zu/%s%zu", w->prefix.text, s->number, kind, index);
    w->out->out_of_memory |= !name;
    return name ? name : "";
}

static const char *name_of(writer *w, const scope *s, const value *v);

/* Another domain's operator may know its subgraph's inputs and outputs by name. One that would hide
 * an outer value that the subgraph reads is renamed all the same. */
static bool keeps_name(writer *w, const scope *s, const value *v) {
    const graph *body = s->attribute->body;
    bool keeps = *s->owner->domain && v->is_input;
    for (size_t i = 0; *s->owner->domain && v->producer && i < body->results->input_count; i++)
        keeps |= body->results->inputs[i] == v;
    for (size_t i = graph_own_inputs(body); keeps && i < body->input_count; i++)
        keeps = strcmp(name_of(w, s, body->inputs[i]), v->name) != 0;
    return keeps;
}

/* ONNX lets no subgraph repeat an outer name, so their values get new ones. */
static const char *name_of(writer *w, const scope *s, const value *v) {
    if (!v || !s->outer)
        return v ? v->name : "";
    const graph *body = s->attribute->body;
    for (size_t own = graph_own_inputs(body), i = own; v->is_input && i < body->input_count; i++)
        if (body->inputs[i] == v)
            return name_of(w, s->outer, s->owner->inputs[s->attribute->first_captured + i - own]);
    return keeps_name(w, s, v) ? v->name : generate_name(w, s, "", v->id);
}

static bool is_first_time(writer *w, const char *name) {
    if (map_get(&w->written, name, strlen(name)))
        return false;
    w->out->out_of_memory |= !map_put(&w->written, name, strlen(name), w);
    return true;
}

static linnet_status *write_constant(writer *w, const scope *s, const value *v) {
    const char *name = v && v->t.known ? name_of(w, s, v) : NULL;
    if (!name || !is_first_time(w, name))
        return NULL;
    const linnet_save_options *options = w->model->options;
    linnet_external_place place = {0};
    if (options->place && v->t.type != LINNET_STRING)
        TRY(options->place(options->context, name, &(linnet_tensor){v->t, .name = name}, &place));
    put_tensor(w->out, GRAPH_INITIALIZER, name, &v->t, place);
    return NULL;
}

static void write_inferred_port(writer *w, uint32_t number, const char *name, const value *v) {
    int rank = type_in(v->t.type, TYPES_CONTAINER) ? UNKNOWN_RANK : v->t.rank;
    put_port(w->out, number, &(linnet_port){name, v->t.type, rank, v->t.dims});
}

static linnet_status *note_opset(writer *w, const char *domain, int version) {
    for (size_t i = 0; i < w->opset_count; i++)
        if (strcmp(w->opsets[i].domain, domain) == 0)
            return w->opsets[i].version == version
                       ? NULL
                       : UNSUPPORTED(
                             "it is of opset %d, and the model of %d; a file can hold only one",
                             version, w->opsets[i].version);
    NEED(region_grow(&w->memory, &w->opsets, w->opset_count, sizeof(opset)));
    w->opsets[w->opset_count++] = (opset){domain, version};
    return NULL;
}

static void write_names(writer *w, const scope *s, uint32_t number, value *const *values,
                        size_t count) {
    while (count && !values[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        put_text(w->out, number, name_of(w, s, values[i]));
}

static linnet_status *write_body(writer *w, const scope *s);

static linnet_status *write_node(writer *w, const scope *s, const node *n) {
    TRY(note_opset(w, n->domain, n->opset));
    for (size_t i = 0; i < n->input_count; i++)
        TRY(write_constant(w, s, n->inputs[i]));
    size_t opened = open_message(w->out, GRAPH_NODE);
    write_names(w, s, NODE_INPUT, n->inputs, node_own_inputs(n));
    write_names(w, s, NODE_OUTPUT, n->outputs, n->output_count);
    put_text(w->out, NODE_NAME, s->outer ? "" : n->name);
    put_text(w->out, NODE_OP_TYPE, n->op_type);
    put_text(w->out, NODE_DOMAIN, n->domain);
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        size_t inner = open_message(w->out, NODE_ATTRIBUTE);
        TRY(put_attribute_fields(w->out, a));
        if (a->body)
            TRY(write_body(w, &(scope){s, n, a, w->body_count++}));
        close_message(w->out, inner);
    }
    close_message(w->out, opened);
    /* Other runtimes may have no shape rule for another domain's operator, so its outputs are
     * declared. */
    for (size_t i = 0; *n->domain && i < n->output_count; i++)
        if (n->outputs[i] && *name_of(w, s, n->outputs[i]))
            write_inferred_port(w, GRAPH_VALUE_INFO, name_of(w, s, n->outputs[i]), n->outputs[i]);
    return NULL;
}

/* Makes `v` available under `name` too. */
static linnet_status *write_alias(writer *w, const scope *s, const value *v, const char *name) {
    TRY(write_constant(w, s, v));
    const char *own = name_of(w, s, v);
    if (strcmp(own, name) == 0 || !is_first_time(w, name))
        return NULL;
    size_t opened = open_message(w->out, GRAPH_NODE);
    put_text(w->out, NODE_INPUT, own);
    put_text(w->out, NODE_OUTPUT, name);
    put_text(w->out, NODE_OP_TYPE, "Identity");
    close_message(w->out, opened);
    return NULL;
}

static linnet_status *write_body(writer *w, const scope *s) {
    const graph *body = s->attribute->body;
    size_t opened = open_message(w->out, ATTRIBUTE_BODY);
    put_text(w->out, GRAPH_NAME, s->attribute->name);
    for (size_t i = 0; i < graph_own_inputs(body); i++)
        write_inferred_port(w, GRAPH_INPUT, name_of(w, s, body->inputs[i]), body->inputs[i]);
    FOR_EACH_NODE (n, body)
        TRY(node_failure(n, write_node(w, s, n)));
    for (size_t i = 0; i < body->results->input_count; i++) {
        const value *v = body->results->inputs[i];
        const char *name = name_of(w, s, v);
        if (!v->producer || !is_first_time(w, generate_name(w, s, "", v->id)))
            TRY(write_alias(w, s, v, name = generate_name(w, s, "result", i)));
        const tensor *declared =
            body->declared_results ? &body->declared_results[i] : &(tensor){.rank = UNKNOWN_RANK};
        put_port(w->out, GRAPH_OUTPUT,
                 &(linnet_port){name, v->t.type, declared->rank, declared->dims});
    }
    close_message(w->out, opened);
    return NULL;
}

/* The session may have fixed axes that the file left free. */
static void write_port(writer *w, uint32_t number, const linnet_port *declared, const value *v) {
    linnet_port port = *declared;
    int64_t dims[MAX_RANK];
    if (port.rank == v->t.rank && !type_in(port.type, TYPES_CONTAINER)) {
        for (int axis = 0; axis < port.rank; axis++)
            dims[axis] = v->t.dims[axis] >= 0 ? v->t.dims[axis] : port.dims[axis];
        port.dims = dims;
    }
    put_port(w->out, number, &port);
}

static linnet_status *write_main_graph(writer *w) {
    const linnet_info *info = w->model->info;
    const graph_part *g = &w->model->graph;
    const scope s = {0};
    size_t opened = open_message(w->out, MODEL_GRAPH);
    put_text(w->out, GRAPH_NAME, *info->graph_name ? info->graph_name : "main");
    put_text(w->out, GRAPH_DESCRIPTION, info->graph_description);
    for (size_t i = 0; i < g->input_count; i++)
        write_port(w, GRAPH_INPUT, info->inputs[i], g->inputs[i]);
    for (size_t i = 0; i < g->node_count; i++)
        TRY(node_failure(g->nodes[i], write_node(w, &s, g->nodes[i])));
    for (size_t i = 0; i < g->output_count; i++) {
        TRY(write_alias(w, &s, g->outputs[i], info->outputs[i]->name));
        write_port(w, GRAPH_OUTPUT, info->outputs[i], g->outputs[i]);
    }
    close_message(w->out, opened);
    return NULL;
}

static bool has_key(const linnet_property *properties, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(properties[i].key, key) == 0)
            return true;
    return false;
}

static void write_header(const model_to_write *model, wire_writer *out) {
    const linnet_info *info = model->info;
    const linnet_property *more = model->more_properties;
    put_number(out, MODEL_IR_VERSION, max_int(info->ir_version, OLDEST_IR));
    put_text(out, MODEL_PRODUCER, info->producer);
    put_text(out, MODEL_PRODUCER_VERSION, info->producer_version);
    put_text(out, MODEL_DOMAIN, info->domain);
    put_number(out, MODEL_VERSION, info->model_version);
    put_text(out, MODEL_DESCRIPTION, info->description);
    for (size_t i = 0; i < info->property_count; i++)
        if (!has_key(more, model->more_property_count, info->properties[i].key))
            put_property(out, MODEL_PROPERTY, info->properties[i].key, info->properties[i].value);
    for (size_t i = 0; i < model->more_property_count; i++)
        if (!has_key(more, i, more[i].key))
            put_property(out, MODEL_PROPERTY, more[i].key, more[i].value);
}

static void choose_prefix(writer *w) {
    const graph *g = w->model->graph.whole;
    strbuf_printf(&w->prefix, "body");
    for (size_t i = 0; i < g->value_count; i++)
        while (w->prefix.length < 100 &&
               strncmp(g->values[i]->name, w->prefix.text, w->prefix.length) == 0)
            strbuf_printf(&w->prefix, "_");
}

static linnet_status *write_all(writer *w) {
    const linnet_info *info = w->model->info;
    choose_prefix(w);
    write_header(w->model, w->out);
    TRY(note_opset(w, "", info->opset ? (int)info->opset : DEFAULT_OPSET));
    TRY(write_main_graph(w));
    for (size_t i = 0; i < w->opset_count; i++) {
        size_t opened = open_message(w->out, MODEL_OPSET);
        put_text(w->out, OPSET_DOMAIN, w->opsets[i].domain);
        put_number(w->out, OPSET_VERSION, w->opsets[i].version);
        close_message(w->out, opened);
    }
    NEED(!w->out->out_of_memory);
    return w->out->size > INT32_MAX
               ? UNSUPPORTED("the model would be over 2 GiB; keep its data in files of their own")
               : NULL;
}

linnet_status *write_model(const model_to_write *model, wire_writer *out) {
    writer w = {model, out};
    linnet_status *status = write_all(&w);
    map_free(&w.written);
    region_free(&w.memory);
    return status;
}
