/* The quantised operators that only rewrites make. As in ops/fused.h, what they replace is their
 * reference. */
#ifndef LINNET_OPS_QUANTIZE_FUSED_H
#define LINNET_OPS_QUANTIZE_FUSED_H

#include "ops/fused.h"
#include "ops/quantize/quantized.h"

/* What rounded numbers become: the zero point is added, and then they are clamped. */
typedef struct {
    linnet_type type;
    int32_t zero_point, low, high;
} quantized_range;

/* All of an integer type of 8 or 16 bits. */
quantized_range quantized_range_of(linnet_type type, int32_t zero_point);

typedef enum { COMBINE_ADD, COMBINE_SUBTRACT, COMBINE_MULTIPLY } combine_kind;

/* Arithmetic on two tensors of bytes, which broadcast. */
typedef struct {
    combine_kind kind;
    quantization operands[2];
    float scale;
    quantized_range result;
} combine_params;

extern const op combine_op;

/* Products and convolutions of bytes, less their zero points. The sum takes an int32 bias, and is
 * the result if that is int32. Otherwise it is scaled, and the linear operators' slots apply. A
 * result of bytes is then rounded, and has no activation. Its residual is of bytes too, and is
 * added after that rounding. */
enum {
    INTEGER_INPUT_SCALE = LINEAR_SLOTS, /* one number */
    INTEGER_INPUT_ZERO_POINT,           /* one number */
    INTEGER_WEIGHT_ZERO_POINT,          /* one, or one for each output channel */
    INTEGER_BIAS,                       /* one for each output channel */
    INTEGER_SLOTS
};

typedef struct {
    linear_params linear; /* first, as the epilogues' rewrite expects */
    quantized_range result;
    combine_params addition; /* of the rounded result and a residual of bytes, in that order */
} integer_params;

extern const op integer_conv_op, integer_matmul_op;

/* float32 times a constant matrix that is quantised in blocks along its depth. */
enum { BLOCKS_SCALES = LINEAR_SLOTS, BLOCKS_ZERO_POINTS, BLOCKS_SLOTS };

/* Where a constant keeps the element for a column, and a place in the depth or a block. */
typedef struct {
    size_t column, depth;
} matrix_strides;

typedef struct {
    linear_params linear; /* first, as the epilogues' rewrite expects */
    nbits_params shape;   /* a block_size of K or more makes one block */
    bool is_nbits; /* the zero points are MatMulNBits's; otherwise they lie as the scales do */
    bool is_signed;
    matrix_strides weights, scales;
    /* Null but for MatMulBnb4, where it has what the 16 codes stand for. Each byte then starts with
     * its upper half, and blocks run on from one column into the next. K is a multiple of 16. */
    const float *levels;
} blocks_params;

extern const op blocks_matmul_op;

/* Any function from bytes to bytes. */
typedef struct {
    linnet_type type;
    uint8_t table[256];
} lookup_params;

extern const op lookup_op;
void look_up_bytes(const lookup_params *p, uint8_t *y, const uint8_t *x, size_t count);

/* A channels-last MaxPool of bytes, with window_params. */
extern const op byte_pool_op;

#endif
