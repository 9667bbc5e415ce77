#include "ops/table.h"

extern const op group_query_ops[], multi_head_ops[], recurrent_ops[], rotary_ops[];

const op *const layer_families[] = {group_query_ops, multi_head_ops, recurrent_ops, rotary_ops,
                                    NULL};
