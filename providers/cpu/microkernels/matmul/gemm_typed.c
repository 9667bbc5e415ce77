/* Products of float64, int32 and int64. Those of integers are plain loops for the compiler to
 * vectorise. */
#include "cpu/microkernels/matmul/matmul.h"
#include "cpu/microkernels/vector_double.h"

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

PRODUCT(multiply_ints, uint32_t)
PRODUCT(multiply_longs, uint64_t)

/* With too few columns for a strip, a row's sums stay in registers. */
enum { FEW_COLUMNS = 4 };

// NOLINTBEGIN(bugprone-macro-parentheses): they are types
#define THIN_PRODUCT(name, type)                                                                   \
    static void name(const typed_product *p, range rows) {                                         \
        typedef type row_of_sums __attribute__((vector_size(FEW_COLUMNS * sizeof(type))));         \
        const type *a = (const type *)p->a + rows.begin * p->depth, *b = p->b;                     \
        size_t depth = p->depth, n = p->columns;                                                   \
        for (size_t row = rows.begin; row < rows.end; row++, a += depth) {                         \
            size_t i = 0;                                                                          \
            for (; i + FEW_COLUMNS <= n; i += FEW_COLUMNS) {                                       \
                row_of_sums sums = {0}, weights;                                                   \
                for (size_t k = 0; k < depth; k++) {                                               \
                    memcpy(&weights, b + k * n + i, sizeof weights);                               \
                    sums += a[k] * weights;                                                        \
                }                                                                                  \
                memcpy((type *)p->c + row * n + i, &sums, sizeof sums);                            \
            }                                                                                      \
            for (; i < n; i++) {                                                                   \
                type sum = 0;                                                                      \
                for (size_t k = 0; k < depth; k++)                                                 \
                    sum += a[k] * b[k * n + i];                                                    \
                ((type *)p->c)[row * n + i] = sum;                                                 \
            }                                                                                      \
        }                                                                                          \
    }

THIN_PRODUCT(multiply_thin_ints, uint32_t)
THIN_PRODUCT(multiply_thin_longs, uint64_t)
// NOLINTEND(bugprone-macro-parentheses)

/* ---- float64. However many rows there are, each sum takes its terms in the same order. ---- */

enum { TILE_ROWS = 6, TILE_WIDTH = TILE_VECTORS * DOUBLE_LANES, BLOCK_DEPTH = 256 / TILE_VECTORS };

static double dot(const double *a, const double *b, size_t depth) {
    enum { CHAINS = 4, STEP = CHAINS * DOUBLE_LANES };
    dvec sums[CHAINS] = {0};
    size_t k = 0;
    for (; k + STEP <= depth; k += STEP)
        FOR_UNROLLED (size_t v = 0; v < CHAINS; v++)
            sums[v] = dvec_fma(dvec_load(a + k + v * DOUBLE_LANES),
                               dvec_load(b + k + v * DOUBLE_LANES), sums[v]);
    dvec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; k < depth; k += DOUBLE_LANES)
        sum = dvec_fma(dvec_load_some(a + k, depth - k), dvec_load_some(b + k, depth - k), sum);
    double total = 0;
    FOR_UNROLLED (size_t i = 0; i < DOUBLE_LANES; i++)
        total += sum[i];
    return total;
}

/* For too few rows to repay a copy of B, which this reads in the order in which it lies. */
static void add_row(const typed_product *p, size_t row) {
    const double *a = (const double *)p->a + row * p->depth, *b = p->b;
    double *c = clear_until_stop((double *)p->c + row * p->columns, p->columns * sizeof *c);
    for (size_t k = 0, n = p->columns; k < p->depth && !stop_due_at(k, n); k += 4, b += 4 * n) {
        size_t count = min_size(4, p->depth - k);
        for (size_t i = 0; i < n; i += DOUBLE_LANES) {
            dvec sum = dvec_load_some(c + i, n - i);
            for (size_t j = 0; j < count; j++)
                sum = dvec_fma(dvec_of(a[k + j]), dvec_load_some(b + j * n + i, n - i), sum);
            dvec_store_some(c + i, sum, n - i);
        }
    }
}

/* Some of B, padded with zeros to whole vectors. */
typedef struct {
    size_t k, depth, column, width;
    dvec rows[BLOCK_DEPTH][TILE_VECTORS];
} block;

