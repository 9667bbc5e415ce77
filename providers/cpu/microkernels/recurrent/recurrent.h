/* The microkernels of recurrent layers, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_RECURRENT_RECURRENT_H
#define LINNET_CPU_MICROKERNELS_RECURRENT_RECURRENT_H

#include "cpu/microkernels/microkernels.h"
#include "ops/recurrent/recurrent.h"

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
} cell_config;

DECLARE_CONFIGS(cell_config, cell_config);

static inline const cell_config *cell_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, cell_config);
}

#endif
