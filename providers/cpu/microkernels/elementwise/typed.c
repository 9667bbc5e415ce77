/* Plain loops, for the compiler to vectorise. Integers are unsigned where they must wrap. */
#include "cpu/microkernels/elementwise/typed.h"

#include "cpu/microkernels/vector.h"
#include "ops/built.h"

#define EACH(name, in, out, length, result)                                                        \
    static void name(void *restrict results, const void *left, const void *right, size_t count) {  \
        for (size_t i = 0, end = (length); i < end; i++) {                                         \
            in a = ((const in *)left)[i], b = ((const in *)right)[i];                              \
            ((out *)results)[i] = (out)(result);                                                   \
        }                                                                                          \
    }

#define WHOLE_BLOCKS ((count + TYPED_BLOCK - 1) & ~(size_t)(TYPED_BLOCK - 1))
#define BINARY(name, in, out, result) EACH(name, in, out, WHOLE_BLOCKS, result)
/* For what no processor has vectors for. */
#define SCALAR(name, type, result) EACH(name, type, type, count, result)

/* `p` is the typed_constants. */
#define UNARY(name, in, out, result)                                                               \
    static void name(void *restrict results, const void *left, const void *right, size_t count) {  \
        const typed_constants p = *(const typed_constants *)right;                                 \
        (void)p;                                                                                   \
        for (size_t i = 0, end = WHOLE_BLOCKS; i < end; i++) {                                     \
            in a = ((const in *)left)[i];                                                          \
            ((out *)results)[i] = (out)(result);                                                   \
        }                                                                                          \
    }

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

