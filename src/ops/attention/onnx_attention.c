/* ONNX's Attention. */
#include "ops/attention/attention.h"

#include "ops/expect_shape.h"
#include "ops/params.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, VALID_KEYS };
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

linnet_status *expect_attention_mask(const tensor *mask, const tensor *scores) {
    if (!mask)
        return NULL;
    TRY(op_expect_rank(mask, 1, 4));
    tensor padded = *mask;
    dim *last = &padded.dims[mask->rank - 1];
    if (dims_conflict(*last, scores->dims[3]) && *last < scores->dims[3])
        *last = scores->dims[3];
    return op_expect_broadcast(&padded, scores);
}

/* Gives an input's shape as [batch, heads, length, width]. At rank 3 the heads lie side by side. */
static linnet_status *split_heads(const op_call *c, size_t input, tensor *shape, head_view *view) {
    const attention_params *p = c->params;
    const tensor *t = c->in[input];
    TRY(op_expect_rank(t, c->in[QUERY]->rank, c->in[QUERY]->rank));
    *shape = *t;
    *view = view_in_order(t);
    if (t->rank == 4)
        return NULL;
    dim heads = input == QUERY ? p->q_num_heads : p->kv_num_heads, width;
    TRY(split_into_heads(c, t, input == QUERY ? "q_num_heads" : "kv_num_heads", heads, &width));
    *shape = SHAPE(t->dims[0], heads, t->dims[1], width);
    *view = view_side_by_side(t, 0, width);
    return NULL;
}

static linnet_status *describe_operands(const op_call *c, attention_layer *l) {
    tensor q, k, v;
    TRY(op_expect_rank(c->in[QUERY], 3, 4));
    TRY(split_heads(c, QUERY, &q, &l->q));
    TRY(split_heads(c, KEY, &k, &l->memory[KEYS].fresh));
    TRY(split_heads(c, VALUE, &v, &l->memory[VALUES].fresh));
    l->batch = q.dims[AXIS_BATCH];
    l->heads = q.dims[AXIS_HEAD];
    l->queries = q.dims[AXIS_POSITION];
    l->key_heads = k.dims[AXIS_HEAD];
    l->fresh = k.dims[AXIS_POSITION];
    l->memory[KEYS].width = dim_merge(k.dims[AXIS_WIDTH], q.dims[AXIS_WIDTH]);
    l->memory[VALUES].width = v.dims[AXIS_WIDTH];
    if (shape_fits(&k, SHAPE(l->batch, l->key_heads, l->fresh, q.dims[AXIS_WIDTH])) &&
        shape_fits(&v, SHAPE(l->batch, l->key_heads, l->fresh, v.dims[AXIS_WIDTH])) &&
        !(dims_conflict(l->heads, l->key_heads) && (!l->key_heads || l->heads % l->key_heads)))
        return NULL;
    return INVALID("queries %s, keys %s and values %s do not fit together",
                   shape_text(c->in[QUERY]).text, shape_text(c->in[KEY]).text,
                   shape_text(c->in[VALUE]).text);
}

static linnet_status *describe(op_call *c, attention_layer *l) {
    const attention_params *p = c->params;
    const tensor *mask = c->in[MASK];
    TRY(describe_operands(c, l));
    TRY(measure_past(c, l, &c->in[PAST_KEY]));
    TRY(describe_caches(l, &c->in[PAST_KEY], &c->out[PRESENT_KEY]));
    TRY(op_expect_vector(c, VALID_KEYS, l->batch));
    TRY(expect_attention_mask(mask, &SHAPE(l->batch, l->heads, l->queries, l->keys)));
    describe_results(c, l, c->out[SCORES]);
    if (c->in[QUERY]->rank == 4) {
        give_shape(c->out[RESULT], SHAPE(l->batch, l->heads, l->queries, l->memory[VALUES].width));
        l->y = view_in_order(c->out[RESULT]);
    }
    l->scale = p->scale;
    l->softcap = p->softcap;
    l->mask = view_in_order(mask);
    l->mask_length = mask ? mask->dims[mask->rank - 1] : 0;
    l->before = p->left_window_size;
    l->after = p->is_causal ? 0 : p->right_window_size;
    l->nan_rule = ZERO_IF_ALL_HIDDEN;
    l->key_counts = c->in[VALID_KEYS];
    l->score_stage = (score_stage)p->qk_matmul_output_mode;
    l->hidden_score = -INFINITY;
    return NULL;
}

static linnet_status *check_attention(const node *n) {
    int64_t mode = ((const attention_params *)n->params)->qk_matmul_output_mode;
    return mode >= AFTER_PRODUCT && mode <= AFTER_SOFTMAX
               ? NULL
               : BAD_MODEL("qk_matmul_output_mode must be from 0 to 3");
}

const op *const attention_ops[] = {
    OP(Attention, 23, "TTU?*TUi>T?TUT", ATTENTION_LAYER(describe), .check = check_attention,
       PARAMS(attention_params, INT_OR(attention_params, is_causal, 0),
              INT_OR(attention_params, q_num_heads, 0), INT_OR(attention_params, kv_num_heads, 0),
              INT_OR(attention_params, qk_matmul_output_mode, 0),
              INT_OR(attention_params, left_window_size, -1),
              INT_OR(attention_params, right_window_size, -1),
              FLOAT_OR(attention_params, scale, NAN), FLOAT_OR(attention_params, softcap, 0),
              IGNORED(softmax_precision))),
    NULL,
};
