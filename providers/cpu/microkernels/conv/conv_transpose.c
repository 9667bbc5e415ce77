/* The sums of a ConvTranspose. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/vector.h"

static void add_weighted_kernel(float *y, size_t y_stride, const float *x, const float *weights,
                                size_t rows, size_t columns) {
    size_t whole = columns / LANES * LANES, rest = columns - whole;
    for (; rows; rows--, y += y_stride, x += columns) {
        for (size_t at = 0; at < whole; at += LANES)
            vec_store(y + at, vec_fma(vec_load(x + at), vec_load(weights + at), vec_load(y + at)));
        if (rest)
            vec_store_part(y + whole,
                           vec_fma(vec_load_part(x + whole, rest),
                                   vec_load_part(weights + whole, rest),
                                   vec_load_part(y + whole, rest)),
                           rest);
    }
}

/* A masked load would wait for the store to the pixel before, so the rest goes in exact pieces. */
#define ADD_PIECES(count)                                                                          \
    for (; at + (count) <= columns; at += (count))                                                 \
        for (size_t row = 0; row < rows; row++) {                                                  \
            typedef float piece __attribute__((vector_size(4 * (count)), aligned(4), may_alias));  \
            *(piece *)(y + row * y_stride + at) += *(const piece *)(x + row * x_stride + at);      \
        }

static void add_short_kernel(float *y, size_t y_stride, const float *x, size_t x_stride,
                             size_t rows, size_t columns) {
    size_t at = 0;
    ADD_PIECES(LANES)
    ADD_PIECES(4)
    ADD_PIECES(2)
    for (size_t row = 0; at < columns && row < rows; row++)
        y[row * y_stride + at] += x[row * x_stride + at];
}

const conv_transpose_config ISA_SYMBOL(conv_transpose_config) = {add_weighted_kernel,
                                                                 add_short_kernel};