#define ORDERED(suffix, type)                                                                      \
    BINARY(less_##suffix, type, uint8_t, a < b)                                                    \
    BINARY(at_most_##suffix, type, uint8_t, a <= b)

/* ---- Integers ---- */

#define ANY_SIGN(bits, type)                                                                       \
    BINARY(add_##bits, type, type, a + b)                                                          \
    BINARY(subtract_##bits, type, type, a - b)                                                     \
    BINARY(multiply_##bits, type, type, (a) * (b))                                                 \
    BINARY(and_##bits, type, type, (a) & (b))                                                      \
    BINARY(or_##bits, type, type, a | b)                                                           \
    BINARY(xor_##bits, type, type, a ^ b)                                                          \
    BINARY(equal_##bits, type, uint8_t, a == b)                                                    \
    UNARY(invert_##bits, type, type, ~a)                                                           \
    UNARY(negate_##bits, type, type, 0 - a)

#define INTEGER(suffix, type)                                                                      \
    ORDERED(suffix, type)                                                                          \
    BINARY(max_##suffix, type, type, LARGER(a, b))                                                 \
    BINARY(min_##suffix, type, type, SMALLER(a, b))                                                \
    UNARY(clip_##suffix, type, type, SMALLER(LARGER(a, (type)p.integers[0]), (type)p.integers[1]))

#define SIGNED(suffix, type, wrapping)                                                             \
    INTEGER(suffix, type)                                                                          \
    UNARY(abs_##suffix, type, wrapping, a < 0 ? 0 - (wrapping)a : (wrapping)a)                     \
    UNARY(relu_##suffix, type, type, LARGER(a, 0))                                                 \
    UNARY(sign_##suffix, type, type, SMALLER(LARGER(a, -1), 1))

#define SHIFTS(bits, type, wide)                                                                   \
    BINARY(shift_left_##bits, type, type,                                                          \
           ((wide)a << ((wide)b & ((bits)-1))) & -(wide)(b < (bits)))                              \
    BINARY(shift_right_##bits, type, type,                                                         \
           ((wide)a >> ((wide)b & ((bits)-1))) & -(wide)(b < (bits)))

ANY_SIGN(8, uint8_t)
ANY_SIGN(32, uint32_t)
ANY_SIGN(64, uint64_t)
INTEGER(uint8, uint8_t)
SIGNED(int8, int8_t, uint8_t)
SIGNED(int32, int32_t, uint32_t)
SIGNED(int64, int64_t, uint64_t)
SHIFTS(32, uint32_t, uint32_t)
SHIFTS(64, uint64_t, uint64_t)

/* No processor shifts each byte by a count of its own, so this goes by the count's bits. */
#define SHIFT_BYTE(name, by)                                                                       \
    static inline uint8_t name##_byte(uint8_t a, uint8_t b) {                                      \
        a = (uint8_t)(b & 1 ? (uint8_t)(a by 1) : a);                                              \
        a = (uint8_t)(b & 2 ? (uint8_t)(a by 2) : a);                                              \
        a = (uint8_t)(b & 4 ? (uint8_t)(a by 4) : a);                                              \
        return (uint8_t)(b < 8 ? a : 0);                                                           \
    }                                                                                              \
    BINARY(name##_8, uint8_t, uint8_t, name##_byte(a, b))

SHIFT_BYTE(shift_left, <<)
SHIFT_BYTE(shift_right, >>)
UNARY(sign_uint8, uint8_t, uint8_t, a != 0)

/* The step has refused divisors of 0, but these must not trap even so. Floats that are more than
 * twice as long as their operands give exact quotients. */
static inline int32_t byte_quotient(int32_t a, int32_t b) {
    return (int32_t)((float)a / (float)(b | (b == 0)));
}

static inline uint32_t int32_quotient(int32_t a, int32_t b) {
    uint32_t negates = 0 - (uint32_t)(b == -1);
    int32_t divisor = (int32_t)(((uint32_t)b & ~negates) | ((uint32_t)b + 1 < 2));
    return ((uint32_t)(int32_t)((double)a / divisor) ^ negates) - negates;
}

static inline uint64_t int64_quotient(int64_t a, int64_t b) {
    /* Most are small, and doubles divide sooner. */
    if (((uint64_t)a + 0x80000000u) >> 32 == 0 && b != 0)
        return (uint64_t)(int64_t)((double)a / (double)b);
    return (uint64_t)b + 1 < 2 ? 0 - (uint64_t)a : (uint64_t)(a / b);
}

#define DIVISION(LOOP, suffix, type, wrapping)                                                     \
    static inline type suffix##_remainder(type a, type b) {                                        \
        return (type)((wrapping)a - suffix##_quotient(a, b) * (wrapping)b);                        \
    }                                                                                              \
    static inline type suffix##_modulus(type a, type b) {                                          \
        type rest = suffix##_remainder(a, b);                                                      \
        return rest + (b & -(type)((rest != 0) & ((rest ^ b) < 0)));                               \
    }                                                                                              \
    EACH(divide_##suffix, type, type, LOOP, suffix##_quotient(a, b))                               \
    EACH(remainder_##suffix, type, type, LOOP, suffix##_remainder(a, b))                           \
    EACH(modulus_##suffix, type, type, LOOP, suffix##_modulus(a, b))

DIVISION(WHOLE_BLOCKS, int32, int32_t, uint32_t)
DIVISION(count, int64, int64_t, uint64_t)
BINARY(divide_uint8, uint8_t, uint8_t, byte_quotient(a, b))
BINARY(remainder_uint8, uint8_t, uint8_t, a - byte_quotient(a, b) * b)

/* ---- Booleans, of which any byte but 0 is true ---- */

BINARY(and_bool, uint8_t, uint8_t, (a != 0) & (b != 0))
BINARY(or_bool, uint8_t, uint8_t, (a | b) != 0)
BINARY(xor_bool, uint8_t, uint8_t, (a != 0) ^ (b != 0))
BINARY(equal_bool, uint8_t, uint8_t, (a != 0) == (b != 0))
UNARY(not_bool, uint8_t, uint8_t, a == 0)

/* ---- Floats ---- */

/* As fmod. A quotient this small is off by at most 1, and a fused step takes it off exactly. */
static inline double real_remainder(double a, double b) {
#if defined(KERNELS_AVX512) || defined(KERNELS_AVX2) || defined(KERNELS_NEON)
    double size = fabs(a), unit = fabs(b), quotient = size / unit;
    if (quotient < 0x1p52 && unit < INFINITY) {
        double rest = __builtin_fma(-__builtin_trunc(quotient), unit, size);
        return copysign(rest < 0 ? rest + unit : rest, a);
    }
#endif
    return fmod(a, b);
}

#define FLOAT(type)                                                                                \
    ORDERED(type, type)                                                                            \
    BINARY(equal_##type, type, uint8_t, a == b)                                                    \
    SCALAR(remainder_##type, type, real_remainder(a, b))                                           \
    UNARY(is_nan_##type, type, uint8_t, a != a)                                                    \
    UNARY(is_infinite_##type, type, uint8_t, (a == (type)p.reals[0]) | (a == (type)p.reals[1]))

FLOAT(float)  // NOLINT(misc-redundant-expression): it finds NaN
FLOAT(double) // NOLINT(misc-redundant-expression)
BINARY(add_double, double, double, a + b)
BINARY(subtract_double, double, double, a - b)
BINARY(multiply_double, double, double, (a) * (b))
BINARY(divide_double, double, double, a / b)
// NOLINTBEGIN(misc-redundant-expression)
BINARY(max_double, double, double, ((a > b) | (a != a)) ? a : b)
BINARY(min_double, double, double, ((a < b) | (a != a)) ? a : b)
// NOLINTEND(misc-redundant-expression)
SCALAR(power_double, double, b == 2 ? a * a : pow(a, b))

/* float16, by its bits. */
enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_ONE = 0x3c00 };
#define HALF_SIZE(a) ((int16_t)((a) & (HALF_SIGN - 1)))
UNARY(is_nan_half, uint16_t, uint8_t, HALF_SIZE(a) > HALF_INFINITY)
UNARY(is_infinite_half, uint16_t, uint8_t,
      ((a == (HALF_SIGN | HALF_INFINITY)) & (p.reals[0] < 0)) |
          ((a == HALF_INFINITY) & (p.reals[1] > 0)))
UNARY(sign_half, uint16_t, uint16_t,
      HALF_SIZE(a) > HALF_INFINITY ? a
      : HALF_SIZE(a)               ? (a & HALF_SIGN) | HALF_ONE
                                   : 0)

/* These give loops in the order of typed_column. */
#define BY_WIDTH(name) name##_8, name##_8, name##_32, name##_64, name##_32, name##_64
#define BY_UNSIGNED(name) name##_8, NULL, NULL, NULL, name##_32, name##_64
#define BY_SIGNED(name) name##_int8, name##_int32, name##_int64, NULL, NULL
#define BY_INTEGER(name) name##_uint8, BY_SIGNED(name)
#define BY_FLOAT(name) [TYPED_FLOAT64] = name##_double, name##_float
#define ROW(op_type, ...) TYPED_ROW(op_type, op_type, __VA_ARGS__)

/* Greater and GreaterOrEqual take their operands the other way round. */
static const typed_function *const functions[] = {
    ROW(Abs, NULL, BY_SIGNED(abs)),
    ROW(Add, BY_WIDTH(add), add_double),
    ROW(And, [TYPED_BOOL] = and_bool),
    TYPED_ROW(BitShift, ShiftLeft, BY_UNSIGNED(shift_left)),
    TYPED_ROW(BitShift, ShiftRight, BY_UNSIGNED(shift_right)),
    ROW(BitwiseAnd, BY_WIDTH(and)),
    ROW(BitwiseNot, BY_WIDTH(invert)),
    ROW(BitwiseOr, BY_WIDTH(or)),
    ROW(BitwiseXor, BY_WIDTH(xor)),
    ROW(Clip, BY_INTEGER(clip)),
    ROW(Div, divide_uint8, NULL, divide_int32, divide_int64, [TYPED_FLOAT64] = divide_double),
    ROW(Equal, BY_WIDTH(equal), BY_FLOAT(equal), equal_bool),
    ROW(Greater, BY_INTEGER(less), BY_FLOAT(less)),
    ROW(GreaterOrEqual, BY_INTEGER(at_most), BY_FLOAT(at_most)),
    ROW(IsInf, BY_FLOAT(is_infinite), [TYPED_FLOAT16] = is_infinite_half),
    ROW(IsNaN, BY_FLOAT(is_nan), [TYPED_FLOAT16] = is_nan_half),
    ROW(Less, BY_INTEGER(less), BY_FLOAT(less)),
    ROW(LessOrEqual, BY_INTEGER(at_most), BY_FLOAT(at_most)),
    ROW(Max, BY_INTEGER(max), max_double),
    ROW(Min, BY_INTEGER(min), min_double),
    ROW(Mod, remainder_uint8, NULL, modulus_int32, modulus_int64),
    TYPED_ROW(Mod, Fmod, remainder_uint8, NULL, remainder_int32, remainder_int64,
              BY_FLOAT(remainder)),
    ROW(Mul, BY_WIDTH(multiply), multiply_double),
    ROW(Neg, BY_WIDTH(negate)),
    ROW(Not, [TYPED_BOOL] = not_bool),
    ROW(Or, [TYPED_BOOL] = or_bool),
    ROW(Pow, [TYPED_FLOAT64] = power_double),
    ROW(Relu, NULL, BY_SIGNED(relu)),
    ROW(Sign, BY_INTEGER(sign), [TYPED_FLOAT16] = sign_half),
    ROW(Sub, BY_WIDTH(subtract), subtract_double),
    ROW(Xor, [TYPED_BOOL] = xor_bool),
};

const typed_config ISA_SYMBOL(typed_config) = {functions, COUNT_OF(functions)};
