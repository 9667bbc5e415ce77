/* com.microsoft's NGramHashMapping and VarlenNGramHashMapping, which hash the n-grams that end at
 * each token into rows of an embedding table. */
#include "ops/attention/sequences.h"
#include "ops/common.h"
#include "ops/expect_shape.h"

enum { IDS, MULTIPLIERS, VOCABULARIES };
/* Of the inputs after those, and after the starts in the ragged form. */
enum { PAST_IDS, HEAD_OFFSETS, END_ID, SEGMENTS, PAST_SEGMENTS, CAPTURE_COUNTS };
enum { STARTS = 3, RAGGED_REST };
enum { HASHES, PRESENT_IDS, PRESENT_SEGMENTS, CAPTURED };

typedef struct {
    int64_t max_ngram_size, n_head_per_ngram, pad_id, reset_on_eos, state_update_capacity;
} hash_params;

/* The ids or the segments of the tokens, and those that came before. */
typedef struct {
    const tensor *now, *past, *present;
} token_labels;

typedef struct {
    const hash_params *p;
    token_sequences sequences;
    size_t history;
    token_labels ids, segments;
    const tensor *offsets, *end_id, *counts, *captured;
} hash_layer;

static linnet_status *check_hashes(const node *n) {
    const hash_params *p = n->params;
    if (p->max_ngram_size < 2 || p->n_head_per_ngram < 1)
        return BAD_MODEL("max_ngram_size must be above 1, and n_head_per_ngram above 0");
    return NULL;
}

static linnet_status *check_ragged_hashes(const node *n) {
    value *const *rest = n->inputs + RAGGED_REST;
    if (!rest[SEGMENTS] && (rest[PAST_SEGMENTS] || n->outputs[PRESENT_SEGMENTS]))
        return BAD_MODEL("past_segment_ids and present_segment_ids need segment_ids");
    TRY(check_capture(((const hash_params *)n->params)->state_update_capacity,
                      rest[CAPTURE_COUNTS]));
    return check_hashes(n);
}

static linnet_status *describe_tokens(const op_call *c, bool is_ragged, hash_layer *l) {
    const tensor *ids = c->in[IDS];
    int rank = is_ragged ? 1 : 2;
    TRY(op_expect_rank(ids, rank, rank));
    if (!is_ragged) {
        l->sequences = equal_sequences(c, ids->dims[0], ids->dims[1]);
        return NULL;
    }
    TRY(describe_ragged_sequences(c, c->in[STARTS], ids->dims[0], &l->sequences));
    dim batch = l->sequences.count, history = (dim)l->history;
    l->segments.past = c->in[RAGGED_REST + PAST_SEGMENTS];
    l->segments.present = c->out[PRESENT_SEGMENTS];
    l->counts = c->in[RAGGED_REST + CAPTURE_COUNTS];
    l->captured = c->out[CAPTURED];
    give_shape(c->out[PRESENT_SEGMENTS], SHAPE(batch, history));
    give_shape(c->out[CAPTURED], SHAPE(batch, l->p->state_update_capacity, history));
    TRY(require_shape(l->segments.past, "past_segment_ids", SHAPE(batch, history)));
    return require_shape(l->counts, "capture_count", SHAPE(batch));
}

static linnet_status *describe_hashes(const op_call *c, hash_layer *l) {
    const hash_params *p = c->params;
    bool is_ragged = c->node->op->check == check_ragged_hashes;
    tensor *const *rest = c->in + (is_ragged ? RAGGED_REST : STARTS);
    dim history = p->max_ngram_size - 1, heads = dim_mul(c->dims, history, p->n_head_per_ngram);
    *l = (hash_layer){p,
                      .history = (size_t)history,
                      {c->in[IDS], rest[PAST_IDS], c->out[PRESENT_IDS]},
                      {rest[SEGMENTS]},
                      rest[HEAD_OFFSETS],
                      rest[END_ID]};
    TRY(describe_tokens(c, is_ragged, l));
    TRY(op_expect_rank(c->in[MULTIPLIERS], 1, 1));
    TRY(expect_at_least(c->in[MULTIPLIERS]->dims[0], p->max_ngram_size,
                        "the number of multipliers"));
    TRY(require_shape(c->in[VOCABULARIES], "vocab_sizes", SHAPE(heads)));
    TRY(require_shape(l->offsets, "head_offsets", SHAPE(heads)));
    TRY(require_shape(l->ids.past, "past_ids", SHAPE(l->sequences.count, history)));
    TRY(require_shape(l->segments.now, "segment_ids", *l->ids.now));
    TRY(op_expect_scalar(c, (size_t)(rest - c->in) + END_ID));
    give_shape(c->out[PRESENT_IDS], SHAPE(l->sequences.count, history));
    give_shape(c->out[HASHES], *l->ids.now);
    return op_append_dim(c->out[HASHES], heads);
}

static linnet_status *infer_hashes(op_call *c) {
    hash_layer l;
    return describe_hashes(c, &l);
}

/* One sequence. Its positions count from the start of its history. */
typedef struct {
    const hash_layer *l;
    size_t item;
    range tokens;
    int64_t missing; /* the id of a position that is out of sight */
} hashed_item;

