/* What the proof knows of each value, and the rules by which nodes pass that on. */
#ifndef LINNET_PASSES_PADDING_FACTS_H
#define LINNET_PASSES_PADDING_FACTS_H

#include "ops/fused.h"
#include "passes/padding/proof.h"

typedef struct {
    tensor real, padded;    /* shapes; a control value's have its elements too */
    unsigned growing, zero; /* axes as bits, from the last. Along `zero` ones the padding is 0. */
    bool hides;    /* each row is HIDDEN_SCORE in its padding, and not in all of its real part */
    bool may_mask; /* some real element may be LOW_SCORE by design */
} fact;

static inline unsigned axis_bit(const fact *f, int64_t axis) {
    return 1u << (axis < 0 ? -1 - axis : f->real.rank - 1 - axis);
}

static inline size_t row_length(const tensor *t) {
    return t->rank ? (size_t)t->dims[t->rank - 1] : 1;
}

/* ---- facts.c ---- */

typedef struct {
    double least, most;
} span;

/* Of some elements. A NaN makes it infinite. */
span span_of(const tensor *t, size_t first, size_t count);
/* Sets `growing` from the shapes. False if one is unknown or empty, or if an axis shrinks. */
bool find_growing(fact *f);
/* Checks the claim on a control value's elements, and finds the rest of its fact. Booleans hide
 * where they are false, unless they are `inverted`. */
bool examine_control(fact *f, bool inverted);

/* ---- rules.c ---- */

bool has_padding_rule(const node *n);
/* Whether a low number among its inputs may still be a mask in its result. */
bool passes_masks_on(const node *n);
/* `facts` are by value, and have the shapes of the node's outputs. This adds the rest. */
bool node_keeps_claim(const node *n, fact *facts);

#endif
