/* com.microsoft's operators that dequantise, apply a standard operator and quantise. */
#ifndef LINNET_OPS_QUANTIZE_QLINEAR_H
#define LINNET_OPS_QUANTIZE_QLINEAR_H

#include "ops/params.h"
#include "ops/quantize/quantized.h"

typedef struct {
    union { /* first, as the standard operator expects */
        window_params window;
        unary_params unary;
        axis_params along;
    } standard;
    int64_t opset, channels_last;
} wrapper_params;

/* The standard operator, or null if the node is not such a wrapper. */
const op *wrapped_op(const node *n);
size_t wrapped_input_count(const node *n);
/* The slot of an input of the standard operator. Unless it is bool, its scale and zero point
 * follow. */
size_t wrapped_input_slot(const node *n, size_t input);
/* The slot of the result's scale, which its zero point follows. */
size_t wrapped_scale_slot(const node *n);

#endif
