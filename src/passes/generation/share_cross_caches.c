/* All beams of an item attend to the same keys and values of the encoder, with one query each.
 * Those become the queries of one item, so that the caches are neither repeated nor read again. */
#include "passes/generation/share_cross_caches.h"

#include "ops/attention/attention.h"
#include "ops/generation/generation.h"
#include "passes/build.h"

/* ---- Two views. `axis` is where the one query lies, or 0 if it has no axis. ---- */

/* [rows, ...] as [items, beams, ...], with the items of the second input. One row stays one. */
static linnet_status *infer_group(op_call *c) {
    const tensor *x = c->in[0];
    int64_t query_axis = ((const axis_params *)c->params)->axis;
    dim rows = x->dims[0], items = rows == 1 ? 1 : c->in[1]->dims[0];
    if (!c->dims && (!items || rows % items || (query_axis && x->dims[query_axis] != 1)))
        return INVALID("shape %s does not have one query for each beam", shape_text(x).text);
    set_shape(c->out[0], 2, (dim[]){items, dim_div(c->dims, rows, items)});
    for (int axis = 1; axis < x->rank; axis++)
        if (axis != query_axis)
            TRY(op_append_dim(c->out[0], x->dims[axis]));
    return NULL;
}

static linnet_status *infer_ungroup(op_call *c) {
    const tensor *x = c->in[0];
    int query_axis = (int)((const axis_params *)c->params)->axis;
    set_shape(c->out[0], 1, (dim[]){dim_mul(c->dims, x->dims[0], x->dims[1])});
    TRY(op_append_dims(c->out[0], x, 2, query_axis + 1));
    TRY(op_append_dim(c->out[0], 1));
    return op_append_dims(c->out[0], x, query_axis + 1, x->rank);
}

static const op group_op = {"GroupBeams",
                            1,
                            "T*>T",
                            TYPES_BASIC,
                            infer_group,
                            run_copy,
                            OP_VIEW | OP_MOVES,
                            .params_size = sizeof(axis_params)};
static const op ungroup_op = {"UngroupBeams",
                              1,
                              "T>T",
                              TYPES_BASIC,
                              infer_ungroup,
                              run_copy,
                              OP_VIEW | OP_MOVES,
                              .params_size = sizeof(axis_params)};

/* ---- Matching ---- */

enum { HEADS_PADDING = 4, HEADS_BIAS };

typedef struct {
    graph *g;
    range caches; /* among its inputs */
} decoder;

static bool is_cross_cache(const decoder *d, const value *v) {
    for (size_t i = d->caches.begin; i < d->caches.end; i++)
        if (d->g->inputs[i] == v)
            return true;
    return false;
}

static bool has_rows(const decoder *d, const value *v, int rank) {
    return v->t.rank == rank && v->t.dims[0] == d->g->inputs[0]->t.dims[0];
}

static bool suits_fused(const decoder *d, const node *n) {
    const fused_attention_params *p = n->params;
    const value *mask = n->inputs[ATTENTION_MASK];
    const tensor *y = &n->outputs[0]->t;
    for (int slot = 0; slot <= ATTENTION_RESULT; slot++)
        if (p->axes[slot][AXIS_BATCH] != 0)
            return false;
    return !p->causal && has_rows(d, n->inputs[ATTENTION_QUERY], ATTENTION_AXES) &&
           y->rank == ATTENTION_AXES && y->dims[p->axes[ATTENTION_RESULT][AXIS_POSITION]] == 1 &&
           (!mask || mask->t.rank != UNKNOWN_RANK);
}

static bool suits_multi_head(const decoder *d, const node *n) {
    const value *q = n->inputs[ATTENTION_QUERY], *padding = n->inputs[HEADS_PADDING],
                *bias = n->inputs[HEADS_BIAS];
    for (size_t i = HEADS_BIAS + 1; i < n->input_count; i++)
        if (n->inputs[i])
            return false;
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i])
            return false;
    return !((const multi_head_params *)n->params)->unidirectional && has_rows(d, q, 3) &&
           q->t.dims[1] == 1 &&
           (!padding || (has_rows(d, padding, 2) && padding->t.dims[1] != 1)) &&
           (!bias || has_rows(d, bias, ATTENTION_AXES));
}

