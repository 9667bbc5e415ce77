/* Casts between the common types, by way of a chunk of float32 or int32. */
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/vector_half.h"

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

INLINE void widen_all(linnet_type type, float *y, const uint16_t *x, size_t count) {
    size_t at = 0;
#pragma GCC unroll 4
    for (size_t whole = count / LANES * LANES; at < whole; at += LANES)
        vec_store(y + at, vec_load_half(type, x + at));
    uint16_t rest[LANES] = {0};
    if (at < count)
        vec_store_part(y + at, vec_load_half(type, memcpy(rest, x + at, (count - at) * sizeof *x)),
                       count - at);
}

static void widen(linnet_type type, float *y, const void *x, size_t count) {
    if (type == LINNET_FLOAT16)
        widen_all(LINNET_FLOAT16, y, x, count);
    else
        widen_all(LINNET_BFLOAT16, y, x, count);
}

INLINE void narrow_all(void (*store)(void *, vec), uint16_t *y, const float *x, size_t count) {
    size_t at = 0;
#pragma GCC unroll 4
    for (size_t whole = count / LANES * LANES; at < whole; at += LANES)
        store(y + at, vec_load(x + at));
    if (at == count)
        return;
    uint16_t rest[LANES];
    store(rest, vec_load_part(x + at, count - at));
    memcpy(y + at, rest, (count - at) * sizeof *y);
}

static void narrow(linnet_type type, void *y, const float *x, size_t count) {
    if (type == LINNET_FLOAT16)
        narrow_all(vec_store_float16, y, x, count);
    else
        narrow_all(vec_store_bfloat16, y, x, count);
}

/* Bytes are the commonest input, so they go straight to float32. */
static bool load_bytes(void *restrict to, const void *from, size_t count) {
    EACH(uint8_t, float, (int32_t)x);
}

static bool load_truths(void *restrict to, const void *from, size_t count) {
    EACH(uint8_t, float, (int32_t)x != 0);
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
    float reals[CAST_CHUNK];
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
        for (size_t i = 0; i < count; i++)
            reals[i] = (float)((const int32_t *)from)[i];
        narrow(type, to, reals, count);
        return true;
    default:
        return false;
    }
}

// NOLINTBEGIN(clang-analyzer-core.*): it does not see the stores of part of a vector
static bool truncate_floats(void *restrict to, const void *from, size_t count) {
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = bits_of(((const float *)from)[i]), size = bits & 0x7fffffff;
        float x;
        bits &= 0 - (uint32_t)((int32_t)size < (int32_t)bits_of(0x1p31f));
        memcpy(&x, &bits, sizeof x);
        ((int32_t *)to)[i] = (int32_t)x;
        largest = size > largest ? size : largest;
    }
    return largest < bits_of(0x1p31f);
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
    case LINNET_BFLOAT16:
        narrow(type, to, from, count);
        return true;
    case LINNET_INT32:
        return truncate_floats(to, from, count);
    default:
        return truncate_floats(whole, from, count) && store_whole(type, to, whole, count);
    }
}

// NOLINTEND(clang-analyzer-core.*)

static bool narrow_doubles(void *restrict to, const void *from, size_t count) {
    EACH(double, float, x);
}

static bool cast_kernel(linnet_type to, void *y, linnet_type from, const void *x, size_t count) {
    union {
        float reals[CAST_CHUNK];
        int32_t whole[CAST_CHUNK];
    } chunk;
    if (to == LINNET_FLOAT32 && from == LINNET_UINT8)
        return load_bytes(y, x, count);
    if (to == LINNET_FLOAT32 && from == LINNET_BOOL)
        return load_truths(y, x, count);
    switch (from) {
    case LINNET_FLOAT32:
        return store_floats(to, y, x, count);
    case LINNET_FLOAT64:
        return to == LINNET_FLOAT32 && narrow_doubles(y, x, count);
    case LINNET_FLOAT16:
    case LINNET_BFLOAT16:
        widen(from, to == LINNET_FLOAT32 ? y : chunk.reals, x, count);
        return to == LINNET_FLOAT32 || store_floats(to, y, chunk.reals, count);
    case LINNET_INT32:
        return store_whole(to, y, x, count);
    default:
        return load_whole(from, chunk.whole, x, count) && store_whole(to, y, chunk.whole, count);
    }
}

const cast_config ISA_SYMBOL(cast_config) = {cast_kernel};
const half_config ISA_SYMBOL(half_config) = {widen, narrow};
