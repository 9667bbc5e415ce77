/* Tokens that lie end to end, as several sequences of one length or of different ones. */
#ifndef LINNET_OPS_ATTENTION_SEQUENCES_H
#define LINNET_OPS_ATTENTION_SEQUENCES_H

#include "ops/op.h"

typedef struct {
    dim count, tokens;    /* in all */
    const tensor *starts; /* of each, and then the end; null if they have one length */
} token_sequences;

/* Of a tensor of [batch, length, ...]. */
token_sequences equal_sequences(const op_call *c, dim batch, dim length);
linnet_status *describe_ragged_sequences(const op_call *c, const tensor *starts, dim tokens,
                                         token_sequences *s);
/* Refuses starts that are out of order or of range. `sequence_at` relies on it. */
linnet_status *check_sequences(const token_sequences *s);
range sequence_at(const token_sequences *s, size_t item);

/* For speculative decoding, a layer can report what its first few tokens did to its state. */
linnet_status *check_capture(int64_t capacity, const value *counts);
/* How many of an item's tokens are reported. `counts` may be null. */
size_t captured_tokens(const token_sequences *s, const tensor *counts, int64_t capacity,
                       size_t item);

#endif
