/* From one query's scores to its weights: scale, cap, masks and softmax. */
#include "cpu/attention/attention.h"

#include <math.h>
#include <string.h>

static void fill(float *row, size_t begin, size_t end, float x) {
    for (size_t i = begin; i < end; i++)
        row[i] = x;
}

static void expand_mask(const attention_head *h, size_t offset, float *bias) {
    const attention_layer *l = &h->p->layer;
    size_t count = (size_t)(l->mask.t ? min_int(l->mask_length, l->keys) : l->keys),
           given = l->mask.strides[AXIS_WIDTH] ? count : 1;
    if (!l->mask.t)
        bias[0] = 0;
    else if (l->mask.t->type == LINNET_BOOL)
        h->kernels->mask_to_bias(bias, (const uint8_t *)l->mask.t->data + offset, given);
    else
        memcpy(bias, floats_of(l->mask.t) + offset, given * sizeof(float));
    fill(bias, given, count, bias[0]);
}

static void add_padding(const attention_head *h, size_t query, float *bias) {
    const attention_layer *l = &h->p->layer;
    size_t keys = (size_t)l->keys;
    const int32_t *given = l->padding->data;
    if (l->padding->rank == 1) {
        range real = keys_between_padding(l, h->item);
        for (size_t key = 0; key < keys; key++)
            bias[key] += key < real.begin || key >= real.end ? l->padding_score : 0;
        return;
    }
    given += padding_row(l, h->item, query);
    for (size_t key = 0; key < keys; key++)
        bias[key] += given[key] <= 0 ? l->padding_score : 0;
}

static const float *hide_blocks(attention_head *h, size_t head, size_t query) {
    const attention_layer *l = &h->p->layer;
    size_t position = (size_t)h->span.start + query, keys = (size_t)l->keys;
    float *bias = h->scratch + h->p->bias_at;
    for (size_t key = 0; key <= position && key < keys; key += l->block_size)
        fill(bias, key, min_size(key + l->block_size, keys),
             sees_block(l, head, position, key / l->block_size) ? 0 : -INFINITY);
    return bias;
}

/* The numbers to add to a query's scores, or null. */
static const float *bias_row(attention_head *h, size_t head, size_t query) {
    const attention_layer *l = &h->p->layer;
    size_t offset = view_row(&l->mask, h->item, head, query),
           padding = l->padding && l->padding->rank == 3 ? query : 0;
    if (l->block_rows)
        return hide_blocks(h, head, query);
    if (!l->padding && !l->mask.t)
        return NULL;
    if (!l->padding && l->mask.t->type != LINNET_BOOL && l->mask.strides[AXIS_WIDTH])
        return floats_of(l->mask.t) + offset;
    float *bias = h->scratch + h->p->bias_at;
    if (h->bias_of[0] == offset && h->bias_of[1] == padding)
        return bias;
    h->bias_of[0] = offset;
    h->bias_of[1] = padding;
    expand_mask(h, offset, bias);
    if (l->padding)
        add_padding(h, query, bias);
    return bias;
}

static void report(const attention_head *h, score_stage stage, size_t head, size_t query,
                   const float *scores) {
    const attention_layer *l = &h->p->layer;
    if (l->scores.t && l->score_stage == stage)
        memcpy((float *)l->scores.t->data + view_row(&l->scores, h->item, head, query), scores,
               (size_t)l->keys * sizeof(float));
}

static void scale_scores(const attention_head *h, float *scores, range keys, float factor) {
    if (keys.begin < keys.end)
        apply_binary(h->isa, BINARY_MULTIPLY, scores + keys.begin, scores + keys.begin, 1, &factor,
                     0, keys.end - keys.begin);
}

/* What the softmax kernel does in passing, in steps that can be capped, shown and added to. */
static void scale_and_mask_scores(const attention_head *h, size_t head, size_t query, range seen,
                                  const float *bias, float *scores) {
    static const activation squash = {ACTIVATION_TANH};
    const attention_layer *l = &h->p->layer;
    range keys = l->scores.t ? (range){0, (size_t)l->keys} : seen;
    scale_scores(h, scores, keys, h->p->scale);
    report(h, AFTER_PRODUCT, head, query, scores);
    if (l->softcap > 0) {
        scale_scores(h, scores, keys, 1 / l->softcap);
        maths_config_for(h->isa)->tanh(&squash, scores + keys.begin, scores + keys.begin, 1,
                                       keys.end - keys.begin, 0);
        scale_scores(h, scores, keys, l->softcap);
    }
    report(h, AFTER_SOFTCAP, head, query, scores);
    if (bias)
        apply_binary(h->isa, BINARY_ADD, scores + seen.begin, scores + seen.begin, 1,
                     bias + seen.begin, 1, seen.end - seen.begin);
    fill(scores, keys.begin, seen.begin, (float)l->hidden_score);
    fill(scores, seen.end, keys.end, (float)l->hidden_score);
    report(h, AFTER_MASK, head, query, scores);
}

float weigh_scores(attention_head *h, size_t head, size_t query, range computed, float *scores) {
    const attention_layer *l = &h->p->layer;
    range seen = sight_of_query(h, query);
    size_t count = seen.end - seen.begin;
    const float *bias = count ? bias_row(h, head, h->first_query + query) : NULL;
    bias = bias ? bias + h->first_key : NULL;
    float scale = h->p->scale, total = 0, largest = -INFINITY, *first = scores + seen.begin;
    if (l->softcap > 0 || l->has_sink || l->scores.t) {
        scale_and_mask_scores(h, head, query, seen, bias, scores);
        scale = 1;
        bias = NULL;
    }
    /* A row has room for one more, and for padding. */
    if (l->has_sink)
        first[count] = l->sinks ? floats_of(l->sinks)[head] : 0;
    if (count)
        total = h->kernels->exponentiate(first, scale, bias ? bias + seen.begin : NULL,
                                         l->mask_replaces, count + l->has_sink, &largest);
    if (h->partials) {
        h->partials[query * h->p->group + head % h->p->group] = (partial_sum){largest, total};
        total = 1;
    }
    if (!count || gives_zeros(l->nan_rule, total)) {
        seen.end = seen.begin;
        total = 1;
    }
    if (computed.begin < seen.begin)
        memset(scores + computed.begin, 0, (seen.begin - computed.begin) * sizeof(float));
    if (seen.end < computed.end)
        memset(scores + seen.end, 0, (computed.end - seen.end) * sizeof(float));
    if (!l->scores.t)
        return 1 / total;
    scale_scores(h, scores, seen, 1 / total);
    report(h, AFTER_SOFTMAX, head, query, scores);
    return 1;
}
