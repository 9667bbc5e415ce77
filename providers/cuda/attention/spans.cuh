/* Where an item's keys and queries lie. Its lengths are on the device, so they are kept in range.
 */
#pragma once

#include "kernels/common.cuh"

/* As attention_span in ops/attention/attention.h. */
struct item_span {
    int32_t past, fresh, valid, start;
    bool is_possible;
};

DEVICE item_span span_of(const span_args &a, uint32_t item) {
    if (a.kind == LENGTHS_FIXED)
        return {a.past, a.fresh, a.keys, a.past, true};
    int64_t count = plus(integer_at(a.lengths, a.type, item), a.kind == LENGTHS_GIVE_LAST_KEY);
    int32_t valid = (int32_t)smaller<int64_t>(larger<int64_t>(count, 0), a.keys);
    if (a.kind == LENGTHS_COUNT_KEYS)
        return {a.past, a.fresh, valid, valid - a.queries, true};
    int32_t start = larger(valid - a.queries, 0), past = a.fresh ? start : valid;
    return {smaller(past, a.past), a.fresh, valid, start,
            valid == count && valid > 0 && past <= a.past};
}

DEVICE int32_t row_of(const head_tensor &t, uint32_t batch, uint32_t head, uint32_t position) {
    return (int32_t)(batch * t.batch + head * t.head + position * t.position);
}
