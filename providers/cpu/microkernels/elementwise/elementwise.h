/* The microkernels of element-wise operators, under the rules of microkernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_ELEMENTWISE_ELEMENTWISE_H
#define LINNET_CPU_MICROKERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "cpu/microkernels/microkernels.h"

typedef struct {
    void (*activate)(const activation *a, float *y, const float *x, size_t rows, size_t columns,
                     size_t stride);
} activation_config;

DECLARE_CONFIGS(activation_config, activation_config);

static inline const activation_config *activation_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, activation_config);
}

static inline void apply_activation(instruction_set isa, const activation *a, float *y,
                                    const float *x, size_t rows, size_t columns, size_t stride) {
    activation_config_for(isa)->activate(a, y, x, rows, columns, stride);
}

typedef enum {
    BINARY_ADD,
    BINARY_SUBTRACT,
    BINARY_MULTIPLY,
    BINARY_DIVIDE,
    BINARY_MAX,
    BINARY_MIN,
    BINARY_PRELU
} binary_kind;

typedef struct {
    /* A step is 1, or 0 for one number. */
    void (*binary)(binary_kind kind, float *y, const float *a, size_t a_step, const float *b,
                   size_t b_step, size_t count);
    /* The same, for each of the dense rows of `a` and the one row `b`. */
    void (*binary_rows)(binary_kind kind, float *y, const float *a, const float *b, size_t rows,
                        size_t columns);
} binary_config;

DECLARE_CONFIGS(binary_config, binary_config);

static inline const binary_config *binary_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, binary_config);
}

static inline void apply_binary(instruction_set isa, binary_kind kind, float *y, const float *a,
                                size_t a_step, const float *b, size_t b_step, size_t count) {
    binary_config_for(isa)->binary(kind, y, a, a_step, b, b_step, count);
}

/* Functions of one float that no product absorbs. */
typedef enum {
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_LOG,
    FUNCTION_SOFTPLUS,
    FUNCTION_MISH,
    FUNCTION_SOFTSIGN,
    FUNCTION_ELU, /* x * gain above 0, and (e^(x * rate) - 1) * depth below */
    FUNCTION_THRESHOLD,
    FUNCTION_FLOOR,
    FUNCTION_CEIL,
    FUNCTION_ROUND,
    FUNCTION_SIGN,
    FUNCTION_CUBE,
    FUNCTION_POWER
} function_kind;

typedef struct {
    function_kind kind;
    float gain, rate, depth; /* the threshold and the exponent are `gain` */
} float_function;

typedef struct {
    void (*function)(const float_function *f, float *y, const float *x, size_t count);
} function_config;

DECLARE_CONFIGS(function_config, function_config);

static inline const function_config *function_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, function_config);
}

/* Over two whole rows of one type: float32, float64, int32, int64 or bool. */
typedef enum {
    TYPED_ADD,
    TYPED_SUBTRACT,
    TYPED_MULTIPLY,
    TYPED_DIVIDE,
    TYPED_MAX,
    TYPED_MIN,
    TYPED_EQUAL,
    TYPED_LESS,
    TYPED_AT_MOST,
    TYPED_AND,
    TYPED_OR,
    TYPED_XOR
} typed_kind;
typedef void typed_loop(void *y, const void *a, const void *b, size_t count);

typedef struct {
    /* Null for a pair that has no loop. */
    typed_loop *(*find_loop)(typed_kind kind, linnet_type type);
} typed_binary_config;

DECLARE_CONFIGS(typed_binary_config, typed_binary_config);

static inline const typed_binary_config *typed_binary_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, typed_binary_config);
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

enum { CAST_CHUNK = 512 };

typedef struct {
    /* As convert_elements, for at most CAST_CHUNK. Gives false, and writes nothing, for types or
     * values that only convert_elements handles. */
    bool (*cast)(linnet_type to, void *y, linnet_type from, const void *x, size_t count);
} cast_config;

DECLARE_CONFIGS(cast_config, cast_config);

static inline const cast_config *cast_config_for(instruction_set isa) {
    return CONFIG_FOR(isa, cast_config);
}

#endif
