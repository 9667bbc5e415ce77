/* Functions of one element. */
#include "ops/common.h"
#include "ops/elementwise/logistic.h"

#include <float.h>

typedef struct {
    double (*real)(double x);
    double (*shaped)(double x, const unary_params *p); /* in place of `real` */
    int64_t (*integer)(int64_t x);                     /* if null, integers go through reals */
} unary_detail;

/* Comparisons are written so that NaN passes through. */
static double limit(double x, double low, double high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

static int64_t negate_int(int64_t x) {
    return (int64_t)(0 - (uint64_t)x);
}
static int64_t abs_int(int64_t x) {
    return x < 0 ? negate_int(x) : x;
}
static int64_t relu_int(int64_t x) {
    return max_int(x, 0);
}
static int64_t not_bool(int64_t x) {
    return !x;
}
static int64_t not_bits(int64_t x) {
    return ~x;
}

static double negate(double x) {
    return -x;
}
static double reciprocal(double x) {
    return 1 / x;
}
static double relu(double x) {
    return x < 0 ? 0 : x;
}
static double sign(double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}
static double softsign(double x) {
    return x / (1 + fabs(x));
}
static double mish(double x) {
    return x * tanh(softplus(x));
}
static double hard_swish(double x) {
    return x * limit(x / 6 + 0.5, 0, 1);
}
static double is_nan(double x) {
    return isnan(x) != 0;
}

static double is_infinite(double x, const unary_params *p) {
    return isinf(x) && (x > 0 ? p->detect_positive : p->detect_negative);
}
static double leaky_relu(double x, const unary_params *p) {
    return x < 0 ? p->alpha * x : x;
}
static double thresholded_relu(double x, const unary_params *p) {
    return x > p->alpha ? x : 0;
}
static double elu(double x, const unary_params *p) {
    return x < 0 ? p->alpha * expm1(x) : x;
}
static double selu(double x, const unary_params *p) {
    return p->beta * elu(x, p);
}
static double celu(double x, const unary_params *p) {
    return x < 0 ? p->alpha * expm1(x / p->alpha) : x;
}
static double hard_sigmoid(double x, const unary_params *p) {
    return limit(p->alpha * x + p->beta, 0, 1);
}
static double affine(double x, const unary_params *p) {
    return p->alpha * x + p->beta;
}
static double parametric_softplus(double x, const unary_params *p) {
    return p->alpha * softplus(p->beta * x);
}
static double scaled_tanh(double x, const unary_params *p) {
    return p->alpha * tanh(p->beta * x);
}
static double scale(double x, const unary_params *p) {
    return p->alpha * x;
}
/* musl's acosh gives a number for some that are far below -1. */
static double area_cosine(double x) {
    return x < 1 ? NAN : acosh(x);
}
static double shrink(double x, const unary_params *p) {
    bool below = x < -p->alpha;
    /* A table, since branches on data would be mispredicted. */
    const double results[] = {0, x - p->beta, x + p->beta};
    return results[below * 2 + (!below & (x > p->alpha))];
}
static double swish(double x, const unary_params *p) {
    return x * sigmoid(p->alpha * x);
}

static double gelu(double x, const unary_params *p) {
    if (p->approximate)
        return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    return 0.5 * x * erfc(-x * M_SQRT1_2);
}

static void apply_to_chunk(const op_call *c, void *y, const void *x, size_t at, size_t count) {
    const unary_detail *f = c->node->op->detail;
    linnet_type from = c->in[0]->type, to = c->out[0]->type;
    if (f->integer && !type_in(from, TYPES_FLOAT)) {
        int64_t wide[CHUNK];
        load_ints(wide, from, x, at, 1, count);
        for (size_t i = 0; i < count; i++)
            wide[i] = f->integer(wide[i]);
        store_ints(to, y, at, wide, count);
        return;
    }
    double wide[CHUNK];
    load_reals(wide, from, x, at, 1, count);
    for (size_t i = 0; i < count; i++)
        wide[i] = f->shaped ? f->shaped(wide[i], c->params) : f->real(wide[i]);
    store_reals(to, y, at, wide, count);
}

enum { BYTE_VALUES = 256 };

static void apply_by_table(const op_call *c) {
    uint8_t bytes[BYTE_VALUES], results[BYTE_VALUES], *y = c->out[0]->data;
    const uint8_t *x = c->in[0]->data;
    for (size_t i = 0; i < BYTE_VALUES; i++)
        bytes[i] = (uint8_t)i;
    for (size_t at = 0; at < BYTE_VALUES; at += CHUNK)
        apply_to_chunk(c, results, bytes, at, CHUNK);
    for (size_t at = 0, count = tensor_count(c->in[0]); at < count && !stop_due_at(at, 1);
         at += CHUNK)
        for (size_t i = at, end = min_size(at + CHUNK, count); i < end; i++)
            y[i] = results[x[i]];
}

static linnet_status *run_unary(const op_call *c) {
    const unary_detail *f = c->node->op->detail;
    const tensor *x = c->in[0], *y = c->out[0];
    size_t count = tensor_count(x);
    if (f->integer == abs_int && type_in(x->type, TYPES_UNSIGNED))
        return run_copy(c);
    if (count > BYTE_VALUES && linnet_type_bits(x->type) == 8 && linnet_type_bits(y->type) == 8)
        apply_by_table(c);
    else
        for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK)
            apply_to_chunk(c, y->data, x->data, at, min_size(CHUNK, count - at));
    return NULL;
}

