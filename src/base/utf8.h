/* Reading and writing UTF-8. These keep no state. */
#ifndef LINNET_BASE_UTF8_H
#define LINNET_BASE_UTF8_H

#include "base/util.h"

enum { LAST_CHARACTER = 0x10ffff, NOT_A_CHARACTER, LONGEST_CHARACTER = 4 };

typedef struct {
    const char *at;
    size_t size;
} text_view;

/* False for a surrogate, and beyond LAST_CHARACTER. */
static inline bool is_character(uint32_t code) {
    return code <= LAST_CHARACTER && (code < 0xd800 || code > 0xdfff);
}

/* The part of utf8_read for characters beyond ASCII. */
uint32_t utf8_read_long(text_view text, size_t *at);

/* Reads the character at `*at` and moves past it. A stray byte is NOT_A_CHARACTER, and
 * nothing after the first wrong byte is read. */
static inline uint32_t utf8_read(text_view text, size_t *at) {
    uint8_t first = (uint8_t)text.at[*at];
    if (first >= 0x80)
        return utf8_read_long(text, at);
    ++*at;
    return first;
}

static inline bool utf8_continues(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* Gives the character's size, and writes it unless `out` is null. */
size_t utf8_write(char *out, uint32_t character);
/* The offset of the first byte that is not UTF-8, or the size. */
size_t utf8_valid_size(text_view text);

#endif
