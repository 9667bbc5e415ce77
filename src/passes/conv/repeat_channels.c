/* A convolution that makes a few channels from each one would fill few lanes of a vector. With its
 * input's channels repeated, it is depthwise. */
#include "passes/build.h"

enum { MOST_REPEATS = 8 };

static linnet_status *repeat(graph *g, node *n) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    value *inputs[] = {n->inputs[LINEAR_INPUT], NULL}, *repeated;
    window_params *p = n->params;
    int64_t repeats = w->dims[0] / p->group;
    if (!w->known || inputs[0]->t.rank != w->rank || p->group == 1 ||
        inputs[0]->t.dims[w->rank - 1] != p->group || repeats < 2 || repeats > MOST_REPEATS)
        return NULL;
    TRY(graph_add_constant(g, &(tensor){LINNET_INT64, 1, .dims = {w->dims[0]}}, NULL, &inputs[1]));
    for (int64_t i = 0; i < w->dims[0]; i++)
        set_int(&inputs[1]->t, (size_t)i, i / repeats);
    TRY(add_with_settings(g, n, "Gather", inputs, 2, (setting[]){{"axis", -1}, {0}}, &repeated));
    node_set_input(n, LINEAR_INPUT, repeated);
    p->group = w->dims[0];
    return NULL;
}

linnet_status *repeat_channels(graph *g) {
    FOR_EACH_NODE (n, g)
        if (n->op == &fused_conv_op)
            TRY(repeat(g, n));
    return NULL;
}
