/* The microkernels of Winograd's inner product, under the rules of microkernels.h.
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms belong to a row of A and a column of B, so a pair of steps costs two adds and
 * one multiply-add. That is a gain on a core whose adders would idle beside its multipliers.
 * docs/numerics.md says when it is accurate. */
#ifndef LINNET_CPU_MICROKERNELS_MATMUL_PAIRED_H
#define LINNET_CPU_MICROKERNELS_MATMUL_PAIRED_H

#include "cpu/microkernels/matmul/matmul.h"

/* A panel this deep stays in L1, which the shorter tile needs. */
enum { PAIRED_DEPTH = 256, PAIRED_ROWS = 4 };

/* Rows of a block of A, each scaled by a power of two to the size of the weights. */
typedef struct {
    _Alignas(CACHE_LINE) size_t offsets[PAIRED_ROWS]; /* of their results; one may repeat */
    float pairs[PAIRED_ROWS];                         /* minus the sums of their terms a0 a1 */
    float unscale[PAIRED_ROWS];
} paired_tile;

/* The elements follow, a few of each row in turn. This counts tiles from one to the next. */
static inline size_t tile_stride(size_t depth) {
    return 1 + divide_up(depth, LINE_FLOATS) * PAIRED_ROWS;
}

/* Of one panel, in a block of the depth. */
typedef struct {
    float least, most; /* the columns' least geometric mean of sizes, and largest mean */
    float pairs[];     /* each column's sum of terms b0 b1 */
} panel_facts;

/* Of a block of the depth. The facts of its whole panels follow. */
typedef struct {
    float size;                    /* the weights' mean; 0 if too few panels can be paired */
    float row_sizes[PAIRED_DEPTH]; /* each row's mean, as a share of that */
} block_facts;

typedef struct {
    /* Adds the sizes in each of the panel's rows to a vector of `row_sums`. */
    void (*measure)(const void *panel, linnet_type type, size_t depth, float *row_sums,
                    panel_facts *facts);
    /* Gives false, and writes nothing, for a row that pairing would make less accurate. Without
     * `weights`, it takes any row as it is. */
    bool (*pack_row)(paired_tile *tile, size_t slot, const float *a, size_t depth,
                     const block_facts *weights);
    /* As a config's `gemm` on a whole panel, with whole tiles in place of A. Without `pairs`, it
     * takes ordinary steps. */
    void (*gemm)(const gemm_strip *strip, const paired_tile *tiles, const float *pairs);
} paired_config;

DECLARE_CONFIGS(paired_config, paired_config);

static inline const paired_config *paired_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, paired_config);
}

#endif
