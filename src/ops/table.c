#include "ops/op.h"

#include <string.h>

/* Each family's rows end with one that has no name. */
extern const op attention_ops[], binary_ops[], conv_ops[], generate_ops[], index_ops[], join_ops[],
    matmul_ops[], normalize_ops[], pad_ops[], pool_ops[], reduce_ops[], resize_ops[], search_ops[],
    shape_ops[], strided_ops[], unary_ops[];

static const op *const families[] = {
    binary_ops, shape_ops,  index_ops,  strided_ops,   join_ops, matmul_ops,
    conv_ops,   unary_ops,  reduce_ops, normalize_ops, pool_ops, generate_ops,
    pad_ops,    resize_ops, search_ops, attention_ops,
};

const op *op_find(const char *domain, const char *name, int opset) {
    const op *found = NULL;
    for (size_t i = 0; !*domain && !found && i < COUNT_OF(families); i++)
        for (const op *row = families[i]; row->name; row++)
            if (row->name[0] == name[0] && row->since <= opset && strcmp(row->name, name) == 0)
                found = row;
    return found;
}
