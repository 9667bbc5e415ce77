#include "ops/table.h"

#include "ops/stored_gather.h"

#include <string.h>

extern const op attention_ops[], binary_ops[], cast_ops[], conv_ops[], generate_ops[], index_ops[],
    join_ops[], matmul_ops[], normalize_ops[], pad_ops[], pool_ops[], reduce_ops[], resize_ops[],
    search_ops[], shape_ops[], strided_ops[], unary_ops[];

static const op *const common_families[] = {
    binary_ops,   shape_ops, index_ops,  strided_ops, join_ops,      matmul_ops,
    cast_ops,     conv_ops,  unary_ops,  reduce_ops,  normalize_ops, pool_ops,
    generate_ops, pad_ops,   resize_ops, search_ops,  attention_ops, NULL,
};

const op *const *const op_areas[] = {
    common_families, quantized_families, layer_families, flow_families,
    extra_families,  classical_families, NULL,
};

static const op *find_in(const op *family, const char *domain, const char *name, int opset) {
    const op *found = NULL;
    for (const op *row = family; row->name; row++)
        if (row->name[0] == name[0] && row->since <= opset && strcmp(row->name, name) == 0 &&
            strcmp(op_domain(row), domain) == 0 && (!found || found->since <= row->since))
            found = row;
    return found;
}

const op *op_for(const graph *g, const node *n) {
    if (is_stored_gather(n))
        return &stored_gather_op;
    const op *own = g->own_ops ? find_in(g->own_ops, n->domain, n->op_type, n->opset) : NULL;
    return own ? own : op_find(n->domain, n->op_type, n->opset);
}

const op *op_find(const char *domain, const char *name, int opset) {
    const op *found = NULL;
    for (size_t area = 0; !found && op_areas[area]; area++)
        for (const op *const *family = op_areas[area]; !found && *family; family++)
            found = find_in(*family, domain, name, opset);
    return found;
}
