/* Element-wise operators with several inputs that broadcast. */
#include "ops/common.h"

typedef struct {
    double (*real)(double a, double b);
    int64_t (*integer)(int64_t a, int64_t b);
    int64_t (*wide_unsigned)(uint64_t a, uint64_t b); /* where uint64 differs from int64 */
    bool divides;
} binary_detail;

static linnet_status *infer_broadcast(op_call *c) {
    tensor *y = c->out[0];
    tensor_copy_shape(y, c->in[0]);
    for (size_t i = 1; i < c->node->input_count; i++) {
        if (!c->in[i] || broadcast_shape(c->dims, y, c->in[i], c->in[i]->rank))
            continue;
        return INVALID("shapes %s and %s do not broadcast", shape_text(i == 1 ? c->in[0] : y).text,
                       shape_text(c->in[i]).text);
    }
    return NULL;
}

/* Before opset 7, `axis` says where the second shape starts. A pass makes that NumPy's place. */
static linnet_status *infer_old_broadcast(op_call *c) {
    int64_t axis = ((const binary_params *)c->params)->axis;
    if (axis != ABSENT && axis != c->in[0]->rank - c->in[1]->rank && op_length(c, 1) != 1)
        return UNSUPPORTED("broadcasting shape %s to %s from axis %" PRId64 " is not supported",
                           shape_text(c->in[1]).text, shape_text(c->in[0]).text, axis);
    return infer_broadcast(c);
}

static linnet_status *infer_prelu(op_call *c) {
    TRY(op_expect_broadcast(c->in[1], c->in[0]));
    return infer_same_shape(c);
}

static void combine_reals(const binary_detail *f, const walk *w, const walk_cursor *at,
                          const tensor *const *x, const tensor *y) {
    double a[CHUNK], b[CHUNK];
    load_reals(a, x[0]->type, x[0]->data, at->offset[0], walk_step(w, 0), at->count);
    load_reals(b, x[1]->type, x[1]->data, at->offset[1], walk_step(w, 1), at->count);
    for (size_t i = 0; i < at->count; i++)
        a[i] = f->real(a[i], b[i]);
    store_reals(y->type, y->data, at->position, a, at->count);
}

static linnet_status *combine_ints(const binary_detail *f, const walk *w, const walk_cursor *at,
                                   const tensor *const *x, const tensor *y) {
    int64_t a[CHUNK], b[CHUNK];
    bool wide_unsigned = x[0]->type == LINNET_UINT64 && f->wide_unsigned;
    load_ints(a, x[0]->type, x[0]->data, at->offset[0], walk_step(w, 0), at->count);
    load_ints(b, x[1]->type, x[1]->data, at->offset[1], walk_step(w, 1), at->count);
    for (size_t i = 0; i < at->count; i++) {
        if (f->divides && !b[i])
            return INVALID("an integer is divided by zero");
        a[i] = wide_unsigned ? f->wide_unsigned((uint64_t)a[i], (uint64_t)b[i])
                             : f->integer(a[i], b[i]);
    }
    store_ints(y->type, y->data, at->position, a, at->count);
    return NULL;
}

static void match_strings(const walk *w, const walk_cursor *at, const tensor *const *x,
                          const tensor *y) {
    for (size_t i = 0; i < at->count; i++)
        ((uint8_t *)y->data)[at->position + i] =
            !string_compare(string_at(x[0], at->offset[0] + i * (size_t)walk_step(w, 0)),
                            string_at(x[1], at->offset[1] + i * (size_t)walk_step(w, 1)));
}

static linnet_status *combine(const binary_detail *f, const tensor *a, const tensor *b,
                              const tensor *y) {
    const tensor *x[] = {a, b};
    walk w;
    walk_cursor at;
    walk_broadcast(&w, y, y->rank, x, 2, 0);
    for (walk_seek(&w, (range){0, tensor_count(y)}, &at); walk_next(&w, &at, CHUNK);) {
        if (a->type == LINNET_STRING)
            match_strings(&w, &at, x, y);
        else if (type_in(a->type, TYPES_FLOAT) || type_in(b->type, TYPES_FLOAT))
            combine_reals(f, &w, &at, x, y);
        else
            TRY(combine_ints(f, &w, &at, x, y));
    }
    return NULL;
}

static linnet_status *run_binary(const op_call *c) {
    return combine(c->node->op->detail, c->in[0], c->in[1], c->out[0]);
}

static linnet_status *run_variadic(const op_call *c) {
    if (c->node->input_count == 1)
        return run_copy(c);
    for (size_t i = 1; i < c->node->input_count; i++)
        TRY(combine(c->node->op->detail, i == 1 ? c->in[0] : c->out[0], c->in[i], c->out[0]));
    return NULL;
}

