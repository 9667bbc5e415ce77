#include "device/elements.h"

#include <math.h>
#include <string.h>

/* By ONNX's numbers. Those without a size are named only to be refused. */
static const struct {
    const char *name;
    size_t size;
} types[] = {
    {"undefined", 0},      {"float32", 4},      {"uint8", 1},          {"int8", 1},
    {"uint16", 2},         {"int16", 2},        {"int32", 4},          {"int64", 8},
    {"string", 0},         {"bool", 1},         {"float16", 2},        {"float64", 8},
    {"uint32", 4},         {"uint64", 8},       {"complex64", 0},      {"complex128", 0},
    {"bfloat16", 2},       {"float8e4m3fn", 0}, {"float8e4m3fnuz", 0}, {"float8e5m2", 0},
    {"float8e5m2fnuz", 0}, {"uint4", 0},        {"int4", 0},           {"float4e2m1", 0},
    {"float8e8m0", 0},     {"uint2", 0},        {"int2", 0},
};

const char *linnet_type_name(linnet_type type) {
    return (size_t)type < COUNT_OF(types) ? types[type].name : "unknown";
}

size_t linnet_type_size(linnet_type type) {
    return (size_t)type < COUNT_OF(types) ? types[type].size : 0;
}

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
    default:
        LOAD(uint8_t, x != 0);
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
    default:
        LOAD(uint8_t, x != 0);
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
    default:
        STORE(uint8_t, in[i] != 0);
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
        STORE(int64_t, in[i]);
    case LINNET_UINT32:
    case LINNET_INT32:
        STORE(uint32_t, in[i]);
    case LINNET_UINT16:
    case LINNET_INT16:
        STORE(uint16_t, in[i]);
    case LINNET_UINT8:
    case LINNET_INT8:
        STORE(uint8_t, in[i]);
    default:
        STORE(uint8_t, in[i] != 0);
    }
}

void convert_elements(linnet_type to, void *out, linnet_type from, const void *in, size_t count) {
    bool through_reals =
        type_in(from, TYPES_FLOAT) || (from == LINNET_UINT64 && type_in(to, TYPES_FLOAT));
    for (size_t at = 0; at < count; at += CHUNK) {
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
