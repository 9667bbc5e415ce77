/* The operators with which a rewrite skips padding.
 *
 * A dense tensor has a row for each token of each item: items are its first axis, and tokens
 * another. If the token axis is given as 0, the two are flattened into one. A packed tensor has one
 * item, whose tokens are those that a row set lists, end to end. */
#ifndef LINNET_OPS_ATTENTION_PACKED_ROWS_H
#define LINNET_OPS_ATTENTION_PACKED_ROWS_H

#include "ops/attention/attention.h"

/* A row set is an int64 tensor with one of these for each item. One more has the dense number of
 * tokens as its length, and the packed number as its offset. */
typedef struct {
    int64_t begin, length, offset;
} item_rows;

static inline const item_rows *rows_of_item(const tensor *set, size_t item) {
    return (const item_rows *)set->data + item;
}
static inline const item_rows *rows_in_all(const tensor *set) {
    return rows_of_item(set, (size_t)set->dims[0] - 1);
}

/* ---- LiveRows ---- */

enum { MOST_ROW_SOURCES = 8 };

typedef struct {
    enum {
        PICKED_TOKENS, /* from `begin` to `end`, which count as a Slice's do. It has no input. */
        PICKED_ROWS,   /* a Gather's indices into the items and tokens, flattened */
        PICKED_PAIRS,  /* a GatherND's, of an item and a token */
        WEIGHTS,       /* tokens for which these are all 0 are not wanted */
        SCORE_MASK,    /* an attention's, of floats or booleans */
        PADDING_MASK   /* com.microsoft's */
    } kind;
    int axis, rank; /* of the tensor that weights multiply */
    bool is_causal;
    int64_t begin, end;
} row_source;

typedef struct {
    int axis;           /* of the first input, which gives only the numbers of items and tokens */
    bool wants_visible; /* every token that a mask shows is wanted */
    size_t source_count;
    row_source sources[MOST_ROW_SOURCES]; /* for the other inputs */
} live_rows_params;

/* The row sets of the tokens that are wanted, and of those and all that they can see. Then a bool
 * for each token, of whether a mask shows it. */
enum { WANTED_ROWS, LIVE_ROWS, VISIBLE_TOKENS, LIVE_ROWS_OUTPUTS };
extern const op live_rows_op;

/* ---- MoveRows, whose params are axis_params ---- */

/* Packs, unpacks or repacks. An omitted row set stands for the dense form. A dense input
 * broadcasts. Rows that the input lacks are zeros, and so are those whose flag is false. */
enum { MOVED_INPUT, MOVED_FROM, MOVED_TO, MOVED_FLAGS, MOVED_SLOTS };
extern const op move_rows_op;

/* ---- PackedAttention ---- */

/* Its inputs are those of an attention node, and then the row sets of its queries and result, and
 * of its keys and values. Without the second, those are dense. */
typedef struct {
    node dense;                     /* the attention node, of which only the shape rule is used */
    int axes[ATTENTION_RESULT + 1]; /* the token axes; negative for an input without tokens */
    bool queries_lie_with_keys;
} packed_attention_params;

extern const op packed_attention_op;

static inline const tensor *packed_queries(const op_call *c) {
    return c->in[c->node->input_count - 2];
}
static inline const tensor *packed_keys(const op_call *c) {
    return c->in[c->node->input_count - 1];
}

/* The dense layer, but with views of the call's own tensors. */
linnet_status *describe_packed_attention(const op_call *c, attention_layer *l);

#endif
