#include "device/elements.h"

#include "base/stop.h"

#include "device/small_floats.h"

#include <math.h>
#include <string.h>

/* The two 16-bit floats differ only in how many bits the fraction takes. */
enum { FLOAT16_FRACTION = 10, BFLOAT16_FRACTION = 7 };

static inline double power_of_two(int exponent) {
    double x;
    memcpy(&x, &(uint64_t){(uint64_t)(exponent + 1023) << 52}, sizeof x);
    return x;
}

static inline double short_float_to_real(unsigned bits, int fraction_bits) {
    int top = 0x7fff >> fraction_bits, exponent = (int)(bits & 0x7fff) >> fraction_bits;
    unsigned one = 1u << fraction_bits, fraction = bits & (one - 1);
    double size = (exponent ? one + fraction : fraction) *
                  power_of_two((exponent ? exponent : 1) - top / 2 - fraction_bits);
    if (exponent == top)
        size = fraction ? NAN : INFINITY;
    return copysign(size, 1 - (int)(bits & 0x8000));
}

static inline uint16_t real_to_short_float(double x, int fraction_bits) {
    int top = 0x7fff >> fraction_bits, lowest = 1 - top / 2;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int64_t sign = (int64_t)(bits >> 63 << 15), infinity = (int64_t)top << fraction_bits;
    int exponent = (int)max_int((int64_t)(bits >> 52 & 0x7ff) - 1023, lowest);
    if (exponent > top / 2)
        return (uint16_t)(sign | infinity | (isnan(x) ? 1 << (fraction_bits - 1) : 0));
    /* Adding 2^52 rounds to a whole number. A fraction that reaches 2 carries into the exponent. */
    int64_t units =
        (int64_t)(fabs(x) * power_of_two(fraction_bits - exponent) + 0x1p52) - ((int64_t)1 << 52);
    return (uint16_t)(sign | (((int64_t)(exponent - lowest) << fraction_bits) + units));
}

int64_t real_to_int(double x) {
    if (fabs(x) < 0x1p63)
        return (int64_t)x;
    if (isnan(x))
        return 0;
    return x > 0 ? INT64_MAX : INT64_MIN;
}

static uint64_t real_to_unsigned(double x) {
    if (x >= 0x1p64)
        return UINT64_MAX;
    return x > 0 ? (uint64_t)x : (uint64_t)real_to_int(x);
}

unsigned load_element_bits(linnet_type type, const void *data, size_t index) {
    size_t bits = linnet_type_bits(type), shift = index * bits % 8;
    const uint8_t *at = (const uint8_t *)data + index * bits / 8;
    unsigned window = at[0] | (shift + bits > 8 ? (unsigned)at[1] << 8 : 0);
    return window >> shift & ((1u << bits) - 1);
}

void store_element_bits(linnet_type type, void *data, size_t index, unsigned code) {
    size_t bits = linnet_type_bits(type), shift = index * bits % 8;
    uint8_t *at = (uint8_t *)data + index * bits / 8;
    unsigned mask = ((1u << bits) - 1) << shift;
    /* Elements are written in order, so starting a byte clears it and leaves no stray bits. */
    at[0] = (uint8_t)((shift ? at[0] & ~mask : 0) | (code << shift & mask));
    if (shift + bits > 8)
        at[1] = (uint8_t)((code << shift & mask) >> 8);
}

static double load_small(linnet_type type, const void *data, size_t index) {
    unsigned code = load_element_bits(type, data, index), top = 1u << (linnet_type_bits(type) - 1);
    if (type_in(type, TYPES_SMALL_FLOAT))
        return small_float_to_real(type, code);
    return type == LINNET_INT4 || type == LINNET_INT2 ? (double)(code ^ top) - top : code;
}

static void store_small(linnet_type type, void *data, size_t index, double real, int64_t whole) {
    store_element_bits(type, data, index,
                       type_in(type, TYPES_SMALL_FLOAT)
                           ? real_to_small_float(type, real, true, ROUND_UP)
                           : (unsigned)whole);
}

#define LOAD(stored, result)                                                                       \
    for (size_t i = 0; i < count; i++) {                                                           \
        stored x;                                                                                  \
        memcpy(&x, (const char *)data + (first + i * (size_t)step) * sizeof x, sizeof x);          \
        out[i] = (result);                                                                         \
    }                                                                                              \
    break

#define STORE(stored, result)                                                                      \
    for (size_t i = 0; i < count; i++) {                                                           \
        stored x = (stored)(result);                                                               \
        memcpy((char *)data + (first + i) * sizeof x, &x, sizeof x);                               \
    }                                                                                              \
    break

