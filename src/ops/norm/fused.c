/* The statistics of a group normalisation, which a rewrite splits from the rest of it. */
#include "ops/fused.h"

#include "ops/params.h"

static linnet_status *infer_group_moments(op_call *c) {
    const tensor *x = c->in[0];
    int channels;
    TRY(op_axis(c, 1, x->rank, &channels));
    if (dims_conflict(x->dims[channels], c->in[1]->dims[0]))
        return INVALID("shape %s has other channels than its scale", shape_text(x).text);
    for (size_t i = 0; i < 2; i++) {
        tensor_copy_shape(c->out[i], x);
        for (int axis = 1; axis < x->rank; axis++)
            c->out[i]->dims[axis] = axis == channels ? x->dims[axis] : 1;
    }
    return NULL;
}

const op group_moments_op = {"GroupMoments",
                             1,
                             "TT>TT",
                             TYPE_BIT(LINNET_FLOAT32),
                             infer_group_moments,
                             .flags = OP_ANY_LAYOUT,
                             .params_size = sizeof(norm_params)};
