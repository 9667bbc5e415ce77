/* The matrix product of floats. */
#include "cpu/microkernels/matmul/gemm_tile.h"

INLINE void accumulate(vec *sum, vec x, vec weights) {
    vec_accumulate(sum, x, weights);
}

/* Apart from the rest, so that the common case keeps all its registers. */
__attribute__((noinline)) static void multiply_indirectly(const gemm_strip *strip) {
    multiply_any_width(strip, true);
}

static void gemm_f32(const gemm_strip *strip) {
    if (strip->tap_count)
        multiply_indirectly(strip);
    else if (strip->depth > LONGEST_SUM)
        multiply_in_pieces(strip, gemm_f32, sizeof(float));
    else
        multiply_any_width(strip, false);
}

static void multiply_row(float *y, const float *x, const float *packed, const float *bias,
                         size_t depth) {
    multiply_one_row(y, x, packed, bias, depth, LINNET_FLOAT32);
}

const gemm_config ISA_SYMBOL(f32_gemm_config) = {
    .isa = THIS_ISA,
    .weight_type = LINNET_FLOAT32,
    .mr = TILE_ROWS,
    .nr = TILE_COLUMNS,
    .kr = 1,
    .column_unit = LANES,
    .pack = pack_f32_panels,
    .gemm = gemm_f32,
    .multiply_row = multiply_row,
    .row_columns = (size_t)ROW_VECTORS * LANES,
};
