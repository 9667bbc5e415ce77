/* Operators on quantised values. Each is its real operator between dequantising and quantising,
 * which the compiler joins again. */
#include "ir/quantized.h"

enum { NO_AXIS = -1 };

/* An input that is followed by its scales, which may lie along `axis`, and zero points. */
static wire real_input(translator *t, size_t slot, int axis) {
    wire x = input(t, slot);
    return dequantized(t, x, scales_at(t, slot + 1, axis, x.t.rank), LINNET_FLOAT32);
}

static void set_quantized(translator *t, wire y, size_t scale_slot) {
    quantization q = scales_at(t, scale_slot, NO_AXIS, y.t.rank);
    set_output(t, 0, quantized(t, y, q, output_form(t, 0).type));
}

/* A product's bias has the scale of its sums. The scales are its inputs 1 and 4. */
static wire real_bias(translator *t, size_t slot, double factor) {
    if (!expect_constant(t, slot) || !expect_constant(t, 1) || !expect_constant(t, 4))
        return input(t, slot);
    tensor sums = input_form(t, slot), a = input_form(t, 1), b = input_form(t, 4), form = sums;
    size_t columns = tensor_count(&b);
    if (columns != 1 && (!sums.rank || (size_t)sums.dims[sums.rank - 1] != columns))
        DECLINE(t, "its bias and scales differ in number");
    form.type = LINNET_FLOAT32;
    wire bias = new_constant(t, form);
    for (size_t i = 0; bias.t.data && columns && i < tensor_count(&sums); i++)
        set_real(&bias.t, i,
                 factor * real_at(&sums, i) * real_at(&a, 0) * real_at(&b, i % columns));
    return bias;
}

static void convolution(translator *t) {
    enum { BIAS = 8 };
    wire inputs[3] = {real_input(t, 0, NO_AXIS)};
    inputs[1] = real_input(t, 3, 0);
    if (has_input(t, BIAS))
        inputs[2] = real_bias(t, BIAS, 1);
    set_quantized(t, as_real_operator(t, "Conv", inputs, 2 + has_input(t, BIAS)), 6);
}

/* The axis of a matrix's columns, if its scales at the next slot are one row. */
static int column_axis(const translator *t, size_t slot) {
    tensor matrix = input_form(t, slot), scales = input_form(t, slot + 1);
    return matrix.rank > 1 && scales.rank == 1 ? matrix.rank - 1 : NO_AXIS;
}

static void matrix_product(translator *t) {
    wire a = real_input(t, 0, NO_AXIS), b = real_input(t, 3, column_axis(t, 3));
    set_quantized(t, multiply(t, a, false, b, false, output_form(t, 0)), 6);
}

static void general_product(translator *t) {
    enum { BIAS = 6, Y_SCALE };
    wire inputs[3] = {real_input(t, 0, NO_AXIS)};
    inputs[1] = real_input(t, 3, int_attribute(t, "transB", 0) ? 0 : 1);
    if (has_input(t, BIAS))
        inputs[2] = real_bias(t, BIAS, real_attribute(t, "alpha", 1));
    wire y = as_real_operator(t, "Gemm", inputs, 2 + has_input(t, BIAS));
    if (has_input(t, Y_SCALE))
        set_quantized(t, y, Y_SCALE);
    else
        set_output(t, 0, y);
}

static void one_operand(translator *t) {
    if (int_attribute(t, "channels_last", 0))
        DECLINE(t, "channels_last is not supported");
    wire x = real_input(t, 0, NO_AXIS);
    set_quantized(t, as_real_operator(t, t->rule->layer, &x, 1), 3);
}

static void two_operands(translator *t) {
    wire a = real_input(t, 0, NO_AXIS), b = real_input(t, 3, NO_AXIS);
    set_quantized(t, binary(t, t->rule->layer, a, b), 6);
}

static void concatenation(translator *t) {
    size_t count = t->node->input_count / 3;
    wire *parts = ir_allocate(t->m, count, sizeof *parts);
    if (!parts)
        return;
    for (size_t i = 0; i < count; i++)
        parts[i] = real_input(t, 2 + 3 * i, NO_AXIS);
    set_quantized(t, concatenate(t, axis_attribute(t, 0, parts->t.rank), parts, count), 0);
}

/* ---- Products with quantised weights. The NPU does not round their other input. ---- */

static void set_with_bias(translator *t, wire y, size_t slot) {
    set_output(t, 0, has_input(t, slot) ? binary(t, "Add", y, input(t, slot)) : y);
}

static void dynamic_product(translator *t) {
    wire a = input(t, 0), b = real_input(t, 1, column_axis(t, 1));
    set_with_bias(t, multiply(t, a, false, b, false, output_form(t, 0)), 4);
}

