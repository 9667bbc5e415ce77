/* float32 arithmetic on two operands. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector.h"

INLINE vec combine(binary_kind kind, vec a, vec b) {
    switch (kind) {
    case BINARY_ADD:
        return a + b;
    case BINARY_SUBTRACT:
        return a - b;
    case BINARY_MULTIPLY:
        return a * b;
    case BINARY_DIVIDE:
        return a / b;
    case BINARY_MAX:
        return vec_max_or_nan(a, b);
    case BINARY_MIN:
        return vec_if_nan(a, a, vec_min(a, b));
    default:
        return vec_if_less(a, vec_of(0), a * b, a);
    }
}

/* A single number is spread over a vector once, and then loaded again and again. */
INLINE void combine_row(binary_kind kind, float *y, const float *a, size_t a_step, const float *b,
                        size_t b_step, size_t count) {
    float spread[2][LANES];
    vec_store(spread[0], vec_of(*a));
    vec_store(spread[1], vec_of(*b));
    a = a_step ? a : spread[0];
    b = b_step ? b : spread[1];
    for (; count >= LANES; count -= LANES, y += LANES, a += a_step * LANES, b += b_step * LANES)
        vec_store(y, combine(kind, vec_load(a), vec_load(b)));
    if (count)
        vec_store_part(y, combine(kind, vec_load_part(a, count), vec_load_part(b, count)), count);
}

INLINE void combine_rows(binary_kind kind, float *y, const float *a, const float *b, size_t rows,
                         size_t columns) {
    size_t whole = columns / LANES * LANES, rest = columns - whole;
    for (size_t at = 0; whole && at < rows * columns; at += columns)
        for (size_t i = 0; i < whole; i += LANES)
            vec_store(y + at + i, combine(kind, vec_load(a + at + i), vec_load(b + i)));
    vec last = rest ? vec_load_part(b + whole, rest) : vec_of(0);
    for (size_t at = whole; rest && at < rows * columns; at += columns)
        vec_store_part(y + at, combine(kind, vec_load_part(a + at, rest), last), rest);
}

/* Calls `function` with a constant for its kind. */
#define CASE(kind, function, ...)                                                                  \
    case kind:                                                                                     \
        function(kind, __VA_ARGS__);                                                               \
        break
#define WITH_KIND(kind, ...)                                                                       \
    switch (kind) {                                                                                \
        CASE(BINARY_ADD, __VA_ARGS__);                                                             \
        CASE(BINARY_SUBTRACT, __VA_ARGS__);                                                        \
        CASE(BINARY_MULTIPLY, __VA_ARGS__);                                                        \
        CASE(BINARY_DIVIDE, __VA_ARGS__);                                                          \
        CASE(BINARY_MAX, __VA_ARGS__);                                                             \
        CASE(BINARY_MIN, __VA_ARGS__);                                                             \
        CASE(BINARY_PRELU, __VA_ARGS__);                                                           \
    }

static void binary_rows_kernel(binary_kind kind, float *y, const float *a, const float *b,
                               size_t rows, size_t columns) {
    WITH_KIND(kind, combine_rows, y, a, b, rows, columns);
}

static void binary_kernel(binary_kind kind, float *y, const float *a, size_t a_step, const float *b,
                          size_t b_step, size_t count) {
    WITH_KIND(kind, combine_row, y, a, a_step, b, b_step, count);
}

const binary_config ISA_SYMBOL(binary_config) = {binary_kernel, binary_rows_kernel};
