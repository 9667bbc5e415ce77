/* What the methods of convolution share. */
#ifndef LINNET_CPU_CONV_CONV_H
#define LINNET_CPU_CONV_CONV_H

#include "cpu/matmul/gemm.h"
#include "cpu/microkernels/conv/conv.h"

/* A FusedConv's weights, as one matrix for each group. */
weight_source conv_weights(const node *n, const tensor *w);
double conv_flops(const op_call *c);

/* For a kernel that takes an `out_stride`. It may only without a residual, which is dense. */
static inline size_t output_pixel_stride(const op_call *c) {
    return c->out_stride ? c->out_stride : (size_t)c->out[0]->dims[c->out[0]->rank - 1];
}

typedef struct {
    gemm_shape shape;
    weight_source weights;
    window window;
} conv_plan;

/* The direct method, for finite weights. Its state is a linear_state. */
extern const kernel igemm_kernel;

/* Depthwise and few-filter kernels sum a window in one go. A longer one is left to the GEMM. */
enum { LONGEST_WINDOW = 4 * LONGEST_SUM };

typedef struct {
    instruction_set isa;
    const depthwise_config *config;
    const float *weights, *zeros; /* as a depthwise_row takes them, and a bias */
    size_t members, span;         /* as in a depthwise_row */
} depthwise_state;

linnet_status *pack_depthwise(compiler *cc, node *n, const depthwise_config *config,
                              depthwise_state *state);
/* Output rows of a call whose state starts with a depthwise_state. Rows count over all images, and
 * `input` starts at `first_row`. A kernel of several planes needs a `spare` output row. */
void convolve_rows(const op_call *c, const window *w, range rows, const float *input,
                   int64_t first_row, float *spare);

#endif
