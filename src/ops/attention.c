/* Attention. */
#include "ops/params.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, VALID_KEYS };
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };
enum { AFTER_PRODUCT, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX };

/* A tensor as [batch, heads, length, width]. At rank 3 the heads lie side by side. */
typedef struct {
    const tensor *t;
    dim batch, heads, length, width;
} heads;

typedef struct {
    heads q, k, v, past_k, past_v;
    dim total; /* keys, past and new */
    tensor scores;
} attention_sizes;

static linnet_status *split_heads(const op_call *c, const tensor *t, int rank, int64_t count,
                                  heads *h) {
    TRY(op_expect_rank(t, rank, rank));
    *h = (heads){t, t->dims[0], t->dims[1], t->dims[2], t->dims[3]};
    if (rank == 4)
        return NULL;
    if (count < 1 || (!dim_is_symbolic(t->dims[2]) && t->dims[2] % count))
        return INVALID("q_num_heads and kv_num_heads must divide the last axis of shape %s",
                       shape_text(t).text);
    *h = (heads){t, t->dims[0], count, t->dims[1], dim_div(c->dims, t->dims[2], count)};
    return NULL;
}

static bool differ(const heads *a, const heads *b, bool in_length, bool in_width) {
    return dims_conflict(a->batch, b->batch) || dims_conflict(a->heads, b->heads) ||
           (in_length && dims_conflict(a->length, b->length)) ||
           (in_width && dims_conflict(a->width, b->width));
}

static linnet_status *read_sizes(const op_call *c, attention_sizes *s) {
    const attention_params *p = c->params;
    int rank = c->in[QUERY]->rank;
    *s = (attention_sizes){0};
    TRY(op_expect_rank(c->in[QUERY], 3, 4));
    TRY(split_heads(c, c->in[QUERY], rank, p->q_num_heads, &s->q));
    TRY(split_heads(c, c->in[KEY], rank, p->kv_num_heads, &s->k));
    TRY(split_heads(c, c->in[VALUE], rank, p->kv_num_heads, &s->v));
    bool conflict =
        differ(&s->k, &s->v, true, false) || dims_conflict(s->q.batch, s->k.batch) ||
        dims_conflict(s->q.width, s->k.width) ||
        (dims_conflict(s->q.heads, s->k.heads) && (!s->k.heads || s->q.heads % s->k.heads));
    if (!c->in[PAST_KEY] != !c->in[PAST_VALUE])
        return INVALID("past_key and past_value must be given together");
    if (c->in[PAST_KEY]) {
        TRY(split_heads(c, c->in[PAST_KEY], 4, 0, &s->past_k));
        TRY(split_heads(c, c->in[PAST_VALUE], 4, 0, &s->past_v));
        conflict |= differ(&s->past_k, &s->k, false, true) ||
                    differ(&s->past_v, &s->v, false, true) ||
                    differ(&s->past_k, &s->past_v, true, false);
    }
    if (conflict)
        return INVALID("queries %s, keys %s, values %s and their past do not fit together",
                       shape_text(s->q.t).text, shape_text(s->k.t).text, shape_text(s->v.t).text);
    s->total = dim_add(c->dims, s->past_k.length, s->k.length);
    s->scores = (tensor){.rank = 4, .dims = {s->q.batch, s->q.heads, s->q.length, s->total}};
    return op_expect_vector(c, VALID_KEYS, s->q.batch);
}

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

static void set_shape(tensor *t, dim a, dim b, dim c, dim d) {
    if (t)
        tensor_copy_shape(t, &(tensor){.rank = 4, .dims = {a, b, c, d}});
}

static linnet_status *infer_attention(op_call *c) {
    attention_sizes s;
    TRY(read_sizes(c, &s));
    TRY(expect_attention_mask(c->in[MASK], &s.scores));
    set_shape(c->out[RESULT], s.q.batch, s.q.heads, s.q.length, s.v.width);
    if (s.q.t->rank == 3)
        tensor_copy_shape(
            c->out[RESULT],
            &(tensor){.rank = 3,
                      .dims = {s.q.batch, s.q.length, dim_mul(c->dims, s.q.heads, s.v.width)}});
    set_shape(c->out[PRESENT_KEY], s.k.batch, s.k.heads, s.total, s.k.width);
    set_shape(c->out[PRESENT_VALUE], s.v.batch, s.v.heads, s.total, s.v.width);
    set_shape(c->out[SCORES], s.q.batch, s.q.heads, s.q.length, s.total);
    return NULL;
}

static size_t attention_scratch(const op_call *c) {
    const tensor *k = c->in[KEY];
    return (size_t)(k->dims[k->rank - 2] + (c->in[PAST_KEY] ? c->in[PAST_KEY]->dims[2] : 0)) *
           sizeof(double);
}

typedef struct {
    dim batch, head, position;
} place;

static size_t offset_of(const heads *h, place at, dim i) {
    dim row = h->t->rank == 4 ? (at.batch * h->heads + at.head) * h->length + at.position
                              : (at.batch * h->length + at.position) * h->heads + at.head;
    return (size_t)(row * h->width + i);
}

/* An element of the past followed by the new keys or values. */
static double joined_at(const heads *past, const heads *fresh, place at, dim i) {
    const heads *h = at.position < past->length ? past : fresh;
    at.position -= h == fresh ? past->length : 0;
    return real_at(h->t, offset_of(h, at, i));
}

