/* MatMul and Gemm. */
#include "ir/rule.h"

static size_t batch_of(const tensor *t) {
    return t->rank > 2 ? tensor_span(t, 0, t->rank - 2) : 1;
}

/* As [batch, row, column], with a matrix for each of `y`'s. */
static wire with_batch_of(translator *t, wire x, tensor y) {
    int64_t rows = y.dims[y.rank - 2] = x.t.dims[x.t.rank - 2];
    int64_t columns = y.dims[y.rank - 1] = x.t.dims[x.t.rank - 1];
    return reshape(t, broadcast(t, x, y), FORM(0, (int64_t)batch_of(&y), rows, columns));
}

static void matrix_product(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    tensor y = output_form(t, 0), form = y;
    size_t least = min_size(batch_of(&a.t), batch_of(&b.t));
    /* For the NPU 3720, the compiler fails on a batch that has to be stretched. */
    if (least > 1 && least < batch_of(&y)) {
        a = with_batch_of(t, a, y);
        b = with_batch_of(t, b, y);
        form = FORM(0, a.t.dims[0], a.t.dims[1], b.t.dims[2]);
    }
    set_output(t, 0, reshape(t, multiply(t, a, false, b, false, form), y));
}

static void general_product(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    bool transpose_a = int_attribute(t, "transA", 0), transpose_b = int_attribute(t, "transB", 0);
    wire y = multiply(t, a, transpose_a, b, transpose_b, output_form(t, 0));
    y = scaled(t, y, real_attribute(t, "alpha", 1));
    double beta = real_attribute(t, "beta", 1);
    if (has_input(t, 2) && beta != 0)
        y = binary(t, "Add", y, scaled(t, input(t, 2), beta));
    set_output(t, 0, y);
}

const rule matmul_rules[] = {
    {"Gemm", general_product, REALS},
    {"MatMul", matrix_product, REALS},
    {0},
};
