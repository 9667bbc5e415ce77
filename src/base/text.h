/* Text that is safe to show, and short messages built in pieces. */
#ifndef LINNET_BASE_TEXT_H
#define LINNET_BASE_TEXT_H

#include "base/util.h"

#include <stdarg.h>

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
size_t text_printable_length(const char *text);

/* Copies `text` with every other byte as \xNN. Returns the length of the result, and writes it
 * unless `out` is null. */
size_t text_escape(char *out, const char *text);

/* These give a string that the caller frees, or null when out of memory. */
char *text_copy(const char *text);
char *text_vformat(const char *format, va_list args) PRINTF_LIKE(1, 0);

/* Whether the first `limit` bytes, or all if the strings are shorter, are equal apart from the case
 * of ASCII letters. The host's locale has no effect. */
bool text_same_prefix_ignoring_case(const char *a, const char *b, size_t limit);

static inline bool text_same_ignoring_case(const char *a, const char *b) {
    return text_same_prefix_ignoring_case(a, b, SIZE_MAX);
}

/* A bounded string that ends in "..." when it overflows. Start from {0}. */
typedef struct {
    size_t length;
    char text[400];
} strbuf;

void strbuf_printf(strbuf *p, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
