/* The product of integers. */
#include "cpu/microkernels/quantize/gemm_tile.h"
#include "cpu/microkernels/quantize/requantize.h"

INLINE void add_product(ivec *sum, integer_method method, ivec x, ivec weights) {
    if (method == MULTIPLY_WORDS)
        add_lanes(sum, multiply_words(x, weights));
    else if (method == MULTIPLY_WORDS_DOT)
        add_word_dots(sum, x, weights);
    else if (method == MULTIPLY_BYTES)
        add_lanes(sum, widen_sums(multiply_bytes(x, weights), &ones.all));
    else
        add_byte_dots(sum, x, weights);
}

/* A tile may take a product that is off by a multiple of the weights alone, and gather that
 * multiple in `lost` once for all its rows. */
INLINE void add_to_tile(ivec *sum, ivec *lost, integer_method method, ivec x, ivec weights) {
#ifdef SIGN_FLIP
    if (method == MULTIPLY_BYTES_DOT) {
        add_signed_byte_dots(sum, x ^ SIGN_FLIP, weights);
        if (lost)
            add_signed_byte_dots(lost, ivec_of(SIGN_FLIP), weights);
        return;
    }
#endif
    (void)lost;
    add_product(sum, method, x, weights);
}

/* AMD's cores deal instructions to two queues in turn, and each has one multiplier. */
INLINE void add_word_products(ivec *sums, ivec x, const ivec *weights) {
    ivec first = multiply_words(x, weights[0]), second = multiply_words(x, weights[1]);
    add_lanes(&sums[0], first);
    add_lanes(&sums[1], second);
}

INLINE void take_step(tile t, ivec *lost, integer_method method, const uint8_t *const *a, size_t at,
                      const uint32_t *b, size_t rows) {
    ivec weights[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        weights[v] = ivec_load(b + v * LANES);
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        ivec x = load_step(a[r] + at);
        if (method == MULTIPLY_WORDS) {
            add_word_products(t[r], x, weights);
            continue;
        }
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            add_to_tile(&t[r][v], r ? NULL : &lost[v], method, x, weights[v]);
    }
}

/* For an even number of rows. Gives how far along A it got. */
INLINE size_t take_matrix_steps(tile t, const uint8_t *const *a, pass *p, size_t rows) {
    size_t end = p->steps / 2 * 8;
    FOR_UNROLLED (size_t r = 0; r < rows; r += 2)
        matrices_to_rows(t + r);
    for (size_t at = 0; at < end; at += 8, p->fetch += 2 * p->fetch_step) {
        ivec weights[2][PANEL_VECTORS];
        __builtin_prefetch((const void *)p->fetch, 0, 2);
        memcpy(weights, p->b + at / 4 * PANEL, sizeof weights);
        FOR_UNROLLED (size_t r = 0; r < rows; r += 2)
            add_matrix_products(t + r, a[r] + at, a[r + 1] + at, weights, false);
    }
    FOR_UNROLLED (size_t r = 0; r < rows; r += 2)
        matrices_to_rows(t + r);
    return end;
}

INLINE void multiply_tile(pass *p, integer_method method, size_t rows) {
    tile t;
    ivec lost[PANEL_VECTORS] = {0};
    const uint8_t *a[TILE_ROWS];
    open_tile(p, t, a, rows);
    size_t at = HAS_MATRICES && method == MULTIPLY_BYTES_DOT && rows % 2 == 0 && p->uses_matrices
                    ? take_matrix_steps(t, a, p, rows)
                    : 0;
    const uint32_t *b = p->b + at / 4 * PANEL;
    uintptr_t fetch = p->fetch;
    for (size_t end = 4 * p->steps, leap = p->fetch_step; at < end;
         at += 4, b += PANEL, fetch += leap) {
        __builtin_prefetch((const void *)fetch, 0, 2);
        take_step(t, lost, method, a, at, b, rows);
    }
    store_tile(p->sums, t, lost, rows);
    p->fetch = fetch;
    move_down(p, rows);
}

