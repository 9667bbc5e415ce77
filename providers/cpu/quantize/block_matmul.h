/* BlocksMatMul's weights. */
#ifndef LINNET_CPU_QUANTIZE_BLOCK_MATMUL_H
#define LINNET_CPU_QUANTIZE_BLOCK_MATMUL_H

#include "cpu/quantize/quantized.h"

typedef struct {
    const cpu_target *target;
    const block_gemm_config *kernels;
    block_layout layout;
    uint32_t *panels;
    size_t panel_size; /* words */
} block_weights;

linnet_status *pack_blocks(compiler *cc, node *n, block_weights *packed);

#endif
