/* MULTIPLY_BYTES in runs of steps, whose sums stay in 16 bits until the run ends.
 *
 * Those sums may wrap. Taking off the weights' total times A's centre leaves the sum of
 * (a - centre) * weight, which is right if it fits in 16 bits. By Cauchy and Schwarz it does fit
 * when the lengths of those two vectors multiply to at most INT16_MAX. The few runs of A that are
 * too long for the heaviest weights are summed again in 32 bits.
 *
 * Where A is small, as after a ReLU, few pairs can overflow either. The corrections then rejoin
 * their weights, and runs with such a pair are strays too. An A that lies about a zero point may
 * become small enough once each column's least byte, its floor, is taken off. */
#include "cpu/microkernels/quantize/gemm_tile.h"

/* With this shift, the squares of a run's bytes add up within 16 bits. */
enum { SQUARE_SHIFT = 5 };

/* Copies some steps, with their corrections put back. The weights must fit in bytes. */
static void rejoin(uint32_t *out, const integer_panel *panel, size_t first, size_t steps) {
    const correction *c = panel->corrections, *end = c + panel->correction_count;
    for (size_t left = panel->correction_count; first && left; left /= 2)
        if (c[left / 2].place < first * WIDEST_PANEL)
            c += left-- / 2 + 1;
    memcpy(out, panel->steps + first * PANEL, steps * PANEL * sizeof *out);
    for (; c < end && c->place < (first + steps) * WIDEST_PANEL; c++) {
        const uint32_t low = 0x7f7f7f7f;
        uint32_t *w = out + (c->place / WIDEST_PANEL - first) * PANEL + c->place % WIDEST_PANEL;
        *w = ((*w & low) + (c->weights & low)) ^ ((*w ^ c->weights) & ~low);
    }
}

/* ---- Choosing the runs ---- */

/* The largest total of shifted squares that A may have. Each of those is rounded down. */
static int16_t limit_for(uint32_t weight_squares, size_t run) {
    int64_t squares = (int64_t)INT16_MAX * INT16_MAX / max_int(weight_squares, 1);
    return (int16_t)(min_int((squares >> SQUARE_SHIFT) - 2 * (int64_t)run, UINT16_MAX) + INT16_MIN);
}

enum { RUN_PARTS = LONGEST_RUN / SHORTEST_RUN, PANEL_PAIRS = 2 * PANEL };

/* Raises each pair's total of squared weights, for each length of run and the part it starts at. */
INLINE void weigh_runs(uint32_t heaviest[RUN_LENGTHS][RUN_PARTS][PANEL_PAIRS], const int8_t *w,
                       size_t steps) {
    uint32_t squares[RUN_PARTS][PANEL_PAIRS] = {0};
    for (size_t step = 0; step < steps; step++)
        for (size_t i = 0; i < PANEL_PAIRS; i++, w += 2)
            squares[step / SHORTEST_RUN][i] += (uint16_t)(w[0] * w[0] + w[1] * w[1]);
    FOR_UNROLLED (size_t level = 0; level < RUN_LENGTHS; level++)
        FOR_UNROLLED (size_t part = 0; part < RUN_PARTS; part += (size_t)1 << level)
            for (size_t i = 0; i < PANEL_PAIRS; i++) {
                uint32_t *total = &squares[part][i], *most = &heaviest[level][part][i];
                *total += level ? squares[part + (1u << level) / 2][i] : 0;
                *most = *total > *most ? *total : *most;
            }
}

/* Only weights of one sign can overflow a lone pair. */
INLINE void weigh_pairs(uint32_t heaviest[LONGEST_RUN][PANEL_PAIRS], const int8_t *w,
                        size_t steps) {
    for (size_t step = 0; step < steps; step++)
        for (size_t i = 0; i < PANEL_PAIRS; i++, w += 2) {
            uint32_t squares = (uint16_t)(w[0] * w[1] > 0 ? w[0] * w[0] + w[1] * w[1] : 0);
            heaviest[step][i] = squares > heaviest[step][i] ? squares : heaviest[step][i];
        }
}

static run_limit limit_of(const uint32_t heaviest[PANEL_PAIRS], size_t run) {
    uint32_t most[2] = {0};
    for (size_t i = 0; i < PANEL_PAIRS; i++)
        most[i % 2] = (uint32_t)max_size(most[i % 2], heaviest[i]);
    return (run_limit){{limit_for(most[0], run), limit_for(most[1], run)}};
}