static void write_present(const tensor *y, const heads *past, const heads *fresh) {
    for (dim i = 0, count = y ? (dim)tensor_count(y) : 0; i < count; i++) {
        dim row = i / y->dims[3], plane = row / y->dims[2];
        set_real(y, (size_t)i,
                 joined_at(past, fresh,
                           (place){plane / y->dims[1], plane % y->dims[1], row % y->dims[2]},
                           i % y->dims[3]));
    }
}

static double mask_at(const tensor *mask, place query, dim key) {
    if (!mask)
        return 0;
    if (key >= mask->dims[mask->rank - 1])
        return -INFINITY;
    const dim index[] = {query.batch, query.head, query.position, key};
    dim at = 0;
    for (int axis = 0; axis < mask->rank; axis++)
        at = at * mask->dims[axis] + index[4 - mask->rank + axis] % mask->dims[axis];
    double x = real_at(mask, (size_t)at);
    if (mask->type != LINNET_BOOL)
        return x;
    return x != 0 ? 0 : -INFINITY;
}

static double bias_at(const op_call *c, const attention_sizes *s, place query, dim key) {
    const attention_params *p = c->params;
    dim valid = c->in[VALID_KEYS]
                    ? clamp_int(int_at(c->in[VALID_KEYS], (size_t)query.batch), 0, s->total)
                    : s->total;
    dim behind =
        query.position + (c->in[VALID_KEYS] ? valid - s->q.length : s->past_k.length) - key;
    bool hidden = key >= valid || (p->is_causal && behind < 0) ||
                  (p->left_window_size >= 0 && behind > p->left_window_size) ||
                  (p->right_window_size >= 0 && -behind > p->right_window_size);
    return hidden ? -INFINITY : mask_at(c->in[MASK], query, key);
}

static void report(const op_call *c, int stage, size_t index, double x) {
    if (c->out[SCORES] && ((const attention_params *)c->params)->qk_matmul_output_mode == stage)
        set_real(c->out[SCORES], index, x);
}

/* A query that may see no key gets weights of zero. */
static void weigh_keys(const op_call *c, const attention_sizes *s, place query, dim kv_head,
                       size_t first, double *weights) {
    const attention_params *p = c->params;
    double scale = isnan(p->scale) ? 1 / sqrt((double)s->q.width) : p->scale, top = -INFINITY,
           total = 0;
    for (dim key = 0; key < s->total; key++) {
        double x = 0;
        for (dim i = 0; i < s->q.width; i++)
            x += real_at(s->q.t, offset_of(&s->q, query, i)) *
                 joined_at(&s->past_k, &s->k, (place){query.batch, kv_head, key}, i);
        x *= scale;
        report(c, AFTER_PRODUCT, first + (size_t)key, x);
        if (p->softcap > 0)
            x = p->softcap * tanh(x / p->softcap);
        report(c, AFTER_SOFTCAP, first + (size_t)key, x);
        weights[key] = x + bias_at(c, s, query, key);
        report(c, AFTER_MASK, first + (size_t)key, weights[key]);
        top = fmax(top, weights[key]);
    }
    for (dim key = 0; key < s->total; key++)
        total += weights[key] = exp(weights[key] - (top == -INFINITY ? 0 : top));
    for (dim key = 0; key < s->total; key++) {
        weights[key] /= total == 0 ? 1 : total;
        report(c, AFTER_SOFTMAX, first + (size_t)key, weights[key]);
    }
}

static linnet_status *run_attention(const op_call *c) {
    attention_sizes s;
    TRY(read_sizes(c, &s));
    write_present(c->out[PRESENT_KEY], &s.past_k, &s.k);
    write_present(c->out[PRESENT_VALUE], &s.past_v, &s.v);
    heads y = {c->out[RESULT], s.q.batch, s.q.heads, s.q.length, s.v.width};
    double *weights = c->scratch;
    for (dim row = 0; row < y.batch * y.heads * y.length; row++) {
        place query = {row / y.length / y.heads, row / y.length % y.heads, row % y.length};
        dim kv_head = query.head / (s.q.heads / s.k.heads);
        weigh_keys(c, &s, query, kv_head, (size_t)(row * s.total), weights);
        for (dim i = 0; i < y.width; i++) {
            double total = 0;
            for (dim key = 0; key < s.total; key++)
                total += weights[key] *
                         joined_at(&s.past_v, &s.v, (place){query.batch, kv_head, key}, i);
            set_real(y.t, offset_of(&y, query, i), total);
        }
    }
    return NULL;
}

const op attention_ops[] = {
    {"Attention", 23, "TTU?*TUi>T?TUT", TYPES_FLOAT, infer_attention, run_attention,
     .scratch_size = attention_scratch,
     PARAMS(attention_params, INT_OR(attention_params, is_causal, 0),
            INT_OR(attention_params, q_num_heads, 0), INT_OR(attention_params, kv_num_heads, 0),
            INT_OR(attention_params, qk_matmul_output_mode, 0),
            INT_OR(attention_params, left_window_size, -1),
            INT_OR(attention_params, right_window_size, -1), FLOAT_OR(attention_params, scale, NAN),
            FLOAT_OR(attention_params, softcap, 0), IGNORED(softmax_precision))},
    {0},
};
