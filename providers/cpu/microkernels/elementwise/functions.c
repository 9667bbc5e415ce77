/* The tuned kernels of operators of one float, apart from the activations of ops/fused.h. A line in
 * FUNCTIONS is all that an operator needs to run alone, in a chain, or as an epilogue.
 * tests/unit/test_maths.c holds the approximations to their error bounds. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/elementwise/power.h"
#include "cpu/microkernels/maths.h"
#include "ops/built.h"

typedef double wide_vec __attribute__((vector_size(2 * sizeof(vec))));

/* Beyond this, two doubles no longer hold enough of pi. */
#define LARGEST_ANGLE 0x1p20f

/* sin(x + shift * pi). The turns are taken off in double precision. */
INLINE vec sine(vec x, double shift) {
    static const float series[] = {2.60353125e-06f, -0.000198085906f, 0.00833305236f, -0.16666659f,
                                   1};
    wide_vec wide = __builtin_convertvector(x, wide_vec);
    wide_vec turns = (wide * (1 / M_PI) + shift + 0x1.8p52) - 0x1.8p52, taken = turns - shift;
    vec rest =
        __builtin_convertvector(wide - taken * 0x1.921fb544p1 - taken * 0x1.0b4611a626331p-33, vec);
    vec_bits odd = (vec_bits)(__builtin_convertvector(turns, vec) + 0x1.8p23f) << 31;
    vec y = (vec)((vec_bits)(rest * polynomial(rest * rest, series, COUNT_OF(series))) ^ odd);
    if (vec_largest(vec_if_less(vec_abs(x), vec_of(LARGEST_ANGLE), vec_of(0), vec_of(1))) > 0)
        for (int i = 0; i < LANES; i++)
            if (!(fabsf(x[i]) < LARGEST_ANGLE))
                y[i] = shift != 0 ? cosf(x[i]) : sinf(x[i]);
    return y;
}

/* log((2 + s) / (2 - s)), for s within two thirds of 0. */
INLINE vec log_of_ratio(vec s) {
    static const float series[] = {0.140075624f / 256, 0.140004239f / 64, 0.200108091f / 16,
                                   0.333332068f / 4, 1};
    return s * polynomial(s * s, series, COUNT_OF(series));
}

INLINE vec logarithm(vec x) {
    const uint32_t root_half = 0x3f3504f3;
    vec smallest = vec_of(0x1p-126f);
    vec_bits bits = (vec_bits)vec_if_less(x, smallest, x * 0x1p24f, x) + (0x3f800000 - root_half);
    vec fraction = (vec)((bits & 0x7fffff) + root_half);
    vec exponent = (vec)((bits >> 23) | 0x4b000000) - (0x1p23f + 127) -
                   vec_if_less(x, smallest, vec_of(24), vec_of(0));
    vec y =
        vec_fma(exponent, vec_of((float)M_LN2),
                log_of_ratio((fraction - 1.0f) / vec_fma(fraction, vec_of(0.5f), vec_of(0.5f))));
    y = vec_if_less(vec_of(0), x, y, vec_if_less(x, vec_of(0), vec_of(NAN), vec_of(-INFINITY)));
    return vec_if_less(x, vec_of(INFINITY), y, x);
}

INLINE vec softplus(vec x) {
    vec small = vec_exp(-vec_abs(x));
    return vec_max(vec_of(0), x) + log_of_ratio(small / vec_fma(small, vec_of(0.5f), vec_of(1)));
}

INLINE vec mish(vec x) {
    /* From -104 to -20 it is x e^x. */
    vec beyond = vec_abs(x + 62.0f), reach = vec_of(42);
    vec e = vec_exp_times(vec_min(vec_of(20), x), vec_if_less(beyond, reach, x, vec_of(1)));
    vec n = e * (e + 2.0f);
    return vec_if_less(beyond, reach, e, x * (n / (n + 2.0f)));
}

INLINE vec exp_minus_one(vec x) {
    static const float series[] = {1 / 40320.f, 1 / 5040.f, 1 / 720.f, 1 / 120.f,
                                   1 / 24.f,    1 / 6.f,    0.5f,      1};
    return vec_if_less(vec_abs(x), vec_of(0.5f), x * polynomial(x, series, COUNT_OF(series)),
                       vec_exp(x) - 1.0f);
}

