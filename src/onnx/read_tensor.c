#include "onnx/read_tensor.h"

#include "device/slices.h"
#include "graph/graph.h"
#include "onnx/sniff.h"

#include <inttypes.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_LOCATION = 14
};

span tensor_proto_name(span message) {
    return wire_get(message, BYTES_TAG(TENSOR_NAME)).bytes;
}

linnet_status *expect_bytes(size_t size, const tensor *t) {
    return size == tensor_bytes(t)
               ? NULL
               : BAD_MODEL("it has %zu bytes of data, but %s %s needs %zu", size,
                           linnet_type_name(t->type), shape_text(t).text, tensor_bytes(t));
}

linnet_status *use_bytes(tensor_source *source, span bytes, buffer *holder, bool copy, tensor *t,
                         buffer **memory) {
    TRY(expect_bytes(bytes.size, t));
    bool is_slice = holder && holder->kind == BUFFER_SLICE;
    if (is_slice && bytes.size < LARGE_WEIGHT) {
        source->small_copies += bytes.size;
    } else if (!copy && bytes.size) {
        t->data = (void *)bytes.at;
        if (is_slice)
            return slice_subrange(holder, bytes.at, bytes.size, memory);
        *memory = buffer_retain(holder);
        return NULL;
    }
    TRY(buffer_create_persistent(bytes.size, memory));
    t->data = (*memory)->data;
    if (bytes.size)
        memcpy(t->data, bytes.at, bytes.size);
    return NULL;
}

static wire_items typed_items(span message, linnet_type type) {
    switch (type) {
    case LINNET_FLOAT32:
        return (wire_items){.rest = message, TENSOR_FLOATS, WIRE_FIXED32};
    case LINNET_FLOAT64:
        return (wire_items){.rest = message, TENSOR_DOUBLES, WIRE_FIXED64};
    case LINNET_INT64:
        return (wire_items){.rest = message, TENSOR_INT64S, WIRE_VARINT};
    case LINNET_UINT32:
    case LINNET_UINT64:
        return (wire_items){.rest = message, TENSOR_UINT64S, WIRE_VARINT};
    default:
        return (wire_items){.rest = message, TENSOR_INT32S, WIRE_VARINT};
    }
}

static linnet_status *expect_items(size_t count, size_t expected, const tensor *t) {
    return count == expected ? NULL
                             : BAD_MODEL("it has %zu elements, but shape %s needs %zu", count,
                                         shape_text(t).text, expected);
}

/* Checks an item's range. Exporters disagree on the signs of narrow items, so this applies only to
 * a tensor file, not to a model's tensors. */
static linnet_status *check_item(const tensor *t, size_t index, int64_t item) {
    size_t bits = linnet_type_bits(t->type);
    bool fits = bits >= 8 && type_in(t->type, TYPES_INTEGER)
                    ? int_at(t, index) == item
                    : bits > 16 || (t->type == LINNET_BOOL ? (uint64_t)item < 2
                                                           : item >= -(1 << (bits > 8 ? 15 : 7)) &&
                                                                 item < 1 << (bits > 8 ? 16 : 8));
    return fits ? NULL
                : BAD_MODEL("it holds %" PRId64 ", which %s cannot hold", item,
                            linnet_type_name(t->type));
}

static linnet_status *read_typed(tensor_source *source, span message, tensor *t, buffer **memory) {
    wire_items items = typed_items(message, t->type);
    span packed = wire_get(message, BYTES_TAG(items.number)).bytes;
    if (items.kind != WIRE_VARINT && packed.size == tensor_bytes(t))
        return use_bytes(source, packed, source->file, source->copy, t, memory);
    /* Packed elements come a byte to an item, except those of 6 bits. */
    size_t bits = linnet_type_bits(t->type), size = max_size(bits / 8, 1);
    TRY(expect_items(wire_count_items(items), bits < 6 ? tensor_bytes(t) : tensor_count(t), t));
    TRY(buffer_create_persistent(tensor_bytes(t), memory));
    t->data = (*memory)->data;
    int64_t item;
    for (size_t i = 0; wire_next_item(&items, &item); i++) {
        if (bits == 6)
            store_element_bits(t->type, t->data, i, (unsigned)item);
        else
            memcpy((char *)t->data + i * size, &item, size);
        if (!source->given)
            TRY(check_item(t, i, item));
    }
    return NULL;
}

size_t lay_out_strings(span message, uint32_t number, char *out) {
    size_t used = 0;
    for (field f; wire_find(&message, BYTES_TAG(number), &f); used += string_room(f.bytes.size)) {
        if (!out)
            continue;
        string *s = memset(out + used, 0, string_room(f.bytes.size));
        s->size = f.bytes.size;
        if (s->size)
            memcpy(s->bytes, f.bytes.at, s->size);
    }
    return used;
}

