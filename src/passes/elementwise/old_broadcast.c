#include "passes/elementwise/old_broadcast.h"

#include "passes/rewrite.h"

#include <string.h>

/* Negative if the node gives none. A vector of slopes has one for each channel. */
static int64_t starting_axis(const node *n) {
    if (node_is(n, "PRelu"))
        return n->inputs[1]->t.rank == 1 ? 1 : -1;
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        if (a->kind == ATTRIBUTE_INT && strcmp(a->name, "axis") == 0)
            return *(const int64_t *)a->items;
    return -1;
}

linnet_status *align_old_broadcast(graph *g, node *n) {
    if (n->opset >= 7 || n->input_count != 2 || !n->inputs[0] || !n->inputs[1])
        return NULL;
    const op *definition = op_find(n->domain, n->op_type, n->opset);
    value *old = n->inputs[1], *aligned;
    int64_t axis = starting_axis(n), room = n->inputs[0]->t.rank - old->t.rank, axes[MAX_RANK];
    if (!definition || !(definition->flags & OP_ELEMENTWISE) || old->t.rank < 1 || axis < 0 ||
        axis >= room)
        return NULL;
    for (int64_t i = 0; i < room - axis; i++)
        axes[i] = old->t.rank + i;
    TRY(add_view(g, n, "Unsqueeze", old, axes, (int)(room - axis), &aligned));
    node_set_input(n, 1, aligned);
    graph_prune(g, old);
    return NULL;
}
