/* Weights as the GEMM kernel reads them: panels of a register tile's width, each holding all its
 * rows together. The last panel is as narrow as whole vectors allow, and padded with zeros. */
#ifndef LINNET_CPU_MATMUL_PACK_H
#define LINNET_CPU_MATMUL_PACK_H

#include "cpu/cpu.h"

/* Matrices of `taps * depth` rows, which need not be aligned. Strides are in elements. A
 * convolution keeps its taps innermost, and the packed rows have them outermost. */
typedef struct {
    const void *data;
    size_t matrices, taps, depth, columns;
    size_t matrix_stride, row_stride, column_stride;
    const float *scale;  /* for each column of each matrix, or null */
    size_t scale_stride; /* between matrices */
} weight_source;

/* Floats in one packed matrix. */
static inline size_t packed_size(const kernel_set *kernels, size_t rows, size_t columns) {
    return size_product(rows, round_up(columns, kernels->vector_width));
}

/* The padded width of the panel that starts at `column`. */
static inline size_t panel_width_at(const kernel_set *kernels, size_t column, size_t columns) {
    size_t left = columns - column;
    return left >= kernels->panel_width ? kernels->panel_width
                                        : round_up(left, kernels->vector_width);
}

/* Packs whole panels of one matrix; `out` is where the first of them goes. */
void pack_columns(const kernel_set *kernels, const weight_source *source, size_t matrix,
                  range columns, float *out);
void pack_all(const kernel_set *kernels, team *threads, const weight_source *source, float *out);
/* Into the compiler's store. As pairs, each word holds two rows' weights in bfloat16. */
linnet_status *pack_for_good(compiler *cc, const weight_source *source, bool as_pairs,
                             const float **out);
/* Lets a loan be made again from what pack_for_good just gave, if that lost nothing. */
linnet_status *offer_unpacking(const compiler *cc, buffer *memory, const weight_source *source,
                               const float *packed);
size_t packed_total(const kernel_set *kernels, const weight_source *source);

#endif