static double add(double a, double b) {
    return a + b;
}
static double subtract(double a, double b) {
    return a - b;
}
static double multiply(double a, double b) {
    return a * b;
}
static double divide(double a, double b) {
    return a / b;
}
static double smaller(double a, double b) {
    return a < b || isnan(a) ? a : b;
}
static double larger(double a, double b) {
    return a > b || isnan(a) ? a : b;
}
static double prelu(double x, double slope) {
    return x < 0 ? x * slope : x;
}
static double equal(double a, double b) {
    return a == b;
}
static double less(double a, double b) {
    return a < b;
}
static double greater(double a, double b) {
    return a > b;
}
static double at_most(double a, double b) {
    return a <= b;
}
static double at_least(double a, double b) {
    return a >= b;
}

static double floor_mod(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Integer arithmetic wraps, and never traps. */
static int64_t add_ints(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}
static int64_t subtract_ints(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}
static int64_t multiply_ints(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}
static int64_t divide_ints(int64_t a, int64_t b) {
    return b == -1 ? subtract_ints(0, a) : a / b;
}
static int64_t remainder_ints(int64_t a, int64_t b) {
    return b == -1 ? 0 : a % b;
}
static int64_t prelu_ints(int64_t x, int64_t slope) {
    return x < 0 ? multiply_ints(x, slope) : x;
}
static int64_t equal_ints(int64_t a, int64_t b) {
    return a == b;
}
static int64_t less_ints(int64_t a, int64_t b) {
    return a < b;
}
static int64_t greater_ints(int64_t a, int64_t b) {
    return a > b;
}
static int64_t at_most_ints(int64_t a, int64_t b) {
    return a <= b;
}
static int64_t at_least_ints(int64_t a, int64_t b) {
    return a >= b;
}
static int64_t and_bits(int64_t a, int64_t b) {
    return a & b;
}
static int64_t or_bits(int64_t a, int64_t b) {
    return a | b;
}
static int64_t xor_bits(int64_t a, int64_t b) {
    return a ^ b;
}

static int64_t floor_mod_ints(int64_t a, int64_t b) {
    int64_t rest = remainder_ints(a, b);
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t power_ints(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = multiply_ints(base, base))
        if (bits & 1)
            result = multiply_ints(result, base);
    return result;
}

static int64_t divide_unsigned(uint64_t a, uint64_t b) {
    return (int64_t)(a / b);
}
static int64_t remainder_unsigned(uint64_t a, uint64_t b) {
    return (int64_t)(a % b);
}
static int64_t smaller_unsigned(uint64_t a, uint64_t b) {
    return (int64_t)(a < b ? a : b);
}
static int64_t larger_unsigned(uint64_t a, uint64_t b) {
    return (int64_t)(a > b ? a : b);
}
static int64_t less_unsigned(uint64_t a, uint64_t b) {
    return a < b;
}
static int64_t greater_unsigned(uint64_t a, uint64_t b) {
    return a > b;
}
static int64_t at_most_unsigned(uint64_t a, uint64_t b) {
    return a <= b;
}
static int64_t at_least_unsigned(uint64_t a, uint64_t b) {
    return a >= b;
}

/* Narrow types are widened first, so a long shift leaves them only zeros or their sign. */
static int64_t shift_left(int64_t a, int64_t b) {
    return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
}
static int64_t shift_right(int64_t a, int64_t b) {
    return a >> ((uint64_t)b < 64 ? b : 63);
}
static int64_t shift_right_unsigned(uint64_t a, uint64_t b) {
    return b < 64 ? (int64_t)(a >> b) : 0;
}
static int64_t first_unsigned(uint64_t a, uint64_t b) {
    (void)b;
    return (int64_t)a;
}

static linnet_status *run_shift(const op_call *c) {
    static const binary_detail shifts[] = {{NULL, shift_left},
                                           {NULL, shift_right, shift_right_unsigned}};
    return combine(&shifts[((const binary_params *)c->params)->direction], c->in[0], c->in[1],
                   c->out[0]);
}

static linnet_status *run_mod(const op_call *c) {
    static const binary_detail floored = {floor_mod, floor_mod_ints, remainder_unsigned, true};
    static const binary_detail truncated = {fmod, remainder_ints, remainder_unsigned, true};
    const binary_params *p = c->params;
    return combine(p->fmod ? &truncated : &floored, c->in[0], c->in[1], c->out[0]);
}

static linnet_status *run_mean(const op_call *c) {
    double count = (double)c->node->input_count;
    TRY(run_variadic(c));
    return combine(&(binary_detail){.real = divide, divide_ints}, c->out[0],
                   &(tensor){LINNET_FLOAT64, .data = &count}, c->out[0]);
}

static inline void choose(const op_call *c, const walk *w, const walk_cursor *at, size_t size) {
    const char *condition = (const char *)c->in[0]->data + at->offset[0];
    const char *yes = (const char *)c->in[1]->data + at->offset[1] * size,
               *no = (const char *)c->in[2]->data + at->offset[2] * size;
    char *y = (char *)c->out[0]->data + at->position * size;
    size_t steps[] = {(size_t)walk_step(w, 0), (size_t)walk_step(w, 1) * size,
                      (size_t)walk_step(w, 2) * size};
    for (size_t i = 0, count = at->count; i < count; i++)
        memmove(y + i * size, condition[i * steps[0]] ? yes + i * steps[1] : no + i * steps[2],
                size);
}

static linnet_status *run_where(const op_call *c) {
    const tensor *y = c->out[0];
    size_t size = linnet_type_size(y->type);
    walk w;
    walk_cursor at;
    walk_broadcast(&w, y, y->rank, (const tensor *const *)c->in, 3, 0);
    for (walk_seek(&w, (range){0, tensor_count(y)}, &at); walk_next(&w, &at, LONGEST_PIECE);) {
        /* A constant size lets each copy be one instruction. */
        if (size == 4)
            choose(c, &w, &at, 4);
        else
            choose(c, &w, &at, size);
    }
    return NULL;
}

#define FUNCTIONS(...)                                                                             \
    .detail = &(const binary_detail) {                                                             \
        .real = __VA_ARGS__                                                                        \
    }
#define BINARY(...) infer_broadcast, run_binary, OP_ELEMENTWISE, FUNCTIONS(__VA_ARGS__)
#define VARIADIC(run, ...)                                                                         \
    infer_broadcast, run, OP_ELEMENTWISE, FUNCTIONS(__VA_ARGS__), ONLY_OLD_HINT
/* Two rows: one with the attributes of the opsets before 7, and one without. */
#define OLD_AND_NEW(name, signature, types, ...)                                                   \
    OP(name, 1, signature, types, infer_old_broadcast, run_binary, OP_ELEMENTWISE,                 \
       FUNCTIONS(__VA_ARGS__),                                                                     \
       PARAMS(binary_params, INT_OR(binary_params, axis, ABSENT), IGNORED(broadcast), OLD_HINT)),  \
        OP(name, 7, signature, types, BINARY(__VA_ARGS__))

const op *const binary_ops[] = {
    OLD_AND_NEW(Add, "TT>T", TYPES_NUMBER, add, add_ints),
    OLD_AND_NEW(And, "TT>T", TYPES_BOOL, NULL, and_bits),
    OP(BitShift, 11, "TT>T", TYPES_INTEGER, infer_broadcast, run_shift, OP_ELEMENTWISE,
       PARAMS(binary_params, {ATTRIBUTE(binary_params, direction, ATTRIBUTE_STRING),
                              .choices = "LEFT|RIGHT", .required = true})),
    OP(BitwiseAnd, 18, "TT>T", TYPES_INTEGER, BINARY(NULL, and_bits)),
    OP(BitwiseOr, 18, "TT>T", TYPES_INTEGER, BINARY(NULL, or_bits)),
    OP(BitwiseXor, 18, "TT>T", TYPES_INTEGER, BINARY(NULL, xor_bits)),
    OLD_AND_NEW(Div, "TT>T", TYPES_NUMBER, divide, divide_ints, divide_unsigned, true),
    OLD_AND_NEW(Equal, "TT>b", TYPES_BASIC | TYPES_STRING, equal, equal_ints),
    OLD_AND_NEW(Greater, "TT>b", TYPES_NUMBER, greater, greater_ints, greater_unsigned),
    OP(GreaterOrEqual, 12, "TT>b", TYPES_NUMBER,
       BINARY(at_least, at_least_ints, at_least_unsigned)),
    OLD_AND_NEW(Less, "TT>b", TYPES_NUMBER, less, less_ints, less_unsigned),
    OP(LessOrEqual, 12, "TT>b", TYPES_NUMBER, BINARY(at_most, at_most_ints, at_most_unsigned)),
    OP(Max, 1, "T+>T", TYPES_NUMBER, VARIADIC(run_variadic, larger, max_int, larger_unsigned)),
    OP(Mean, 1, "T+>T", TYPES_FLOAT, VARIADIC(run_mean, add)),
    OP(Min, 1, "T+>T", TYPES_NUMBER, VARIADIC(run_variadic, smaller, min_int, smaller_unsigned)),
    OP(Mod, 10, "TT>T", TYPES_NUMBER, infer_broadcast, run_mod, OP_ELEMENTWISE,
       PARAMS(binary_params, INT_OR(binary_params, fmod, 0))),
    OLD_AND_NEW(Mul, "TT>T", TYPES_NUMBER, multiply, multiply_ints),
    OLD_AND_NEW(Or, "TT>T", TYPES_BOOL, NULL, or_bits),
    OP(PRelu, 1, "TT>T", TYPES_NUMBER, infer_prelu, run_binary, OP_ELEMENTWISE,
       FUNCTIONS(prelu, prelu_ints, first_unsigned), ONLY_OLD_HINT),
    OLD_AND_NEW(Pow, "Tn>T", TYPES_FLOAT | TYPES_INDEX, pow, power_ints),
    OLD_AND_NEW(Sub, "TT>T", TYPES_NUMBER, subtract, subtract_ints),
    OP(Sum, 1, "T+>T", TYPES_FLOAT, VARIADIC(run_variadic, add)),
    OP(Where, 9, "bTT>T", TYPES_UNPACKED, infer_broadcast, run_where, OP_ELEMENTWISE),
    OLD_AND_NEW(Xor, "TT>T", TYPES_BOOL, NULL, xor_bits),
    NULL,
};
