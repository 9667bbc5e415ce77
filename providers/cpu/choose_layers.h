#ifndef LINNET_CPU_CHOOSE_LAYERS_H
#define LINNET_CPU_CHOOSE_LAYERS_H

#include "cpu/cpu.h"

family_chooser choose_grouped, choose_recurrent, choose_rotary, choose_stateful;

/* Whether the node is this operator, of ONNX or of com.microsoft, on float32. */
static inline bool is_float_layer(const node *n, const char *op_type) {
    return (node_is(n, op_type) || node_is_in(n, "com.microsoft", op_type)) &&
           n->inputs[0]->t.type == LINNET_FLOAT32;
}

#endif