static void limit_runs_kernel(run_limit *limits, const integer_panel *panels, size_t panel_count,
                              size_t steps, size_t first, bool rejoins) {
    uint32_t heaviest[RUN_LENGTHS][RUN_PARTS][PANEL_PAIRS] = {0}, whole[LONGEST_RUN * PANEL];
    uint32_t lone[LONGEST_RUN][PANEL_PAIRS] = {0};
    size_t count = min_size(steps - first, LONGEST_RUN);
    for (const integer_panel *p = panels; p < panels + panel_count; p++) {
        if (rejoins) {
            rejoin(whole, p, first, count);
            weigh_pairs(lone, (const int8_t *)whole, count);
        }
        weigh_runs(heaviest, (const int8_t *)(rejoins ? whole : p->steps + first * PANEL), count);
    }
    for (size_t step = 0; step < count; step++) {
        run_limit *row = limits + first + step;
        for (size_t level = 0, run = SHORTEST_RUN; level < RUN_LENGTHS;
             level++, run *= 2, row += steps)
            *row = limit_of(heaviest[level][step / run * run / SHORTEST_RUN], run);
        *row = limit_of(lone[step], 1);
    }
}

/* Any number would give right results. This is the mean of some of A, moved a little towards
 * its longer tail, which is where strays come from. */
static uint16_t centre_of(const integer_strip *s) {
    enum { PIECES = 16, WIDTH = 12 };
    uint32_t sum = 0, squares = 0, cubes = 0;
    for (size_t i = 0; i < PIECES; i++) {
        const uint8_t *a =
            s->a + i * s->rows / PIECES * s->a_stride + i * 4 * (s->steps - SHORTEST_RUN) / PIECES;
        for (const uint8_t *end = a + WIDTH; a < end; a++) {
            sum += *a;
            squares += (uint32_t)(*a * *a);
            cubes += (uint32_t)(*a * *a * *a);
        }
    }
    double n = PIECES * WIDTH, mean = sum / n, variance = squares / n - mean * mean + 1,
           skew = cubes / n - 3 * mean * squares / n + 2 * mean * mean * mean,
           most = sqrt(variance) / 2, shift = skew / (3 * variance);
    return (uint16_t)clamp_int(
        (int64_t)(mean + (fabs(shift) < most ? shift : copysign(most, shift))), 0, UINT8_MAX);
}

INLINE word_vec squares_of(word_vec x, uint16_t centre) {
    word_vec low = (x & 0xff) - centre, high = (x >> 8) - centre;
    return (low * low >> SQUARE_SHIFT) + (high * high >> SQUARE_SHIFT);
}

INLINE ivec is_over(word_vec squares, const run_limit *limits, size_t count) {
    return (ivec)((signed_words)(squares ^ 0x8000) >
                  (signed_words)vec_load_some((const float *)limits, count));
}

INLINE ivec load_steps(const uint8_t *a, size_t first, size_t count) {
    return (ivec)vec_load_some((const float *)(a + 4 * first), count);
}

/* A pair of bytes that adds up to no more than this overflows with no weights. */
enum { SAFE_PAIR = 256 };

/* Looks at a vector of steps, or one run if that is longer, but at no more than `count` steps.
 * Gives a bit for each that starts a stray. `lone` may be null. */
INLINE uint32_t find_strays(const uint8_t *a, const run_limit *limits, const run_limit *lone,
                            uint16_t centre, size_t run, size_t count) {
    word_vec squares = {0};
    ivec large = {0};
    FOR_UNROLLED (size_t step = 0; step < run; step += LANES) {
        ivec x = load_steps(a, step, count);
        squares += squares_of((word_vec)x, centre);
        if (lone)
            large |= (ivec)((signed_words)multiply_bytes(x, ivec_of(0x01010101)) > SAFE_PAIR);
    }
    FOR_UNROLLED (size_t apart = 1; apart < min_size(run, LANES); apart *= 2)
        squares += (word_vec)swap_lanes((ivec)squares, apart);
    ivec over = is_over(squares, limits, count);
    if (!lanes_set(over | large))
        return 0;
    FOR_UNROLLED (size_t step = 0; step < run; step += LANES)
        if (lone)
            over |=
                is_over(squares_of((word_vec)load_steps(a, step, count), 0), lone + step, count);
    uint32_t bits = lanes_set(over);
    FOR_UNROLLED (size_t apart = 1; apart < min_size(run, LANES); apart *= 2)
        bits |= bits >> apart;
    return bits & UINT32_MAX / ((1u << run) - 1) & ((1u << count) - 1);
}

