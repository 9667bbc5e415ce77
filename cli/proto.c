/* The messages of onnx-data.proto, in which test folders hold containers. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

#define NUMBER(field) ((uint64_t)(field) << 3)
#define BYTES(field) ((uint64_t)(field) << 3 | 2)

enum { NAME = 1, KIND = 2, MAP_KEYS = 3, MAP_STRING_KEYS = 4, MAP_VALUES = 5 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_STRINGS = 6, TENSOR_NAME = 8, TENSOR_RAW = 9 };
/* Items of a kind are in the field whose number is two more. */
enum { TENSOR_KIND = 1, SEQUENCE_KIND = 3, MAP_KIND = 4, KIND_TO_FIELD = 2 };

static unsigned kind_of(linnet_type type) {
    if (!is_container(type))
        return TENSOR_KIND;
    return is_map(type) ? MAP_KIND : SEQUENCE_KIND;
}

static uint64_t item_tag(linnet_type container) {
    return BYTES(kind_of(item_type(container)) + KIND_TO_FIELD);
}

/* ---- Reading ---- */

typedef struct {
    uint64_t tag, number;
    bytes content;
} field;

static bytes take(bytes *from, size_t size) {
    bytes front = {from->at, size};
    *from = (bytes){from->at + size, from->size - size};
    return front;
}

