/* What an attention layer's description means. */
#include "ops/attention/attention.h"
#include "ops/expect_shape.h"

#include <inttypes.h>
#include <math.h>

head_view view_in_order(const tensor *t) {
    head_view v = {t};
    size_t stride = 1;
    for (int back = 1; t && back <= t->rank && back <= ATTENTION_AXES; back++) {
        dim size = t->dims[t->rank - back];
        v.strides[ATTENTION_AXES - back] = size == 1 ? 0 : stride;
        stride *= (size_t)size;
    }
    return v;
}

head_view view_side_by_side(const tensor *t, size_t first, dim width) {
    head_view v = {t, first, {[AXIS_HEAD] = (size_t)width, [AXIS_WIDTH] = 1}};
    if (t && t->rank > 1) {
        v.strides[AXIS_BATCH] = tensor_span(t, 1, t->rank);
        v.strides[AXIS_POSITION] = tensor_span(t, 2, t->rank);
    }
    return v;
}

static int64_t last_key(const attention_layer *l, size_t item) {
    return int_at(l->last_keys, item) - l->last_keys_count_from_one;
}

attention_span span_of_item(const attention_layer *l, size_t item) {
    attention_span s = {(size_t)l->past, (size_t)l->fresh, (size_t)l->keys, (size_t)l->queries,
                        l->past};
    if (l->key_counts) {
        s.valid = (size_t)clamp_int(int_at(l->key_counts, item), 0, l->keys);
        s.start = (int64_t)s.valid - l->queries;
    } else if (l->last_keys) {
        int64_t valid = last_key(l, item) + 1, queries = l->query_counts
                                                             ? int_at(l->query_counts, item)
                                                             : min_int(l->queries, valid);
        s.valid = (size_t)valid;
        s.start = valid - queries;
        s.past = (size_t)(l->fresh ? s.start : valid);
        if (l->query_counts)
            s.queries = (size_t)queries;
        s.fresh = min_size(s.fresh, s.queries);
    }
    return s;
}

range keys_in_sight(const attention_layer *l, const attention_span *span, size_t query) {
    int64_t here = span->start + (int64_t)query, end = (int64_t)span->valid;
    if (l->mask.t)
        end = min_int(end, l->mask_length);
    if (l->after >= 0 && end - here > l->after)
        end = max_int(here + l->after + 1, 0);
    int64_t begin = l->before >= 0 && here > l->before ? here - l->before : 0;
    return (range){(size_t)min_int(begin, end), (size_t)end};
}

static int64_t source_beam(const attention_layer *l, size_t item, size_t key) {
    return int_at(l->beam_sources, item * (size_t)l->beam_sources->dims[2] + key);
}

size_t item_with_key(const attention_layer *l, size_t item, size_t key) {
    return item - item % (size_t)l->beam_sources->dims[1] + (size_t)source_beam(l, item, key);
}

range keys_between_padding(const attention_layer *l, size_t item) {
    const tensor *t = l->padding;
    int64_t begin = t->dims[0] == 2 * l->batch ? int_at(t, (size_t)l->batch + item) : 0;
    return (range){(size_t)max_int(begin, 0), (size_t)max_int(int_at(t, item), 0)};
}

size_t padding_row(const attention_layer *l, size_t item, size_t query) {
    return (l->padding->rank == 3 ? item * (size_t)l->queries + query : item) * (size_t)l->keys;
}

bool sees_block(const attention_layer *l, size_t head, size_t position, size_t block) {
    size_t layout = head % (size_t)l->block_rows->dims[0],
           row = layout * (size_t)l->block_rows->dims[1] + position / l->block_size,
           columns = layout * (size_t)l->block_columns->dims[1];
    for (int64_t at = int_at(l->block_rows, row); at < int_at(l->block_rows, row + 1); at++)
        if (int_at(l->block_columns, columns + (size_t)at) == (int64_t)block)
            return true;
    return false;
}

double attention_scale(const attention_layer *l) {
    return isnan(l->scale) ? 1 / sqrt((double)l->memory[KEYS].width) : l->scale;
}

