#include "ops/rows.h"

#include "ops/built.h"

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

/* Stores are scarcer than loads, so adjacent results of 4 or 8 bytes are stored 16 bytes at a time.
 */
static void gather_words(row_set *out, const char **in, size_t in_step) {
    typedef uint32_t word __attribute__((aligned(1), may_alias));
    typedef uint64_t wide_word __attribute__((aligned(1), may_alias));
    typedef uint32_t words __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t wide_words __attribute__((vector_size(16), aligned(1), may_alias));
    const ptrdiff_t step = (ptrdiff_t)in_step;
    const char *x = *in;
    char *y = out->first;
    size_t left = out->count;
    /* Every second word is a shuffle. */
    for (; out->step == 4 && step == 8 && left > 4; left -= 4, x += 32, y += 16) {
        words low = *(const words *)x, high = *(const words *)(x + 16);
        *(words *)y = (words){low[0], low[2], high[0], high[2]};
    }
    for (; out->step == 4 && left > 4; left -= 4, x += 4 * step, y += 16)
        *(words *)y = (words){*(const word *)x, *(const word *)(x + step),
                              *(const word *)(x + 2 * step), *(const word *)(x + 3 * step)};
    size_t pairs = out->step == 8 && left ? (left - 1) / 2 : 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < pairs; i++, left -= 2, x += 2 * step, y += 16)
        *(wide_words *)y = (wide_words){*(const wide_word *)x, *(const wide_word *)(x + step)};
    *out = (row_set){y, out->step, left};
    *in = x;
}

void copy_each_row(void *first, size_t step, size_t count, const void *from, size_t in_step,
                   size_t bytes) {
    row_set out = {first, step, count};
    const char *in = from;
    if (IS_BUILT(Cast_tuned) && out.step == bytes && (bytes == 4 || bytes == 8))
        gather_words(&out, &in, in_step);
    if (bytes > (size_t)2 * LONGEST_MOVE)
        for (size_t i = 0; i < out.count; i++)
            memcpy((char *)out.first + i * out.step, in + (ptrdiff_t)(i * in_step), bytes);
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

void fill_each_row(void *first, size_t step, size_t count, const void *element, size_t size,
                   size_t length) {
    const row_set out = {first, step, count};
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
