/* Cuts a batch of matrix products into cache-sized blocks and shares them among threads. */
#ifndef LINNET_CPU_MATMUL_GEMM_H
#define LINNET_CPU_MATMUL_GEMM_H

#include "cpu/matmul/pack.h"

typedef struct {
    const gemm_config *gemm;
    size_t batches, rows, columns, depth;
    bool gathers; /* A has to be put together by a callback */
    /* If not 0, a row of A is this many equal pieces, which a callback points at. The products of
     * the batch read the same pieces, each from its own offset. Not if the config packs A. */
    size_t taps;
    bool paired; /* the weights are; gemm_plan clears it if that would not pay */
    /* From gemm_plan. The depth's blocks decide rounding, so they never depend on the threads. */
    size_t depth_block, row_parts, column_parts, batch_parts;
    size_t a_scratch;      /* floats for each thread; 0 if A is read in place */
    size_t sorted_scratch; /* the same for paired rows, which lie in the thread's own scratch */
    bool parallel;
} gemm_shape;

/* Copying a block of A pays once this many columns read it. */
enum { COLUMNS_WORTH_A_COPY = 128 };

void gemm_plan(const cpu_target *target, size_t threads, gemm_shape *shape);

/* One product of the batch. The residual is laid out like C. */
typedef struct {
    const float *a, *packed_b, *bias, *residual;
    float *c;
    size_t a_stride, c_stride;
} gemm_operands;

typedef struct gemm_job gemm_job;
struct gemm_job {
    const gemm_shape *shape;
    const op_call *call;
    const activation *activation;
    const float *packed_b; /* of the whole batch, for `locate` */
    float *a_scratch;
    void (*locate)(const gemm_job *job, size_t batch, gemm_operands *operands);
    /* Writes a block of A, if the shape `gathers`. */
    void (*gather)(const gemm_job *job, const float *a, range rows, range depth, float *out,
                   size_t stride);
    /* Fills table[tap * rows + row], if the shape has `taps`. */
    void (*point)(const gemm_job *job, range rows, const float *zeros, const float **table);
    bool skips_padding; /* the taps that point at those zeros */
    size_t tap_period;  /* over all rows, one in this many taps reads about all that they do */
};

/* What a fused product asks of the plan. Weights that were not prepacked take scratch, after
 * that of A. */
void gemm_needs(const op_call *c, const gemm_shape *shape, const weight_source *unpacked,
                step_needs *needs);
/* If the job has no packed weights, they are packed from the call's, as `source` describes them. */
void gemm_run(gemm_job *job, const weight_source *source);

/* The state of a fused product. */
typedef struct {
    const cpu_target *target;
    packed_weights weights;
} linear_state;

/* The config that keeps the node's weights in their own type. */
const gemm_config *lossless_gemm(instruction_set isa, const node *n);
/* Packs its constant weights for `packed->gemm`. */
linnet_status *pack_linear_weights(compiler *cc, node *n, const weight_source *source,
                                   packed_weights *packed);
/* Makes the state, and packs the node's weights if they are constant. */
linnet_status *make_linear_state(compiler *cc, node *n,
                                 weight_source (*describe)(const node *n, const tensor *weights),
                                 const void **state);

#endif