static void limits_for(const unary_params *p, linnet_type type, const tensor *low,
                       const tensor *high, double limits[2]) {
    double largest = type_largest(type);
    limits[0] = low ? real_at(low, 0) : isnan(p->alpha) ? -largest : p->alpha;
    limits[1] = high ? real_at(high, 0) : isnan(p->beta) ? largest : p->beta;
}

void clip_limits(const node *n, const tensor *low, const tensor *high, double limits[2]) {
    limits_for(n->params, n->inputs[0]->t.type, low, high, limits);
}

static linnet_status *infer_clip(op_call *c) {
    TRY(op_expect_scalar(c, 1));
    TRY(op_expect_scalar(c, 2));
    return infer_same_shape(c);
}

/* Flipping the top bit makes unsigned numbers order as signed ones. */
static void clip_ints(const op_call *c) {
    int64_t flip = c->in[0]->type == LINNET_UINT64 ? INT64_MIN : 0;
    int64_t low = c->in[1] ? int_at(c->in[1], 0) ^ flip : INT64_MIN,
            high = c->in[2] ? int_at(c->in[2], 0) ^ flip : INT64_MAX;
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due_at(i, 1); i++)
        set_int(c->out[0], i, min_int(max_int(int_at(c->in[0], i) ^ flip, low), high) ^ flip);
}

static linnet_status *run_clip(const op_call *c) {
    if (!type_in(c->in[0]->type, TYPES_FLOAT)) {
        clip_ints(c);
        return NULL;
    }
    double limits[2];
    limits_for(c->params, c->in[0]->type, c->in[1], c->in[2], limits);
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due_at(i, 1); i++)
        set_real(c->out[0], i, limit(real_at(c->in[0], i), limits[0], limits[1]));
    return NULL;
}

#define FUNCTION(...)                                                                              \
    infer_same_shape, run_unary, .flags = OP_ELEMENTWISE, .detail = &(const unary_detail) {        \
        __VA_ARGS__                                                                                \
    }
#define ON_FLOATS(...) "T>T", TYPES_FLOAT, FUNCTION(__VA_ARGS__)
#define ALPHA(value) FLOAT_OR(unary_params, alpha, value)
#define REQUIRED(field)                                                                            \
    { ATTRIBUTE(unary_params, field, ATTRIBUTE_FLOAT), .required = true }
#define FLOAT_AS(label, field, value)                                                              \
    { label, ATTRIBUTE_FLOAT, offsetof(unary_params, field), .fallback = (value) }
#define CLIP(limit)                                                                                \
    "T?TT>T", TYPES_NUMBER, infer_clip, run_clip,                                                  \
        .flags = OP_ANY_LAYOUT,                                                                    \
        PARAMS(unary_params, FLOAT_AS("min", alpha, -(limit)), FLOAT_AS("max", beta, limit),       \
               OLD_HINT)

