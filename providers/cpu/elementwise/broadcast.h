/* Runs a loop over whole rows on operands of any basic type, which broadcast. */
#ifndef LINNET_CPU_ELEMENTWISE_BROADCAST_H
#define LINNET_CPU_ELEMENTWISE_BROADCAST_H

#include "cpu/cpu.h"
#include "ops/walk.h"

/* `x` has a row of `count` elements for each operand. */
typedef void row_function(const op_call *c, void *y, const void *const *x, size_t count);

/* The start of the step's state. */
typedef struct {
    row_function *apply;
    linnet_status *(*check)(const op_call *c); /* of the inputs' elements; may be null */
    size_t operands, result_size, sizes[WALK_OPERANDS];
} broadcast_state;

/* The operands are the node's first inputs, and none has larger elements than the last. */
broadcast_state broadcast_state_of(const node *n, size_t operands, row_function *apply);

extern const kernel broadcast_kernel;

#endif
