#include "passes/padding/demand.h"

#include "passes/build.h"

#include <string.h>

static value_demand *demand_of(const demand *d, const value *v) {
    return &d->values[v->id];
}

/* ---- Forwards: where the values after an attention have their tokens ---- */

static bool find_batch(demand *d) {
    batch_shape *b = &d->batch;
    attention_tokens a;
    FOR_EACH_NODE (n, b->g) {
        const tensor *y = &n->outputs[0]->t;
        if (!read_attention(n, &a) || y->rank == UNKNOWN_RANK)
            continue;
        b->items = dim_first_choice(&b->g->dims, y->dims[0]);
        b->tokens = dim_first_choice(&b->g->dims, y->dims[a.axes[ATTENTION_RESULT]]);
        b->all = dim_mul(&b->g->dims, b->items, b->tokens);
        d->has_attention = true;
        if (b->tokens != 1 && keeps_tokens_apart(b, n, a.axes[ATTENTION_RESULT]))
            return true;
    }
    return false;
}

static int followed_axis(const demand *d, const node *n) {
    attention_tokens a;
    bool attends = read_attention(n, &a);
    for (int axis = n->outputs[0]->t.rank - 1; axis >= 0; axis--) {
        if (!keeps_tokens_apart(&d->batch, n, axis))
            continue;
        for (size_t i = 0; i < n->input_count; i++) {
            int own = token_axis_of_input(&d->batch, n, i, axis);
            if (attends || (own >= 0 && n->inputs[i] && own == demand_of(d, n->inputs[i])->follows))
                return axis;
        }
    }
    return NO_TOKENS;
}

static void follow(const demand *d, const node *n) {
    attention_tokens a;
    bool is_attended = read_attention(n, &a);
    for (size_t i = 0; i < n->input_count; i++)
        is_attended |= n->inputs[i] && demand_of(d, n->inputs[i])->is_attended;
    int axis = is_attended ? followed_axis(d, n) : NO_TOKENS;
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i]) {
            demand_of(d, n->outputs[i])->is_attended = is_attended;
            demand_of(d, n->outputs[i])->follows = n->outputs[i]->t.rank > 0 ? axis : NO_TOKENS;
        }
}

/* ---- Backwards: what is needed ---- */

/* Rows are found before the first attention, so a source may follow none. */
static bool add_source(demand *d, value *v, row_source s) {
    if (v && demand_of(d, v)->is_attended)
        return false;
    for (size_t i = 0; i < d->rows.source_count; i++) {
        const row_source *old = &d->rows.sources[i];
        if (d->sources[i] == v && old->kind == s.kind && old->axis == s.axis &&
            old->rank == s.rank && old->is_causal == s.is_causal && old->begin == s.begin &&
            old->end == s.end)
            return true;
    }
    if (d->rows.source_count == MOST_ROW_SOURCES)
        return false;
    d->sources[d->rows.source_count] = v;
    d->rows.sources[d->rows.source_count++] = s;
    if (v)
        demand_of(d, v)->need = ALL_ROWS;
    return true;
}

/* A node that takes each token alone only passes on what its readers need. */
static const node *obstacle_behind(const demand *d, const node *reader) {
    const value_demand *next = reader->output_count ? demand_of(d, reader->outputs[0]) : NULL;
    return next && next->follows != NO_TOKENS && next->obstacle ? next->obstacle : reader;
}

static void require(demand *d, const node *reader, const value *v, row_need need, int axis) {
    value_demand *own = demand_of(d, v);
    if (need != ALL_ROWS &&
        (!has_tokens_at(&d->batch, v, axis) || (own->need && own->axis != axis)))
        need = ALL_ROWS;
    if (need == ALL_ROWS && !own->obstacle)
        own->obstacle = obstacle_behind(d, reader);
    own->need = need > own->need ? need : own->need;
    own->axis = axis;
}

