/* Products with weights that are quantised in blocks. A few rows are multiplied by the weights as
 * they lie. For many, the blocks are expanded for the float kernel. */
#include "cpu/microkernels/quantize/integer_vector.h"
#include "ops/built.h"

enum { BLOCK_TILE_ROWS = 4, RUN_DEPTH = 32 };

/* Each half of a word is cut into fields by masks alone, so a field comes out as its value times a
 * power of two. These undo that, for each place in a word. */
static const float field_factors[2][8 + 16] = {
#define FOUR_BITS 1, 0x1p-8f, 1, 0x1p-8f, 0x1p-4f, 0x1p-12f, 0x1p-4f, 0x1p-12f
#define EIGHT_BITS 1, 0x1p-8f, 1, 0x1p-8f, 1, 0x1p-8f, 1, 0x1p-8f
    {FOUR_BITS, FOUR_BITS, FOUR_BITS}, {EIGHT_BITS, EIGHT_BITS, EIGHT_BITS}};

INLINE vec field_at(ivec word, size_t bits, size_t k) {
    uint32_t mask = ((1u << bits) - 1) << (k % 2 * 8 + k / 4 * 4);
    return to_floats((k & 2 ? word >> 16 : word) & mask);
}

INLINE bool has_levels(const block_layout *l) {
    return IS_BUILT(MatMulBnb4) && l->levels;
}

/* The level that weight `k` of each word stands for. */
INLINE vec level_at(const float *levels, ivec word, size_t k) {
    ivec codes = word >> (k % 4 * 8 + k / 4 * 4);
#if defined(KERNELS_AVX512)
    return _mm512_permutexvar_ps((__m512i)codes, vec_load(levels));
#elif defined(KERNELS_AVX2)
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(vec_load(levels), (__m256i)codes),
                            _mm256_permutevar8x32_ps(vec_load(levels + 8), (__m256i)codes),
                            (vec)(codes << 28));
#elif defined(KERNELS_NEON)
    return (vec)vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)levels),
                           (uint8x16_t)((codes & 15) * 0x04040404 + 0x03020100));
#else
    vec found = {0};
    FOR_UNROLLED (size_t i = 0; i < LANES; i++)
        found[i] = levels[codes[i] & 15];
    return found;
#endif
}

INLINE vec load_within(const float *x, size_t at, size_t count) {
    return at < count ? vec_load_some(x + at, count - at) : vec_of(0);
}

/* NaN and infinity make the sum NaN, and so reach the result. */
static block_summary round_block(int8_t *y, const float *x, range block, size_t count) {
    vec largest = vec_of(0), sum = vec_of(0);
    for (size_t k = block.begin; k < block.end; k += LANES)
        largest = vec_max(vec_abs(load_within(x, k, count)), largest);
    float size = vec_largest(largest), factor = size > 0x1p-120f ? INT8_MAX / size : 0;
    for (size_t k = block.begin; k < block.end; k += LANES) {
        vec shifted = load_within(x, k, count) * factor + ROUNDING_SHIFT;
        store_bytes(y + k, (ivec)shifted);
        sum += shifted - ROUNDING_SHIFT;
    }
    return (block_summary){vec_total(sum), size / INT8_MAX};
}

static block_summary scale_block(float *y, const float *x, range block, size_t count,
                                 const block_layout *l) {
    vec sum = vec_of(0);
    for (size_t k = block.begin; k < block.end; k += LANES) {
        vec v = load_within(x, k, count);
        vec_store(y + k, has_levels(l) ? v : v * vec_load(field_factors[l->bits / 8] + k % 8));
        sum += v;
    }
    return (block_summary){vec_total(sum), 1};
}

static void prepare_row_kernel(const block_layout *l, bool rounded, void *y,
                               block_summary *summaries, const float *x, size_t count) {
    for (size_t i = 0; i < l->blocks; i++) {
        range block = {i * l->depth, (i + 1) * l->depth};
        summaries[i] =
            rounded ? round_block(y, x, block, count) : scale_block(y, x, block, count, l);
    }
}

typedef vec float_tile[BLOCK_TILE_ROWS][PANEL_VECTORS];

/* One block, and the first of some rows at that block. */
typedef struct {
    const uint32_t *head, *words;
    const void *a;
    const block_summary *summary;
} place;

