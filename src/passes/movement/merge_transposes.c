#include "passes/rewrite.h"

static linnet_status *merge(graph *g, node *n) {
    int outer[MAX_RANK], inner[MAX_RANK], rank = n->inputs[0]->t.rank;
    if (!read_order(n, outer))
        return NULL;
    value *x = n->inputs[0];
    bool chained = read_order(made_by(x, "Transpose"), inner), idle = true;
    for (int axis = 0; axis < rank; axis++) {
        if (chained)
            outer[axis] = inner[outer[axis]];
        idle &= outer[axis] == axis;
    }
    if (chained)
        x = x->producer->inputs[0];
    if (chained && !idle)
        TRY(add_transpose(g, n, x, rank, outer, &x));
    if (chained || idle)
        replace_result(g, n, x);
    return NULL;
}

linnet_status *merge_transposes(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "Transpose"))
            TRY(merge(g, n));
    return NULL;
}
