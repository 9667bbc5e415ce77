/* The microkernels of element-wise operators, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ELEMENTWISE_ELEMENTWISE_H
#define LINNET_CPU_MICROKERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "cpu/microkernels/microkernels.h"

/* Applies a function to rows that lie `stride` apart in both `x` and `y`, which may be the same. */
typedef void unary_loop(const activation *a, float *y, const float *x, size_t rows, size_t columns,
                        size_t stride);

/* A loop for each activation of ops/fused.h. It is null for ACTIVATION_NONE, and if a small build
 * lacks the operator. */
typedef struct {
    unary_loop *loops[FIRST_PROVIDER_ACTIVATION];
} activation_config;

DECLARE_CONFIGS(activation_config, activation_config);

/* The tuned kernel of an operator that is no such activation. Row i of these is the activation kind
 * FIRST_PROVIDER_ACTIVATION + i, in every instruction set. The last row has no name. */
typedef struct {
    const char *op_type;
    unary_loop *loop; /* null if a small build lacks the operator */
} unary_function;

typedef struct {
    const unary_function *rows;
} function_config;

DECLARE_CONFIGS(function_config, function_config);

/* For an activation that comes from a node of the graph. */
static inline unary_loop *unary_loop_for(instruction_set isa, activation_kind kind) {
    return kind < FIRST_PROVIDER_ACTIVATION
               ? CONFIG_FOR(isa, activation_config)->loops[kind]
               : CONFIG_FOR(isa, function_config)->rows[kind - FIRST_PROVIDER_ACTIVATION].loop;
}

static inline const unary_function *unary_functions_for(instruction_set isa) {
    return CONFIG_FOR(isa, function_config)->rows;
}

/* The functions that steps use inside other operators, which a small build must keep for them. */
typedef struct {
    unary_loop *exp, *sigmoid, *swish, *tanh;
} maths_config;

DECLARE_CONFIGS(maths_config, maths_config);

static inline const maths_config *maths_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, maths_config);
}

typedef struct {
    unary_loop *log, *log1p;
} logarithm_config;

DECLARE_CONFIGS(logarithm_config, logarithm_config);

static inline const logarithm_config *logarithm_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, logarithm_config);
}

typedef struct {
    unary_loop *power; /* its exponent is alpha */
} power_config;

DECLARE_CONFIGS(power_config, power_config);

static inline const power_config *power_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, power_config);
}

/* The first rows of binary_config, which every build has. Any other row's index is a kind too. */
typedef enum { BINARY_ADD, BINARY_SUBTRACT, BINARY_MULTIPLY, BINARY_DIVIDE } binary_kind;

/* The tuned kernel of a float32 operator of two operands. The loops are null if a small build lacks
 * the operator. */
typedef struct {
    const char *op_type; /* null in the last row */
    /* A step is 1, or 0 for one number. */
    void (*loop)(float *y, const float *a, size_t a_step, const float *b, size_t b_step,
                 size_t count);
    /* The same, for each of the dense rows of `a` and the one row `b`. */
    void (*loop_rows)(float *y, const float *a, const float *b, size_t rows, size_t columns);
} binary_function;

typedef struct {
    const binary_function *rows;
} binary_config;

DECLARE_CONFIGS(binary_config, binary_config);

static inline const binary_function *binary_functions_for(instruction_set isa) {
    return CONFIG_FOR(isa, binary_config)->rows;
}

static inline void apply_binary(instruction_set isa, binary_kind kind, float *y, const float *a,
                                size_t a_step, const float *b, size_t b_step, size_t count) {
    binary_functions_for(isa)[kind].loop(y, a, a_step, b, b_step, count);
}

typedef struct {
    /* y = condition ? a : b, for elements of 1, 2, 4 or 8 bytes. */
    void (*select)(size_t size, void *y, const uint8_t *condition, const void *a, const void *b,
                   size_t count);
} where_config;

DECLARE_CONFIGS(where_config, where_config);

static inline const where_config *where_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, where_config);
}

/* Between float32 and a type that is float16 or bfloat16. */
typedef struct {
    void (*widen)(linnet_type type, float *y, const void *x, size_t count);
    void (*narrow)(linnet_type type, void *y, const float *x, size_t count);
} half_config;

DECLARE_CONFIGS(half_config, half_config);

static inline const half_config *half_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, half_config);
}

enum { CAST_CHUNK = 512 };

typedef struct {
    /* As convert_elements, for at most CAST_CHUNK. Gives false for types or values that only
     * convert_elements handles. */
    bool (*cast)(linnet_type to, void *y, linnet_type from, const void *x, size_t count);
} cast_config;

DECLARE_CONFIGS(cast_config, cast_config);

static inline const cast_config *cast_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, cast_config);
}

typedef struct {
    /* y = (x - shift) * scale + offset, with one of each for each dense row. `shifts` may be null,
     * and `y` may be `x`. */
    void (*scale_rows)(float *y, const float *x, const float *shifts, const float *scales,
                       const float *offsets, size_t rows, size_t columns);
} affine_config;

DECLARE_CONFIGS(affine_config, affine_config);

static inline const affine_config *affine_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, affine_config);
}

#endif
