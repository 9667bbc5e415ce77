/* LinearAttention. */
#include "ops/attention/stateful.h"
#include "ops/expect_shape.h"

#include <math.h>

enum { GATED_DELTA_RULE, LINEAR_RULE, GATED_RULE, DELTA_RULE };

typedef struct {
    int64_t q_num_heads, kv_num_heads, v_num_heads;
    int update_rule;
    float scale;
} linear_attention_params;

static linnet_status *check_linear_attention(const node *n) {
    const linear_attention_params *p = n->params;
    if (p->kv_num_heads < 1 || p->q_num_heads < 1 || p->q_num_heads % p->kv_num_heads)
        return BAD_MODEL("q_num_heads must be a multiple of kv_num_heads, and both above 0");
    if (p->v_num_heads < 0 || p->v_num_heads % p->kv_num_heads ||
        (p->v_num_heads && p->q_num_heads != p->kv_num_heads))
        return BAD_MODEL("v_num_heads must be a multiple of the other two, which must be equal");
    bool both = p->update_rule == GATED_DELTA_RULE;
    if (!n->inputs[RECALL_DECAY] == (both || p->update_rule == GATED_RULE))
        return BAD_MODEL("decay must be given for the gated rules, and only for them");
    if (!n->inputs[RECALL_RATE] == (both || p->update_rule == DELTA_RULE))
        return BAD_MODEL("beta must be given for the delta rules, and only for them");
    return NULL;
}

static linnet_type state_type(const node *n) {
    return n->inputs[n->inputs[RECALL_PAST] ? RECALL_PAST : RECALL_QUERY]->t.type;
}

/* Refuses a `t` that has neither width for each token of `q`. */
static linnet_status *require_either(const tensor *t, const char *name, const tensor *q, dim width,
                                     dim other) {
    if (t && shape_fits(t, SHAPE(q->dims[0], q->dims[1], other)))
        return NULL;
    return require_shape(t, name, SHAPE(q->dims[0], q->dims[1], width));
}

static linnet_status *infer_linear_attention(op_call *c) {
    const linear_attention_params *p = c->params;
    const tensor *q = c->in[RECALL_QUERY], *v = c->in[RECALL_VALUE];
    dim heads = p->v_num_heads ? p->v_num_heads : p->kv_num_heads, depth, width;
    TRY(op_expect_rank(q, 3, 3));
    TRY(op_expect_rank(v, 3, 3));
    TRY(split_into_heads(c, q, "q_num_heads", p->q_num_heads, &depth));
    TRY(split_into_heads(c, v, "the number of value heads", heads, &width));
    if (depth == 0 || width == 0)
        return INVALID("the heads of queries and values must not be empty");
    dim batch = q->dims[0], length = q->dims[1];
    TRY(require_shape(c->in[RECALL_KEY], "key",
                      SHAPE(batch, length, dim_mul(c->dims, p->kv_num_heads, depth))));
    TRY(require_shape(v, "value", SHAPE(batch, length, v->dims[2])));
    TRY(require_shape(c->in[RECALL_PAST], "past_state", SHAPE(batch, heads, depth, width)));
    TRY(require_either(c->in[RECALL_DECAY], "decay", q, heads, dim_mul(c->dims, heads, depth)));
    TRY(require_either(c->in[RECALL_RATE], "beta", q, heads, 1));
    give_shape(c->out[RECALL_RESULT],
               SHAPE(batch, length, dim_mul(c->dims, max_int(heads, p->q_num_heads), width)));
    give_shape(c->out[RECALL_PRESENT], SHAPE(batch, heads, depth, width));
    give_shape(c->out[RECALL_STATES], SHAPE(batch, length, heads, depth, width));
    return NULL;
}

linear_attention_sizes linear_attention_sizes_of(const op_call *c) {
    const linear_attention_params *p = c->params;
    const int64_t *q = c->in[RECALL_QUERY]->dims;
    int64_t heads = p->v_num_heads ? p->v_num_heads : p->kv_num_heads,
            depth = q[2] / p->q_num_heads;
    return (linear_attention_sizes){(size_t)q[0],
                                    (size_t)q[1],
                                    (size_t)depth,
                                    (size_t)(c->in[RECALL_VALUE]->dims[2] / heads),
                                    (size_t)heads,
                                    (size_t)(p->q_num_heads / p->kv_num_heads),
                                    p->scale != 0 ? p->scale : 1 / sqrtf((float)depth)};
}

