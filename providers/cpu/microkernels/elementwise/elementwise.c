#include "cpu/microkernels/maths.h"

INLINE vec apply(activation_kind kind, float alpha, float beta, vec x) {
    switch (kind) {
    case ACTIVATION_CLAMP:
        return vec_clamp(x, alpha, beta);
    case ACTIVATION_LEAKY_RELU:
        return vec_if_less(x, vec_of(0), x * alpha, x);
    case ACTIVATION_HARD_SIGMOID:
        return vec_clamp(vec_fma(x, vec_of(alpha), vec_of(beta)), 0, 1);
    case ACTIVATION_HARD_SWISH:
        return x * vec_clamp(vec_fma(x, vec_of(1.0f / 6), vec_of(0.5f)), 0, 1);
    case ACTIVATION_ERF:
        return vec_erf(x);
    case ACTIVATION_EXP:
        return vec_exp(x);
    case ACTIVATION_SQRT:
        return vec_sqrt(x);
    case ACTIVATION_RECIPROCAL:
        return 1.0f / x;
    case ACTIVATION_ABS:
        return vec_abs(x);
    case ACTIVATION_NEGATE:
        return -x;
    default:
        return x;
    }
}

INLINE void apply_each(activation_kind kind, activation a, vec *x, size_t count) {
    if (kind == ACTIVATION_SIGMOID)
        sigmoid_each(x, count);
    else if (kind == ACTIVATION_TANH)
        tanh_each(x, count);
    else if (kind == ACTIVATION_SWISH)
        swish_each(x, count, a.alpha);
    else if (kind == ACTIVATION_GELU)
        gelu_each(x, count);
    else if (kind == ACTIVATION_GELU_TANH)
        gelu_tanh_each(x, count);
    else
        FOR_UNROLLED (size_t v = 0; v < count; v++)
            x[v] = apply(kind, a.alpha, a.beta, x[v]);
}

/* Takes `vectors` vectors from each of `rows` rows. */
INLINE void apply_block(activation_kind kind, activation a, float *y, const float *x, size_t rows,
                        size_t vectors, size_t stride) {
    vec results[CHAINS];
    FOR_UNROLLED (size_t i = 0; i < rows * vectors; i++)
        results[i] = vec_load(x + i / vectors * stride + i % vectors * LANES);
    apply_each(kind, a, results, rows * vectors);
    FOR_UNROLLED (size_t i = 0; i < rows * vectors; i++)
        vec_store(y + i / vectors * stride + i % vectors * LANES, results[i]);
}

INLINE void apply_rows(activation_kind kind, activation a, float *y, const float *x, size_t rows,
                       size_t columns, size_t stride) {
    for (; columns == (size_t)2 * LANES && rows >= CHAINS / 2;
         rows -= CHAINS / 2, x += CHAINS / 2 * stride, y += CHAINS / 2 * stride)
        apply_block(kind, a, y, x, CHAINS / 2, 2, stride);
    for (; rows; rows--, x += stride, y += stride) {
        size_t at = 0;
        for (; at + (size_t)CHAINS * LANES <= columns; at += (size_t)CHAINS * LANES)
            apply_block(kind, a, y + at, x + at, 1, CHAINS, 0);
        for (; at < columns; at += LANES) {
            vec one = vec_load_some(x + at, columns - at);
            apply_each(kind, a, &one, 1);
            vec_store_some(y + at, one, columns - at);
        }
    }
}

void activate_kernel(const activation *a, float *y, const float *x, size_t rows, size_t columns,
                     size_t stride) {
#define CASE(kind)                                                                                 \
    case kind:                                                                                     \
        apply_rows(kind, *a, y, x, rows, columns, stride);                                         \
        break
    switch (a->kind) {
        CASE(ACTIVATION_NONE);
        CASE(ACTIVATION_CLAMP);
        CASE(ACTIVATION_LEAKY_RELU);
        CASE(ACTIVATION_HARD_SIGMOID);
        CASE(ACTIVATION_HARD_SWISH);
        CASE(ACTIVATION_SIGMOID);
        CASE(ACTIVATION_SWISH);
        CASE(ACTIVATION_TANH);
        CASE(ACTIVATION_GELU);
        CASE(ACTIVATION_GELU_TANH);
        CASE(ACTIVATION_ERF);
        CASE(ACTIVATION_EXP);
        CASE(ACTIVATION_SQRT);
        CASE(ACTIVATION_RECIPROCAL);
        CASE(ACTIVATION_ABS);
        CASE(ACTIVATION_NEGATE);
    }
#undef CASE
}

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

void binary_rows_kernel(binary_kind kind, float *y, const float *a, const float *b, size_t rows,
                        size_t columns) {
    WITH_KIND(kind, combine_rows, y, a, b, rows, columns);
}

void binary_kernel(binary_kind kind, float *y, const float *a, size_t a_step, const float *b,
                   size_t b_step, size_t count) {
    WITH_KIND(kind, combine_row, y, a, a_step, b, b_step, count);
}

/* Written on bits, so that the compiler vectorises it. */
void add_weighted_kernel(float *y, size_t y_stride, const float *x, const float *weights,
                         size_t rows, size_t columns) {
    size_t whole = columns / LANES * LANES, rest = columns - whole;
    for (; rows; rows--, y += y_stride, x += columns) {
        for (size_t at = 0; at < whole; at += LANES)
            vec_store(y + at, vec_fma(vec_load(x + at), vec_load(weights + at), vec_load(y + at)));
        if (rest)
            vec_store_part(y + whole,
                           vec_fma(vec_load_part(x + whole, rest),
                                   vec_load_part(weights + whole, rest),
                                   vec_load_part(y + whole, rest)),
                           rest);
    }
}

void mask_to_bias_kernel(float *restrict y, const uint8_t *restrict mask, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = mask[i] ? 0 : 0xff800000u;
        memcpy(y + i, &bits, sizeof bits);
    }
}
