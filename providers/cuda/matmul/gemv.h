/* Products of a few rows. */
#ifndef LINNET_CUDA_GEMV_H
#define LINNET_CUDA_GEMV_H

#include "steps.h"

/* `a` describes the tensors. This adds the rows, the launch's shape and the epilogue. */
linnet_status *queue_gemv(const call *c, blocks_args a);

#endif
