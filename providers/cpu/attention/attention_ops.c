/* FusedAttention and the attention operators, which all run as the layer that they describe. */
#include "cpu/attention/attention.h"
#include "cpu/registry.h"

static head_view view_with_axes(const int *axes, const tensor *t) {
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(t, strides);
    head_view v = {t};
    for (int axis = 0; axis < ATTENTION_AXES; axis++)
        v.strides[axis] =
            axes[axis] < 0 || t->dims[axes[axis]] == 1 ? 0 : (size_t)strides[axes[axis]];
    return v;
}

static linnet_status *plan_fused(const op_call *c, step_needs *needs) {
    const fused_attention_params *p = c->params;
    const tensor *mask = c->in[ATTENTION_MASK];
    tensor y = attention_view(p, ATTENTION_RESULT, c->out[0]),
           k = attention_view(p, ATTENTION_KEY, c->in[ATTENTION_KEY]),
           v = attention_view(p, ATTENTION_VALUE, c->in[ATTENTION_VALUE]);
    dim keys = v.dims[AXIS_POSITION];
    attention_layer *l = &((attention_plan *)c->plan)->layer;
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
    plan_attention_layer(c, needs);
    return NULL;
}

static linnet_status *plan_operator(const op_call *c, step_needs *needs) {
    attention_layer *l = &((attention_plan *)c->plan)->layer;
    TRY(describe_attention(c, l));
    const tensor *mask = l->mask.t;
    needs->declined = l->memory[VALUES].fresh.t->type != LINNET_FLOAT32 ||
                      (mask && mask->type != LINNET_FLOAT32 && mask->type != LINNET_BOOL);
    if (!needs->declined)
        plan_attention_layer(c, needs);
    return NULL;
}

const kernel_candidate fused_attention_candidate = {
    "fused_attention", "", NULL,
    .kernel = &(const kernel){"fused", sizeof(attention_plan), plan_fused, run_attention_layer}};

const kernel_candidate attention_layer_candidate = {
    "attention_layer", "float32", accepts_float32,
    .kernel = &(const kernel){"fused", sizeof(attention_plan), plan_operator, run_attention_layer}};
