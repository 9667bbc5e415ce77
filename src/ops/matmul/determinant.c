/* Det and Inverse, by Gaussian elimination with partial pivoting. */
#include "ops/common.h"

static linnet_status *expect_square(const tensor *x) {
    TRY(op_expect_rank(x, 2, MAX_RANK));
    if (dims_conflict(x->dims[x->rank - 1], x->dims[x->rank - 2]))
        return INVALID("the matrices of shape %s are not square", shape_text(x).text);
    return NULL;
}

static linnet_status *infer_det(op_call *c) {
    TRY(expect_square(c->in[0]));
    set_shape(c->out[0], c->in[0]->rank - 2, c->in[0]->dims);
    return NULL;
}

static size_t det_scratch(const op_call *c) {
    const tensor *x = c->in[0];
    return size_product(tensor_span(x, x->rank - 2, x->rank), sizeof(double));
}

/* Columns that are eliminated in one pass over the rest. */
enum { PANEL = 4 };

/* Brings the row with the largest entry in this column up to the diagonal. True if it moved. */
static bool raise_pivot(double *m, size_t n, size_t width, size_t column) {
    size_t best = column;
    for (size_t row = column + 1; row < n; row++)
        if (fabs(m[row * width + column]) > fabs(m[best * width + column]) ||
            isnan(m[row * width + column]))
            best = row;
    for (size_t i = column / PANEL * PANEL; best != column && i < width; i++) {
        double kept = m[column * width + i];
        m[column * width + i] = m[best * width + i];
        m[best * width + i] = kept;
    }
    return best != column;
}

typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));

static void subtract_row(double *row, const double *other, double factor, size_t count) {
    size_t at = 0;
#pragma GCC unroll 4
    for (; at + 2 <= count; at += 2)
        *(pair *)(row + at) -= factor * *(const pair *)(other + at);
    if (at < count)
        row[at] -= factor * other[at];
}

/* The same for PANEL rows in turn, which lie `width` apart. */
static void subtract_rows(double *row, const double *others, size_t width, const double *factors,
                          size_t count) {
    const double f[PANEL] = {factors[0], factors[1], factors[2], factors[3]};
    size_t at = 0;
    for (; at + 2 <= count; at += 2) {
        pair x = *(pair *)(row + at);
#pragma GCC unroll 4
        for (size_t i = 0; i < PANEL; i++)
            x -= f[i] * *(const pair *)(others + i * width + at);
        *(pair *)(row + at) = x;
    }
    for (size_t i = 0; at < count && i < PANEL; i++)
        row[at] -= f[i] * others[i * width + at];
}

/* Eliminates these columns from one another, and leaves the factors below the diagonal. Gives
 * `product` times their pivots. */
static double factor_panel(double *m, size_t n, size_t width, range columns, double product) {
    for (size_t column = columns.begin; column < columns.end; column++) {
        const double *pivot = m + column * width + column;
        product *= raise_pivot(m, n, width, column) ? -1 : 1;
        product *= *pivot;
        for (size_t row = column + 1; *pivot != 0 && row < n; row++) {
            double *first = m + row * width + column;
            *first /= *pivot;
            for (size_t i = 1; i < columns.end - column; i++)
                first[i] -= *first * pivot[i];
        }
    }
    return product;
}

/* Makes the first `n` of `width` columns upper triangular, and gives their determinant. */
static double eliminate(double *m, size_t n, size_t width) {
    double product = 1;
    for (size_t first = 0; first < n && !stop_due_at(first / PANEL, PANEL * n * n);
         first += PANEL) {
        size_t end = min_size(first + PANEL, n), rest = width - end;
        const double *pivots = m + first * width + end;
        product = factor_panel(m, n, width, (range){first, end}, product);
        for (size_t row = first + 1; rest && row < end; row++)
            for (size_t i = 0; first + i < row; i++)
                subtract_row(m + row * width + end, pivots + i * width, m[row * width + first + i],
                             rest);
        for (size_t row = end; row < n && !stop_due_at(row, PANEL * width); row++)
            subtract_rows(m + row * width + end, pivots, width, m + row * width + first, rest);
    }
    return product;
}

static linnet_status *run_det(const op_call *c) {
    const tensor *x = c->in[0];
    size_t n = (size_t)x->dims[x->rank - 1];
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count && !stop_due_at(i, n * n * n);
         i++) {
        for (size_t row = 0; row < n && !stop_due_at(row, n); row++)
            load_reals((double *)c->scratch + row * n, x->type, x->data, (i * n + row) * n, 1, n);
        set_number(c->out[0], i, eliminate(c->scratch, n, n));
    }
    return NULL;
}

static linnet_status *infer_inverse(op_call *c) {
    TRY(expect_square(c->in[0]));
    return infer_same_shape(c);
}

static size_t inverse_scratch(const op_call *c) {
    return 2 * det_scratch(c);
}

/* Each row is followed by one of the identity, which becomes the inverse. A singular matrix gives
 * infinities and NaN. */
static void invert(double *m, size_t n) {
    size_t width = 2 * n;
    eliminate(m, n, width);
    for (size_t row = n; row-- && !stop_due_at(row, n * n);) {
        double *own = m + row * width;
        for (size_t later = row + 1; later < n; later++)
            subtract_row(own + n, m + later * width + n, own[later], n);
        for (size_t i = n; i < width; i++)
            own[i] /= own[row];
    }
}

static linnet_status *run_inverse(const op_call *c) {
    const tensor *x = c->in[0], *y = c->out[0];
    size_t n = (size_t)x->dims[x->rank - 1];
    double *m = c->scratch;
    for (size_t first = 0, count = tensor_count(y); first < count && !stop_due(); first += n * n) {
        clear_until_stop(m, inverse_scratch(c));
        for (size_t row = 0; row < n && !stop_due_at(row, n); row++) {
            load_reals(m + 2 * row * n, x->type, x->data, first + row * n, 1, n);
            m[2 * row * n + n + row] = 1;
        }
        invert(m, n);
        for (size_t row = 0; row < n && !stop_due_at(row, n); row++)
            store_reals(y->type, y->data, first + row * n, m + 2 * row * n + n, n);
    }
    return NULL;
}

const op *const determinant_ops[] = {
    OP(Det, 11, "T>T", TYPES_FLOAT, infer_det, run_det, .scratch_size = det_scratch),
    OP(Inverse, 1, "T>T", TYPES_FLOAT, infer_inverse, run_inverse, .scratch_size = inverse_scratch,
       MICROSOFT),
    NULL,
};
