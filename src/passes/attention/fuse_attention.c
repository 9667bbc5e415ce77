/* MatMul(Softmax(MatMul(Q, K) * scale + mask), V), and the Attention operator. The transposes and
 * scales around either become strides and one factor. */
#include "passes/rewrite.h"

#include <math.h>

typedef struct {
    const dim_pool *dims;
    value *inputs[ATTENTION_RESULT];
    fused_attention_params params;
    double scale;
    const node *filler; /* a Where that puts a constant in place of hidden scores */
    size_t fill_slot;
    value *bias; /* added to the scores before the mask */
} attention_match;

static void set_plain_axes(fused_attention_params *p, int rank) {
    p->rank = rank;
    for (int slot = 0; slot <= ATTENTION_RESULT; slot++)
        for (int axis = 0; axis < ATTENTION_AXES; axis++)
            p->axes[slot][axis] = axis - (ATTENTION_AXES - rank);
}

/* PyTorch swaps the last two of four axes by way of rank 3. If a 0 copies another axis on the way,
 * there are no elements to misplace. */
static value *swapped_through_reshapes(const dim_pool *dims, const value *v, int *order) {
    const node *outer = made_by(v, "Reshape"),
               *swap = outer ? made_by(outer->inputs[0], "Transpose") : NULL;
    const node *inner = swap ? made_by(swap->inputs[0], "Reshape") : NULL;
    if (!inner || v->t.rank != 4 || inner->outputs[0]->t.rank != 3 || !read_order(swap, order) ||
        order[0] != 0 || order[1] != 2)
        return NULL;
    const dim *y = v->t.dims, *flat = inner->outputs[0]->t.dims;
    if (dim_first_choice(dims, flat[1]) != y[3] || dim_first_choice(dims, flat[2]) != y[2] ||
        !tensor_same_shape(&inner->inputs[0]->t,
                           &(tensor){.rank = 4, .dims = {y[0], y[1], y[3], y[2]}}))
        return NULL;
    for (int axis = 0; axis < 4; axis++)
        order[axis] = axis < 2 ? axis : 5 - axis;
    return inner->inputs[0];
}

static void absorb_into_input(attention_match *m, int slot) {
    int *axes = m->params.axes[slot], order[MAX_RANK], last = m->params.rank - 1;
    for (;;) {
        value *v = m->inputs[slot],
              *inner = slot == ATTENTION_VALUE ? NULL : unscaled(v, &m->scale);
        if (!inner) {
            inner = read_order(made_by(v, "Transpose"), order)
                        ? v->producer->inputs[0]
                        : swapped_through_reshapes(m->dims, v, order);
            /* The kernel reads a query as adjacent numbers. */
            if (!inner || (slot == ATTENTION_QUERY && order[last] != last))
                return;
            for (int axis = 0; axis < ATTENTION_AXES; axis++)
                axes[axis] = axes[axis] < 0 ? axes[axis] : order[axes[axis]];
        }
        m->inputs[slot] = inner;
    }
}

static linnet_status *build(graph *g, node *at, attention_match *m, node **fused) {
    for (int slot = 0; slot < ATTENTION_MASK; slot++)
        absorb_into_input(m, slot);
    m->params.scale = (float)m->scale;
    TRY(add_node(g, at, &fused_attention_op, m->inputs, ATTENTION_RESULT, fused));
    *(fused_attention_params *)(*fused)->params = m->params;
    (*fused)->summary = "Attention";
    return NULL;
}

/* For weights = Where(IsNaN(p), 0, p), gives p. */
static value *without_nan_guard(const value *weights) {
    const node *choice = made_by(weights, "Where"),
               *test = choice ? made_by(choice->inputs[0], "IsNaN") : NULL;
    double zero;
    if (!test || test->inputs[0] != choice->inputs[2] ||
        !is_scalar_for(choice->inputs[1], test->inputs[0], &zero) || zero != 0)
        return NULL;
    const use *first = test->inputs[0]->uses;
    return value_has_one_use(choice->inputs[0]) && !first->next->next ? test->inputs[0] : NULL;
}