/* One buffer holds the pointers and then the strings. */
linnet_status *read_string_elements(span message, uint32_t number, tensor *t, buffer **memory) {
    TRY(expect_items(wire_count(message, BYTES_TAG(number)), tensor_count(t), t));
    TRY(buffer_create_persistent(tensor_bytes(t) + lay_out_strings(message, number, NULL), memory));
    t->data = (*memory)->data;
    char *at = (char *)t->data + tensor_bytes(t);
    lay_out_strings(message, number, at);
    for (size_t i = 0, count = tensor_count(t); i < count;
         at += string_room(string_at(t, i++)->size))
        set_object(t, i, at);
    return NULL;
}

static const linnet_named_tensor *replacement_for(const tensor_source *source, span message) {
    const linnet_load_options *given = source->given;
    const linnet_named_tensor *first = NULL;
    span name = given && given->constant_count ? tensor_proto_name(message) : (span){0};
    for (size_t i = 0; name.size && i < given->constant_count; i++)
        if (span_is(name, given->constants[i].name)) {
            source->is_placed[i] = true;
            first = first ? first : &given->constants[i];
        }
    return first;
}

static linnet_status *replace(tensor_source *source, const linnet_named_tensor *constant, tensor *t,
                              buffer **memory) {
    const linnet_load_options *given = source->given;
    const tensor *with = &constant->tensor->view;
    bool borrows = given->use == LINNET_BORROW_BYTES ||
                   (size_t)(constant - given->constants) < given->borrowed_constant_count;
    if (with->type != t->type || !tensor_same_shape(with, t) || t->type == LINNET_STRING)
        return INVALID("it is %s %s, and cannot be replaced with %s %s", linnet_type_name(t->type),
                       shape_text(t).text, linnet_type_name(with->type), shape_text(with).text);
    return use_bytes(source, (span){with->data, tensor_bytes(with)}, NULL, !borrows, t, memory);
}

linnet_status *read_tensor_shape(span message, uint32_t number, linnet_type type, tensor *t) {
    int64_t dims[MAX_RANK + 1];
    size_t rank = 0;
    wire_items sizes = {.rest = message, number, WIRE_VARINT};
    while (wire_next_item(&sizes, &dims[min_size(rank, MAX_RANK)]))
        rank++;
    TRY(status_blame_model(tensor_describe(t, type, dims, rank)));
    t->known = true;
    return NULL;
}

linnet_status *read_tensor(tensor_source *source, span message, tensor *t, buffer **memory) {
    TRY(wire_check(message));
    int64_t type = wire_get(message, NUMBER_TAG(TENSOR_TYPE)).number;
    if (type <= 0 || type > 0xff)
        return BAD_MODEL("it has no valid element type");
    *t = (tensor){.type = (linnet_type)type, .known = true};
    if (!linnet_type_bits(t->type))
        return NULL;
    TRY(read_tensor_shape(message, TENSOR_DIMS, t->type, t));
    const linnet_named_tensor *replacement = replacement_for(source, message);
    if (replacement)
        return replace(source, replacement, t, memory);
    if (t->type == LINNET_STRING)
        return read_string_elements(message, TENSOR_STRINGS, t, memory);
    if (wire_get(message, NUMBER_TAG(TENSOR_LOCATION)).number)
        return read_external(source, message, t, memory);
    field raw = wire_get(message, BYTES_TAG(TENSOR_RAW));
    return raw.bytes.size ? use_bytes(source, raw.bytes, source->file, source->copy, t, memory)
                          : read_typed(source, message, t, memory);
}

static linnet_status *copy_parsed(tensor_source *source, span message, buffer **memory,
                                  linnet_tensor **out) {
    tensor t;
    const char *name;
    TRY(read_tensor(source, message, &t, memory));
    if (!t.data)
        return UNSUPPORTED("element type %s is not supported", linnet_type_name(t.type));
    TRY(span_text(&source->memory, tensor_proto_name(message), &name));
    t.known = false;
    TRY(tensor_allocate(NULL, &t, name, out));
    memcpy((*out)->view.data, t.data, tensor_bytes(&t));
    linnet_status *status = tensor_own_objects(*out);
    if (status) {
        linnet_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

linnet_status *linnet_tensor_parse(const void *bytes, size_t size, linnet_tensor **out) {
    if (out)
        *out = NULL;
    if (!out || (!bytes && size))
        return INVALID("the bytes or the place for the tensor is null");
    tensor_source source = {0};
    buffer *memory = NULL;
    linnet_status *status = copy_parsed(&source, (span){bytes, size}, &memory, out);
    buffer_release(memory);
    tensor_source_close(&source);
    const char *what = status ? describe_placeholder((span){bytes, size}) : NULL;
    if (what) {
        linnet_status_free(status);
        status = status_new(LINNET_INVALID_FILE, "this is %s", what);
    }
    return status ? status_within(status, "not a usable ONNX tensor") : NULL;
}
