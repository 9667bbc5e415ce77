/* A .ort file is translated to a ModelProto, which the one reader of models then checks and reads.
 * Tensors' elements are not copied: they become external data that lies in the original.
 *
 * The file's edges, kernel types and saved rewrites are hints for ONNX Runtime, and are not read.
 */
#include "onnx/read_ort.h"

#include "base/call_scope.h"
#include "base/flatbuffer.h"
#include "base/utf8.h"
#include "onnx/reader.h"
#include "onnx/write_fields.h"

#include <stdlib.h>

/* Versions differ in what they add, and in the hints. */
enum { NEWEST_VERSION = 6 };

/* The slots of the file's tables. */
enum { ORT_SESSION_VERSION, ORT_SESSION_MODEL };
enum { ORT_MODEL_IR_VERSION, ORT_MODEL_OPSETS, ORT_MODEL_PRODUCER, ORT_MODEL_PRODUCER_VERSION };
enum { ORT_MODEL_DOMAIN = 4, ORT_MODEL_VERSION, ORT_MODEL_DESCRIPTION, ORT_MODEL_GRAPH };
enum { ORT_MODEL_GRAPH_DESCRIPTION = 8, ORT_MODEL_PROPERTIES };
enum { ORT_PAIR_KEY, ORT_PAIR_VALUE }; /* an opset, or a property */
enum { ORT_GRAPH_INITIALIZERS, ORT_GRAPH_VALUES, ORT_GRAPH_NODES };
enum { ORT_GRAPH_INPUTS = 5, ORT_GRAPH_OUTPUTS, ORT_GRAPH_SPARSE_INITIALIZERS };
enum { ORT_NAME }; /* of a node, an attribute, a tensor or a value */
enum { ORT_NODE_DOMAIN = 2, ORT_NODE_OP_TYPE = 5 };
enum { ORT_NODE_INPUTS = 8, ORT_NODE_OUTPUTS, ORT_NODE_ATTRIBUTES };
enum { ORT_FIELD_KIND = 2, ORT_FIELD_FLOAT, ORT_FIELD_INT, ORT_FIELD_STRING, ORT_FIELD_TENSOR };
enum { ORT_FIELD_GRAPH = 7, ORT_FIELD_FLOATS, ORT_FIELD_INTS, ORT_FIELD_STRINGS };
enum { ORT_TENSOR_DIMS = 2, ORT_TENSOR_TYPE, ORT_TENSOR_RAW, ORT_TENSOR_STRINGS };
enum { ORT_TENSOR_EXTERNAL_OFFSET = 6 };
enum { ORT_SPARSE_VALUES, ORT_SPARSE_INDICES, ORT_SPARSE_DIMS };
enum { ORT_VALUE_TYPE = 2, ORT_TYPE_KIND = 1, ORT_TYPE_VALUE = 2 };
enum { ORT_ELEMENT, ORT_SHAPE }; /* of a tensor's type */
enum { ORT_SEQUENCE_ITEM = 0, ORT_MAP_KEY = 0, ORT_MAP_VALUE = 1 };
enum { ORT_SHAPE_DIMS = 0, ORT_DIM_VALUE = 0, ORT_DIM_DENOTATION = 1 };
enum { ORT_DIM_KIND, ORT_DIM_SIZE, ORT_DIM_NAME };

/* Its enumerations. Those of attributes and element types have ONNX's numbers. */
enum { ORT_IS_TENSOR = 1, ORT_IS_SEQUENCE, ORT_IS_MAP };
enum { ORT_IS_SIZE = 1, ORT_IS_NAME };

