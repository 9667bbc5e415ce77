/* BiasGelu, SwiGLU and the like become an addition, a standard activation and a product. */
#include "passes/build.h"

static linnet_status *lower_activation(graph *g, node *n) {
    bool is_gated = ((const activation_detail *)n->op->detail)->is_gated;
    value *y = n->inputs[0], *second = n->input_count > 1 ? n->inputs[1] : NULL;
    TRY(add_addend(g, n, &y, is_gated ? NULL : second));
    TRY(add_activation(g, n, &y, n->params));
    if (is_gated)
        TRY(add_binary(g, n, "Mul", y, second, &y));
    replace_result(g, n, y);
    return NULL;
}

linnet_status *lower_composite_activations(graph *g) {
    FOR_EACH_NODE (n, g)
        if (is_composite_activation(n->op))
            TRY(lower_in_float32(g, n, lower_activation));
    return NULL;
}
