/* NumPy's .npy format: a magic string, a version, a Python dictionary as text, and the elements. */
#include "cli.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof MAGIC - 1, HEADER_ALIGNMENT = 64 };

static const struct {
    const char *code;
    linnet_type type;
} codes[] = {
    {"f4", LINNET_FLOAT32}, {"f8", LINNET_FLOAT64}, {"f2", LINNET_FLOAT16}, {"b1", LINNET_BOOL},
    {"i1", LINNET_INT8},    {"i2", LINNET_INT16},   {"i4", LINNET_INT32},   {"i8", LINNET_INT64},
    {"u1", LINNET_UINT8},   {"u2", LINNET_UINT16},  {"u4", LINNET_UINT32},  {"u8", LINNET_UINT64},
};

typedef struct {
    linnet_type type;
    size_t size, unit; /* of an element, and of the numbers in it, whose bytes have an order */
    bool big_endian, fortran_order, is_untyped;
    size_t rank;
    int64_t dims[LINNET_MAX_RANK];
} layout;

bool is_npy(bytes data) {
    return data.size && memcmp(data.at, MAGIC, min_size(data.size, MAGIC_SIZE)) == 0;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* The text after `'key':`, or "" if the dictionary lacks it. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at || !at[strlen(key)])
        return "";
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

/* Strings have a fixed length, of 4-byte code points or of bytes, and are padded with zeros. */
static bool is_string_code(const char *code, int length, layout *l) {
    char *end;
    if ((*code != 'U' && *code != 'S') || !isdigit((unsigned char)code[1]))
        return false;
    l->type = LINNET_STRING;
    l->unit = *code == 'U' ? 4 : 1;
    l->size = size_product(to_size(strtoull(code + 1, &end, 10)), l->unit);
    return end == code + length && l->size;
}

static bool parse_type(const char *text, const char *origin, layout *l) {
    if (*text == '[')
        return FAIL("%s: this is a structured array; expected plain numbers", origin);
    const char *code = text + 1 + (text[1] && strchr("<>|=", text[1]));
    int length = (int)strcspn(code, "'\"");
    l->big_endian = text[1] == '>';
    /* This is how the types of ml_dtypes are saved. */
    l->is_untyped =
        length == 2 && (strncmp(code, "f1", 2) == 0 || (*code == 'V' && strchr("12", code[1])));
    for (size_t i = 0; length == 2 && i < COUNT_OF(codes); i++) {
        l->type = codes[i].type;
        l->size = l->unit = linnet_type_size(l->type);
        if ((l->is_untyped ? 'u' : *code) == *codes[i].code && code[1] == codes[i].code[1])
            return true;
    }
    if (is_string_code(code, length, l))
        return true;
    const char *kind = "elements";
    if (*code == 'O')
        kind = "pickled Python objects";
    else if (*code == 'c')
        kind = "complex numbers";
    return FAIL(
        "%s: the array holds %s of type '%.*s'; expected floats, integers, bool or strings%s",
        origin, kind, length, code, *code == 'O' ? ". For strings, save array.astype(str)" : "");
}

static bool parse_shape(const char *text, const char *origin, layout *l) {
    for (text = skip_spaces(text + 1); isdigit((unsigned char)*text); text += strspn(text, "L, ")) {
        if (l->rank == LINNET_MAX_RANK)
            return FAIL("%s: the array's rank is above the limit of %d", origin, LINNET_MAX_RANK);
        char *end;
        l->dims[l->rank++] = strtoll(text, &end, 10);
        text = end;
    }
    return *text == ')' || FAIL("%s: the .npy header's shape is damaged", origin);
}

static bool parse_header(const char *header, const char *origin, layout *l) {
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order"),
               *shape = value_of(header, "shape");
    l->fortran_order = strncmp(order, "True", 4) == 0;
    if (!*type || *shape != '(' || (!l->fortran_order && strncmp(order, "False", 5) != 0))
        return FAIL("%s: the .npy header is damaged; expected descr, fortran_order and shape",
                    origin);
    return parse_type(type, origin, l) && parse_shape(shape, origin, l);
}

