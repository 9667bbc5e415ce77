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
    bool big_endian, fortran_order;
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

static bool parse_type(const char *text, const char *origin, layout *l) {
    if (*text == '[')
        return FAIL("%s: this is a structured array; expected plain numbers", origin);
    const char *code = text + 1 + (text[1] && strchr("<>|=", text[1]));
    int length = (int)strcspn(code, "'\"");
    l->big_endian = text[1] == '>';
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        l->type = codes[i].type;
        if (length == 2 && strncmp(code, codes[i].code, 2) == 0)
            return true;
    }
    const char *kind = "elements";
    if (*code == 'O')
        kind = "pickled Python objects";
    else if (*code == 'U' || *code == 'S')
        kind = "strings";
    else if (*code == 'c')
        kind = "complex numbers";
    return FAIL("%s: the array holds %s of type '%.*s'; expected floats, integers or bool", origin,
                kind, length, code);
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
    size_t size = linnet_type_size(l->type), strides[LINNET_MAX_RANK], index[LINNET_MAX_RANK] = {0},
           at = 0;
    if (!l->fortran_order && !l->big_endian) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t axis = l->rank, stride = size; axis--; stride *= (size_t)l->dims[axis])
        strides[axis] = stride;
    for (size_t i = 0; i < count; i++, from += size) {
        for (size_t byte = 0; byte < size; byte++)
            to[at + byte] = from[l->big_endian ? size - 1 - byte : byte];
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

bool parse_npy(bytes data, const char *origin, linnet_tensor **tensor) {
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
    size_t needed = linnet_type_size(l.type), present = data.size - start - length;
    for (size_t axis = 0; axis < l.rank; axis++)
        needed = size_product(needed, (size_t)l.dims[axis]);
    if (present < needed)
        return FAIL("%s: the file is cut off: %s %s needs %zu bytes of data, and it has %zu",
                    origin, linnet_type_name(l.type), dims_text(l.dims, NULL, l.rank).text, needed,
                    present);
    if (present > needed)
        note("%s: ignoring %zu bytes after the array", origin, present - needed);
    if (!succeeded(linnet_tensor_create(l.type, l.dims, l.rank, tensor), origin))
        return false;
    place_elements(&l, data.at + start + length, linnet_tensor_data(*tensor),
                   linnet_tensor_count(*tensor));
    return true;
}

void write_npy(FILE *file, const linnet_tensor *tensor) {
    size_t code = 0, size = linnet_type_size(linnet_tensor_type(tensor)),
           rank = linnet_tensor_rank(tensor);
    while (codes[code].type != linnet_tensor_type(tensor))
        code++;
    phrase header = {0};
    phrase_add(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               size == 1 ? '|' : '<', codes[code].code);
    for (size_t axis = 0; axis < rank; axis++)
        phrase_add(&header, "%s%" PRId64, axis ? ", " : "", linnet_tensor_dims(tensor)[axis]);
    phrase_add(&header, "%s), }", rank == 1 ? "," : "");
    int start = MAGIC_SIZE + 4,
        length = (int)round_up((size_t)start + header.length + 1, HEADER_ALIGNMENT) - start;
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, length & 0xff, length >> 8, length - 1,
            header.text);
    fwrite(linnet_tensor_data(tensor), size, linnet_tensor_count(tensor), file);
}
