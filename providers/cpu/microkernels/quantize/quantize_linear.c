/* Quantises and dequantises. These round as the plain kernels do. */
#include "cpu/microkernels/quantize/integer_vector.h"

INLINE bool is_byte(linnet_type type) {
    return type == LINNET_UINT8 || type == LINNET_INT8;
}

INLINE void quantize_as(char *y, size_t size, const quantized_range *to, float scale,
                        const float *x, size_t count) {
    const quantizer r = quantizer_for(to);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_quantized(y + i * size, to_quantized(vec_load(x + i) / scale, &r), size, LANES);
    if (i < count)
        store_quantized(y + i * size, to_quantized(vec_load_some(x + i, count - i) / scale, &r),
                        size, count - i);
}

static void quantize(void *y, const quantized_range *to, float scale, const float *x,
                     size_t count) {
    if (is_byte(to->type))
        quantize_as(y, 1, to, scale, x, count);
    else
        quantize_as(y, 2, to, scale, x, count);
}

INLINE void dequantize_as(float *y, const quantized_operand *x, size_t size, size_t count) {
    const dequantizer r = dequantizer_for(x->type, x->q);
    const char *quantized = x->data;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(y + i, load_dequantized(&r, quantized + i * size, size, LANES));
    if (i < count)
        vec_store_some(y + i, load_dequantized(&r, quantized + i * size, size, count - i),
                       count - i);
}

/* Words have no zero point, and more digits than a float. */
static void dequantize_words(float *restrict y, const char *x, double scale, size_t count) {
    typedef int32_t vec_words __attribute__((vector_size(sizeof(vec))));
    size_t i = 0;
    /* A float holds those below 2^24, and their product is then rounded once too. */
    for (; i + (size_t)4 * LANES <= count; i += (size_t)4 * LANES) {
        vec largest = vec_of(0);
        FOR_UNROLLED (size_t at = 0; at < (size_t)4 * LANES; at += LANES) {
            vec words =
                __builtin_convertvector((vec_words)vec_load(x + (i + at) * sizeof(int32_t)), vec);
            largest = vec_max(largest, vec_abs(words));
            vec_store(y + i + at, words * (float)scale);
        }
        if (vec_largest(largest) >= 0x1p24f)
            break;
    }
    for (; i < count; i++) {
        int32_t word;
        memcpy(&word, x + i * sizeof word, sizeof word);
        y[i] = (float)(word * scale);
    }
}

static void dequantize(float *y, const quantized_operand *x, size_t count) {
    if (x->type == LINNET_INT32)
        dequantize_words(y, x->data, x->q.scale, count);
    else if (is_byte(x->type))
        dequantize_as(y, x, 1, count);
    else
        dequantize_as(y, x, 2, count);
}

static void extend_limits(float limits[2], const float *x, size_t count) {
    vec low[2] = {vec_of(limits[0]), vec_of(limits[0])},
        high[2] = {vec_of(limits[1]), vec_of(limits[1])};
    size_t i = 0;
    for (; i + PANEL <= count; i += PANEL) {
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
            low[v] = vec_min(vec_load(x + i + v * LANES), low[v]);
            high[v] = vec_max(vec_load(x + i + v * LANES), high[v]);
        }
    }
    limits[0] = -vec_largest(-vec_min(low[0], low[1]));
    limits[1] = vec_largest(vec_max(high[0], high[1]));
    for (; i < count; i++) {
        limits[0] = x[i] < limits[0] ? x[i] : limits[0];
        limits[1] = x[i] > limits[1] ? x[i] : limits[1];
    }
}

const quantize_config ISA_SYMBOL(quantize_config) = {quantize, dequantize, extend_limits, THIS_ISA};
