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

/* A RotaryEmbedding node of either domain. */
typedef struct {
    rotation rotation;
    dim batch, heads, width;
    bool heads_first;
} rotary_layer;

linnet_status *describe_rotary(const op_call *c, rotary_layer *l);
linnet_status *check_rotary_positions(const rotary_layer *l);
/* The tables' row for the input's `head`th run of `width` numbers. */
size_t rotary_row(const rotary_layer *l, size_t head);

#endif
