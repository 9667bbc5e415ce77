/* Runs a loop over whole rows on operands of any basic type, which broadcast. */
#ifndef LINNET_CPU_ELEMENTWISE_BROADCAST_H
#define LINNET_CPU_ELEMENTWISE_BROADCAST_H

#include "cpu/cpu.h"

/* The start of the step's state. `x` has a row of `count` elements for each input. */
typedef struct {
    void (*apply)(const op_call *c, void *y, const void *const *x, size_t count);
} broadcast_state;

extern const kernel broadcast_kernel;

#endif
