/* com.microsoft's GroupQueryAttention, and SparseAttention, which differs in its mask. */
#include "ops/attention/attention.h"
#include "ops/expect_shape.h"

#include <inttypes.h>
#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS,
    TOTAL_LENGTH,
    COS,
    SIN,
    POSITIONS,
    MASK,
    SINKS,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM,
    QUERY_COUNTS
};
enum {
    BLOCK_ROWS = PAST_VALUE + 1,
    BLOCK_COLUMNS,
    SPARSE_TOTAL,
    SPARSE_COUNTS,
    SPARSE_COS,
    SPARSE_SIN
};
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

typedef struct {
    int64_t num_heads, kv_num_heads, causal, local_window_size, do_rotary, rotary_interleaved,
        smooth_softmax, qk_output, sliding_window_cache, sparse_block_size;
    int k_quant_type, v_quant_type;
    float scale, softcap;
} group_query_params;

/* The sines follow the cosines. */
static linnet_status *check_heads(const node *n, size_t cosines) {
    const group_query_params *p = n->params;
    value *const *in = n->inputs;
    if (p->kv_num_heads < 1 || p->num_heads < 1 || p->num_heads > INT32_MAX ||
        p->num_heads % p->kv_num_heads)
        return BAD_MODEL("num_heads must be a multiple of kv_num_heads, and both above 0");
    if (!in[KEY] != !in[VALUE])
        return BAD_MODEL("key and value must be given together");
    return p->do_rotary && !(in[cosines] && in[cosines + 1])
               ? BAD_MODEL("do_rotary needs cos_cache and sin_cache")
               : NULL;
}

static linnet_status *check_group_query(const node *n) {
    const group_query_params *p = n->params;
    value *const *in = n->inputs;
    TRY(check_heads(n, COS));
    if (!in[LAST_KEYS] || !in[TOTAL_LENGTH])
        return BAD_MODEL("it needs seqlens_k and total_sequence_length");
    if (p->local_window_size == 0 || (!p->causal && p->local_window_size > 0))
        return BAD_MODEL("local_window_size must be -1, or above 0 in a causal layer");
    if (p->qk_output < 0 || p->qk_output > 2 || (!p->qk_output && n->outputs[SCORES]))
        return BAD_MODEL("qk_output must be 1 or 2 for output_qk, and 0 otherwise");
    if (in[QUERY_NORM] || in[KEY_NORM])
        return UNSUPPORTED("q_norm_weight and k_norm_weight are not supported");
    return p->sliding_window_cache ? UNSUPPORTED("sliding_window_cache is not supported") : NULL;
}

/* Without a key and a value, they follow the query in its tensor. */
static linnet_status *describe_operands(const op_call *c, attention_layer *l) {
    const group_query_params *p = c->params;
    const tensor *q = c->in[QUERY], *k = c->in[KEY];
    dim width;
    l->heads = p->num_heads;
    l->key_heads = p->kv_num_heads;
    l->scale = p->scale == 0 ? NAN : p->scale;
    TRY(op_expect_rank(q, 3, 3));
    TRY(split_into_heads(c, q, "the number of heads", l->heads + (k ? 0 : 2 * l->key_heads),
                         &width));
    l->batch = q->dims[0];
    l->queries = q->dims[1];
    /* A layer that shares another's cache has no keys of its own. */
    l->fresh = k && k->rank == 3 && k->dims[1] == 0 ? 0 : l->queries;
    l->q = view_side_by_side(q, 0, width);
    for (size_t i = KEYS; i <= VALUES; i++) {
        size_t before = ((size_t)l->heads + i * (size_t)l->key_heads) * (size_t)width;
        TRY(require_shape(c->in[KEY + i], i == KEYS ? "key" : "value",
                          SHAPE(l->batch, l->fresh, dim_mul(c->dims, l->key_heads, width))));
        l->memory[i].fresh = view_side_by_side(k ? c->in[KEY + i] : q, k ? 0 : before, width);
        l->memory[i].width = width;
    }
    return NULL;
}

static linnet_status *describe_lengths(op_call *c, attention_layer *l, size_t total) {
    TRY(measure_past(c, l, &c->in[PAST_KEY]));
    TRY(op_expect_scalar(c, total));
    /* Exporters give seqlens_k as [batch] and as [batch, 1]. */
    if (dims_conflict(dim_product(c->dims, l->last_keys->dims, 0, l->last_keys->rank), l->batch))
        return require_shape(l->last_keys, "seqlens_k", SHAPE(l->batch));
    TRY(require_shape(l->query_counts, "query_seqlens", SHAPE(l->batch)));
    if (op_has_sizes(c, total))
        l->keys = op_size_at(c, total, 0);
    else if (c->dims)
        l->keys = dim_symbol(c->dims);
    if (!dim_is_symbolic(l->keys) && l->keys < 0)
        return INVALID("total_sequence_length is %" PRId64, l->keys);
    l->capacity = dim_max(c->dims, l->keys, l->past);
    return NULL;
}

