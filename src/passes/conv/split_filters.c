/* A 1x1 convolution whose channels are only split becomes one convolution for each part, so nothing
 * is copied. */
#include "passes/build.h"

#include <string.h>

/* Narrower parts would leave lanes of a panel empty. */
enum { CHANNEL_UNIT = 16 };

static bool has_separable_filters(const node *n) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    const value *bias = n->inputs[LINEAR_BIAS];
    if (!w->known || n->inputs[LINEAR_RESIDUAL] ||
        (bias && !(bias->t.known && bias->t.rank == 1 && bias->t.dims[0] == w->dims[0])))
        return false;
    return w->type == LINNET_FLOAT32 && is_plain_product(n, w);
}

/* Sizes add up like this only along the split axis. */
static bool splits_channels(const node *split, const tensor *weights) {
    dim left = weights->dims[0];
    for (size_t i = 0; i < split->output_count; i++) {
        const value *y = split->outputs[i];
        dim count = y && y->t.rank == weights->rank ? y->t.dims[y->t.rank - 1] : 0;
        if (count <= 0 || count > left || count % CHANNEL_UNIT)
            return false;
        left -= count;
    }
    return !left && split->output_count > 1 && (!split->inputs[1] || split->inputs[1]->t.known);
}

static linnet_status *take_filters(graph *g, const value *all, size_t first, dim count,
                                   value **out) {
    tensor shape = {LINNET_FLOAT32};
    tensor_copy_shape(&shape, &all->t);
    shape.dims[0] = count;
    TRY(graph_add_constant(g, &shape, NULL, out));
    memcpy((*out)->t.data,
           (const char *)all->t.data + first * tensor_span(&shape, 1, shape.rank) * sizeof(float),
           tensor_bytes(&shape));
    return NULL;
}

static linnet_status *add_part(graph *g, node *at, const node *conv, size_t first, dim count,
                               value **result) {
    value *inputs[LINEAR_SLOTS] = {conv->inputs[LINEAR_INPUT]};
    for (size_t i = LINEAR_WEIGHTS; i < LINEAR_SLOTS; i++)
        if (conv->inputs[i])
            TRY(take_filters(g, conv->inputs[i], first, count, &inputs[i]));
    node *part;
    TRY(add_node(g, at, &fused_conv_op, inputs, LINEAR_SLOTS, &part));
    *(linear_params *)part->params = *(const linear_params *)conv->params;
    part->channels_last = true;
    part->summary = conv->summary;
    return finish_node(g, part, result);
}

static linnet_status *split_conv(graph *g, node *split) {
    const node *conv = split->inputs[0]->producer;
    if (!conv || conv->op != &fused_conv_op || !value_has_one_use(split->inputs[0]) ||
        !has_separable_filters(conv) || !splits_channels(split, &conv->inputs[LINEAR_WEIGHTS]->t))
        return NULL;
    value **parts = REGION_NEW(&g->memory, value *, split->output_count);
    NEED(parts);
    for (size_t i = 0, first = 0; i < split->output_count; i++) {
        const tensor *y = &split->outputs[i]->t;
        if (output_is_read(split, i))
            TRY(add_part(g, split, conv, first, y->dims[y->rank - 1], &parts[i]));
        first += (size_t)y->dims[y->rank - 1];
    }
    replace_outputs(g, split, parts, split->output_count);
    return NULL;
}

linnet_status *split_filters(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "Split"))
            TRY(split_conv(g, n));
    return NULL;
}
