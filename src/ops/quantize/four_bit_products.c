/* MatMulBnb4, with the 4-bit floats of bitsandbytes, and MatMulFpQ4, which preceded MatMulNBits. */
#include "ops/expect_shape.h"
#include "ops/params.h"
#include "ops/quantize/block_quantized.h"

#include <inttypes.h>
#include <string.h>

static size_t input_depth(const op_call *c) {
    return (size_t)c->in[0]->dims[c->in[0]->rank - 1];
}

static size_t column_scratch(const op_call *c) {
    return size_product(input_depth(c), sizeof(double));
}

static linnet_status *check_weights_type(const node *n) {
    return n->inputs[1]->t.type == LINNET_UINT8 ? NULL : BAD_MODEL("the weights must be uint8");
}

/* ---- MatMulBnb4 ---- */

const float *bnb4_levels(const bnb4_params *p) {
    static const float fp4[] = {0,     1 / 192.f,  2 / 3.f,  1,  1 / 3.f,  0.5f,  1 / 6.f,  0.25f,
                                -0.0f, -1 / 192.f, -2 / 3.f, -1, -1 / 3.f, -0.5f, -1 / 6.f, -0.25f};
    /* Quantiles of the normal distribution. */
    static const float nf4[] = {-1.0000000000f, -0.6961928010f, -0.5250730515f, -0.3949174881f,
                                -0.2844413817f, -0.1847734302f, -0.0910500363f, 0.0000000000f,
                                0.0795802996f,  0.1609302014f,  0.2461123019f,  0.3379152417f,
                                0.4407098293f,  0.5626170039f,  0.7229568362f,  1.0000000000f};
    return p->quant_type ? nf4 : fp4;
}

float bnb4_weight(const bnb4_params *p, const tensor *weights, const tensor *scales, size_t index) {
    uint8_t pair = ((const uint8_t *)weights->data)[index / 2];
    return bnb4_levels(p)[index % 2 ? pair & 15 : pair >> 4] *
           (float)real_at(scales, index / (size_t)p->block_size);
}

static linnet_status *check_bnb4(const node *n) {
    const bnb4_params *p = n->params;
    if (p->quant_type != 0 && p->quant_type != 1)
        return BAD_MODEL("quant_type is %" PRId64 ", but must be 0 for FP4 or 1 for NF4",
                         p->quant_type);
    return check_block_matrix(p->K, p->N, p->block_size);
}

static linnet_status *infer_bnb4(op_call *c) {
    const bnb4_params *p = c->params;
    size_t count = (size_t)p->K * (size_t)p->N;
    TRY(expect_length(c, BNB4_WEIGHTS, divide_up(count, 2)));
    TRY(expect_length(c, BNB4_SCALES, divide_up(count, (size_t)p->block_size)));
    if (c->in[0]->rank == UNKNOWN_RANK)
        return NULL;
    return matmul_shape(c->dims, c->in[0], &SHAPE(p->N, p->K), p->transB, c->out[0]);
}

static linnet_status *read_bnb4_column(const op_call *c, size_t column, size_t depth, double *out) {
    const bnb4_params *p = c->params;
    for (size_t k = 0; k < depth; k++)
        out[k] = bnb4_weight(p, c->in[BNB4_WEIGHTS], c->in[BNB4_SCALES],
                             p->transB ? column * depth + k : k * (size_t)p->K + column);
    return NULL;
}

static linnet_status *run_bnb4(const op_call *c) {
    return multiply_by_columns(c, input_depth(c), NULL, read_bnb4_column);
}

/* ---- MatMulFpQ4 ---- */

typedef struct {
    int64_t blk_quant_type;
} fpq4_params;

/* A block is a float32 scale, a zero point unless the type is 0, and the codes. */
static bool has_zero_points(const node *n) {
    return ((const fpq4_params *)n->params)->blk_quant_type != 0;
}

static size_t block_bytes(const node *n) {
    return sizeof(float) + has_zero_points(n) + FPQ4_DEPTH / 2;
}

fpq4_block fpq4_block_at(const node *n, const tensor *weights, size_t index) {
    const uint8_t *at = (const uint8_t *)weights->data + index * block_bytes(n);
    fpq4_block block;
    memcpy(&block.scale, at, sizeof block.scale);
    at += sizeof block.scale;
    block.zero_point = has_zero_points(n) ? *at++ : 8;
    for (size_t i = 0; i < FPQ4_DEPTH / 2; i++) {
        block.codes[i] = at[i] & 15;
        block.codes[FPQ4_DEPTH / 2 + i] = at[i] >> 4;
    }
    return block;
}

static linnet_status *infer_fpq4(op_call *c) {
    TRY(op_expect_vector(c, FPQ4_SHAPE, 2));
    if (!op_has_numbers(c, FPQ4_SHAPE))
        return op_unknown_dims(c, c->out[0], c->in[0]->rank);
    int64_t depth = int_at(c->in[FPQ4_SHAPE], 0), columns = int_at(c->in[FPQ4_SHAPE], 1);
    TRY(check_block_matrix(depth, columns, FPQ4_DEPTH));
    TRY(expect_length(c, FPQ4_WEIGHTS,
                      (size_t)columns * divide_up((size_t)depth, FPQ4_DEPTH) *
                          block_bytes(c->node)));
    if (c->in[0]->rank == UNKNOWN_RANK)
        return NULL;
    return matmul_shape(c->dims, c->in[0], &SHAPE(depth, columns), false, c->out[0]);
}

static linnet_status *read_fpq4_column(const op_call *c, size_t column, size_t depth, double *out) {
    for (size_t k = 0, index = column * divide_up(depth, FPQ4_DEPTH); k < depth; index++) {
        fpq4_block block = fpq4_block_at(c->node, c->in[FPQ4_WEIGHTS], index);
        for (size_t i = 0; i < FPQ4_DEPTH && k < depth; i++)
            out[k++] = (double)(block.codes[i] - block.zero_point) * block.scale;
    }
    return NULL;
}

static linnet_status *run_fpq4(const op_call *c) {
    return multiply_by_columns(c, input_depth(c), NULL, read_fpq4_column);
}

#define PRODUCT .set_types = check_weights_type, .scratch_size = column_scratch, MICROSOFT

const op *const four_bit_product_ops[] = {
    OP(MatMulBnb4, 1, "T*T>T", TYPES_FLOAT, infer_bnb4, run_bnb4, OP_ANY_RANK, .check = check_bnb4,
       PRODUCT,
       PARAMS(bnb4_params, INT_REQUIRED(bnb4_params, K), INT_REQUIRED(bnb4_params, N),
              INT_REQUIRED(bnb4_params, block_size), INT_REQUIRED(bnb4_params, quant_type),
              INT_OR(bnb4_params, transB, 1), IGNORED(training_mode))),
    OP(MatMulFpQ4, 1, "T*i>T", TYPE_BIT(LINNET_FLOAT32), infer_fpq4, run_fpq4, OP_ANY_RANK, PRODUCT,
       PARAMS(fpq4_params, INT_OR(fpq4_params, blk_quant_type, 1))),
    NULL,
};