static bool read_indices(const tensor *indices, row_source *s) {
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    for (size_t i = 0; indices->known && i < tensor_count(indices); i++) {
        lowest = min_int(lowest, int_at(indices, i));
        highest = max_int(highest, int_at(indices, i));
    }
    *s = (row_source){PICKED_TOKENS, .begin = lowest,
                      .end = highest == -1 || highest == INT64_MAX ? INT64_MAX : highest + 1};
    return lowest <= highest && (lowest < 0) == (highest < 0);
}

static bool is_axis(const node *n, int64_t given, int axis) {
    return given == axis || given + n->inputs[0]->t.rank == axis;
}

static bool read_slice(const node *n, int axis, row_source *s) {
    enum { STARTS = 1, ENDS, AXES, STEPS };
    value *const *in = n->inputs;
    if (n->input_count <= STEPS || !in[STARTS] || !in[ENDS])
        return false;
    for (size_t i = STARTS; i <= STEPS; i++)
        if (in[i] && (!in[i]->t.known || !tensor_same_shape(&in[i]->t, &in[STARTS]->t)))
            return false;
    for (size_t i = 0; i < tensor_count(&in[STARTS]->t); i++)
        if (is_axis(n, in[AXES] ? int_at(&in[AXES]->t, i) : (int64_t)i, axis)) {
            *s = (row_source){PICKED_TOKENS, .begin = int_at(&in[STARTS]->t, i),
                              .end = int_at(&in[ENDS]->t, i)};
            return !in[STEPS] || int_at(&in[STEPS]->t, i) > 0;
        }
    return false;
}

/* Where these were 0, so are the weights. */
static value *before_one_spread(value *weights) {
    const node *spreads = made_by(weights, "Expand"), *casts = made_by(weights, "Cast");
    if (casts && type_in(casts->inputs[0]->t.type, TYPES_BASIC))
        spreads = casts;
    return spreads ? spreads->inputs[0] : weights;
}

static value *before_spreading(value *weights) {
    while (before_one_spread(weights) != weights)
        weights = before_one_spread(weights);
    return weights;
}

/* A value that is 0 wherever this condition is true, or null. */
static value *opposite_of(const value *condition) {
    while (made_by(condition, "Expand"))
        condition = condition->producer->inputs[0];
    value *other = made_by(condition, "Not") ? condition->producer->inputs[0]
                   : made_by(condition, "Equal") &&
                           type_in(condition->producer->inputs[0]->t.type, TYPES_BASIC)
                       ? operand_with(condition, "Equal", 0)
                       : NULL;
    return other ? before_spreading(other) : NULL;
}

static bool gathers_some(demand *d, const node *n, int axis) {
    value *indices = n->inputs[1];
    row_source s;
    if (node_is(n, "GatherND"))
        return axis == 1 && !integer_attribute(n, "batch_dims") && indices->t.rank > 0 &&
               indices->t.dims[indices->t.rank - 1] == 2 &&
               add_source(d, indices, (row_source){PICKED_PAIRS});
    if (!is_axis(n, integer_attribute(n, "axis"), axis))
        return false;
    return axis ? read_indices(&indices->t, &s) && add_source(d, NULL, s)
                : add_source(d, indices, (row_source){PICKED_ROWS});
}

/* Whether a node that is not packed reads only some tokens of an input. If so, they become wanted.
 */
static bool reads_some(demand *d, const node *n, size_t slot, int axis) {
    row_source s;
    if (n == d->batch.g->results) {
        bool zeroes = d->zeroes_outputs && d->has_masks;
        d->rows.wants_visible |= zeroes;
        return zeroes;
    }
    if (n->channels_last)
        return false;
    if (node_is(n, "Gather") || node_is(n, "GatherND"))
        return !slot && gathers_some(d, n, axis);
    if (!axis)
        return false;
    if (node_is(n, "Slice"))
        return !slot && read_slice(n, axis, &s) && add_source(d, NULL, s);
    bool multiplies = node_is(n, "Mul");
    if (!multiplies && !(node_is(n, "Where") && slot))
        return false;
    value *weights = before_spreading(n->inputs[multiplies ? !slot : 0]);
    if (!weights || (slot == 2 && !(weights = opposite_of(n->inputs[0]))))
        return false;
    int rank = n->inputs[slot]->t.rank, own = axis - (rank - weights->t.rank);
    return weights->t.rank != UNKNOWN_RANK && n->outputs[0]->t.rank == rank && own >= 0 &&
           weights->t.dims[own] != 1 && add_source(d, weights, (row_source){WEIGHTS, axis, rank});
}

