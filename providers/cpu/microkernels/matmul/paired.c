/* Of every eight steps, 0 and 1 are a pair, and 4 and 5. More pairs would leave the multipliers
 * waiting for loads. The second pair is subtracted, (a0 - b1)(b0 - a1), so that the extra terms of
 * positive or smooth rows cancel and the sums stay small. */
#include "cpu/microkernels/matmul/paired.h"

#include "cpu/microkernels/vector_half.h"

enum { COLUMNS = TILE_VECTORS * LANES, CYCLE = 8 };
/* A tile has this many elements of each row in turn. */
enum { RUN = LANES > 8 ? LANES : CYCLE };

/* The sum of a row's terms must be this many times its norm, both in units of the weights' size. */
enum { FEWEST_TERMS = 3 };

INLINE vec weights_at(const void *panel, linnet_type type, size_t at) {
    return type == LINNET_FLOAT32   ? vec_load((const float *)panel + at)
           : type == LINNET_FLOAT16 ? vec_load_half(LINNET_FLOAT16, (const uint16_t *)panel + at)
                                    : vec_load_half(LINNET_BFLOAT16, (const uint16_t *)panel + at);
}

static void measure_kernel(const void *panel, linnet_type type, size_t depth, float *row_sums,
                           panel_facts *facts) {
    enum { DROPPED_BITS = 9 }; /* a float's bits are close to its logarithm */
    _Static_assert(PAIRED_DEPTH <= 1 << DROPPED_BITS, "their sum fits in an int32");
    vec sizes[TILE_VECTORS] = {0}, pairs[TILE_VECTORS] = {0}, before[TILE_VECTORS] = {0};
    vec_bits logs[TILE_VECTORS] = {0};
    for (size_t k = 0; k < depth; k++, row_sums += LANES) {
        vec across = vec_load(row_sums);
        FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {
            vec b = weights_at(panel, type, k * COLUMNS + v * LANES);
            across += vec_abs(b);
            sizes[v] += vec_abs(b);
            logs[v] += (vec_bits)vec_abs(b) >> DROPPED_BITS;
            if (k % 4 == 1 && k < depth / CYCLE * CYCLE)
                pairs[v] = vec_fma(k % CYCLE == 1 ? b : -b, before[v], pairs[v]);
            before[v] = b;
        }
        vec_store(row_sums, across);
    }
    typedef int32_t vec_ints __attribute__((vector_size(sizeof(vec))));
    vec most = vec_of(0), lowest = vec_of(INFINITY);
    FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {
        vec_store(facts->pairs + v * LANES, pairs[v]);
        most = vec_max(most, sizes[v]);
        lowest = vec_min(lowest, __builtin_convertvector((vec_ints)logs[v], vec));
    }
    uint32_t least = (uint32_t)(-vec_largest(-lowest) / (float)depth) << DROPPED_BITS;
    memcpy(&facts->least, &least, sizeof least);
    facts->most = vec_largest(most) / (float)depth;
}

/* The power of two that is nearest to `x`. */
INLINE float nearest_power(float x) {
    return ((vec)((vec_bits)vec_of(x * (float)M_SQRT2) & 0x7f800000u))[0];
}

/* What each element's product with the next counts for. */
INLINE vec pair_signs(size_t at) {
    static const float signs[] = {1, 0, 0, 0, -1, 0, 0, 0, 1, 0, 0, 0, -1, 0, 0, 0};
    return vec_load(signs + at % CYCLE);
}

typedef struct {
    vec squares, terms, pairs;
} row_sums;

INLINE void measure_vector(row_sums *s, vec x, const float *sizes, vec signs) {
    typedef uint64_t vec_pairs __attribute__((vector_size(sizeof(vec))));
    s->squares = vec_fma(x, x, s->squares);
    s->terms = vec_fma(vec_abs(x), vec_load(sizes), s->terms);
    s->pairs = vec_fma(x * signs, (vec)((vec_pairs)x >> 32), s->pairs);
}

