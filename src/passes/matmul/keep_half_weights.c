/* Widening leaves a Cast of each large 16-bit matrix in the graph. Here a product takes the matrix
 * itself, and the Casts that are left are folded. */
#include "passes/build.h"

/* Whether the GEMM or Winograd's square tiles will take a convolution. Other kernels have those
 * with groups or few filters, and those that lie along one axis. */
static bool goes_to_gemm(const node *conv, const tensor *w) {
    enum { FEWEST_FILTERS = 32 };
    const window_params *p = conv->params;
    int long_axes = 0;
    for (int axis = 2; axis < w->rank; axis++)
        long_axes += w->dims[axis] > 1;
    return w->rank > 2 && w->dims[0] >= FEWEST_FILTERS && p->group == 1 && long_axes != 1;
}

static bool multiplies_by(const node *n, const tensor *w) {
    if (node_is(n, "Conv") || n->op == &fused_conv_op)
        return goes_to_gemm(n, w);
    return w->rank == 2 && (n->op == &fused_matmul_op || node_is(n, "MatMul") ||
                            node_is(n, "Gemm") || node_is_contrib(n, "Attention"));
}

bool waits_to_widen(const node *n) {
    const value *x = n->input_count ? n->inputs[0] : NULL;
    if (!x || !node_is(n, "Cast") || !is_float32(n->outputs[0]) ||
        !type_in(x->t.type, TYPES_HALF) || !x->t.known || tensor_bytes(&x->t) < LARGE_WEIGHT)
        return false;
    for (const use *u = x->uses; u; u = u->next)
        if (u - u->reader->input_uses == LINEAR_WEIGHTS && multiplies_by(u->reader, &x->t))
            return true;
    return false;
}

static bool has_constant_inputs(const node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !n->inputs[i]->t.known)
            return false;
    return n->input_count && n->op->run;
}

/* A scale would be multiplied into the weights, which 16 bits could not then hold. */
static void take_half_weights(graph *g, node *n) {
    value *wide = n->inputs[LINEAR_WEIGHTS];
    const node *cast = made_by(wide, "Cast");
    if (!cast || !cast->inputs[0]->t.known || !type_in(cast->inputs[0]->t.type, TYPES_HALF) ||
        !multiplies_by(n, &wide->t) || n->inputs[LINEAR_SCALE])
        return;
    node_set_input(n, LINEAR_WEIGHTS, cast->inputs[0]);
    graph_prune(g, wide);
}

linnet_status *keep_half_weights(graph *g) {
    bool folded;
    if (!g->keeps_half_weights)
        return NULL;
    g->keeps_half_weights = false;
    FOR_EACH_NODE (n, g)
        if (n->op == &fused_matmul_op || n->op == &fused_conv_op)
            take_half_weights(g, n);
    FOR_EACH_NODE (n, g) {
        if (has_constant_inputs(n) && (node_is(n, "Cast") || node_is(n, "Transpose")))
            TRY(fold_node(g, n, &folded));
    }
    return NULL;
}
