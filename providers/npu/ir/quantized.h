/* Between quantised and real numbers, in the forms that the compiler turns into integer arithmetic:
 * FakeQuantize and Convert, and then Convert, Subtract and Multiply. */
#ifndef LINNET_NPU_QUANTIZED_H
#define LINNET_NPU_QUANTIZED_H

#include "ir/rule.h"

/* The node's input at `slot` is the scales, and the next is the zero points, if there are any. */
typedef struct {
    size_t slot;
    tensor form; /* in which they broadcast to the data */
} quantization;

/* With one scale, or one for each position of `axis` in a tensor of this rank. */
quantization scales_at(translator *t, size_t slot, int axis, int rank);

wire dequantized(translator *t, wire x, quantization q, linnet_type type);
/* The scales and zero points must be constants. */
wire quantized(translator *t, wire x, quantization q, linnet_type type);

#endif