static bool take_varint(bytes *from, uint64_t *number) {
    *number = 0;
    for (unsigned shift = 0; from->size && shift < 64; shift += 7) {
        unsigned char byte = *take(from, 1).at;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* On failure the message is left as it was. No container has a field of a fixed size. */
static bool take_field(bytes *message, field *f) {
    bytes rest = *message;
    *f = (field){0};
    if (!take_varint(&rest, &f->tag))
        return false;
    f->content = rest;
    if (!take_varint(&rest, &f->number))
        return false;
    f->content.size -= rest.size;
    if (f->tag & 7) {
        if ((f->tag & 7) != 2 || f->number > rest.size)
            return false;
        f->content = take(&rest, (size_t)f->number);
    }
    *message = rest;
    return true;
}

char *container_proto_name(bytes message) {
    field f;
    bool named = take_field(&message, &f) && f.tag == BYTES(NAME);
    return format_text("%.*s", named ? (int)min_size(f.content.size, 1 << 20) : 0,
                       named ? (const char *)f.content.at : "");
}

static bool belongs(uint64_t tag, linnet_type type) {
    if (tag == BYTES(NAME) || tag == NUMBER(KIND))
        return true;
    if (!is_map(type))
        return tag == item_tag(type);
    return tag >> 3 == MAP_KEYS || tag == BYTES(MAP_STRING_KEYS) || tag == BYTES(MAP_VALUES);
}

bool is_container_proto(bytes message, linnet_type type) {
    field f = {0};
    while (take_field(&message, &f))
        if (!belongs(f.tag, type))
            return false;
    return !message.size || belongs(f.tag, type);
}

static bool parse_item(bytes message, linnet_type type, const char *origin, linnet_tensor **item) {
    return is_container(type)
               ? parse_container_proto(message, type, origin, item)
               : succeeded(linnet_tensor_parse(message.at, message.size, item), origin);
}

/* Counts the keys, and stores them unless `keys` is null. */
static bool walk_keys(bytes message, bool strings, linnet_tensor *keys, size_t *count) {
    uint64_t *numbers = keys ? linnet_tensor_data(keys) : NULL, number;
    *count = 0;
    for (field f; take_field(&message, &f);) {
        if (strings && f.tag == BYTES(MAP_STRING_KEYS) && keys &&
            !succeeded(linnet_tensor_set_string(keys, *count, (char *)f.content.at, f.content.size),
                       NULL))
            return false;
        *count += strings && f.tag == BYTES(MAP_STRING_KEYS);
        for (; !strings && f.tag >> 3 == MAP_KEYS && take_varint(&f.content, &number); ++*count)
            if (numbers)
                numbers[*count] = number;
    }
    return true;
}

static bool parse_keys(bytes message, linnet_type type, const char *origin, linnet_tensor **keys) {
    bool strings = type == LINNET_STRING;
    size_t count;
    walk_keys(message, strings, NULL, &count);
    linnet_tensor *wide = NULL;
    bool parsed = succeeded(linnet_tensor_create(strings ? type : LINNET_INT64,
                                                 &(int64_t){(int64_t)count}, 1, &wide),
                            origin) &&
                  walk_keys(message, strings, wide, &count) &&
                  (strings || type == LINNET_UINT64
                       ? succeeded(linnet_tensor_convert(wide, type, keys), origin)
                       : convert_within_range(wide, type, origin, keys));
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

static bool parse_map(bytes message, linnet_type type, const char *origin, linnet_tensor **map) {
    bytes listed = {0}, rest = message;
    for (field f; take_field(&rest, &f);)
        listed = f.tag == BYTES(MAP_VALUES) ? f.content : listed;
    linnet_tensor *vectors[2] = {0}, *sequence = NULL;
    if (!parse_container_proto(listed, LINNET_SEQUENCE_OF(item_type(type)), origin, &sequence))
        return false;
    if (join_values(sequence, item_type(type), origin, &vectors[1]))
        parse_keys(message, key_type(type), origin, &vectors[0]);
    linnet_tensor_release(sequence);
    return make_container(type, vectors, 2, origin, map);
}

bool parse_container_proto(bytes message, linnet_type type, const char *origin,
                           linnet_tensor **container) {
    if (!is_container_proto(message, type))
        return FAIL("%s: expected a %s", origin, type_text(type).text);
    bytes rest = message;
    size_t count = 0;
    for (field f; take_field(&rest, &f);)
        count += f.tag == item_tag(type);
    if (rest.size)
        return FAIL("%s: the %s is cut off or damaged", origin, linnet_type_name(type));
    if (is_map(type))
        return parse_map(message, type, origin, container);
    linnet_tensor **items = allocate(count, sizeof(linnet_tensor *)), **next = items;
    for (field f; take_field(&message, &f);)
        if (f.tag == item_tag(type) && !parse_item(f.content, item_type(type), origin, next++))
            break;
    bool made = make_container(type, items, count, origin, container);
    free(items);
    return made;
}

/* ---- Writing. Each function gives the bytes that it writes, and a null file only counts. ---- */

static size_t put_varint(FILE *file, uint64_t number) {
    size_t size = 0;
    do {
        if (file)
            fputc((int)(number & 0x7f) | (number > 0x7f) << 7, file);
        size++;
    } while (number >>= 7);
    return size;
}

static size_t put_number(FILE *file, uint64_t tag, uint64_t number) {
    size_t size = put_varint(file, tag);
    return size + put_varint(file, number);
}

static size_t put_bytes(FILE *file, uint64_t tag, const void *content, size_t size) {
    size_t head = put_number(file, tag, size);
    if (file)
        fwrite(content, 1, size, file);
    return head + size;
}

static size_t put_string(FILE *file, uint64_t tag, const linnet_tensor *t, size_t index) {
    size_t size;
    const char *text = linnet_tensor_string(t, index, &size);
    return put_bytes(file, tag, text, size);
}

/* All of a tensor or container, or with an `index`, one element as a scalar. */
typedef size_t writer(FILE *file, const linnet_tensor *t, size_t index);

static size_t put_message(FILE *file, uint64_t tag, writer *put, const linnet_tensor *t,
                          size_t index) {
    size_t size = put(NULL, t, index), head = put_number(file, tag, size);
    return head + (file ? put(file, t, index) : size);
}

static size_t put_tensor(FILE *file, const linnet_tensor *t, size_t index) {
    bool whole = index == NOT_FOUND;
    linnet_type type = linnet_tensor_type(t);
    size_t size = 0, first = whole ? 0 : index, count = whole ? linnet_tensor_count(t) : 1;
    for (size_t axis = 0; whole && axis < linnet_tensor_rank(t); axis++)
        size += put_number(file, NUMBER(TENSOR_DIMS), (uint64_t)linnet_tensor_dims(t)[axis]);
    size += put_number(file, NUMBER(TENSOR_TYPE), type);
    if (type != LINNET_STRING)
        return size + put_bytes(file, BYTES(TENSOR_RAW),
                                (char *)linnet_tensor_data(t) + first * linnet_type_size(type),
                                divide_up(count * linnet_type_bits(type), 8));
    for (size_t i = 0; i < count; i++)
        size += put_string(file, BYTES(TENSOR_STRINGS), t, first + i);
    return size;
}

static size_t put_map_values(FILE *file, const linnet_tensor *values, size_t count) {
    size_t size = put_number(file, NUMBER(KIND), TENSOR_KIND);
    for (size_t i = 0; i < count; i++)
        size += put_message(file, BYTES(TENSOR_KIND + KIND_TO_FIELD), put_tensor, values, i);
    return size;
}

static uint64_t integer_at(const linnet_tensor *t, size_t index) {
    size_t size = linnet_type_size(linnet_tensor_type(t));
    uint64_t bits = number_at((unsigned char *)linnet_tensor_data(t) + index * size, size);
    bool is_signed = size && *linnet_type_name(linnet_tensor_type(t)) == 'i';
    uint64_t sign = is_signed ? (uint64_t)1 << (8 * size - 1) : 0;
    return (bits ^ sign) - sign;
}

static size_t put_map(FILE *file, const linnet_tensor *map) {
    const linnet_tensor *keys = linnet_container_item(map, 0);
    linnet_type type = key_type(linnet_tensor_type(map));
    size_t size = put_number(file, NUMBER(KIND), type),
           count = keys ? linnet_tensor_count(keys) : 0;
    for (size_t i = 0; i < count; i++)
        size += type == LINNET_STRING ? put_string(file, BYTES(MAP_STRING_KEYS), keys, i)
                                      : put_number(file, NUMBER(MAP_KEYS), integer_at(keys, i));
    return size + put_message(file, BYTES(MAP_VALUES), put_map_values,
                              linnet_container_item(map, 1), count);
}

static size_t put_value(FILE *file, const linnet_tensor *t, size_t index) {
    linnet_type type = linnet_tensor_type(t);
    if (!is_container(type))
        return put_tensor(file, t, index);
    if (is_map(type))
        return put_map(file, t);
    /* ONNX's own tools take an optional to be empty only if it has no kind. */
    bool is_absent = (type & LINNET_OPTIONAL) && !linnet_container_count(t);
    size_t size = put_number(file, NUMBER(KIND), is_absent ? 0 : kind_of(item_type(type)));
    for (size_t i = 0; i < linnet_container_count(t); i++)
        size += put_message(file, item_tag(type), put_value, linnet_container_item(t, i), index);
    return size;
}

void write_proto(FILE *file, const char *name, const linnet_tensor *t) {
    put_bytes(file, is_container(linnet_tensor_type(t)) ? BYTES(NAME) : BYTES(TENSOR_NAME), name,
              strlen(name));
    put_value(file, t, NOT_FOUND);
}
