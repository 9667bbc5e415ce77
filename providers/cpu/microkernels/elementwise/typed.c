/* Comparisons, and arithmetic on types other than float32. These are plain loops, for
 * the compiler to vectorise. Integers are unsigned where they must wrap. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector.h"
#include "ops/built.h"

#define LOOP(name, in, out, result)                                                                \
    static void name(void *restrict results, const void *left, const void *right, size_t count) {  \
        for (size_t i = 0; i < count; i++) {                                                       \
            in a = ((const in *)left)[i], b = ((const in *)right)[i];                              \
            ((out *)results)[i] = (out)(result);                                                   \
        }                                                                                          \
    }

#define COMPARISONS(suffix, type)                                                                  \
    LOOP(equal_##suffix, type, uint8_t, a == b)                                                    \
    LOOP(less_##suffix, type, uint8_t, a < b)                                                      \
    LOOP(at_most_##suffix, type, uint8_t, a <= b)

#define ARITHMETIC(suffix, type, wrapping)                                                         \
    LOOP(add_##suffix, wrapping, wrapping, a + b)                                                  \
    LOOP(subtract_##suffix, wrapping, wrapping, a - b)                                             \
    LOOP(multiply_##suffix, wrapping, wrapping, a *b)                                              \
    COMPARISONS(suffix, type)

#define EXTREMES(suffix, type)                                                                     \
    LOOP(max_##suffix, type, type, a > b ? a : b)                                                  \
    LOOP(min_##suffix, type, type, a < b ? a : b)

COMPARISONS(float, float)
COMPARISONS(byte, uint8_t)
ARITHMETIC(double, double, double)
ARITHMETIC(int32, int32_t, uint32_t)
ARITHMETIC(int64, int64_t, uint64_t)
EXTREMES(int32, int32_t)
EXTREMES(int64, int64_t)
LOOP(divide_double, double, double, a / b)
LOOP(and_bool, uint8_t, uint8_t, (a != 0) & (b != 0))
LOOP(or_bool, uint8_t, uint8_t, (a | b) != 0)
LOOP(xor_bool, uint8_t, uint8_t, (a != 0) ^ (b != 0))

/* A function of one input is given it twice. */
LOOP(not_bool, uint8_t, uint8_t, (a | b) == 0)
LOOP(is_nan_float, float, uint8_t, a != b)
LOOP(is_nan_double, double, uint8_t, a != b)

#define BITWISE(suffix, type)                                                                      \
    LOOP(bit_and_##suffix, type, type, a &b)                                                       \
    LOOP(bit_or_##suffix, type, type, a | b)                                                       \
    LOOP(bit_xor_##suffix, type, type, a ^ b)

BITWISE(byte, uint8_t)
BITWISE(int32, uint32_t)
BITWISE(int64, uint64_t)

/* An operator's loop for one type. */
#define ROW(op_type, type, loop, swapped)                                                          \
    { #op_type, type, swapped, IF_BUILT(op_type, loop) }
#define INTEGERS(op_type, name, swapped)                                                           \
    ROW(op_type, LINNET_INT32, name##_int32, swapped),                                             \
        ROW(op_type, LINNET_INT64, name##_int64, swapped)
#define NUMBERS(op_type, name, swapped)                                                            \
    INTEGERS(op_type, name, swapped), ROW(op_type, LINNET_FLOAT64, name##_double, swapped)
#define BITS(op_type, name)                                                                        \
    INTEGERS(op_type, name, false), ROW(op_type, LINNET_UINT8, name##_byte, false)
#define COMPARISON(op_type, name, swapped)                                                         \
    NUMBERS(op_type, name, swapped), ROW(op_type, LINNET_FLOAT32, name##_float, swapped),          \
        ROW(op_type, LINNET_UINT8, name##_byte, swapped)

static typed_function find(const char *op_type, linnet_type type) {
    static const struct {
        char op_type[sizeof "GreaterOrEqual"];
        linnet_type type;
        bool swapped;
        typed_loop *loop;
    } rows[] = {
        NUMBERS(Add, add, false),
        NUMBERS(Sub, subtract, false),
        NUMBERS(Mul, multiply, false),
        ROW(Div, LINNET_FLOAT64, divide_double, false),
        INTEGERS(Max, max, false),
        INTEGERS(Min, min, false),
        COMPARISON(Equal, equal, false),
        COMPARISON(Less, less, false),
        COMPARISON(Greater, less, true),
        COMPARISON(LessOrEqual, at_most, false),
        COMPARISON(GreaterOrEqual, at_most, true),
        ROW(And, LINNET_BOOL, and_bool, false),
        ROW(Or, LINNET_BOOL, or_bool, false),
        ROW(Xor, LINNET_BOOL, xor_bool, false),
        ROW(Not, LINNET_BOOL, not_bool, false),
        ROW(IsNaN, LINNET_FLOAT32, is_nan_float, false),
        ROW(IsNaN, LINNET_FLOAT64, is_nan_double, false),
        BITS(BitwiseAnd, bit_and),
        BITS(BitwiseOr, bit_or),
        BITS(BitwiseXor, bit_xor),
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].type == type && strcmp(rows[i].op_type, op_type) == 0)
            return (typed_function){rows[i].loop, rows[i].swapped};
    return (typed_function){0};
}

const typed_binary_config ISA_SYMBOL(typed_binary_config) = {find};