const op *const unary_ops[] = {
    OP(Abs, 1, "T>T", TYPES_NUMBER, FUNCTION(fabs, .integer = abs_int), ONLY_OLD_HINT),
    OP(Acos, 7, ON_FLOATS(.real = acos)),
    OP(Acosh, 9, ON_FLOATS(.real = area_cosine)),
    OP(Asin, 7, ON_FLOATS(.real = asin)),
    OP(Asinh, 9, ON_FLOATS(.real = asinh)),
    OP(Atan, 7, ON_FLOATS(.real = atan)),
    OP(Atanh, 9, ON_FLOATS(.real = atanh)),
    OP(BitwiseNot, 18, "T>T", TYPES_INTEGER, FUNCTION(.integer = not_bits)),
    OP(Ceil, 1, ON_FLOATS(.real = ceil), ONLY_OLD_HINT),
    OP(Celu, 12, ON_FLOATS(.shaped = celu), PARAMS(unary_params, ALPHA(1))),
    OP(Clip, 1, CLIP(FLT_MAX)),
    OP(Clip, 11, CLIP(NAN)),
    OP(Cos, 7, ON_FLOATS(.real = cos)),
    OP(Cosh, 9, ON_FLOATS(.real = cosh)),
    OP(Elu, 1, ON_FLOATS(.shaped = elu), PARAMS(unary_params, ALPHA(1), OLD_HINT)),
    OP(Erf, 9, "T>T", TYPES_NUMBER, FUNCTION(.real = erf)),
    OP(Exp, 1, ON_FLOATS(.real = exp), ONLY_OLD_HINT),
    OP(Expm1, 29, ON_FLOATS(.real = expm1)),
    OP(Floor, 1, ON_FLOATS(.real = floor), ONLY_OLD_HINT),
    OP(Gelu, 20, ON_FLOATS(.shaped = gelu),
       PARAMS(unary_params, CHOICE(unary_params, approximate, "none|tanh"))),
    OP(HardSigmoid, 1, ON_FLOATS(.shaped = hard_sigmoid),
       PARAMS(unary_params, ALPHA(0.2), FLOAT_OR(unary_params, beta, 0.5), OLD_HINT)),
    OP(HardSwish, 14, ON_FLOATS(.real = hard_swish)),
    OP(IsInf, 10, "T>b", TYPES_FLOAT | TYPES_FLOAT8, FUNCTION(.shaped = is_infinite),
       PARAMS(unary_params, INT_OR(unary_params, detect_negative, 1),
              INT_OR(unary_params, detect_positive, 1))),
    OP(IsNaN, 9, "T>b", TYPES_FLOAT | TYPES_FLOAT8, FUNCTION(.real = is_nan)),
    OP(LeakyRelu, 1, ON_FLOATS(.shaped = leaky_relu), PARAMS(unary_params, ALPHA(0.01), OLD_HINT)),
    OP(Log, 1, ON_FLOATS(.real = log), ONLY_OLD_HINT),
    OP(Log1p, 29, ON_FLOATS(.real = log1p)),
    OP(Mish, 18, ON_FLOATS(.real = mish)),
    OP(Neg, 1, "T>T", TYPES_FLOAT | TYPES_SIGNED, FUNCTION(negate, .integer = negate_int),
       ONLY_OLD_HINT),
    OP(Not, 1, "T>T", TYPES_BOOL, FUNCTION(.integer = not_bool)),
    OP(Reciprocal, 1, ON_FLOATS(.real = reciprocal), ONLY_OLD_HINT),
    OP(Relu, 1, "T>T", TYPES_FLOAT | TYPES_SIGNED, FUNCTION(relu, .integer = relu_int),
       ONLY_OLD_HINT),
    OP(Affine, 1, ON_FLOATS(.shaped = affine),
       PARAMS(unary_params, ALPHA(1), FLOAT_AS("beta", beta, 0))),
    OP(ParametricSoftplus, 1, ON_FLOATS(.shaped = parametric_softplus),
       PARAMS(unary_params, REQUIRED(alpha), REQUIRED(beta))),
    OP(Scale, 1, ON_FLOATS(.shaped = scale), PARAMS(unary_params, FLOAT_AS("scale", alpha, 1))),
    OP(Round, 11, ON_FLOATS(.real = nearbyint)),
    OP(ScaledTanh, 1, ON_FLOATS(.shaped = scaled_tanh),
       PARAMS(unary_params, REQUIRED(alpha), REQUIRED(beta))),
    OP(Selu, 1, ON_FLOATS(.shaped = selu),
       PARAMS(unary_params, ALPHA(1.6732632423543772), FLOAT_AS("gamma", beta, 1.0507009873554805),
              OLD_HINT)),
    OP(Shrink, 9, "T>T", TYPES_NUMBER, FUNCTION(.shaped = shrink),
       PARAMS(unary_params, FLOAT_AS("lambd", alpha, 0.5), FLOAT_AS("bias", beta, 0))),
    OP(Sigmoid, 1, ON_FLOATS(.real = sigmoid), ONLY_OLD_HINT),
    OP(Sign, 9, "T>T", TYPES_NUMBER, FUNCTION(.real = sign)),
    OP(Sin, 7, ON_FLOATS(.real = sin)),
    OP(Sinh, 9, ON_FLOATS(.real = sinh)),
    OP(Softplus, 1, ON_FLOATS(.real = softplus)),
    OP(Softsign, 1, ON_FLOATS(.real = softsign)),
    OP(Sqrt, 1, ON_FLOATS(.real = sqrt), ONLY_OLD_HINT),
    OP(Swish, 24, ON_FLOATS(.shaped = swish), PARAMS(unary_params, ALPHA(1))),
    OP(Tan, 7, ON_FLOATS(.real = tan)),
    OP(Tanh, 1, ON_FLOATS(.real = tanh), ONLY_OLD_HINT),
    OP(ThresholdedRelu, 10, ON_FLOATS(.shaped = thresholded_relu), PARAMS(unary_params, ALPHA(1))),
    NULL,
};
