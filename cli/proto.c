/* The messages of onnx-data.proto, in which test folders hold containers. */
#include "cli.h"

#include "base/protobuf_write.h"

#include <stdlib.h>
#include <string.h>

enum { NAME = 1, KIND = 2, MAP_KEYS = 3, MAP_STRING_KEYS = 4, MAP_VALUES = 5 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_STRINGS = 6, TENSOR_NAME = 8, TENSOR_RAW = 9 };
/* Items of a kind are in the field whose number is two more. */
enum { TENSOR_KIND = 1, SEQUENCE_KIND = 3, MAP_KIND = 4, KIND_TO_FIELD = 2 };

static unsigned kind_of(linnet_type type) {
    if (!is_container(type))
        return TENSOR_KIND;
    return is_map(type) ? MAP_KIND : SEQUENCE_KIND;
}

static uint32_t item_field(linnet_type container) {
    return kind_of(item_type(container)) + KIND_TO_FIELD;
}

/* ---- Reading ---- */

char *container_proto_name(span message) {
    field f;
    bool named = wire_next(&message, &f) && f.tag == BYTES_TAG(NAME);
    return format_text("%.*s", named ? (int)min_size(f.bytes.size, 1 << 20) : 0,
                       named ? (const char *)f.bytes.at : "");
}

static bool belongs(uint32_t tag, linnet_type type) {
    if (tag == BYTES_TAG(NAME) || tag == NUMBER_TAG(KIND))
        return true;
    if (!is_map(type))
        return tag == BYTES_TAG(item_field(type));
    return tag == NUMBER_TAG(MAP_KEYS) || tag == BYTES_TAG(MAP_KEYS) ||
           tag == BYTES_TAG(MAP_STRING_KEYS) || tag == BYTES_TAG(MAP_VALUES);
}

/* A field that is cut off counts by its tag, so that the error can say what happened. */
bool is_container_proto(span message, linnet_type type) {
    for (bool is_whole = true; is_whole && message.size;) {
        field f = {0};
        is_whole = wire_next(&message, &f);
        if (!belongs(f.tag, type))
            return false;
    }
    return true;
}

static bool parse_item(span message, linnet_type type, const char *origin, linnet_tensor **item) {
    return is_container(type)
               ? parse_container_proto(message, type, origin, item)
               : succeeded(linnet_tensor_parse(message.at, message.size, item), origin);
}

static bool parse_string_keys(span message, const char *origin, linnet_tensor **keys) {
    int64_t count = (int64_t)wire_count(message, BYTES_TAG(MAP_STRING_KEYS));
    linnet_status *status = linnet_tensor_create(LINNET_STRING, &count, 1, keys);
    field f;
    for (size_t i = 0; !status && wire_find(&message, BYTES_TAG(MAP_STRING_KEYS), &f); i++)
        status = linnet_tensor_set_string(*keys, i, (const char *)f.bytes.at, f.bytes.size);
    if (status) {
        linnet_tensor_release(*keys);
        *keys = NULL;
    }
    return succeeded(status, origin);
}

static bool parse_keys(span message, linnet_type type, const char *origin, linnet_tensor **keys) {
    if (type == LINNET_STRING)
        return parse_string_keys(message, origin, keys);
    wire_items items = {message, MAP_KEYS, WIRE_VARINT};
    int64_t count = (int64_t)wire_count_items(items);
    linnet_tensor *wide;
    if (!succeeded(linnet_tensor_create(LINNET_INT64, &count, 1, &wide), origin))
        return false;
    int64_t *numbers = linnet_tensor_data(wide);
    for (int64_t i = 0; i < count; i++)
        wire_next_item(&items, &numbers[i]);
    bool parsed = type == LINNET_UINT64 ? succeeded(linnet_tensor_convert(wide, type, keys), origin)
                                        : convert_within_range(wide, type, origin, keys);
    linnet_tensor_release(wide);
    return parsed;
}

/* A map's values are stored as a sequence of single elements. */
static bool join_values(const linnet_tensor *sequence, linnet_type type, const char *origin,
                        linnet_tensor **values) {
    size_t count = linnet_container_count(sequence), size = linnet_type_size(type), length;
    bool joined =
        succeeded(linnet_tensor_create(type, &(int64_t){(int64_t)count}, 1, values), origin);
    for (size_t i = 0; joined && i < count; i++) {
        const linnet_tensor *item = linnet_container_item(sequence, i);
        const char *text = linnet_tensor_string(item, 0, &length);
        if (linnet_tensor_count(item) != 1 || !size)
            return FAIL("%s: the map's value %zu is %s; expected one number or string", origin, i,
                        tensor_text(item).text);
        if (text)
            joined = succeeded(linnet_tensor_set_string(*values, i, text, length), origin);
        else
            memcpy((char *)linnet_tensor_data(*values) + i * size, linnet_tensor_data(item), size);
    }
    return joined;
}

static bool parse_map(span message, linnet_type type, const char *origin, linnet_tensor **map) {
    span listed = wire_get(message, BYTES_TAG(MAP_VALUES)).bytes;
    linnet_tensor *vectors[2] = {0}, *sequence = NULL;
    if (!parse_container_proto(listed, LINNET_SEQUENCE_OF(item_type(type)), origin, &sequence))
        return false;
    if (join_values(sequence, item_type(type), origin, &vectors[1]))
        parse_keys(message, key_type(type), origin, &vectors[0]);
    linnet_tensor_release(sequence);
    return make_container(type, vectors, 2, origin, map);
}