/* Gives up once there are clearly too many. A longer run gains less, and costs more to mend. */
INLINE bool list_strays(const integer_strip *s, const run_limit *all, size_t level, bool rejoins,
                        run_plan *p) {
    const run_limit *limits = all + level * s->steps, *lone = all + RUN_LENGTHS * s->steps;
    const size_t run = (size_t)SHORTEST_RUN << level, leap = max_size(run, LANES);
    const size_t steps = s->steps / run * run, rows = s->rows;
    const uint16_t centre = p->centre;
    stray_run *next = p->strays;
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *a = s->a + row * s->a_stride;
        const stray_run *end =
            p->strays +
            (min_size(row + 1 + rows / 8, rows) * steps / SHORTEST_RUN / RUNS_A_STRAY >> 2 * level);
        for (size_t step = 0; step < steps; step += leap) {
            const run_limit *pairs = rejoins ? lone + step : NULL;
            uint32_t bits =
                run >= LANES || step + leap <= steps
                    ? find_strays(a + 4 * step, limits + step, pairs, centre, run, LANES)
                    : find_strays(a + 4 * step, limits + step, pairs, centre, run, steps - step);
            for (; bits; bits &= bits - 1) {
                if (next == end)
                    return false;
                *next++ =
                    (stray_run){(uint32_t)row, (uint32_t)(step + (size_t)__builtin_ctz(bits))};
            }
        }
    }
    p->length = run;
    p->stray_count = (size_t)(next - p->strays);
    return true;
}

INLINE bool choose_length(const integer_strip *s, const run_limit *limits, bool rejoins,
                          run_plan *plan) {
    FOR_UNROLLED (size_t i = 1; i <= RUN_LENGTHS; i++) {
        size_t level = RUN_LENGTHS - i, run = (size_t)SHORTEST_RUN << level;
        /* Steps that are left over go one by one, and need their corrections apart. */
        if (s->steps % run * 8 <= (rejoins ? 0 : s->steps) &&
            list_strays(s, limits, level, rejoins, plan))
            return true;
    }
    return false;
}

/* Floors are even, so that they can be halved. */
static void take_off_floors(const integer_strip *s, const run_plan *plan) {
    typedef uint8_t byte_vec __attribute__((vector_size(sizeof(vec))));
    for (size_t step = 0; step < s->steps; step += LANES) {
        ivec least = ivec_of(UINT32_MAX);
        for (size_t row = 0; row < s->rows; row++) {
            ivec x = load_steps(s->a + row * s->a_stride, step, s->steps - step);
            least ^= (least ^ x) & (ivec)((byte_vec)x < (byte_vec)least);
        }
        least &= 0xfefefefe;
        ivec_store(plan->floors + 4 * step, least);
        for (size_t row = 0; row < s->rows; row++)
            ivec_store(plan->lowered + row * plan->lowered_stride + 4 * step,
                       load_steps(s->a + row * s->a_stride, step, s->steps - step) - least);
    }
}

static integer_strip strip_to_multiply(integer_strip s, const run_plan *plan) {
    if (plan->lowers) {
        s.a = plan->lowered;
        s.a_stride = plan->lowered_stride;
    }
    return s;
}

static bool try_to_rejoin(const integer_strip *s, const run_limit *limits, run_plan *plan) {
    const integer_strip strip = strip_to_multiply(*s, plan);
    plan->centre = centre_of(&strip);
    return choose_length(&strip, limits, true, plan);
}

static void plan_runs_kernel(const integer_strip *s, const run_limit *limits, run_plan *plan) {
    bool may_lower = plan->rejoins && plan->lowers;
    plan->lowers = false;
    if (plan->rejoins && try_to_rejoin(s, limits, plan))
        return;
    uint16_t centre = plan->rejoins ? plan->centre : centre_of(s);
    if (may_lower) {
        plan->lowers = true;
        take_off_floors(s, plan);
        if (try_to_rejoin(s, limits, plan))
            return;
    }
    plan->rejoins = plan->lowers = false;
    plan->centre = centre;
    choose_length(s, limits, false, plan);
}

