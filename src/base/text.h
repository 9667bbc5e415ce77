/* Text that is safe to show, and short messages built in pieces. */
#ifndef LINNET_BASE_TEXT_H
#define LINNET_BASE_TEXT_H

#include "base/util.h"

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
size_t text_printable_length(const char *text);

/* Copies `text` with every other byte as \xNN. Returns the length of the result, and writes it
 * unless `out` is null. */
size_t text_escape(char *out, const char *text);

/* A bounded string that ends in "..." when it overflows. Start from {0}. */
typedef struct {
    size_t length;
    char text[400];
} strbuf;

void strbuf_printf(strbuf *p, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
