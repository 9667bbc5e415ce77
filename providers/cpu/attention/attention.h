/* The tuned kernel of every float32 attention layer. A task takes the queries that share one head
 * of keys, a block at a time, through scores, softmax and values while they are in the cache. */
#ifndef LINNET_CPU_ATTENTION_ATTENTION_H
#define LINNET_CPU_ATTENTION_ATTENTION_H

#include "cpu/cpu.h"
#include "cpu/matmul/pack.h"
#include "cpu/microkernels/attention/attention.h"
#include "ops/attention/packed_rows.h"

#include <math.h>

typedef struct {
    attention_layer layer;
    float scale;
    size_t group;      /* query heads for each key head */
    size_t rows;       /* of a key head: for each query, the heads of its group */
    size_t block_rows; /* at most */
    size_t parts;      /* of each key head's blocks */
    /* A few rows take a long cache in this many stretches, or else 1. That follows from the shapes
     * alone. */
    size_t stretches, partials_at;
    bool packs, parallel;
    bool is_packed; /* the call is a PackedAttention */
    /* Whether the keys, and the values, have to be put together. That is done in the present if
     * there is one, and else in the scratch, after that of the threads. */
    bool joins[2];
    size_t joined_at[2];
    /* In a thread's scratch. */
    size_t score_stride, packed_at[2], gathered_at[2], queries_at, results_at, scores_at, bias_at,
        thread_floats;
} attention_plan;

/* One head's keys or values, where the kernel reads them. */
typedef struct {
    const float *first;
    size_t position_stride, width_stride;
} head_rows;

/* Of one row's weights in one stretch, which are relative to its largest score. */
typedef struct {
    float largest, total;
} partial_sum;

/* One key head of one item, on one thread. */
typedef struct {
    const attention_plan *p;
    instruction_set isa;
    const gemm_config *gemm;
    const attention_config *kernels;
    size_t item, key_head;
    attention_span span;
    /* Of a PackedAttention, these have only the item's live tokens, and count from the first. */
    head_view q, y, fresh[2];
    size_t rows, first_query, first_key;
    bool packs;
    range stretch;         /* of the keys */
    partial_sum *partials; /* for each row, if there are several stretches */
    head_rows memory[2];
    float *scratch;
    size_t bias_of[2]; /* the mask's row and the padding's that the scratch holds */
} attention_head;

/* For a query that has keys in sight, whose weights add up to `total`. */
static inline bool gives_zeros(nan_rule rule, float total) {
    return (rule != KEEP_NAN && total == 0) || (rule == ZERO_IF_NAN && isnan(total));
}

static inline range sight_of_query(const attention_head *h, size_t query) {
    range seen = keys_in_sight(&h->p->layer, &h->span, query);
    size_t end = min_size(seen.end, h->stretch.end);
    return (range){min_size(max_size(seen.begin, h->stretch.begin), end), end};
}

/* Turns one query's scores into weights, which are still to be multiplied by the result. Of
 * `computed`, those out of its sight become 0. */
float weigh_scores(attention_head *h, size_t head, size_t query, range computed, float *scores);

/* For a plan whose layer has been described. The call's state is the cpu_target. */
void plan_attention_layer(const op_call *c, step_needs *needs);
linnet_status *run_attention_layer(const op_call *c);

#endif
