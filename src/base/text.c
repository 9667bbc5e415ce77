#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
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
