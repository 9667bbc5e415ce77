#include "ops/expect_shape.h"

bool shape_fits(const tensor *t, tensor shape) {
    bool fits = t->rank == shape.rank;
    for (int axis = 0; fits && axis < t->rank; axis++)
        fits = !dims_conflict(t->dims[axis], shape.dims[axis]);
    return fits;
}

linnet_status *require_shape(const tensor *t, const char *name, tensor shape) {
    if (!t || shape_fits(t, shape))
        return NULL;
    return INVALID("%s has shape %s, but must have shape %s", name, shape_text(t).text,
                   shape_text(&shape).text);
}

void give_shape(tensor *t, tensor shape) {
    if (t)
        tensor_copy_shape(t, &shape);
}

linnet_status *split_into_heads(const op_call *c, const tensor *t, const char *name, dim count,
                                dim *width) {
    dim all = t->dims[t->rank - 1];
    *width = dim_div(c->dims, all, count);
    if (dim_is_symbolic(count) || (count > 0 && (dim_is_symbolic(all) || all % count == 0)))
        return NULL;
    return INVALID("%s must be above 0 and divide the last axis of shape %s", name,
                   shape_text(t).text);
}

static node stand_in(const op *definition, const void *params) {
    return (node){.op_type = definition->name,
                  .domain = "",
                  .opset = definition->since,
                  .op = definition,
                  .params = (void *)params,
                  .output_count = 1};
}

linnet_status *infer_as(const op_call *c, const op *definition, const void *params, tensor **in,
                        tensor *out) {
    node n = stand_in(definition, params);
    return definition->infer(&(op_call){&n, params, in, &out, c->dims});
}

linnet_status *run_as(const op_call *c, const op *definition, const void *params, tensor **in,
                      tensor *out) {
    node n = stand_in(definition, params);
    tensor *outputs[] = {out, NULL, NULL};
    op_call inner = {&n, params, in, outputs, .team = c->team};
    return op_has_work(&inner) ? definition->run(&inner) : NULL;
}
