/* The product of integers. */
#include "cpu/kernels/integer_finish.h"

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

INLINE void open_tile(const pass *p, tile t, const uint8_t **a, size_t rows) {
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        a[r] = p->a + r * p->a_stride;
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            t[r][v] = p->is_fresh ? ivec_of(0) : ivec_load(p->sums + r * PANEL + v * LANES);
    }
}

INLINE void store_tile(int32_t *sums, tile t, const ivec *lost, size_t rows) {
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            ivec_store(sums + r * PANEL + v * LANES, t[r][v] - lost[v]);
}

INLINE void move_down(pass *p, size_t rows) {
    p->a += rows * p->a_stride;
    p->sums += rows * PANEL;
}

/* Whole runs of `run` steps. In runs of more than one, 16-bit sums take half of the registers. */
INLINE void multiply_tile(pass *p, step_kind kind, size_t run, size_t rows) {
    tile t, partial;
    ivec lost[PANEL_VECTORS] = {0};
    const uint8_t *a[TILE_ROWS];
    const uint32_t *b = p->b;
    uintptr_t fetch = p->fetch;
    open_tile(p, t, a, rows);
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
    store_tile(p->sums, t, lost, rows);
    p->fetch = fetch;
    move_down(p, rows);
}

INLINE size_t fetch_step_for(size_t rows, size_t tallest, size_t run) {
    return min_size(divide_up(sizeof(ivec) * PANEL_VECTORS * tallest, rows), CACHE_LINE / run);
}

/* Tiles of one or two rows wait for their own sums, so these rows go in shorter tiles with them. */
INLINE size_t ragged_rows(size_t rows) {
    size_t left = rows % TILE_ROWS;
    return left && left < 3 && rows > TILE_ROWS ? left + TILE_ROWS : left;
}

INLINE void multiply_rows(pass p, size_t rows, step_kind kind, size_t run) {
    size_t tallest = run > 1 ? TILE_ROWS / 2 : TILE_ROWS,
           ragged = run > 1 ? rows % tallest : ragged_rows(rows);
    p.fetch_step = fetch_step_for(rows, tallest, run);
    for (; rows > ragged; rows -= tallest)
        multiply_tile(&p, kind, run, tallest);
    for (; run == 1 && rows >= 4 && rows != 5; rows -= 4)
        multiply_tile(&p, kind, run, 4);
    for (; run == 1 && rows >= 3; rows -= 3)
        multiply_tile(&p, kind, run, 3);
    for (; run == 1 && rows >= 2; rows -= 2)
        multiply_tile(&p, kind, run, 2);
    for (; rows; rows--)
        multiply_tile(&p, kind, run, 1);
}

static void multiply_pass(integer_method method, const pass *p, size_t rows, size_t run) {
    if (method == MULTIPLY_WORDS)
        multiply_rows(*p, rows, STEP_WORDS, 1);
    else if (method == MULTIPLY_PAIRS)
        multiply_rows(*p, rows, STEP_PAIRS, 1);
    else if (method == MULTIPLY_QUADS)
        multiply_rows(*p, rows, STEP_QUADS, 1);
    else if (run == 1)
        multiply_rows(*p, rows, STEP_BYTES, 1);
    else if (run == 2)
        multiply_rows(*p, rows, STEP_OPEN_RUN, 2);
    else if (run == 4)
        multiply_rows(*p, rows, STEP_OPEN_RUN, 4);
    else
        multiply_rows(*p, rows, STEP_OPEN_RUN, LONGEST_RUN);
}

/* A tile of MULTIPLY_QUADS, part of the way through its steps. */
typedef struct {
    tile sums;
    ivec lost[PANEL_VECTORS];
    const uint8_t *a[TILE_ROWS];
    const uint32_t *b;
    size_t at;
} open_product;

INLINE void advance(open_product *o, pass *p) {
    if (o->at == 4 * p->steps)
        return;
    __builtin_prefetch((const void *)p->fetch, 0, 2);
    take_step(o->sums, o->lost, STEP_QUADS, o->a, o->at, o->b, TILE_ROWS);
    o->at += 4;
    o->b += PANEL;
    p->fetch += p->fetch_step;
}

