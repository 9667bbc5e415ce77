#include "ops/attention/sequences.h"

#include "ops/common.h"

token_sequences equal_sequences(const op_call *c, dim batch, dim length) {
    return (token_sequences){batch, dim_mul(c->dims, batch, length)};
}

linnet_status *describe_ragged_sequences(const op_call *c, const tensor *starts, dim tokens,
                                         token_sequences *s) {
    TRY(op_expect_rank(starts, 1, 1));
    *s = (token_sequences){dim_sub(c->dims, starts->dims[0], 1), tokens, starts};
    return expect_at_least(starts->dims[0], 2, "the number of cumulative sequence lengths");
}

linnet_status *check_sequences(const token_sequences *s) {
    if (!s->starts)
        return NULL;
    bool fits = index_at(s->starts, 0) == 0 && index_at(s->starts, (size_t)s->count) == s->tokens;
    for (size_t i = 0; fits && i < (size_t)s->count; i++)
        fits = index_at(s->starts, i) <= index_at(s->starts, i + 1);
    return fits ? NULL
                : INVALID("the cumulative sequence lengths must rise from 0 to %" PRId64
                          ", the number of tokens",
                          s->tokens);
}

range sequence_at(const token_sequences *s, size_t item) {
    if (s->starts)
        return (range){(size_t)index_at(s->starts, item), (size_t)index_at(s->starts, item + 1)};
    return share_of((size_t)s->tokens, (size_t)s->count, item);
}

linnet_status *check_capture(int64_t capacity, const value *counts) {
    if (capacity < 0 || capacity > 8)
        return BAD_MODEL("state_update_capacity must be from 0 to 8");
    return !capacity == !counts
               ? NULL
               : BAD_MODEL(
                     "capture_count must be given with a state_update_capacity, and only then");
}

size_t captured_tokens(const token_sequences *s, const tensor *counts, int64_t capacity,
                       size_t item) {
    range tokens = sequence_at(s, item);
    return counts ? min_size((size_t)clamp_int(index_at(counts, item), 0, capacity),
                             tokens.end - tokens.begin)
                  : 0;
}
