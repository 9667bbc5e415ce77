/* LinearAttention, ONNX's and com.microsoft's, and GatedDeltaNet. */
#include "ops/attention/linear_attention.h"

#include "ops/common.h"
#include "ops/expect_shape.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, RATE };
/* GatedDeltaNet's inputs, where they differ. */
enum { NET_STARTS = 3, NET_PAST = 6, NET_LOGS, NET_BIASES, NET_COUNTS, NET_SWITCH };
enum { RESULT, PRESENT, STATES, CAPTURED = STATES };
enum { GATED_DELTA_RULE, LINEAR_RULE, GATED_RULE, DELTA_RULE };

typedef struct {
    int64_t q_num_heads, kv_num_heads, v_num_heads, state_window;
    int update_rule;
    float scale;
    int64_t qk_l2_norm, state_update_capacity;
    int gate_activation; /* a decay_gate, or another name for the one that is two before it */
    int beta_activation;
    float gate_lower_bound;
} linear_attention_params;

static bool has_decay(const linear_attention_params *p) {
    return p->update_rule == GATED_DELTA_RULE || p->update_rule == GATED_RULE;
}

static bool has_rate(const linear_attention_params *p) {
    return p->update_rule == GATED_DELTA_RULE || p->update_rule == DELTA_RULE;
}

static linnet_status *check_rule(const node *n, bool allows_spares) {
    const linear_attention_params *p = n->params;
    if (n->inputs[DECAY] ? !has_decay(p) && !allows_spares : has_decay(p))
        return BAD_MODEL("decay must be given for the gated rules, and only for them");
    if (n->inputs[RATE] ? !has_rate(p) && !allows_spares : has_rate(p))
        return BAD_MODEL("beta must be given for the delta rules, and only for them");
    return NULL;
}

static linnet_status *check_standard(const node *n) {
    const linear_attention_params *p = n->params;
    if (p->kv_num_heads < 1 || p->q_num_heads < 1 || p->q_num_heads % p->kv_num_heads)
        return BAD_MODEL("q_num_heads must be a multiple of kv_num_heads, and both above 0");
    if (p->v_num_heads < 0 || p->v_num_heads % p->kv_num_heads ||
        (p->v_num_heads && p->q_num_heads != p->kv_num_heads))
        return BAD_MODEL("v_num_heads must be a multiple of the other two, which must be equal");
    return check_rule(n, false);
}

static linnet_status *check_contrib(const node *n) {
    const linear_attention_params *p = n->params;
    if (p->kv_num_heads < 1 || p->q_num_heads < 1 ||
        (p->q_num_heads % p->kv_num_heads && p->kv_num_heads % p->q_num_heads))
        return BAD_MODEL("q_num_heads and kv_num_heads must be above 0, and one a multiple of the "
                         "other");
    return p->state_window ? UNSUPPORTED("state_window is not supported") : check_rule(n, true);
}

static linnet_status *check_delta_net(const node *n) {
    const linear_attention_params *p = n->params;
    value *const *in = n->inputs;
    if (!in[KEY] != !in[VALUE])
        return BAD_MODEL("key and value must be given together");
    if (!in[KEY] && !in[NET_PAST])
        return BAD_MODEL("packed queries, keys and values need initial_state");
    if (!in[NET_LOGS] != !p->gate_activation || !in[NET_BIASES] != !p->gate_activation)
        return BAD_MODEL("a_log and dt_bias must be given with a gate_activation, and only then");
    if (!(p->gate_lower_bound < 0) || isinf(p->gate_lower_bound))
        return BAD_MODEL("gate_lower_bound must be finite and below 0");
    TRY(check_capture(p->state_update_capacity, in[NET_COUNTS]));
    return check_rule(n, false);
}

static linnet_type state_type(const node *n) {
    return n->inputs[n->inputs[PAST] ? PAST : QUERY]->t.type;
}

static token_heads side_by_side(const tensor *t, dim heads, dim size) {
    return (token_heads){t, heads, 0, (size_t)heads * (size_t)size};
}