/* Multiplying leaves some of a core's vector units idle, so each tile's first steps alternate with
 * finishing the tile before it, which waits in `held`. */
INLINE void multiply_and_finish(pass *given, size_t tiles, int32_t *held, const integer_finish *f,
                                result_kind kind) {
    pass p = *given;
    const finisher ready = finisher_for(f, kind);
    const column_terms terms[] = {terms_at(f, 0, LANES), terms_at(f, LANES, LANES)};
    for (size_t at = 0, stride = f->stride; tiles; tiles--) {
        open_product o = {.b = p.b};
        open_tile(&p, o.sums, o.a, TILE_ROWS);
        for (const int32_t *row = held; row < held + (size_t)TILE_ROWS * PANEL;
             row += PANEL, at += stride) {
            vec x[PANEL_VECTORS];
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
                x[v] = to_floats(ivec_load(row + v * LANES) + terms[v].offset) * terms[v].scale;
                x[v] = begin_codes(&ready, kind, x[v], at + v * LANES, LANES);
            }
            advance(&o, &p);
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
                end_codes(&ready, kind, x[v], at + v * LANES, LANES);
            advance(&o, &p);
        }
        while (o.at != 4 * p.steps)
            advance(&o, &p);
        store_tile(held, o.sums, o.lost, TILE_ROWS);
        move_down(&p, TILE_ROWS);
    }
    *given = p;
}

/* The last pass of a strip whose results are bytes. */
static void finish_while_multiplying(pass p, integer_finish f) {
    size_t ragged = ragged_rows(f.rows), done = f.rows - ragged - TILE_ROWS;
    int32_t *held = p.sums;
    p.fetch_step = fetch_step_for(f.rows, TILE_ROWS, 1);
    multiply_tile(&p, STEP_QUADS, 1, TILE_ROWS);
    if (f.residual)
        multiply_and_finish(&p, done / TILE_ROWS, held, &f, GIVE_ADDED_CODES);
    else
        multiply_and_finish(&p, done / TILE_ROWS, held, &f, GIVE_CODES);
    if (ragged) {
        multiply_pass(MULTIPLY_QUADS, &p, ragged, 1);
        memcpy(held + (size_t)TILE_ROWS * PANEL, p.sums, ragged * PANEL * sizeof *held);
    }
    f.rows -= done;
    f.y = (uint8_t *)f.y + done * f.stride;
    f.residual = f.residual ? (const uint8_t *)f.residual + done * f.stride : NULL;
    finish_kernel(&f);
}

/* It takes more than 16 registers. */
static bool can_finish_while_multiplying(const integer_strip *s) {
    const integer_finish *f = s->finish;
    return TILE_VECTORS > 2 && s->method == MULTIPLY_QUADS && f &&
           result_kind_of(f) >= GIVE_CODES && !f->bias && f->columns == PANEL &&
           f->rows >= (size_t)3 * TILE_ROWS;
}

void multiply_integers(const integer_strip *s) {
    for (size_t first = 0, steps; first < s->steps; first += steps) {
        /* A part of a safe run is safe, so the last steps go in shorter ones. */
        size_t left = s->steps - first, run = s->panel->run;
        while (run > left)
            run /= 2;
        steps = min_size(BLOCK_STEPS, left & ~(run - 1));
        const uint32_t *b = s->panel->steps + first * PANEL;
        pass p = {s->a + 4 * first,
                  s->a_stride,
                  steps,
                  b,
                  s->sums,
                  (uintptr_t)(left - steps >= LONGEST_RUN ? b + steps * PANEL : s->upcoming),
                  s->is_fresh && !first};
        if (steps == left && can_finish_while_multiplying(s)) {
            finish_while_multiplying(p, *s->finish);
            return;
        }
        multiply_pass(s->method, &p, s->rows, run);
    }
    if (s->finish)
        finish_kernel(s->finish);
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
