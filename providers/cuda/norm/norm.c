/* Normalisations and softmax. */
#include "claim.h"
#include "steps.h"

#include <math.h>

/* Whole warps, with about two items for each thread. */
static size_t threads_for_row(size_t items) {
    return min_size(round_up(divide_up(items, 2), WARP), BLOCK_THREADS);
}

static row_weights weights_at(const call *c, size_t input, size_t share) {
    const tensor *w = input < c->op.node->input_count ? c->op.in[input] : NULL;
    if (!w)
        return (row_weights){NULL, divisor_of(4), divisor_of(1)};
    /* One weight for all is shared by any number of elements. */
    return (row_weights){input_at(c, input), divisor_of(tensor_count(w) == 1 ? 4 : share),
                         divisor_of(tensor_count(w))};
}

static bool comes_in_fours(const row_weights *w) {
    return (w->share.size == 1 ? w->count.size : w->share.size) % 4 == 0;
}

static bool has_one_each(const row_weights *w, size_t size) {
    return w->data && w->share.size == 1 && w->count.size == size;
}

static bool is_short_row(const normalize_args *a) {
    return a->size % 4 == 0 && a->size <= 4 * SHORT_ROW_QUADS * BLOCK_THREADS &&
           has_one_each(&a->scale, a->size) && (!a->bias.data || has_one_each(&a->bias, a->size));
}

static linnet_status *launch_normalize(const call *c, size_t size, size_t share) {
    const tensor *x = c->op.in[0];
    normalize_args a = {output_at(c, 0),
                        input_at(c, 0),
                        (int)x->type,
                        !node_is(c->op.node, "RMSNormalization"),
                        (uint32_t)size,
                        ((const norm_params *)c->op.params)->epsilon,
                        weights_at(c, 1, share),
                        weights_at(c, 2, share)};
    bool takes_four = size % 4 == 0 && comes_in_fours(&a.scale) && comes_in_fours(&a.bias);
    kernel_id general = takes_four ? KERNEL_normalize4 : KERNEL_normalize;
    return launch(c, is_short_row(&a) ? KERNEL_normalize_short : general, tensor_count(x) / size,
                  threads_for_row(takes_four ? size / 4 : size), &a);
}

static linnet_status *launch_layer_norm(const call *c) {
    const tensor *x = c->op.in[0];
    int axis;
    TRY(op_axis(&c->op, ((const norm_params *)c->op.params)->axis, x->rank, &axis));
    return launch_normalize(c, tensor_span(x, axis, x->rank), 1);
}

/* The weights are for each channel, or for each group. */
static linnet_status *launch_group_norm(const call *c) {
    const tensor *x = c->op.in[0];
    int64_t groups = ((const norm_params *)c->op.params)->num_groups;
    size_t image = tensor_span(x, 1, x->rank);
    return launch_normalize(c, image / (size_t)(groups ? groups : x->dims[1]),
                            image / tensor_count(c->op.in[1]));
}

const method layer_norm_method = {launch_layer_norm};
const method group_norm_method = {launch_group_norm};

static linnet_status *launch_softmax(const call *c) {
    lanes l;
    TRY(softmax_lanes(&c->op, &l));
    lane_args a = args_for_lanes(c, l);
    a.logarithm = node_is(c->op.node, "LogSoftmax");
    return l.inner >= WARP || l.size < WARP / 4
               ? launch_each(c, KERNEL_softmax_columns, a.count, &a)
               : launch(c, KERNEL_softmax_rows, a.count, threads_for_row(l.size), &a);
}

const method softmax_method = {launch_softmax};

/* ---- Claiming ---- */

/* It runs as a product and a sum, which an infinite factor would turn into NaN. */
static bool has_finite_factors(const linnet_node *n) {
    tensor scales = constant_of(n->inputs[1]), variances = constant_of(n->inputs[4]);
    float epsilon = float_of(n, "epsilon", 1e-5f);
    for (size_t i = 0; i < min_size(tensor_count(&scales), tensor_count(&variances)); i++)
        if (!isfinite((float)(real_at(&scales, i) / sqrt(real_at(&variances, i) + epsilon))))
            return false;
    return true;
}

const char *batch_norm_objection(const linnet_node *n) {
    for (size_t i = 1; i < n->input_count; i++)
        if (!n->inputs[i]->data)
            return "its weights or statistics are not constants";
    if (int_of(n, "training_mode", 0) || !int_of(n, "spatial", 1))
        return "it is not the usual form for inference";
    if (!has_finite_factors(n))
        return "a channel's factor is not finite";
    return n->inputs[0]->rank < 2 || n->inputs[0]->dims[1] < 0 ? "its number of channels is free"
                                                               : one_output(n);
}

/* Whether, apart from leading sizes of 1, `w` has the last axes of `x`. */
static bool repeats_along(const linnet_value *w, const linnet_value *x) {
    int axis = 0;
    while (axis < w->rank && w->dims[axis] == 1)
        axis++;
    for (; axis < w->rank; axis++)
        if (w->rank > x->rank || w->dims[axis] != x->dims[axis + x->rank - w->rank])
            return false;
    return true;
}

const char *layer_norm_objection(const linnet_node *n) {
    for (size_t i = 1; i < n->input_count; i++)
        if (n->inputs[i] && !repeats_along(n->inputs[i], n->inputs[0]))
            return "its weights do not have the input's last axes";
    return one_output(n);
}

const char *simplified_norm_objection(const linnet_node *n) {
    return n->inputs[0]->type == n->inputs[1]->type ? layer_norm_objection(n)
                                                    : "its weights have another type";
}

const char *skip_norm_objection(const linnet_node *n) {
    return has_output(n, 1) || has_output(n, 2) ? "its statistics are not supported" : NULL;
}