static linnet_status *check_heads(const linear_attention_layer *l) {
    dim keys = l->keys.heads, states = l->values.heads;
    if (l->depth == 0 || l->width == 0 || keys == 0 || states == 0)
        return INVALID("the heads of queries and values must not be empty");
    if (!dim_is_symbolic(keys) && !dim_is_symbolic(states) && (keys < 0 || states % keys))
        return INVALID("%" PRId64 " heads of values cannot share %" PRId64 " of keys", states,
                       keys);
    return NULL;
}

/* Refuses a `t` that has neither width for each token of `q`. */
static linnet_status *require_either(const tensor *t, const char *name, const tensor *q, dim width,
                                     dim other) {
    if (t && shape_fits(t, SHAPE(q->dims[0], q->dims[1], other)))
        return NULL;
    return require_shape(t, name, SHAPE(q->dims[0], q->dims[1], width));
}

static linnet_status *describe_batch(const op_call *c, linear_attention_layer *l) {
    const linear_attention_params *p = c->params;
    const tensor *q = c->in[QUERY], *k = c->in[KEY], *v = c->in[VALUE];
    bool is_standard = !c->node->op->domain;
    dim heads = p->v_num_heads ? p->v_num_heads : p->kv_num_heads;
    for (size_t i = QUERY; i <= VALUE; i++)
        TRY(op_expect_rank(c->in[i], 3, 3));
    TRY(split_into_heads(c, q, "q_num_heads", p->q_num_heads, &l->depth));
    TRY(split_into_heads(c, v, "the number of value heads", heads, &l->width));
    dim batch = q->dims[0], length = q->dims[1],
        key_heads = is_standard ? p->kv_num_heads : dim_div(c->dims, k->dims[2], l->depth);
    l->sequences = equal_sequences(c, batch, length);
    l->queries = side_by_side(q, p->q_num_heads, l->depth);
    l->keys = side_by_side(k, key_heads, l->depth);
    l->values = side_by_side(v, heads, l->width);
    l->past = c->in[PAST];
    TRY(check_heads(l));
    TRY(require_shape(k, "key", SHAPE(batch, length, dim_mul(c->dims, key_heads, l->depth))));
    TRY(require_shape(v, "value", SHAPE(batch, length, v->dims[2])));
    TRY(require_shape(l->past, "past_state", SHAPE(batch, heads, l->depth, l->width)));
    TRY(require_either(l->decay, "decay", q, heads, dim_mul(c->dims, heads, l->depth)));
    TRY(require_either(l->rate, "beta", q, heads, 1));
    l->decays_by_row = l->decay && l->decay->dims[2] != heads;
    l->shares_rate = l->rate && l->rate->dims[2] == 1;
    give_shape(c->out[RESULT],
               SHAPE(batch, length, dim_mul(c->dims, max_int(heads, p->q_num_heads), l->width)));
    give_shape(c->out[PRESENT], SHAPE(batch, heads, l->depth, l->width));
    if (is_standard) {
        l->states = c->out[STATES];
        give_shape(c->out[STATES], SHAPE(batch, length, heads, l->depth, l->width));
    }
    return NULL;
}

/* The first `token_axes` of the queries, which are one or two, and then `rest`. */
static tensor for_each_token(const linear_attention_layer *l, int token_axes, tensor rest) {
    tensor t = *l->queries.t;
    t.rank = token_axes;
    for (int axis = 0; axis < rest.rank; axis++)
        t.dims[t.rank++] = rest.dims[axis];
    return t;
}

static linnet_status *describe_separate_heads(const op_call *c, linear_attention_layer *l,
                                              int *token_axes) {
    const tensor *q = c->in[QUERY], *v = c->in[VALUE];
    TRY(op_expect_rank(q, 3, 4));
    TRY(op_expect_rank(v, q->rank, q->rank));
    int axis = *token_axes = q->rank - 2;
    l->depth = q->dims[axis + 1];
    l->width = v->dims[axis + 1];
    l->queries = side_by_side(q, q->dims[axis], l->depth);
    l->keys = side_by_side(c->in[KEY], q->dims[axis], l->depth);
    l->values = side_by_side(v, v->dims[axis], l->width);
    TRY(require_shape(c->in[KEY], "key", *q));
    return require_shape(v, "value", for_each_token(l, axis, SHAPE(l->values.heads, l->width)));
}

