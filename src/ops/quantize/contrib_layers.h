/* com.microsoft's layers whose products are quantised. */
#ifndef LINNET_OPS_QUANTIZE_CONTRIB_LAYERS_H
#define LINNET_OPS_QUANTIZE_CONTRIB_LAYERS_H

#include "ops/attention/attention.h"
#include "ops/recurrent/recurrent.h"

/* QAttention is MatMulIntegerToFloat and then projected_attention_op. These are its inputs that
 * each of those takes, in order. */
enum { PROJECTION_SLOTS = 7, QUANTIZED_PADDING = 5, QUANTIZED_PAST = 8 };
extern const size_t projection_slots[PROJECTION_SLOTS];
const op *projection_op(void);

/* The slot of the scales of DynamicQuantizeLSTM's W or R, which their zero points follow. */
static inline size_t lstm_scale_slot(size_t weights) {
    return RECURRENT_PEEPHOLES + 1 + 2 * (weights - RECURRENT_WEIGHTS);
}

/* Scales and zero points are [direction] or [direction, column]. */
static inline size_t lstm_place(const tensor *t, size_t direction, size_t column) {
    return t->rank == 1 ? direction : direction * (size_t)t->dims[1] + column;
}

#endif
