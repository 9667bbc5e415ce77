/* Computes a model of 16-bit floats in float32, where the tuned kernels and the fusions are. Values
 * stay wide from one node to the next, so they round less often than the model asks, never more. */
#include "passes/build.h"

static bool is_widening(const node *n) {
    return node_is(n, "Cast") && n->outputs[0]->t.type == LINNET_FLOAT32;
}

/* The float32 value that this pass rounded to give `v`, or null. The model's own rounding stays. */
static value *unrounded(const value *v, size_t first_new) {
    const node *n = v->id >= first_new ? made_by(v, "Cast") : NULL;
    return n && is_float32(n->inputs[0]) ? n->inputs[0] : NULL;
}

static bool only_moves(const node *n) {
    return (n->op->flags & (OP_MOVES | OP_SHAPE_ONLY)) || node_is(n, "Pad") ||
           node_is(n, "CenterCropPad") || node_is(n, "Trilu") || node_is(n, "MaxUnpool");
}

static bool only_tests_bits(const node *n) {
    return n->inputs[0]->t.type == LINNET_FLOAT16 &&
           (node_is(n, "IsNaN") || node_is(n, "IsInf") || node_is(n, "Sign"));
}

static bool gains_from_width(const node *n, size_t first_new) {
    const op *o = n->op;
    /* Their results' types follow from their inputs, apart from statistics that are float32. */
    bool keeps_type =
        node_is(n, "LayerNormalization") || node_is(n, "RMSNormalization") ||
        node_is(n, "GridSample") || node_is(n, "Resize") || node_is(n, "Upsample") ||
        (node_is(n, "BatchNormalization") && !((const norm_params *)n->params)->training_mode);
    if (*n->domain || !n->input_count || !n->inputs[0] ||
        !type_in(LINNET_FLOAT32, (type_set)o->types) ||
        (!keeps_type && (o->result_type || o->set_types)) ||
        (o->flags & (OP_RANDOM | OP_MAKES_OUTPUTS)))
        return false;
    if (node_is(n, "Where"))
        return unrounded(n->inputs[1], first_new) || unrounded(n->inputs[2], first_new);
    /* A table or a cache is better moved while it is narrow. */
    return !(only_moves(n) || only_tests_bits(n)) || unrounded(n->inputs[0], first_new);
}

linnet_status *widen_halves(graph *g) {
    size_t first_new = g->value_count;
    TRY(widen_products(g));
    FOR_EACH_NODE (n, g)
        if (gains_from_width(n, first_new))
            TRY(widen_node(g, n));
    FOR_EACH_NODE (n, g) {
        value *wide = is_widening(n) ? unrounded(n->inputs[0], first_new) : NULL;
        if (wide)
            graph_replace(g, n->outputs[0], wide);
    }
    return NULL;
}
