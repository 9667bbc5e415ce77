/* Rotary position embeddings, on their own or inside attention. */
#ifndef LINNET_OPS_ATTENTION_ROTARY_H
#define LINNET_OPS_ATTENTION_ROTARY_H

#include "ops/op.h"

/* Turns the first pairs of each head by the angles in one row of two tables. */
typedef struct {
    const tensor *cos, *sin; /* null for no rotation */
    const tensor *positions; /* [batch, length]; may be null */
    bool counts_on;          /* only the first position is read, and the rest follow it */
    bool interleaved;
    dim pairs, length;
} rotation;

/* The tables' row for one of an item's tokens. Without positions, its first token's is `start`. */
size_t rotation_row(const rotation *r, size_t item, size_t token, size_t start);
/* Refuses the item's first `tokens` if the tables lack their rows. */
linnet_status *check_rotation(const rotation *r, size_t item, size_t tokens, size_t start);
void rotate_head(const rotation *r, size_t row, double *head);

/* A RotaryEmbedding node of either domain, or an MRotaryEmbedding. */
typedef struct {
    rotation rotation;
    dim batch, heads, width;
    bool heads_first;
    bool mixes; /* a token has three positions, and each pair follows one of them */
} rotary_layer;

linnet_status *describe_rotary(const op_call *c, rotary_layer *l);
/* The elements that prepare_rotation needs, or 0. */
size_t mixed_table_size(const rotary_layer *l);
/* Refuses positions that the tables lack. For a layer that mixes, it puts tables of `type` with a
 * row for each token in the call's scratch, describes them in `mixed`, and has the layer use them.
 */
linnet_status *prepare_rotation(const op_call *c, rotary_layer *l, linnet_type type,
                                tensor mixed[2]);
/* The tables' row for the input's `head`th run of `width` numbers. */
size_t rotary_row(const rotary_layer *l, size_t head);

#endif
