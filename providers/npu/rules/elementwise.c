/* Functions of one element of each input. */
#include "ir/rule.h"

#include <math.h>

static void same_function(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, LAYER(t, t->rule->layer, t->rule->opset, NULL, x.t, x));
}

static wire clamp(translator *t, wire x, double low, double high) {
    const char *limits =
        ir_format(t->m, "min=\"%s\" max=\"%s\"", ir_real(t->m, low), ir_real(t->m, high));
    return LAYER(t, "Clamp", 1, limits, x.t, x);
}

static void clip(translator *t) {
    wire x = input(t, 0);
    bool is_fixed = type_in(x.t.type, REALS);
    double largest =
        is_fixed ? type_largest(t->node->opset < 11 ? LINNET_FLOAT32 : x.t.type) : INFINITY;
    double limits[] = {real_attribute(t, "min", -largest), real_attribute(t, "max", largest)};
    for (size_t i = 0; i < 2; i++) {
        tensor given = has_input(t, i + 1) ? input_form(t, i + 1) : (tensor){0};
        is_fixed &= !given.type || given.known;
        limits[i] = given.known ? real_at(&given, 0) : limits[i];
    }
    if (is_fixed && isfinite(limits[0]) && isfinite(limits[1])) {
        set_output(t, 0, clamp(t, x, fmin(limits[0], limits[1]), limits[1]));
        return;
    }
    for (size_t i = 0; i < 2; i++) {
        const char *type = i ? "Minimum" : "Maximum";
        if (has_input(t, i + 1))
            x = binary(t, type, x, reshape(t, input(t, i + 1), (tensor){0}));
        else if (isfinite(limits[i]))
            x = binary_with(t, type, x, limits[i]);
    }
    set_output(t, 0, x);
}

static wire elu_of(translator *t, wire x, double alpha) {
    return LAYER(t, "Elu", 1, ir_format(t->m, "alpha=\"%s\"", ir_real(t->m, alpha)), x.t, x);
}

static void elu(translator *t) {
    set_output(t, 0, elu_of(t, input(t, 0), real_attribute(t, "alpha", 1)));
}

static void selu(translator *t) {
    wire y = elu_of(t, input(t, 0), real_attribute(t, "alpha", 1.67326319217681884765625));
    double gamma = real_attribute(t, "gamma", 1.05070102214813232421875);
    set_output(t, 0, binary_with(t, "Multiply", y, gamma));
}

static void leaky_relu(translator *t) {
    wire x = input(t, 0), slope = scalar(t, x.t.type, real_attribute(t, "alpha", 0.01));
    set_output(t, 0, LAYER(t, "PReLU", 1, NULL, x.t, x, along_axis(t, slope, 0, 1)));
}

/* OpenVINO lays a vector of slopes along the channels, and ONNX along the last axis. */
static void parametric_relu(translator *t) {
    wire x = input(t, 0), slope = input(t, 1);
    size_t count = tensor_count(&slope.t);
    int channel_axis = 1 - (x.t.rank - slope.t.rank);
    bool by_channel =
        x.t.rank > 1 && channel_axis >= 0 && (size_t)slope.t.dims[channel_axis] == count;
    if (x.t.rank && (count == 1 || by_channel))
        x = LAYER(t, "PReLU", 1, NULL, x.t, x, along_axis(t, slope, 0, 1));
    else
        x = choose(t, binary_with(t, "Less", x, 0), binary(t, "Multiply", x, slope), x);
    set_output(t, 0, x);
}

static void thresholded_relu(translator *t) {
    wire x = input(t, 0), above = binary_with(t, "Greater", x, real_attribute(t, "alpha", 1));
    set_output(t, 0, choose(t, above, x, scalar(t, x.t.type, 0)));
}

static void hard_sigmoid(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0,
               LAYER(t, "HardSigmoid", 1, NULL, x.t, x,
                     scalar(t, x.t.type, real_attribute(t, "alpha", 0.2)),
                     scalar(t, x.t.type, real_attribute(t, "beta", 0.5))));
}

