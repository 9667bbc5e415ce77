/* The shape rule of the attention that rewrites make. */
#include "ops/fused.h"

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

const op fused_attention_op = {"FusedAttention",
                               1,
                               "TTT?*>T",
                               TYPE_BIT(LINNET_FLOAT32),
                               infer_fused_attention,
                               .params_size = sizeof(fused_attention_params)};
