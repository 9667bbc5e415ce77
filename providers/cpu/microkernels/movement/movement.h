/* The microkernels that transpose, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_MOVEMENT_MOVEMENT_H
#define LINNET_CPU_MICROKERNELS_MOVEMENT_MOVEMENT_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    /* y[j][i] = x[i][j]. `x` need not be aligned. */
    void (*transpose)(float *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                      size_t columns);
} transpose_config;

DECLARE_CONFIGS(transpose_config, transpose_config);

static inline const transpose_config *transpose_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, transpose_config);
}

enum { MOST_INTERLEAVED = 4 };

typedef struct {
    /* The same for elements of 1, 2, 4 or 8 bytes, where one side is an image's colours: 2 to 4
     * that lie densely. For other shapes it gives false. */
    bool (*transpose)(void *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                      size_t columns, size_t size);
} interleave_config;

DECLARE_CONFIGS(interleave_config, interleave_config);

static inline const interleave_config *interleave_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, interleave_config);
}

static inline void transpose_floats(instruction_set isa, float *y, size_t y_stride, const void *x,
                                    size_t x_stride, size_t rows, size_t columns) {
    transpose_config_for(isa)->transpose(y, y_stride, x, x_stride, rows, columns);
}

#endif
