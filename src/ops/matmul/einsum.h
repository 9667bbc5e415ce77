/* Einsum's equation, as its lowering reads it. */
#ifndef LINNET_OPS_MATMUL_EINSUM_H
#define LINNET_OPS_MATMUL_EINSUM_H

#include "ops/op.h"

/* The letters in ASCII's order, and then the axes that an ellipsis can stand for. */
enum { LETTER_LABELS = 52, LABELS = LETTER_LABELS + MAX_RANK };
_Static_assert(LABELS <= 64, "a set of labels is one word");

typedef uint64_t label_set;

typedef struct {
    int count;
    uint8_t at[MAX_RANK];
} label_list;

static inline label_set set_of_labels(const label_list *list) {
    label_set set = 0;
    for (int i = 0; i < list->count; i++)
        set |= (label_set)1 << list->at[i];
    return set;
}

/* The label of each axis of an input, or, past the last of those, of the output. The rank must be
 * one that the shape rule has accepted. */
label_list einsum_labels(const node *n, size_t term, int rank);

#endif
