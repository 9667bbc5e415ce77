/* One layer of all the experts of a mixture: its packed weights, and products on one thread. */
#ifndef LINNET_CPU_MATMUL_EXPERT_PRODUCTS_H
#define LINNET_CPU_MATMUL_EXPERT_PRODUCTS_H

#include "cpu/matmul/pack.h"
#include "cpu/quantize/block_matmul.h"
#include "ops/matmul/experts.h"

typedef struct {
    const cpu_target *target;
    size_t columns, depth;
    size_t panel;          /* columns */
    packed_weights floats; /* if its data is null, the weights are `blocks` */
    block_weights blocks;
    bool rounded; /* the rows are rounded to bytes */
} packed_experts;

linnet_status *pack_experts(compiler *cc, const node *n, size_t layer, const experts_layer *l,
                            packed_experts *packed);

/* Adjacent rows, ready to be multiplied by one expert. */
typedef struct {
    const packed_experts *weights;
    size_t expert, count;
    const float *rows;
    float *scratch;
    bool prepared; /* the scratch has them as the block kernels read them */
} expert_rows;

/* In floats, for up to this many rows. */
size_t expert_scratch_size(const packed_experts *weights, size_t rows);
expert_rows take_expert_rows(const packed_experts *weights, size_t expert, const float *rows,
                             size_t count, float *scratch);
/* `columns` are whole panels, and `y` starts at the first. `bias` is of all experts, or null. */
void multiply_expert(const expert_rows *a, range columns, const float *bias, float *y,
                     size_t stride);

#endif
