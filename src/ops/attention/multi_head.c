/* com.microsoft's Attention, MultiHeadAttention and DecoderMaskedMultiHeadAttention. */
#include "ops/attention/attention.h"
#include "ops/common.h"
#include "ops/expect_shape.h"

#include <float.h>

static linnet_status *describe_padding(const op_call *c, attention_layer *l, const tensor *t) {
    /* A single column hides nothing that its softmax could tell. */
    if (!t || (t->rank == 2 && t->dims[1] == 1))
        return NULL;
    l->padding = t;
    dim twice = dim_mul(c->dims, 2, l->batch);
    if (shape_fits(t, SHAPE(l->batch)) || shape_fits(t, SHAPE(twice)) ||
        shape_fits(t, SHAPE(dim_add(c->dims, dim_add(c->dims, twice, l->batch), 2))) ||
        shape_fits(t, SHAPE(l->batch, l->keys)) ||
        shape_fits(t, SHAPE(l->batch, l->queries, l->keys)))
        return NULL;
    return INVALID("a mask of shape %s does not fit scores of shape %s", shape_text(t).text,
                   shape_text(&SHAPE(l->batch, l->heads, l->queries, l->keys)).text);
}

static linnet_status *describe_scores(const op_call *c, attention_layer *l, const tensor *padding,
                                      const tensor *bias) {
    const multi_head_params *p = c->params;
    l->scale = p->scale == 0 ? NAN : p->scale;
    l->after = p->unidirectional && l->queries != 1 ? 0 : -1;
    l->padding_score = p->mask_filter_value;
    l->score_stage = AFTER_MASK;
    l->hidden_score = -FLT_MAX;
    TRY(describe_attention_bias(l, bias));
    return describe_padding(c, l, padding);
}

/* ---- MultiHeadAttention ---- */

enum { QUERY, KEY, VALUE, BIAS, PADDING, MASK, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAM_SOURCES };
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

/* [batch, position, head, part, width] holds the values, the keys, and perhaps the queries. */
static linnet_status *describe_packed(attention_layer *l, const tensor *t, dim parts) {
    dim width = t->dims[4];
    TRY(require_shape(t, parts == 3 ? "query" : "key",
                      SHAPE(l->batch, t->dims[1], l->heads, parts, width)));
    for (dim i = 0; i < parts; i++) {
        head_view v = view_side_by_side(t, (size_t)i * (size_t)width, width);
        v.strides[AXIS_HEAD] *= (size_t)parts;
        *(i + 2 < parts ? &l->q : &l->memory[i + 2 - parts].fresh) = v;
    }
    l->fresh = t->dims[1];
    l->memory[KEYS].width = l->memory[VALUES].width = width;
    return NULL;
}

static linnet_status *describe_apart(const op_call *c, attention_layer *l) {
    const tensor *k = c->in[KEY];
    TRY(op_expect_rank(k, 3, 4));
    l->fresh = k->dims[k->rank - 2];
    for (size_t i = KEYS; i <= VALUES; i++) {
        const tensor *t = c->in[KEY + i];
        attention_memory *m = &l->memory[i];
        TRY(op_expect_rank(t, k->rank, k->rank));
        m->width = t->dims[t->rank - 1];
        TRY(require_shape(t, i == KEYS ? "key" : "value",
                          t->rank == 4 ? SHAPE(l->batch, l->heads, l->fresh, m->width)
                                       : SHAPE(l->batch, l->fresh, m->width)));
        if (t->rank == 3)
            TRY(split_into_heads(c, t, "num_heads", l->heads, &m->width));
        m->fresh = t->rank == 4 ? view_in_order(t) : view_side_by_side(t, 0, m->width);
    }
    return NULL;
}

static linnet_status *describe_operands(const op_call *c, attention_layer *l) {
    const tensor *q = c->in[QUERY], *k = c->in[KEY];
    TRY(op_expect_rank(q, k ? 3 : 5, k ? 3 : 5));
    l->batch = q->dims[0];
    l->queries = q->dims[1];
    if (!k)
        return describe_packed(l, q, 3);
    if (!c->in[VALUE])
        TRY(op_expect_rank(k, 5, 5));
    TRY(c->in[VALUE] ? describe_apart(c, l) : describe_packed(l, k, 2));
    dim depth = l->memory[KEYS].width;
    l->q = view_side_by_side(q, 0, depth);
    return require_shape(q, "query",
                         SHAPE(l->batch, l->queries, dim_mul(c->dims, l->heads, depth)));
}