static bool match_product(attention_match *m, const value *scores) {
    double scale = 1;
    for (const value *inner; value_has_one_use(scores) && (inner = unscaled(scores, &scale));)
        scores = inner;
    const node *product = value_has_one_use(scores) ? made_by(scores, "MatMul") : NULL;
    if (!product || product->inputs[0]->t.rank != m->params.rank ||
        product->inputs[1]->t.rank != m->params.rank)
        return false;
    m->inputs[ATTENTION_QUERY] = product->inputs[0];
    m->inputs[ATTENTION_KEY] = product->inputs[1];
    m->scale = scale;
    return true;
}

static bool match_biased_product(attention_match *m, const value *scores, value *mask) {
    const node *sum = value_has_one_use(scores) ? made_by(scores, "Add") : NULL;
    for (size_t i = 0; sum && i < 2; i++)
        if (match_product(m, sum->inputs[i])) {
            m->bias = sum->inputs[1 - i];
            m->inputs[ATTENTION_MASK] = mask;
            return true;
        }
    return false;
}

static bool match_scores(attention_match *m, const value *scores) {
    if (match_product(m, scores))
        return true;
    if (!value_has_one_use(scores))
        return false;
    const node *sum = made_by(scores, "Add"), *choice = made_by(scores, "Where");
    for (size_t i = 0; i < 2; i++) {
        double fill;
        if (sum && match_product(m, sum->inputs[i])) {
            m->inputs[ATTENTION_MASK] = sum->inputs[1 - i];
            return true;
        }
        if (sum && match_biased_product(m, sum->inputs[i], sum->inputs[1 - i]))
            return true;
        if (choice && is_scalar_for(choice->inputs[1 + i], choice->inputs[2 - i], &fill) &&
            fill < 0 && match_product(m, choice->inputs[2 - i])) {
            m->filler = choice;
            m->fill_slot = 1 + i;
            m->params.mask_replaces = true;
            return true;
        }
    }
    return false;
}

static linnet_status *make_fill_mask(graph *g, node *at, attention_match *m) {
    value *inputs[3] = {m->filler->inputs[0]};
    node *n;
    inputs[m->fill_slot] = m->filler->inputs[m->fill_slot];
    TRY(add_scalar(g, 0, &inputs[3 - m->fill_slot]));
    TRY(add_node(g, at, standard_op("Where"), inputs, 3, &n));
    return finish_node(g, n, &m->inputs[ATTENTION_MASK]);
}

/* Layers often share both, and then they share the sum. */
static linnet_status *add_bias_to_mask(graph *g, node *at, attention_match *m) {
    enum { MADE_HERE = 1 };
    value **mask = &m->inputs[ATTENTION_MASK];
    for (const use *u = m->bias->uses; u; u = u->next)
        if (u->reader->mark == MADE_HERE && u->reader->inputs[0] == m->bias &&
            u->reader->inputs[1] == *mask) {
            *mask = u->reader->outputs[0];
            return NULL;
        }
    TRY(add_binary(g, at, "Add", m->bias, *mask, mask));
    if ((*mask)->producer)
        (*mask)->producer->mark = MADE_HERE;
    return NULL;
}

static linnet_status *fuse_pattern(graph *g, node *n) {
    value *weights = n->inputs[0], *guarded = without_nan_guard(weights);
    const node *softmax = made_by(guarded ? guarded : weights, "Softmax");
    int rank = weights->t.rank;
    if (!softmax || !value_has_one_use(weights) || rank < 2 || rank > ATTENTION_AXES ||
        n->inputs[1]->t.rank != rank)
        return NULL;
    int64_t axis = ((const axis_params *)softmax->params)->axis;
    attention_match m = {&g->dims, .inputs[ATTENTION_VALUE] = n->inputs[1],
                         .params.zero_nan = guarded != NULL};
    set_plain_axes(&m.params, rank);
    if ((axis != -1 && axis != rank - 1) || !match_scores(&m, softmax->inputs[0]))
        return NULL;
    m.params.axes[ATTENTION_KEY][AXIS_POSITION] = rank - 1;
    m.params.axes[ATTENTION_KEY][AXIS_WIDTH] = rank - 2;
    if (m.filler)
        TRY(make_fill_mask(g, n, &m));
    if (m.bias)
        TRY(add_bias_to_mask(g, n, &m));
    node *fused;
    TRY(build(g, n, &m, &fused));
    return replace_with(g, n, fused);
}

