/* Predictors take their rows in blocks, from features to labels, so that all between stays in the
 * cache. A row's result never depends on its block, so threads share the rows freely. */
#ifndef LINNET_CPU_ML_ROW_BLOCKS_H
#define LINNET_CPU_ML_ROW_BLOCKS_H

#include "cpu/matmul/pack.h"
#include "ops/ml/predictor.h"

typedef void block_function(const op_call *c, range rows, void *scratch);

typedef struct {
    block_function *function;
    size_t rows;                   /* in a block, at most */
    size_t fixed_bytes, row_bytes; /* of a thread's scratch */
    size_t row_work;               /* about as many multiply-adds take as long */
} block_plan;

/* Keeps `wanted` as the call's plan, for run_blocks. */
linnet_status *plan_blocks(const op_call *c, block_plan wanted, step_needs *needs);
linnet_status *run_blocks(const op_call *c);

/* These rows of the input as float32. They are converted into `room` if they must be. */
const float *float_rows(const op_call *c, range rows, float *room);

/* write_prediction for a block, whose scores lie `stride` apart. `room` is for one row's. */
void write_predictions(instruction_set isa, const op_call *c, range rows, const float *scores,
                       size_t stride, double *room);

/* y = x * weights + bias, where the weights had a row of `depth` for each column of y. */
typedef struct {
    packed_weights weights;
    size_t depth, columns;
    const float *bias;
} row_product;

linnet_status *pack_product(compiler *cc, const float *weights, row_product *product);
void multiply_rows(const row_product *product, float *y, const float *x, size_t rows);

/* For products that are too narrow to fill a register tile. */
float dot_product(const float *a, const float *b, size_t count);
float squared_distance(const float *a, const float *b, size_t count);
float absolute_sum(const float *a, size_t count);

#endif
