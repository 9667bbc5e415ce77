#include "cli.h"

static bool is_character(uint32_t code) {
    return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

static size_t length_of(uint32_t code) {
    return 1u + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

size_t utf8_decode(const char *text, size_t size, uint32_t *code) {
    const unsigned char *at = (const unsigned char *)text;
    *code = at[0];
    if (at[0] < 0xc0 || at[0] >= 0xf8)
        return at[0] < 0x80;
    size_t length = 2u + (at[0] >= 0xe0) + (at[0] >= 0xf0), read = 1;
    uint32_t decoded = at[0] & (0x7fu >> length);
    for (; read < min_size(length, size) && (at[read] & 0xc0) == 0x80; read++)
        decoded = decoded << 6 | (at[read] & 0x3f);
    if (read < length || !is_character(decoded) || length_of(decoded) != length)
        return 0;
    *code = decoded;
    return length;
}

size_t utf8_encode(uint32_t code, char *out) {
    if (!is_character(code))
        return 0;
    size_t length = length_of(code);
    for (size_t i = length - 1; i; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(length == 1 ? code : (0xff00u >> length | code) & 0xff);
    return length;
}