static void require_densely(demand *d, const node *n) {
    for (size_t i = 0; i < n->input_count; i++) {
        int axis = n->inputs[i] ? demand_of(d, n->inputs[i])->follows : NO_TOKENS;
        if (n->inputs[i])
            require(d, n, n->inputs[i],
                    axis != NO_TOKENS && reads_some(d, n, i, axis) ? WANTED : ALL_ROWS, axis);
    }
}

int demanded_axis(const demand *d, const node *n) {
    int axis = NO_TOKENS;
    for (size_t i = 0; i < n->output_count; i++) {
        const value *y = n->outputs[i];
        if (!y || !y->t.rank || !demand_of(d, y)->need)
            continue;
        if (demand_of(d, y)->need == ALL_ROWS ||
            (axis != NO_TOKENS && axis != demand_of(d, y)->axis))
            return NO_TOKENS;
        axis = demand_of(d, y)->axis;
    }
    return axis;
}

static bool is_source(const demand *d, const value *v) {
    for (size_t i = 0; v && i < d->rows.source_count; i++)
        if (d->sources[i] == v)
            return true;
    return false;
}

row_need need_of_input(const demand *d, const node *n, size_t slot) {
    attention_tokens a;
    if (!read_attention(n, &a) || (slot == ATTENTION_QUERY && a.axes[ATTENTION_KEY] != NO_TOKENS))
        return (row_need)n->mark;
    return d->has_masks && is_source(d, a.mask) ? LIVE : ALL_ROWS;
}

static void visit(demand *d, node *n) {
    int axis = demanded_axis(d, n);
    n->mark = ALL_ROWS;
    if (!d->obstacle && read_attention(n, &(attention_tokens){0}))
        d->obstacle = demand_of(d, n->outputs[0])->obstacle;
    if (axis == NO_TOKENS || !keeps_tokens_apart(&d->batch, n, axis)) {
        require_densely(d, n);
        return;
    }
    n->mark = WANTED;
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && demand_of(d, n->outputs[i])->need == LIVE)
            n->mark = LIVE;
    for (size_t i = 0; i < n->input_count; i++) {
        int own = token_axis_of_input(&d->batch, n, i, axis);
        if (n->inputs[i])
            require(d, n, n->inputs[i], own < 0 ? ALL_ROWS : need_of_input(d, n, i), own);
    }
}

/* One set of live rows serves all layers, so it has to satisfy every mask. */
static void find_masks(demand *d) {
    attention_tokens a;
    FOR_EACH_NODE (n, d->batch.g)
        if (read_attention(n, &a) && a.mask &&
            keeps_tokens_apart(&d->batch, n, a.axes[ATTENTION_RESULT]) &&
            d->rows.source_count < MOST_ROW_SOURCES / 2)
            d->has_masks |= add_source(d, a.mask, a.source);
}

linnet_status *find_demand(demand *d, region *memory) {
    graph *g = d->batch.g;
    FOR_EACH_NODE (n, g)
        n->mark = ALL_ROWS;
    if (!find_batch(d))
        return NULL;
    NEED(d->values = REGION_NEW(memory, value_demand, g->value_count));
    for (size_t i = 0; i < g->value_count; i++)
        d->values[i].follows = NO_TOKENS;
    FOR_EACH_NODE (n, g)
        follow(d, n);
    find_masks(d);
    require_densely(d, g->results);
    for (node *n = g->last; n; n = n->previous)
        visit(d, n);
    return NULL;
}
