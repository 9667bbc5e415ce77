/* Layer and RMS normalisation, as exporters write them out:
 *   d = x - mean(x), or just x;   d / sqrt(mean(d * d) + epsilon) * scale + bias */
#include "passes/rewrite.h"

/* For a mean over the last axes that keeps them, gives its input and the first of those axes. */
static value *trailing_mean(const value *v, int *first) {
    const node *n = made_by(v, "ReduceMean");
    unsigned bits = n && reduction_keeps_axes(n) ? fixed_reduced_axes(n) : 0;
    if (!bits)
        return NULL;
    *first = __builtin_ctz(bits);
    return bits + (1u << *first) == 1u << n->inputs[0]->t.rank ? n->inputs[0] : NULL;
}

static value *squared(const value *v) {
    const node *product = made_by(v, "Mul");
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0]
                                                               : operand_with(v, "Pow", 2);
}

/* For v = 1 / x, gives x. */
static value *inverted(const value *v) {
    const node *reciprocal = made_by(v, "Reciprocal"), *quotient = made_by(v, "Div");
    double one;
    if (reciprocal)
        return reciprocal->inputs[0];
    return quotient && is_scalar_for(quotient->inputs[0], quotient->inputs[1], &one) && one == 1
               ? quotient->inputs[1]
               : NULL;
}

static linnet_status *fuse_core(graph *g, node *n, value *centred, const value *divisor,
                                bool *fused) {
    const node *root = made_by(divisor, "Sqrt"), *difference = made_by(centred, "Sub");
    double epsilon;
    int axis = 0, mean_axis = 0;
    if (!root ||
        squared(trailing_mean(scalar_operand(root->inputs[0], "Add", &epsilon), &axis)) != centred)
        return NULL;
    bool layer = difference &&
                 trailing_mean(difference->inputs[1], &mean_axis) == difference->inputs[0] &&
                 mean_axis == axis;
    node *norm;
    TRY(add_node(g, n, standard_op(layer ? "LayerNormalization" : "RMSNormalization"),
                 layer ? difference->inputs : &centred, 1, &norm));
    *(norm_params *)norm->params = (norm_params){.axis = axis, .epsilon = (float)epsilon};
    *fused = true;
    return replace_with(g, n, norm);
}

/* Whether `weights` has one number for each position of the normalised axes. */
static bool spans_row(const node *norm, const value *weights) {
    const tensor *x = &norm->inputs[0]->t, *w = &weights->t;
    int64_t axis = ((const norm_params *)norm->params)->axis,
            row_rank = axis < 0 ? -axis : x->rank - axis;
    if (!w->known || w->rank > x->rank || w->rank < row_rank)
        return false;
    for (int back = 1; back <= w->rank; back++)
        if (w->dims[w->rank - back] != (back <= row_rank ? x->dims[x->rank - back] : 1))
            return false;
    return true;
}

static bool absorb_weights(graph *g, node *n, value *normalised, value *weights) {
    node *norm = made_by(normalised, "LayerNormalization");
    size_t slot = node_is(n, "Mul") ? 1 : 2;
    if (!norm && slot == 1)
        norm = made_by(normalised, "RMSNormalization");
    if (!norm || !value_has_one_use(normalised) || !spans_row(norm, weights))
        return false;
    for (size_t i = slot; i < norm->input_count; i++)
        if (norm->inputs[i])
            return false;
    node_set_input(norm, slot, weights);
    replace_result(g, n, normalised);
    return true;
}

linnet_status *fuse_normalizations(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (!is_float32(n->outputs[0]))
            continue;
        bool done = false, product = node_is(n, "Mul"), commutes = product || node_is(n, "Add");
        if (node_is(n, "Div"))
            TRY(fuse_core(g, n, n->inputs[0], n->inputs[1], &done));
        for (size_t i = 0; commutes && !done && i < 2; i++) {
            if (product)
                TRY(fuse_core(g, n, n->inputs[i], inverted(n->inputs[1 - i]), &done));
            done = done || absorb_weights(g, n, n->inputs[i], n->inputs[1 - i]);
        }
    }
    return NULL;
}
