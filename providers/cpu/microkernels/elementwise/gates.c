/* Gated activations and sums. */
#include "cpu/microkernels/elementwise/gates.h"
#include "cpu/microkernels/maths.h"

static void swiglu_kernel(float *y, const float *pairs, size_t count, float alpha, float beta,
                          float limit) {
    for (size_t at = 0; at < count; at += LANES) {
        size_t left = 2 * (count - at);
        float both[2 * LANES], gates[LANES], values[LANES];
        vec_store(both, vec_load_some(pairs + 2 * at, left));
        vec_store(both + LANES,
                  left > LANES ? vec_load_some(pairs + 2 * at + LANES, left - LANES) : vec_of(0));
        /* A loop of fixed length, which the compiler turns into shuffles. */
        for (size_t i = 0; i < LANES; i++) {
            gates[i] = both[2 * i];
            values[i] = both[2 * i + 1];
        }
        vec gate = vec_min(vec_of(limit), vec_load(gates));
        swish_each(&gate, 1, alpha);
        vec_store_some(y + at, gate * (vec_clamp(vec_load(values), -limit, limit) + beta),
                       count - at);
    }
}

static void add_gated_kernel(float *y, const float *a, const float *b, float gate, size_t count) {
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        vec_store(y + at, vec_load(a + at) + vec_load(b + at) * gate);
    if (at < count)
        vec_store_part(y + at,
                       vec_load_part(a + at, count - at) + vec_load_part(b + at, count - at) * gate,
                       count - at);
}

const gates_config ISA_SYMBOL(gates_config) = {swiglu_kernel, add_gated_kernel};
