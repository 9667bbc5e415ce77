#include "base/text.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Controls, line separators and the marks that reorder what a terminal shows. */
static bool is_hidden(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

size_t text_printable_length(const char *text) {
    size_t length = 0;
    uint32_t c = utf8_read((text_view){text, LONGEST_CHARACTER}, &length);
    return c == NOT_A_CHARACTER || is_hidden(c) ? 0 : length;
}

size_t text_escape(char *out, const char *text) {
    size_t written = 0;
    while (*text) {
        size_t length = text_printable_length(text);
        if (out && length)
            memcpy(out + written, text, length);
        else if (out)
            snprintf(out + written, 5, "\\x%02x", (unsigned char)*text);
        written += length ? length : 4;
        text += length ? length : 1;
    }
    if (out)
        out[written] = 0;
    return written;
}

char *text_copy(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *text_vformat(const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, args);
    return text;
}

static int lower_case(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool text_same_prefix_ignoring_case(const char *a, const char *b, size_t limit) {
    for (size_t i = 0; i < limit && (a[i] || b[i]); i++)
        if (lower_case(a[i]) != lower_case(b[i]))
            return false;
    return true;
}

void strbuf_printf(strbuf *p, const char *format, ...) {
    size_t room = sizeof p->text - p->length;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(p->text + p->length, room, format, args);
    va_end(args);
    if (length >= 0 && (size_t)length < room) {
        p->length += (size_t)length;
        return;
    }
    p->length = sizeof p->text - 1;
    memcpy(p->text + p->length - 3, "...", 4);
}
