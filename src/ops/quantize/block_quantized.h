/* What the products with weights in blocks share with each other, and with their rewrites. */
#ifndef LINNET_OPS_QUANTIZE_BLOCK_QUANTIZED_H
#define LINNET_OPS_QUANTIZE_BLOCK_QUANTIZED_H

#include "ops/op.h"

/* Checks K, N and block_size. */
linnet_status *check_block_matrix(int64_t depth, int64_t columns, int64_t block_size);
/* Refuses an input, if given, that has another number of elements. Its shape may be any. */
linnet_status *expect_length(const op_call *c, size_t input, size_t expected);

/* The plain product of the first input and weights that are decoded a column at a time, into a
 * scratch of `depth` doubles. `bias` may be null. */
typedef linnet_status *column_reader(const op_call *c, size_t column, size_t depth, double *out);
linnet_status *multiply_by_columns(const op_call *c, size_t depth, const tensor *bias,
                                   column_reader *read);

/* ---- MatMulBnb4 ---- */

enum { BNB4_INPUT, BNB4_WEIGHTS, BNB4_SCALES };

typedef struct {
    int64_t K, N, block_size, quant_type, transB;
} bnb4_params;

/* What the 16 codes stand for. */
const float *bnb4_levels(const bnb4_params *p);
/* An element of the [N, K] matrix. Blocks run on from one row into the next. */
float bnb4_weight(const bnb4_params *p, const tensor *weights, const tensor *scales, size_t index);

/* ---- MatMulFpQ4 ---- */

enum { FPQ4_INPUT, FPQ4_WEIGHTS, FPQ4_SHAPE };
enum { FPQ4_DEPTH = 32 };

typedef struct {
    float scale;
    uint8_t zero_point, codes[FPQ4_DEPTH];
} fpq4_block;

/* The blocks are counted down one column after another. */
fpq4_block fpq4_block_at(const node *n, const tensor *weights, size_t index);

#endif
