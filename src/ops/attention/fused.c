/* The attention that rewrites make. */
#include "ops/fused.h"

#include "ops/attention/attention.h"
#include "ops/params.h"

tensor attention_view(const fused_attention_params *p, int slot, const tensor *t) {
    tensor view = {t->type, ATTENTION_AXES, .data = t->data};
    for (int axis = 0; axis < ATTENTION_AXES; axis++)
        view.dims[axis] = p->axes[slot][axis] < 0 ? 1 : t->dims[p->axes[slot][axis]];
    return view;
}

static bool fits_operator_rules(const tensor *scores, const tensor *k, const tensor *v) {
    dim heads = k->dims[AXIS_HEAD];
    return !dims_conflict(scores->dims[AXIS_BATCH], k->dims[AXIS_BATCH]) &&
           !dims_conflict(k->dims[AXIS_BATCH], v->dims[AXIS_BATCH]) &&
           !dims_conflict(heads, v->dims[AXIS_HEAD]) &&
           (!dims_conflict(scores->dims[AXIS_HEAD], heads) ||
            (heads && scores->dims[AXIS_HEAD] % heads == 0));
}

static bool broadcast_scores(dim_pool *dims, tensor *scores, const tensor *k, const tensor *v,
                             const tensor *mask) {
    return broadcast_shape(dims, scores, &(tensor){.dims = {k->dims[0], k->dims[1], 1, 1}},
                           ATTENTION_AXES) &&
           broadcast_shape(dims, scores, &(tensor){.dims = {v->dims[0], v->dims[1], 1, 1}},
                           ATTENTION_AXES) &&
           (!mask || broadcast_shape(dims, scores, mask, mask->rank));
}

static linnet_status *infer_fused_attention(op_call *c) {
    const fused_attention_params *p = c->params;
    const tensor *mask = c->in[ATTENTION_MASK];
    for (int slot = 0; slot < ATTENTION_MASK; slot++)
        TRY(op_expect_rank(c->in[slot], p->rank, p->rank));
    if (mask)
        TRY(op_expect_rank(mask, 0, p->rank));
    tensor q = attention_view(p, ATTENTION_QUERY, c->in[0]),
           k = attention_view(p, ATTENTION_KEY, c->in[1]);
    tensor v = attention_view(p, ATTENTION_VALUE, c->in[2]), scores = q;
    scores.dims[AXIS_WIDTH] = k.dims[AXIS_POSITION];
    if (p->operator_rules)
        TRY(expect_attention_mask(mask, &scores));
    bool fits = p->operator_rules ? fits_operator_rules(&scores, &k, &v)
                                  : broadcast_scores(c->dims, &scores, &k, &v, mask);
    if (!fits || dims_conflict(q.dims[AXIS_WIDTH], k.dims[AXIS_WIDTH]) ||
        dims_conflict(scores.dims[AXIS_WIDTH], v.dims[AXIS_POSITION]))
        return INVALID("queries %s, keys %s, values %s and mask %s do not fit together",
                       shape_text(&q).text, shape_text(&k).text, shape_text(&v).text,
                       mask ? shape_text(mask).text : "[]");
    scores.dims[AXIS_WIDTH] = v.dims[AXIS_WIDTH];
    c->out[0]->rank = p->rank;
    for (int axis = ATTENTION_AXES - p->rank; axis < ATTENTION_AXES; axis++)
        c->out[0]->dims[p->axes[ATTENTION_RESULT][axis]] = scores.dims[axis];
    return NULL;
}

static head_view view_with_axes(const int *axes, const tensor *t) {
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(t, strides);
    head_view v = {t};
    for (int axis = 0; axis < ATTENTION_AXES; axis++)
        v.strides[axis] =
            axes[axis] < 0 || t->dims[axes[axis]] == 1 ? 0 : (size_t)strides[axes[axis]];
    return v;
}

static linnet_status *describe_fused(op_call *c, attention_layer *l) {
    const fused_attention_params *p = c->params;
    const tensor *mask = c->in[ATTENTION_MASK];
    tensor y = attention_view(p, ATTENTION_RESULT, c->out[0]),
           k = attention_view(p, ATTENTION_KEY, c->in[ATTENTION_KEY]),
           v = attention_view(p, ATTENTION_VALUE, c->in[ATTENTION_VALUE]);
    dim keys = v.dims[AXIS_POSITION];
    *l = (attention_layer){.batch = y.dims[AXIS_BATCH],
                           .heads = y.dims[AXIS_HEAD],
                           .key_heads = max_int(k.dims[AXIS_HEAD], v.dims[AXIS_HEAD]),
                           .queries = y.dims[AXIS_POSITION],
                           .fresh = keys,
                           .keys = keys,
                           .capacity = keys,
                           .q = view_with_axes(p->axes[ATTENTION_QUERY], c->in[ATTENTION_QUERY]),
                           .y = view_with_axes(p->axes[ATTENTION_RESULT], c->out[0]),
                           .memory = {{.width = k.dims[AXIS_WIDTH]}, {.width = v.dims[AXIS_WIDTH]}},
                           .scale = p->scale,
                           .mask = view_in_order(mask),
                           .mask_replaces = p->mask_replaces,
                           .mask_length =
                               mask && p->operator_rules ? mask->dims[mask->rank - 1] : keys,
                           .before = -1,
                           .after = p->causal ? 0 : -1,
                           .nan_rule = p->zero_nan         ? ZERO_IF_NAN
                                       : p->operator_rules ? ZERO_IF_ALL_HIDDEN
                                                           : KEEP_NAN};
    for (size_t i = KEYS; i <= VALUES; i++)
        l->memory[i].fresh = view_with_axes(p->axes[ATTENTION_KEY + i], c->in[ATTENTION_KEY + i]);
    return NULL;
}

const op fused_attention_op = {"FusedAttention",
                               1,
                               "TTT?*>T",
                               TYPE_BIT(LINNET_FLOAT32),
                               infer_fused_attention,
                               .detail = &(const attention_detail){describe_fused},
                               .params_size = sizeof(fused_attention_params)};