/* Tiles of one or two rows wait for their own sums, so these rows go in shorter tiles with them. */
INLINE size_t ragged_rows(size_t rows) {
    size_t left = rows % TILE_ROWS;
    return left && left < 3 && rows > TILE_ROWS ? left + TILE_ROWS : left;
}

INLINE void multiply_rows(pass p, size_t rows, integer_method method) {
    size_t ragged = ragged_rows(rows);
    p.fetch_step = fetch_step_for(rows, TILE_ROWS, 1);
    for (; rows > ragged; rows -= TILE_ROWS)
        multiply_tile(&p, method, TILE_ROWS);
    for (; rows >= 4 && rows != 5; rows -= 4)
        multiply_tile(&p, method, 4);
    for (; rows >= 3; rows -= 3)
        multiply_tile(&p, method, 3);
    for (; rows >= 2; rows -= 2)
        multiply_tile(&p, method, 2);
    for (; rows; rows--)
        multiply_tile(&p, method, 1);
}

static void multiply_pass(integer_method method, const pass *p, size_t rows) {
    FOR_UNROLLED (integer_method each = MULTIPLY_WORDS; each <= MULTIPLY_BYTES_DOT; each++)
        if (each == method)
            multiply_rows(*p, rows, each);
}

/* A tile of MULTIPLY_BYTES_DOT, part of the way through its steps. */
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
    take_step(o->sums, o->lost, MULTIPLY_BYTES_DOT, o->a, o->at, o->b, TILE_ROWS);
    o->at += 4;
    o->b += PANEL;
    p->fetch += p->fetch_step;
}

/* Multiplying leaves some of a core's vector units idle, so each tile's first steps alternate with
 * requantizing the tile before it, which waits in `held`. */
