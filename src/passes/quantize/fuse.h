/* What the rewrites of quantised graphs share. Each leaves a node that does not match alone. */
#ifndef LINNET_PASSES_QUANTIZE_FUSE_H
#define LINNET_PASSES_QUANTIZE_FUSE_H

#include "ops/quantize/fused.h"
#include "passes/build.h"

/* fold_node, whatever the size of the result, for a node whose inputs are constants. */
linnet_status *force_fold(graph *g, node *n);

/* ---- Matching. These accept null. ---- */

static inline node *dequantizer_of(const value *v) {
    return v && is_dequantize(v->producer) ? v->producer : NULL;
}
static inline bool is_absent_or_constant(const value *v) {
    return !v || v->t.known;
}
/* An absent value counts as one element. */
static inline bool is_single(const value *v) {
    return !v || (has_fixed_shape(&v->t) && tensor_count(&v->t) == 1);
}

/* Whether the node converts between bytes and float32 with one constant scale, which is positive.
 */
bool fixed_quantization(const node *n, quantization *q);
/* The axis along which the scales of a DequantizeLinear vary. */
int scaled_axis(const node *dequantize);
/* The DequantizeLinear behind a product's weights, which may have been transposed since. */
node *weights_dequantizer(const value *weights, bool *transposed);

/* ---- Building ---- */

linnet_status *add_float32(graph *g, node *at, value *x, value **result);
/* Before the caller finishes it. `zero_point` may be null. */
linnet_status *add_quantize(graph *g, node *at, value *x, value *scale, value *zero_point,
                            linnet_type type, node **out);

/* ---- Rewrites ---- */

/* Operators that take quantised numbers become a fused node, and a QuantizeLinear if need be. */
linnet_status *lower_integer_product(graph *g, node *n);
linnet_status *lower_nbits(graph *g, node *n);
linnet_status *lower_bnb4(graph *g, node *n);
linnet_status *lower_fpq4(graph *g, node *n);
/* MatMul and Conv of dequantised inputs. */
linnet_status *fuse_dequantized_product(graph *g, node *n, bool *fused);
/* MatMul of floats and dequantised weights. */
linnet_status *fuse_dequantized_weights(graph *g, node *n);
/* The Cast, Mul or Add after an integer product. */
linnet_status *fuse_after_product(graph *g, node *n);
/* Has the integer product that makes `x` give these quantised values instead, in place of
 * `quantize`. */
linnet_status *fuse_rounding(graph *g, node *quantize, value *x, float scale, quantized_range to);
/* A QuantizeLinear, with whatever came before it. */
linnet_status *fuse_quantize(graph *g, node *n);
/* Moves a DequantizeLinear below a node that only picks among its elements. */
linnet_status *sink_dequantize(graph *g, node *n);

#endif