static linnet_status *check_item(const attention_layer *l, size_t item) {
    int64_t last = last_key(l, item), given = int_at(l->last_keys, item);
    const char *name = l->last_keys_count_from_one ? "key_total_sequence_lengths" : "seqlens_k";
    if (last < 0 || last >= l->keys)
        return INVALID("%s holds %" PRId64 ", but total_sequence_length is %" PRId64, name, given,
                       l->keys);
    int64_t queries = l->query_counts ? int_at(l->query_counts, item) : 0;
    if (queries < 0 || queries > min_int(l->queries, last + 1))
        return INVALID("query_seqlens holds %" PRId64 ", for %" PRId64 " queries and %" PRId64
                       " keys",
                       queries, l->queries, last + 1);
    attention_span s = span_of_item(l, item);
    if (s.past > (size_t)l->past || s.past + s.fresh > (size_t)l->capacity)
        return INVALID("%s holds %" PRId64 ", but there are %" PRId64 " past keys and %" PRId64
                       " new ones",
                       name, given, l->past, l->fresh);
    return check_rotation(&l->rotation, item, s.queries, (size_t)s.start);
}

static linnet_status *check_beam_sources(const attention_layer *l, size_t item) {
    for (size_t key = 0; key < (size_t)l->past; key++) {
        int64_t beam = source_beam(l, item, key);
        if (beam < 0 || beam >= l->beam_sources->dims[1])
            return INVALID("cache_indirection holds %" PRId64 ", for %" PRId64 " beams", beam,
                           l->beam_sources->dims[1]);
    }
    return NULL;
}

static linnet_status *check_blocks(const attention_layer *l) {
    size_t rows = (size_t)l->block_rows->dims[1] - 1;
    if (divide_up((size_t)max_int(l->keys, l->queries), l->block_size) > rows)
        return INVALID("block_row_indices has %zu rows of blocks, too few for %" PRId64 " keys",
                       rows, max_int(l->keys, l->queries));
    for (size_t i = 0; i < tensor_count(l->block_rows); i++)
        if (int_at(l->block_rows, i) < 0 || int_at(l->block_rows, i) > l->block_columns->dims[1])
            return INVALID("block_row_indices holds %" PRId64 ", for %" PRId64 " columns",
                           int_at(l->block_rows, i), l->block_columns->dims[1]);
    return NULL;
}

linnet_status *check_attention_lengths(const attention_layer *l) {
    TRY(l->block_rows ? check_blocks(l) : NULL);
    for (size_t item = 0; l->beam_sources && item < (size_t)l->batch; item++)
        TRY(check_beam_sources(l, item));
    for (size_t item = 0; l->last_keys && item < (size_t)l->batch; item++)
        TRY(check_item(l, item));
    return NULL;
}

linnet_status *describe_attention(const op_call *c, attention_layer *l) {
    op_call copy = *c;
    *l = (attention_layer){.before = -1, .after = -1};
    return ((const attention_detail *)c->node->op->detail)->describe(&copy, l);
}

linnet_status *infer_attention(op_call *c) {
    attention_layer l = {0};
    return ((const attention_detail *)c->node->op->detail)->describe(c, &l);
}

linnet_status *measure_past(const op_call *c, attention_layer *l, tensor *const *past) {
    if (!past[KEYS] != !past[VALUES])
        return INVALID("past_key and past_value must be given together");
    if (past[KEYS]) {
        TRY(op_expect_rank(past[KEYS], 4, 4));
        l->past = past[KEYS]->dims[AXIS_POSITION];
    }
    l->keys = l->capacity = dim_add(c->dims, l->past, l->fresh);
    return NULL;
}

linnet_status *describe_caches(attention_layer *l, tensor *const *past, tensor *const *present) {
    for (size_t i = KEYS; i <= VALUES; i++) {
        attention_memory *m = &l->memory[i];
        TRY(require_shape(past[i], i == KEYS ? "past_key" : "past_value",
                          SHAPE(l->batch, l->key_heads, l->past, m->width)));
        give_shape(present[i], SHAPE(l->batch, l->key_heads, l->capacity, m->width));
        m->past = view_in_order(past[i]);
        m->present = view_in_order(present[i]);
    }
    return NULL;
}

void describe_results(const op_call *c, attention_layer *l, tensor *scores) {
    dim width = l->memory[VALUES].width;
    give_shape(c->out[0], SHAPE(l->batch, l->queries, dim_mul(c->dims, l->heads, width)));
    give_shape(scores, SHAPE(l->batch, l->heads, l->queries, l->keys));
    l->y = view_side_by_side(c->out[0], 0, width);
    l->scores = view_in_order(scores);
}

linnet_status *describe_attention_bias(attention_layer *l, const tensor *bias) {
    if (!bias)
        return NULL;
    l->mask = view_in_order(bias);
    l->mask_length = l->keys;
    TRY(op_expect_rank(bias, 4, 4));
    return require_shape(bias, "attention_bias",
                         SHAPE(bias->dims[0] == 1 ? 1 : l->batch, bias->dims[1] == 1 ? 1 : l->heads,
                               l->queries, l->keys));
}
