/* Two Transposes with only reshapes between them become one, or none. Models that mix convolutions
 * with attention write such a pair around every convolution, and channels-last makes it idle. */
#include "passes/build.h"

#include <string.h>

enum { MOST_VIEWS = 4, MOST_FACTORS = 2 * MAX_RANK };

/* A tensor's axes, cut into factors that each lie at one stride in the source. */
typedef struct {
    int count;
    struct factor {
        dim size;
        int place; /* among all factors, in the source's order */
    } at[MOST_FACTORS];
} layout;

static void shift_places(layout *l, int after, int distance) {
    for (int i = 0; i < l->count; i++)
        l->at[i].place += l->at[i].place > after ? distance : 0;
}

/* Drops sizes of 1, and joins neighbours that are neighbours in the source. */
static void coalesce(dim_pool *dims, layout *l) {
    for (int i = 0; i < l->count;) {
        struct factor f = l->at[i];
        if (f.size != 1 && (!i || f.place != l->at[i - 1].place + 1)) {
            i++;
            continue;
        }
        if (f.size != 1)
            l->at[i - 1].size = dim_mul(dims, l->at[i - 1].size, f.size);
        memmove(l->at + i, l->at + i + 1, (size_t)(--l->count - i) * sizeof f);
        shift_places(l, f.place, -1);
        i = 0;
    }
}

static bool divides(dim_pool *dims, dim whole, dim part, dim *rest) {
    *rest = dim_div(dims, whole, part);
    return whole && dim_mul(dims, *rest, part) == whole;
}

/* Cuts the factors so that axis i of `shape` is those from starts[i] to starts[i + 1]. */
static bool regroup(dim_pool *dims, layout *l, const tensor *shape, int *starts) {
    int next = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        starts[axis] = next;
        for (dim wanted = shape->dims[axis], rest; wanted != 1; next++) {
            if (next == l->count)
                return false;
            struct factor f = l->at[next];
            if (divides(dims, wanted, f.size, &rest)) {
                wanted = rest;
                continue;
            }
            if (!divides(dims, f.size, wanted, &rest))
                return false;
            shift_places(l, f.place, 1);
            memmove(l->at + next + 1, l->at + next, (size_t)(l->count++ - next) * sizeof f);
            l->at[next].size = wanted;
            l->at[next + 1] = (struct factor){rest, f.place + 1};
            wanted = 1;
        }
    }
    starts[shape->rank] = next;
    return next == l->count;
}

static bool compose(dim_pool *dims, const node *first, const node *second, layout *out) {
    const tensor *source = &first->inputs[0]->t, *between = &second->inputs[0]->t;
    int order[MAX_RANK], starts[MAX_RANK + 1];
    layout l = {source->rank};
    if (!read_order(first, order))
        return false;
    for (int axis = 0; axis < source->rank; axis++)
        l.at[axis] = (struct factor){source->dims[order[axis]], order[axis]};
    coalesce(dims, &l);
    if (!read_order(second, order) || !regroup(dims, &l, between, starts))
        return false;
    out->count = 0;
    for (int axis = 0; axis < between->rank; axis++)
        for (int i = starts[order[axis]]; i < starts[order[axis] + 1]; i++)
            out->at[out->count++] = l.at[i];
    coalesce(dims, out);
    return out->count <= MAX_RANK;
}

static bool is_view(const value *v) {
    return v->producer && (v->producer->op->flags & OP_VIEW) && v->producer->outputs[0] == v;
}

static linnet_status *merge(graph *g, node *n) {
    const value *v = n->inputs[0];
    bool frees_first = value_has_one_use(v);
    for (int i = 0; i < MOST_VIEWS && is_view(v); i++) {
        v = v->producer->inputs[0];
        frees_first &= value_has_one_use(v);
    }
    const node *first = made_by(v, "Transpose");
    layout l;
    if (!first || !compose(&g->dims, first, n, &l))
        return NULL;
    tensor fine = {.rank = l.count};
    int order[MAX_RANK];
    for (int i = 0; i < l.count; i++) {
        order[i] = l.at[i].place;
        fine.dims[order[i]] = l.at[i].size;
    }
    bool keeps_rows = !l.count || order[l.count - 1] == l.count - 1;
    if (!(frees_first || keeps_rows) || !follows_from_inputs(g, &fine) ||
        !follows_from_inputs(g, &n->outputs[0]->t))
        return NULL;
    value *x = first->inputs[0];
    if (l.count > 1) {
        TRY(add_reshape(g, n, x, &fine, &x));
        TRY(add_transpose(g, n, x, l.count, order, &x));
    }
    TRY(add_reshape(g, n, x, &n->outputs[0]->t, &x));
    replace_result(g, n, x);
    return NULL;
}

/* An activation that only moves keep from a convolution goes up to it, and out of their way. */
static linnet_status *hoist(graph *g, node *n) {
    value *inputs[3] = {0}, *activated;
    node *move = NULL;
    memcpy(inputs, n->inputs, n->input_count * sizeof(value *));
    for (int i = 0; i < MOST_VIEWS && value_has_one_use(inputs[0]) &&
                    (is_view(inputs[0]) || made_by(inputs[0], "Transpose"));
         i++) {
        move = inputs[0]->producer;
        inputs[0] = move->inputs[0];
    }
    if (!move || !is_float32(inputs[0]) || !value_has_one_use(inputs[0]) || !inputs[0]->producer ||
        inputs[0]->producer->op != &fused_conv_op)
        return NULL;
    TRY(add_with_params(g, move, n->op, inputs, n->input_count, n->params, &activated));
    node_set_input(move, 0, activated);
    replace_result(g, n, n->inputs[0]);
    return NULL;
}

linnet_status *regroup_transposes(graph *g) {
    FOR_EACH_NODE (n, g) {
        activation a;
        if (node_is(n, "Transpose"))
            TRY(merge(g, n));
        else if (n->input_count <= 3 && activation_of(n, &a))
            TRY(hoist(g, n));
    }
    return NULL;
}
