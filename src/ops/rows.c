#include "ops/rows.h"

#include <string.h>

enum { LONGEST_MOVE = 32 };

/* A row of `move` to twice as many bytes is two moves, which may overlap. */
static inline __attribute__((always_inline)) void
move_rows(row_set out, const char *in, size_t in_step, size_t bytes, size_t move) {
    char *to = out.first;
    if (bytes == move) {
#pragma GCC unroll 4
        for (size_t i = 0; i < out.count; i++)
            memcpy(to + i * out.step, in + (ptrdiff_t)(i * in_step), move);
        return;
    }
    for (size_t i = 0, last = bytes - move; i < out.count; i++, to += out.step) {
        memcpy(to, in + (ptrdiff_t)(i * in_step), move);
        memcpy(to + last, in + (ptrdiff_t)(i * in_step) + last, move);
    }
}

void copy_rows(row_set out, const void *in, size_t in_step, size_t bytes) {
    if (bytes > (size_t)2 * LONGEST_MOVE)
        for (size_t i = 0; i < out.count; i++)
            memcpy((char *)out.first + i * out.step, (const char *)in + (ptrdiff_t)(i * in_step),
                   bytes);
    else if (bytes >= LONGEST_MOVE)
        move_rows(out, in, in_step, bytes, LONGEST_MOVE);
    else if (bytes >= 16)
        move_rows(out, in, in_step, bytes, 16);
    else if (bytes >= 8)
        move_rows(out, in, in_step, bytes, 8);
    else if (bytes >= 4)
        move_rows(out, in, in_step, bytes, 4);
    else if (bytes >= 2)
        move_rows(out, in, in_step, bytes, 2);
    else if (bytes)
        move_rows(out, in, in_step, 1, 1);
}

void fill_rows(row_set out, const void *element, size_t size, size_t length) {
    uint64_t word = 0, line[CACHE_LINE / sizeof word];
    memcpy(&word, element, size);
    for (size_t width = size; width < sizeof word; width *= 2)
        word |= word << 8 * width;
    for (size_t i = 0; i < COUNT_OF(line); i++)
        line[i] = word;
    size_t bytes = size * length;
    if (bytes <= sizeof line) {
        copy_rows(out, line, 0, bytes);
        return;
    }
    for (size_t i = 0; i < out.count; i++) {
        char *row = (char *)out.first + i * out.step;
        for (size_t at = 0; at + sizeof line < bytes; at += sizeof line)
            memcpy(row + at, line, sizeof line);
        memcpy(row + bytes - sizeof line, line, sizeof line);
    }
}
