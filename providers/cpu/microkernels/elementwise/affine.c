/* A Sub, a Mul and an Add by numbers for each channel of planar images, in one pass. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector.h"

static void scale_rows_kernel(float *y, const float *x, const float *shifts, const float *scales,
                              const float *offsets, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row++, x += columns, y += columns) {
        vec shift = vec_of(shifts ? shifts[row] : 0), scale = vec_of(scales[row]),
            offset = vec_of(offsets[row]);
        size_t at = 0;
#pragma GCC unroll 4
        for (; at + LANES <= columns; at += LANES)
            vec_store(y + at, vec_fma(vec_load(x + at) - shift, scale, offset));
        if (at < columns)
            vec_store_part(y + at,
                           vec_fma(vec_load_part(x + at, columns - at) - shift, scale, offset),
                           columns - at);
    }
}

const affine_config ISA_SYMBOL(affine_config) = {scale_rows_kernel};
