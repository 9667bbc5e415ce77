#include "onnx/write_fields.h"

#include "device/objects.h"

#include <inttypes.h>
#include <stdio.h>

enum { PROPERTY_KEY = 1, PROPERTY_VALUE = 2, PORT_NAME = 1, PORT_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_OPTIONAL = 9 };
enum { CONTAINER_ITEM = 1, MAP_KEY = 1, MAP_VALUE = 2, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_SIZE = 1, DIM_NAME = 2 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_STRINGS = 6, TENSOR_NAME = 8, TENSOR_RAW = 9 };
enum { TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14, LOCATION_EXTERNAL = 1 };
enum { FIELD_NAME = 1, FIELD_FLOAT = 2, FIELD_INT = 3, FIELD_STRING = 4, FIELD_TENSOR = 5 };
enum { FIELD_FLOATS = 7, FIELD_INTS = 8, FIELD_STRINGS = 9, FIELD_TYPE = 14, FIELD_KIND = 20 };

void put_property(wire_writer *w, uint32_t number, const char *key, const char *text) {
    size_t opened = open_message(w, number);
    put_text(w, PROPERTY_KEY, key);
    put_text(w, PROPERTY_VALUE, text);
    close_message(w, opened);
}

static void put_shape(wire_writer *w, const linnet_port *port) {
    size_t shape = open_message(w, TYPE_SHAPE);
    for (int axis = 0; axis < port->rank; axis++) {
        size_t opened = open_message(w, SHAPE_DIM);
        if (port->dims[axis] >= 0)
            put_number(w, DIM_SIZE, port->dims[axis]);
        else if (port->dim_names && *port->dim_names[axis])
            put_text(w, DIM_NAME, port->dim_names[axis]);
        close_message(w, opened);
    }
    close_message(w, shape);
}

static uint32_t outermost_kind(linnet_type type) {
    if (type & (LINNET_OPTIONAL | LINNET_SEQUENCE))
        return type & LINNET_OPTIONAL ? TYPE_OPTIONAL : TYPE_SEQUENCE;
    return key_type(type) ? TYPE_MAP : TYPE_TENSOR;
}

static void put_type(wire_writer *w, uint32_t number, linnet_type type, const linnet_port *shape) {
    uint32_t kind = outermost_kind(type);
    size_t outer = open_message(w, number), inner = open_message(w, kind);
    if (kind == TYPE_MAP)
        put_number(w, MAP_KEY, key_type(type));
    if (kind != TYPE_TENSOR)
        put_type(w, kind == TYPE_MAP ? MAP_VALUE : CONTAINER_ITEM, item_type(type), shape);
    else
        put_number(w, TYPE_ELEMENT, type);
    if (kind == TYPE_TENSOR && shape && shape->rank != UNKNOWN_RANK)
        put_shape(w, shape);
    close_message(w, inner);
    close_message(w, outer);
}

void put_port(wire_writer *w, uint32_t number, const linnet_port *port) {
    size_t opened = open_message(w, number);
    put_text(w, PORT_NAME, port->name);
    put_type(w, PORT_TYPE, port->type, port);
    close_message(w, opened);
}

void put_place(wire_writer *w, linnet_external_place place, size_t size) {
    char text[24];
    put_property(w, TENSOR_EXTERNAL, "location", place.file);
    snprintf(text, sizeof text, "%" PRIu64, place.offset);
    put_property(w, TENSOR_EXTERNAL, "offset", text);
    snprintf(text, sizeof text, "%zu", size);
    put_property(w, TENSOR_EXTERNAL, "length", text);
    put_number(w, TENSOR_LOCATION, LOCATION_EXTERNAL);
}

void put_tensor(wire_writer *w, uint32_t number, const char *name, const tensor *t,
                linnet_external_place place) {
    size_t opened = open_message(w, number);
    for (int axis = 0; axis < t->rank; axis++)
        put_number(w, TENSOR_DIMS, t->dims[axis]);
    put_number(w, TENSOR_TYPE, t->type);
    put_text(w, TENSOR_NAME, name);
    for (size_t i = 0; t->type == LINNET_STRING && i < tensor_count(t); i++)
        put_bytes(w, TENSOR_STRINGS, string_at(t, i)->bytes, string_at(t, i)->size);
    if (place.file)
        put_place(w, place, tensor_bytes(t));
    else if (t->type != LINNET_STRING)
        put_bytes(w, TENSOR_RAW, t->data, tensor_bytes(t));
    close_message(w, opened);
}

static void put_strings(wire_writer *w, uint32_t number, const attribute *a) {
    for (size_t at = 0; at < a->count;) {
        const string *s = (const string *)((const char *)a->items + at);
        put_bytes(w, number, s->bytes, s->size);
        at += string_room(s->size);
    }
}

/* The reader keeps only the elements, which is all that any operator reads. */
static void put_vector(wire_writer *w, const attribute *a) {
    size_t opened = open_message(w, FIELD_TENSOR);
    put_number(w, TENSOR_DIMS, (int64_t)(a->string_count ? a->string_count : a->count));
    put_number(w, TENSOR_TYPE, a->string_count ? LINNET_STRING : a->type);
    if (a->string_count)
        put_strings(w, TENSOR_STRINGS, a);
    else if (a->count)
        put_bytes(w, TENSOR_RAW, a->items, type_bytes(a->type, a->count));
    close_message(w, opened);
}

linnet_status *put_attribute_fields(wire_writer *w, const attribute *a) {
    const float *reals = a->items;
    const int64_t *ints = a->items;
    put_text(w, FIELD_NAME, a->name);
    put_number(w, FIELD_KIND, a->kind);
    switch (a->kind) {
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS:
        for (size_t i = 0; i < a->count; i++)
            put_float(w, a->kind == ATTRIBUTE_FLOAT ? FIELD_FLOAT : FIELD_FLOATS, reals[i]);
        return NULL;
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS:
        for (size_t i = 0; i < a->count; i++)
            put_number(w, a->kind == ATTRIBUTE_INT ? FIELD_INT : FIELD_INTS, ints[i]);
        return NULL;
    case ATTRIBUTE_STRING:
        put_bytes(w, FIELD_STRING, a->items, a->count - 1);
        return NULL;
    case ATTRIBUTE_STRINGS:
        put_strings(w, FIELD_STRINGS, a);
        return NULL;
    case ATTRIBUTE_TENSOR:
        put_vector(w, a);
        return NULL;
    case ATTRIBUTE_TYPE:
        put_type(w, FIELD_TYPE, (linnet_type)ints[0], NULL);
        return NULL;
    default:
        return a->body ? NULL : UNSUPPORTED("attribute '%s' cannot be written", a->name);
    }
}