/* ONNX's fields. */
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER, MODEL_PRODUCER_VERSION, MODEL_DOMAIN, MODEL_VERSION };
enum { MODEL_DESCRIPTION = 6, MODEL_GRAPH, MODEL_OPSET, MODEL_PROPERTY = 14 };
enum { PAIR_KEY = 1, PAIR_VALUE };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_DESCRIPTION = 10, GRAPH_INPUT, GRAPH_OUTPUT };
enum { GRAPH_VALUE_INFO = 13, GRAPH_SPARSE_INITIALIZER = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP_TYPE, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum { FIELD_NAME = 1, FIELD_FLOAT, FIELD_INT, FIELD_STRING, FIELD_TENSOR, FIELD_GRAPH };
enum { FIELD_FLOATS = 7, FIELD_INTS, FIELD_STRINGS, FIELD_KIND = 20 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE, TENSOR_STRINGS = 6, TENSOR_NAME = 8 };
enum { SPARSE_VALUES = 1, SPARSE_INDICES, SPARSE_DIMS };
enum { PORT_NAME = 1, PORT_TYPE, TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP, TYPE_OPAQUE = 7 };
enum { TYPE_ELEMENT = 1, TYPE_SHAPE, SEQUENCE_ITEM = 1, MAP_KEY = 1, MAP_VALUE };
enum { SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME, DIM_DENOTATION };

/* Deeper than any type that a graph can hold. */
enum { MAX_TYPE_DEPTH = 8 };

typedef struct {
    flat_file file;
    wire_writer out;
    int depth; /* of subgraphs */
} translator;

static void put_span(translator *t, uint32_t number, span text) {
    if (text.at)
        put_bytes(&t->out, number, text.at, text.size);
}

/* Strings that are data, or are only displayed, may hold any bytes. */
static linnet_status *put_name(translator *t, uint32_t number, span name) {
    size_t valid = utf8_valid_size((text_view){(const char *)name.at, name.size});
    if (valid < name.size)
        return BAD_MODEL("the name that starts '%.*s' is not valid UTF-8",
                         SPAN_ARGS(((span){name.at, valid})));
    put_span(t, number, name);
    return NULL;
}

static linnet_status *put_names(translator *t, uint32_t number, flat_list names) {
    for (size_t i = 0; flat_has(names, i); i++)
        TRY(put_name(t, number, flat_string_at(names, i)));
    return NULL;
}

static void put_strings(translator *t, uint32_t number, flat_list strings) {
    for (size_t i = 0; flat_has(strings, i); i++)
        put_span(t, number, flat_string_at(strings, i));
}

static void put_integers(translator *t, uint32_t number, flat_table from, unsigned slot) {
    int64_t item;
    span items = flat_scalars(from, slot, sizeof item);
    for (size_t at = 0; at < items.size; at += sizeof item) {
        memcpy(&item, items.at + at, sizeof item);
        put_number(&t->out, number, item);
    }
}

/* Writes the fields of one message. */
typedef linnet_status *translation(translator *t, flat_table from);

static linnet_status *put_message(translator *t, uint32_t number, translation *translate,
                                  flat_table from) {
    if (!from.at)
        return NULL;
    size_t opened = open_message(&t->out, number);
    TRY(translate(t, from));
    close_message(&t->out, opened);
    NEED(!t->out.out_of_memory);
    return NULL;
}

static linnet_status *put_messages(translator *t, uint32_t number, translation *translate,
                                   flat_list from) {
    for (size_t i = 0; flat_has(from, i); i++)
        TRY(put_message(t, number, translate, flat_table_at(from, i)));
    return NULL;
}

/* ---- Tensors and types ---- */

static linnet_status *translate_tensor(translator *t, flat_table from) {
    span name = flat_string(from, ORT_NAME), raw = flat_scalars(from, ORT_TENSOR_RAW, 1);
    TRY(put_name(t, TENSOR_NAME, name));
    if (!raw.at && flat_integer(from, ORT_TENSOR_EXTERNAL_OFFSET, 8, -1) >= 0)
        return BAD_MODEL("tensor '%.*s' has external data, which only a checkpoint may have",
                         SPAN_ARGS(name));
    put_integers(t, TENSOR_DIMS, from, ORT_TENSOR_DIMS);
    put_number(&t->out, TENSOR_TYPE, flat_integer(from, ORT_TENSOR_TYPE, 4, 0));
    put_strings(t, TENSOR_STRINGS, flat_list_of(from, ORT_TENSOR_STRINGS));
    if (raw.size)
        put_place(&t->out, (linnet_external_place){"", (uint64_t)(raw.at - t->file.bytes.at)},
                  raw.size);
    return NULL;
}

static linnet_status *translate_sparse_tensor(translator *t, flat_table from) {
    put_integers(t, SPARSE_DIMS, from, ORT_SPARSE_DIMS);
    TRY(put_message(t, SPARSE_VALUES, translate_tensor, flat_child(from, ORT_SPARSE_VALUES)));
    return put_message(t, SPARSE_INDICES, translate_tensor, flat_child(from, ORT_SPARSE_INDICES));
}

static linnet_status *translate_dim(translator *t, flat_table from) {
    flat_table size = flat_child(from, ORT_DIM_VALUE);
    int64_t kind = flat_integer(size, ORT_DIM_KIND, 1, 0);
    put_span(t, DIM_DENOTATION, flat_string(from, ORT_DIM_DENOTATION));
    if (kind == ORT_IS_SIZE)
        put_number(&t->out, DIM_SIZE, flat_integer(size, ORT_DIM_SIZE, 8, 0));
    return kind == ORT_IS_NAME ? put_name(t, DIM_NAME, flat_string(size, ORT_DIM_NAME)) : NULL;
}

static linnet_status *translate_shape(translator *t, flat_table from) {
    return put_messages(t, SHAPE_DIM, translate_dim, flat_list_of(from, ORT_SHAPE_DIMS));
}

static linnet_status *translate_tensor_type(translator *t, flat_table from) {
    put_number(&t->out, TYPE_ELEMENT, flat_integer(from, ORT_ELEMENT, 4, 0));
    return put_message(t, TYPE_SHAPE, translate_shape, flat_child(from, ORT_SHAPE));
}

static linnet_status *put_type(translator *t, uint32_t number, flat_table from, int depth) {
    if (!from.at)
        return NULL;
    flat_table type = flat_child(from, ORT_TYPE_VALUE);
    int64_t kind = depth < MAX_TYPE_DEPTH ? flat_integer(from, ORT_TYPE_KIND, 1, 0) : 0;
    size_t outer = open_message(&t->out, number), inner;
    if (kind == ORT_IS_TENSOR) {
        inner = open_message(&t->out, TYPE_TENSOR);
        TRY(translate_tensor_type(t, type));
    } else if (kind == ORT_IS_SEQUENCE) {
        inner = open_message(&t->out, TYPE_SEQUENCE);
        TRY(put_type(t, SEQUENCE_ITEM, flat_child(type, ORT_SEQUENCE_ITEM), depth + 1));
    } else if (kind == ORT_IS_MAP) {
        inner = open_message(&t->out, TYPE_MAP);
        put_number(&t->out, MAP_KEY, flat_integer(type, ORT_MAP_KEY, 4, 0));
        TRY(put_type(t, MAP_VALUE, flat_child(type, ORT_MAP_VALUE), depth + 1));
    } else {
        inner = open_message(&t->out, TYPE_OPAQUE);
    }
    close_message(&t->out, inner);
    close_message(&t->out, outer);
    return NULL;
}

static linnet_status *translate_value(translator *t, flat_table from) {
    TRY(put_name(t, PORT_NAME, flat_string(from, ORT_NAME)));
    return put_type(t, PORT_TYPE, flat_child(from, ORT_VALUE_TYPE), 0);
}

/* ---- Graphs ---- */

static translation translate_graph;

/* Only the field of its kind is read. */
static linnet_status *translate_attribute(translator *t, flat_table from) {
    int64_t kind = flat_integer(from, ORT_FIELD_KIND, 4, 0);
    TRY(put_name(t, FIELD_NAME, flat_string(from, ORT_NAME)));
    put_number(&t->out, FIELD_KIND, kind);
    if (kind == ATTRIBUTE_FLOAT)
        put_float(&t->out, FIELD_FLOAT, flat_float(from, ORT_FIELD_FLOAT));
    else if (kind == ATTRIBUTE_INT)
        put_number(&t->out, FIELD_INT, flat_integer(from, ORT_FIELD_INT, 8, 0));
    else if (kind == ATTRIBUTE_STRING)
        put_span(t, FIELD_STRING, flat_string(from, ORT_FIELD_STRING));
    else if (kind == ATTRIBUTE_FLOATS)
        put_span(t, FIELD_FLOATS, flat_scalars(from, ORT_FIELD_FLOATS, sizeof(float)));
    else if (kind == ATTRIBUTE_INTS)
        put_integers(t, FIELD_INTS, from, ORT_FIELD_INTS);
    else if (kind == ATTRIBUTE_STRINGS)
        put_strings(t, FIELD_STRINGS, flat_list_of(from, ORT_FIELD_STRINGS));
    else if (kind == ATTRIBUTE_TENSOR)
        return put_message(t, FIELD_TENSOR, translate_tensor, flat_child(from, ORT_FIELD_TENSOR));
    else if (kind == ATTRIBUTE_GRAPH)
        return put_message(t, FIELD_GRAPH, translate_graph, flat_child(from, ORT_FIELD_GRAPH));
    return NULL;
}

static linnet_status *translate_node(translator *t, flat_table from) {
    TRY(put_name(t, NODE_NAME, flat_string(from, ORT_NAME)));
    TRY(put_name(t, NODE_DOMAIN, flat_string(from, ORT_NODE_DOMAIN)));
    TRY(put_name(t, NODE_OP_TYPE, flat_string(from, ORT_NODE_OP_TYPE)));
    TRY(put_names(t, NODE_INPUT, flat_list_of(from, ORT_NODE_INPUTS)));
    TRY(put_names(t, NODE_OUTPUT, flat_list_of(from, ORT_NODE_OUTPUTS)));
    return put_messages(t, NODE_ATTRIBUTE, translate_attribute,
                        flat_list_of(from, ORT_NODE_ATTRIBUTES));
}

/* The file gives every value's type in one list, and only names its ports. */
typedef struct {
    flat_table *tables;
    map by_name;
} value_index;

static linnet_status *put_ports(translator *t, uint32_t number, flat_list names,
                                const value_index *index) {
    for (size_t i = 0; flat_has(names, i); i++) {
        span name = flat_string_at(names, i);
        const flat_table *v = map_get(&index->by_name, name.at, name.size);
        if (!v)
            return BAD_MODEL("the input or output '%.*s' is not among the graph's values",
                             SPAN_ARGS(name));
        TRY(put_message(t, number, translate_value, *v));
    }
    return NULL;
}

static linnet_status *put_values(translator *t, flat_table from, value_index *index) {
    flat_list values = flat_list_of(from, ORT_GRAPH_VALUES);
    NEED(index->tables = calloc(values.count + 1, sizeof(flat_table)));
    for (size_t i = 0; flat_has(values, i); i++) {
        flat_table *v = &index->tables[i];
        span name = flat_string(*v = flat_table_at(values, i), ORT_NAME);
        if (!name.size)
            continue;
        NEED(map_put(&index->by_name, name.at, name.size, v));
        TRY(put_message(t, GRAPH_VALUE_INFO, translate_value, *v));
    }
    TRY(put_ports(t, GRAPH_INPUT, flat_list_of(from, ORT_GRAPH_INPUTS), index));
    return put_ports(t, GRAPH_OUTPUT, flat_list_of(from, ORT_GRAPH_OUTPUTS), index);
}

static linnet_status *translate_graph(translator *t, flat_table from) {
    TRY(check_nesting(t->depth++));
    TRY(put_messages(t, GRAPH_INITIALIZER, translate_tensor,
                     flat_list_of(from, ORT_GRAPH_INITIALIZERS)));
    TRY(put_messages(t, GRAPH_SPARSE_INITIALIZER, translate_sparse_tensor,
                     flat_list_of(from, ORT_GRAPH_SPARSE_INITIALIZERS)));
    TRY(put_messages(t, GRAPH_NODE, translate_node, flat_list_of(from, ORT_GRAPH_NODES)));
    t->depth--;
    value_index index = {0};
    linnet_status *status = put_values(t, from, &index);
    free(index.tables);
    map_free(&index.by_name);
    return status;
}

/* ---- The model ---- */

static linnet_status *translate_opset(translator *t, flat_table from) {
    put_number(&t->out, PAIR_VALUE, flat_integer(from, ORT_PAIR_VALUE, 8, 0));
    return put_name(t, PAIR_KEY, flat_string(from, ORT_PAIR_KEY));
}

static linnet_status *translate_property(translator *t, flat_table from) {
    put_span(t, PAIR_KEY, flat_string(from, ORT_PAIR_KEY));
    put_span(t, PAIR_VALUE, flat_string(from, ORT_PAIR_VALUE));
    return NULL;
}

static linnet_status *translate_main_graph(translator *t, flat_table model) {
    flat_table body = flat_child(model, ORT_MODEL_GRAPH);
    put_span(t, GRAPH_DESCRIPTION, flat_string(model, ORT_MODEL_GRAPH_DESCRIPTION));
    return body.at ? translate_graph(t, body) : BAD_MODEL("the model has no graph");
}

static linnet_status *check_version(span text) {
    if (text.size == 1 && *text.at >= '1' && *text.at <= '0' + NEWEST_VERSION)
        return NULL;
    return text.size ? UNSUPPORTED("it is in version '%.*s' of the .ort format, and only versions "
                                   "1 to %d are supported",
                                   SPAN_ARGS(text), NEWEST_VERSION)
                     : status_new(LINNET_INVALID_FILE, "the .ort file has no version");
}

static linnet_status *translate_session(translator *t, flat_table from) {
    TRY(check_version(flat_string(from, ORT_SESSION_VERSION)));
    flat_table model = flat_child(from, ORT_SESSION_MODEL);
    flat_list opsets = flat_list_of(model, ORT_MODEL_OPSETS);
    if (!opsets.count)
        return status_new(LINNET_INVALID_FILE, "the .ort file has no %s",
                          model.at ? "opset" : "model");
    put_number(&t->out, MODEL_IR_VERSION, flat_integer(model, ORT_MODEL_IR_VERSION, 8, 0));
    put_span(t, MODEL_PRODUCER, flat_string(model, ORT_MODEL_PRODUCER));
    put_span(t, MODEL_PRODUCER_VERSION, flat_string(model, ORT_MODEL_PRODUCER_VERSION));
    put_span(t, MODEL_DOMAIN, flat_string(model, ORT_MODEL_DOMAIN));
    put_number(&t->out, MODEL_VERSION, flat_integer(model, ORT_MODEL_VERSION, 8, 0));
    put_span(t, MODEL_DESCRIPTION, flat_string(model, ORT_MODEL_DESCRIPTION));
    TRY(put_messages(t, MODEL_OPSET, translate_opset, opsets));
    TRY(put_messages(t, MODEL_PROPERTY, translate_property,
                     flat_list_of(model, ORT_MODEL_PROPERTIES)));
    return put_message(t, MODEL_GRAPH, translate_main_graph, model);
}

static linnet_status *translate_and_read(translator *t, tensor_source *source, model_file *file) {
    linnet_status *status = translate_session(t, flat_open(&t->file, source->original));
    /* Whatever else went wrong follows from the fault. */
    if (t->file.fault) {
        linnet_status_free(status);
        return flat_check(&t->file);
    }
    TRY(status);
    if (!call_scope_charge(t->out.size))
        return buffer_out_of_memory(t->out.size);
    status = read_model(source, (span){t->out.bytes, t->out.size}, file);
    call_scope_refund(t->out.size);
    return status;
}

linnet_status *read_ort_model(tensor_source *source, span bytes, model_file *file) {
    translator t = {0};
    source->original = bytes;
    file->is_ort_format = true;
    linnet_status *status = translate_and_read(&t, source, file);
    free(t.out.bytes);
    return status;
}
