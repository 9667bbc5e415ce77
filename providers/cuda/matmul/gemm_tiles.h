/* How our GEMM divides a problem between blocks. */
#ifndef LINNET_CUDA_GEMM_TILES_H
#define LINNET_CUDA_GEMM_TILES_H

#include "gpu.h"

typedef struct {
    size_t rows, columns, pieces; /* the last are along the sum */
    mma_format format;
} gemm_problem;

typedef struct {
    kernel_id kernel;
    size_t row_tiles, column_tiles, splits, split_steps, shared_bytes;
    size_t partial_bytes; /* 0 if there is one split */
    double microseconds;  /* as estimated */
} gemm_tiling;

gemm_tiling choose_gemm_tiling(const gpu *g, const gemm_problem *q);

#endif
