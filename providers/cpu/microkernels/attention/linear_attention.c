/* The delta rule. The columns of a state are independent, so a strip of them that fits in the
 * nearest cache takes all the tokens, with one pass over it for each. */
#include "cpu/microkernels/attention/stateful.h"
#include "cpu/microkernels/reduce/sum.h"

enum { STRIP = TILE_VECTORS * LANES, CHAINED_ROWS = 4 };

typedef struct {
    vec update[TILE_VECTORS], result[TILE_VECTORS];
    vec recalled[TILE_VECTORS]; /* the next token's key times the state */
} strip_sums;

INLINE vec load_lanes(const float *row, size_t v, size_t columns) {
    return columns > v * LANES ? vec_load_some(row + v * LANES, columns - v * LANES) : vec_of(0);
}

INLINE void store_lanes(float *row, size_t v, size_t columns, vec x) {
    if (columns > v * LANES)
        vec_store_some(row + v * LANES, x, columns - v * LANES);
}

/* Finishes the token before `next`, if it `ends` one, and decays the state for that one, if it
 * `begins` it. The first pass reads the past, and the last writes the present. */
INLINE void pass(const delta_run *r, size_t next, size_t first, size_t columns, strip_sums *s,
                 bool ends, bool begins) {
    size_t depth = r->depth, width = r->width;
    const float *coming = r->factors + next * FACTOR_ROWS * depth,
                *own = ends ? coming - FACTOR_ROWS * depth : coming, *past = r->past + first;
    float *strip = r->strip, *present = r->present + first;
    FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
        s->result[v] = s->recalled[v] = vec_of(0);
    for (size_t i = 0; i < depth; i++, strip += STRIP) {
        vec key = vec_of(own[FACTOR_KEY * depth + i]),
            query = vec_of(own[FACTOR_QUERY * depth + i]),
            decay = vec_of(begins ? coming[FACTOR_DECAY * depth + i] : 1),
            next_key = vec_of(begins ? coming[FACTOR_KEY * depth + i] : 0);
        FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {
            vec x = ends ? vec_fma(key, s->update[v], vec_load(strip + v * LANES))
                         : load_lanes(past + i * width, v, columns);
            if (ends)
                s->result[v] = vec_fma(query, x, s->result[v]);
            if (begins) {
                x *= decay;
                s->recalled[v] = vec_fma(next_key, x, s->recalled[v]);
                vec_store(strip + v * LANES, x);
            } else {
                store_lanes(present + i * width, v, columns, x);
            }
        }
    }
}

INLINE void find_update(const delta_run *r, size_t token, size_t first, size_t columns,
                        strip_sums *s) {
    FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++) {
        vec x = load_lanes(r->values + token * r->value_stride + first, v, columns);
        s->update[v] = r->rates ? (x - s->recalled[v]) * r->rates[token] : x;
        if (r->updates)
            store_lanes(r->updates + token * r->width + first, v, columns, s->update[v]);
    }
}

INLINE void recall_strip(const delta_run *r, size_t first, size_t columns) {
    strip_sums s;
    pass(r, 0, first, columns, &s, false, true);
    for (size_t token = 0; token < r->tokens; token++) {
        find_update(r, token, first, columns, &s);
        if (token + 1 < r->tokens) {
            /* A head's values lie too far apart for the processor to look ahead. */
            for (size_t at = 0; at < columns; at += LINE_FLOATS) {
                __builtin_prefetch(r->values + (token + 1) * r->value_stride + first + at);
                __builtin_prefetch(r->results + token * r->result_stride + first + at, 1);
            }
            pass(r, token + 1, first, columns, &s, true, true);
        } else {
            pass(r, token + 1, first, columns, &s, true, false);
        }
        FOR_UNROLLED (size_t v = 0; v < TILE_VECTORS; v++)
            store_lanes(r->results + token * r->result_stride + first, v, columns, s.result[v]);
    }
}

static void recall_kernel(const delta_run *run) {
    const delta_run r = *run;
    size_t first = 0;
    for (; first + STRIP <= r.width; first += STRIP)
        recall_strip(&r, first, STRIP);
    if (first < r.width)
        recall_strip(&r, first, r.width - first);
}

/* Each row of the transposed state is a column of its own. */
INLINE void recall_rows(const delta_run *r, size_t first, size_t rows) {
    size_t depth = r->depth;
    const float *decay = r->factors + FACTOR_DECAY * depth, *key = r->factors + FACTOR_KEY * depth,
                *query = r->factors + FACTOR_QUERY * depth, *past = r->past + first * depth;
    vec sums[CHAINED_ROWS], updates[CHAINED_ROWS];
    FOR_UNROLLED (size_t j = 0; j < rows; j++)
        sums[j] = vec_of(0);
    for (size_t i = 0; r->rates && i < depth; i += LANES) {
        vec probe = vec_load_some(decay + i, depth - i) * vec_load_some(key + i, depth - i);
        FOR_UNROLLED (size_t j = 0; j < rows; j++)
            sums[j] = vec_fma(probe, vec_load_some(past + j * depth + i, depth - i), sums[j]);
    }
    FOR_UNROLLED (size_t j = 0; j < rows; j++) {
        float x = r->values[first + j];
        if (r->rates)
            x = (x - vec_total(sums[j])) * r->rates[0];
        if (r->updates)
            r->updates[first + j] = x;
        updates[j] = vec_of(x);
        sums[j] = vec_of(0);
    }
    for (size_t i = 0; i < depth; i += LANES) {
        size_t lanes = depth - i;
        vec kept = vec_load_some(decay + i, lanes), added = vec_load_some(key + i, lanes),
            read = vec_load_some(query + i, lanes);
        FOR_UNROLLED (size_t j = 0; j < rows; j++) {
            vec x = vec_fma(added, updates[j], vec_load_some(past + j * depth + i, lanes) * kept);
            vec_store_some(r->present + (first + j) * depth + i, x, lanes);
            sums[j] = vec_fma(read, vec_keep(x, lanes, 0), sums[j]);
        }
    }
    FOR_UNROLLED (size_t j = 0; j < rows; j++)
        r->results[first + j] = vec_total(sums[j]);
}

static void recall_transposed_kernel(const delta_run *run) {
    const delta_run r = *run;
    size_t first = 0;
    for (; first + CHAINED_ROWS <= r.width; first += CHAINED_ROWS)
        recall_rows(&r, first, CHAINED_ROWS);
    for (; first < r.width; first++)
        recall_rows(&r, first, 1);
}

static void to_length_kernel(float *y, const float *x, size_t count, float factor, float epsilon) {
    factor /= sqrtf((float)sum_around(x, count, 0, true) + epsilon);
    for (size_t at = 0; at < count; at += LANES)
        vec_store_some(y + at, vec_load_some(x + at, count - at) * factor, count - at);
}

static void fill_kernel(float *y, float x, size_t count) {
    for (size_t at = 0; at < count; at += LANES)
        vec_store_some(y + at, vec_of(x), count - at);
}

const linear_attention_config ISA_SYMBOL(linear_attention_config) = {
    STRIP, recall_kernel, recall_transposed_kernel, to_length_kernel, fill_kernel};