/* Gives the row's scale, or 0 if it cannot be paired. */
INLINE float measure_row(const float *a, size_t depth, const block_facts *weights, float *pairs) {
    row_sums even = {0}, odd = {0};
    size_t at = 0, cycles = depth / CYCLE * CYCLE;
    for (; at + (size_t)2 * LANES <= cycles; at += (size_t)2 * LANES) {
        measure_vector(&even, vec_load(a + at), weights->row_sizes + at, pair_signs(0));
        measure_vector(&odd, vec_load(a + at + LANES), weights->row_sizes + at + LANES,
                       pair_signs(LANES));
    }
    for (; at < depth; at += LANES)
        measure_vector(&even, vec_load_some(a + at, depth - at), weights->row_sizes + at,
                       vec_keep(pair_signs(at), cycles - min_size(at, cycles), 0));
    float squares = vec_total(even.squares + odd.squares),
          terms = vec_total(even.terms + odd.terms);
    if (!(squares > 0x1p-80f && squares < 0x1p80f &&
          terms * terms > FEWEST_TERMS * FEWEST_TERMS * squares))
        return 0;
    *pairs = vec_total(even.pairs + odd.pairs);
    /* Of a normal distribution, the deviation is 1.25 times the mean size. */
    return nearest_power(1.25f * weights->size * sqrtf((float)depth / squares));
}

INLINE size_t place_of(size_t k) {
    return k / RUN * RUN * PAIRED_ROWS + k % RUN;
}

static bool pack_row_kernel(paired_tile *tile, size_t slot, const float *a, size_t depth,
                            const block_facts *weights) {
    float pairs = 0, scale = weights ? measure_row(a, depth, weights, &pairs) : 1,
          *out = (float *)(tile + 1) + slot * RUN;
    if (scale == 0)
        return false;
    size_t at = 0;
    for (; at + LANES <= depth; at += LANES)
        vec_store(out + place_of(at), vec_load(a + at) * scale);
    if (at < depth)
        vec_store(out + place_of(at), vec_load_part(a + at, depth - at) * scale);
    tile->pairs[slot] = -pairs * scale * scale;
    tile->unscale[slot] = 1 / scale;
    return true;
}

typedef vec tile_sums[PAIRED_ROWS][TILE_VECTORS];

INLINE void load_weights(vec *weights, const float *b) {
    FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {
        weights[v] = vec_load(b + v * LANES);
        vec_pin(&weights[v]);
    }
}

INLINE void add_step(tile_sums sums, const float *a, const float *b) {
    vec weights[TILE_VECTORS];
    load_weights(weights, b);
    FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++, a += RUN)
        FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
            vec_accumulate(&sums[r][v], vec_of(*a), weights[v]);
}

#if defined(KERNELS_AVX2) && !defined(SANITIZED)

/* This takes every register, and compilers then add moves, for which the core has no time. */
// clang-format off
#define WEIGHTS(k, first, second)                                                                  \
    "vmovups " #k "*64(%[b]), %%ymm" #first "\n"                                                   \
    "vmovups " #k "*64+32(%[b]), %%ymm" #second "\n"
#define ELEMENT(k, row, to) "vbroadcastss " #row "*32+" #k "*4(%[a]), %%ymm" #to "\n"
#define STEP_ROW(k, row, left, right)                                                              \
    ELEMENT(k, row, 12)                                                                            \
    "vfmadd231ps %%ymm8, %%ymm12, %" #left "\n"                                                    \
    "vfmadd231ps %%ymm9, %%ymm12, %" #right "\n"
#define PAIR(add, b0, b1, sum)                                                                     \
    #add " %%ymm" #b1 ", %%ymm12, %%ymm14\n"                                                       \
    #add " %%ymm13, %%ymm" #b0 ", %%ymm15\n"                                                       \
    "vfmadd231ps %%ymm14, %%ymm15, %" #sum "\n"
#define PAIR_ROW(add, k0, k1, row, left, right)                                                    \
    ELEMENT(k0, row, 12) ELEMENT(k1, row, 13) PAIR(add, 8, 10, left) PAIR(add, 9, 11, right)
#define ROWS(ROW, ...)                                                                             \
    ROW(__VA_ARGS__, 0, 0, 1) ROW(__VA_ARGS__, 1, 2, 3)                                            \
    ROW(__VA_ARGS__, 2, 4, 5) ROW(__VA_ARGS__, 3, 6, 7)
#define FOUR_STEPS(add, k0, k1, k2, k3)                                                            \
    WEIGHTS(k0, 8, 9) WEIGHTS(k1, 10, 11) ROWS(PAIR_ROW, add, k0, k1)                              \
    WEIGHTS(k2, 8, 9) ROWS(STEP_ROW, k2) WEIGHTS(k3, 8, 9) ROWS(STEP_ROW, k3)
