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
        multiply_in_pieces(strip, gemm_f32);
    else
        multiply_any_width(strip, false);
}

/* With one row, a single panel has too few sums to keep the multipliers busy. */
enum { ROW_VECTORS = WIDEST_ROW / WIDEST_VECTOR };

static void multiply_row(float *y, const float *x, const float *packed, const float *bias,
                         size_t depth) {
    const size_t width = TILE_COLUMNS;
    vec sums[ROW_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < ROW_VECTORS; v++)
        sums[v] = bias ? vec_load(bias + v * LANES) : vec_of(0);
    for (size_t first = 0; !first || first < depth; first += LONGEST_SUM) {
        for (size_t k = first, end = min_size(first + LONGEST_SUM, depth); k < end;
             k++, packed += width)
            FOR_UNROLLED (size_t v = 0; v < ROW_VECTORS; v++)
                sums[v] = vec_fma(
                    vec_of(x[k]),
                    vec_load(packed + v / TILE_VECTORS * depth * width + v % TILE_VECTORS * LANES),
                    sums[v]);
        FOR_UNROLLED (size_t v = 0; v < ROW_VECTORS; v++) {
            vec_store(y + v * LANES, first ? sums[v] + vec_load(y + v * LANES) : sums[v]);
            sums[v] = vec_of(0);
        }
    }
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
