#include "elementwise/chain.h"

#include "claim.h"
#include "lower.h"

#include <math.h>

#define NUMBERS (GPU_REALS | GPU_INTEGERS)

typedef struct {
    const char *name;
    operation operation;
    type_set types;
} rule;

static const rule RULES[] = {
    {"Abs", DO_ABS, NUMBERS},
    {"Add", DO_ADD, NUMBERS},
    {"And", DO_AND, TYPES_BOOL},
    {"BitwiseAnd", DO_AND, GPU_INTEGERS},
    {"BitwiseOr", DO_OR, GPU_INTEGERS},
    {"BitwiseXor", DO_XOR, GPU_INTEGERS},
    {"Cast", DO_COPY, GPU_TYPES},
    {"CastLike", DO_COPY, GPU_TYPES},
    {"Ceil", DO_CEIL, GPU_REALS},
    {"Clip", DO_CLAMP, NUMBERS},
    {"Cos", DO_COS, GPU_REALS},
    {"Div", DO_DIVIDE, NUMBERS},
    {"Elu", DO_ELU, GPU_REALS},
    {"Equal", DO_EQUAL, GPU_TYPES},
    {"Erf", DO_ERF, GPU_REALS},
    {"Exp", DO_EXP, GPU_REALS},
    {"Floor", DO_FLOOR, GPU_REALS},
    {"Gelu", DO_GELU, GPU_REALS},
    {"Greater", DO_GREATER, NUMBERS},
    {"GreaterOrEqual", DO_AT_LEAST, NUMBERS},
    {"HardSigmoid", DO_HARD_SIGMOID, GPU_REALS},
    {"HardSwish", DO_HARD_SWISH, GPU_REALS},
    {"IsNaN", DO_IS_NAN, GPU_REALS},
    {"LeakyRelu", DO_LEAKY_RELU, GPU_REALS},
    {"Less", DO_LESS, NUMBERS},
    {"LessOrEqual", DO_AT_MOST, NUMBERS},
    {"Log", DO_LOG, GPU_REALS},
    {"Max", DO_MAX, NUMBERS},
    {"Mean", DO_ADD, GPU_REALS},
    {"Min", DO_MIN, NUMBERS},
    {"Mish", DO_MISH, GPU_REALS},
    {"Mod", DO_MODULO, GPU_INTEGERS},
    {"Mul", DO_MULTIPLY, NUMBERS},
    {"Neg", DO_NEGATE, NUMBERS},
    {"Not", DO_NOT, TYPES_BOOL},
    {"Or", DO_OR, TYPES_BOOL},
    {"PRelu", DO_PRELU, NUMBERS},
    {"Pow", DO_POWER, GPU_REALS},
    {"Reciprocal", DO_RECIPROCAL, GPU_REALS},
    {"Relu", DO_CLAMP, GPU_REALS},
    {"Round", DO_ROUND, GPU_REALS},
    {"Selu", DO_ELU, GPU_REALS},
    {"Sigmoid", DO_SIGMOID, GPU_REALS},
    {"Sign", DO_SIGN, NUMBERS},
    {"Sin", DO_SIN, GPU_REALS},
    {"Softplus", DO_SOFTPLUS, GPU_REALS},
    {"Sqrt", DO_SQRT, GPU_REALS},
    {"Sub", DO_SUBTRACT, NUMBERS},
    {"Sum", DO_ADD, GPU_REALS},
    {"Swish", DO_SWISH, GPU_REALS},
    {"Tanh", DO_TANH, GPU_REALS},
    {"Where", DO_WHERE, GPU_TYPES},
    {"Xor", DO_XOR, TYPES_BOOL},
};

static rule rule_for(const char *op_type) {
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (strcmp(RULES[i].name, op_type) == 0)
            return RULES[i];
    return (rule){0};
}

type_set chain_types(const char *op_type) {
    return rule_for(op_type).types;
}

const char *chain_operator_at(size_t index) {
    return index < COUNT_OF(RULES) ? RULES[index].name : NULL;
}

static chain_link *add_link(chain *c, operation what, int first, int second) {
    chain_link *link = &c->links[c->link_count++];
    *link = (chain_link){(uint8_t)what, {(int8_t)first, (int8_t)second, LATEST_RESULT}};
    return link;
}