INLINE void multiply_and_requantize(pass *given, size_t tiles, int32_t *held,
                                    const requantization *f, result_kind kind) {
    pass p = *given;
    const requantizer ready = requantizer_for(f, kind);
    const column_terms terms[] = {terms_at(f, 0, LANES), terms_at(f, LANES, LANES)};
    for (size_t at = 0, stride = f->stride; tiles; tiles--) {
        open_product o = {.b = p.b};
        open_tile(&p, o.sums, o.a, TILE_ROWS);
        for (const int32_t *row = held; row < held + (size_t)TILE_ROWS * PANEL;
             row += PANEL, at += stride) {
            vec x[PANEL_VECTORS];
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
                x[v] = to_floats(ivec_load(row + v * LANES) + terms[v].offset) * terms[v].scale;
                x[v] = begin_requantize(&ready, kind, x[v], at + v * LANES, LANES);
            }
            advance(&o, &p);
            FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
                end_requantize(&ready, kind, x[v], at + v * LANES, LANES);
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
static void requantize_while_multiplying(pass p, requantization f) {
    size_t ragged = ragged_rows(f.rows), done = f.rows - ragged - TILE_ROWS;
    int32_t *held = p.sums;
    p.fetch_step = fetch_step_for(f.rows, TILE_ROWS, 1);
    multiply_tile(&p, MULTIPLY_BYTES_DOT, TILE_ROWS);
    if (f.residual)
        multiply_and_requantize(&p, done / TILE_ROWS, held, &f, OUTPUT_QUANTIZED_SUM);
    else
        multiply_and_requantize(&p, done / TILE_ROWS, held, &f, OUTPUT_QUANTIZED);
    if (ragged) {
        multiply_pass(MULTIPLY_BYTES_DOT, &p, ragged);
        memmove(held + (size_t)TILE_ROWS * PANEL, p.sums, ragged * PANEL * sizeof *held);
    }
    f.rows -= done;
    f.y = (uint8_t *)f.y + done * f.stride;
    f.residual = f.residual ? (const uint8_t *)f.residual + done * f.stride : NULL;
    ISA_SYMBOL(requantize)(&f);
}

/* It takes more than 16 registers. */
static bool can_requantize_while_multiplying(const integer_strip *s) {
    const requantization *f = s->requantize;
    return f && TILE_VECTORS > 2 && !s->uses_matrices && s->method == MULTIPLY_BYTES_DOT &&
           result_kind_of(f) >= OUTPUT_QUANTIZED && !f->bias && f->columns == PANEL &&
           f->rows >= (size_t)3 * TILE_ROWS;
}

void ISA_SYMBOL(multiply_integers)(const integer_strip *s) {
    for (size_t first = 0; first < s->steps; first += BLOCK_STEPS) {
        pass p = pass_from(s, first, s->steps);
        if (first + p.steps == s->steps && can_requantize_while_multiplying(s)) {
            requantize_while_multiplying(p, *s->requantize);
            return;
        }
        multiply_pass(s->method, &p, s->rows);
    }
    if (s->requantize)
        ISA_SYMBOL(requantize)(s->requantize);
}

INLINE void correct_as(integer_method method, const integer_panel *panel, const uint32_t *a,
                       size_t rows, int32_t *sums) {
    /* Stores are scarce, so one cleared column stands for all that have no sums yet. */
    const int32_t *so_far[PANEL];
    int32_t *zeros = memset(sums + PANEL * rows, 0, rows * sizeof *sums);
    for (size_t column = 0; column < PANEL; column++)
        so_far[column] = zeros;
    for (const correction *c = panel->corrections, *end = c + panel->correction_count; c < end;
         c++) {
        size_t column = c->place % WIDEST_PANEL;
        const uint32_t *x = a + c->place / WIDEST_PANEL * rows;
        const int32_t *before = so_far[column];
        int32_t *y = sums + column * rows;
        ivec weights = ivec_of(c->weights);
        so_far[column] = y;
#pragma GCC unroll 4
        for (size_t r = 0; r < rows; r += LANES) {
            ivec sum = ivec_load(before + r);
            add_product(&sum, method, ivec_load(x + r), weights);
            ivec_store(y + r, sum);
        }
    }
    for (size_t column = 0; column < PANEL; column++)
        if (so_far[column] == zeros)
            memset(sums + column * rows, 0, rows * sizeof *sums);
}

static void correct_kernel(integer_method method, const integer_panel *panel, const uint32_t *a,
                           size_t rows, int32_t *sums) {
    if (method == MULTIPLY_BYTES_DOT)
        correct_as(MULTIPLY_BYTES_DOT, panel, a, rows, sums);
    else
        correct_as(MULTIPLY_BYTES, panel, a, rows, sums);
}

static void pack_a_kernel(void *y, const uint8_t *x, size_t count, bool is_signed, bool words) {
    uint8_t flip = is_signed ? 0x80 : 0;
    for (size_t i = 0; words && i < count; i++)
        ((uint16_t *)y)[i] = x[i] ^ flip;
    for (size_t i = 0; !words && i < count; i++)
        ((uint8_t *)y)[i] = x[i] ^ flip;
}

#define ROW(method, weight_type, kr)                                                               \
    [method] = {method,                                                                            \
                weight_type,                                                                       \
                TILE_ROWS,                                                                         \
                PANEL,                                                                             \
                kr,                                                                                \
                ISA_SYMBOL(multiply_integers),                                                     \
                correct_kernel,                                                                    \
                ISA_SYMBOL(guess_integer_time),                                                    \
                ISA_SYMBOL(pack_integer_panel),                                                    \
                pack_a_kernel}

const integer_gemm_table ISA_SYMBOL(integer_gemm_table) = {{
    ROW(MULTIPLY_WORDS, LINNET_INT16, 2),
    ROW(MULTIPLY_WORDS_DOT, LINNET_INT16, 2),
    ROW(MULTIPLY_BYTES, LINNET_INT8, 4),
    ROW(MULTIPLY_BYTES_DOT, LINNET_INT8, 4),
}};
