/* The product of floats and weights that are kept in 16 bits, with the bits of the float32 kernel.
 * It is for the few rows that are bound by reading the weights. */
#include "cpu/microkernels/matmul/gemm_tile.h"

INLINE void accumulate(vec *sum, vec x, vec weights) {
    vec_accumulate(sum, x, weights);
}

INLINE void multiply_few_rows(const gemm_strip *s, linnet_type type) {
    fetcher fetch = {(uintptr_t)s->b + 1024,
                     (size_t)UNROLL * TILE_COLUMNS * sizeof(uint16_t) / FETCHES};
    FOR_UNROLLED (size_t rows = 1; rows <= TILE_ROWS; rows++)
        if (rows == s->rows)
            multiply_tile(s, &fetch, 0, rows, TILE_VECTORS, false, type);
}

#define KERNELS(name, type)                                                                        \
    static void gemm_##name(const gemm_strip *strip) {                                             \
        if (strip->depth > LONGEST_SUM)                                                            \
            multiply_in_pieces(strip, gemm_##name, sizeof(uint16_t));                              \
        else                                                                                       \
            multiply_few_rows(strip, type);                                                        \
    }                                                                                              \
    static void row_##name(float *y, const float *x, const float *packed, const float *bias,       \
                           size_t depth) {                                                         \
        multiply_one_row(y, x, packed, bias, depth, type);                                         \
    }                                                                                              \
    const gemm_config ISA_SYMBOL(name##_weights_config) = {.isa = THIS_ISA,                        \
                                                           .weight_type = (type),                  \
                                                           .mr = TILE_ROWS,                        \
                                                           .nr = TILE_COLUMNS,                     \
                                                           .kr = 1,                                \
                                                           .column_unit = LANES,                   \
                                                           .pack = pack_half_panels,               \
                                                           .gemm = gemm_##name,                    \
                                                           .multiply_row = row_##name,             \
                                                           .row_columns =                          \
                                                               (size_t)ROW_VECTORS * LANES,        \
                                                           .widens = true}

KERNELS(f16, LINNET_FLOAT16);
KERNELS(bf16, LINNET_BFLOAT16);