/* Copies in the file's order, to where each element belongs in a row-major tensor. */
static void place_elements(const layout *l, const unsigned char *from, unsigned char *to,
                           size_t count) {
    size_t size = l->size, strides[LINNET_MAX_RANK], index[LINNET_MAX_RANK] = {0}, at = 0;
    if (!l->fortran_order && !l->big_endian) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t axis = l->rank, stride = size; axis--; stride *= (size_t)l->dims[axis])
        strides[axis] = stride;
    for (size_t i = 0; i < count; i++, from += size) {
        for (size_t byte = 0; byte < size; byte++)
            to[at + byte] = from[l->big_endian ? byte ^ (l->unit - 1) : byte];
        if (!l->fortran_order)
            at += size;
        for (size_t axis = 0; l->fortran_order && axis < l->rank; axis++) {
            at += strides[axis];
            if (++index[axis] < (size_t)l->dims[axis])
                break;
            at -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
}

static bool store_string(const layout *l, unsigned char *padded, const char *origin,
                         linnet_tensor *t, size_t index) {
    size_t end = l->size, size = 0;
    while (end && !number_at(padded + end - l->unit, l->unit))
        end -= l->unit;
    /* UTF-8 is never longer, so it can take the same place. */
    for (size_t at = 0, length; l->unit > 1 && at < end; at += l->unit, size += length) {
        uint32_t code = (uint32_t)number_at(padded + at, l->unit);
        if (!is_character(code))
            return FAIL("%s: string %zu holds U+%04" PRIX32 ", which is not a character", origin,
                        index, code);
        length = utf8_write((char *)padded + size, code);
    }
    return succeeded(linnet_tensor_set_string(t, index, (char *)padded, l->unit > 1 ? size : end),
                     origin);
}

static bool fill_tensor(const layout *l, const unsigned char *from, const char *origin,
                        linnet_tensor *t) {
    size_t count = linnet_tensor_count(t);
    if (l->type != LINNET_STRING) {
        place_elements(l, from, linnet_tensor_data(t), count);
        return true;
    }
    unsigned char *ordered = allocate(count * l->size, 1);
    place_elements(l, from, ordered, count);
    bool stored = true;
    for (size_t i = 0; stored && i < count; i++)
        stored = store_string(l, ordered + i * l->size, origin, t, i);
    free(ordered);
    return stored;
}

bool parse_npy(bytes data, const char *origin, named_tensor *item) {
    if (!is_npy(data))
        return FAIL("%s: expected a .npy array", origin);
    unsigned version = data.size > MAGIC_SIZE ? data.at[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return FAIL("%s: .npy version %u is not supported; expected 1, 2 or 3", origin, version);
    size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + length_size;
    size_t length =
        data.size < start ? 0 : (size_t)number_at(data.at + MAGIC_SIZE + 2, length_size);
    if (data.size < start + length)
        return FAIL("%s: the file is cut off inside its .npy header", origin);
    char *header = memcpy(allocate(length + 1, 1), data.at + start, length);
    layout l = {0};
    bool valid = parse_header(header, origin, &l);
    free(header);
    if (!valid)
        return false;
    size_t needed = l.size, present = data.size - start - length;
    for (size_t axis = 0; axis < l.rank; axis++)
        needed = size_product(needed, (size_t)l.dims[axis]);
    if (present < needed)
        return FAIL("%s: the file is cut off: %s %s needs %zu bytes of data, and it has %zu",
                    origin, linnet_type_name(l.type), dims_text(l.dims, NULL, l.rank).text, needed,
                    present);
    if (present > needed)
        note("%s: ignoring %zu bytes after the array", origin, present - needed);
    item->is_untyped = l.is_untyped;
    return succeeded(linnet_tensor_create(l.type, l.dims, l.rank, &item->tensor), origin) &&
           fill_tensor(&l, data.at + start + length, origin, item->tensor);
}

/* ---- Writing ---- */

bool fits_npy(const linnet_tensor *t) {
    const char *text;
    for (size_t i = 0, size; (text = linnet_tensor_string(t, i, &size)); i++)
        if (size && !text[size - 1])
            return false;
    return !is_container(linnet_tensor_type(t));
}

static void write_header(FILE *file, const linnet_tensor *t, char kind, size_t width) {
    size_t rank = linnet_tensor_rank(t);
    bool has_order = kind == 'U' || (kind != 'S' && width > 1);
    strbuf header = {0};
    strbuf_printf(&header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                  has_order ? '<' : '|', kind, width);
    for (size_t axis = 0; axis < rank; axis++)
        strbuf_printf(&header, "%s%" PRId64, axis ? ", " : "", linnet_tensor_dims(t)[axis]);
    strbuf_printf(&header, "%s), }", rank == 1 ? "," : "");
    int start = MAGIC_SIZE + 4,
        length = (int)round_up((size_t)start + header.length + 1, HEADER_ALIGNMENT) - start;
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, length & 0xff, length >> 8, length - 1,
            header.text);
}

/* Gives the number of characters, or NOT_FOUND if it is not UTF-8. `out` may be null. */
static size_t decode(const char *text, size_t size, uint32_t *out) {
    size_t count = 0;
    for (size_t at = 0; at < size; count++) {
        uint32_t code = utf8_read((text_view){text, size}, &at);
        if (code == NOT_A_CHARACTER)
            return NOT_FOUND;
        if (out)
            out[count] = code;
    }
    return count;
}

/* As text if all are UTF-8, and otherwise as bytes. */
static void write_strings(FILE *file, const linnet_tensor *t) {
    size_t most_bytes = 1, most_characters = 1, size;
    const char *text;
    for (size_t i = 0; (text = linnet_tensor_string(t, i, &size)); i++) {
        most_bytes = max_size(most_bytes, size);
        most_characters = max_size(most_characters, decode(text, size, NULL));
    }
    bool is_text = most_characters != NOT_FOUND;
    size_t room = is_text ? most_characters * sizeof(uint32_t) : most_bytes;
    write_header(file, t, is_text ? 'U' : 'S', is_text ? most_characters : most_bytes);
    void *padded = allocate(room, 1);
    for (size_t i = 0; (text = linnet_tensor_string(t, i, &size)); i++) {
        memset(padded, 0, room);
        if (is_text)
            decode(text, size, padded);
        else
            memcpy(padded, text, size);
        fwrite(padded, 1, room, file);
    }
    free(padded);
}

void write_npy(FILE *file, const linnet_tensor *tensor) {
    linnet_type type = linnet_tensor_type(tensor);
    if (type == LINNET_STRING)
        write_strings(file, tensor);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].type != type)
            continue;
        write_header(file, tensor, *codes[i].code, linnet_type_size(type));
        fwrite(linnet_tensor_data(tensor), linnet_type_size(type), linnet_tensor_count(tensor),
               file);
    }
}
