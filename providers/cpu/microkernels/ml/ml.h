/* The microkernels of classical models, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ML_ML_H
#define LINNET_CPU_MICROKERNELS_ML_ML_H

#include "cpu/microkernels/microkernels.h"

/* The squared distances from rows of A to the points of one panel, in float32 or float64. */
typedef struct {
    size_t rows, columns, depth;
    const void *a;
    size_t a_stride;
    const void
        *panel; /* `depth` rows of the config's `panel_bytes`, with a column for each point */
    void *y;
    size_t y_stride;
    bool adds;  /* to what `y` holds, from an earlier part of the depth */
    bool roots; /* are taken of the results */
} distance_strip;

typedef struct {
    size_t panel_bytes;
    void (*of_floats)(const distance_strip *s);
    void (*of_doubles)(const distance_strip *s);
} distance_config;

DECLARE_CONFIGS(distance_config, distance_config);

static inline const distance_config *distance_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, distance_config);
}

#endif
