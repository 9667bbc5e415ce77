/* QuantizeLinear and DequantizeLinear. */
#include "ir/quantized.h"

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

static void dequantize(translator *t) {
    find_attribute(t, "output_dtype");
    arrangement a = arrange(t);
    tensor y = output_form(t, 0);
    wire x = dequantized(t, reshape(t, input(t, 0), a.data), (quantization){1, a.scales}, y.type);
    set_output(t, 0, reshape(t, x, y));
}

static void quantize(translator *t) {
    find_attribute(t, "output_dtype"), find_attribute(t, "saturate"),
        find_attribute(t, "precision");
    arrangement a = arrange(t);
    tensor y = output_form(t, 0);
    wire x = quantized(t, reshape(t, input(t, 0), a.data), (quantization){1, a.scales}, y.type);
    set_output(t, 0, reshape(t, x, y));
}

#define QUANTIZED_TYPES (TYPES_BYTE | TYPES_16_BIT | TYPES_4_BIT | TYPE_BIT(LINNET_INT32))

const rule quantize_rules[] = {
    {"DequantizeLinear", dequantize, QUANTIZED_TYPES, .more_types = QUANTIZED_TYPES},
    {"QuantizeLinear", quantize, REALS, .more_types = TYPES_16_BIT},
    {"com.microsoft.DequantizeLinear", dequantize, QUANTIZED_TYPES, .more_types = QUANTIZED_TYPES},
    {"com.microsoft.QuantizeLinear", quantize, REALS, .more_types = TYPES_16_BIT},
    {0},
};