/* com.microsoft's forms add a bias first. */
static void gelu(translator *t) {
    wire x = input(t, 0);
    if (has_input(t, 1))
        x = binary(t, "Add", x, input(t, 1));
    bool by_tanh = same_text(text_attribute(t, "approximate", t->rule->layer), "tanh");
    const char *mode = by_tanh ? "approximation_mode=\"TANH\"" : "approximation_mode=\"ERF\"";
    set_output(t, 0, LAYER(t, "Gelu", 7, mode, x.t, x));
}

static void swish(translator *t) {
    wire x = input(t, 0);
    double alpha = real_attribute(t, "alpha", *t->node->domain ? 1.702 : 1);
    set_output(t, 0, LAYER(t, "Swish", 4, NULL, x.t, x, scalar(t, x.t.type, alpha)));
}

static void softsign(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, binary(t, "Divide", x, binary_with(t, "Add", unary(t, "Abs", x), 1)));
}

static void reciprocal(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, divide(t, scalar(t, x.t.type, 1), x));
}

static void round_to_even(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, LAYER(t, "Round", 5, "mode=\"half_to_even\"", x.t, x));
}

static void is_nan(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, binary(t, "NotEqual", x, x));
}

static void cast(translator *t) {
    /* The last two are for 8-bit floats. */
    find_attribute(t, "to"), find_attribute(t, "saturate"), find_attribute(t, "round_mode");
    wire x = input(t, 0);
    linnet_type to = output_form(t, 0).type;
    if (type_in(to, TYPES_BYTE) && type_in(x.t.type, TYPES_INTEGER))
        DECLINE(t, "the NPU saturates integers where ONNX wraps them");
    if (to == LINNET_BOOL && x.t.type != to) {
        set_output(t, 0, binary_with(t, "NotEqual", x, 0));
        return;
    }
    /* A compiler that keeps all its numbers as floats would drop a bare conversion. */
    if (type_in(x.t.type, REALS) && type_in(to, TYPES_INTEGER))
        x = binary(t, "Multiply", unary(t, "Sign", x), unary(t, "Floor", unary(t, "Abs", x)));
    wire y = convert(t, x, to);
    y.source = type_in(x.t.type, TYPES_INDEX) && type_in(to, TYPES_INDEX) ? x.source : 0;
    set_output(t, 0, y);
}

static wire fold_inputs(translator *t, const char *type) {
    wire y = input(t, 0);
    for (size_t i = 1; i < t->node->input_count; i++)
        y = binary(t, type, y, input(t, i));
    return y;
}

static void arithmetic(translator *t) {
    set_output(t, 0, fold_inputs(t, t->rule->layer));
}

static void quotient(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    set_output(t, 0, divide(t, a, b));
}

/* Intel's compiler compares no bytes. */
static void comparison(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    linnet_type type = type_in(a.t.type, TYPES_BYTE) ? LINNET_INT32 : a.t.type;
    a = convert(t, a, type);
    set_output(t, 0, binary(t, t->rule->layer, a, convert(t, b, type)));
}

static void mean(translator *t) {
    wire sum = fold_inputs(t, "Add");
    set_output(t, 0, binary_with(t, "Multiply", sum, 1 / (double)t->node->input_count));
}

static void power(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, binary(t, "Power", x, convert(t, input(t, 1), x.t.type)));
}

static void modulo(translator *t) {
    set_output(t, 0, fold_inputs(t, int_attribute(t, "fmod", 0) ? "Mod" : "FloorMod"));
}

static void exclusive_or(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    set_output(t, 0,
               LAYER(t, "LogicalXor", 2, "auto_broadcast=\"numpy\"", output_form(t, 0), a, b));
}

static void where(translator *t) {
    wire condition = input(t, 0), a = input(t, 1), b = input(t, 2);
    set_output(t, 0, choose(t, condition, a, b));
}

