/* A ConvTranspose with no stride becomes a convolution. One with groups becomes a product for each
 * group, and a sum of where the taps land. */
#include "passes/build.h"

#include <string.h>

/* Keeps the first `kept` axes, and gives the rest these sizes. */
static linnet_status *reshape_tail(graph *g, node *at, value **x, int kept, const int64_t *sizes,
                                   int count) {
    int64_t list[MAX_RANK] = {0};
    for (int i = 0; i < count; i++)
        list[kept + i] = sizes[i];
    return add_view(g, at, "Reshape", *x, list, kept + count, x);
}

static linnet_status *move_axis(graph *g, node *at, value **x, int from, int to) {
    int order[MAX_RANK];
    for (int axis = 0, next = 0; axis < (*x)->t.rank; axis++) {
        next += axis != to && next == from;
        order[axis] = axis == to ? from : next++;
    }
    return add_reordered(g, at, *x, order, x);
}

/* From channels-last pixels to what each adds to the output: [..., tap, group, filter]. */
static linnet_status *add_shares(graph *g, node *n, value *w, value **x) {
    int pixel_axes = w->t.rank - 1;
    int64_t groups = ((const window_params *)n->params)->group, depth = w->t.dims[0] / groups,
            filters = w->t.dims[pixel_axes], taps = (int64_t)tensor_span(&w->t, 1, pixel_axes);
    int64_t sizes[] = {groups, 1, 1, 1, 1, 1};
    sizes[pixel_axes] = depth;
    sizes[pixel_axes + 1] = taps * filters;
    TRY(reshape_tail(g, n, &w, 0, sizes, pixel_axes + 2));
    TRY(reshape_tail(g, n, x, pixel_axes, (int64_t[]){groups, depth}, 2));
    TRY(move_axis(g, n, x, pixel_axes, 0));
    TRY(add_binary(g, n, "MatMul", *x, w, x));
    TRY(reshape_tail(g, n, x, pixel_axes + 1, (int64_t[]){taps, filters}, 2));
    TRY(move_axis(g, n, x, 0, pixel_axes + 1));
    return reshape_tail(g, n, x, pixel_axes, &(int64_t){taps * groups * filters}, 1);
}

static linnet_status *lower_grouped_transposed(graph *g, node *n, value **y) {
    spread_params p = {*(const window_params *)n->params, n->inputs[1]->t};
    int last = p.weights.rank - 1;
    int64_t groups = p.window.group;
    p.weights.dims[1] *= groups;
    p.window.group = 1;
    bool is_depthwise = p.weights.dims[0] == groups && p.weights.dims[1] == groups;
    value *inputs[] = {n->inputs[0], n->inputs[1]};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        TRY(move_axis(g, n, &inputs[i], 1, last));
    if (is_depthwise) {
        TRY(reshape_tail(g, n, &inputs[1], 1, &(int64_t){-1}, 1));
        TRY(move_axis(g, n, &inputs[1], 0, 1));
    } else {
        TRY(add_shares(g, n, inputs[1], &inputs[0]));
    }
    node *spread;
    TRY(add_node(g, n, &fused_spread_op, inputs, is_depthwise ? 2 : 1, &spread));
    *(spread_params *)spread->params = p;
    spread->channels_last = true;
    spread->summary = n->op_type;
    TRY(finish_node(g, spread, y));
    if (n->inputs[2])
        TRY(add_binary(g, n, "Add", *y, n->inputs[2], y));
    return move_axis(g, n, y, last, 1);
}

static bool is_grouped_transposed(const node *n) {
    if (!node_is(n, "ConvTranspose") || !is_float32(n->outputs[0]) ||
        n->outputs[0]->t.rank == UNKNOWN_RANK)
        return false;
    const tensor *weights = &n->inputs[1]->t;
    return ((const window_params *)n->params)->group > 1 && has_fixed_shape(weights) &&
           tensor_count(weights) && weights->rank <= 2 + WINDOW_AXES &&
           (!n->inputs[2] || has_fixed_shape(&n->inputs[2]->t));
}

/* Whether the node is a ConvTranspose with no stride, which is a convolution with these pads. */
static bool find_plain_pads(const node *n, int64_t pads[2 * WINDOW_AXES]) {
    if (!node_is(n, "ConvTranspose") || !is_float32(n->outputs[0]) ||
        n->outputs[0]->t.rank == UNKNOWN_RANK)
        return false;
    const window_params *p = n->params;
    const tensor *w = &n->inputs[1]->t;
    int axes = w->rank - 2;
    bool fits = w->known && tensor_count(w) && axes <= WINDOW_AXES && p->auto_pad == PAD_AS_GIVEN &&
                !p->output_shape.count;
    for (int i = 0; fits && i < axes; i++) {
        window_axis a = window_given_axis(p, axes, i);
        int64_t reach = (w->dims[2 + i] - 1) * a.dilation;
        pads[i] = reach - a.before;
        pads[axes + i] = reach - a.after;
        fits = a.stride == 1 && pads[i] >= 0 && pads[axes + i] >= 0 && reach <= INT32_MAX &&
               (!p->output_padding.count || !p->output_padding.at[i]);
    }
    /* The convolution's padding would meet weights that the original applies to nothing. */
    return fits && is_finite_constant(n->inputs[1]);
}

/* Reverses the taps, and swaps each group's channels with its filters. */
static linnet_status *turn_filters(graph *g, const tensor *w, int64_t groups, value **turned) {
    size_t depth = (size_t)(w->dims[0] / groups), filters = (size_t)w->dims[1],
           taps = tensor_span(w, 2, w->rank);
    tensor shape = {LINNET_FLOAT32};
    tensor_copy_shape(&shape, w);
    shape.dims[0] = groups * w->dims[1];
    shape.dims[1] = (dim)depth;
    TRY(graph_add_constant(g, &shape, NULL, turned));
    float *out = (*turned)->t.data;
    for (size_t filter = 0; filter < (size_t)shape.dims[0]; filter++)
        for (size_t i = 0; i < depth; i++) {
            size_t first = ((filter / filters * depth + i) * filters + filter % filters) * taps;
            for (size_t left = taps; left; left--)
                memcpy(out++, (const char *)w->data + (first + left - 1) * sizeof *out,
                       sizeof *out);
        }
    return NULL;
}

static linnet_status *lower_to_conv(graph *g, node *n, const int64_t *pads, value **y) {
    window_params p = *(const window_params *)n->params;
    value *inputs[] = {n->inputs[0], NULL, n->inputs[2]};
    node *conv;
    TRY(turn_filters(g, &n->inputs[1]->t, p.group, &inputs[1]));
    p.output_padding.count = 0;
    p.pads.count = 2 * (size_t)(inputs[1]->t.rank - 2);
    NEED(p.pads.at = region_copy(&g->memory, pads, p.pads.count, sizeof *pads));
    TRY(add_node(g, n, standard_op("Conv"), inputs, COUNT_OF(inputs), &conv));
    *(window_params *)conv->params = p;
    conv->summary = n->op_type;
    return finish_node(g, conv, y);
}

linnet_status *lower_conv_transposes(graph *g) {
    FOR_EACH_NODE (n, g) {
        value *y = NULL;
        int64_t pads[2 * WINDOW_AXES];
        if (find_plain_pads(n, pads))
            TRY(lower_to_conv(g, n, pads, &y));
        else if (is_grouped_transposed(n))
            TRY(lower_grouped_transposed(g, n, &y));
        if (y)
            replace_result(g, n, y);
    }
    return NULL;
}
