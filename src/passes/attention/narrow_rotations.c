/* A rotation reads and writes each number once, so Casts on both sides of it would take most of its
 * time. It takes the 16-bit floats themselves, and keeps its wide tables. */
#include "passes/build.h"

static void take_narrow(graph *g, node *n) {
    value *wide = n->inputs[0], *result = n->outputs[0];
    const node *before = made_by(wide, "Cast"),
               *after = value_has_one_use(result) ? result->uses->reader : NULL;
    if (!before || !after || !node_is(after, "Cast") || !is_float32(wide))
        return;
    linnet_type type = before->inputs[0]->t.type;
    if (!type_in(type, TYPES_HALF) || after->outputs[0]->t.type != type)
        return;
    node_set_input(n, 0, before->inputs[0]);
    graph_prune(g, wide);
    result->t.type = type;
    graph_replace(g, after->outputs[0], result);
}

linnet_status *narrow_rotations(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "RotaryEmbedding") || node_is_contrib(n, "RotaryEmbedding"))
            take_narrow(g, n);
    return NULL;
}
