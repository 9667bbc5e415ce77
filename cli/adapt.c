/* Converts an array from a file to an input's type, where the difference comes from NumPy. */
#include "cli.h"

#include <string.h>

/* float64 and int32 are converted, as NumPy often makes them unasked. So is any array for a type
 * that NumPy lacks. */
static bool converts(linnet_type from, linnet_type to) {
    if (from == to || from == LINNET_STRING || from == LINNET_BOOL || is_container(from))
        return false;
    if (numpy_type(to) != to)
        return numpy_type(from) == from && is_real(from) == is_real(to);
    return (from == LINNET_FLOAT64 && to == LINNET_FLOAT32) ||
           (from == LINNET_INT32 && to == LINNET_INT64);
}

/* ml_dtypes stores each element of under 8 bits in a byte, and Linnet packs them. */
static bool take_bits(const linnet_tensor *from, linnet_type type, const char *input,
                      linnet_tensor **adapted) {
    size_t size = linnet_type_size(linnet_tensor_type(from)), bits = linnet_type_bits(type);
    if (numpy_type(type) == type || divide_up(bits, 8) != size)
        return FAIL("input '%s' is %s, but the array holds raw %zu-byte elements", input,
                    type_text(type).text, size);
    const unsigned char *codes = linnet_tensor_data(from);
    size_t count = linnet_tensor_count(from);
    for (size_t i = 0; bits < 8 && i < count; i++) {
        bool is_negative =
            *linnet_type_name(type) == 'i' && codes[i] >> (bits - 1) == 0xff >> (bits - 1);
        if (codes[i] >> bits && !is_negative)
            return FAIL("input '%s' is %s, but the array holds the raw byte 0x%02x", input,
                        linnet_type_name(type), codes[i]);
    }
    if (!succeeded(
            linnet_tensor_create(type, linnet_tensor_dims(from), linnet_tensor_rank(from), adapted),
            input))
        return false;
    note("input '%s' was saved without its type, and is taken to be %s", input,
         linnet_type_name(type));
    unsigned char *packed = linnet_tensor_data(*adapted);
    if (bits >= 8)
        memcpy(packed, codes, count * size);
    for (size_t at = 0; bits < 8 && at < count * bits; at++)
        packed[at / 8] |= (unsigned char)((codes[at / bits] >> at % bits & 1) << at % 8);
    return true;
}

bool adapt_input(named_tensor *item, linnet_type type, const char *input, linnet_tensor **adapted) {
    linnet_type given = linnet_tensor_type(item->tensor);
    if ((type & LINNET_OPTIONAL) && !(given & LINNET_OPTIONAL)) {
        linnet_tensor *inner = NULL;
        return adapt_input(item, item_type(type), input, &inner) &&
               make_container(type, &inner, 1, input, adapted);
    }
    if (item->is_untyped)
        return take_bits(item->tensor, type, input, adapted);
    if (!converts(given, type)) {
        *adapted = item->tensor;
        item->tensor = NULL;
        return true;
    }
    if (!convert_within_range(item->tensor, type, input, adapted))
        return false;
    note("input '%s' was converted from %s to %s", input, linnet_type_name(given),
         linnet_type_name(type));
    return true;
}
