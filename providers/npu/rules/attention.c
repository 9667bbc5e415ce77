/* Attention and rotary embeddings. */
#include "ir/rule.h"

#include <math.h>

static const int64_t heads_and_positions[] = {0, 2, 1, 3};

/* Gives [batch, head, position, width], which a tensor of four axes is already. */
static wire split_heads(translator *t, wire x, int64_t heads) {
    if (x.t.rank == 4)
        return x;
    tensor form = FORM(0, x.t.dims[0], x.t.dims[1], heads, x.t.dims[2] / max_int(heads, 1));
    return transpose(t, reshape(t, x, form), heads_and_positions);
}

static void set_from_heads(translator *t, wire y) {
    tensor form = output_form(t, 0);
    set_output(t, 0, form.rank == 4 ? y : reshape(t, transpose(t, y, heads_and_positions), form));
}

/* Keys or values, after their past, with a copy for each query head that shares them. */
static wire remembered(translator *t, size_t slot, int64_t query_heads) {
    wire x = split_heads(t, input(t, slot), int_attribute(t, "kv_num_heads", 0));
    if (has_input(t, slot + 3) && input_form(t, slot + 3).dims[2])
        x = concatenate(t, 2, WIRES(input(t, slot + 3), x));
    set_output(t, slot, x);
    const int64_t *d = x.t.dims;
    if (d[1] == query_heads)
        return x;
    wire copies = broadcast(t, reshape(t, x, FORM(0, d[0], d[1], 1, d[2], d[3])),
                            FORM(0, d[0], d[1], query_heads / d[1], d[2], d[3]));
    return reshape(t, copies, FORM(0, d[0], query_heads, d[2], d[3]));
}

static wire causal_bias(translator *t, const tensor *scores) {
    int64_t queries = scores->dims[2], keys = scores->dims[3];
    int64_t past = has_input(t, 4) ? input_form(t, 4).dims[2] : 0;
    wire bias = new_constant(t, FORM(scores->type, queries, keys));
    for (int64_t query = 0; bias.t.data && query < queries; query++)
        for (int64_t key = past + query + 1; key < keys; key++)
            set_real(&bias.t, (size_t)(query * keys + key), -INFINITY);
    return bias;
}

static wire attention_weights(translator *t, wire scores) {
    bool is_causal = int_attribute(t, "is_causal", 0);
    if (!has_input(t, 3))
        return softmax(t, is_causal ? binary(t, "Add", scores, causal_bias(t, &scores.t)) : scores,
                       3);
    wire bias = input(t, 3), zero = scalar(t, scores.t.type, 0);
    if (!bias.t.rank || bias.t.dims[bias.t.rank - 1] != scores.t.dims[3]) {
        DECLINE(t, "its mask does not cover every key");
        return scores;
    }
    wire hidden = scalar(t, scores.t.type, -INFINITY);
    bias =
        bias.t.type == LINNET_BOOL ? choose(t, bias, zero, hidden) : convert(t, bias, zero.t.type);
    if (is_causal)
        bias = binary(t, "Add", bias, causal_bias(t, &scores.t));
    /* A query that sees nothing gives zeros, and never a NaN on the way. The maximum is of flags,
     * since that of infinities may come out finite. */
    wire visible = convert(t, binary(t, "Greater", bias, hidden), zero.t.type);
    wire sees = reduce(t, "ReduceMax", visible, 1u << (bias.t.rank - 1));
    bias = choose(t, binary(t, "Equal", sees, zero), zero, bias);
    return binary(t, "Multiply", softmax(t, binary(t, "Add", scores, bias), 3), sees);
}

static void attention(translator *t) {
    find_attribute(t, "softmax_precision"), find_attribute(t, "qk_matmul_output_mode");
    if (has_input(t, 6) || int_attribute(t, "left_window_size", -1) >= 0 ||
        int_attribute(t, "right_window_size", -1) >= 0)
        DECLINE(t, "windows and key counts are not supported");
    wire q = split_heads(t, input(t, 0), int_attribute(t, "q_num_heads", 0));
    const int64_t *d = q.t.dims;
    wire k = remembered(t, 1, d[1]), v = remembered(t, 2, d[1]);
    tensor form = FORM(0, d[0], d[1], d[2], k.t.dims[2]);
    if (size_product(tensor_span(&form, 0, 3), (size_t)form.dims[3]) > INT32_MAX) {
        DECLINE(t, "it has more scores than 32 bits can count");
        return;
    }
    /* Scaling first keeps the scores within 16-bit floats. */
    double scale = real_attribute(t, "scale", 1 / sqrt((double)d[3]));
    wire scores = multiply(t, scaled(t, q, scale), false, k, true, form);
    double cap = real_attribute(t, "softcap", 0);
    if (cap > 0)
        scores = scaled(t, unary(t, "Tanh", scaled(t, scores, 1 / cap)), cap);
    form.dims[3] = v.t.dims[3];
    wire weights = convert(t, attention_weights(t, scores), v.t.type);
    set_from_heads(t, convert(t, multiply(t, weights, false, v, false, form), q.t.type));
}

/* Cosines or sines, as [batch, 1, position, pair]. */
static wire angles(translator *t, size_t slot, int64_t pairs) {
    wire table = input(t, slot);
    if (has_input(t, 3)) {
        wire places = index_input(t, 3, table.t.dims, 1);
        tensor rows = FORM(table.t.type, places.t.dims[0], places.t.dims[1], table.t.dims[1]);
        table = LAYER(t, "Gather", 8, "batch_dims=\"0\"", rows, table, places, integer(t, 0));
    }
    table = slice_axis(t, table, 2, 0, pairs);
    return reshape(t, table, FORM(0, table.t.dims[0], 1, table.t.dims[1], pairs));
}

static void rotary_embedding(translator *t) {
    if (has_input(t, 3) ? input_form(t, 3).rank != 2 : input_form(t, 1).rank != 3) {
        DECLINE(t, "its positions are not by batch");
        return;
    }
    wire x = split_heads(t, input(t, 0), int_attribute(t, "num_heads", 0));
    const int64_t *d = x.t.dims, given = int_attribute(t, "rotary_embedding_dim", 0);
    int64_t pairs = (given ? given : d[3]) / 2,
            interleaved = int_attribute(t, "interleaved", 0) != 0;
    const int64_t steps[] = {1, 1, 1, interleaved ? 2 : 1};
    tensor half = FORM(0, d[0], d[1], d[2], pairs);
    wire a = slice(t, x, (int64_t[]){0, 0, 0, 0}, steps, half);
    wire b = slice(t, x, (int64_t[]){0, 0, 0, interleaved ? 1 : pairs}, steps, half);
    wire cosine = angles(t, 1, pairs), sine = angles(t, 2, pairs), turned[2];
    for (int i = 0; i < 2; i++) {
        wire own = binary(t, "Multiply", i ? b : a, cosine);
        turned[i] = binary(t, i ? "Add" : "Subtract", own, binary(t, "Multiply", i ? a : b, sine));
        if (interleaved)
            turned[i] = reshape(t, turned[i], FORM(0, d[0], d[1], d[2], pairs, 1));
    }
    half.dims[3] *= 2;
    wire y = reshape(t, concatenate(t, interleaved ? 4 : 3, turned, 2), half);
    if (2 * pairs < d[3])
        y = concatenate(t, 3, WIRES(y, slice_axis(t, x, 3, 2 * pairs, d[3] - 2 * pairs)));
    set_from_heads(t, y);
}

const rule attention_rules[] = {
    {"Attention", attention, REALS},
    {"RotaryEmbedding", rotary_embedding, REALS},
    {0},
};
