/* Matrix products. */
#include "ops/params.h"

#include <math.h>

static linnet_status *cannot_multiply(const tensor *a, const tensor *b) {
    return INVALID("shapes %s and %s cannot be multiplied", shape_text(a).text, shape_text(b).text);
}

linnet_status *matmul_shape(dim_pool *dims, const tensor *a, const tensor *b, bool transposed,
                            tensor *y) {
    if (a->rank < 1 || b->rank < 1 + transposed)
        return cannot_multiply(a, b);
    y->rank = 0;
    bool fits = !dims_conflict(a->dims[a->rank - 1],
                               b->dims[b->rank - (b->rank == 1 || transposed ? 1 : 2)]);
    if (!fits || !broadcast_shape(dims, y, a, a->rank - 2) ||
        !broadcast_shape(dims, y, b, b->rank - 2))
        return cannot_multiply(a, b);
    if (a->rank > 1)
        y->dims[y->rank++] = a->dims[a->rank - 2];
    if (b->rank > 1)
        y->dims[y->rank++] = b->dims[b->rank - 1 - transposed];
    return NULL;
}

static linnet_status *infer_matmul(op_call *c) {
    return matmul_shape(c->dims, c->in[0], c->in[1], false, c->out[0]);
}

double dot_lines(matrix_line a, matrix_line b, size_t count) {
    double total = 0, x[CHUNK], y[CHUNK];
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK) {
        size_t n = min_size(CHUNK, count - at);
        load_reals(x, a.t->type, a.t->data, a.first + at * a.step, (ptrdiff_t)a.step, n);
        load_reals(y, b.t->type, b.t->data, b.first + at * b.step, (ptrdiff_t)b.step, n);
        for (size_t i = 0; i < n; i++)
            total += (x[i] - a.zero) * (y[i] - b.zero);
    }
    return total;
}

static int64_t dot_ints(matrix_line a, matrix_line b, size_t count) {
    uint64_t total = 0;
    for (size_t i = 0; i < count && !stop_due_at(i, 8); i++)
        total += (uint64_t)int_at(a.t, a.first + i * a.step) *
                 (uint64_t)int_at(b.t, b.first + i * b.step);
    return (int64_t)total;
}

/* Enough rows to repay converting a row of B, and columns for a vector loop. */
enum { TILE_ROWS = 32, TILE_COLUMNS = 64, FEWEST_TILED = 8 };

/* The same sums as dot_lines gives, in the same order. `a` and `b` are the first row of each. */
static void multiply_tile(matrix_line a, matrix_line b, matrix_line y, size_t rows, size_t columns,
                          size_t k) {
    double totals[TILE_ROWS][TILE_COLUMNS] = {0}, x[TILE_ROWS], w[TILE_COLUMNS] = {0};
    for (size_t at = 0; at < k && !stop_due_at(at, (size_t)TILE_ROWS * TILE_COLUMNS); at++) {
        load_reals(x, a.t->type, a.t->data, a.first + at, (ptrdiff_t)a.step, rows);
        load_reals(w, b.t->type, b.t->data, b.first + at * b.step, 1, columns);
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < TILE_COLUMNS; j++)
                totals[i][j] += x[i] * w[j];
    }
    for (size_t i = 0; i < rows; i++)
        store_reals(y.t->type, y.t->data, y.first + i * y.step, totals[i], columns);
}

/* Each line's `step` is the length of its matrix's rows. */
static void multiply_in_tiles(matrix_line a, matrix_line b, matrix_line y, size_t m) {
    size_t k = a.step, n = b.step;
    for (size_t i = 0; i < m; i += TILE_ROWS)
        for (size_t j = 0; j < n && !stop_due(); j += TILE_COLUMNS)
            multiply_tile((matrix_line){a.t, a.first + i * k, k},
                          (matrix_line){b.t, b.first + j, n},
                          (matrix_line){y.t, y.first + i * n + j, n}, min_size(TILE_ROWS, m - i),
                          min_size(TILE_COLUMNS, n - j), k);
}

