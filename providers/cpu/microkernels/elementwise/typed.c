/* Comparisons, and arithmetic on types other than float32. These are plain loops, for
 * the compiler to vectorise. Integers are unsigned where they must wrap. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector.h"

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
ARITHMETIC(int, int32_t, uint32_t)
ARITHMETIC(long, int64_t, uint64_t)
EXTREMES(int32, int32_t)
EXTREMES(long, int64_t)
LOOP(divide_double, double, double, a / b)
LOOP(and_bool, uint8_t, uint8_t, (a != 0) & (b != 0))
LOOP(or_bool, uint8_t, uint8_t, (a | b) != 0)
LOOP(xor_bool, uint8_t, uint8_t, (a != 0) ^ (b != 0))

#define COMPARING(suffix) [TYPED_EQUAL] = equal_##suffix, less_##suffix, at_most_##suffix
#define COMPUTING(suffix) add_##suffix, subtract_##suffix, multiply_##suffix

static typed_loop *find_loop_kernel(typed_kind kind, linnet_type type) {
    static typed_loop *const loops[][TYPED_XOR + 1] = {
        [LINNET_FLOAT32] = {COMPARING(float)},
        [LINNET_UINT8] = {COMPARING(byte)},
        [LINNET_INT32] = {COMPUTING(int), NULL, max_int32, min_int32, COMPARING(int)},
        [LINNET_INT64] = {COMPUTING(long), NULL, max_long, min_long, COMPARING(long)},
        [LINNET_BOOL] = {[TYPED_AND] = and_bool, or_bool, xor_bool},
        [LINNET_FLOAT64] = {COMPUTING(double), divide_double, COMPARING(double)},
    };
    return (size_t)type < COUNT_OF(loops) ? loops[type][kind] : NULL;
}

const typed_binary_config ISA_SYMBOL(typed_binary_config) = {find_loop_kernel};
