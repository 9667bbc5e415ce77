/* Packs weights so that no sum can overflow, whatever A holds.
 *
 * The byte multiply gives each column two 16-bit sums, one for each pair of a step's four weights.
 * A byte of A is at most 255, so a sum is safe while its positive weights add up to at most 128,
 * and its negative ones to at least -128. Trained weights are mostly small, and often allow a run
 * of several steps. Those that do not become corrections. */
#include "cpu/kernels/integer_vector.h"

enum { SAFE_TOTAL = 128 };

/* One weight, or one total, for each column. */
typedef int16_t row __attribute__((vector_size(PANEL * sizeof(int16_t))));

/* The sizes of each pair's positive and negative weights. */
typedef struct {
    row up[2], down[2];
} load;

INLINE void add_step(load *l, const row *w) {
    FOR_UNROLLED (size_t k = 0; k < 4; k++) {
        row negative = w[k] & w[k] >> 15;
        l->up[k / 2] += w[k] - negative;
        l->down[k / 2] -= negative;
    }
}

/* -1 for each column in which a total passes the limit. */
INLINE row exceeds(const load *l, int16_t limit) {
    return ((limit - l->up[0]) | (limit - l->up[1]) | (limit - l->down[0]) |
            (limit - l->down[1])) >>
           15;
}

/* -1 for each column with a weight that no byte holds. */
INLINE row too_large(const row *w) {
    row outside = {0};
    FOR_UNROLLED (size_t k = 0; k < 4; k++)
        outside |= (INT8_MAX - w[k]) | (w[k] - INT8_MIN);
    return outside >> 15;
}

INLINE int total_of(row r) {
    int total = 0;
    for (size_t i = 0; i < PANEL; i++)
        total += r[i];
    return total;
}

/* A run that is far over the limit loses several steps. */
static size_t guess_corrections(integer_method method, const int16_t *weights, size_t steps,
                                size_t run) {
    row count = {0}, w[4];
    load l = {0};
    for (size_t step = 0; step < steps; step++) {
        memcpy(w, weights + step * 4 * PANEL, sizeof w);
        count -= too_large(w);
        add_step(&l, w);
        if (method == MULTIPLY_BYTES && !((step + 1) & (run - 1)))
            count -= exceeds(&l, SAFE_TOTAL) + exceeds(&l, SAFE_TOTAL * 11 / 8) +
                     exceeds(&l, SAFE_TOTAL * 14 / 8);
        if (!((step + 1) & (run - 1)))
            l = (load){0};
    }
    return (size_t)total_of(count);
}

/* Times are in vector instructions for each vector of a step. Words take four. */
float choose_run_kernel(integer_method method, const int16_t *weights, size_t steps, size_t *run) {
    enum { SAMPLE_STEPS = 96, CORRECTION_TIME = 5, TRANSPOSING_TIME = 6 };
    size_t sample = min_size(steps, SAMPLE_STEPS);
    float least = INFINITY;
    for (size_t trial = 1; trial <= (method == MULTIPLY_BYTES ? min_size(LONGEST_RUN, steps) : 1);
         trial *= 2) {
        size_t corrections = guess_corrections(
            method, weights + (steps - sample) / 2 / LONGEST_RUN * LONGEST_RUN * 4 * PANEL, sample,
            trial);
        float time = method == MULTIPLY_BYTES ? 2 + 1 / (float)trial : 1;
        if (corrections)
            time += (float)(corrections * CORRECTION_TIME) / (float)(sample * PANEL) +
                    TRANSPOSING_TIME / (float)steps;
        if (time >= least)
            break;
        least = time;
        *run = trial;
    }
    return least / 4;
}

/* Takes as much of one column's weights as fits in bytes and in the room that `used` leaves. */
static uint32_t take(int left[4], int limit, const load *used, size_t column) {
    uint32_t taken = 0;
    for (size_t pair = 0; pair < 2; pair++) {
        int up = limit - (used ? used->up[pair][column] : 0),
            down = limit - (used ? used->down[pair][column] : 0);
        for (size_t k = 2 * pair; k < 2 * pair + 2; k++) {
            int part = (int)clamp_int(left[k], -min_int(down, -INT8_MIN), min_int(up, INT8_MAX));
            up -= (int)max_int(part, 0);
            down += (int)min_int(part, 0);
            left[k] -= part;
            taken |= (uint32_t)(uint8_t)part << 8 * k;
        }
    }
    return taken;
}

/* Moves weights to corrections until what is left of the column's step fits in its run. */
static void relieve(row *w, size_t step, size_t column, int limit, const load *used,
                    integer_panel *panel) {
    int left[4] = {w[0][column], w[1][column], w[2][column], w[3][column]}, rest[4];
    do {
        panel->corrections[panel->correction_count++] =
            (correction){take(left, limit, NULL, column), (uint32_t)(step * WIDEST_PANEL + column)};
        memcpy(rest, left, sizeof rest);
        if (left[0] | left[1] | left[2] | left[3])
            take(rest, limit, used, column);
    } while (rest[0] | rest[1] | rest[2] | rest[3]);
    for (size_t k = 0; k < 4; k++)
        w[k][column] = (int16_t)left[k];
}

static void pack_bytes(int16_t limit, const int16_t *weights, size_t steps, integer_panel *panel) {
    load used = {0};
    for (size_t step = 0; step < steps; step++) {
        row w[4];
        memcpy(w, weights + step * 4 * PANEL, sizeof w);
        if (!(step & (panel->run - 1)))
            used = (load){0};
        load with = used;
        add_step(&with, w);
        row unsafe = exceeds(&with, limit) | too_large(w);
        uint64_t flags[sizeof(row) / 8];
        memcpy(flags, &unsafe, sizeof flags);
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            for (uint64_t bits = flags[i] & 0x0001000100010001; bits; bits &= bits - 1)
                relieve(w, step, 4 * i + (size_t)__builtin_ctzll(bits) / 16, limit, &used, panel);
        add_step(&used, w);
        row low = (w[0] & 0xff) | (row)((word_vec)w[1] << 8),
            high = (w[2] & 0xff) | (row)((word_vec)w[3] << 8);
        for (size_t i = 0; i < PANEL; i++)
            panel->steps[step * PANEL + i] = (uint16_t)low[i] | (uint32_t)(uint16_t)high[i] << 16;
    }
}

void pack_panel_kernel(integer_method method, const int16_t *weights, size_t steps,
                       integer_panel *panel, int32_t *totals) {
    uint32_t sums[PANEL] = {0};
    for (size_t k = 0; k < steps * step_depth(method); k++)
        for (size_t i = 0; i < PANEL; i++)
            sums[i] = (uint32_t)(sums[i] + (int64_t)weights[k * PANEL + i]);
    memcpy(totals, sums, sizeof sums);
    if (method != MULTIPLY_WORDS) {
        pack_bytes(method == MULTIPLY_BYTES ? SAFE_TOTAL : 2 * SAFE_TOTAL, weights, steps, panel);
        return;
    }
    uint32_t *out = panel->steps;
    for (size_t step = 0; step < steps; step++, weights += (size_t)2 * PANEL, out += PANEL)
        for (size_t i = 0; i < PANEL; i++)
            out[i] = (uint16_t)weights[i] | (uint32_t)(uint16_t)weights[PANEL + i] << 16;
}
