/* With the count of planes known, compilers turn these loops into a few shuffles. */
#include "cpu/microkernels/movement/movement.h"
#include "cpu/microkernels/vector.h"

// NOLINTBEGIN(bugprone-macro-parentheses): they are types

/* Whole blocks leave the compiler no remainder to write a loop for. */
enum { BLOCK = 32 };

#define SPLIT(name, type, count)                                                                   \
    static void name(void *restrict planes, size_t stride, const void *restrict pixels,            \
                     size_t length) {                                                              \
        typedef type unaligned __attribute__((aligned(1), may_alias));                             \
        const unaligned *x = pixels;                                                               \
        for (size_t next = 0; next < length; next += BLOCK) {                                      \
            size_t at = min_size(next, length - BLOCK);                                            \
            type block[count][BLOCK];                                                              \
            for (size_t i = 0; i < BLOCK; i++)                                                     \
                FOR_UNROLLED (size_t j = 0; j < count; j++)                                        \
                    block[j][i] = x[(at + i) * count + j];                                         \
            FOR_UNROLLED (size_t j = 0; j < count; j++)                                            \
                for (size_t i = 0; i < BLOCK; i++)                                                 \
                    ((type *)planes)[j * stride + at + i] = block[j][i];                           \
        }                                                                                          \
    }

#define MERGE(name, type, count)                                                                   \
    static void name(void *restrict pixels, size_t stride, const void *restrict planes,            \
                     size_t length) {                                                              \
        typedef type unaligned __attribute__((aligned(1), may_alias));                             \
        const unaligned *x = planes;                                                               \
        for (size_t next = 0; next < length; next += BLOCK) {                                      \
            size_t at = min_size(next, length - BLOCK);                                            \
            for (size_t i = 0; i < BLOCK; i++)                                                     \
                FOR_UNROLLED (size_t j = 0; j < count; j++)                                        \
                    ((type *)pixels)[(at + i) * count + j] = x[j * stride + at + i];               \
        }                                                                                          \
    }

#define LOOPS(LOOP, name, type)                                                                    \
    LOOP(name##_2, type, 2) LOOP(name##_3, type, 3) LOOP(name##_4, type, 4)

// NOLINTEND(bugprone-macro-parentheses)

LOOPS(SPLIT, split_bytes, uint8_t)
LOOPS(SPLIT, split_shorts, uint16_t)
LOOPS(SPLIT, split_words, uint32_t)
LOOPS(SPLIT, split_longs, uint64_t)
LOOPS(MERGE, merge_bytes, uint8_t)
LOOPS(MERGE, merge_shorts, uint16_t)
LOOPS(MERGE, merge_words, uint32_t)
LOOPS(MERGE, merge_longs, uint64_t)

#define ROW(name)                                                                                  \
    { name##_2, name##_3, name##_4 }

static bool transpose_thin(void *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                           size_t columns, size_t size) {
    static void (*const loops[2][4][3])(void *, size_t, const void *, size_t) = {
        {ROW(split_bytes), ROW(split_shorts), ROW(split_words), ROW(split_longs)},
        {ROW(merge_bytes), ROW(merge_shorts), ROW(merge_words), ROW(merge_longs)}};
    bool merges = rows < columns;
    size_t side = min_size(rows, columns), length = max_size(rows, columns);
    if (side < 2 || side > MOST_INTERLEAVED || length < BLOCK ||
        (merges ? y_stride : x_stride) != side)
        return false;
    loops[merges][__builtin_ctz((unsigned)size)][side - 2](y, merges ? x_stride : y_stride, x,
                                                           length);
    return true;
}

const interleave_config ISA_SYMBOL(interleave_config) = {transpose_thin};