static linnet_status *run_matmul(const op_call *c) {
    const tensor *a = c->in[0], *b = c->in[1], *y = c->out[0];
    size_t m = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1, k = (size_t)a->dims[a->rank - 1],
           n = b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1;
    walk w;
    walk_cursor at;
    walk_broadcast(&w, y, y->rank - (a->rank > 1) - (b->rank > 1), (const tensor *const *)c->in, 2,
                   2);
    for (walk_seek(&w, (range){0, walk_count(&w)}, &at); walk_next(&w, &at, 1) && !stop_due();) {
        if (type_in(y->type, TYPES_FLOAT) && n >= FEWEST_TILED) {
            multiply_in_tiles((matrix_line){a, at.offset[0] * m * k, k},
                              (matrix_line){b, at.offset[1] * k * n, n},
                              (matrix_line){y, at.position * m * n, n}, m);
            continue;
        }
        for (size_t i = 0; i < m * n && !stop_due_at(i, k + 8); i++) {
            matrix_line row = {a, (at.offset[0] * m + i / n) * k, 1},
                        column = {b, at.offset[1] * k * n + i % n, n};
            if (type_in(y->type, TYPES_FLOAT))
                set_real(y, at.position * m * n + i, dot_lines(row, column, k));
            else
                set_int(y, at.position * m * n + i, dot_ints(row, column, k));
        }
    }
    return NULL;
}

static bool swaps_a(const op_call *c) {
    return ((const gemm_params *)c->params)->transA && c->in[0]->rank > 1;
}

/* From opset 29, A may have any rank. */
static linnet_status *infer_gemm(op_call *c) {
    tensor a = *c->in[0];
    TRY(c->node->opset < 29 ? op_expect_rank(&a, 2, 2) : op_expect_rank(&a, 1, MAX_RANK));
    TRY(op_expect_rank(c->in[1], 2, 2));
    for (int back = 1; swaps_a(c) && back <= 2; back++)
        a.dims[a.rank - back] = c->in[0]->dims[a.rank - 3 + back];
    TRY(matmul_shape(c->dims, &a, c->in[1], ((const gemm_params *)c->params)->transB, c->out[0]));
    return op_expect_broadcast(c->in[2], c->out[0]);
}

static uint64_t times_whole(float factor, int64_t x) {
    return (uint64_t)real_to_int(factor) * (uint64_t)x;
}

static linnet_status *run_gemm(const op_call *c) {
    const gemm_params *p = c->params;
    const tensor *y = c->out[0], *addend = p->beta != 0 ? c->in[2] : NULL;
    size_t m = y->rank > 1 ? (size_t)y->dims[y->rank - 2] : 1, n = (size_t)y->dims[y->rank - 1],
           k = (size_t)c->in[1]->dims[p->transB != 0];
    walk w;
    walk_cursor at;
    bool exact = !type_in(y->type, TYPES_FLOAT) && p->alpha == truncf(p->alpha) &&
                 p->beta == truncf(p->beta);
    walk_broadcast(&w, y, y->rank, &addend, 1, 0);
    for (walk_seek(&w, (range){0, tensor_count(y)}, &at);
         walk_next(&w, &at, 1) && !stop_due_at(at.position, k + 8);) {
        size_t i = at.position / n, j = at.position % n;
        matrix_line row = swaps_a(c) ? (matrix_line){c->in[0], i / m * m * k + i % m, m}
                                     : (matrix_line){c->in[0], i * k, 1};
        matrix_line column =
            p->transB ? (matrix_line){c->in[1], j * k, 1} : (matrix_line){c->in[1], j, n};
        if (exact)
            set_int(y, at.position,
                    (int64_t)(times_whole(p->alpha, dot_ints(row, column, k)) +
                              (addend ? times_whole(p->beta, int_at(addend, at.offset[0])) : 0)));
        else
            set_real(y, at.position,
                     p->alpha * dot_lines(row, column, k) +
                         (addend ? p->beta * real_at(addend, at.offset[0]) : 0));
    }
    return NULL;
}

const op *const matmul_ops[] = {
    OP(Gemm, 1, "TT?T>T", TYPES_NUMBER, infer_gemm, run_gemm,
       PARAMS(gemm_params, FLOAT_OR(gemm_params, alpha, 1), FLOAT_OR(gemm_params, beta, 1),
              INT_OR(gemm_params, transA, 0), INT_OR(gemm_params, transB, 0), IGNORED(broadcast))),
    OP(MatMul, 1, "TT>T", TYPES_NUMBER, infer_matmul, run_matmul),
    OP(MatMulInteger16, 1, "TT>I", TYPE_BIT(LINNET_INT16), infer_matmul, run_matmul, MICROSOFT),
    NULL,
};