static bool is_cross_attention(const decoder *d, const node *n) {
    bool is_fused = n->op == &fused_attention_op;
    if (!is_fused && (!node_is_contrib(n, "MultiHeadAttention") || (n->op->flags & OP_USERS)))
        return false;
    return is_cross_cache(d, n->inputs[ATTENTION_KEY]) &&
           is_cross_cache(d, n->inputs[ATTENTION_VALUE]) &&
           (is_fused ? suits_fused(d, n) : suits_multi_head(d, n));
}

static bool can_share(const decoder *d, const value *cache) {
    for (const use *u = cache->uses; u; u = u->next) {
        const node *n = u->reader;
        size_t slot = (size_t)(u - n->input_uses);
        bool suits = n->op == &sizes_op ? ((const sizes_params *)n->params)->axes[slot] != 0
                                        : (slot == ATTENTION_KEY || slot == ATTENTION_VALUE) &&
                                              is_cross_attention(d, n);
        if (!suits)
            return false;
    }
    return cache->t.rank == ATTENTION_AXES;
}

/* ---- Building ---- */

static linnet_status *group_input(graph *g, node *n, size_t slot, int query_axis) {
    value *inputs[] = {n->inputs[slot], n->inputs[ATTENTION_KEY]}, *grouped;
    if (!inputs[0])
        return NULL;
    TRY(add_with_params(g, n, &group_op, inputs, 2, &(axis_params){query_axis}, &grouped));
    node_set_input(n, slot, grouped);
    return NULL;
}

/* A mask of fewer axes is the same for all rows. */
static linnet_status *group_mask(graph *g, node *n, size_t slot) {
    value *mask = n->inputs[slot];
    if (!mask || mask->t.rank != ATTENTION_AXES)
        return NULL;
    TRY(group_input(g, n, slot, AXIS_POSITION));
    TRY(add_transpose(g, n, n->inputs[slot], ATTENTION_AXES, (int[]){0, 2, 1, 3}, &mask));
    node_set_input(n, slot, mask);
    return NULL;
}

static linnet_status *ungroup_result(graph *g, node *n, int query_axis) {
    value *old = n->outputs[0], *fresh, *ungrouped;
    TRY(detach_output(g, n, 0, &old->t, &fresh));
    TRY(infer_node(g, n));
    TRY(add_with_params(g, n, &ungroup_op, &fresh, 1, &(axis_params){query_axis}, &ungrouped));
    reattach_output(g, n, old, ungrouped);
    return NULL;
}

static linnet_status *group_fused(graph *g, node *n) {
    static const int grouped[] = {[AXIS_POSITION] = 1, [AXIS_HEAD] = 2, [AXIS_WIDTH] = 3};
    fused_attention_params *p = n->params;
    int result_axis = p->axes[ATTENTION_RESULT][AXIS_POSITION];
    TRY(group_input(g, n, ATTENTION_QUERY, p->axes[ATTENTION_QUERY][AXIS_POSITION]));
    TRY(group_mask(g, n, ATTENTION_MASK));
    memcpy(p->axes[ATTENTION_QUERY], grouped, sizeof grouped);
    memcpy(p->axes[ATTENTION_RESULT], grouped, sizeof grouped);
    return ungroup_result(g, n, result_axis);
}

static linnet_status *group_multi_head(graph *g, node *n) {
    TRY(group_input(g, n, ATTENTION_QUERY, 1));
    TRY(group_input(g, n, HEADS_PADDING, 0));
    TRY(group_mask(g, n, HEADS_BIAS));
    return ungroup_result(g, n, 1);
}

linnet_status *share_cross_caches(graph *g, const node *owner, const attribute *a) {
    if (owner->op->run != run_beam_search)
        return NULL;
    generation_params *p = owner->params;
    size_t first = p->layout.first_cache + p->layout.own_caches;
    decoder d = {g, {first, first + p->layout.cross_caches}};
    if (a != p->decoder || !p->layout.cross_caches)
        return NULL;
    for (size_t i = d.caches.begin; i < d.caches.end; i++)
        if (!can_share(&d, g->inputs[i]))
            return NULL;
    /* Rewriting one node changes the shapes that the next is matched by. */
    FOR_EACH_NODE (n, g)
        n->mark = is_cross_attention(&d, n);
    dim items = dim_symbol(&g->dims);
    for (size_t i = d.caches.begin; i < d.caches.end; i++)
        g->inputs[i]->t.dims[0] = items;
    FOR_EACH_NODE (n, g)
        if (n->mark)
            TRY(n->op == &fused_attention_op ? group_fused(g, n) : group_multi_head(g, n));
    p->shares_cross_caches = true;
    return NULL;
}