INLINE vec zero_points_at(const block_layout *l, const uint32_t *head, size_t v) {
    return l->has_zero_points ? vec_load(head + PANEL + v * LANES) : vec_of(l->zero_point);
}

/* With fewer rows, each has several sums, so that no multiply waits for the one before. */
INLINE void add_float_block(float_tile totals, const block_layout *l, place at, size_t bits,
                            bool looks_up, size_t rows) {
    size_t per_word = 32 / bits, ways = BLOCK_TILE_ROWS / rows, stride = l->blocks * l->depth;
    float_tile t;
    FOR_UNROLLED (size_t i = 0; i < BLOCK_TILE_ROWS; i++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            t[i][v] = vec_of(0);
    for (const float *a = at.a, *end = a + l->depth; a < end; a += per_word, at.words += PANEL) {
        FOR_UNROLLED (size_t k = 0; k < per_word; k++) {
            vec quantized[PANEL_VECTORS];
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
                ivec word = ivec_load(at.words + v * LANES);
                quantized[v] = looks_up ? level_at(l->levels, word, k) : field_at(word, bits, k);
            }
            FOR_UNROLLED (size_t r = 0; r < rows; r++)
                FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
                    vec_accumulate(&t[r * ways + k % ways][v], vec_of(a[r * stride + k]),
                                   quantized[v]);
        }
    }
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        FOR_UNROLLED (size_t r = 0; r < rows; r++) {
            vec sum = t[r * ways][v];
            FOR_UNROLLED (size_t i = 1; i < ways; i++)
                sum += t[r * ways + i][v];
            sum =
                vec_fma(-zero_points_at(l, at.head, v), vec_of(at.summary[r * l->blocks].sum), sum);
            totals[r][v] = vec_fma(sum, vec_load(at.head + v * LANES), totals[r][v]);
        }
    }
}

/* Four bytes of each row times a nibble from each byte of the words. */
INLINE void add_nibbles(ivec t[][PANEL_VECTORS], const uint32_t *words, size_t shift,
                        const int8_t *a, size_t stride, size_t rows, bool first) {
    ivec quantized[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        quantized[v] = ivec_load(words + v * LANES) >> shift & 0x0f0f0f0f;
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        ivec x = ivec_broadcast(a + r * stride);
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
            if (first)
                t[r][v] = multiply_bytes(quantized[v], x);
            else
                add_words(&t[r][v], multiply_bytes(quantized[v], x));
        }
    }
}

/* 16 products of a nibble and a byte fit in 16 bits. 8-bit weights take a run for each nibble. */
INLINE void add_rounded_block(float_tile totals, const block_layout *l, place at, size_t bits,
                              size_t rows) {
    size_t stride = l->blocks * l->depth, planes = bits / 4;
    for (size_t run = 0; run < divide_up(l->depth, RUN_DEPTH) * planes; run++) {
        size_t first = run / planes * RUN_DEPTH, plane = run % planes;
        ivec t[BLOCK_TILE_ROWS][PANEL_VECTORS];
        FOR_UNROLLED (size_t k = 0; k < RUN_DEPTH; k += 4)
            if (k < RUN_DEPTH / 2 || first + RUN_DEPTH <= l->depth)
                add_nibbles(t, at.words + (first * bits / 32 + k * bits / 32) * PANEL,
                            bits == 4 ? k & 4 : 4 * plane, (const int8_t *)at.a + first + k, stride,
                            rows, k == 0);
        ivec factors = ivec_of(0x10001u << 4 * plane);
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
            vec zero_points = run ? vec_of(0) : -zero_points_at(l, at.head, v);
            FOR_UNROLLED (size_t r = 0; r < rows; r++) {
                const block_summary *own = at.summary + r * l->blocks;
                vec sum = vec_fma(zero_points, vec_of(own->sum),
                                  to_floats(multiply_words(t[r][v], factors)));
                totals[r][v] =
                    vec_fma(sum, vec_load(at.head + v * LANES) * own->scale, totals[r][v]);
            }
        }
    }
}

