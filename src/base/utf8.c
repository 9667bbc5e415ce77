#include "base/utf8.h"

static size_t encoded_size(uint32_t character) {
    return 1u + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
}

uint32_t utf8_read_long(text_view text, size_t *at) {
    size_t start = (*at)++;
    uint8_t first = (uint8_t)text.at[start];
    size_t size = 2u + (first >= 0xe0) + (first >= 0xf0);
    if (first < 0xc0 || first >= 0xf8 || size > text.size - start)
        return NOT_A_CHARACTER;
    uint32_t character = first & 0x7fu >> size;
    for (size_t i = 1; i < size; i++) {
        if (!utf8_continues(text.at[start + i]))
            return NOT_A_CHARACTER;
        character = character << 6 | (text.at[start + i] & 0x3f);
    }
    if (encoded_size(character) != size || !is_character(character))
        return NOT_A_CHARACTER;
    *at = start + size;
    return character;
}

size_t utf8_write(char *out, uint32_t character) {
    size_t size = encoded_size(character);
    if (!out)
        return size;
    for (size_t i = size - 1; i; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(size == 1 ? character : 0xf00u >> size | character);
    return size;
}

size_t utf8_valid_size(text_view text) {
    for (size_t at = 0; at < text.size;)
        if (utf8_read(text, &at) == NOT_A_CHARACTER)
            return at - 1;
    return text.size;
}
