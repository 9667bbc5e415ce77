/* Which nodes treat each token of a text by itself, and where their inputs keep the tokens. For the
 * CPU's graph after its fusions. ops/attention/packed_rows.h says what a token axis is. */
#ifndef LINNET_PASSES_PADDING_TOKEN_AXES_H
#define LINNET_PASSES_PADDING_TOKEN_AXES_H

#include "ops/attention/packed_rows.h"

typedef struct {
    graph *g;
    dim items, tokens, all; /* the last is the product */
    bool may_quantize;      /* by a range that is taken over all tokens */
} batch_shape;

/* In place of an axis. */
enum { NO_TOKENS = -1, MIXES_TOKENS = -2 };

bool has_tokens_at(const batch_shape *b, const value *v, int axis);
/* For a node whose results have their tokens at `axis`. An input that broadcasts counts as having
 * the results' rank. */
int token_axis_of_input(const batch_shape *b, const node *n, size_t slot, int axis);
bool keeps_tokens_apart(const batch_shape *b, const node *n, int axis);
/* A view or an Expand, whose second input is then of no use. */
bool is_reshaping(const node *n);

/* As it was bound, with its default. */
int64_t integer_attribute(const node *n, const char *name);

/* An attention node that can be packed. */
typedef struct {
    int axes[ATTENTION_RESULT + 1];
    value *mask; /* null if it may not hide anything */
    row_source source;
} attention_tokens;

bool read_attention(const node *n, attention_tokens *a);

#endif
