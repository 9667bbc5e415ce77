#include "exec/concat_parts.h"

/* Sizes add up like this only along the joined axis. */
static bool joins_fixed_rows(const node *n) {
    const tensor *y = &n->outputs[0]->t;
    if (!node_is(n, "Concat") || n->input_count < 2 || y->rank < 2 || y->type != LINNET_FLOAT32 ||
        dim_is_symbolic(y->dims[y->rank - 1]))
        return false;
    dim left = y->dims[y->rank - 1];
    for (size_t i = 0; i < n->input_count; i++) {
        const tensor *x = &n->inputs[i]->t;
        if (x->rank != y->rank || x->dims[x->rank - 1] <= 0 || x->dims[x->rank - 1] > left)
            return false;
        left -= x->dims[x->rank - 1];
    }
    return !left;
}

static size_t row_of(const value *v) {
    return (size_t)v->t.dims[v->t.rank - 1];
}

static void mark_parts(program *p, const step *s) {
    size_t whole = s->slots[s->node->input_count], column = 0;
    slot_info *earliest = NULL;
    for (size_t i = 0; i < s->node->input_count; column += row_of(s->node->inputs[i++])) {
        slot_info *x = &p->slots[s->slots[i]];
        const node *maker = x->v->producer;
        if (!maker || maker->outputs[0] != x->v || node_is(maker, "Concat") ||
            !value_has_one_use(x->v))
            continue;
        x->part = (concat_part){true, false, whole, column};
        earliest = earliest && earliest->maker < x->maker ? earliest : x;
    }
    if (earliest)
        earliest->part.is_earliest = true;
}

void find_concat_parts(program *p) {
    for (const step *s = p->steps; s < p->steps + p->step_count; s++)
        if (s->node->outputs[0] && joins_fixed_rows(s->node) &&
            p->slots[s->slots[s->node->input_count]].live.output == NO_INDEX)
            mark_parts(p, s);
}

bool place_concat_part(const program *p, plan *pl, size_t slot, planned_step *ps) {
    const slot_info *x = &p->slots[slot], *joined = &p->slots[x->part.whole];
    planned_slot *y = &pl->slots[slot], *whole = &pl->slots[x->part.whole];
    size_t row = row_of(joined->v),
           bytes = size_product(tensor_count(&y->t) / row_of(x->v), row * sizeof(float));
    if (x->part.is_earliest)
        whole->early_bytes = 0;
    ps->call.out_stride = 0;
    /* The Concat will refuse a part with another number of rows. */
    if (!ps->needs.takes_out_stride || (whole->early_bytes && whole->early_bytes != bytes))
        return false;
    if (!whole->early_bytes)
        place_tensor(&pl->block, &whole->at, bytes, joined->live.last_use);
    whole->early_bytes = bytes;
    place_alias(&y->at, &whole->at, x->part.column * sizeof(float), x->live.last_use);
    ps->call.out_stride = row;
    return true;
}
