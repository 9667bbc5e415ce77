/* The error bounds of the vector functions, over the whole range of floats. */
#include "support.h"

#include "cpu/microkernels/elementwise/elementwise.h"

#include <math.h>
#include <string.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}
static double swish(double x) {
    return x * sigmoid(x);
}
static double gelu(double x) {
    return 0.5 * x * erfc(-x * M_SQRT1_2);
}
static double gelu_tanh(double x) {
    return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static double softplus(double x) {
    return x > 40 ? x : log1p(exp(x));
}
static double mish(double x) {
    return x * tanh(softplus(x));
}
static double elu(double x) {
    return x < 0 ? expm1(x) : x;
}

static activation_kind kind_of(const char *op_type) {
    const unary_function *rows = unary_functions_for(ISA_PORTABLE);
    size_t row = 0;
    while (rows[row].op_type && strcmp(rows[row].op_type, op_type) != 0)
        row++;
    assert_non_null(rows[row].op_type);
    return (activation_kind)(FIRST_PROVIDER_ACTIVATION + row);
}

/* The vectors of 32-bit Arm have no subnormal numbers, and read and write those as 0. */
static bool is_flushed(float x) {
#ifdef __arm__
    return fpclassify(x) == FP_SUBNORMAL;
#else
    (void)x;
    return false;
#endif
}

static void sweep(void **state, activation_kind kind, double (*exact)(double), double relative,
                  double absolute) {
    enum { BATCH = 1001, STEP = 8191 };
    unary_loop *loop = unary_loop_for(isa_for(state), kind);
    float x[BATCH] = {0, -0.0f, INFINITY, -INFINITY, NAN}, y[BATCH];
    for (uint64_t bits = 0; bits <= UINT32_MAX;) {
        for (size_t i = 5; i < BATCH; i++, bits += STEP)
            memcpy(&x[i], &(uint32_t){(uint32_t)bits}, sizeof(float));
        loop(&(activation){kind, .alpha = 1}, y, x, 1, BATCH, 0);
        for (size_t i = 0; i < BATCH; i++) {
            float expected = (float)exact(x[i]);
            if (is_flushed(x[i]) || (is_flushed(expected) && y[i] == 0))
                continue;
            assert_near(y[i], expected,
                        isinf(expected) ? 0 : relative * fabsf(expected) + absolute);
        }
    }
}

static void exp_bound(void **state) {
    sweep(state, ACTIVATION_EXP, exp, 2e-7, 2e-45);
}
static void sigmoid_bound(void **state) {
    sweep(state, ACTIVATION_SIGMOID, sigmoid, 3e-7, 2e-30);
}
static void swish_bound(void **state) {
    sweep(state, ACTIVATION_SWISH, swish, 3e-7, 3e-8);
}
static void tanh_bound(void **state) {
    sweep(state, ACTIVATION_TANH, tanh, 3e-7, 0);
}
static void erf_bound(void **state) {
    sweep(state, ACTIVATION_ERF, erf, 1e-6, 2e-45);
}
static void gelu_bound(void **state) {
    sweep(state, ACTIVATION_GELU, gelu, 2e-7, 3e-7);
    /* That alone would let the tail stop short of 0. */
    sweep(state, ACTIVATION_GELU, gelu, 0.8, 1e-35);
}
static void gelu_tanh_bound(void **state) {
    sweep(state, ACTIVATION_GELU_TANH, gelu_tanh, 3e-7, 1e-7);
}

static void function_bounds(void **state) {
    sweep(state, kind_of("Sin"), sin, 3e-7, 0);
    sweep(state, kind_of("Cos"), cos, 3e-7, 0);
    sweep(state, kind_of("Log"), log, 3e-7, 0);
    sweep(state, kind_of("Softplus"), softplus, 4e-7, 5e-45);
    sweep(state, kind_of("Mish"), mish, 5e-7, 1e-42);
    sweep(state, kind_of("Elu"), elu, 3e-7, 0);
    sweep(state, kind_of("Floor"), floor, 0, 0);
    sweep(state, kind_of("Ceil"), ceil, 0, 0);
    sweep(state, kind_of("Round"), nearbyint, 0, 0);
}

/* musl's acosh gives a number for some that are far below -1. */
static double area_cosine(double x) {
    return x < 1 ? NAN : acosh(x);
}

static void inverse_and_hyperbolic_bounds(void **state) {
    sweep(state, kind_of("Tan"), tan, 5e-7, 0);
    sweep(state, kind_of("Acos"), acos, 4e-7, 0);
    sweep(state, kind_of("Asin"), asin, 4e-7, 0);
    sweep(state, kind_of("Atan"), atan, 4e-7, 0);
    sweep(state, kind_of("Sinh"), sinh, 4e-7, 0);
    sweep(state, kind_of("Cosh"), cosh, 4e-7, 0);
    sweep(state, kind_of("Acosh"), area_cosine, 5e-7, 0);
    sweep(state, kind_of("Asinh"), asinh, 5e-7, 0);
    sweep(state, kind_of("Atanh"), atanh, 5e-7, 0);
    sweep(state, kind_of("Expm1"), expm1, 4e-7, 0);
    sweep(state, kind_of("Log1p"), log1p, 4e-7, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {FOR_EACH_SET(exp_bound),
                                       FOR_EACH_SET(sigmoid_bound),
                                       FOR_EACH_SET(tanh_bound),
                                       FOR_EACH_SET(erf_bound),
                                       FOR_EACH_SET(gelu_bound),
                                       FOR_EACH_SET(gelu_tanh_bound),
                                       FOR_EACH_SET(swish_bound),
                                       FOR_EACH_SET(function_bounds),
                                       FOR_EACH_SET(inverse_and_hyperbolic_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