/* Keys and values follow the queries in their tensor, and the state gives the sizes. */
static linnet_status *describe_packed_heads(const op_call *c, linear_attention_layer *l,
                                            int *token_axes) {
    const tensor *x = c->in[QUERY];
    TRY(op_expect_rank(x, 2, 3));
    *token_axes = x->rank - 1;
    l->width = l->past->dims[2];
    l->depth = l->past->dims[3];
    dim all = x->dims[x->rank - 1], pair = dim_mul(c->dims, 2, l->depth),
        rest = dim_sub(c->dims, all, dim_mul(c->dims, l->past->dims[1], l->width)),
        heads = dim_div(c->dims, rest, pair);
    if (dims_conflict(dim_mul(c->dims, heads, pair), rest))
        return INVALID("packed queries, keys and values of shape %s do not fit initial_state %s",
                       shape_text(x).text, shape_text(l->past).text);
    l->queries = (token_heads){x, heads, 0, (size_t)all};
    l->keys = (token_heads){x, heads, (size_t)rest / 2, (size_t)all};
    l->values = (token_heads){x, l->past->dims[1], (size_t)rest, (size_t)all};
    return NULL;
}

static linnet_status *describe_net_sequences(const op_call *c, linear_attention_layer *l,
                                             int token_axes) {
    const dim *sizes = l->queries.t->dims;
    if (token_axes == 2) {
        l->sequences = equal_sequences(c, sizes[0], sizes[1]);
        return c->in[NET_STARTS] ? INVALID("with cu_seqlens, the tokens must lie along one axis")
                                 : NULL;
    }
    if (c->in[NET_STARTS])
        return describe_ragged_sequences(c, c->in[NET_STARTS], sizes[0], &l->sequences);
    if (!l->past)
        return INVALID("cu_seqlens or initial_state must give the number of sequences");
    dim batch = l->past->dims[0];
    l->sequences = equal_sequences(c, batch, dim_div(c->dims, sizes[0], batch));
    return dims_conflict(l->sequences.tokens, sizes[0])
               ? INVALID("%" PRId64 " tokens are not %" PRId64 " sequences of one length", sizes[0],
                         batch)
               : NULL;
}

static linnet_status *describe_net_gates(const op_call *c, linear_attention_layer *l,
                                         int token_axes) {
    const linear_attention_params *p = c->params;
    dim heads = l->values.heads;
    l->gate = (decay_gate)(p->gate_activation - (p->gate_activation > DECAY_SIGMOID ? 2 : 0));
    l->gate_logs = c->in[NET_LOGS];
    l->gate_biases = c->in[NET_BIASES];
    l->lowest_decay = p->gate_lower_bound;
    l->squashes_rate = p->beta_activation;
    if (p->qk_l2_norm)
        l->unit_epsilon = l->gate == DECAY_SIGMOID ? 1e-6f : 1e-12f;
    l->decays_by_row = l->decay && l->decay->rank == token_axes + 2;
    tensor each = l->decays_by_row ? SHAPE(heads, l->depth) : SHAPE(heads);
    TRY(require_shape(l->decay, "decay", for_each_token(l, token_axes, each)));
    TRY(require_shape(l->rate, "beta", for_each_token(l, token_axes, SHAPE(heads))));
    TRY(require_shape(l->gate_logs, "a_log", SHAPE(heads)));
    if (l->gate_biases && l->decays_by_row &&
        (shape_fits(l->gate_biases, each) ||
         shape_fits(l->gate_biases, SHAPE(dim_mul(c->dims, heads, l->depth)))))
        return NULL;
    return require_shape(l->gate_biases, "dt_bias", SHAPE(heads));
}

