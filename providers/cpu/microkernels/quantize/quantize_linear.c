/* Loops over codes, and the table of all integer kernels. They round as the plain kernels do. */
#include "cpu/microkernels/quantize/integer_vector.h"

INLINE bool is_byte(linnet_type type) {
    return type == LINNET_UINT8 || type == LINNET_INT8;
}

INLINE void quantize_as(char *y, size_t size, const code_range *to, float scale, const float *x,
                        size_t count) {
    const rounder r = rounder_for(to);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store_codes(y + i * size, to_codes(vec_load(x + i) / scale, &r), size, LANES);
    if (i < count)
        store_codes(y + i * size, to_codes(vec_load_some(x + i, count - i) / scale, &r), size,
                    count - i);
}

static void quantize(void *y, const code_range *to, float scale, const float *x, size_t count) {
    if (is_byte(to->type))
        quantize_as(y, 1, to, scale, x, count);
    else
        quantize_as(y, 2, to, scale, x, count);
}

INLINE void dequantize_as(float *y, const code_operand *x, size_t size, size_t count) {
    const reader r = reader_for(x->type, x->q);
    const char *codes = x->data;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(y + i, read_codes(&r, codes + i * size, size, LANES));
    if (i < count)
        vec_store_some(y + i, read_codes(&r, codes + i * size, size, count - i), count - i);
}

static void dequantize(float *y, const code_operand *x, size_t count) {
    if (is_byte(x->type))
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

typedef struct {
    reader readers[2];
    const uint8_t *codes[2];
    size_t steps[2];
    rounder to;
    float scale;
    bool multiplies;
} combination;

INLINE void combine_at(const combination *c, uint8_t *y, size_t at, size_t count) {
    vec a = read_codes(&c->readers[0], c->codes[0] + at * c->steps[0], 1, count),
        b = read_codes(&c->readers[1], c->codes[1] + at * c->steps[1], 1, count);
    store_codes(y + at, to_codes((c->multiplies ? a * b : a + b) / c->scale, &c->to), 1, count);
}

static void combine(binary_kind kind, uint8_t *y, const code_range *to, float scale,
                    const code_operand operands[2], size_t count) {
    uint8_t repeated[2][LANES];
    combination c = {.to = rounder_for(to), .scale = scale, .multiplies = kind == BINARY_MULTIPLY};
    FOR_UNROLLED (size_t i = 0; i < 2; i++) {
        memset(repeated[i], *(const uint8_t *)operands[i].data, LANES);
        c.readers[i] = reader_for(operands[i].type, operands[i].q);
        c.steps[i] = operands[i].step;
        c.codes[i] = c.steps[i] ? operands[i].data : repeated[i];
    }
    if (kind == BINARY_SUBTRACT)
        c.readers[1].scale = -c.readers[1].scale;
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

const integer_set WITH_SUFFIX(integer_kernels) = {
    .panel_width = PANEL,
    .multiply = multiply_integers,
    .correct = correct_kernel,
    .guess_time = guess_time_kernel,
    .pack_panel = pack_panel_kernel,
    .prepare_codes = prepare_codes_kernel,
    .finish = finish_kernel,
    .limit_runs = limit_runs_kernel,
    .plan_runs = plan_runs_kernel,
    .multiply_runs = multiply_runs_kernel,
    .pack_filters = pack_filters_kernel,
    .transform_filters = transform_filters_kernel,
    .transform_codes = transform_codes_kernel,
    .transform_sums = transform_sums_kernel,
    .sum_windows = sum_windows_kernel,
    .prepare_row = prepare_row_kernel,
    .multiply_blocks = multiply_blocks_kernel,
    .expand_blocks = expand_blocks_kernel,
    .quantize = quantize,
    .dequantize = dequantize,
    .extend_limits = extend_limits,
    .combine = combine,
    .look_up = look_up_kernel,
    .keep_larger = keep_larger,
};