enum { NBITS_CODES = 1, NBITS_SCALES, NBITS_ZERO_POINTS, NBITS_GROUPS, NBITS_BIAS };

/* As real numbers. Packed ones fill whole bytes in each row. */
static wire block_zero_points(translator *t, linnet_type codes, tensor blocks) {
    tensor given = input_form(t, NBITS_ZERO_POINTS);
    size_t count = (size_t)blocks.dims[1], stride = count;
    if (given.type == LINNET_UINT8 && codes == LINNET_UINT4) {
        given.type = codes;
        stride = round_up(count, 2);
    }
    wire zeros = new_constant(t, blocks);
    for (size_t i = 0; zeros.t.data && i < tensor_count(&blocks); i++)
        set_real(&zeros.t, i, real_at(&given, i / count * stride + i % count));
    return zeros;
}

/* The product with [column, block, position] weights. */
static wire multiply_blocks(translator *t, wire a, wire blocks) {
    const int64_t *d = blocks.t.dims;
    return multiply(t, a, false, reshape(t, blocks, FORM(0, d[0], d[1] * d[2])), true,
                    output_form(t, 0));
}

/* What the zero points take off the product, beyond `middle`. With them in the weights, the
 * compiler for the NPU 3720 crashes on a batch. */
static wire zero_point_product(translator *t, wire a, wire zeros, wire scales, double middle) {
    tensor split = a.t;
    split.dims[split.rank++] = a.t.dims[a.t.rank - 1] / scales.t.dims[1];
    split.dims[split.rank - 2] = scales.t.dims[1];
    wire sums = reduce(t, "ReduceSum", reshape(t, a, split), 1u << (split.rank - 1));
    split.rank--;
    wire offsets = binary(t, "Multiply", binary_with(t, "Subtract", zeros, middle), scales);
    return multiply_blocks(t, reshape(t, sums, split), offsets);
}

static void block_product(translator *t) {
    find_attribute(t, "accuracy_level"), find_attribute(t, "weight_prepacked");
    int64_t bits = int_attribute(t, "bits", 4), size = int_attribute(t, "block_size", 1),
            depth = int_attribute(t, "K", 0), columns = int_attribute(t, "N", 0);
    if ((bits != 4 && bits != 8) || depth % size || has_input(t, NBITS_GROUPS)) {
        DECLINE(t, "only whole blocks of 4 or 8 bits, in their order, are supported");
        return;
    }
    if (!expect_constant(t, NBITS_CODES) || !expect_constant(t, NBITS_ZERO_POINTS))
        return;
    wire a = input(t, 0),
         codes = reshape(t, input(t, NBITS_CODES), FORM(0, columns, depth / size, size));
    codes.t.type = bits == 4 ? LINNET_UINT4 : LINNET_UINT8;
    tensor blocks = FORM(a.t.type, columns, depth / size, 1);
    double middle = 1 << (bits - 1);
    wire scales = reshape(t, input(t, NBITS_SCALES), blocks);
    wire centred = binary_with(t, "Subtract", convert(t, codes, a.t.type), middle);
    wire y = multiply_blocks(t, a, binary(t, "Multiply", centred, scales));
    if (has_input(t, NBITS_ZERO_POINTS))
        y = binary(
            t, "Subtract", y,
            zero_point_product(t, a, block_zero_points(t, codes.t.type, blocks), scales, middle));
    set_with_bias(t, y, NBITS_BIAS);
}

const rule quantized_operator_rules[] = {
    {"QLinearConv", convolution, TYPES_BYTE},
    {"QLinearMatMul", matrix_product, TYPES_BYTE},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_product, REALS},
    {"com.microsoft.MatMulNBits", block_product, REALS},
    {"com.microsoft.QGemm", general_product, TYPES_BYTE},
    {"com.microsoft.QLinearAdd", two_operands, TYPES_BYTE, "Add"},
    {"com.microsoft.QLinearAveragePool", one_operand, TYPES_BYTE, "AveragePool"},
    {"com.microsoft.QLinearConcat", concatenation, REALS},
    {"com.microsoft.QLinearGlobalAveragePool", one_operand, TYPES_BYTE, "GlobalAveragePool"},
    {"com.microsoft.QLinearLeakyRelu", one_operand, TYPES_BYTE, "LeakyRelu"},
    {"com.microsoft.QLinearMul", two_operands, TYPES_BYTE, "Multiply"},
    {"com.microsoft.QLinearSigmoid", one_operand, TYPES_BYTE, "Sigmoid"},
    {0},
};
