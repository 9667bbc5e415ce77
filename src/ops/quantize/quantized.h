/* What the quantised operators share with each other, and with their rewrites and tuned kernels. */
#ifndef LINNET_OPS_QUANTIZE_QUANTIZED_H
#define LINNET_OPS_QUANTIZE_QUANTIZED_H

#include "ops/window.h"

#define TYPES_SIGNED_QUANTIZED (TYPES_SIGNED | TYPE_BIT(LINNET_INT4) | TYPE_BIT(LINNET_INT2))

/* ---- QuantizeLinear and DequantizeLinear ---- */

typedef struct {
    int64_t axis, block_size, output_dtype, precision, saturate;
} quantize_params;

/* Each accepts a null node, and com.microsoft's operator of the same name. */
bool is_quantize(const node *n);
bool is_dequantize(const node *n);

/* Which scale and zero point go with each element of a tensor seen as [outer, size, inner]. */
typedef struct {
    size_t size, inner, block;
    size_t outer_stride, block_stride, inner_stride;
} scale_map;

/* For a call whose shapes have been checked. */
linnet_status *scale_map_of(const op_call *c, scale_map *scales);

/* The next `count` elements take the scales from `first` on, `step` (0 or 1) apart. */
typedef struct {
    size_t first, count;
    ptrdiff_t step;
} scale_run;

scale_run scale_run_at(const scale_map *scales, size_t index, size_t limit);

typedef struct {
    float scale;
    int32_t zero_point;
} quantization;

/* Of one element each. `zero_point` may be null. */
quantization quantization_of(const tensor *scale, const tensor *zero_point);
/* DynamicQuantizeLinear's choice for uint8, given a range that holds 0. */
quantization quantization_for(float lowest, float highest);
quantization dynamic_quantization(const tensor *x);
/* Writes DynamicQuantizeLinear's result to `y`. */
quantization quantize_dynamically(const tensor *x, const tensor *y);
/* Rounds a number that has been divided by its scale, adds the zero point and saturates. In an
 * integer type, NaN becomes the lowest value. */
void set_quantized(const tensor *y, size_t index, double x, double zero_point, bool saturate);

/* ---- Products and convolutions of integers ---- */

typedef enum {
    ROLE_A,
    ROLE_A_SCALE,
    ROLE_A_ZERO_POINT,
    ROLE_B,
    ROLE_B_SCALE,
    ROLE_B_ZERO_POINT,
    ROLE_BIAS, /* int32 joins the sum; a float joins the scaled sum */
    ROLE_Y_SCALE,
    ROLE_Y_ZERO_POINT,
    ROLES
} product_role;

/* The input that plays each role, or -1. Null if the operator is not such a product. A convolution
 * has window_params, QGemm has gemm_params, and the others have none. */
const int8_t *product_slots(const op *definition);

/* ---- MatMulNBits ---- */

enum { NBITS_INPUT, NBITS_WEIGHTS, NBITS_SCALES, NBITS_ZERO_POINTS, NBITS_GROUPS, NBITS_BIAS };

typedef struct {
    int64_t K, N, bits, block_size, accuracy_level, weight_prepacked;
} nbits_params;

/* A field of up to 8 bits, counted from the lowest bit of the first byte. */
static inline unsigned bit_field(const void *data, size_t first_bit, size_t bits) {
    const uint8_t *at = (const uint8_t *)data + first_bit / 8;
    size_t shift = first_bit % 8;
    return (at[0] | (shift + bits > 8 ? (unsigned)at[1] << 8 : 0)) >> shift & ((1u << bits) - 1);
}

/* In any of its forms. `zero_points` may be null. */
float nbits_zero_point(const nbits_params *p, const tensor *zero_points, size_t column,
                       size_t block);

#endif
