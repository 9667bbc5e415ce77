/* The microkernels of recurrent and attention layers, under the rules of kernels.h. */
#ifndef LINNET_CPU_KERNELS_LAYERS_H
#define LINNET_CPU_KERNELS_LAYERS_H

#include "cpu/kernels/kernels.h"
#include "ops/layers/recurrent.h"

/* One step of one item of a recurrent layer. The gates lie side by side in ONNX's order. */
typedef struct {
    const recurrent_params *params;
    const gate_function *functions;
    size_t units;
    const float *from_input, *from_state;
    const float *peepholes; /* may be null */
    float *hidden;
    float *cell; /* a GRU's is where its reset state goes */
} cell_step;

typedef struct {
    /* Moves `hidden` and `cell` on. */
    void (*advance)(const cell_step *step);
    /* For a GRU that resets before its product: cell = reset gate * hidden. */
    void (*reset)(const cell_step *step);
} layer_kernels;

/* Those for the same instruction set. */
const layer_kernels *layer_kernels_for(const kernel_set *kernels);

#endif