/* ---- Multiplying ---- */

/* The weights of one run, summed for each word. */
INLINE ivec run_total(const uint32_t *b, size_t run) {
    ivec total = {0};
    for (size_t first = 0; first < run; first += SHORTEST_RUN)
        FOR_UNROLLED (size_t i = 0; i < SHORTEST_RUN; i++, b += PANEL)
            add_words(&total, multiply_bytes(ivec_of(0x01010101), ivec_load(b)));
    return total;
}

/* What centring adds to each run's 16-bit sums in one pass, and to the whole strip's so far. */
typedef struct {
    ivec runs[BLOCK_STEPS / SHORTEST_RUN][PANEL_VECTORS], whole[PANEL_VECTORS];
} offsets;

INLINE void find_offsets(const pass *p, word_vec less, size_t run, offsets *o) {
    ivec whole[PANEL_VECTORS] = {0};
    for (size_t i = 0; i < p->steps / run; i++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
            ivec total = run_total(p->b + i * run * PANEL + v * LANES, run);
            o->runs[i][v] = (ivec)((word_vec)total * less);
            whole[v] += multiply_words(total, (ivec)less);
        }
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        o->whole[v] += whole[v];
}

/* Halved floors overflow with no weights. */
static void put_back_floors(const pass *p, const uint8_t *floors, offsets *o) {
    ivec half[PANEL_VECTORS] = {0};
    for (size_t step = 0; step < p->steps; step++)
        FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
            half[v] += widen_sums(multiply_bytes(ivec_broadcast(floors + 4 * step) >> 1,
                                                 ivec_load(p->b + step * PANEL + v * LANES)),
                                  &ones.all);
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        o->whole[v] -= half[v] << 1;
}

INLINE void take_step(tile t, const uint8_t *const *a, size_t at, const uint32_t *b, bool opens,
                      size_t rows, size_t vectors) {
    ivec weights[PANEL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        weights[v] = ivec_load(b + v * LANES);
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        ivec x = load_step(a[r] + at), products[PANEL_VECTORS];
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            (opens ? t[r] : products)[v] = multiply_bytes(x, weights[v]);
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            if (!opens)
                add_words(&t[r][v], products[v]);
    }
}

/* Like instructions go in pairs, since AMD's cores deal them to two queues in turn. */
INLINE void close_run(int32_t *sums, const int32_t *before, tile t, const ivec *offset, size_t rows,
                      size_t vectors) {
    const ivec less[] = {offset[0], offset[1]}, one = ones.all;
    FOR_UNROLLED (size_t r = 0; r < rows; r++) {
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            add_words(&t[r][v], less[v]);
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            t[r][v] = multiply_words(t[r][v], one);
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            t[r][v] += ivec_load(before + r * PANEL + v * LANES);
        FOR_UNROLLED (size_t v = 0; v < vectors; v++)
            ivec_store(sums + r * PANEL + v * LANES, t[r][v]);
    }
}

/* The 16-bit sums take all the registers, so the 32-bit ones stay in memory. */
INLINE void multiply_tile(pass *p, const offsets *o, size_t run, size_t rows, size_t vectors) {
    static const tile zeros;
    const uint8_t *a[TILE_ROWS];
    const uint32_t *b = p->b;
    const ivec *offset = o->runs[0];
    int32_t *sums = p->sums;
    const int32_t *before = p->is_fresh ? (const int32_t *)zeros : sums;
    uintptr_t fetch = p->fetch;
    FOR_UNROLLED (size_t r = 0; r < rows; r++)
        a[r] = p->a + r * p->a_stride;
    for (size_t at = 0, end = 4 * p->steps, leap = p->fetch_step; at < end;
         offset += PANEL_VECTORS, before = sums) {
        tile t;
        size_t run_end = at + 4 * run;
        __builtin_prefetch((const void *)fetch, 0, 2);
        take_step(t, a, at, b, true, rows, vectors);
        for (at += 4, b += PANEL, fetch += leap; at < run_end; at += 4, b += PANEL, fetch += leap) {
            __builtin_prefetch((const void *)fetch, 0, 2);
            take_step(t, a, at, b, false, rows, vectors);
        }
        close_run(sums, before, t, offset, rows, vectors);
    }
    p->fetch = fetch;
    move_down(p, rows);
}

