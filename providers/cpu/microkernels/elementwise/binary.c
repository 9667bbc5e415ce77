/* The tuned kernels of float32 operators of two operands. A line in FUNCTIONS is all that an
 * operator needs to run alone or in a chain. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/elementwise/power.h"
#include "cpu/microkernels/vector.h"
#include "ops/built.h"

typedef vec vector_function(vec a, vec b);

/* A single number is spread over a vector once, and then loaded again and again. */
INLINE void combine_row(vector_function *combine, float *y, const float *a, size_t a_step,
                        const float *b, size_t b_step, size_t count) {
    float spread[2][LANES];
    vec_store(spread[0], vec_of(*a));
    vec_store(spread[1], vec_of(*b));
    a = a_step ? a : spread[0];
    b = b_step ? b : spread[1];
    for (; count >= LANES; count -= LANES, y += LANES, a += a_step * LANES, b += b_step * LANES)
        vec_store(y, combine(vec_load(a), vec_load(b)));
    if (count)
        vec_store_part(y, combine(vec_load_part(a, count), vec_load_part(b, count)), count);
}

INLINE void combine_rows(vector_function *combine, float *y, const float *a, const float *b,
                         size_t rows, size_t columns) {
    size_t whole = columns / LANES * LANES, rest = columns - whole;
    for (size_t at = 0; whole && at < rows * columns; at += columns)
        for (size_t i = 0; i < whole; i += LANES)
            vec_store(y + at + i, combine(vec_load(a + at + i), vec_load(b + i)));
    vec last = rest ? vec_load_part(b + whole, rest) : vec_of(0);
    for (size_t at = whole; rest && at < rows * columns; at += columns)
        vec_store_part(y + at, combine(vec_load_part(a + at, rest), last), rest);
}

/* Too long to repeat in each loop. */
__attribute__((noinline)) static vec power(vec a, vec b) {
    return vec_pow(a, b);
}

/* Each operator of ONNX's domain, with its result for the vectors `a` and `b`. Steps use the first
 * four inside other operators, by their binary_kind. */
#define ARITHMETIC(X) X(Add, a + b) X(Sub, a - b) X(Mul, (a) * (b)) X(Div, a / b)
#define FUNCTIONS(X)                                                                               \
    X(Max, vec_max_or_nan(a, b))                                                                   \
    X(Min, vec_if_nan(a, a, vec_min(a, b)))                                                        \
    X(Pow, power(a, b))                                                                            \
    X(PRelu, vec_if_less(a, vec_of(0), (a) * (b), a))

#define LOOPS(op_type, result)                                                                     \
    static inline vec vector_##op_type(vec a, vec b) {                                             \
        return result;                                                                             \
    }                                                                                              \
    static void loop_##op_type(float *y, const float *a, size_t a_step, const float *b,            \
                               size_t b_step, size_t count) {                                      \
        combine_row(vector_##op_type, y, a, a_step, b, b_step, count);                             \
    }                                                                                              \
    static void loop_rows_##op_type(float *y, const float *a, const float *b, size_t rows,         \
                                    size_t columns) {                                              \
        combine_rows(vector_##op_type, y, a, b, rows, columns);                                    \
    }
ARITHMETIC(LOOPS)
FUNCTIONS(LOOPS)

#define ROW(op_type, result) {#op_type, loop_##op_type, loop_rows_##op_type},
#define ROW_IF_BUILT(op_type, result)                                                              \
    {#op_type, IF_BUILT(op_type, loop_##op_type), IF_BUILT(op_type, loop_rows_##op_type)},
static const binary_function functions[] = {ARITHMETIC(ROW) FUNCTIONS(ROW_IF_BUILT){0}};

const binary_config ISA_SYMBOL(binary_config) = {functions};
