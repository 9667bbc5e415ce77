/* The product of integers. */
#include "cpu/kernels/integer_vector.h"

/* Weights of this many steps stay in the first cache while all rows pass over them. */
enum { BLOCK_STEPS = 16384 / sizeof(ivec) / PANEL_VECTORS };

typedef ivec tile[TILE_ROWS][PANEL_VECTORS];

/* Some rows of A against some steps. */
typedef struct {
    const uint8_t *a;
    size_t a_stride, steps;
    const uint32_t *b;
    int32_t *sums;
    uintptr_t fetch;
    bool is_fresh;
    size_t fetch_step; /* for each step */
} pass;

typedef enum {
    STEP_WORDS,
    STEP_PAIRS,
    STEP_BYTES,
    STEP_QUADS,
    STEP_OPEN_RUN,
    STEP_IN_RUN
} step_kind;

#define ONES_4 0x10001, 0x10001, 0x10001, 0x10001
static const union {
    uint32_t lanes[16];
    ivec all;
} ones = {{ONES_4, ONES_4, ONES_4, ONES_4}};

INLINE void add_product(ivec *sum, step_kind kind, ivec x, ivec weights) {
    if (kind == STEP_WORDS)
        add_lanes(sum, multiply_words(x, weights));
    else if (kind == STEP_PAIRS)
        add_pairs(sum, x, weights);
    else if (kind == STEP_BYTES)
        add_lanes(sum, widen_sums(multiply_bytes(x, weights), &ones.all));
    else if (kind == STEP_QUADS)
        add_quads(sum, x, weights);
    else if (kind == STEP_OPEN_RUN)
        *sum = multiply_bytes(x, weights);
    else
        add_words(sum, multiply_bytes(x, weights));
}

/* A tile may take a product that is off by a multiple of the weights alone, and gather that
 * multiple in `lost` once for all its rows. */
INLINE void add_to_tile(ivec *sum, ivec *lost, step_kind kind, ivec x, ivec weights) {
#ifdef QUAD_FLIP
    if (kind == STEP_QUADS) {
        add_signed_quads(sum, x ^ QUAD_FLIP, weights);
        if (lost)
            add_signed_quads(lost, ivec_of(QUAD_FLIP), weights);
        return;
    }
#endif
    (void)lost;
    add_product(sum, kind, x, weights);
}

INLINE void take_step(tile t, ivec *lost, step_kind kind, const uint8_t *const *a, size_t at,
                      const uint32_t *b, size_t rows) {
    ivec weights[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        weights[v] = ivec_load(b + v * LANES);
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        ivec x = ivec_broadcast(a[r] + at);
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            add_to_tile(&t[r][v], r ? NULL : &lost[v], kind, x, weights[v]);
    }
}

/* Whole runs of `run` steps. In runs of more than one, 16-bit sums take half of the registers. */
INLINE void multiply_tile(pass *p, step_kind kind, size_t run, size_t rows) {
    tile t, partial;
    ivec lost[PANEL_VECTORS] = {0};
    const uint8_t *a[TILE_ROWS];
    const uint32_t *b = p->b;
    uintptr_t fetch = p->fetch;
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        a[r] = p->a + r * p->a_stride;
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            t[r][v] = p->is_fresh ? ivec_of(0) : ivec_load(p->sums + r * PANEL + v * LANES);
    }
    for (size_t at = 0, end = 4 * p->steps, leap = run * p->fetch_step; at < end;
         at += 4 * run, b += run * PANEL, fetch += leap) {
        __builtin_prefetch((const void *)fetch, 0, 2);
        FOR_UNROLLED (size_t i = 0; i < run; i++)
            take_step(run > 1 ? partial : t, lost, i ? STEP_IN_RUN : kind, a, at + 4 * i,
                      b + i * PANEL, rows);
        if (run == 1)
            continue;
        FOR_UNROLLED (size_t r = 0; r < rows; r++)
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
                add_lanes(&t[r][v], widen_sums(partial[r][v], &ones.all));
    }
    int32_t *sums = p->sums;
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            ivec_store(sums + r * PANEL + v * LANES, t[r][v] - lost[v]);
    p->fetch = fetch;
    p->a += rows * p->a_stride;
    p->sums += rows * PANEL;
}

