/* Products of weights in blocks and rows that are rounded to bytes. Each block's sum is exact. */
#include "cpu/microkernels/quantize/block_tile.h"

/* Blocks are whole groups. Two groups' products of a nibble and a byte fit in 16 bits. */
enum { TILE_ROWS = INTEGER_TILE_ROWS, GROUP = 16, NIBBLE_RUN = 2 * GROUP };

/* The rows of a tile take turns, a group of each, and so do their summaries. */
INLINE size_t tile_height(size_t rows_left) {
    return rows_left >= TILE_ROWS ? TILE_ROWS : min_size(rows_left, 2);
}

/* NaN and infinity make the sum NaN, and so reach the result. */
INLINE block_summary round_block(int8_t *y, size_t group_step, const float *x, size_t depth,
                                 size_t count) {
    vec largest = vec_of(0), sum = vec_of(0);
    for (size_t k = 0; k < depth; k += LANES)
        largest = vec_max(vec_abs(load_within(x, k, count)), largest);
    float size = vec_largest(largest), factor = size > 0x1p-120f ? INT8_MAX / size : 0;
    for (size_t k = 0; k < depth; k += GROUP, y += group_step)
        FOR_UNROLLED (size_t i = 0; i < GROUP; i += LANES) {
            vec shifted = load_within(x, k + i, count) * factor + ROUNDING_SHIFT;
            store_bytes(y + i, (ivec)shifted);
            sum += shifted - ROUNDING_SHIFT;
        }
    return (block_summary){vec_total(sum), size / INT8_MAX};
}

/* In place. A group has its even bytes first, as the halves of a word of weights are taken. */
static void widen_groups(void *tile, size_t count) {
    typedef int16_t pairs __attribute__((vector_size(GROUP)));
    typedef uint16_t unsigned_pairs __attribute__((vector_size(GROUP)));
    for (size_t at = count; at; at -= GROUP) {
        pairs bytes;
        memcpy(&bytes, (char *)tile + at - GROUP, GROUP);
        const pairs words[] = {(pairs)((unsigned_pairs)bytes << 8) >> 8, bytes >> 8};
        memcpy((int16_t *)tile + at - GROUP, words, sizeof words);
    }
}

static void round_tile(block_layout l, int8_t *y, block_summary *summaries, const float *x,
                       size_t count, size_t height) {
    for (size_t r = 0; r < height; r++, x += count)
        for (size_t i = 0, at = 0; i < l.blocks; i++, at += l.depth) {
            int8_t *out = y + at * height + r * GROUP;
            size_t first = min_size(at, count);
            summaries[i * height + r] =
                at + l.depth <= count
                    ? round_block(out, height * GROUP, x + at, l.depth, SIZE_MAX)
                    : round_block(out, height * GROUP, x + first, l.depth, count - first);
        }
    if (rounded_size(&l) > 1)
        widen_groups(y, height * l.blocks * l.depth);
}

void ISA_SYMBOL(round_rows)(const block_layout *l, void *y, block_summary *summaries,
                            const float *x, size_t count, size_t rows) {
    for (size_t row = 0; row < rows; row += tile_height(rows - row))
        round_tile(*l, (int8_t *)y + row * l->blocks * l->depth * rounded_size(l),
                   summaries + row * l->blocks, x + row * count, count, tile_height(rows - row));
}

typedef ivec tile[TILE_ROWS][PANEL_VECTORS];

/* How a tile multiplies, as constants. */
typedef struct {
    integer_method method;
    size_t bits, depth; /* of a block; 0 for any */
    bool uses_matrices;
    size_t rows;
} tiling;

/* NEON multiplies signed by signed bytes, so it takes 8-bit weights less this. */
INLINE uint32_t weight_offset(tiling how) {
    return THIS_ISA == ISA_NEON && how.method == MULTIPLY_BYTES_DOT && how.bits == 8 ? 0x80 : 0;
}

/* The weights that meet the group's `step`th word of A. */
INLINE ivec weights_at(tiling how, const uint32_t *words, size_t step) {
    if (how.bits == 4 && how.method == MULTIPLY_WORDS)
        return ivec_load(words + step % 4 / 2 * PANEL) >> (step % 2 * 4 + step / 4 * 8) &
               0x000f000f;
    if (how.bits == 4)
        return ivec_load(words + step / 2 * PANEL) >> step % 2 * 4 & 0x0f0f0f0f;
    word_vec bytes = (word_vec)ivec_load(words + step % 4 * PANEL);
    if (how.method == MULTIPLY_WORDS)
        return (ivec)(step < 4 ? bytes & 0xff : bytes >> 8);
    return (ivec)bytes ^ weight_offset(how) * 0x01010101;
}

/* AMD's cores deal instructions to two queues in turn, and each has one multiplier. */
INLINE void add_step(ivec *sums, integer_method method, const ivec *weights, ivec x,
                     bool is_first) {
    ivec products[PANEL_VECTORS];
    if (method != MULTIPLY_BYTES_DOT)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            products[v] = method == MULTIPLY_WORDS ? multiply_words(weights[v], x)
                                                   : multiply_bytes(weights[v], x);
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        if (method == MULTIPLY_BYTES_DOT)
            add_small_dots(&sums[v], weights[v], x);
        else if (is_first)
            sums[v] = products[v];
        else if (method == MULTIPLY_WORDS)
            add_lanes(&sums[v], products[v]);
        else
            add_words(&sums[v], products[v]);
    }
}

INLINE size_t element_size(tiling how) {
    return how.method == MULTIPLY_WORDS ? 2 : 1;
}