/* Takes `vectors` from the block's vector `first` on, each with `count` columns. */
INLINE void add_tile(const typed_product *p, const block *b, size_t row, size_t height,
                     size_t first, size_t vectors, size_t count) {
    const double *a[TILE_ROWS];
    size_t n = p->columns;
    double *c = (double *)p->c + row * n + b->column + first * DOUBLE_LANES;
    dvec sums[TILE_ROWS][TILE_VECTORS];
    FOR_UNROLLED (size_t r = 0; r < TILE_ROWS; r++) {
        a[r] = (const double *)p->a + (row + (r < height ? r : 0)) * p->depth + b->k;
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            sums[r][v] = b->k && r < height ? dvec_load_some(c + r * n + v * DOUBLE_LANES, count)
                                            : dvec_of(0);
    }
    const size_t depth = b->depth;
#pragma GCC unroll 2
    for (size_t k = 0; k < depth; k++)
        FOR_UNROLLED (size_t r = 0; r < TILE_ROWS; r++)
            FOR_UNROLLED (size_t v = 0; v < vectors; v++)
                sums[r][v] = dvec_fma(dvec_of(a[r][k]), b->rows[k][first + v], sums[r][v]);
    FOR_UNROLLED (size_t r = 0; r < TILE_ROWS; r++)
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            if (r < height)
                dvec_store_some(c + r * n + v * DOUBLE_LANES, sums[r][v], count);
}

static void add_block(const typed_product *product, const block *b, range rows) {
    const typed_product p = *product;
    size_t whole = rows.end - (rows.end - rows.begin) % TILE_ROWS;
    bool is_full = b->width == TILE_WIDTH;
    for (size_t row = rows.begin; is_full && row < rows.end; row += TILE_ROWS)
        add_tile(&p, b, row, min_size(rows.end - row, TILE_ROWS), 0, TILE_VECTORS, DOUBLE_LANES);
    for (size_t v = 0; !is_full && v * DOUBLE_LANES < b->width; v++) {
        size_t count = b->width - v * DOUBLE_LANES, row = rows.begin;
        /* Such products are often shallow, so whole tiles skip the tests for edges. */
        for (; count >= DOUBLE_LANES && row < whole; row += TILE_ROWS)
            add_tile(&p, b, row, TILE_ROWS, v, 1, DOUBLE_LANES);
        for (; row < rows.end; row += TILE_ROWS)
            add_tile(&p, b, row, min_size(rows.end - row, TILE_ROWS), v, 1, count);
    }
}

static void add_band(const typed_product *p, range rows) {
    block b;
    for (b.k = 0; b.k < p->depth; b.k += BLOCK_DEPTH) {
        b.depth = min_size(BLOCK_DEPTH, p->depth - b.k);
        for (b.column = 0; b.column < p->columns; b.column += TILE_WIDTH) {
            if (stop_due())
                return;
            const double *first = (const double *)p->b + b.k * p->columns + b.column;
            b.width = min_size(TILE_WIDTH, p->columns - b.column);
            for (size_t k = 0; k < b.depth; k++)
                for (size_t i = 0; i < b.width; i += DOUBLE_LANES)
                    b.rows[k][i / DOUBLE_LANES] =
                        dvec_load_some(first + k * p->columns + i, b.width - i);
            add_block(p, &b, rows);
        }
    }
}

static void multiply_doubles(const typed_product *p) {
    enum { BAND_ROWS = 32 * TILE_ROWS };
    if (p->columns == 1) {
        for (size_t row = 0; row < p->rows && !stop_due_at(row, p->depth + 8); row++)
            ((double *)p->c)[row] = dot((const double *)p->a + row * p->depth, p->b, p->depth);
        return;
    }
    size_t tiled = p->rows > 2 ? p->rows : 0;
    for (size_t row = 0; row < tiled; row += BAND_ROWS)
        add_band(p, (range){row, min_size(row + BAND_ROWS, tiled)});
    for (size_t row = tiled; row < p->rows; row++)
        add_row(p, row);
}

static void multiply_thin(const typed_product *p) {
    size_t band = divide_up(1 << 16, p->depth * p->columns + 1);
    for (size_t row = 0; row < p->rows && !stop_due(); row += band)
        (p->type == LINNET_INT32 ? multiply_thin_ints : multiply_thin_longs)(
            p, (range){row, min_size(row + band, p->rows)});
}

static void multiply(const typed_product *p) {
    if (p->type == LINNET_FLOAT64 && p->depth) {
        multiply_doubles(p);
        return;
    }
    if (p->columns < (size_t)4 * FEW_COLUMNS && p->depth) {
        multiply_thin(p);
        return;
    }
    clear_until_stop(p->c, p->rows * p->columns * linnet_type_size(p->type));
    for (size_t column = 0; column < p->columns && !stop_due(); column += STRIP) {
        for (size_t row = 0; row < p->rows && !stop_due_at(row / STRIP_ROWS, STRIP_ROWS * p->depth);
             row += STRIP_ROWS) {
            range rows = {row, min_size(row + STRIP_ROWS, p->rows)},
                  columns = {column, min_size(column + STRIP, p->columns)};
            (p->type == LINNET_INT32 ? multiply_ints : multiply_longs)(p, rows, columns);
        }
    }
}

const typed_gemm_config ISA_SYMBOL(typed_gemm_config) = {multiply};
