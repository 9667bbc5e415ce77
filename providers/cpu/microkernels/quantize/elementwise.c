/* Arithmetic, table lookups and maxima on quantised bytes. */
#include "cpu/microkernels/quantize/integer_vector.h"

typedef struct {
    dequantizer dequantizers[2];
    const uint8_t *quantized[2];
    size_t steps[2];
    quantizer to;
    float scale;
    bool multiplies;
} combination;

INLINE void combine_at(const combination *c, uint8_t *y, size_t at, size_t count) {
    vec a = load_dequantized(&c->dequantizers[0], c->quantized[0] + at * c->steps[0], 1, count),
        b = load_dequantized(&c->dequantizers[1], c->quantized[1] + at * c->steps[1], 1, count);
    store_quantized(y + at, to_quantized((c->multiplies ? a * b : a + b) / c->scale, &c->to), 1,
                    count);
}

static void combine(binary_kind kind, uint8_t *y, const quantized_range *to, float scale,
                    const quantized_operand operands[2], size_t count) {
    uint8_t repeated[2][LANES];
    combination c = {
        .to = quantizer_for(to), .scale = scale, .multiplies = kind == BINARY_MULTIPLY};
    FOR_UNROLLED (size_t i = 0; i < 2; i++) {
        memset(repeated[i], *(const uint8_t *)operands[i].data, LANES);
        c.dequantizers[i] = dequantizer_for(operands[i].type, operands[i].q);
        c.steps[i] = operands[i].step;
        c.quantized[i] = c.steps[i] ? operands[i].data : repeated[i];
    }
    if (kind == BINARY_SUBTRACT)
        c.dequantizers[1].scale = -c.dequantizers[1].scale;
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        combine_at(&c, y, at, LANES);
    if (at < count)
        combine_at(&c, y, at, count - at);
}

#if defined(KERNELS_AVX2) || defined(KERNELS_AVX512)

enum { PIECE = 16, PIECES_A_HALF = 8 };

/* A shuffle takes one piece of the table, and gives 0 for a negative index. Each index goes down by
 * a piece at a time, so it takes all pieces up to its own. Each is stored as its change from the
 * one before. Gives how many were done. */
static size_t shuffle_table(const uint8_t *table, uint8_t *y, const uint8_t *x, size_t count) {
    ivec changes[2][PIECES_A_HALF];
    FOR_UNROLLED (size_t half = 0; half < 2; half++)
        FOR_UNROLLED (size_t i = 0; i < PIECES_A_HALF; i++, table += PIECE)
            changes[half][i] = repeat_piece(table) ^ (i ? repeat_piece(table - PIECE) : ivec_of(0));
    size_t at = 0;
    for (; at + sizeof(ivec) <= count; at += sizeof(ivec)) {
        ivec indices[] = {ivec_load(x + at), ivec_load(x + at) ^ 0x80808080}, found[2] = {0};
        FOR_UNROLLED (size_t i = 0; i < PIECES_A_HALF; i++)
            FOR_UNROLLED (size_t half = 0; half < 2; half++) {
                found[half] ^= shuffle_bytes(changes[half][i], indices[half]);
                if (i + 1 < PIECES_A_HALF)
                    indices[half] = lower_bytes(indices[half], ivec_of(PIECE * 0x1010101));
            }
        ivec_store(y + at, found[0] ^ found[1]);
    }
    return at;
}

static void look_up_kernel(const lookup_params *p, uint8_t *y, const uint8_t *x, size_t count) {
    size_t done = shuffle_table(p->table, y, x, count);
    look_up_bytes(p, y + done, x + done, count - done);
}

#else
#define look_up_kernel look_up_bytes
#endif

static void keep_larger(uint8_t *restrict y, const uint8_t *restrict x, size_t count,
                        bool is_signed) {
    for (size_t i = 0; is_signed && i < count; i++)
        y[i] = (uint8_t)((int8_t)x[i] > (int8_t)y[i] ? (int8_t)x[i] : (int8_t)y[i]);
    for (size_t i = 0; !is_signed && i < count; i++)
        y[i] = x[i] > y[i] ? x[i] : y[i];
}

const byte_elementwise_config ISA_SYMBOL(byte_elementwise_config) = {combine, look_up_kernel,
                                                                     keep_larger};
