/* Products with weights that are quantised in blocks. A few rows are multiplied by the weights as
 * they lie. For many, the blocks are expanded for the float kernel. */
#include "cpu/microkernels/quantize/block_tile.h"
#include "ops/built.h"

enum { BLOCK_TILE_ROWS = 4, WHOLE_TILES = 12 };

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

static void prepare_rows_kernel(const block_layout *l, bool rounded, void *y,
                                block_summary *summaries, const float *x, size_t count,
                                size_t rows) {
    if (rounded)
        ISA_SYMBOL(round_rows)(l, y, summaries, x, count, rows);
    for (size_t row = 0; !rounded && row < rows; row++)
        for (size_t i = 0; i < l->blocks; i++)
            *summaries++ = scale_block((float *)y + row * l->blocks * l->depth, x + row * count,
                                       (range){i * l->depth, (i + 1) * l->depth}, count, l);
}

typedef vec float_tile[BLOCK_TILE_ROWS][PANEL_VECTORS];

/* With fewer rows, each has several sums, so that no multiply waits for the one before. */
INLINE void add_float_block(float_tile totals, const block_layout *l, place at, size_t bits,
                            bool looks_up, size_t rows) {
    size_t per_word = 32 / bits, ways = BLOCK_TILE_ROWS / rows, stride = l->blocks * l->depth;
    float_tile t;
    FOR_UNROLLED (size_t i = 0; i < BLOCK_TILE_ROWS; i++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            t[i][v] = vec_of(0);
    for (const float *a = (const float *)at.a, *end = a + l->depth; a < end;
         a += per_word, at.words += PANEL) {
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
            totals[r][v] = vec_fma(sum, scales_at(l, at.head, v), totals[r][v]);
        }
    }
}

INLINE void multiply_tile(const block_strip *s, size_t first_row, bool looks_up, size_t bits,
                          size_t rows) {
    const block_layout l = *s->layout;
    place at = first_block(s, first_row, sizeof(float));
    float_tile totals = {0};
    for (size_t i = 0; i < l.blocks; i++, next_block(&at, &l, sizeof(float), 1, !first_row))
        add_float_block(totals, &l, at, bits, looks_up, rows);
    store_block_tile(s, totals, first_row, rows);
}

INLINE void multiply_tiles(const block_strip *s, bool looks_up, size_t bits) {
    size_t row = 0;
    for (; row + BLOCK_TILE_ROWS <= s->rows; row += BLOCK_TILE_ROWS)
        multiply_tile(s, row, looks_up, bits, BLOCK_TILE_ROWS);
    for (; row < s->rows; row++)
        multiply_tile(s, row, looks_up, bits, 1);
}

static void multiply_blocks_kernel(const block_strip *s) {
    if (has_levels(s->layout))
        multiply_tiles(s, true, 4);
    else if (s->rounded)
        ISA_SYMBOL(multiply_rounded)(s);
    else if (s->layout->bits == 4)
        multiply_tiles(s, false, 4);
    else
        multiply_tiles(s, false, 8);
}

INLINE void expand_block(const block_layout *l, float *y, size_t width, const uint32_t *head,
                         size_t bits, bool looks_up) {
    const float *levels = l->levels;
    for (size_t v = 0; v * LANES < width; v++) {
        vec scale = scales_at(l, head, v), zero_point = -zero_points_at(l, head, v);
        const uint32_t *words = head + head_words(l, PANEL) + v * LANES;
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
    for (size_t i = 0; i < blocks; i++, y += l->depth * width, first += block_words(l, PANEL)) {
        if (has_levels(l))
            expand_block(l, y, width, first, 4, true);
        else if (l->bits == 4)
            expand_block(l, y, width, first, 4, false);
        else
            expand_block(l, y, width, first, 8, false);
    }
}

const block_gemm_config ISA_SYMBOL(block_gemm_config) = {
    WHOLE_TILES,          PANEL,   prepare_rows_kernel, multiply_blocks_kernel,
    expand_blocks_kernel, DOT_BITS};
