/* MatMul and Gemm. */
#include "ir/rule.h"

static void matrix_product(translator *t) {
    wire a = input(t, 0), b = input(t, 1);
    set_output(t, 0, multiply(t, a, false, b, false, output_form(t, 0)));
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
