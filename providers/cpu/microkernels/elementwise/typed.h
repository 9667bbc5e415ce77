/* The microkernels of comparisons, and of element-wise operators on types other than float32, under
 * the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ELEMENTWISE_TYPED_H
#define LINNET_CPU_MICROKERNELS_ELEMENTWISE_TYPED_H

#include "cpu/microkernels/microkernels.h"

/* A loop may round its count up to a multiple of this, which spares it the code for a remainder. */
enum { TYPED_BLOCK = 64 };

/* Over whole rows. For an operator of one operand, `b` is its typed_constants. */
typedef void typed_loop(void *y, const void *a, const void *b, size_t count);

/* Clip's limits, Shrink's lambda and bias, or the two numbers that IsInf looks for. */
typedef struct {
    double reals[2];
    int64_t integers[2];
} typed_constants;

typedef enum {
    TYPED_UINT8,
    TYPED_INT8,
    TYPED_INT32,
    TYPED_INT64,
    TYPED_UINT32,
    TYPED_UINT64,
    TYPED_FLOAT64,
    TYPED_FLOAT32,
    TYPED_BOOL,
    TYPED_FLOAT16,
    TYPED_COLUMNS
} typed_column;

/* An operator's loops. Where an attribute chooses between meanings, each has a name. */
typedef struct {
    const char *name;
    typed_loop *loops[TYPED_COLUMNS]; /* null for a type that has none */
} typed_function;

typedef struct {
    const typed_function *const *rows; /* null for an operator that a small build lacks */
    size_t count;
} typed_config;

#define TYPED_ROW(op_type, name, ...)                                                              \
    IF_BUILT(op_type, (&(const typed_function){#name, {__VA_ARGS__}}))

DECLARE_CONFIGS(typed_config, typed_config);
/* The functions of one float64. */
DECLARE_CONFIGS(typed_config, double_config);

static inline const typed_config *typed_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, typed_config);
}

static inline const typed_config *double_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, double_config);
}

#endif
