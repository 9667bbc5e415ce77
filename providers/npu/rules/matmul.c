/* MatMul and Gemm. */
#include "ir/rule.h"

/* `x` with the batch axes of `y`. */
static tensor with_batch_of(tensor y, const tensor *x) {
    y.dims[y.rank - 2] = x->dims[x->rank - 2];
    y.dims[y.rank - 1] = x->dims[x->rank - 1];
    return y;
}

static void matrix_product(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    tensor y = output_form(t, 0);
    /* For the NPU 3720, the compiler fails if the batches of both sides have to be stretched. */
    if (a.t.rank > 2 && b.t.rank > 2) {
        size_t batch = tensor_span(&y, 0, y.rank - 2);
        if (tensor_span(&a.t, 0, a.t.rank - 2) < batch &&
            tensor_span(&b.t, 0, b.t.rank - 2) < batch) {
            a = broadcast(t, a, with_batch_of(y, &a.t));
            b = broadcast(t, b, with_batch_of(y, &b.t));
        }
    }
    set_output(t, 0, multiply(t, a, false, b, false, y));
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
