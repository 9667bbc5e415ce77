#include "cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static char *complaints;

static void *required(void *memory) {
    if (memory)
        return memory;
    progress_end();
    fputs("linnet: error: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    return required(calloc(max_size(count, 1), size));
}

void *grow(void *items, size_t count, size_t size) {
    if (!(count & (count - 1)))
        items = realloc(items, size_product(max_size(2 * count, 1), size));
    memset((char *)required(items) + count * size, 0, size);
    return items;
}

static PRINTF_LIKE(1, 0) char *format_list(const char *format, va_list args) {
    return required(text_vformat(format, args));
}

char *format_text(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = format_list(format, args);
    va_end(args);
    return text;
}

/* Gives the line as it was shown, which the caller frees. */
static PRINTF_LIKE(3, 0) char *emit(FILE *stream, const char *prefix, const char *format,
                                    va_list args) {
    char *raw = format_list(format, args), *safe = allocate(text_escape(NULL, raw) + 1, 1);
    text_escape(safe, raw);
    progress_end();
    if (stream == stderr)
        fflush(stdout);
    fprintf(stream, "%s%s\n", prefix, safe);
    free(raw);
    return safe;
}

#define EMIT(line, stream, prefix)                                                                 \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    (line) = emit(stream, prefix, format, args);                                                   \
    va_end(args)

void print_line(const char *format, ...) {
    char *line;
    EMIT(line, stdout, "");
    free(line);
}

void note(const char *format, ...) {
    char *line;
    EMIT(line, stderr, "linnet: note: ");
    free(line);
}

void complain(const char *format, ...) {
    char *line, *earlier = complaints;
    EMIT(line, stderr, "linnet: error: ");
    complaints = format_text("%s%s%s", earlier ? earlier : "", earlier ? "\n" : "", line);
    free(earlier);
    free(line);
}

char *take_complaints(void) {
    char *taken = complaints;
    complaints = NULL;
    return taken;
}

void complain_of(linnet_status *status, const char *context) {
    complain("%s%s%s", context ? context : "", context ? ": " : "", linnet_status_message(status));
    linnet_status_free(status);
}

strbuf dims_text(const int64_t *dims, const char *const *names, size_t rank) {
    strbuf p = {0};
    strbuf_printf(&p, "[");
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] >= 0)
            strbuf_printf(&p, "%s%" PRId64, axis ? ", " : "", dims[axis]);
        else
            strbuf_printf(&p, "%s%s", axis ? ", " : "", names && *names[axis] ? names[axis] : "?");
    }
    strbuf_printf(&p, "]");
    return p;
}

strbuf type_text(linnet_type type) {
    strbuf p = {0};
    for (; is_container(type); type = item_type(type)) {
        if (is_map(type))
            strbuf_printf(&p, "map from %s to ", linnet_type_name(key_type(type)));
        else
            strbuf_printf(&p, "%s", type & LINNET_OPTIONAL ? "optional " : "sequence of ");
    }
    strbuf_printf(&p, "%s", linnet_type_name(type));
    return p;
}

strbuf tensor_text(const linnet_tensor *t) {
    linnet_type type = linnet_tensor_type(t);
    strbuf p = type_text(type);
    size_t count = linnet_container_count(t);
    if (is_map(type) && count)
        count = linnet_tensor_count(linnet_container_item(t, 0));
    if (is_container(type))
        strbuf_printf(&p, ", %zu item%s", count, count == 1 ? "" : "s");
    else
        strbuf_printf(&p, " %s",
                      dims_text(linnet_tensor_dims(t), NULL, linnet_tensor_rank(t)).text);
    return p;
}

strbuf port_text(const linnet_port *port) {
    strbuf p = {0};
    strbuf_printf(&p, "%s", port->type ? type_text(port->type).text : "any type");
    if (!key_type(port->type))
        strbuf_printf(&p, " %s",
                      port->rank < 0
                          ? "of any shape"
                          : dims_text(port->dims, port->dim_names, (size_t)port->rank).text);
    return p;
}

strbuf bytes_text(double size) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB"};
    size_t unit = 0;
    for (; size >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1000;
    strbuf p = {0};
    strbuf_printf(&p, "%.*f %s", unit > 0, size, units[unit]);
    return p;
}
