/* What comes before attention: biases, rotary embeddings, the cache, and masks of padding. */
#pragma once

#include "attention/spans.cuh"

DEVICE float biased_at(const place_args &a, const head_stream &s, uint32_t item, uint32_t head,
                       uint32_t token, uint32_t i) {
    float x = real_at(s.fresh.data, a.type, row_of(s.fresh, item, head, token) + i);
    return s.bias.data ? x + real_at(s.bias.data, a.type, head * s.bias.head + i) : x;
}

DEVICE int64_t table_row(const place_args &a, uint32_t item, uint32_t token, uint32_t tokens,
                         int32_t start) {
    if (!a.positions)
        return (int64_t)item * a.item_rows + start + token;
    return a.counts_on ? plus(integer_at(a.positions, a.position_type, 0), (int64_t)token)
                       : integer_at(a.positions, a.position_type, item * tokens + token);
}

DEVICE void place_fresh(const place_args &a, const head_stream &s, const divisor &tokens,
                        uint32_t item) {
    uint32_t i = peel(item, s.width), head = peel(item, s.heads), token = peel(item, tokens);
    item_span span = span_of(a.spans, item);
    uint32_t position = s.is_cache ? span.past + token : token;
    if (!span.is_possible || (s.is_cache && position >= a.capacity.size))
        return report(a.site, integer_at(a.spans.lengths, a.spans.type, item),
                      smaller(a.spans.keys, a.spans.past + a.spans.fresh));
    float x = biased_at(a, s, item, head, token, i);
    if (s.is_rotated && i < 2 * a.pairs) {
        bool is_second = a.interleaved ? i & 1 : i >= a.pairs;
        uint32_t pair = a.interleaved ? i / 2 : i - is_second * a.pairs,
                 partner = a.interleaved ? i ^ 1
                           : is_second   ? pair
                                         : i + a.pairs;
        int64_t row = table_row(a, item, token, tokens.size, span.start);
        if (row < 0 || row >= a.table_rows)
            return report(a.site, row, a.table_rows);
        float sine = real_at(a.sines, a.type, row * a.pairs + pair);
        x = x * real_at(a.cosines, a.type, row * a.pairs + pair) +
            biased_at(a, s, item, head, token, partner) * (is_second ? sine : -sine);
    }
    set_real(s.to.data, a.type, row_of(s.to, item, head, position) + i, x);
}

/* The rest of a cache: the past, and zeros after the fresh keys. */
DEVICE void place_past(const place_args &a, const head_stream &s, uint32_t item) {
    uint32_t unit = peel(item, s.units), position = peel(item, a.capacity),
             head = peel(item, s.heads), size = a.type == LINNET_FLOAT32 ? 4 : 2;
    item_span span = span_of(a.spans, item);
    if (position - span.past < (uint32_t)span.fresh)
        return;
    char *to = (char *)s.to.data + (int64_t)row_of(s.to, item, head, position) * size;
    const char *from = (char *)s.past.data + (int64_t)row_of(s.past, item, head, position) * size;
    if (position < (uint32_t)span.past || a.keeps_rest)
        move_unit(to, unit, from, unit, s.unit);
    else if (s.unit == sizeof(uint4))
        ((uint4 *)to)[unit] = uint4{0, 0, 0, 0};
    else
        set_bits(to, s.unit, unit, 0);
}

KERNEL(place_heads, place_args) {
    uint32_t number = thread_number(), first = 0;
    for (int i = 0; i < HEAD_STREAMS; first = a.streams[i++].end) {
        const head_stream &s = a.streams[i];
        if (number < s.fresh_end)
            return place_fresh(a, s, a.tokens[i], number - first);
        if (number < s.end)
            return place_past(a, s, number - s.fresh_end);
    }
}

KERNEL(padding_mask, padding_args) {
    uint32_t row = thread_number();
    if (row >= a.count)
        return;
    int32_t key = (int32_t)peel(row, a.keys);
    bool is_padding = a.has_ends
                          ? key >= a.padding[row] || (a.starts && key < a.padding[a.starts + row])
                          : a.padding[thread_number()] <= 0;
    a.y[thread_number()] = is_padding ? a.score : 0;
}