static linnet_status *describe_beam_sources(const op_call *c, attention_layer *l) {
    const tensor *t = c->in[BEAM_SOURCES];
    TRY(op_expect_rank(t, 3, 3));
    if (!c->dims && (t->dims[0] * t->dims[1] != l->batch || t->dims[2] < l->past))
        return INVALID("cache_indirection has shape %s, for a batch of %" PRId64 " and %" PRId64
                       " past keys",
                       shape_text(t).text, l->batch, l->past);
    l->beam_sources = t;
    return NULL;
}

/* With past_sequence_length, the caches have a fixed size, and `used` of it is the past. */
static linnet_status *describe_buffers(const op_call *c, attention_layer *l, dim used) {
    TRY(measure_past(c, l, &c->in[PAST_KEY]));
    l->shares_buffer = c->in[PAST_KEY] && c->in[PAST_LENGTH];
    l->capacity = l->shares_buffer ? l->past : l->capacity;
    TRY(describe_caches(l, &c->in[PAST_KEY], &c->out[PRESENT_KEY]));
    if (!l->shares_buffer)
        return NULL;
    if (!c->dims && (used < 0 || used > l->capacity - l->fresh))
        return INVALID("past_sequence_length is %" PRId64 ", but the caches hold %" PRId64
                       " keys, and %" PRId64 " are new",
                       used, l->capacity, l->fresh);
    l->past = used;
    l->keys = dim_add(c->dims, used, l->fresh);
    return c->in[BEAM_SOURCES] && l->queries == 1 ? describe_beam_sources(c, l) : NULL;
}

/* What follows from the operands. */
static linnet_status *describe_heads(const op_call *c, attention_layer *l, dim used) {
    dim depth = l->memory[KEYS].width, width = l->memory[VALUES].width,
        both = dim_add(c->dims, dim_mul(c->dims, 2, depth), width);
    TRY(require_shape(c->in[BIAS], "bias", SHAPE(dim_mul(c->dims, l->heads, both))));
    l->q_bias = view_side_by_side(c->in[BIAS], 0, depth);
    /* Keys and values that are already split into heads have their bias in them. */
    for (size_t i = KEYS; i <= VALUES && !(c->in[KEY] && c->in[KEY]->rank == 4); i++)
        l->memory[i].bias = view_side_by_side(
            c->in[BIAS], (i + 1) * (size_t)l->heads * (size_t)depth, l->memory[i].width);
    TRY(describe_buffers(c, l, used));
    describe_results(c, l, c->out[SCORES]);
    return describe_scores(c, l, c->in[PADDING], c->in[MASK]);
}

static linnet_status *describe_multi_head(op_call *c, attention_layer *l) {
    dim used = 0;
    if (c->in[PAST_KEY])
        TRY(scalar_size(c, PAST_LENGTH, 0, &used));
    if (c->needs_data && !c->dims)
        return NULL;
    l->heads = l->key_heads = ((const multi_head_params *)c->params)->num_heads;
    TRY(describe_operands(c, l));
    return describe_heads(c, l, used);
}

static linnet_status *check_heads(const node *n) {
    return ((const multi_head_params *)n->params)->num_heads > 0
               ? NULL
               : BAD_MODEL("num_heads must be above 0");
}

static linnet_status *check_multi_head(const node *n) {
    if (n->inputs[VALUE] && !n->inputs[KEY])
        return BAD_MODEL("it has a value but no key");
    return check_heads(n);
}

/* ---- Attention ---- */

