/* QuantizeLinear and DequantizeLinear, in the forms that the compiler turns into integer
 * arithmetic: FakeQuantize and Convert, and then Convert, Subtract and Multiply. */
#include "ir/rule.h"

#include <math.h>

#define TYPES_16_BIT (TYPE_BIT(LINNET_INT16) | TYPE_BIT(LINNET_UINT16))
#define TYPES_4_BIT (TYPE_BIT(LINNET_INT4) | TYPE_BIT(LINNET_UINT4))

/* The shapes in which the data and its scales broadcast. Blocks get an axis of their own. */
typedef struct {
    tensor data, scales;
} arrangement;

static arrangement arrange(translator *t) {
    arrangement a = {input_form(t, 0), input_form(t, 1)};
    int axis = axis_attribute(t, 1, a.data.rank);
    int64_t block = int_attribute(t, "block_size", 0), count = (int64_t)tensor_count(&a.scales);
    if (count == 1) {
        a.scales.rank = 0;
    } else if (!block) {
        a.scales.rank = a.data.rank;
        for (int i = 0; i < a.data.rank; i++)
            a.scales.dims[i] = i == axis ? count : 1;
    } else if (a.data.dims[axis] % block) {
        DECLINE(t, "its last block is not whole");
    } else {
        for (int i = a.data.rank; i > axis; i--) {
            a.data.dims[i] = a.data.dims[i - 1];
            a.scales.dims[i] = a.scales.dims[i - 1];
        }
        a.scales.rank = ++a.data.rank;
        a.data.dims[axis] /= block;
        a.data.dims[axis + 1] = block;
        a.scales.dims[axis + 1] = 1;
    }
    return a;
}

static bool has_zero_points(translator *t) {
    if (!has_input(t, 2))
        return false;
    tensor zeros = input_form(t, 2), scales = input_form(t, 1);
    if (tensor_count(&zeros) != tensor_count(&scales)) {
        DECLINE(t, "its scales and zero points differ in number");
        return false;
    }
    for (size_t i = 0; zeros.known && i < tensor_count(&zeros); i++)
        if (int_at(&zeros, i))
            return true;
    return !zeros.known;
}

static void dequantize(translator *t) {
    find_attribute(t, "output_dtype");
    arrangement a = arrange(t);
    tensor y = output_form(t, 0);
    /* Large quantised values would overflow a 16-bit float before they are scaled. */
    linnet_type type = linnet_type_bits(a.data.type) > 8 ? LINNET_FLOAT32 : y.type;
    wire x = convert(t, reshape(t, input(t, 0), a.data), type);
    if (has_zero_points(t))
        x = binary(t, "Subtract", x, convert(t, reshape(t, input(t, 2), a.scales), type));
    x = binary(t, "Multiply", x, convert(t, reshape(t, input(t, 1), a.scales), type));
    set_output(t, 0, reshape(t, convert(t, x, y.type), y));
}

/* The real numbers that one quantised value stands for. */
static wire real_value_of(translator *t, tensor form, double quantized) {
    tensor scales = input_form(t, 1), zeros = has_zero_points(t) ? input_form(t, 2) : (tensor){0};
    form.type = LINNET_FLOAT32;
    wire w = new_constant(t, form);
    for (size_t i = 0; w.t.data && i < tensor_count(&form); i++) {
        double scale = real_at(&scales, i);
        if (!(scale > 0) || isinf(scale))
            DECLINE(t, "a scale is not a positive number");
        set_real(&w.t, i, (quantized - (zeros.known ? real_at(&zeros, i) : 0)) * scale);
    }
    return w;
}

static void quantize(translator *t) {
    find_attribute(t, "output_dtype"), find_attribute(t, "saturate"),
        find_attribute(t, "precision");
    if (!expect_constant(t, 1) || !expect_constant(t, 2))
        return;
    arrangement a = arrange(t);
    tensor y = output_form(t, 0);
    int levels = 1 << linnet_type_bits(y.type);
    int lowest = type_in(y.type, TYPES_SIGNED) ? -levels / 2 : 0, highest = lowest + levels - 1;
    wire x = convert(t, reshape(t, input(t, 0), a.data), LINNET_FLOAT32);
    const char *attributes = ir_format(t->m, "levels=\"%d\" auto_broadcast=\"numpy\"", levels);
    x = LAYER(t, "FakeQuantize", 1, attributes, x.t, x, real_value_of(t, a.scales, lowest),
              real_value_of(t, a.scales, highest), scalar(t, x.t.type, lowest),
              scalar(t, x.t.type, highest));
    set_output(t, 0, reshape(t, convert(t, x, y.type), y));
}

#define QUANTIZED_TYPES (TYPES_BYTE | TYPES_16_BIT | TYPES_4_BIT | TYPE_BIT(LINNET_INT32))

const rule quantize_rules[] = {
    {"DequantizeLinear", dequantize, QUANTIZED_TYPES, .more_types = QUANTIZED_TYPES},
    {"QuantizeLinear", quantize, REALS, .more_types = TYPES_16_BIT},
    {"com.microsoft.DequantizeLinear", dequantize, QUANTIZED_TYPES, .more_types = QUANTIZED_TYPES},
    {"com.microsoft.QuantizeLinear", quantize, REALS, .more_types = TYPES_16_BIT},
    {0},
};
