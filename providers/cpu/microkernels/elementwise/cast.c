/* Casts between the common types, by way of a chunk of float32 or int32. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector.h"

#define EACH(in, out, result)                                                                      \
    for (size_t i = 0; i < count; i++) {                                                           \
        in x = ((const in *)from)[i];                                                              \
        ((out *)to)[i] = (out)(result);                                                            \
    }                                                                                              \
    return true

static inline uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* On bits, since a compiler will not vectorise a choice between results that might trap. */
static inline uint32_t pick(bool condition, uint32_t yes, uint32_t no) {
    uint32_t mask = 0 - (uint32_t)condition;
    return (yes & mask) | (no & ~mask);
}

static inline float from_half(uint32_t half) {
    uint32_t rest = half & 0x7fff,
             normal = (rest << 13) + pick(rest >= 0x7c00, 224u << 23, 112u << 23);
    return float_of(pick(rest < 0x400, bits_of((float)(int32_t)rest * 0x1p-24f), normal) |
                    (half & 0x8000) << 16);
}

/* Adding a half leaves a subnormal's units, rounded, in the low bits. */
static inline uint32_t to_half(float x) {
    uint32_t rest = bits_of(x) & 0x7fffffff, small = bits_of(float_of(rest) + 0.5f) - bits_of(0.5f);
    uint32_t normal = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    uint32_t large = pick(rest > 0x7f800000, 0x7e00, 0x7c00);
    return pick(rest >= 143u << 23, large, pick(rest < 113u << 23, small, normal)) |
           (bits_of(x) >> 16 & 0x8000);
}

static inline uint32_t to_bfloat(float x) {
    uint32_t bits = bits_of(x);
    return pick((bits & 0x7fffffff) > 0x7f800000, (bits & 0x80000000) | 0x7fc00000,
                bits + 0x7fff + (bits >> 16 & 1)) >>
           16;
}

static bool load_floats(linnet_type type, void *restrict to, const void *from, size_t count) {
    if (type == LINNET_FLOAT16) {
        EACH(uint16_t, float, from_half(x));
    }
    EACH(uint16_t, float, float_of((uint32_t)x << 16));
}

static bool load_whole(linnet_type type, void *restrict to, const void *from, size_t count) {
    uint64_t outside = 0;
    switch (type) {
    case LINNET_BOOL:
        EACH(uint8_t, int32_t, x != 0);
    case LINNET_UINT8:
        EACH(uint8_t, int32_t, x);
    case LINNET_INT8:
        EACH(uint8_t, int32_t, (x ^ 0x80) - 0x80);
    case LINNET_INT16:
        EACH(int16_t, int32_t, x);
    case LINNET_INT64:
        for (size_t i = 0; i < count; i++)
            outside |= (((const uint64_t *)from)[i] + 0x80000000u) >> 32;
        if (outside)
            return false;
        EACH(int64_t, int32_t, x);
    default:
        return false;
    }
}

static bool store_whole(linnet_type type, void *restrict to, const void *from, size_t count) {
    switch (type) {
    case LINNET_BOOL:
        EACH(int32_t, uint8_t, x != 0);
    case LINNET_UINT8:
    case LINNET_INT8:
        EACH(int32_t, uint8_t, x);
    case LINNET_INT16:
        EACH(int32_t, uint16_t, x);
    case LINNET_INT32:
        EACH(int32_t, int32_t, x);
    case LINNET_INT64:
        EACH(int32_t, int64_t, x);
    case LINNET_FLOAT32:
        EACH(int32_t, float, x);
    case LINNET_FLOAT64:
        EACH(int32_t, double, x);
    case LINNET_FLOAT16:
        EACH(int32_t, uint16_t, to_half((float)x));
    default:
        return false;
    }
}

static bool truncate_floats(void *restrict to, const void *from, size_t count) {
    uint32_t outside = 0;
    for (size_t i = 0; i < count; i++)
        outside |= (bits_of(((const float *)from)[i]) & 0x7fffffff) >= bits_of(0x1p31f);
    if (outside)
        return false;
    EACH(float, int32_t, x);
}

static bool store_floats(linnet_type type, void *restrict to, const void *from, size_t count) {
    int32_t whole[CAST_CHUNK];
    switch (type) {
    case LINNET_BOOL:
        EACH(float, uint8_t, x != 0);
    case LINNET_FLOAT32:
        EACH(float, float, x);
    case LINNET_FLOAT64:
        EACH(float, double, x);
    case LINNET_FLOAT16:
        EACH(float, uint16_t, to_half(x));
    case LINNET_BFLOAT16:
        EACH(float, uint16_t, to_bfloat(x));
    default:
        return truncate_floats(whole, from, count) && store_whole(type, to, whole, count);
    }
}

static bool narrow_doubles(void *restrict to, const void *from, size_t count) {
    EACH(double, float, x);
}

static bool cast_kernel(linnet_type to, void *y, linnet_type from, const void *x, size_t count) {
    union {
        float reals[CAST_CHUNK];
        int32_t whole[CAST_CHUNK];
    } chunk;
    switch (from) {
    case LINNET_FLOAT32:
        return store_floats(to, y, x, count);
    case LINNET_FLOAT64:
        return to == LINNET_FLOAT32 && narrow_doubles(y, x, count);
    case LINNET_FLOAT16:
    case LINNET_BFLOAT16:
        if (to == LINNET_FLOAT32)
            return load_floats(from, y, x, count);
        return load_floats(from, chunk.reals, x, count) && store_floats(to, y, chunk.reals, count);
    case LINNET_INT32:
        return store_whole(to, y, x, count);
    default:
        return load_whole(from, chunk.whole, x, count) && store_whole(to, y, chunk.whole, count);
    }
}

const cast_config ISA_SYMBOL(cast_config) = {cast_kernel};