static int64_t label_at(const hashed_item *h, const token_labels *labels, size_t at,
                        int64_t absent) {
    if (at >= h->l->history)
        return index_at(labels->now, h->tokens.begin + at - h->l->history);
    return labels->past ? index_at(labels->past, h->item * h->l->history + at) : absent;
}

static int64_t id_at(const hashed_item *h, size_t at) {
    return label_at(h, &h->l->ids, at, h->missing);
}

/* Without a past, the history is in the first token's segment. */
static int64_t segment_at(const hashed_item *h, size_t at) {
    const token_labels *segments = &h->l->segments;
    return label_at(h, segments, at,
                    h->tokens.begin < h->tokens.end ? index_at(segments->now, h->tokens.begin) : 0);
}

/* Whether later tokens see neither this position nor any before it. */
static bool is_boundary(const hashed_item *h, size_t at) {
    const hash_layer *l = h->l;
    return (l->p->reset_on_eos && l->end_id && id_at(h, at) == h->missing) ||
           (l->segments.now && segment_at(h, at) != segment_at(h, at + 1));
}

static void hash_token(const op_call *c, const hashed_item *h, size_t token) {
    const hash_layer *l = h->l;
    size_t at = token - h->tokens.begin + l->history, heads = (size_t)l->p->n_head_per_ngram;
    uint64_t mix = 0;
    bool is_cut = false;
    for (size_t back = 0; back <= l->history; back++) {
        is_cut |= back && is_boundary(h, at - back);
        mix ^= (uint64_t)(is_cut ? h->missing : id_at(h, at - back)) *
               (uint64_t)index_at(c->in[MULTIPLIERS], back);
        int64_t wrapped = c->out[HASHES]->type == LINNET_INT32 ? (int32_t)mix : (int64_t)mix;
        for (size_t i = 0; back && i < heads; i++) {
            size_t head = (back - 1) * heads + i;
            int64_t size = index_at(c->in[VOCABULARIES], head), hash = wrapped % size;
            uint64_t offset = l->offsets ? (uint64_t)index_at(l->offsets, head) : 0;
            set_int(c->out[HASHES], token * l->history * heads + head,
                    (int64_t)((uint64_t)(hash < 0 ? hash + size : hash) + offset));
        }
    }
}

static void give_states(const hashed_item *h) {
    const hash_layer *l = h->l;
    size_t length = h->tokens.end - h->tokens.begin, capacity = (size_t)l->p->state_update_capacity,
           captured = captured_tokens(&l->sequences, l->counts, (int64_t)capacity, h->item);
    for (size_t step = 0; l->captured && step < capacity; step++)
        for (size_t i = 0; i < l->history; i++)
            set_int(l->captured, (h->item * capacity + step) * l->history + i,
                    step < captured ? id_at(h, step + 1 + i) : l->p->pad_id);
    for (size_t i = 0; i < l->history; i++) {
        if (l->ids.present)
            set_int(l->ids.present, h->item * l->history + i, id_at(h, length + i));
        if (l->segments.present)
            set_int(l->segments.present, h->item * l->history + i, segment_at(h, length + i));
    }
}

static linnet_status *run_hashes(const op_call *c) {
    hash_layer l;
    TRY(describe_hashes(c, &l));
    TRY(check_sequences(&l.sequences));
    for (size_t i = 0; i < tensor_count(c->in[VOCABULARIES]); i++)
        if (index_at(c->in[VOCABULARIES], i) < 1)
            return INVALID("vocab_sizes holds %" PRId64 ", but all must be above 0",
                           index_at(c->in[VOCABULARIES], i));
    hashed_item h = {&l, .missing = l.end_id ? index_at(l.end_id, 0) : l.p->pad_id};
    for (; h.item < (size_t)l.sequences.count && !stop_due(); h.item++) {
        h.tokens = sequence_at(&l.sequences, h.item);
        for (size_t token = h.tokens.begin; token < h.tokens.end && !stop_due(); token++)
            hash_token(c, &h, token);
        give_states(&h);
    }
    return NULL;
}

#define HASH_ATTRIBUTES                                                                            \
    INT_REQUIRED(hash_params, max_ngram_size), INT_REQUIRED(hash_params, n_head_per_ngram),        \
        INT_REQUIRED(hash_params, pad_id), INT_OR(hash_params, reset_on_eos, 0)

const op *const ngram_hash_ops[] = {
    OP(NGramHashMapping, 1, "TTT?TTTI>T?T", TYPES_INDEX, infer_hashes, run_hashes, MICROSOFT,
       .check = check_hashes, PARAMS(hash_params, HASH_ATTRIBUTES)),
    OP(VarlenNGramHashMapping, 1, "TTTI?TTTIII>T?TIT", TYPES_INDEX, infer_hashes, run_hashes,
       MICROSOFT, .check = check_ragged_hashes,
       PARAMS(hash_params, HASH_ATTRIBUTES, INT_OR(hash_params, state_update_capacity, 0))),
    NULL,
};
