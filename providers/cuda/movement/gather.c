/* Gathers and scatters. Each nest has the strides of the data, and then of the indices. */
#include "claim.h"
#include "steps.h"

/* Adjacent elements that one index stands for move as a few wide units. */
static size_t nest_block(const tensor *data, int first_axis, nest *n, gather_args *a) {
    size_t bytes = tensor_span(data, first_axis, data->rank) * linnet_type_size(data->type);
    a->unit = (uint32_t)widest_unit(bytes);
    nest_add(n, bytes / a->unit, (int64_t[]){1, 0});
    return bytes / a->unit;
}

static linnet_status *exchange(const call *c, const nest *n, gather_args *a) {
    const tensor *data = c->op.in[0];
    a->scatters = c->op.node->input_count > 2;
    a->items = a->scatters ? input_at(c, 2) : output_at(c, 0);
    a->data = a->scatters ? output_at(c, 0) : input_at(c, 0);
    a->indices = input_at(c, 1);
    a->index_type = (int)c->op.in[1]->type;
    a->count = (uint32_t)(tensor_bytes(a->scatters ? c->op.in[2] : c->op.out[0]) / a->unit);
    a->site = site_of(c);
    TRY(nest_box(n, &a->shape));
    nest_strides(n, 0, a->data_strides);
    nest_strides(n, 1, a->index_strides);
    if (a->scatters)
        TRY(queue_bytes(c->e, device_address(a->data), device_address(input_at(c, 0)),
                        tensor_bytes(data)));
    return launch_each(c, KERNEL_gather, a->count, a);
}

static linnet_status *indexed_axis(const call *c, int *axis) {
    return op_axis(&c->op, int_attribute(c->op.node, "axis", 0), c->op.in[0]->rank, axis);
}

static linnet_status *launch_gather(const call *c) {
    const tensor *data = c->op.in[0];
    gather_args a = {.depth = 1};
    nest n = {2};
    int axis;
    TRY(indexed_axis(c, &axis));
    a.steps[0] = (int32_t)nest_block(data, axis + 1, &n, &a);
    a.limits[0] = (int32_t)data->dims[axis];
    nest_add(&n, tensor_count(c->op.in[1]), (int64_t[]){0, 1});
    nest_add(&n, tensor_span(data, 0, axis), (int64_t[]){data->dims[axis] * a.steps[0], 0});
    return exchange(c, &n, &a);
}

static linnet_status *launch_elements(const call *c) {
    const tensor *data = c->op.in[0], *indices = c->op.in[1];
    gather_args a = {.depth = 1, .unit = (uint32_t)linnet_type_size(data->type)};
    ptrdiff_t data_strides[MAX_RANK], index_strides[MAX_RANK];
    nest n = {2};
    int indexed;
    TRY(indexed_axis(c, &indexed));
    tensor_strides(data, data_strides);
    tensor_strides(indices, index_strides);
    for (int axis = data->rank - 1; axis >= 0; axis--)
        nest_add(&n, (size_t)indices->dims[axis],
                 (int64_t[]){axis == indexed ? 0 : data_strides[axis], index_strides[axis]});
    a.limits[0] = (int32_t)data->dims[indexed];
    a.steps[0] = (int32_t)data_strides[indexed];
    return exchange(c, &n, &a);
}

static linnet_status *launch_blocks(const call *c) {
    const tensor *data = c->op.in[0], *indices = c->op.in[1];
    int batch = (int)int_attribute(c->op.node, "batch_dims", 0);
    gather_args a = {.depth = (int)indices->dims[indices->rank - 1]};
    nest n = {2};
    int64_t span = (int64_t)nest_block(data, batch + a.depth, &n, &a);
    for (int i = a.depth - 1; i >= 0; span *= a.limits[i--]) {
        a.limits[i] = (int32_t)data->dims[batch + i];
        a.steps[i] = (int32_t)span;
    }
    size_t each = tensor_span(indices, batch, indices->rank - 1);
    nest_add(&n, each, (int64_t[]){0, a.depth});
    nest_add(&n, tensor_span(indices, 0, batch), (int64_t[]){span, (int64_t)each * a.depth});
    return exchange(c, &n, &a);
}

const method gather_method = {launch_gather, .checks_data = always_checks};
const method elements_method = {launch_elements, .checks_data = always_checks};
const method blocks_method = {launch_blocks, .checks_data = always_checks};

const char *scatter_objection(const linnet_node *n) {
    return text_is(n, "reduction", "none") ? NULL : "it has a reduction";
}
