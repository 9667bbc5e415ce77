/* Transposes elements of one or two bytes, and thin matrices of eight. */
#include "cpu/cpu.h"

#include "ops/rows.h"

#include <string.h>

enum { VECTOR = 16, TILE = CACHE_LINE, THINNEST = 8 };

typedef uint8_t bytes __attribute__((vector_size(VECTOR)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bytes){__VA_ARGS__})
#endif

static inline void zip(bytes a, bytes b, size_t size, bytes *out) {
    out[0] = size == 1 ? SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23)
                       : SHUFFLE(a, b, 0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23);
    out[1] = size == 1
                 ? SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                 : SHUFFLE(a, b, 8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31);
}

/* Zipping a square's upper half with its lower half, once for each bit of its side, transposes it.
 */
static inline void transpose_square(char *y, size_t y_step, const char *x, size_t x_step,
                                    size_t size) {
    size_t side = VECTOR / size;
    bytes rows[VECTOR], zipped[VECTOR];
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        memcpy(&rows[i], x + i * x_step, VECTOR);
#pragma GCC unroll 4
    for (size_t bit = 1; bit < side; bit *= 2) {
#pragma GCC unroll 8
        for (size_t i = 0; i < side / 2; i++)
            zip(rows[i], rows[i + side / 2], size, zipped + 2 * i);
        memcpy(rows, zipped, side * VECTOR);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        memcpy(y + i * y_step, &rows[i], VECTOR);
}

static inline void copy_lines(char *y, size_t y_stride, const char *x, size_t x_stride,
                              size_t count, size_t length) {
    if (length != TILE)
        copy_rows((row_set){y, y_stride, count}, x, x_stride, length);
    for (size_t i = 0; length == TILE && i < count; i++)
        memcpy(y + i * y_stride, x + i * x_stride, TILE);
}

/* Up to TILE bytes of TILE / size rows. Steps are in bytes. The tile goes through the stack if it
 * has a part of a square, or if its lines lie so far apart that they would evict one another. */
static inline void transpose_tile(char *y, size_t y_step, const char *x, size_t x_step,
                                  size_t height, size_t width, size_t size, char *stack) {
    enum { CROWDING_STEP = 512 };
    bool is_ragged = (height | width) * size % VECTOR,
         copies_in = is_ragged || x_step % CROWDING_STEP == 0,
         copies_out = is_ragged || y_step % CROWDING_STEP == 0;
    char *out = copies_out ? stack + (size_t)TILE * TILE : y;
    size_t out_step = copies_out ? TILE : y_step;
    if (copies_in) {
        copy_lines(stack, TILE, x, x_step, height, width * size);
        x = stack;
        x_step = TILE;
    }
    for (size_t down = 0; down < height; down += VECTOR / size)
        for (size_t across = 0; across < width; across += VECTOR / size)
            transpose_square(out + across * out_step + down * size, out_step,
                             x + down * x_step + across * size, x_step, size);
    if (copies_out)
        copy_lines(y, y_step, out, TILE, width, height * size);
}

static inline void transpose_tiles(char *y, size_t y_stride, const char *x, size_t x_stride,
                                   size_t rows, size_t columns, size_t size) {
    char stack[2 * TILE * TILE];
    memset(stack, 0, (size_t)TILE * TILE);
    for (size_t j = 0, side = TILE / size; j < columns; j += side)
        for (size_t i = 0; i < rows; i += side)
            transpose_tile(y + (j * y_stride + i) * size, y_stride * size,
                           x + (i * x_stride + j) * size, x_stride * size, min_size(side, rows - i),
                           min_size(side, columns - j), size, stack);
}

static inline void transpose_singly(char *y, size_t y_stride, const char *x, size_t x_stride,
                                    size_t rows, size_t columns, size_t size) {
    for (size_t band = 0; band < columns; band += TILE)
        for (size_t i = 0; i < rows; i++)
#pragma GCC unroll 4
            for (size_t j = band; j < min_size(band + TILE, columns); j++)
                memcpy(y + (j * y_stride + i) * size, x + (i * x_stride + j) * size, size);
}

__attribute__((flatten)) void transpose_narrow(void *y, size_t y_stride, const void *x,
                                               size_t x_stride, size_t rows, size_t columns,
                                               size_t size) {
    bool thin = min_size(rows, columns) < THINNEST;
    if (size == 8)
        transpose_singly(y, y_stride, x, x_stride, rows, columns, 8);
    else if (thin && size == 1)
        transpose_singly(y, y_stride, x, x_stride, rows, columns, 1);
    else if (thin)
        transpose_singly(y, y_stride, x, x_stride, rows, columns, 2);
    else if (size == 1)
        transpose_tiles(y, y_stride, x, x_stride, rows, columns, 1);
    else
        transpose_tiles(y, y_stride, x, x_stride, rows, columns, 2);
}
