#include "base/text.h"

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
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return !is_hidden(bytes[0]);
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = 2u + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t c = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (bytes[i] & 0x3f);
    }
    bool valid = c >= smallest[length] && c <= 0x10ffff && (c < 0xd800 || c > 0xdfff);
    return valid && !is_hidden(c) ? length : 0;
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