bool parse_container_proto(span message, linnet_type type, const char *origin,
                           linnet_tensor **container) {
    if (!is_container_proto(message, type))
        return FAIL("%s: expected a %s", origin, type_text(type).text);
    if (!wire_is_whole(message, &(uint64_t){0}))
        return FAIL("%s: the %s is cut off or damaged", origin, linnet_type_name(type));
    if (is_map(type))
        return parse_map(message, type, origin, container);
    uint32_t tag = BYTES_TAG(item_field(type));
    size_t count = wire_count(message, tag);
    linnet_tensor **items = allocate(count, sizeof(linnet_tensor *)), **next = items;
    for (field f; wire_find(&message, tag, &f);)
        if (!parse_item(f.bytes, item_type(type), origin, next++))
            break;
    bool made = make_container(type, items, count, origin, container);
    free(items);
    return made;
}

/* ---- Writing ---- */

static void put_string(wire_writer *w, uint32_t number, const linnet_tensor *t, size_t index) {
    size_t size;
    const char *text = linnet_tensor_string(t, index, &size);
    put_bytes(w, number, text, size);
}

/* The type and the data of a TensorProto that holds `count` elements of `t`, from `first` on. */
static void put_elements(wire_writer *w, const linnet_tensor *t, size_t first, size_t count) {
    linnet_type type = linnet_tensor_type(t);
    put_number(w, TENSOR_TYPE, type);
    if (type != LINNET_STRING)
        put_bytes(w, TENSOR_RAW, (char *)linnet_tensor_data(t) + first * linnet_type_size(type),
                  divide_up(count * linnet_type_bits(type), 8));
    for (size_t i = 0; type == LINNET_STRING && i < count; i++)
        put_string(w, TENSOR_STRINGS, t, first + i);
}

static void put_tensor(wire_writer *w, const linnet_tensor *t) {
    for (size_t axis = 0; axis < linnet_tensor_rank(t); axis++)
        put_number(w, TENSOR_DIMS, linnet_tensor_dims(t)[axis]);
    put_elements(w, t, 0, linnet_tensor_count(t));
}

static void put_map_values(wire_writer *w, const linnet_tensor *values, size_t count) {
    size_t sequence = open_message(w, MAP_VALUES);
    put_number(w, KIND, TENSOR_KIND);
    for (size_t i = 0; i < count; i++) {
        size_t scalar = open_message(w, TENSOR_KIND + KIND_TO_FIELD);
        put_elements(w, values, i, 1);
        close_message(w, scalar);
    }
    close_message(w, sequence);
}

static int64_t integer_at(const linnet_tensor *t, size_t index) {
    size_t size = linnet_type_size(linnet_tensor_type(t));
    uint64_t bits = number_at((unsigned char *)linnet_tensor_data(t) + index * size, size);
    bool is_signed = size && *linnet_type_name(linnet_tensor_type(t)) == 'i';
    uint64_t sign = is_signed ? (uint64_t)1 << (8 * size - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

static void put_map(wire_writer *w, const linnet_tensor *map) {
    const linnet_tensor *keys = linnet_container_item(map, 0);
    linnet_type type = key_type(linnet_tensor_type(map));
    size_t count = keys ? linnet_tensor_count(keys) : 0;
    put_number(w, KIND, type);
    for (size_t i = 0; i < count; i++) {
        if (type == LINNET_STRING)
            put_string(w, MAP_STRING_KEYS, keys, i);
        else
            put_number(w, MAP_KEYS, integer_at(keys, i));
    }
    put_map_values(w, linnet_container_item(map, 1), count);
}

static void put_value(wire_writer *w, const linnet_tensor *t);

/* A sequence or an optional. */
static void put_items(wire_writer *w, const linnet_tensor *t) {
    linnet_type type = linnet_tensor_type(t);
    /* ONNX's own tools take an optional to be empty only if it has no kind. */
    bool is_absent = (type & LINNET_OPTIONAL) && !linnet_container_count(t);
    put_number(w, KIND, is_absent ? 0 : kind_of(item_type(type)));
    for (size_t i = 0; i < linnet_container_count(t); i++) {
        size_t item = open_message(w, item_field(type));
        put_value(w, linnet_container_item(t, i));
        close_message(w, item);
    }
}

static void put_value(wire_writer *w, const linnet_tensor *t) {
    if (!is_container(linnet_tensor_type(t)))
        put_tensor(w, t);
    else if (is_map(linnet_tensor_type(t)))
        put_map(w, t);
    else
        put_items(w, t);
}

bool write_proto(FILE *file, const char *name, const linnet_tensor *t) {
    wire_writer w = {0};
    put_text(&w, is_container(linnet_tensor_type(t)) ? NAME : TENSOR_NAME, name);
    put_value(&w, t);
    if (!w.out_of_memory)
        fwrite(w.bytes, 1, w.size, file);
    free(w.bytes);
    return !w.out_of_memory || FAIL("there is not enough memory to save '%s'", name);
}
