/* Inputs that are typed on the command line: --text, and --value in JSON. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Elements as text, which the library's Cast turns into numbers. */
typedef struct {
    bytes *words;
    size_t count;
    int64_t dims[LINNET_MAX_RANK];
    size_t rank;
    bool has_rank;
} element_list;

typedef struct {
    const char *at;
    const linnet_port *port;
} reader;

static void add_word(element_list *list, const char *text, size_t size) {
    list->words = grow(list->words, list->count, sizeof *list->words);
    list->words[list->count++] = (bytes){memcpy(allocate(size, 1), text, size), size};
}

/* A flat list or a single element takes the port's shape, with its last free axis as needed. */
static void fit_shape(element_list *list, const linnet_port *port) {
    if (!port || list->rank > 1 || port->rank < 0 || (size_t)port->rank == list->rank)
        return;
    int64_t dims[LINNET_MAX_RANK];
    size_t fixed = 1, rank = (size_t)port->rank, free_axis = rank;
    for (size_t axis = rank; axis--;) {
        dims[axis] = port->dims[axis] < 0 ? 1 : port->dims[axis];
        fixed = size_product(fixed, (size_t)dims[axis]);
        /* For a shape such as [batch, sequence], a flat list fills the last free axis. */
        if (port->dims[axis] < 0 && free_axis == rank)
            free_axis = axis;
    }
    if (free_axis < rank && fixed && list->count % fixed == 0)
        dims[free_axis] = (int64_t)(list->count / fixed);
    else if (fixed != list->count)
        return;
    memcpy(list->dims, dims, rank * sizeof *dims);
    list->rank = rank;
}

/* Frees the list whatever happens. */
static bool make_tensor(element_list *list, bool is_whole, linnet_type type, const char *input,
                        linnet_tensor **value) {
    linnet_tensor *strings = NULL;
    bool made =
        is_whole &&
        succeeded(linnet_tensor_create(LINNET_STRING, list->dims, list->rank, &strings), input);
    for (size_t i = 0; i < list->count; i++) {
        made = made && succeeded(linnet_tensor_set_string(strings, i, (char *)list->words[i].at,
                                                          list->words[i].size),
                                 input);
        free(list->words[i].at);
    }
    free(list->words);
    if (made && type == LINNET_STRING) {
        *value = strings;
        return true;
    }
    made = made && convert_within_range(strings, type, input, value);
    linnet_tensor_release(strings);
    return made;
}

bool make_strings(const char *const *texts, size_t count, const linnet_port *port,
                  linnet_tensor **value) {
    if (port->type != LINNET_STRING)
        return FAIL("input '%s' is %s, and --text is for strings; use --value", port->name,
                    port_text(port).text);
    element_list list = {.dims = {(int64_t)count}, .rank = 1};
    for (size_t i = 0; i < count; i++)
        add_word(&list, texts[i], strlen(texts[i]));
    fit_shape(&list, port);
    return make_tensor(&list, true, LINNET_STRING, port->name, value);
}

/* ---- JSON, read by the type that is wanted ---- */

static bool accept(reader *r, const char *word) {
    r->at += strspn(r->at, " \t\r\n");
    bool found = strncmp(r->at, word, strlen(word)) == 0;
    r->at += found ? strlen(word) : 0;
    return found;
}

static bool refuse(const reader *r, const char *expected) {
    return FAIL("--value for '%s' (%s): expected %s at %s%.20s%s", r->port->name,
                port_text(r->port).text, expected, *r->at ? "'" : "the end", r->at,
                *r->at ? "'" : "");
}

static bool read_hex(const char **at, uint32_t *code) {
    char digits[5] = {0};
    if (strncmp(*at, "\\u", 2) != 0 || strspn(*at + 2, "0123456789abcdefABCDEF") < 4)
        return false;
    *code = (uint32_t)strtoul(memcpy(digits, *at + 2, 4), NULL, 16);
    *at += 6;
    return true;
}

/* Gives the bytes written, or 0 for a faulty escape. */
static size_t read_escape(reader *r, char *out) {
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *simple = r->at[1] ? strchr(names, r->at[1]) : NULL;
    uint32_t code, low;
    if (simple) {
        r->at += 2;
        *out = meanings[simple - names];
        return 1;
    }
    if (!read_hex(&r->at, &code))
        return 0;
    if (code >> 10 == 0xd800 >> 10 && read_hex(&r->at, &low) && low >> 10 == 0xdc00 >> 10)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    return is_character(code) ? utf8_write(out, code) : 0;
}

static bool read_string(reader *r, element_list *list) {
    if (!accept(r, "\""))
        return refuse(r, "a string in double quotes");
    size_t size = 0, added = 1, room = 0;
    while (r->at[room] && r->at[room] != '"')
        room += r->at[room] == '\\' && r->at[room + 1] ? 2 : 1;
    char *text = allocate(room, 1);
    for (; added && *r->at && *r->at != '"'; size += added) {
        added = 1;
        if (*r->at == '\\')
            added = read_escape(r, text + size);
        else
            text[size] = *r->at++;
    }
    add_word(list, text, size);
    free(text);
    return (added || refuse(r, "a valid escape")) && (accept(r, "\"") || refuse(r, "a closing \""));
}