void load_reals(double *out, linnet_type type, const void *data, size_t first, ptrdiff_t step,
                size_t count) {
    switch (type) {
    case LINNET_FLOAT32:
        LOAD(float, x);
    case LINNET_FLOAT64:
        LOAD(double, x);
    case LINNET_FLOAT16:
        LOAD(uint16_t, short_float_to_real(x, FLOAT16_FRACTION));
    case LINNET_BFLOAT16:
        LOAD(uint16_t, short_float_to_real(x, BFLOAT16_FRACTION));
    case LINNET_UINT64:
        LOAD(uint64_t, (double)x);
    case LINNET_INT64:
        LOAD(int64_t, (double)x);
    case LINNET_UINT32:
        LOAD(uint32_t, x);
    case LINNET_INT32:
        LOAD(int32_t, x);
    case LINNET_UINT16:
        LOAD(uint16_t, x);
    case LINNET_INT16:
        LOAD(int16_t, x);
    case LINNET_UINT8:
        LOAD(uint8_t, x);
    case LINNET_INT8:
        LOAD(int8_t, x);
    case LINNET_BOOL:
        LOAD(uint8_t, x != 0);
    default:
        for (size_t i = 0; i < count; i++)
            out[i] = load_small(type, data, first + i * (size_t)step);
    }
}

void load_ints(int64_t *out, linnet_type type, const void *data, size_t first, ptrdiff_t step,
               size_t count) {
    switch (type) {
    case LINNET_FLOAT32:
        LOAD(float, real_to_int(x));
    case LINNET_FLOAT64:
        LOAD(double, real_to_int(x));
    case LINNET_FLOAT16:
        LOAD(uint16_t, real_to_int(short_float_to_real(x, FLOAT16_FRACTION)));
    case LINNET_BFLOAT16:
        LOAD(uint16_t, real_to_int(short_float_to_real(x, BFLOAT16_FRACTION)));
    case LINNET_UINT64:
    case LINNET_INT64:
        LOAD(int64_t, x);
    case LINNET_UINT32:
        LOAD(uint32_t, x);
    case LINNET_INT32:
        LOAD(int32_t, x);
    case LINNET_UINT16:
        LOAD(uint16_t, x);
    case LINNET_INT16:
        LOAD(int16_t, x);
    case LINNET_UINT8:
        LOAD(uint8_t, x);
    case LINNET_INT8:
        LOAD(int8_t, (int64_t)x);
    case LINNET_BOOL:
        LOAD(uint8_t, x != 0);
    default:
        for (size_t i = 0; i < count; i++)
            out[i] = real_to_int(load_small(type, data, first + i * (size_t)step));
    }
}

void store_reals(linnet_type type, void *data, size_t first, const double *in, size_t count) {
    switch (type) {
    case LINNET_FLOAT32:
        STORE(float, in[i]);
    case LINNET_FLOAT64:
        STORE(double, in[i]);
    case LINNET_FLOAT16:
        STORE(uint16_t, real_to_short_float(in[i], FLOAT16_FRACTION));
    case LINNET_BFLOAT16:
        STORE(uint16_t, real_to_short_float(in[i], BFLOAT16_FRACTION));
    case LINNET_UINT64:
        STORE(uint64_t, real_to_unsigned(in[i]));
    case LINNET_INT64:
        STORE(int64_t, real_to_int(in[i]));
    case LINNET_UINT32:
    case LINNET_INT32:
        STORE(uint32_t, real_to_int(in[i]));
    case LINNET_UINT16:
    case LINNET_INT16:
        STORE(uint16_t, real_to_int(in[i]));
    case LINNET_UINT8:
    case LINNET_INT8:
        STORE(uint8_t, real_to_int(in[i]));
    case LINNET_BOOL:
        STORE(uint8_t, in[i] != 0);
    default:
        for (size_t i = 0; i < count; i++)
            store_small(type, data, first + i, in[i], real_to_int(nearbyint(in[i])));
    }
}

void store_ints(linnet_type type, void *data, size_t first, const int64_t *in, size_t count) {
    switch (type) {
    case LINNET_FLOAT32:
        STORE(float, in[i]);
    case LINNET_FLOAT64:
        STORE(double, in[i]);
    case LINNET_FLOAT16:
        STORE(uint16_t, real_to_short_float((double)in[i], FLOAT16_FRACTION));
    case LINNET_BFLOAT16:
        STORE(uint16_t, real_to_short_float((double)in[i], BFLOAT16_FRACTION));
    case LINNET_UINT64:
    case LINNET_INT64:
        if (count)
            memmove((char *)data + first * sizeof *in, in, count * sizeof *in);
        break;
    case LINNET_UINT32:
    case LINNET_INT32:
        STORE(uint32_t, in[i]);
    case LINNET_UINT16:
    case LINNET_INT16:
        STORE(uint16_t, in[i]);
    case LINNET_UINT8:
    case LINNET_INT8:
        STORE(uint8_t, in[i]);
    case LINNET_BOOL:
        STORE(uint8_t, in[i] != 0);
    default:
        for (size_t i = 0; i < count; i++)
            store_small(type, data, first + i, (double)in[i], in[i]);
    }
}

void convert_elements(linnet_type to, void *out, linnet_type from, const void *in, size_t count) {
    bool through_reals = type_in(from, TYPES_FLOAT | TYPES_SMALL_FLOAT) ||
                         (from == LINNET_UINT64 && type_in(to, TYPES_FLOAT | TYPES_SMALL_FLOAT));
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK) {
        size_t n = min_size(CHUNK, count - at);
        if (through_reals) {
            double wide[CHUNK];
            load_reals(wide, from, in, at, 1, n);
            store_reals(to, out, at, wide, n);
        } else {
            int64_t wide[CHUNK];
            load_ints(wide, from, in, at, 1, n);
            store_ints(to, out, at, wide, n);
        }
    }
}