/* The quotient makes up for what rounding the sum lost. */
INLINE vec log_one_plus(vec x) {
    vec sum = x + 1.0f, lost = (x - (sum - 1.0f)) / sum, y = logarithm(sum);
    return vec_if_less(vec_abs(x), vec_of(0x1p-25f), x, vec_if_nan(lost, y, y + lost));
}

INLINE vec hyperbolic_sine(vec x) {
    static const float series[] = {1 / 362880.f, 1 / 5040.f, 1 / 120.f, 1 / 6.f, 1};
    vec size = vec_abs(x), half = vec_exp_times(size, vec_of(0.5f));
    return vec_if_less(size, vec_of(1), x * polynomial(x * x, series, COUNT_OF(series)),
                       vec_with_sign(half - 0.25f / half, x));
}

INLINE vec hyperbolic_cosine(vec x) {
    vec half = vec_exp_times(vec_abs(x), vec_of(0.5f));
    return half + 0.25f / half;
}

/* log(1 + near), or log(2 x) where `near` might overflow. */
INLINE vec area(vec x, vec near) {
    vec large = vec_of(0x1p30f), y = log_one_plus(vec_if_less(large, x, x, near));
    return vec_if_less(large, x, y + (float)M_LN2, y);
}

INLINE vec area_sine(vec x) {
    vec size = vec_abs(x);
    return vec_with_sign(area(size, size + x * x / (vec_sqrt(vec_fma(x, x, vec_of(1))) + 1.0f)), x);
}

INLINE vec area_cosine(vec x) {
    return area(x, vec_fma(vec_sqrt(x - 1.0f), vec_sqrt(x + 1.0f), x - 1.0f));
}

INLINE vec area_tangent(vec x) {
    vec size = vec_abs(x);
    return vec_with_sign(log_one_plus((size + size) / (1.0f - size)) * 0.5f, x);
}

INLINE vec arc_tangent(vec x) {
    static const float series[] = {0.00292069092f, -0.0163679235f, 0.0432118513f,
                                   -0.0755221397f, 0.106660046f,   -0.142110556f,
                                   0.199937731f,   -0.333331525f,  1};
    vec size = vec_abs(x), t = vec_if_less(vec_of(1), size, 1.0f / size, size);
    vec y = t * polynomial(t * t, series, COUNT_OF(series));
    return vec_with_sign(vec_if_less(vec_of(1), size, (float)(M_PI / 2) - y, y), x);
}

/* The arc sine of a size below a half, and else half its arc cosine. */
INLINE vec small_arc(vec size) {
    static const float series[] = {0.0421663076f, 0.0241795145f, 0.0454703756f,
                                   0.0749529749f, 0.166667521f,  1};
    vec half = vec_of(0.5f), far = vec_fma(size, -half, half);
    return vec_if_less(size, half, size, vec_sqrt(far)) *
           polynomial(vec_if_less(size, half, size * size, far), series, COUNT_OF(series));
}

INLINE vec arc_sine(vec x) {
    vec size = vec_abs(x), y = small_arc(size);
    return vec_with_sign(vec_if_less(size, vec_of(0.5f), y, (float)(M_PI / 2) - (y + y)), x);
}

INLINE vec arc_cosine(vec x) {
    vec size = vec_abs(x), y = small_arc(size);
    return vec_if_less(size, vec_of(0.5f), (float)(M_PI / 2) - vec_with_sign(y, x),
                       vec_if_less(x, vec_of(0), (float)M_PI - (y + y), y + y));
}

INLINE vec shrink(vec x, float lambda, float bias) {
    return vec_if_less(x, vec_of(-lambda), x + bias,
                       vec_if_less(vec_of(lambda), x, x - bias, vec_of(0)));
}

INLINE vec nearest(vec x) {
    vec size = vec_abs(x);
    return vec_with_sign(vec_if_less(size, vec_of(0x1p23f), (size + 0x1p23f) - 0x1p23f, size), x);
}

