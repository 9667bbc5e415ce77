/* Group and instance normalisation become their statistics and then element-wise nodes, all of
 * which work in either layout, and chain with the activation after them. */
#include "passes/rewrite.h"

enum { MOST_CHANNELS = 1 << 20 };

typedef struct {
    value *x;
    node *last; /* of those that it stands for */
    norm_params params;
    value *scale, *bias; /* for each channel, shaped to broadcast */
} group_norm;

static node *only_reader(const node *n) {
    return value_has_one_use(n->outputs[0]) ? n->outputs[0]->uses->reader : NULL;
}

/* PyTorch writes GroupNorm as InstanceNormalization of the image reshaped to [batch, groups, -1].
 */
static void see_through_reshapes(group_norm *m) {
    const node *before = made_by(m->x, "Reshape");
    node *after = only_reader(m->last);
    if (!before || !node_is(after, "Reshape"))
        return;
    const tensor *whole = &before->inputs[0]->t, *grouped = &m->x->t;
    if (whole->rank < 3 || !tensor_same_shape(whole, &after->outputs[0]->t) ||
        whole->dims[0] != grouped->dims[0] || whole->dims[1] <= 0 ||
        whole->dims[1] % grouped->dims[1])
        return;
    m->x = before->inputs[0];
    m->last = after;
}

static linnet_status *spread(graph *g, const tensor *x, const tensor *given, value **result) {
    tensor shape = {LINNET_FLOAT32, x->rank - 1};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis ? 1 : x->dims[1];
    TRY(graph_add_constant(g, &shape, NULL, result));
    size_t channels = (size_t)x->dims[1], sharing = channels / tensor_count(given);
    for (size_t i = 0; i < channels; i++)
        set_real(&(*result)->t, i, real_at(given, i / sharing));
    return NULL;
}

static bool is_per_channel(const value *v, const tensor *x) {
    const tensor *t = &v->t;
    return t->known && t->rank <= x->rank && t->rank >= x->rank - 1 &&
           t->dims[t->rank - x->rank + 1] == x->dims[1] && tensor_count(t) == (size_t)x->dims[1] &&
           is_finite_constant(v);
}

static void absorb_next(group_norm *m, const char *op_type) {
    node *n = only_reader(m->last);
    const value *c = node_is(n, op_type) ? n->inputs[n->inputs[0] == m->last->outputs[0]] : NULL;
    if (!c || !is_per_channel(c, &m->x->t))
        return;
    float *scale = m->scale->t.data, *bias = m->bias->t.data;
    bool multiplies = node_is(n, "Mul");
    for (size_t i = 0; i < tensor_count(&c->t); i++) {
        float number = (float)real_at(&c->t, i);
        scale[i] *= multiplies ? number : 1;
        bias[i] = multiplies ? bias[i] * number : bias[i] + number;
    }
    m->last = n;
}

static linnet_status *build(graph *g, node *at, const group_norm *m, node **resume) {
    node *moments = graph_new_node(g, 2, 2);
    value *factor = graph_add_value(g, node_label(at)), *y;
    NEED(moments && factor);
    node_set_input(moments, 0, m->x);
    node_set_input(moments, 1, m->scale);
    node_set_output(moments, 1, factor);
    TRY(place_node(g, at, &group_moments_op, moments));
    *(norm_params *)moments->params = m->params;
    moments->summary = at->op_type;
    TRY(finish_node(g, moments, &y));
    TRY(add_binary(g, at, "Sub", m->x, y, &y));
    TRY(add_binary(g, at, "Mul", y, factor, &y));
    TRY(add_binary(g, at, "Add", y, m->bias, &y));
    *resume = moments;
    replace_result(g, m->last, y);
    return NULL;
}

static linnet_status *split(graph *g, node *n, node **resume) {
    group_norm m = {n->inputs[0], n, *(const norm_params *)n->params};
    if (!is_float32(m.x) || m.x->t.rank < 3 || m.x->t.dims[1] <= 0 || !n->inputs[1]->t.known ||
        !n->inputs[2]->t.known)
        return NULL;
    if (!m.params.num_groups) {
        m.params.num_groups = m.x->t.dims[1];
        see_through_reshapes(&m);
    }
    if (m.x->t.known || m.x->t.dims[1] > MOST_CHANNELS)
        return NULL;
    TRY(spread(g, &m.x->t, &n->inputs[1]->t, &m.scale));
    TRY(spread(g, &m.x->t, &n->inputs[2]->t, &m.bias));
    absorb_next(&m, "Mul");
    absorb_next(&m, "Add");
    return build(g, n, &m, resume);
}

linnet_status *split_group_norms(graph *g) {
    /* Backwards, since a rewrite removes nodes after the one at hand, and adds nodes before it. */
    for (node *n = g->last; n; n = n->previous)
        if (node_is(n, "InstanceNormalization") || node_is(n, "GroupNormalization"))
            TRY(split(g, n, &n));
    return NULL;
}
