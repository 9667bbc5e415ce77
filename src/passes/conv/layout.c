#include "passes/conv/layout.h"

#include "passes/rewrite.h"

int layout_source_axis(int axis, int rank, bool to_last) {
    if (axis == 0)
        return 0;
    if (to_last)
        return axis == rank - 1 ? 1 : axis + 1;
    return axis == 1 ? rank - 1 : axis - 1;
}

void layout_transpose_shape(tensor *to, const tensor *from, bool to_last) {
    *to = (tensor){from->type, from->rank};
    for (int axis = 0; axis < from->rank; axis++)
        to->dims[axis] = from->dims[layout_source_axis(axis, from->rank, to_last)];
}

bool layout_was_last(const layout_rewriter *r, const node *at, const value *v, int rank) {
    return v->producer && r->can_reuse(r, v->producer, at, rank, false);
}

value *layout_find_last(const layout_rewriter *r, const node *at, const value *v, int rank) {
    /* Only the latest are searched: a second Transpose costs less than a long search. */
    enum { MOST_READERS = 32 };
    if (layout_was_last(r, at, v, rank))
        return v->producer->inputs[0];
    size_t seen = 0;
    for (const use *u = v->uses; u && seen++ < MOST_READERS; u = u->next)
        if (r->can_reuse(r, u->reader, at, rank, true))
            return u->reader->outputs[0];
    return NULL;
}

linnet_status *layout_make_last(const layout_rewriter *r, node *at, value *v, int rank,
                                value **out) {
    *out = layout_find_last(r, at, v, rank);
    return *out ? NULL : r->add_transpose(r, at, v, rank, true, out);
}

linnet_status *layout_move_input(const layout_rewriter *r, node *n, size_t slot, int rank) {
    value *old = n->inputs[slot], *moved;
    TRY(layout_make_last(r, n, old, rank, &moved));
    node_set_input(n, slot, moved);
    graph_prune(r->g, old);
    return NULL;
}

static linnet_status *move_output(const layout_rewriter *r, node *n, size_t slot) {
    value *old = n->outputs[slot], *moved, *restored;
    tensor like;
    layout_transpose_shape(&like, &old->t, true);
    TRY(detach_output(r->g, n, slot, &like, &moved));
    if (!old->uses)
        return NULL;
    TRY(r->add_transpose(r, n, moved, like.rank, false, &restored));
    reattach_output(r->g, n, old, restored);
    return NULL;
}

linnet_status *layout_move_outputs(const layout_rewriter *r, node *n, int rank) {
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && n->outputs[i]->t.rank == rank)
            TRY(move_output(r, n, i));
    return NULL;
}
