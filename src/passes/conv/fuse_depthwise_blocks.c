/* Mobile networks widen a large image with a 1x1 convolution, only for a depthwise one to read it.
 * As one node they go a band of rows at a time, and the wide image never leaves the cache. */
#include "passes/rewrite.h"

/* More weights than this belong to small images, and would be fetched again for every band. */
enum { MOST_WEIGHTS = 1 << 14, DEEPEST = 128, FEWEST_FLOATS = 1 << 17 };

static bool has_constants(const node *n) {
    const value *w = n->inputs[LINEAR_WEIGHTS], *bias = n->inputs[LINEAR_BIAS];
    return w->t.known && is_float32(w) && w->t.rank == 4 && (!bias || bias->t.known) &&
           !n->inputs[LINEAR_RESIDUAL];
}

static bool widens_pixels(const node *n) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t, *y = &n->outputs[0]->t;
    if (y->rank != 4 || n->inputs[LINEAR_INPUT]->t.rank != 4)
        return false;
    bool is_small = y->dims[1] >= 0 && y->dims[2] >= 0 && tensor_span(y, 1, 4) < FEWEST_FLOATS;
    return is_plain_product(n, w) && w->dims[1] <= DEEPEST && tensor_count(w) <= MOST_WEIGHTS &&
           !is_small;
}

static bool is_depthwise(const node *n) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return w->dims[0] > 1 && w->dims[0] == ((const window_params *)n->params)->group &&
           w->dims[1] == 1 && is_finite_constant(n->inputs[LINEAR_WEIGHTS]);
}

static linnet_status *fuse(graph *g, node *n) {
    const value *wide = n->inputs[LINEAR_INPUT];
    const node *first = wide->producer;
    if (!has_constants(n) || !is_depthwise(n) || !first || first->op != &fused_conv_op ||
        !value_has_one_use(wide) || !has_constants(first) || !widens_pixels(first))
        return NULL;
    value *inputs[BLOCK_SLOTS] = {[LINEAR_INPUT] = first->inputs[LINEAR_INPUT],
                                  [LINEAR_WEIGHTS] = n->inputs[LINEAR_WEIGHTS],
                                  [LINEAR_BIAS] = n->inputs[LINEAR_BIAS],
                                  [LINEAR_SCALE] = n->inputs[LINEAR_SCALE],
                                  [BLOCK_WEIGHTS] = first->inputs[LINEAR_WEIGHTS],
                                  [BLOCK_BIAS] = first->inputs[LINEAR_BIAS],
                                  [BLOCK_SCALE] = first->inputs[LINEAR_SCALE]};
    node *block;
    TRY(add_node(g, n, &depthwise_block_op, inputs, BLOCK_SLOTS, &block));
    *(block_params *)block->params = (block_params){
        *(const linear_params *)n->params, ((const linear_params *)first->params)->activation};
    block->channels_last = true;
    NEED(block->summary = region_format(&g->memory, "%s+%s", first->summary, n->summary));
    return replace_with(g, n, block);
}

linnet_status *fuse_depthwise_blocks(graph *g) {
    FOR_EACH_NODE (n, g)
        if (n->op == &fused_conv_op)
            TRY(fuse(g, n));
    return NULL;
}
