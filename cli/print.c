#include "cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

static void *required(void *memory) {
    if (memory)
        return memory;
    fputs("linnet: error: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    return required(calloc(max_size(count, 1), size));
}

static PRINTF_LIKE(1, 0) char *format_list(const char *format, va_list args) {
    char *text;
    return required(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = format_list(format, args);
    va_end(args);
    return text;
}

static PRINTF_LIKE(3, 0) void emit(FILE *stream, const char *prefix, const char *format,
                                   va_list args, const char *suffix) {
    char *raw = format_list(format, args), *safe = allocate(text_escape(NULL, raw) + 1, 1);
    text_escape(safe, raw);
    if (stream == stderr)
        fflush(stdout);
    fprintf(stream, "%s%s%s", prefix, safe, suffix);
    free(raw);
    free(safe);
}

#define EMIT(stream, prefix, suffix)                                                               \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    emit(stream, prefix, format, args, suffix);                                                    \
    va_end(args)

void print_line(const char *format, ...) {
    EMIT(stdout, "", "\n");
}
void note(const char *format, ...) {
    EMIT(stderr, "linnet: note: ", "\n");
}
void complain(const char *format, ...) {
    EMIT(stderr, "linnet: error: ", "\n");
}

void complain_of(linnet_status *status, const char *context) {
    complain("%s%s%s", context ? context : "", context ? ": " : "", linnet_status_message(status));
    linnet_status_free(status);
}

phrase dims_text(const int64_t *dims, const char *const *names, size_t rank) {
    phrase p = {0};
    phrase_add(&p, "[");
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] >= 0)
            phrase_add(&p, "%s%" PRId64, axis ? ", " : "", dims[axis]);
        else
            phrase_add(&p, "%s%s", axis ? ", " : "", names && *names[axis] ? names[axis] : "?");
    }
    phrase_add(&p, "]");
    return p;
}

phrase tensor_text(const linnet_tensor *t) {
    phrase p = {0};
    phrase_add(&p, "%s %s", linnet_type_name(linnet_tensor_type(t)),
               dims_text(linnet_tensor_dims(t), NULL, linnet_tensor_rank(t)).text);
    return p;
}

phrase port_text(const linnet_port *port) {
    phrase p = {0};
    phrase_add(&p, "%s ", port->type ? linnet_type_name(port->type) : "not a tensor,");
    phrase_add(&p, "%s",
               port->rank < 0 ? "of any shape"
                              : dims_text(port->dims, port->dim_names, (size_t)port->rank).text);
    return p;
}

phrase bytes_text(double size) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB"};
    size_t unit = 0;
    for (; size >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1000;
    phrase p = {0};
    phrase_add(&p, "%.*f %s", unit > 0, size, units[unit]);
    return p;
}