static void store_tile(const block_strip *s, float_tile totals, size_t first_row, size_t rows) {
    for (size_t column = 0; column < s->columns; column += LANES) {
        size_t count = s->columns - column, at = first_row * s->stride + column;
        vec bias = s->bias ? vec_load_some(s->bias + column, count) : vec_of(0);
        for (size_t r = 0; r < rows; r++, at += s->stride) {
            vec y = totals[r][column / LANES] + bias;
            vec_store_some(s->y + at, s->residual ? y + vec_load_some(s->residual + at, count) : y,
                           count);
        }
    }
}

typedef enum { WITH_FLOATS, WITH_BYTES, WITH_LEVELS } tile_method;

INLINE void multiply_tile(const block_strip *s, size_t first_row, tile_method method, size_t bits,
                          size_t rows) {
    enum { FETCH_DISTANCE = 2048 };
    const block_layout l = *s->layout;
    bool rounded = method == WITH_BYTES;
    size_t block_bytes = l.depth * (rounded ? 1 : sizeof(float)), size = block_rows(&l) * PANEL;
    place at = {s->panel, NULL, (const char *)s->a + first_row * l.blocks * block_bytes,
                s->summaries + first_row * l.blocks};
    float_tile totals = {0};
    for (size_t i = 0; i < l.blocks; i++, at.head += size, at.summary++) {
        for (size_t line = 0; !first_row && line < size * sizeof(uint32_t); line += CACHE_LINE)
            __builtin_prefetch((const void *)((uintptr_t)at.head + FETCH_DISTANCE + line));
        at.words = at.head + (size_t)(1 + l.has_zero_points) * PANEL;
        if (rounded)
            add_rounded_block(totals, &l, at, bits, rows);
        else
            add_float_block(totals, &l, at, bits, method == WITH_LEVELS, rows);
        at.a = (const char *)at.a + block_bytes;
    }
    store_tile(s, totals, first_row, rows);
}

INLINE void multiply_tiles(const block_strip *s, tile_method method, size_t bits) {
    size_t row = 0;
    for (; row + BLOCK_TILE_ROWS <= s->rows; row += BLOCK_TILE_ROWS)
        multiply_tile(s, row, method, bits, BLOCK_TILE_ROWS);
    for (; row < s->rows; row++)
        multiply_tile(s, row, method, bits, 1);
}

static void multiply_blocks_kernel(const block_strip *s) {
    if (has_levels(s->layout))
        multiply_tiles(s, WITH_LEVELS, 4);
    else if (s->rounded && s->layout->bits == 4)
        multiply_tiles(s, WITH_BYTES, 4);
    else if (s->rounded)
        multiply_tiles(s, WITH_BYTES, 8);
    else if (s->layout->bits == 4)
        multiply_tiles(s, WITH_FLOATS, 4);
    else
        multiply_tiles(s, WITH_FLOATS, 8);
}

INLINE void expand_block(const block_layout *l, float *y, size_t width, const uint32_t *head,
                         size_t bits, bool looks_up) {
    const float *levels = l->levels;
    for (size_t v = 0; v * LANES < width; v++) {
        vec scale = vec_load(head + v * LANES), zero_point = -zero_points_at(l, head, v);
        const uint32_t *words = head + (size_t)(1 + l->has_zero_points) * PANEL + v * LANES;
        float *out = y + v * LANES;
        for (size_t i = 0, count = l->depth * bits / 32; i < count; i++) {
            ivec word = ivec_load(words + i * PANEL);
            FOR_UNROLLED (size_t k = 0; k < 32 / bits; k++, out += width)
                vec_store(out, scale * (looks_up ? level_at(levels, word, k)
                                                 : vec_fma(field_at(word, bits, k),
                                                           vec_of(field_factors[bits / 8][k]),
                                                           zero_point)));
        }
    }
}

static void expand_blocks_kernel(const block_layout *l, float *y, size_t width,
                                 const uint32_t *first, size_t blocks) {
    for (size_t i = 0; i < blocks; i++, y += l->depth * width, first += block_rows(l) * PANEL) {
        if (has_levels(l))
            expand_block(l, y, width, first, 4, true);
        else if (l->bits == 4)
            expand_block(l, y, width, first, 4, false);
        else
            expand_block(l, y, width, first, 8, false);
    }
}

const block_gemm_config ISA_SYMBOL(block_gemm_config) = {
    BLOCK_TILE_ROWS, PANEL, prepare_row_kernel, multiply_blocks_kernel, expand_blocks_kernel};
