/* FusedAttention and the attention operators, which all run as the layer that they describe. */
#include "cpu/attention/attention.h"
#include "cpu/registry.h"

static linnet_status *plan_operator(const op_call *c, step_needs *needs) {
    attention_layer *l = &((attention_plan *)c->plan)->layer;
    ((attention_plan *)c->plan)->is_packed = false;
    TRY(describe_attention(c, l));
    const tensor *mask = l->mask.t;
    needs->declined = l->memory[VALUES].fresh.t->type != LINNET_FLOAT32 ||
                      (mask && mask->type != LINNET_FLOAT32 && mask->type != LINNET_BOOL);
    if (!needs->declined)
        plan_attention_layer(c, needs);
    return NULL;
}

static linnet_status *plan_packed(const op_call *c, step_needs *needs) {
    attention_plan *p = c->plan;
    p->is_packed = true;
    TRY(describe_packed_attention(c, &p->layer));
    plan_attention_layer(c, needs);
    const tensor *queries = packed_queries(c), *keys = packed_keys(c);
    double all = (double)p->layer.keys, scores = 0;
    for (size_t item = 0; item < (size_t)p->layer.batch; item++)
        scores += (double)rows_of_item(queries, item)->length *
                  (keys ? (double)rows_of_item(keys, item)->length : all);
    needs->flops *= scores / ((double)p->layer.batch * all * all);
    return NULL;
}

const kernel_candidate packed_attention_candidate = {
    "packed_attention", "", NULL,
    .kernel = &(const kernel){"packed", sizeof(attention_plan), plan_packed, run_attention_layer}};

const kernel_candidate fused_attention_candidate = {
    "fused_attention", "", NULL,
    .kernel = &(const kernel){"fused", sizeof(attention_plan), plan_operator, run_attention_layer}};

const kernel_candidate attention_layer_candidate = {
    "attention_layer", "float32", accepts_float32,
    .kernel = &(const kernel){"fused", sizeof(attention_plan), plan_operator, run_attention_layer}};
