/* An element-wise node broadcasts by itself, so it needs no Expand to its other input's shape. */
#include "passes/rewrite.h"

static bool is_spread_to(const tensor *x, const tensor *shape) {
    if (x->rank == UNKNOWN_RANK || x->rank > shape->rank)
        return false;
    for (int back = 1; back <= x->rank; back++)
        if (x->dims[x->rank - back] != 1 &&
            x->dims[x->rank - back] != shape->dims[shape->rank - back])
            return false;
    return true;
}

linnet_status *skip_expands(graph *g) {
    FOR_EACH_NODE (n, g) {
        bool broadcasts =
            node_is(n, "Add") || node_is(n, "Sub") || node_is(n, "Mul") || node_is(n, "Div");
        for (size_t side = 0; broadcasts && side < 2; side++) {
            value *expanded = n->inputs[side];
            const node *expand = made_by(expanded, "Expand");
            const tensor *other = &n->inputs[!side]->t;
            if (!expand || !expand_cannot_fail(expand) || !tensor_same_shape(&expanded->t, other) ||
                !is_spread_to(&expand->inputs[0]->t, other))
                continue;
            node_set_input(n, side, expand->inputs[0]);
            graph_prune(g, expanded);
        }
    }
    return NULL;
}
