/* Weights that are quantised in blocks, for BlocksMatMul and QMoE. */
#ifndef LINNET_CPU_QUANTIZE_BLOCK_MATMUL_H
#define LINNET_CPU_QUANTIZE_BLOCK_MATMUL_H

#include "cpu/quantize/quantized.h"

enum {
    DEEPEST_BLOCK = 256,
    /* The accuracy level at which rows of A are rounded to bytes. */
    ROUNDING_LEVEL = 4,
    /* From this many rows, it pays to expand the weights to floats, this deep at a time. */
    ROWS_WORTH_EXPANDING = 10,
    EXPANDED_DEPTH = 384
};

typedef struct {
    const cpu_target *target;
    const block_gemm_config *kernels;
    block_layout layout;
    uint32_t *panels;
    size_t panel_size; /* words */
} block_weights;

linnet_status *pack_blocks(compiler *cc, node *n, block_weights *packed);
/* Lets the node's kept weights be restored from the latest store. Packing flipped `sign_bits`. */
linnet_status *offer_block_unpacking(const compiler *cc, const node *n, const block_weights *packed,
                                     uint32_t sign_bits);

/* The steps of packing. The first sets the layout, and the second has a task fill each. */
void lay_out_blocks(const cpu_target *target, const nbits_params *shape, bool has_zero_points,
                    float zero_point, block_weights *w);
linnet_status *store_panels(compiler *cc, block_weights *w, size_t panels, task_function *pack,
                            void *job);
/* One block of one column. `words` has its weights in order, from the lowest bits. */
void store_block(const block_weights *w, float scale, float zero_point, const uint32_t *words,
                 uint32_t *block, size_t column);

/* Whether prepared rows can be multiplied by the weights as they lie. */
bool are_modest(const block_summary *summaries, size_t count);

static inline size_t expanding_passes(const block_layout *l) {
    return divide_up(l->blocks, EXPANDED_DEPTH / l->depth);
}

/* One such pass, for a strip whose A is the floats themselves, in rows of `depth`. */
void multiply_expanded(const block_weights *w, const block_strip *s, size_t depth, range blocks,
                       bool has_next_panel, float *expanded);

#endif
