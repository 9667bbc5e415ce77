/* Det, by Gaussian elimination with partial pivoting. */
#include "ops/common.h"

static linnet_status *infer_det(op_call *c) {
    const tensor *x = c->in[0];
    TRY(op_expect_rank(x, 2, MAX_RANK));
    if (dims_conflict(x->dims[x->rank - 1], x->dims[x->rank - 2]))
        return INVALID("the matrices of shape %s are not square", shape_text(x).text);
    set_shape(c->out[0], x->rank - 2, x->dims);
    return NULL;
}

static size_t det_scratch(const op_call *c) {
    const tensor *x = c->in[0];
    return size_product(tensor_span(x, x->rank - 2, x->rank), sizeof(double));
}

/* Brings the row with the largest entry in this column up to the diagonal. True if it moved. */
static bool raise_pivot(double *m, size_t n, size_t column) {
    size_t best = column;
    for (size_t row = column + 1; row < n; row++)
        if (fabs(m[row * n + column]) > fabs(m[best * n + column]) || isnan(m[row * n + column]))
            best = row;
    for (size_t i = column; i < n; i++) {
        double kept = m[column * n + i];
        m[column * n + i] = m[best * n + i];
        m[best * n + i] = kept;
    }
    return best != column;
}

static double eliminate(double *m, size_t n) {
    double product = 1;
    for (size_t column = 0; column < n && !stop_due_at(column, n * n); column++) {
        const double *pivot = m + column * n;
        product *= raise_pivot(m, n, column) ? -1 : 1;
        product *= pivot[column];
        for (double *row = m + (column + 1) * n; pivot[column] != 0 && row < m + n * n; row += n) {
            if (stop_due_at((size_t)(row - m) / n, n))
                return 0;
            double factor = row[column] / pivot[column];
            for (size_t i = column + 1; i < n; i++)
                row[i] -= factor * pivot[i];
        }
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
        set_number(c->out[0], i, eliminate(c->scratch, n));
    }
    return NULL;
}

const op *const determinant_ops[] = {
    OP(Det, 11, "T>T", TYPES_FLOAT, infer_det, run_det, .scratch_size = det_scratch),
    NULL,
};