static void multiply_rows(pass p, const offsets *o, size_t run, size_t rows, size_t columns) {
    p.fetch_step = fetch_step_for(rows, TILE_ROWS, 1);
    for (; columns <= LANES && rows >= TILE_ROWS; rows -= TILE_ROWS)
        multiply_tile(&p, o, run, TILE_ROWS, 1);
    for (; rows >= TILE_ROWS; rows -= TILE_ROWS)
        multiply_tile(&p, o, run, TILE_ROWS, PANEL_VECTORS);
    for (; rows >= 2; rows -= 2)
        multiply_tile(&p, o, run, 2, PANEL_VECTORS);
    if (rows)
        multiply_tile(&p, o, run, 1, PANEL_VECTORS);
}

/* Replaces what a stray run gave by its true sum. */
INLINE void mend_stray(const pass *p, const offsets *o, size_t row, size_t step, word_vec less,
                       size_t run) {
    const uint8_t *a = p->a + row * p->a_stride + 4 * step;
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++) {
        int32_t *sums = p->sums + row * PANEL + v * LANES;
        ivec given = o->runs[step / run][v], sum = ivec_load(sums);
        for (size_t i = 0; i < run; i++) {
            ivec x = ivec_broadcast(a + 4 * i),
                 w = ivec_load(p->b + (step + i) * PANEL + v * LANES);
            add_words(&given, multiply_bytes(x, w));
            sum += multiply_words((ivec)(((word_vec)x & 0xff) + less), (ivec)low_signed(w)) +
                   multiply_words((ivec)(((word_vec)x >> 8) + less), (ivec)high_signed(w));
        }
        ivec_store(sums, sum - widen_sums(given, &ones.all));
    }
}

INLINE void multiply_whole_runs(const integer_strip *s, const run_plan *plan, size_t steps,
                                offsets *o) {
    const size_t run = plan->length;
    word_vec less = (word_vec){0} - plan->centre;
    ivec whole[BLOCK_STEPS][PANEL_VECTORS];
    for (size_t first = 0; first < steps; first += BLOCK_STEPS) {
        pass p = pass_from(s, first, steps);
        if (plan->rejoins) {
            rejoin((uint32_t *)whole, s->panel, first, p.steps);
            p.b = (const uint32_t *)whole;
        }
        if (plan->lowers)
            put_back_floors(&p, plan->floors + 4 * first, o);
        find_offsets(&p, less, run, o);
        multiply_rows(p, o, run, s->rows, s->requantize->columns);
        for (const stray_run *x = plan->strays; x < plan->strays + plan->stray_count; x++)
            if (x->step - first < p.steps)
                mend_stray(&p, o, x->row, x->step - first, less, run);
    }
}

static void multiply_runs_kernel(const integer_strip *s, const run_plan *plan) {
    size_t steps = s->steps & ~(plan->length - 1);
    integer_strip rest = strip_to_multiply(*s, plan);
    offsets o;
    memset(o.whole, 0, sizeof o.whole);
    multiply_whole_runs(&rest, plan, steps, &o);
    /* What the sums hold too much is the same in all rows, so it comes off with the columns' own
     * offsets. */
    requantization f = *s->requantize;
    ivec uncentred[PANEL_VECTORS] = {0};
    if (f.offsets)
        memcpy(uncentred, f.offsets, f.columns * sizeof *f.offsets);
    FOR_UNROLLED (size_t v = 0; v < PANEL_VECTORS; v++)
        uncentred[v] -= o.whole[v];
    f.offsets = (const int32_t *)uncentred;
    rest.panel = &(integer_panel){s->panel->steps + steps * PANEL};
    rest.a += 4 * steps;
    rest.steps -= steps;
    rest.is_fresh = false;
    rest.requantize = &f;
    ISA_SYMBOL(multiply_integers)(&rest);
}

/* SIMD128 never takes MULTIPLY_BYTES. */
#define IF_USED(function) (THIS_ISA == ISA_SIMD128 ? NULL : (function))
const integer_runs_config ISA_SYMBOL(integer_runs_config) = {
    IF_USED(limit_runs_kernel), IF_USED(plan_runs_kernel), IF_USED(multiply_runs_kernel)};
