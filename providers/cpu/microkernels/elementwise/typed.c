/* Comparisons, selection, and arithmetic on types other than float32. These are plain loops, for
 * the compiler to vectorise. Integers are unsigned where they must wrap. */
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

typed_loop *find_loop_kernel(typed_kind kind, linnet_type type) {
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

#define SELECT(type)                                                                               \
    for (size_t i = 0; i < count; i++) {                                                           \
        type yes, no;                                                                              \
        memcpy(&yes, (const char *)a + i * sizeof yes, sizeof yes);                                \
        memcpy(&no, (const char *)b + i * sizeof no, sizeof no);                                   \
        yes = condition[i] ? yes : no;                                                             \
        memcpy((char *)y + i * sizeof yes, &yes, sizeof yes);                                      \
    }                                                                                              \
    break

void select_kernel(size_t size, void *restrict y, const uint8_t *condition, const void *a,
                   const void *b, size_t count) {
    switch (size) {
    case 1:
        SELECT(uint8_t);
    case 2:
        SELECT(uint16_t);
    case 4:
        SELECT(uint32_t);
    default:
        SELECT(uint64_t);
    }
}

/* A strip of C stays in L1 while four rows of B at a time pass over it. */
enum { STRIP = 256, STRIP_ROWS = 8 };

#define PRODUCT(name, type)                                                                        \
    static void name(const typed_product *p, range rows, range columns) {                          \
        for (size_t k = 0, n = p->columns; k < p->depth; k += 4) {                                 \
            for (size_t row = rows.begin; row < rows.end; row++) {                                 \
                const type *a = (const type *)p->a + row * p->depth + k,                           \
                           *b = (const type *)p->b + k * n;                                        \
                __typeof__(type) *restrict c = (type *)p->c + row * n;                             \
                for (size_t i = columns.begin; k + 4 <= p->depth && i < columns.end; i++)          \
                    c[i] += (a[0] * b[i] + a[1] * b[n + i]) +                                      \
                            (a[2] * b[2 * n + i] + a[3] * b[3 * n + i]);                           \
                for (size_t j = 0; k + 4 > p->depth && k + j < p->depth; j++)                      \
                    for (size_t i = columns.begin; i < columns.end; i++)                           \
                        c[i] += a[j] * b[j * n + i];                                               \
            }                                                                                      \
        }                                                                                          \
    }

PRODUCT(multiply_doubles, double)
PRODUCT(multiply_ints, uint32_t)
PRODUCT(multiply_longs, uint64_t)

void multiply_kernel(const typed_product *p) {
    clear_until_stop(p->c, p->rows * p->columns * linnet_type_size(p->type));
    for (size_t column = 0; column < p->columns && !stop_due(); column += STRIP) {
        for (size_t row = 0; row < p->rows && !stop_due_at(row / STRIP_ROWS, STRIP_ROWS * p->depth);
             row += STRIP_ROWS) {
            range rows = {row, min_size(row + STRIP_ROWS, p->rows)},
                  columns = {column, min_size(column + STRIP, p->columns)};
            if (p->type == LINNET_FLOAT64)
                multiply_doubles(p, rows, columns);
            else
                (p->type == LINNET_INT32 ? multiply_ints : multiply_longs)(p, rows, columns);
        }
    }
}