static bool is_simple_operator(const node *n) {
    const attention_params *p = n->params;
    const value *mask = n->inputs[ATTENTION_MASK];
    for (size_t i = ATTENTION_MASK + 1; i < n->input_count; i++)
        if (n->inputs[i])
            return false;
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i] && n->outputs[i]->uses)
            return false;
    for (size_t i = 0; i < ATTENTION_MASK; i++) {
        const tensor *t = &n->inputs[i]->t;
        if (t->type != LINNET_FLOAT32 || n->outputs[0]->t.rank == UNKNOWN_RANK ||
            t->dims[t->rank - 1] <= 0)
            return false;
    }
    return p->softcap <= 0 && p->left_window_size < 0 && p->right_window_size < 0 &&
           (!mask || is_float32(mask) || mask->t.type == LINNET_BOOL);
}

static linnet_status *fuse_operator(graph *g, node *n) {
    const attention_params *p = n->params;
    attention_match m = {&g->dims,
                         {n->inputs[0], n->inputs[1], n->inputs[2], n->inputs[3]},
                         {.causal = p->is_causal, .operator_rules = true}};
    set_plain_axes(&m.params, ATTENTION_AXES);
    bool packed = n->inputs[0]->t.rank == 3;
    for (int slot = 0; packed && slot <= ATTENTION_RESULT; slot++) {
        m.params.axes[slot][AXIS_HEAD] = 2;
        m.params.axes[slot][AXIS_POSITION] = 1;
        if (slot >= ATTENTION_MASK)
            continue;
        int64_t heads = slot == ATTENTION_QUERY ? p->q_num_heads : p->kv_num_heads;
        TRY(add_view(g, n, "Reshape", m.inputs[slot],
                     (int64_t[]){0, 0, heads, m.inputs[slot]->t.dims[2] / heads}, 4,
                     &m.inputs[slot]));
    }
    m.scale = isnan(p->scale) ? 1 / sqrt((double)m.inputs[ATTENTION_QUERY]->t.dims[AXIS_WIDTH])
                              : p->scale;
    node *fused;
    value *result;
    TRY(build(g, n, &m, &fused));
    TRY(finish_node(g, fused, &result));
    if (packed)
        TRY(add_view(g, n, "Reshape", result, (int64_t[]){0, 0, n->outputs[0]->t.dims[2]}, 3,
                     &result));
    replace_result(g, n, result);
    return NULL;
}

static void absorb_result_transpose(graph *g, node *n) {
    value *result = n->inputs[0];
    const node *attention = made_by(result, fused_attention_op.name);
    int order[MAX_RANK], place[MAX_RANK], last = result->t.rank - 1;
    if (!attention || !value_has_one_use(result) || !read_order(n, order) || order[last] != last)
        return;
    int *axes = ((fused_attention_params *)attention->params)->axes[ATTENTION_RESULT];
    for (int axis = 0; axis <= last; axis++)
        place[order[axis]] = axis;
    for (int axis = 0; axis < ATTENTION_AXES; axis++)
        axes[axis] = axes[axis] < 0 ? axes[axis] : place[axes[axis]];
    tensor_copy_shape(&result->t, &n->outputs[0]->t);
    replace_result(g, n, result);
}

linnet_status *fuse_attention(graph *g) {
    FOR_EACH_NODE (n, g)
        n->mark = 0;
    FOR_EACH_NODE (n, g) {
        if (!is_float32(n->outputs[0]))
            continue;
        if (node_is(n, "MatMul"))
            TRY(fuse_pattern(g, n));
        else if (node_is(n, "Attention") && is_simple_operator(n))
            TRY(fuse_operator(g, n));
        else if (node_is(n, "Transpose"))
            absorb_result_transpose(g, n);
    }
    return NULL;
}