INLINE vec round_down(vec x) {
    vec whole = nearest(x);
    return vec_if_less(x, whole, whole - 1.0f, whole);
}

INLINE vec exponential_linear(vec x, float gain, float rate, float depth) {
    return vec_if_less(x, vec_of(0), exp_minus_one(x * rate) * depth, x * gain);
}

INLINE vec sign(vec x) {
    vec zero = vec_of(0);
    return vec_if_less(zero, vec_abs(x), vec_with_sign(vec_of(1), x), vec_if_nan(x, x, zero));
}

INLINE vec power(vec x, float exponent) {
    return exponent == 3 ? x * x * x : vec_pow(x, vec_of(exponent));
}

/* Each operator of ONNX's domain, with its result for the vector `x`. `p.alpha` and `p.beta` are
 * those of its unary_params. Pow gets its constant exponent as alpha. */
#define FUNCTIONS(X)                                                                               \
    X(Acos, arc_cosine(x))                                                                         \
    X(Acosh, area_cosine(x))                                                                       \
    X(Asin, arc_sine(x))                                                                           \
    X(Asinh, area_sine(x))                                                                         \
    X(Atan, arc_tangent(x))                                                                        \
    X(Atanh, area_tangent(x))                                                                      \
    X(Ceil, -round_down(-x))                                                                       \
    X(Celu, exponential_linear(x, 1, 1 / p.alpha, p.alpha))                                        \
    X(Cos, sine(x, 0.5))                                                                           \
    X(Cosh, hyperbolic_cosine(x))                                                                  \
    X(Elu, exponential_linear(x, 1, 1, p.alpha))                                                   \
    X(Expm1, exp_minus_one(x))                                                                     \
    X(Floor, round_down(x))                                                                        \
    X(Log, logarithm(x))                                                                           \
    X(Log1p, log_one_plus(x))                                                                      \
    X(Mish, mish(x))                                                                               \
    X(Pow, power(x, p.alpha))                                                                      \
    X(Affine, vec_of(p.alpha) * x + p.beta)                                                        \
    X(ParametricSoftplus, softplus(vec_of(p.beta) * x) * p.alpha)                                  \
    X(Scale, vec_of(p.alpha) * x)                                                                  \
    X(Round, nearest(x))                                                                           \
    X(ScaledTanh, vec_tanh(vec_of(p.beta) * x) * p.alpha)                                          \
    X(Selu, exponential_linear(x, p.beta, 1, (p.alpha * p.beta)))                                  \
    X(Shrink, shrink(x, p.alpha, p.beta))                                                          \
    X(Sign, sign(x))                                                                               \
    X(Sin, sine(x, 0))                                                                             \
    X(Sinh, hyperbolic_sine(x))                                                                    \
    X(Softplus, softplus(x))                                                                       \
    X(Softsign, x / (vec_abs(x) + 1.0f))                                                           \
    X(Tan, sine(x, 0) / sine(x, 0.5))                                                              \
    X(ThresholdedRelu, vec_if_less(vec_of(p.alpha), x, x, vec_of(0)))

#define LOOP(op_type, result)                                                                      \
    static void loop_##op_type(const activation *a, float *out, const float *in, size_t rows,      \
                               size_t columns, size_t stride) {                                    \
        const activation p = *a;                                                                   \
        (void)p;                                                                                   \
        for (; rows; rows--, in += stride, out += stride)                                          \
            for (size_t at = 0; at < columns; at += LANES) {                                       \
                vec x = vec_load_some(in + at, columns - at);                                      \
                vec_store_some(out + at, result, columns - at);                                    \
            }                                                                                      \
    }
FUNCTIONS(LOOP)

#define ROW(op_type, result) {#op_type, IF_BUILT(op_type, loop_##op_type)},
static const unary_function functions[] = {FUNCTIONS(ROW){0}};

const function_config ISA_SYMBOL(function_config) = {functions};
const logarithm_config ISA_SYMBOL(logarithm_config) = {loop_Log, loop_Log1p};
const power_config ISA_SYMBOL(power_config) = {loop_Pow};
