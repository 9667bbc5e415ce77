/* Writes what the model editor built as ONNX, so that the one reader checks and loads it. */
#include "onnx/read_ort.h"
#include "onnx/write_fields.h"
#include "ops/op.h"
#include "plugin/editor.h"
#include "plugin/graph.h"

#include <string.h>

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { NODE_DOMAIN = 7 };

/* An initializer of this size is worth keeping out of the bytes. */
enum { LARGE_INITIALIZER = 4096 };

bool editor_has_operator(const char *domain, const char *op_type, int opset) {
    return op_find(domain, op_type, opset) != NULL;
}

/* Models and graphs have only these two kinds of field. */
static void copy_field(wire_writer *w, const field *f) {
    uint32_t number = f->tag >> 3;
    if (f->tag == BYTES_TAG(number))
        put_bytes(w, number, f->bytes.at, f->bytes.size);
    else if (f->tag == NUMBER_TAG(number))
        put_number(w, number, f->number);
}

static void write_ports(wire_writer *w, uint32_t number, const value_list *ports) {
    for (size_t i = 0; i < ports->count; i++) {
        linnet_port port = port_of_shape(&ports->at[i]->type.shape);
        port.name = ports->at[i]->name;
        port.type = ports->at[i]->type.type;
        put_port(w, number, &port);
    }
}

static void write_names(wire_writer *w, uint32_t number, const linnet_value *const *values,
                        size_t count) {
    for (size_t i = 0; i < count; i++)
        put_text(w, number, values[i] ? values[i]->name : "");
}

/* CreateOpAttr makes no tensors, so ONNX Runtime reads a Constant's attribute by its kind alone. */
static const char *constant_attribute_name(attribute_kind kind) {
    static const char *const NAMES[] = {
        [ATTRIBUTE_FLOAT] = "value_float",   [ATTRIBUTE_FLOATS] = "value_floats",
        [ATTRIBUTE_INT] = "value_int",       [ATTRIBUTE_INTS] = "value_ints",
        [ATTRIBUTE_STRING] = "value_string", [ATTRIBUTE_STRINGS] = "value_strings"};
    return NAMES[kind];
}

static OrtStatus *write_node(wire_writer *w, const OrtNode *n) {
    const linnet_node *given = n->source;
    bool is_constant = !*n->domain && strcmp(n->op_type, "Constant") == 0;
    size_t opened = open_message(w, GRAPH_NODE);
    write_names(w, NODE_INPUT, given->inputs, given->input_count);
    write_names(w, NODE_OUTPUT, given->outputs, given->output_count);
    put_text(w, NODE_NAME, n->name);
    put_text(w, NODE_OP_TYPE, n->op_type);
    put_text(w, NODE_DOMAIN, n->domain);
    for (size_t i = 0; i < given->attribute_count; i++) {
        const linnet_attribute *a = given->attributes[i];
        attribute_kind kind = (attribute_kind)a->kind;
        size_t inner = open_message(w, NODE_ATTRIBUTE);
        ORT_TRY(from_engine(put_attribute_fields(
            w, &(attribute){is_constant ? constant_attribute_name(kind) : a->name, kind, a->type,
                            a->count, (void *)a->items})));
        close_message(w, inner);
    }
    close_message(w, opened);
    return NULL;
}

/* Elements in the caller's memory may be freed after this call, unless it said otherwise. */
static bool stays_outside(const OrtValueInfo *v) {
    const OrtValue *given = v->elements;
    return given->tensor && given->type != LINNET_STRING &&
           (v->is_borrowed || (!given->is_external && given->size >= LARGE_INITIALIZER));
}

static OrtStatus *write_initializer(wire_writer *w, const OrtValueInfo *v,
                                    OrtSessionOptions *options) {
    const OrtValue *given = v->elements;
    tensor t;
    ORT_TRY(from_engine(tensor_describe(&t, given->type, given->dims, given->rank)));
    t.data = given->data;
    if (!stays_outside(v)) {
        put_tensor(w, GRAPH_INITIALIZER, v->name, &t, (linnet_external_place){0});
        return NULL;
    }
    /* The addition replaces the tensor, so no file is looked for. */
    put_tensor(w, GRAPH_INITIALIZER, v->name, &t, (linnet_external_place){"memory"});
    addition replacement = {.kind = v->is_borrowed ? ADDED_CONSTANT : ADDED_EXTERNAL};
    ORT_TRY(value_share(given, &replacement.value));
    return options_add(options, &replacement, v->name);
}

static OrtStatus *write_graph(wire_writer *w, span base, const OrtGraph *g,
                              OrtSessionOptions *options) {
    size_t opened = open_message(w, MODEL_GRAPH);
    for (field f; wire_next(&base, &f);)
        if (!(f.tag == BYTES_TAG(GRAPH_INPUT) && g->inputs.count) &&
            !(f.tag == BYTES_TAG(GRAPH_OUTPUT) && g->outputs.count))
            copy_field(w, &f);
    write_ports(w, GRAPH_INPUT, &g->inputs);
    write_ports(w, GRAPH_OUTPUT, &g->outputs);
    for (size_t i = 0; i < g->constants.count; i++)
        ORT_TRY(write_initializer(w, g->constants.at[i], options));
    for (size_t i = 0; i < g->node_count; i++)
        ORT_TRY(write_node(w, &g->nodes[i]));
    close_message(w, opened);
    return NULL;
}

OrtStatus *editor_write(span base, const OrtGraph *g, const opset_list *opsets,
                        OrtSessionOptions *options, wire_writer *out) {
    if (is_ort_format(base))
        return fail(ORT_NOT_IMPLEMENTED, "a model in the .ort format cannot be edited");
    field body = wire_get(base, BYTES_TAG(MODEL_GRAPH));
    if (!base.size)
        put_number(out, MODEL_IR_VERSION, EDITOR_IR_VERSION);
    for (field f; wire_next(&base, &f);)
        if (f.tag != body.tag)
            copy_field(out, &f);
    for (size_t i = 0; i < opsets->count; i++) {
        size_t opened = open_message(out, MODEL_OPSET);
        put_text(out, OPSET_DOMAIN, opsets->at[i].domain);
        put_number(out, OPSET_VERSION, opsets->at[i].version);
        close_message(out, opened);
    }
    ORT_TRY(write_graph(out, body.bytes, g, options));
    return out->out_of_memory ? no_memory() : NULL;
}