static linnet_status *describe_capture(const op_call *c, linear_attention_layer *l) {
    l->captured = c->out[CAPTURED];
    l->capture_counts = c->in[NET_COUNTS];
    l->capture_switch = c->in[NET_SWITCH];
    l->capacity = ((const linear_attention_params *)c->params)->state_update_capacity;
    dim for_head = dim_add(c->dims, l->decays_by_row ? l->depth : 1, l->width),
        for_token = dim_add(c->dims, dim_mul(c->dims, l->values.heads, for_head),
                            dim_mul(c->dims, l->keys.heads, l->depth));
    give_shape(c->out[CAPTURED],
               SHAPE(l->sequences.count, dim_mul(c->dims, l->capacity, for_token)));
    TRY(require_shape(l->capture_counts, "capture_count", SHAPE(l->sequences.count)));
    return require_shape(l->capture_switch, "state_update_active", SHAPE(1));
}

static linnet_status *describe_delta_net(const op_call *c, linear_attention_layer *l) {
    int token_axes;
    l->past = c->in[NET_PAST];
    l->is_transposed = true;
    TRY(l->past ? op_expect_rank(l->past, 4, 4) : NULL);
    TRY((c->in[KEY] ? describe_separate_heads : describe_packed_heads)(c, l, &token_axes));
    TRY(check_heads(l));
    TRY(describe_net_sequences(c, l, token_axes));
    TRY(describe_net_gates(c, l, token_axes));
    tensor state = SHAPE(l->sequences.count, l->values.heads, l->width, l->depth);
    TRY(require_shape(l->past, "initial_state", state));
    give_shape(c->out[RESULT], for_each_token(l, token_axes, SHAPE(l->values.heads, l->width)));
    give_shape(c->out[PRESENT], state);
    return describe_capture(c, l);
}

linnet_status *describe_linear_attention(const op_call *c, linear_attention_layer *l) {
    const linear_attention_params *p = c->params;
    *l = (linear_attention_layer){.scale = p->scale,
                                  .decay = has_decay(p) ? c->in[DECAY] : NULL,
                                  .rate = has_rate(p) ? c->in[RATE] : NULL,
                                  .y = c->out[RESULT],
                                  .present = c->out[PRESENT]};
    return c->node->op->check == check_delta_net ? describe_delta_net(c, l) : describe_batch(c, l);
}

static linnet_status *infer_linear_attention(op_call *c) {
    linear_attention_layer l;
    return describe_linear_attention(c, &l);
}

#define LINEAR_ATTENTION                                                                           \
    TYPES_FLOAT, infer_linear_attention, run_plain_linear_attention,                               \
        .scratch_size = linear_attention_scratch
#define OPTION(field) INT_OR(linear_attention_params, field, 0)
#define RULE_ATTRIBUTES                                                                            \
    CHOICE(linear_attention_params, update_rule, "gated_delta|linear|gated|delta"),                \
        FLOAT_OR(linear_attention_params, scale, 0), IGNORED(chunk_size)
#define HEAD_ATTRIBUTES                                                                            \
    INT_REQUIRED(linear_attention_params, q_num_heads),                                            \
        INT_REQUIRED(linear_attention_params, kv_num_heads)

const op *const linear_attention_ops[] = {
    OP(LinearAttention, 27, "TTT?fTT>T?RR", LINEAR_ATTENTION, .check = check_standard,
       .result_type = state_type,
       PARAMS(linear_attention_params, RULE_ATTRIBUTES, HEAD_ATTRIBUTES, OPTION(v_num_heads))),
    OP(LinearAttention, 1, "TTT?fTT>T?R", LINEAR_ATTENTION, MICROSOFT, .check = check_contrib,
       .result_type = state_type,
       PARAMS(linear_attention_params, RULE_ATTRIBUTES, HEAD_ATTRIBUTES, OPTION(state_window))),
    OP(GatedDeltaNet, 1, "T?TTIffFFFII>T?FF", LINEAR_ATTENTION, MICROSOFT, .check = check_delta_net,
       PARAMS(linear_attention_params, RULE_ATTRIBUTES, OPTION(qk_l2_norm),
              OPTION(state_update_capacity),
              CHOICE(linear_attention_params, gate_activation, "none|softplus|sigmoid|qwen|kda"),
              CHOICE(linear_attention_params, beta_activation, "none|sigmoid"),
              FLOAT_OR(linear_attention_params, gate_lower_bound, -5))),
    NULL,
};
