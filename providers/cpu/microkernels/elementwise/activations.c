/* The activations of ops/fused.h. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/maths.h"
#include "ops/built.h"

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

#define LOOP(name, kind)                                                                           \
    static void name(const activation *a, float *y, const float *x, size_t rows, size_t columns,   \
                     size_t stride) {                                                              \
        apply_rows(kind, *a, y, x, rows, columns, stride);                                         \
    }

LOOP(clamp_loop, ACTIVATION_CLAMP)
LOOP(leaky_relu_loop, ACTIVATION_LEAKY_RELU)
LOOP(hard_sigmoid_loop, ACTIVATION_HARD_SIGMOID)
LOOP(hard_swish_loop, ACTIVATION_HARD_SWISH)
LOOP(sigmoid_loop, ACTIVATION_SIGMOID)
LOOP(swish_loop, ACTIVATION_SWISH)
LOOP(tanh_loop, ACTIVATION_TANH)
LOOP(gelu_loop, ACTIVATION_GELU)
LOOP(gelu_tanh_loop, ACTIVATION_GELU_TANH)
LOOP(erf_loop, ACTIVATION_ERF)
LOOP(exp_loop, ACTIVATION_EXP)
LOOP(sqrt_loop, ACTIVATION_SQRT)
LOOP(reciprocal_loop, ACTIVATION_RECIPROCAL)
LOOP(abs_loop, ACTIVATION_ABS)
LOOP(negate_loop, ACTIVATION_NEGATE)

const activation_config ISA_SYMBOL(activation_config) = {{
    [ACTIVATION_CLAMP] = clamp_loop,
    [ACTIVATION_LEAKY_RELU] = IF_BUILT(LeakyRelu, leaky_relu_loop),
    [ACTIVATION_HARD_SIGMOID] = IF_BUILT(HardSigmoid, hard_sigmoid_loop),
    [ACTIVATION_HARD_SWISH] = IF_BUILT(HardSwish, hard_swish_loop),
    [ACTIVATION_SIGMOID] = IF_BUILT(Sigmoid, sigmoid_loop),
    [ACTIVATION_SWISH] = IF_BUILT(Swish, swish_loop),
    [ACTIVATION_TANH] = IF_BUILT(Tanh, tanh_loop),
    [ACTIVATION_GELU] = IF_BUILT(Gelu, gelu_loop),
    [ACTIVATION_GELU_TANH] = IF_BUILT(Gelu, gelu_tanh_loop),
    [ACTIVATION_ERF] = IF_BUILT(Erf, erf_loop),
    [ACTIVATION_EXP] = IF_BUILT(Exp, exp_loop),
    [ACTIVATION_SQRT] = IF_BUILT(Sqrt, sqrt_loop),
    [ACTIVATION_RECIPROCAL] = IF_BUILT(Reciprocal, reciprocal_loop),
    [ACTIVATION_ABS] = IF_BUILT(Abs, abs_loop),
    [ACTIVATION_NEGATE] = IF_BUILT(Neg, negate_loop),
}};

const maths_config ISA_SYMBOL(maths_config) = {exp_loop, sigmoid_loop, swish_loop, tanh_loop};
