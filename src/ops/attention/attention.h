/* Every operator that is softmax(Q K^T) V describes itself as an attention_layer. One plain kernel
 * and one tuned kernel then serve them all. */
#ifndef LINNET_OPS_ATTENTION_ATTENTION_H
#define LINNET_OPS_ATTENTION_ATTENTION_H

#include "ops/attention/rotary.h"
#include "ops/fused.h"

/* Some of a tensor's elements as [batch, head, position, width]. */
typedef struct {
    const tensor *t; /* null if there are none */
    size_t first, strides[ATTENTION_AXES];
} head_view;

/* Of a tensor that broadcasts to those four axes. */
head_view view_in_order(const tensor *t);
/* Of a tensor of [batch, position, ...] whose heads lie side by side from `first` on. A vector is
 * the same for all positions. */
head_view view_side_by_side(const tensor *t, size_t first, dim width);

static inline size_t view_row(const head_view *v, size_t item, size_t head, size_t position) {
    return v->first + item * v->strides[AXIS_BATCH] + head * v->strides[AXIS_HEAD] +
           position * v->strides[AXIS_POSITION];
}

/* The keys or the values. */
typedef struct {
    head_view past, fresh, present;
    head_view bias; /* of the fresh ones */
    dim width;
} attention_memory;

enum { KEYS, VALUES };
typedef enum { AFTER_PRODUCT, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX } score_stage;
/* What a query gets if its weights are not numbers: all were minus infinity, or worse. */
typedef enum { KEEP_NAN, ZERO_IF_ALL_HIDDEN, ZERO_IF_NAN } nan_rule;

typedef struct {
    dim batch, heads, key_heads, queries;
    dim past, fresh; /* positions in those tensors */
    dim keys;        /* the most that any item has */
    dim capacity;    /* positions in the present */
    head_view q, q_bias, y;
    attention_memory memory[2];
    rotation rotation; /* of the queries and the fresh keys */

    float scale; /* NaN for one over the root of the width */
    float softcap;
    head_view mask;     /* added to the scores; a bool hides where it is false */
    bool mask_replaces; /* see fused_attention_params */
    dim mask_length;    /* it hides all later keys */
    /* com.microsoft's masks: each item's end, perhaps followed by each one's start, or [batch, key]
     * or [batch, query, key] with 0 for padding. Padding gets `padding_score` added. */
    const tensor *padding;
    float padding_score;
    nan_rule nan_rule;
    /* Which square blocks of the scores are seen, as compressed sparse rows. Heads take the layouts
     * in turn. Null for all. */
    const tensor *block_rows, *block_columns;
    size_t block_size;
    int64_t before, after; /* how far from itself a query sees; negative for no limit */
    bool has_sink;         /* one more score, which takes weight and has no value */
    const tensor *sinks;   /* for each head; null for zeros */

    /* Each item's number of keys, of which its queries are the last. */
    const tensor *key_counts;
    /* Each item's last key. Its fresh ones end there, and its past may not be full. */
    const tensor *last_keys;
    const tensor *query_counts;    /* with those: how many queries are not padding */
    bool last_keys_count_from_one; /* they are counts of keys, and not positions */
    bool shares_buffer; /* the past has `capacity` positions too, and the present keeps them all */
    /* With that and one query, [group, beam, position]: the beam whose past holds each position. */
    const tensor *beam_sources;

    head_view scores; /* an output */
    score_stage score_stage;
    double hidden_score; /* what it shows for a key that is out of sight, AFTER_MASK */
} attention_layer;

/* One item's keys are `past` and then `fresh` of those given, and `valid` of them count. Its first
 * query is at position `start`. */
typedef struct {
    size_t past, fresh, valid;
    size_t queries; /* that have a position to be turned by */
    int64_t start;
} attention_span;

attention_span span_of_item(const attention_layer *l, size_t item);
range keys_in_sight(const attention_layer *l, const attention_span *span, size_t query);
/* The item in whose past an item finds a key. */
size_t item_with_key(const attention_layer *l, size_t item, size_t key);
/* For padding of rank 1, and for a higher rank: where a query's row starts. */
range keys_between_padding(const attention_layer *l, size_t item);
size_t padding_row(const attention_layer *l, size_t item, size_t query);
/* Whether a query at this position sees a block of keys. */
bool sees_block(const attention_layer *l, size_t head, size_t position, size_t block);
double attention_scale(const attention_layer *l);
/* Refuses lengths and positions that are out of range. The functions above rely on it. */
linnet_status *check_attention_lengths(const attention_layer *l);

/* An operator's `detail`. Its function checks the inputs' shapes, gives the outputs theirs, and
 * fills in a layer that starts as zeros, with no limit to its sight. */
typedef struct {
    linnet_status *(*describe)(op_call *c, attention_layer *l);
} attention_detail;

linnet_status *describe_attention(const op_call *c, attention_layer *l);
/* These take the keys and then the values. The first sets `past`, and the sizes that follow from
 * adding the fresh ones. The second checks the past's other sizes, and shapes the present. */
linnet_status *measure_past(const op_call *c, attention_layer *l, tensor *const *past);
linnet_status *describe_caches(attention_layer *l, tensor *const *past, tensor *const *present);
/* com.microsoft's attention_bias, which may be null. */
linnet_status *describe_attention_bias(attention_layer *l, const tensor *bias);
/* Shapes a result of [batch, query, all heads], and the scores if they are wanted. */
void describe_results(const op_call *c, attention_layer *l, tensor *scores);

linnet_status *infer_attention(op_call *c);
size_t attention_scratch(const op_call *c);
linnet_status *run_plain_attention(const op_call *c);

#define ATTENTION_LAYER(describe)                                                                  \
    TYPES_FLOAT, infer_attention, run_plain_attention, .scratch_size = attention_scratch,          \
                                                       .detail = &(const attention_detail) {       \
        describe                                                                                   \
    }

/* ---- com.microsoft's Attention, for operators that differ only in their projection ---- */

typedef struct {
    int64_t num_heads, unidirectional, do_rotary, past_present_share_buffer;
    float scale, mask_filter_value;
    int_list qkv_hidden_sizes;
} multi_head_params;

#define MULTI_HEAD_ATTRIBUTES                                                                      \
    INT_REQUIRED(multi_head_params, num_heads), INT_OR(multi_head_params, unidirectional, 0),      \
        FLOAT_OR(multi_head_params, scale, 0),                                                     \
        FLOAT_OR(multi_head_params, mask_filter_value, -10000)

/* What follows the projection, with multi_head_params. Its outputs are the result and the present.
 * A rewrite may add it to a graph, and a plain kernel may call its functions. */
enum { PROJECTED_INPUT, PROJECTED_PADDING, PROJECTED_PAST, PROJECTED_MASK, PROJECTED_SLOTS };
extern const op projected_attention_op;
linnet_status *check_projected_attention(const node *n);

#endif
