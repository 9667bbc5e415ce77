/* Packs weights so that no sum can overflow, whatever A holds.
 *
 * The byte multiply gives each column two 16-bit sums, one for each pair of a step's four weights.
 * A byte of A is at most 255, so a sum is safe while its positive weights add up to at most 128,
 * and its negative ones to at least -128. Trained weights are mostly small. Those that are not
 * become corrections. */
#include "cpu/microkernels/quantize/integer_vector.h"

enum { SAFE_TOTAL = 128 };

/* One weight, or one total, for each column. */
typedef int16_t row __attribute__((vector_size(PANEL * sizeof(int16_t))));

/* -1 for each column with a pair that passes the limit, or a weight that no byte holds. */
INLINE row is_unsafe(const row *w, int16_t limit) {
    row outside = {0};
    FOR_UNROLLED (size_t k = 0; k < 4; k++)
        outside |= (INT8_MAX - w[k]) | (w[k] - INT8_MIN);
    FOR_UNROLLED (size_t k = 0; k < 4; k += 2)
        outside |= (limit - w[k] - w[k + 1]) | (limit + w[k] + w[k + 1]);
    return outside >> 15;
}

INLINE int16_t limit_of(integer_method method) {
    return method == MULTIPLY_BYTES ? SAFE_TOTAL : 2 * SAFE_TOTAL;
}

INLINE int total_of(row r) {
    int total = 0;
    for (size_t i = 0; i < PANEL; i++)
        total += r[i];
    return total;
}

/* Times are in vector instructions for each vector of a step. Words take four. */
float ISA_SYMBOL(guess_integer_time)(integer_method method, const int16_t *weights, size_t steps) {
    enum { SAMPLE_STEPS = 96, CORRECTION_TIME = 5, TRANSPOSING_TIME = 6 };
    size_t sample = min_size(steps, SAMPLE_STEPS), first = (steps - sample) / 2;
    row count = {0}, w[4];
    for (size_t step = first; step < first + sample; step++) {
        memcpy(w, weights + step * 4 * PANEL, sizeof w);
        count -= is_unsafe(w, limit_of(method));
    }
    int corrections = total_of(count);
    float time = method == MULTIPLY_BYTES ? 2.5f : 1;
    if (corrections)
        time += (float)(corrections * CORRECTION_TIME) / (float)(sample * PANEL) +
                TRANSPOSING_TIME / (float)steps;
    return time / 4;
}

/* Takes as much of one column's weights as is safe. */
static uint32_t take(int left[4], int limit) {
    uint32_t taken = 0;
    for (size_t pair = 0; pair < 2; pair++) {
        int up = limit, down = limit;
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

/* Keeps what is safe of the column's step, and moves the rest to corrections. */
static void relieve(row *w, size_t step, size_t column, int limit, integer_panel *panel) {
    int left[4] = {w[0][column], w[1][column], w[2][column], w[3][column]};
    take(left, limit);
    for (size_t k = 0; k < 4; k++)
        w[k][column] = (int16_t)(w[k][column] - left[k]);
    while (left[0] | left[1] | left[2] | left[3])
        panel->corrections[panel->correction_count++] =
            (correction){take(left, limit), (uint32_t)(step * WIDEST_PANEL + column)};
}

static void pack_bytes(int16_t limit, const int16_t *weights, size_t steps, integer_panel *panel) {
    for (size_t step = 0; step < steps; step++) {
        row w[4];
        memcpy(w, weights + step * 4 * PANEL, sizeof w);
        row unsafe = is_unsafe(w, limit);
        uint64_t flags[sizeof(row) / 8];
        memcpy(flags, &unsafe, sizeof flags);
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            for (uint64_t bits = flags[i] & 0x0001000100010001; bits; bits &= bits - 1)
                relieve(w, step, 4 * i + (size_t)__builtin_ctzll(bits) / 16, limit, panel);
        row low = (w[0] & 0xff) | (row)((word_vec)w[1] << 8),
            high = (w[2] & 0xff) | (row)((word_vec)w[3] << 8);
        for (size_t i = 0; i < PANEL; i++)
            panel->steps[step * PANEL + i] = (uint16_t)low[i] | (uint32_t)(uint16_t)high[i] << 16;
    }
}

void ISA_SYMBOL(pack_integer_panel)(integer_method method, const int16_t *weights, size_t steps,
                                    integer_panel *panel, int32_t *totals) {
    uint32_t sums[PANEL] = {0};
    for (size_t k = 0; k < steps * ISA_SYMBOL(integer_gemm_table).rows[method].kr; k++)
        for (size_t i = 0; i < PANEL; i++)
            sums[i] = (uint32_t)(sums[i] + (int64_t)weights[k * PANEL + i]);
    memcpy(totals, sums, sizeof sums);
    if (method != MULTIPLY_WORDS) {
        pack_bytes(limit_of(method), weights, steps, panel);
        return;
    }
    uint32_t *out = panel->steps;
    for (size_t step = 0; step < steps; step++, weights += (size_t)2 * PANEL, out += PANEL)
        for (size_t i = 0; i < PANEL; i++)
            out[i] = (uint16_t)weights[i] | (uint32_t)(uint16_t)weights[PANEL + i] << 16;
}
