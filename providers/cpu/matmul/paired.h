/* Decides which panels and rows of a product take Winograd's inner product. */
#ifndef LINNET_CPU_MATMUL_PAIRED_H
#define LINNET_CPU_MATMUL_PAIRED_H

#include "cpu/matmul/pack.h"
#include "cpu/microkernels/matmul/paired.h"

/* With fewer, a short last tile or the wait for weights takes the gain. */
enum { FEWEST_PAIRED_ROWS = 24 };

/* Whether weights of this shape repay a pass over A. */
bool is_worth_pairing(const cpu_target *target, const gemm_config *gemm, const weight_source *s);

static inline size_t paired_block_depth(size_t depth) {
    return round_up(divide_up(depth, divide_up(depth, PAIRED_DEPTH)), LINE_FLOATS);
}

/* The facts of each block follow a packed matrix. This gives their floats. */
size_t facts_size(const gemm_config *gemm, size_t depth, size_t columns);
void measure_weights(const gemm_config *gemm, team *threads, const weight_source *s, float *packed);
/* One block, whose panels lie `panel_words` apart. */
void measure_block(const gemm_config *gemm, block_facts *block, const float *first,
                   size_t panel_words, size_t depth, size_t columns);
/* For the block that starts at row `k`. */
const block_facts *facts_at(const gemm_config *gemm, const float *packed, size_t depth,
                            size_t columns, size_t k);

/* A block of A. Each part is padded to whole tiles. */
typedef struct {
    const block_facts *weights; /* null if nothing was copied */
    const paired_tile *paired, *others;
    size_t paired_count, other_count;
} sorted_rows;

static inline size_t sorted_rows_floats(size_t rows, size_t depth) {
    return (divide_up(rows, PAIRED_ROWS) + 1) * tile_stride(depth) * LINE_FLOATS;
}

/* Copies the strip's A to `room`, unless the block's weights cannot be paired. */
sorted_rows sort_rows(const gemm_config *gemm, const gemm_strip *strip, const block_facts *weights,
                      paired_tile *room);
/* Gives false, and does nothing, if the panel at `column` needs the ordinary kernel. */
bool multiply_paired(const gemm_config *gemm, const gemm_strip *strip, const sorted_rows *rows,
                     size_t column);

#endif
