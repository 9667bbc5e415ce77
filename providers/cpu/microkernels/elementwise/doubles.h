/* The microkernels of functions of one float64, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ELEMENTWISE_DOUBLES_H
#define LINNET_CPU_MICROKERNELS_ELEMENTWISE_DOUBLES_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    const char *op_type; /* null in the last row */
    void (*loop)(double *y, const double *x, size_t count);
} double_function;

typedef struct {
    const double_function *rows;
} double_function_config;

DECLARE_CONFIGS(double_function_config, double_function_config);

static inline const double_function *double_functions_for(instruction_set isa) {
    return CONFIG_FOR(isa, double_function_config)->rows;
}

#endif
