/* Products of float64, int32 and int64, as plain loops for the compiler to vectorise. */
#include "cpu/microkernels/matmul/matmul.h"
#include "cpu/microkernels/vector.h"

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

static void multiply(const typed_product *p) {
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

const typed_gemm_config ISA_SYMBOL(typed_gemm_config) = {multiply};