#define OPERANDS                                                                                   \
    : "+x"(s[0][0]), "+x"(s[0][1]), "+x"(s[1][0]), "+x"(s[1][1]),                                  \
      "+x"(s[2][0]), "+x"(s[2][1]), "+x"(s[3][0]), "+x"(s[3][1])                                   \
    : [a] "r"(a), [b] "r"(b)                                                                       \
    : "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "memory"
// clang-format on

INLINE void add_cycle(tile_sums s, const float *a, const float *b) {
    __asm__(FOUR_STEPS(vaddps, 0, 1, 2, 3) OPERANDS);
    __asm__(FOUR_STEPS(vsubps, 4, 5, 6, 7) OPERANDS);
}

#else

INLINE void add_pair(tile_sums sums, const float *a, const float *b, bool subtracts) {
    vec b0[TILE_VECTORS], b1[TILE_VECTORS];
    load_weights(b0, b);
    load_weights(b1, b + COLUMNS);
    FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++, a += RUN) {
        vec a0 = vec_of(a[0]), a1 = vec_of(a[1]);
        FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
            vec_accumulate(&sums[r][v], subtracts ? a0 - b1[v] : a0 + b1[v],
                           subtracts ? b0[v] - a1 : b0[v] + a1);
    }
}

INLINE void add_cycle(tile_sums sums, const float *a, const float *b) {
    FOR_UNROLLED (size_t k = 0; k < CYCLE; k += 4) {
        add_pair(sums, a + k, b + k * COLUMNS, k > 0);
        add_step(sums, a + k + 2, b + (k + 2) * COLUMNS);
        add_step(sums, a + k + 3, b + (k + 3) * COLUMNS);
    }
}

#endif

/* All addends are read before any result is written, since a row may repeat. */
INLINE void store_tile(const gemm_strip *s, tile_sums sums, const paired_tile *tile) {
    FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {
        vec bias = s->bias ? vec_load(s->bias + v * LANES) : vec_of(0);
        FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++)
            sums[r][v] = vec_fma(sums[r][v], vec_of(tile->unscale[r]), bias);
    }
    if (s->addend)
        FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++)
            FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
                sums[r][v] += vec_load(s->addend + tile->offsets[r] + v * LANES);
    if (s->clamp)
        FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++)
            FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = vec_clamp(sums[r][v], s->clamp->alpha, s->clamp->beta);
    FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++) {
        float *c = s->c + tile->offsets[r];
        FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
            vec_store(c + v * LANES, sums[r][v]);
    }
}

static void gemm_kernel(const gemm_strip *strip, const paired_tile *tile, const float *pairs) {
    const gemm_strip s = *strip;
    size_t cycles = pairs ? s.depth / CYCLE * CYCLE : 0;
    uintptr_t fetch = (uintptr_t)s.upcoming, fetch_end = fetch + s.upcoming_count * sizeof(float);
    for (size_t row = 0; row < s.rows; row += PAIRED_ROWS, tile += tile_stride(s.depth)) {
        tile_sums sums;
        FOR_UNROLLED (size_t r = 0; r < PAIRED_ROWS; r++) {
            __builtin_prefetch((s.addend ? s.addend : s.c) + tile->offsets[r]);
            FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = pairs ? tile->pairs[r] - vec_load(pairs + v * LANES) : vec_of(0);
        }
        const float *b = s.b, *a = (const float *)(tile + 1), *cycle = a;
        for (size_t k = 0; k < cycles; k += CYCLE) {
            if (fetch < fetch_end) {
                __builtin_prefetch((const void *)fetch, 0, 2);
                fetch += CACHE_LINE;
            }
            add_cycle(sums, cycle, b);
            b += (size_t)CYCLE * COLUMNS;
            cycle += place_of(k % RUN + CYCLE) - k % RUN;
        }
        for (size_t k = cycles; k < s.depth; k++, b += COLUMNS)
            add_step(sums, a + place_of(k), b);
        store_tile(&s, sums, tile);
    }
}

const paired_config ISA_SYMBOL(paired_config) = {measure_kernel, pack_row_kernel, gemm_kernel};