const rule elementwise_rules[] = {
    {"Abs", same_function, NUMBERS, "Abs", 1},
    {"Acos", same_function, REALS, "Acos", 1},
    {"Acosh", same_function, REALS, "Acosh", 4},
    {"Add", arithmetic, NUMBERS, "Add"},
    {"And", arithmetic, TYPES_BOOL, "LogicalAnd"},
    {"Asin", same_function, REALS, "Asin", 1},
    {"Asinh", same_function, REALS, "Asinh", 4},
    {"Atan", same_function, REALS, "Atan", 1},
    {"Atanh", same_function, REALS, "Atanh", 4},
    {"Cast", cast, PLAIN_TYPES},
    {"Ceil", same_function, REALS, "Ceiling", 1},
    {"Clip", clip, NUMBERS},
    {"Cos", same_function, REALS, "Cos", 1},
    {"Cosh", same_function, REALS, "Cosh", 1},
    {"Div", quotient, NUMBERS},
    {"Elu", elu, REALS},
    {"Equal", comparison, PLAIN_TYPES, "Equal"},
    {"Erf", same_function, REALS, "Erf", 1},
    {"Exp", same_function, REALS, "Exp", 1},
    {"Floor", same_function, REALS, "Floor", 1},
    {"Gelu", gelu, REALS, "none"},
    {"Greater", comparison, NUMBERS | TYPES_BYTE, "Greater"},
    {"GreaterOrEqual", comparison, NUMBERS | TYPES_BYTE, "GreaterEqual"},
    {"HardSigmoid", hard_sigmoid, REALS},
    {"HardSwish", same_function, REALS, "HSwish", 4},
    {"IsNaN", is_nan, REALS},
    {"LeakyRelu", leaky_relu, REALS},
    {"Less", comparison, NUMBERS | TYPES_BYTE, "Less"},
    {"LessOrEqual", comparison, NUMBERS | TYPES_BYTE, "LessEqual"},
    {"Log", same_function, REALS, "Log", 1},
    {"Max", arithmetic, NUMBERS, "Maximum"},
    {"Mean", mean, REALS},
    {"Min", arithmetic, NUMBERS, "Minimum"},
    {"Mish", same_function, REALS, "Mish", 4},
    {"Mod", modulo, TYPES_INDEX},
    {"Mul", arithmetic, NUMBERS, "Multiply"},
    {"Neg", same_function, NUMBERS, "Negative", 1},
    {"Not", same_function, TYPES_BOOL, "LogicalNot", 1},
    {"Or", arithmetic, TYPES_BOOL, "LogicalOr"},
    {"PRelu", parametric_relu, REALS},
    {"Pow", power, REALS},
    {"Reciprocal", reciprocal, REALS},
    {"Relu", same_function, REALS, "ReLU", 1},
    {"Round", round_to_even, REALS},
    {"Selu", selu, REALS},
    {"Sigmoid", same_function, REALS, "Sigmoid", 1},
    {"Sign", same_function, REALS, "Sign", 1},
    {"Sin", same_function, REALS, "Sin", 1},
    {"Sinh", same_function, REALS, "Sinh", 1},
    {"Softplus", same_function, REALS, "SoftPlus", 4},
    {"Softsign", softsign, REALS},
    {"Sqrt", same_function, REALS, "Sqrt", 1},
    {"Sub", arithmetic, NUMBERS, "Subtract"},
    {"Sum", arithmetic, REALS, "Add"},
    {"Swish", swish, REALS},
    {"Tan", same_function, REALS, "Tan", 1},
    {"Tanh", same_function, REALS, "Tanh", 1},
    {"ThresholdedRelu", thresholded_relu, REALS},
    {"Where", where, TYPES_BOOL},
    {"Xor", exclusive_or, TYPES_BOOL},
    {"com.microsoft.BiasGelu", gelu, REALS, "none"},
    {"com.microsoft.FastGelu", gelu, REALS, "tanh"},
    {"com.microsoft.Gelu", gelu, REALS, "none"},
    {"com.microsoft.QuickGelu", swish, REALS},
    {0},
};
