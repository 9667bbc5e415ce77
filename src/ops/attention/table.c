#include "ops/table.h"

extern const op activated_product_ops[], activation_ops[], einsum_ops[], group_query_ops[],
    layer_norm_ops[], linear_attention_ops[], multi_head_ops[], recurrent_ops[], rotary_ops[],
    stateful_ops[];

const op *const layer_families[] = {
    activated_product_ops, activation_ops, einsum_ops,
    group_query_ops,       layer_norm_ops, linear_attention_ops,
    multi_head_ops,        recurrent_ops,  rotary_ops,
    stateful_ops,          NULL,
};
