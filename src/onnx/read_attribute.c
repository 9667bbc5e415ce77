#include "onnx/reader.h"

#include <string.h>

enum {
    FIELD_NAME = 1,
    FIELD_FLOAT = 2,
    FIELD_INT = 3,
    FIELD_STRING = 4,
    FIELD_TENSOR = 5,
    FIELD_GRAPH = 6,
    FIELD_FLOATS = 7,
    FIELD_INTS = 8,
    FIELD_STRINGS = 9,
    FIELD_TYPE = 14,
    FIELD_KIND = 20,
    FIELD_REFERENCE = 21,
    FIELD_SPARSE_TENSOR = 22
};

/* In one pass, since a tree ensemble's lists are millions of fields. */
attribute_source attribute_of(span message) {
    attribute_source found = {.message = message};
    for (field f; wire_next(&message, &f);) {
        if (f.tag == BYTES_TAG(FIELD_NAME))
            found.name = f.bytes;
        else if (f.tag == BYTES_TAG(FIELD_REFERENCE))
            found.reference = f.bytes;
        else if (f.tag == NUMBER_TAG(FIELD_KIND))
            found.kind = (attribute_kind)clamp_int(f.number, 0, INT32_MAX);
    }
    return found;
}

span attribute_graph(span message) {
    return wire_get(message, BYTES_TAG(FIELD_GRAPH)).bytes;
}

static linnet_status *read_numbers(reader *r, span message, uint32_t number, attribute *a) {
    bool real = number == FIELD_FLOAT || number == FIELD_FLOATS,
         single = number == FIELD_FLOAT || number == FIELD_INT;
    wire_items items = {.rest = message, number, real ? WIRE_FIXED32 : WIRE_VARINT};
    a->type = real ? LINNET_FLOAT32 : LINNET_INT64;
    /* A writer may leave out a single number that is zero. */
    a->count = single ? 1 : wire_count_items(items);
    size_t size = linnet_type_size(a->type);
    if (a->count * size >= SMALLEST_MAPPING) {
        TRY(buffer_create_persistent(a->count * size, &a->memory));
        NEED(graph_own_buffer(r->g, a->memory));
    }
    char *at = a->items = a->memory ? a->memory->data : region_alloc(&r->g->memory, a->count, size);
    NEED(at);
    for (int64_t item; wire_next_item(&items, &item); at += single ? 0 : size)
        memcpy(at, &item, size);
    return NULL;
}

static linnet_status *read_string(reader *r, span message, attribute *a) {
    span text = wire_get(message, BYTES_TAG(FIELD_STRING)).bytes;
    a->type = LINNET_UINT8;
    a->count = text.size + 1;
    NEED(a->items = region_string(&r->g->memory, (const char *)text.at, text.size));
    return NULL;
}

static linnet_status *read_strings(reader *r, span message, uint32_t number, attribute *a) {
    a->type = LINNET_UINT8;
    a->string_count = wire_count(message, BYTES_TAG(number));
    a->count = lay_out_strings(message, number, NULL);
    NEED(a->items = region_alloc(&r->g->memory, a->count, 1));
    lay_out_strings(message, number, a->items);
    return NULL;
}

static linnet_status *read_tensor_items(reader *r, span message, attribute *a) {
    tensor t;
    buffer *memory = NULL;
    linnet_status *status =
        read_tensor(r->source, wire_get(message, BYTES_TAG(FIELD_TENSOR)).bytes, &t, &memory);
    if (!status) {
        a->type = t.type;
        a->count = t.data ? tensor_count(&t) : 0;
        const char *items = t.data;
        if (t.type == LINNET_STRING && a->count) {
            items += tensor_bytes(&t);
            *a = (attribute){a->name, a->kind, LINNET_UINT8, memory->size - tensor_bytes(&t),
                             .string_count = a->count};
        }
        a->items = region_copy(&r->g->memory, items, type_bytes(a->type, a->count), 1);
    }
    buffer_release(memory);
    return status || a->items ? status : status_no_memory();
}

static linnet_status *read_type_item(reader *r, span message, attribute *a) {
    linnet_port port = {0};
    TRY(read_type(r, wire_get(message, BYTES_TAG(FIELD_TYPE)).bytes, &port));
    a->type = LINNET_INT64;
    a->count = 1;
    NEED(a->items = region_copy(&r->g->memory, &(int64_t){port.type}, 1, sizeof(int64_t)));
    return NULL;
}

linnet_status *read_attribute(reader *r, attribute_source from, attribute *a) {
    TRY(span_text(&r->g->memory, from.name, &a->name));
    a->kind = from.kind;
    switch (a->kind) {
    case ATTRIBUTE_FLOAT:
        return read_numbers(r, from.message, FIELD_FLOAT, a);
    case ATTRIBUTE_INT:
        return read_numbers(r, from.message, FIELD_INT, a);
    case ATTRIBUTE_FLOATS:
        return read_numbers(r, from.message, FIELD_FLOATS, a);
    case ATTRIBUTE_INTS:
        return read_numbers(r, from.message, FIELD_INTS, a);
    case ATTRIBUTE_STRING:
        return read_string(r, from.message, a);
    case ATTRIBUTE_STRINGS:
        return read_strings(r, from.message, FIELD_STRINGS, a);
    case ATTRIBUTE_TYPE:
        return read_type_item(r, from.message, a);
    case ATTRIBUTE_TENSOR:
        return read_tensor_items(r, from.message, a);
    default:
        return NULL;
    }
}

linnet_status *read_constant_attribute(reader *r, attribute_source from, value *v) {
    bool sparse = span_is(from.name, "sparse_value"), single = span_is(from.name, "value_string");
    if (sparse || span_is(from.name, "value"))
        return read_constant(
            r, wire_get(from.message, BYTES_TAG(sparse ? FIELD_SPARSE_TENSOR : FIELD_TENSOR)).bytes,
            sparse, v);
    TRY(check_undefined(v));
    if (single || span_is(from.name, "value_strings")) {
        uint32_t number = single ? FIELD_STRING : FIELD_STRINGS;
        v->t = (tensor){LINNET_STRING, !single, true,
                        .dims = {(int64_t)wire_count(from.message, BYTES_TAG(number))}};
        return read_string_elements(from.message, number, &v->t, &v->memory);
    }
    attribute a = {0};
    TRY(read_attribute(r, from, &a));
    bool is_list = a.kind == ATTRIBUTE_FLOATS || a.kind == ATTRIBUTE_INTS;
    if (!is_list && a.kind != ATTRIBUTE_FLOAT && a.kind != ATTRIBUTE_INT)
        return BAD_MODEL("attribute '%s' cannot be a constant", a.name);
    v->t = (tensor){.type = a.type, .rank = is_list, .dims = {(int64_t)a.count}};
    TRY(value_allocate(v));
    memcpy(v->t.data, a.items, tensor_bytes(&v->t));
    return NULL;
}
