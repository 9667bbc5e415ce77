#include "ops/table.h"

extern const op branch_ops[], flex_attention_ops[], loop_ops[], optional_ops[], scan_ops[],
    sequence_ops[];

const op *const flow_families[] = {branch_ops,   loop_ops,           scan_ops, sequence_ops,
                                   optional_ops, flex_attention_ops, NULL};
