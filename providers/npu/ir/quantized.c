#include "ir/quantized.h"

#include <math.h>

quantization scales_at(translator *t, size_t slot, int axis, int rank) {
    quantization q = {slot, input_form(t, slot)};
    int64_t count = (int64_t)tensor_count(&q.form);
    q.form.rank = count == 1 ? 0 : rank;
    for (int i = 0; i < q.form.rank; i++)
        q.form.dims[i] = i == axis ? count : 1;
    if (count != 1 && (axis < 0 || axis >= rank))
        DECLINE(t, "only one scale is supported for its input %zu", slot);
    return q;
}

static bool has_zero_points(translator *t, quantization q) {
    if (!has_input(t, q.slot + 1))
        return false;
    tensor zeros = input_form(t, q.slot + 1);
    if (tensor_count(&zeros) != tensor_count(&q.form)) {
        DECLINE(t, "its scales and zero points differ in number");
        return false;
    }
    for (size_t i = 0; zeros.known && i < tensor_count(&zeros); i++)
        if (int_at(&zeros, i))
            return true;
    return !zeros.known;
}

wire dequantized(translator *t, wire x, quantization q, linnet_type type) {
    /* Large quantised values would overflow a 16-bit float before they are scaled. */
    linnet_type wide = linnet_type_bits(x.t.type) > 8 ? LINNET_FLOAT32 : type;
    x = convert(t, x, wide);
    wire scales = convert(t, reshape(t, input(t, q.slot), q.form), wide);
    if (!has_zero_points(t, q))
        return convert(t, binary(t, "Multiply", x, scales), type);
    wire zeros = convert(t, reshape(t, input(t, q.slot + 1), q.form), wide);
    /* For the NPU 3720, the compiler crashes on the usual order with blocks along the rows. */
    if (q.form.rank == 3 && q.form.dims[0] > 1 && q.form.dims[1] > 1 && q.form.dims[2] == 1) {
        x = binary(t, "Multiply", x, scales);
        return convert(t, binary(t, "Subtract", x, binary(t, "Multiply", zeros, scales)), type);
    }
    return convert(t, binary(t, "Multiply", binary(t, "Subtract", x, zeros), scales), type);
}

/* The real numbers that one quantised value stands for. */
static wire real_value_of(translator *t, quantization q, double code) {
    tensor scales = input_form(t, q.slot),
           zeros = has_zero_points(t, q) ? input_form(t, q.slot + 1) : (tensor){0};
    q.form.type = LINNET_FLOAT32;
    wire w = new_constant(t, q.form);
    for (size_t i = 0; w.t.data && i < tensor_count(&q.form); i++) {
        double scale = real_at(&scales, i);
        if (!(scale > 0) || isinf(scale))
            DECLINE(t, "a scale is not a positive number");
        set_real(&w.t, i, (code - (zeros.known ? real_at(&zeros, i) : 0)) * scale);
    }
    return w;
}

wire quantized(translator *t, wire x, quantization q, linnet_type type) {
    if (!expect_constant(t, q.slot) || !expect_constant(t, q.slot + 1))
        return x;
    int levels = 1 << linnet_type_bits(type);
    int lowest = type_in(type, TYPES_SIGNED) ? -levels / 2 : 0, highest = lowest + levels - 1;
    x = convert(t, x, LINNET_FLOAT32);
    const char *attributes = ir_format(t->m, "levels=\"%d\" auto_broadcast=\"numpy\"", levels);
    x = LAYER(t, "FakeQuantize", 1, attributes, x.t, x, real_value_of(t, q, lowest),
              real_value_of(t, q, highest), scalar(t, x.t.type, lowest),
              scalar(t, x.t.type, highest));
    return convert(t, x, type);
}