/* Rewrites 1e18 or 7.0 as plain digits. Cast would read them as doubles, and round large ones. */
static bool add_integer(const reader *r, size_t length, linnet_type type, element_list *list) {
    uint64_t size;
    if (!parse_whole_size(r->at, &size))
        return FAIL("input '%s' holds %.*s, which %s cannot hold", r->port->name,
                    (int)min_size(length, 40), r->at, linnet_type_name(type));
    char digits[32];
    add_word(list, digits,
             (size_t)snprintf(digits, sizeof digits, "%s%" PRIu64, *r->at == '-' && size ? "-" : "",
                              size));
    return true;
}

static bool read_element(reader *r, linnet_type type, element_list *list) {
    if (type == LINNET_STRING)
        return read_string(r, list);
    bool is_true = type == LINNET_BOOL && accept(r, "true");
    if (is_true || (type == LINNET_BOOL && accept(r, "false"))) {
        add_word(list, is_true ? "1" : "0", 1);
        return true;
    }
    /* JSON has quotes around a map's keys, and around NaN. */
    bool quoted = accept(r, "\"");
    char *end;
    errno = 0;
    double x = strtod(r->at, &end);
    if (end == r->at)
        return refuse(r, "a number");
    if (errno && isinf(x))
        return refuse(r, "a number within the type's range");
    if (is_real(type))
        add_word(list, r->at, (size_t)(end - r->at));
    else if (!add_integer(r, (size_t)(end - r->at), type, list))
        return false;
    r->at = end;
    return !quoted || accept(r, "\"") || refuse(r, "a closing \"");
}

/* After an opening bracket, whether another item follows. Clears `valid` if the text is faulty. */
static bool has_next(reader *r, size_t count, const char *closer, bool *valid) {
    if (!*valid || accept(r, closer))
        return false;
    *valid = !count || accept(r, ",") || refuse(r, *closer == ']' ? "',' or ']'" : "',' or '}'");
    return *valid;
}

static bool read_nested(reader *r, linnet_type type, size_t depth, element_list *list) {
    bool opens = accept(r, "["), is_first = !list->has_rank, valid = true;
    if (list->has_rank ? opens != (depth < list->rank) : opens && depth == LINNET_MAX_RANK)
        return refuse(r, "lists of one depth");
    list->has_rank |= !opens;
    list->rank = is_first ? depth + opens : list->rank;
    if (!opens)
        return read_element(r, type, list);
    size_t count = 0;
    for (; has_next(r, count, "]", &valid); count++)
        valid = read_nested(r, type, depth + 1, list);
    list->has_rank = true;
    if (is_first)
        list->dims[depth] = (int64_t)count;
    return valid && (list->dims[depth] == (int64_t)count || refuse(r, "lists of one length"));
}

static bool read_map(reader *r, linnet_type type, linnet_tensor **map) {
    element_list keys = {.rank = 1}, values = {.rank = 1};
    bool valid = accept(r, "{") || refuse(r, "'{'");
    while (has_next(r, keys.count, "}", &valid))
        valid = read_element(r, key_type(type), &keys) && (accept(r, ":") || refuse(r, "':'")) &&
                read_element(r, item_type(type), &values);
    keys.dims[0] = values.dims[0] = (int64_t)keys.count;
    linnet_tensor *vectors[2] = {0};
    valid = make_tensor(&keys, valid, key_type(type), r->port->name, &vectors[0]);
    make_tensor(&values, valid, item_type(type), r->port->name, &vectors[1]);
    return make_container(type, vectors, 2, r->port->name, map);
}

static bool read_value(reader *r, linnet_type type, linnet_tensor **value) {
    if (is_map(type))
        return read_map(r, type, value);
    if (!is_container(type)) {
        element_list list = {0};
        bool valid = read_nested(r, type, 0, &list);
        fit_shape(&list, r->port);
        return make_tensor(&list, valid, type, r->port->name, value);
    }
    bool is_optional = type & LINNET_OPTIONAL, valid = is_optional || accept(r, "[");
    if (!valid)
        return refuse(r, "'['");
    linnet_tensor **items = NULL;
    size_t count = 0;
    while (is_optional ? !count && !accept(r, "null") : has_next(r, count, "]", &valid)) {
        items = grow(items, count, sizeof(linnet_tensor *));
        valid = read_value(r, item_type(type), &items[count++]);
    }
    valid &= make_container(type, items, count, r->port->name, value);
    free(items);
    return valid;
}

bool parse_literal(const char *text, const linnet_port *port, linnet_tensor **value) {
    reader r = {text, port};
    bool valid = read_value(&r, port->type, value) &&
                 (!r.at[strspn(r.at, " \t\r\n")] || refuse(&r, "nothing more"));
    if (!valid) {
        linnet_tensor_release(*value);
        *value = NULL;
    }
    return valid;
}