linear_attention_places linear_attention_places_of(const op_call *c,
                                                   const linear_attention_sizes *s, size_t plane,
                                                   size_t token) {
    const tensor *decay = c->in[RECALL_DECAY], *rate = c->in[RECALL_RATE];
    size_t row = plane / s->state_heads * s->length + token,
           head = row * s->state_heads + plane % s->state_heads,
           sharing =
               s->state_heads / (size_t)((const linear_attention_params *)c->params)->kv_num_heads,
           key = head / sharing * s->depth;
    bool decays_by_row = decay && (size_t)decay->dims[2] != s->state_heads;
    return (linear_attention_places){.query = key * s->readers,
                                     .key = key,
                                     .value = head * s->width,
                                     .decay = decays_by_row ? head * s->depth : head,
                                     .rate = rate && rate->dims[2] == 1 ? row : head,
                                     .result = head * s->readers * s->width,
                                     .state = head * s->depth * s->width,
                                     .decay_step = decays_by_row};
}

static size_t linear_attention_scratch(const op_call *c) {
    linear_attention_sizes s = linear_attention_sizes_of(c);
    return size_product(size_product(s.depth, s.width), sizeof(double));
}

/* One column of the state, against a key or a query. */
static double read_state(const linear_attention_sizes *s, const double *column, const tensor *t,
                         size_t first) {
    double sum = 0;
    for (size_t i = 0; i < s->depth; i++)
        sum += column[i * s->width] * real_at(t, first + i);
    return sum;
}

static void take_token(const op_call *c, const linear_attention_sizes *s,
                       linear_attention_places at, double *state) {
    const tensor *decay = c->in[RECALL_DECAY], *rate = c->in[RECALL_RATE], *key = c->in[RECALL_KEY];
    for (size_t i = 0; decay && i < s->depth * s->width; i++)
        state[i] *= exp(real_at(decay, at.decay + i / s->width * at.decay_step));
    for (size_t j = 0; j < s->width; j++) {
        double update = real_at(c->in[RECALL_VALUE], at.value + j);
        if (rate)
            update = real_at(rate, at.rate) * (update - read_state(s, state + j, key, at.key));
        for (size_t i = 0; i < s->depth; i++)
            state[i * s->width + j] += real_at(key, at.key + i) * update;
        for (size_t reader = 0; reader < s->readers; reader++)
            set_real(c->out[RECALL_RESULT], at.result + reader * s->width + j,
                     s->scale * read_state(s, state + j, c->in[RECALL_QUERY],
                                           at.query + reader * s->depth));
    }
}

static linnet_status *run_linear_attention(const op_call *c) {
    const tensor *past = c->in[RECALL_PAST], *present = c->out[RECALL_PRESENT],
                 *states = c->out[RECALL_STATES];
    linear_attention_sizes s = linear_attention_sizes_of(c);
    size_t size = s.depth * s.width;
    double *state = c->scratch;
    for (size_t plane = 0; plane < s.batch * s.state_heads && !stop_due(); plane++) {
        for (size_t i = 0; i < size; i++)
            state[i] = past ? real_at(past, plane * size + i) : 0;
        for (size_t token = 0; token < s.length && !stop_due(); token++) {
            linear_attention_places at = linear_attention_places_of(c, &s, plane, token);
            take_token(c, &s, at, state);
            if (states)
                store_reals(states->type, states->data, at.state, state, size);
        }
        if (present)
            store_reals(present->type, present->data, plane * size, state, size);
    }
    return NULL;
}

const op *const linear_attention_ops[] = {
    OP(LinearAttention, 27, "TTT?fTT>T?RR", TYPES_FLOAT, infer_linear_attention,
       run_linear_attention, .check = check_linear_attention, .result_type = state_type,
       .scratch_size = linear_attention_scratch,
       PARAMS(linear_attention_params, INT_REQUIRED(linear_attention_params, q_num_heads),
              INT_REQUIRED(linear_attention_params, kv_num_heads),
              INT_OR(linear_attention_params, v_num_heads, 0),
              CHOICE(linear_attention_params, update_rule, "gated_delta|linear|gated|delta"),
              FLOAT_OR(linear_attention_params, scale, 0), IGNORED(chunk_size))),
    NULL,
};