static void link_clip(chain *c, const node *n) {
    const value *low = n->inputs[1], *high = n->inputs[2];
    if (c->is_real && (!low || low->t.known) && (!high || high->t.known)) {
        double limits[2];
        clip_limits(n, low ? &low->t : NULL, high ? &high->t : NULL, limits);
        chain_link *link = add_link(c, DO_CLAMP, 0, LATEST_RESULT);
        link->alpha = (float)limits[0];
        link->beta = (float)limits[1];
        return;
    }
    add_link(c, DO_COPY, 0, LATEST_RESULT);
    if (low)
        add_link(c, DO_RAISE_TO, LATEST_RESULT, 1);
    if (high)
        add_link(c, DO_LOWER_TO, LATEST_RESULT, 2);
}

/* Storing converts, but a later link must see the converted number too. */
static operation conversion_to(linnet_type type) {
    if (type == LINNET_FLOAT16 || type == LINNET_BFLOAT16)
        return type == LINNET_FLOAT16 ? DO_TO_HALF : DO_TO_BFLOAT;
    return type == LINNET_BOOL ? DO_NONZERO : DO_COPY;
}

static void link_function(chain *c, const node *n, operation what) {
    bool is_variadic = what == DO_ADD || what == DO_MIN || what == DO_MAX;
    chain_link *link = add_link(c, is_variadic ? DO_COPY : what, 0, LATEST_RESULT);
    const unary_params *p = n->op->params_size ? n->params : &(unary_params){0, INFINITY};
    link->alpha = p->alpha;
    link->beta = node_is(n, "Elu") ? 1 : p->beta;
    if (what == DO_GELU && p->approximate)
        link->operation = DO_GELU_TANH;
}

static void link_operands(chain *c, const node *n, operation what) {
    const attribute *truncates = attribute_named(n, "fmod");
    if (truncates && *(const int64_t *)truncates->items)
        what = DO_REMAINDER;
    for (int i = 1; i < (int)n->input_count; i++)
        add_link(c, what, i == 1 ? 0 : LATEST_RESULT, i);
    if (node_is(n, "Mean"))
        add_link(c, DO_SCALE, LATEST_RESULT, LATEST_RESULT)->alpha = 1 / (float)n->input_count;
}

chain chain_of(const node *n) {
    if (n->op == &chain_op)
        return chain_of_fused(n->params);
    linnet_type result = n->outputs[0]->t.type;
    operation what = rule_for(n->op_type).operation;
    chain c = {type_in(result, GPU_REALS) || type_in(n->inputs[0]->t.type, GPU_REALS)};
    if (what == DO_COPY)
        add_link(&c, conversion_to(result), 0, LATEST_RESULT);
    else if (node_is(n, "Clip"))
        link_clip(&c, n);
    else if (what == DO_WHERE)
        add_link(&c, what, 0, 1)->from[2] = 2;
    else if (n->input_count == 1)
        link_function(&c, n, what);
    else
        link_operands(&c, n, what);
    return c;
}

linnet_status *link_for_activation(const activation *a, chain_link *link) {
    static const operation operations[] = {
        [ACTIVATION_CLAMP] = DO_CLAMP,
        [ACTIVATION_LEAKY_RELU] = DO_LEAKY_RELU,
        [ACTIVATION_HARD_SIGMOID] = DO_HARD_SIGMOID,
        [ACTIVATION_HARD_SWISH] = DO_HARD_SWISH,
        [ACTIVATION_SIGMOID] = DO_SIGMOID,
        [ACTIVATION_SWISH] = DO_SWISH,
        [ACTIVATION_TANH] = DO_TANH,
        [ACTIVATION_GELU] = DO_GELU,
        [ACTIVATION_GELU_TANH] = DO_GELU_TANH,
        [ACTIVATION_ERF] = DO_ERF,
        [ACTIVATION_EXP] = DO_EXP,
        [ACTIVATION_SQRT] = DO_SQRT,
        [ACTIVATION_RECIPROCAL] = DO_RECIPROCAL,
        [ACTIVATION_ABS] = DO_ABS,
        [ACTIVATION_NEGATE] = DO_NEGATE,
    };
    operation what = (size_t)a->kind < COUNT_OF(operations) ? operations[a->kind] : DO_COPY;
    *link = (chain_link){(uint8_t)what, .alpha = a->alpha, .beta = a->beta};
    return what != DO_COPY || a->kind == ACTIVATION_NONE
               ? NULL
               : UNSUPPORTED("its activation is not supported");
}

const char *chain_objection(const linnet_node *n) {
    if (n->input_count > CHAIN_OPERANDS)
        return "it has more than 8 inputs";
    const linnet_value *x = n->inputs[strcmp(n->op_type, "Where") == 0];
    bool mixes = strcmp(n->op_type, "Pow") == 0 && !type_in(x->type, GPU_REALS);
    return type_in(x->type, chain_types(n->op_type)) && !mixes
               ? NULL
               : "it is not supported for this element type";
}