static linnet_status *describe_rotation(const op_call *c, attention_layer *l, size_t first,
                                        const tensor *positions) {
    const group_query_params *p = c->params;
    const tensor *cosines = c->in[first], *sines = c->in[first + 1];
    if (!p->do_rotary)
        return NULL;
    TRY(op_expect_rank(cosines, 2, 2));
    TRY(require_shape(sines, "sin_cache", *cosines));
    TRY(require_shape(positions, "position_ids", SHAPE(l->batch, l->queries)));
    dim turned = dim_mul(c->dims, 2, cosines->dims[1]), width = l->memory[KEYS].width;
    if (dims_conflict(turned, width) && turned > width)
        return INVALID("cos_cache %s is wider than half a head", shape_text(cosines).text);
    bool is_prompt = l->queries == l->keys && !l->query_counts;
    l->rotation =
        (rotation){cosines,          sines,     positions, is_prompt, p->rotary_interleaved != 0,
                   cosines->dims[1], l->queries};
    return NULL;
}

static linnet_status *describe_group_query(op_call *c, attention_layer *l) {
    const group_query_params *p = c->params;
    l->last_keys = c->in[LAST_KEYS];
    l->query_counts = c->in[QUERY_COUNTS];
    TRY(describe_operands(c, l));
    TRY(describe_lengths(c, l, TOTAL_LENGTH));
    if (c->needs_data && !c->dims)
        return NULL;
    TRY(describe_caches(l, &c->in[PAST_KEY], &c->out[PRESENT_KEY]));
    TRY(describe_rotation(c, l, COS, c->in[POSITIONS]));
    TRY(describe_attention_bias(l, c->in[MASK]));
    describe_results(c, l, c->out[SCORES]);
    l->softcap = p->softcap;
    l->before = p->local_window_size > 0 ? p->local_window_size - 1 : -1;
    l->after = p->causal ? 0 : -1;
    l->sinks = c->in[SINKS];
    l->has_sink = l->sinks || p->smooth_softmax == 1;
    l->score_stage = p->qk_output == 1 ? AFTER_MASK : AFTER_SOFTMAX;
    return require_shape(l->sinks, "head_sink", SHAPE(l->heads));
}

static linnet_status *check_sparse(const node *n) {
    const group_query_params *p = n->params;
    TRY(check_heads(n, SPARSE_COS));
    for (size_t i = PAST_KEY; i <= SPARSE_COUNTS; i++)
        if (!n->inputs[i])
            return BAD_MODEL("input %zu is missing", i);
    return p->sparse_block_size < 1 || p->sparse_block_size > INT32_MAX
               ? BAD_MODEL("sparse_block_size must be above 0")
               : NULL;
}

static linnet_status *describe_blocks(const op_call *c, attention_layer *l) {
    const tensor *rows = l->block_rows = c->in[BLOCK_ROWS],
                 *columns = l->block_columns = c->in[BLOCK_COLUMNS];
    l->block_size = (size_t)((const group_query_params *)c->params)->sparse_block_size;
    TRY(op_expect_rank(rows, 2, 2));
    TRY(op_expect_rank(columns, 2, 2));
    if (rows->dims[0] == 0 || rows->dims[1] == 0)
        return INVALID("block_row_indices is empty");
    return require_shape(columns, "block_col_indices", SHAPE(rows->dims[0], columns->dims[1]));
}

static linnet_status *describe_sparse(op_call *c, attention_layer *l) {
    l->last_keys = c->in[SPARSE_COUNTS];
    l->last_keys_count_from_one = true;
    l->after = 0;
    TRY(describe_operands(c, l));
    TRY(describe_lengths(c, l, SPARSE_TOTAL));
    if (c->needs_data && !c->dims)
        return NULL;
    TRY(describe_caches(l, &c->in[PAST_KEY], &c->out[PRESENT_KEY]));
    TRY(describe_rotation(c, l, SPARSE_COS, NULL));
    describe_results(c, l, NULL);
    return describe_blocks(c, l);
}

#define OPTION(field, value) INT_OR(group_query_params, field, value)

const op *const group_query_ops[] = {
    OP(GroupQueryAttention, 1, "T?TTTTIITTiTTFFTTI>T?TTT", ATTENTION_LAYER(describe_group_query),
       MICROSOFT, .check = check_group_query,
       PARAMS(group_query_params, INT_REQUIRED(group_query_params, num_heads),
              INT_REQUIRED(group_query_params, kv_num_heads), OPTION(causal, 1),
              OPTION(local_window_size, -1), OPTION(do_rotary, 0), OPTION(rotary_interleaved, 0),
              OPTION(smooth_softmax, -1), OPTION(qk_output, 0), OPTION(sliding_window_cache, 0),
              FLOAT_OR(group_query_params, scale, 0), FLOAT_OR(group_query_params, softcap, 0),
              CHOICE(group_query_params, k_quant_type, "NONE"),
              CHOICE(group_query_params, v_quant_type, "NONE"), IGNORED(kv_cache_bit_width),
              IGNORED(qk_norm_epsilon), IGNORED(q_norm_epsilon), IGNORED(k_norm_epsilon))),
    OP(SparseAttention, 1, "T?TTTTIIIITT>T?TT", ATTENTION_LAYER(describe_sparse), MICROSOFT,
       .check = check_sparse,
       PARAMS(group_query_params, INT_REQUIRED(group_query_params, num_heads),
              INT_REQUIRED(group_query_params, kv_num_heads),
              INT_REQUIRED(group_query_params, sparse_block_size), OPTION(do_rotary, 0),
              OPTION(rotary_interleaved, 0), FLOAT_OR(group_query_params, scale, 0))),
    NULL,
};