INLINE void add_group(tile t, tiling how, const uint32_t *words, const char *a, bool is_first) {
    const size_t stride = GROUP * element_size(how);
    FOR_UNROLLED (size_t step = 0; step < GROUP / 4 * element_size(how);
                  step += 1 + how.uses_matrices) {
        ivec weights[2][PANEL_VECTORS];
        __asm__ volatile("" : "+r"(words)); /* loading a word again is cheaper than spilling it */
        FOR_UNROLLED (size_t i = 0; i <= how.uses_matrices; i++)
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
                weights[i][v] = weights_at(how, words + v * LANES, step + i);
        FOR_UNROLLED (size_t r = 0; r < how.rows; r += 1 + how.uses_matrices) {
            const uint8_t *x = (const uint8_t *)a + r * stride + 4 * step;
            if (how.uses_matrices)
                add_matrix_products(t + r, x, x + stride, weights, true);
            else
                add_step(t[r], how.method, weights[0], load_step(x), is_first && !step);
        }
    }
}

INLINE void add_run(vec totals[][PANEL_VECTORS], tile t, tiling how, const block_layout *l,
                    place at, bool is_first) {
    vec scales[PANEL_VECTORS], zero_points[PANEL_VECTORS];
    if (how.uses_matrices)
        FOR_UNROLLED (size_t r = 0; r < how.rows; r += 2)
            matrices_to_rows(t + r);
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        scales[v] = scales_at(l, at.head, v);
        zero_points[v] =
            is_first ? (float)weight_offset(how) - zero_points_at(l, at.head, v) : vec_of(0);
    }
    FOR_UNROLLED (size_t r = 0; r < how.rows; r++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
            ivec whole = how.method == MULTIPLY_BYTES ? widen_sums(t[r][v], &ones.all) : t[r][v];
            totals[r][v] =
                vec_fma(vec_fma(zero_points[v], vec_of(at.summary[r].sum), to_floats(whole)),
                        scales[v] * at.summary[r].scale, totals[r][v]);
        }
}

INLINE void add_block(vec totals[][PANEL_VECTORS], tiling how, const block_layout *l, place at) {
    const size_t words = GROUP * how.bits / 32 * PANEL,
                 bytes = how.rows * GROUP * element_size(how);
    tile t;
    if (how.method == MULTIPLY_BYTES) {
        for (size_t k = 0; k < l->depth;
             k += NIBBLE_RUN, at.words += 2 * words, at.a += 2 * bytes) {
            add_group(t, how, at.words, at.a, true);
            if (k + GROUP < l->depth)
                add_group(t, how, at.words + words, at.a + bytes, false);
            add_run(totals, t, how, l, at, !k);
        }
        return;
    }
    FOR_UNROLLED (size_t r = 0; r < how.rows; r++)
        t[r][0] = t[r][1] = ivec_of(0);
    for (size_t k = 0; k < l->depth; k += GROUP, at.words += words, at.a += bytes)
        add_group(t, how, at.words, at.a, false);
    add_run(totals, t, how, l, at, true);
}

INLINE void multiply_tile(const block_strip *s, size_t first_row, tiling how) {
    block_layout l = *s->layout;
    l.bits = how.bits;
    l.depth = how.depth ? how.depth : l.depth;
    place at = first_block(s, first_row, element_size(how));
    vec room[TILE_ROWS][PANEL_VECTORS], (*totals)[PANEL_VECTORS] = room;
    FOR_UNROLLED (size_t r = 0; r < how.rows; r++)
        totals[r][0] = totals[r][1] = vec_of(0);
    for (size_t i = 0; i < l.blocks;
         i++, next_block(&at, &l, element_size(how), how.rows, !first_row)) {
        /* With 16 registers they have to stay in memory, and the compiler would store each twice.
         */
        if (how.rows == TILE_ROWS && TILE_VECTORS == 2)
            __asm__ volatile("" : "+r"(totals) : : "memory");
        add_block(totals, how, &l, at);
    }
    store_block_tile(s, totals, first_row, how.rows);
}

INLINE void multiply_tiles(const block_strip *s, tiling how) {
    size_t row = 0;
    for (how.rows = TILE_ROWS; row + how.rows <= s->rows; row += how.rows)
        multiply_tile(s, row, how);
    for (how.rows = 2; row + how.rows <= s->rows; row += how.rows)
        multiply_tile(s, row, how);
    if (row < s->rows)
        multiply_tile(s, row, (tiling){how.method, how.bits, how.depth, .rows = 1});
}

INLINE void multiply_by_dots(const block_strip *s, size_t bits) {
    if (HAS_MATRICES && s->layout->uses_matrices)
        multiply_tiles(s, (tiling){MULTIPLY_BYTES_DOT, bits, .uses_matrices = HAS_MATRICES});
    else
        multiply_tiles(s, (tiling){MULTIPLY_BYTES_DOT, bits});
}

void ISA_SYMBOL(multiply_rounded)(const block_strip *s) {
    const block_layout *l = s->layout;
    bool uses_dots = THIS_ISA != ISA_PORTABLE && l->uses_dots;
    if (DOT_BITS >= 4 && uses_dots && l->bits == 4)
        multiply_by_dots(s, 4);
    else if (DOT_BITS >= 8 && uses_dots)
        multiply_by_dots(s, 8);
    else if (DOT_BITS < 4 && l->bits == 4)
        multiply_tiles(s, (tiling){MULTIPLY_WORDS, 4});
    else if (DOT_BITS < 8 || l->bits == 8)
        multiply_tiles(s, (tiling){MULTIPLY_WORDS, 8});
    else if (THIS_ISA == ISA_AVX2 && l->depth == NIBBLE_RUN) // NOLINT(misc-redundant-expression)
        multiply_tiles(s, (tiling){MULTIPLY_BYTES, 4, NIBBLE_RUN});
    else
        multiply_tiles(s, (tiling){MULTIPLY_BYTES, 4});
}