static linnet_status *split_projection(const op_call *c, attention_layer *l, const tensor *x) {
    int_list given = ((const multi_head_params *)c->params)->qkv_hidden_sizes;
    dim third = dim_div(c->dims, x->dims[2], 3), all = 0;
    for (size_t i = 0; i < 3; i++) {
        dim size = given.count ? given.at[i] : third, width;
        TRY(split_into_heads(c, &SHAPE(size), "num_heads", l->heads, &width));
        *(i ? &l->memory[i - 1].fresh : &l->q) = view_side_by_side(x, (size_t)all, width);
        l->memory[i == 2].width = width;
        all = dim_add(c->dims, all, size);
    }
    return dims_conflict(all, x->dims[2])
               ? INVALID("a projection of shape %s does not split into queries, keys and values",
                         shape_text(x).text)
               : NULL;
}

/* The keys, and then the values, in one tensor. */
static head_view view_half(const tensor *t, size_t half) {
    head_view v = view_in_order(t);
    v.first = t ? half * tensor_span(t, 1, t->rank) : 0;
    return v;
}

static linnet_status *describe_projected(op_call *c, attention_layer *l) {
    const tensor *x = c->in[PROJECTED_INPUT], *past = c->in[PROJECTED_PAST];
    tensor *present = c->out[1];
    TRY(check_projected_attention(c->node));
    TRY(op_expect_rank(x, 3, 3));
    l->heads = l->key_heads = ((const multi_head_params *)c->params)->num_heads;
    l->batch = x->dims[0];
    l->queries = l->fresh = x->dims[1];
    TRY(split_projection(c, l, x));
    dim width = l->memory[VALUES].width;
    if ((past || present) && dims_conflict(l->memory[KEYS].width, width))
        return INVALID("a past or a present needs keys and values of one width");
    l->past = past && past->rank == 5 ? past->dims[3] : 0;
    l->keys = l->capacity = dim_add(c->dims, l->past, l->fresh);
    TRY(require_shape(past, "past", SHAPE(2, l->batch, l->heads, l->past, width)));
    give_shape(present, SHAPE(2, l->batch, l->heads, l->keys, width));
    for (size_t i = KEYS; i <= VALUES; i++) {
        l->memory[i].past = view_half(past, i);
        l->memory[i].present = view_half(present, i);
    }
    describe_results(c, l, NULL);
    return describe_scores(c, l, c->in[PROJECTED_PADDING], c->in[PROJECTED_MASK]);
}

linnet_status *check_projected_attention(const node *n) {
    const multi_head_params *p = n->params;
    const int64_t *sizes = p->qkv_hidden_sizes.at;
    if (p->do_rotary || p->past_present_share_buffer)
        return UNSUPPORTED("do_rotary and past_present_share_buffer are not supported");
    if (p->qkv_hidden_sizes.count &&
        (p->qkv_hidden_sizes.count != 3 || sizes[0] != sizes[1] || sizes[0] < 1 || sizes[2] < 1))
        return BAD_MODEL("qkv_hidden_sizes must be three sizes, the first two of them equal");
    return check_heads(n);
}

const op projected_attention_op = {"ProjectedAttention", 1, "T?ITT>T?T",
                                   ATTENTION_LAYER(describe_projected),
                                   .params_size = sizeof(multi_head_params)};

enum { INPUT, WEIGHTS, INPUT_BIAS, AFTER_PROJECTION };

/* An Attention node as its two halves. It points into itself, so it must not be moved. */
typedef struct {
    tensor projection;
    tensor *in[PROJECTED_SLOTS];
    node node;
    op_call call;
} halves;

static linnet_status *split_attention(const op_call *c, halves *h) {
    TRY(op_expect_rank(c->in[INPUT], 3, 3));
    TRY(op_expect_rank(c->in[WEIGHTS], 2, 2));
    *h = (halves){{c->in[INPUT]->type}, {&h->projection}, *c->node, *c};
    for (size_t i = 1; i < PROJECTED_SLOTS; i++)
        h->in[i] = c->in[AFTER_PROJECTION + i - 1];
    h->node.op = &projected_attention_op;
    h->call.node = &h->node;
    h->call.in = h->in;
    TRY(matmul_shape(c->dims, c->in[INPUT], c->in[WEIGHTS], false, &h->projection));
    return require_shape(c->in[INPUT_BIAS], "bias", SHAPE(h->projection.dims[2]));
}

static linnet_status *infer_with_projection(op_call *c) {
    halves h;
    TRY(split_attention(c, &h));
    return infer_attention(&h.call);
}