INLINE void multiply_rows(pass p, size_t rows, step_kind kind, size_t run) {
    size_t tallest = run > 1 ? TILE_ROWS / 2 : TILE_ROWS;
    p.fetch_step =
        min_size(divide_up(sizeof(ivec) * PANEL_VECTORS * tallest, rows), CACHE_LINE / run);
    for (; rows >= tallest; rows -= tallest)
        multiply_tile(&p, kind, run, tallest);
    for (; run == 1 && rows >= 4; rows -= 4)
        multiply_tile(&p, kind, run, 4);
    for (; run == 1 && rows >= 2; rows -= 2)
        multiply_tile(&p, kind, run, 2);
    for (; rows; rows--)
        multiply_tile(&p, kind, run, 1);
}

static void multiply_pass(const integer_strip *s, const pass *p, size_t run) {
    if (s->method == MULTIPLY_WORDS)
        multiply_rows(*p, s->rows, STEP_WORDS, 1);
    else if (s->method == MULTIPLY_PAIRS)
        multiply_rows(*p, s->rows, STEP_PAIRS, 1);
    else if (s->method == MULTIPLY_QUADS)
        multiply_rows(*p, s->rows, STEP_QUADS, 1);
    else if (run == 1)
        multiply_rows(*p, s->rows, STEP_BYTES, 1);
    else if (run == 2)
        multiply_rows(*p, s->rows, STEP_OPEN_RUN, 2);
    else if (run == 4)
        multiply_rows(*p, s->rows, STEP_OPEN_RUN, 4);
    else
        multiply_rows(*p, s->rows, STEP_OPEN_RUN, LONGEST_RUN);
}

void multiply_integers(const integer_strip *s) {
    for (size_t first = 0, steps; first < s->steps; first += steps) {
        /* A part of a safe run is safe, so the last steps go in shorter ones. */
        size_t left = s->steps - first, run = s->panel->run;
        while (run > left)
            run /= 2;
        steps = min_size(BLOCK_STEPS, left & ~(run - 1));
        const uint32_t *b = s->panel->steps + first * PANEL;
        multiply_pass(
            s,
            &(pass){s->a + 4 * first, s->a_stride, steps, b, s->sums,
                    (uintptr_t)(left - steps >= LONGEST_RUN ? b + steps * PANEL : s->upcoming),
                    s->is_fresh && !first},
            run);
    }
}

INLINE void correct_as(step_kind kind, const integer_panel *panel, const uint32_t *a, size_t rows,
                       int32_t *sums) {
    for (const correction *c = panel->corrections, *end = c + panel->correction_count; c < end;
         c++) {
        const uint32_t *x = a + c->place / WIDEST_PANEL * rows;
        int32_t *y = sums + c->place % WIDEST_PANEL * rows;
        ivec weights = ivec_of(c->weights);
#pragma GCC unroll 4
        for (size_t r = 0; r < rows; r += LANES) {
            ivec sum = ivec_load(y + r);
            add_product(&sum, kind, ivec_load(x + r), weights);
            ivec_store(y + r, sum);
        }
    }
}

void correct_kernel(integer_method method, const integer_panel *panel, const uint32_t *a,
                    size_t rows, int32_t *sums) {
    if (method == MULTIPLY_QUADS)
        correct_as(STEP_QUADS, panel, a, rows, sums);
    else
        correct_as(STEP_BYTES, panel, a, rows, sums);
}

void prepare_codes_kernel(void *y, const uint8_t *x, size_t count, bool is_signed, bool words) {
    uint8_t flip = is_signed ? 0x80 : 0;
    for (size_t i = 0; words && i < count; i++)
        ((uint16_t *)y)[i] = x[i] ^ flip;
    for (size_t i = 0; !words && i < count; i++)
        ((uint8_t *)y)[i] = x[i] ^ flip;
}
