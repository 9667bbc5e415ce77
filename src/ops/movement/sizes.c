/* The node that takes the place of shape arithmetic. */
#include "ops/fused.h"

#include "ops/params.h"

static linnet_status *infer_sizes(op_call *c) {
    tensor_copy_shape(c->out[0], &((const sizes_params *)c->params)->shape);
    return NULL;
}

static int64_t symbol_size(void *context, dim symbol) {
    const op_call *c = context;
    const sizes_params *p = c->params;
    size_t input = 0;
    while (p->symbols[input] != symbol)
        input++;
    return c->in[input]->dims[p->axes[input]];
}

static linnet_status *run_sizes(const op_call *c) {
    const sizes_params *p = c->params;
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count; i++)
        set_int(c->out[0], i, dim_evaluate(p->pool, p->contents[i], symbol_size, (void *)c));
    return NULL;
}

const op sizes_op = {"Sizes",     1,         "*+>i",        TYPES_TENSOR,
                     infer_sizes, run_sizes, OP_SHAPE_ONLY, .params_size = sizeof(sizes_params)};