static size_t projection_bytes(const halves *h) {
    size_t rows = tensor_span(&h->projection, 0, 2);
    return size_product(size_product(rows, (size_t)h->projection.dims[2]), sizeof(double));
}

static size_t scratch_with_projection(const op_call *c) {
    halves h = {0};
    /* The shape rule has passed. */
    linnet_status_free(split_attention(c, &h));
    return projection_bytes(&h) + (h.call.node ? attention_scratch(&h.call) : 0);
}

static linnet_status *run_with_projection(const op_call *c) {
    halves h;
    TRY(split_attention(c, &h));
    double *y = h.projection.data = c->scratch;
    h.projection.type = LINNET_FLOAT64;
    h.call.scratch = (char *)c->scratch + projection_bytes(&h);
    TRY(run_as(c, op_find("", "MatMul", 1), NULL, c->in, &h.projection));
    for (size_t i = 0; c->in[INPUT_BIAS] && i < tensor_count(&h.projection) && !stop_due_at(i, 1);
         i++)
        y[i] += real_at(c->in[INPUT_BIAS], i % (size_t)h.projection.dims[2]);
    return run_plain_attention(&h.call);
}

/* ---- DecoderMaskedMultiHeadAttention, with MultiHeadAttention's inputs in another order ---- */

enum { DECODER_PAST_KEY = 5, DECODER_PAST_LENGTH = 7 };

static linnet_status *describe_decoder_masked(op_call *c, attention_layer *l) {
    static const size_t slots[] = {0, 1, 2, [BIAS] = 10, 3, 4, 5, 6, 7, [BEAM_SOURCES] = 9};
    dim used = 0;
    if (c->in[DECODER_PAST_KEY])
        TRY(scalar_size(c, DECODER_PAST_LENGTH, 0, &used));
    if (c->needs_data && !c->dims)
        return NULL;
    tensor *in[COUNT_OF(slots)];
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        in[i] = c->in[slots[i]];
    op_call reordered = *c;
    reordered.in = in;
    TRY(op_expect_rank(in[QUERY], 3, 3));
    TRY(require_shape(in[QUERY], "query", SHAPE(in[QUERY]->dims[0], 1, in[QUERY]->dims[2])));
    l->heads = l->key_heads = ((const multi_head_params *)c->params)->num_heads;
    l->batch = in[QUERY]->dims[0];
    l->queries = l->fresh = 1;
    TRY(in[KEY] ? describe_operands(&reordered, l) : split_projection(c, l, in[QUERY]));
    return describe_heads(&reordered, l, used);
}

static linnet_status *check_decoder_masked(const node *n) {
    if (n->inputs[DECODER_PAST_KEY] &&
        !(n->inputs[DECODER_PAST_LENGTH] &&
          ((const multi_head_params *)n->params)->past_present_share_buffer))
        return BAD_MODEL("a past needs past_present_share_buffer and past_sequence_length");
    return check_multi_head(n);
}

const op *const multi_head_ops[] = {
    OP(Attention, 1, "TT?TITTI>T?T", TYPES_FLOAT, infer_with_projection, run_with_projection,
       MICROSOFT, .check = check_projected_attention, .scratch_size = scratch_with_projection,
       PARAMS(multi_head_params, MULTI_HEAD_ATTRIBUTES, INTS(multi_head_params, qkv_hidden_sizes),
              INT_OR(multi_head_params, do_rotary, 0), IGNORED(rotary_embedding_dim),
              INT_OR(multi_head_params, past_present_share_buffer, 0))),
    OP(DecoderMaskedMultiHeadAttention, 1, "T?TTITTTIIIT>T?TTT",
       ATTENTION_LAYER(describe_decoder_masked), MICROSOFT, .check = check_decoder_masked,
       PARAMS(multi_head_params, MULTI_HEAD_ATTRIBUTES, IGNORED(output_qk),
              INT_OR(multi_head_params, past_present_share_buffer, 0))),
    OP(MultiHeadAttention, 1, "T?TTTITTTII>T?TTT", ATTENTION_LAYER(describe_multi_head), MICROSOFT,
       .check = check_multi_head, PARAMS(multi_head_params, MULTI_HEAD_ATTRIBUTES)),
    NULL,
};
