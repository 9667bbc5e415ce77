/* Rewrites a graph for a plugin that wants the channels last. */
#include "graph/attribute.h"
#include "plugin/graph.h"

#include <string.h>

static const char *const LAYOUT_SENSITIVE_OPS[] = {"AveragePool",
                                                   "BatchNormalization",
                                                   "Conv",
                                                   "ConvInteger",
                                                   "ConvTranspose",
                                                   "DepthToSpace",
                                                   "GlobalAveragePool",
                                                   "GlobalLpPool",
                                                   "GlobalMaxPool",
                                                   "GridSample",
                                                   "InstanceNormalization",
                                                   "LRN",
                                                   "LpPool",
                                                   "MaxPool",
                                                   "QLinearConv",
                                                   "Resize",
                                                   "SpaceToDepth",
                                                   NULL};
/* They give the same elements in any order of axes. */
static const char *const INDIFFERENT[] = {"Abs",
                                          "Add",
                                          "Cast",
                                          "Ceil",
                                          "Clip",
                                          "Concat",
                                          "DequantizeLinear",
                                          "Div",
                                          "Elu",
                                          "Erf",
                                          "Exp",
                                          "Floor",
                                          "Gelu",
                                          "HardSigmoid",
                                          "HardSwish",
                                          "LeakyRelu",
                                          "Log",
                                          "Max",
                                          "Min",
                                          "Mul",
                                          "Neg",
                                          "Pow",
                                          "QuantizeLinear",
                                          "Relu",
                                          "Sigmoid",
                                          "Softplus",
                                          "Sqrt",
                                          "Sub",
                                          "Sum",
                                          "Tanh",
                                          NULL};

static bool is_one_of(const linnet_node *n, const char *const *names) {
    while (*names && strcmp(*names, n->op_type) != 0)
        names++;
    return *names && !*n->domain;
}

static bool is(const linnet_node *n, const char *op_type) {
    return is_one_of(n, (const char *[]){op_type, NULL});
}

static bool has_axes_to_move(const linnet_node *n) {
    return is(n, "Resize") || is(n, "Upsample");
}

static const linnet_attribute *find_attribute(const linnet_node *n, const char *name) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i]->name, name) == 0)
            return n->attributes[i];
    return NULL;
}

static int64_t count_of(const linnet_value *v) {
    int64_t count = 1;
    for (int axis = 0; axis < v->rank; axis++)
        count *= v->dims[axis];
    return count;
}

bool is_layout_sensitive(const linnet_node *n) {
    return is_one_of(n, LAYOUT_SENSITIVE_OPS);
}

bool can_move_channels(const linnet_node *n) {
    if (!n->input_count || !n->inputs[0] || !n->outputs[0] || n->inputs[0]->rank < 3 ||
        n->outputs[0]->rank != n->inputs[0]->rank)
        return false;
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i])
            return false;
    for (size_t i = 1; has_axes_to_move(n) && i < n->input_count; i++)
        if (n->inputs[i] && !n->inputs[i]->data)
            return false;
    return !has_axes_to_move(n) || (!find_attribute(n, "axes") && !find_attribute(n, "scales"));
}

/* ---- Choosing the nodes that work with channels last ---- */

typedef struct {
    size_t producer;          /* one more than its node, or 0 */
    bool is_needed;           /* in its first order */
    const linnet_value *last; /* with channels last */
    size_t last_group;
} value_state;

typedef struct {
    region *memory;
    const linnet_graph *from;
    const size_t *groups;
    const bool *moved;
    bool *is_last; /* by node */
    value_state *values;
    rewritten_graph *out;
} rewriter;

static bool is_single(const linnet_value *v) {
    return v->data && count_of(v) == 1;
}

/* A quantised constant of one element counts as one too. */
static bool is_uniform(const rewriter *r, const linnet_value *v) {
    size_t producer = r->values[v->index].producer;
    const linnet_node *n = producer ? r->from->nodes[producer - 1] : NULL;
    return is_single(n && is(n, "DequantizeLinear") ? n->inputs[0] : v);
}

static bool is_indifferent(const rewriter *r, const linnet_node *n) {
    if (!is_one_of(n, INDIFFERENT))
        return false;
    for (size_t i = 0; i < n->input_count; i++) {
        const linnet_value *v = n->inputs[i];
        if (v && !(is_uniform(r, v) && !is(n, "Concat")) &&
            (v->data || v->rank != n->outputs[0]->rank))
            return false;
    }
    return !find_attribute(n, "block_size");
}

/* Whether the node, if it has channels last, wants this input so too. */
static bool follows(const rewriter *r, size_t index, size_t slot) {
    const linnet_node *n = r->from->nodes[index];
    return n->inputs[slot] &&
           (r->moved[index] ? slot == 0 : is(n, "Concat") || !is_uniform(r, n->inputs[slot]));
}

static bool comes_last(const rewriter *r, const linnet_value *v, size_t group) {
    size_t producer = r->values[v->index].producer;
    return producer && r->groups[producer - 1] == group && r->is_last[producer - 1];
}

static void choose_forward(rewriter *r, size_t index) {
    const linnet_node *n = r->from->nodes[index];
    r->is_last[index] = r->moved[index];
    for (size_t i = 0; !r->is_last[index] && i < n->input_count; i++)
        r->is_last[index] =
            n->inputs[i] && comes_last(r, n->inputs[i], r->groups[index]) && is_indifferent(r, n);
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i])
            r->values[n->outputs[i]->index].producer = index + 1;
}

/* A DequantizeLinear takes its reader's order, so that no Transpose splits a quantised group. */
static void choose_backward(rewriter *r, size_t index) {
    const linnet_node *n = r->from->nodes[index];
    for (size_t i = 0; i < n->input_count; i++) {
        const linnet_value *v = n->inputs[i];
        if (!v)
            continue;
        size_t producer = r->values[v->index].producer, group = r->groups[index];
        bool wants_last = r->is_last[index] && follows(r, index, i);
        const linnet_node *source = producer ? r->from->nodes[producer - 1] : NULL;
        if (source && group != NO_GROUP && r->groups[producer - 1] == group &&
            is(source, "DequantizeLinear") && !source->inputs[0]->data)
            r->is_last[producer - 1] = wants_last && is_indifferent(r, source);
        r->values[v->index].is_needed |= !wants_last || !comes_last(r, v, group);
    }
}

/* ---- Writing ---- */

static int source_axis(int axis, int rank, bool to_last) {
    if (!axis)
        return 0;
    return to_last ? (axis == rank - 1 ? 1 : axis + 1) : (axis == 1 ? rank - 1 : axis - 1);
}

static linnet_value *new_value(rewriter *r, const linnet_value *like) {
    linnet_value *v = region_copy(r->memory, like, 1, sizeof *v);
    if (!v)
        return NULL;
    v->index = r->out->graph.value_count++;
    v->name = region_format(r->memory, "%s#nhwc%zu", like->name, v->index);
    return v->name ? v : NULL;
}

static OrtStatus *make_last(rewriter *r, const linnet_value *like, size_t group) {
    linnet_value *v = new_value(r, like);
    int64_t *dims = REGION_NEW(r->memory, int64_t, (size_t)like->rank);
    ORT_NEED(v && dims);
    for (int axis = 0; axis < like->rank; axis++)
        dims[axis] = like->dims[source_axis(axis, like->rank, true)];
    v->dims = dims;
    v->data = NULL;
    r->values[like->index].last = v;
    r->values[like->index].last_group = group;
    return NULL;
}

static OrtStatus *emit(rewriter *r, const linnet_node *n, size_t origin) {
    linnet_graph *g = &r->out->graph;
    ORT_NEED(n && region_grow(r->memory, (void *)&g->nodes, g->node_count, sizeof(linnet_node *)) &&
             region_grow(r->memory, &r->out->origins, g->node_count, sizeof origin));
    r->out->origins[g->node_count] = origin;
    ((const linnet_node **)g->nodes)[g->node_count++] = n;
    return NULL;
}

static const linnet_attribute *numbers(region *memory, const char *name, int kind,
                                       const int64_t *items, size_t count) {
    linnet_attribute a = {name, kind, LINNET_INT64, count,
                          region_copy(memory, items, count, sizeof *items)};
    return a.items ? region_copy(memory, &a, 1, sizeof a) : NULL;
}

static OrtStatus *emit_transpose(rewriter *r, const linnet_value *x, const linnet_value *y,
                                 bool to_last, size_t origin) {
    int64_t order[LINNET_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        order[axis] = source_axis(axis, x->rank, to_last);
    const linnet_attribute *perm =
        numbers(r->memory, "perm", ATTRIBUTE_INTS, order, (size_t)x->rank);
    const linnet_value **ends =
        region_copy(r->memory, (const linnet_value *[]){x, y}, 2, sizeof(linnet_value *));
    linnet_node n = {region_format(r->memory, "%s#transpose", (to_last ? y : x)->name),
                     "Transpose",
                     "",
                     r->from->nodes[origin]->opset,
                     1,
                     1,
                     ends,
                     ends + 1,
                     1,
                     region_copy(r->memory, &perm, 1, sizeof(linnet_attribute *))};
    ORT_NEED(perm && ends && n.name && n.attributes);
    return emit(r, region_copy(r->memory, &n, 1, sizeof n), origin);
}

/* Resize's scales and sizes have an item for each axis, and its region two runs of those. */
static OrtStatus *move_items(rewriter *r, const linnet_value **list, int rank) {
    size_t size = linnet_type_size((*list)->type), count = (size_t)count_of(*list);
    if (!count || count % (size_t)rank)
        return NULL;
    linnet_value *v = new_value(r, *list);
    char *items = region_alloc(r->memory, count, size);
    ORT_NEED(v && items);
    for (size_t i = 0, axis; i < count; i++) {
        axis = i % (size_t)rank;
        memcpy(items + i * size,
               (const char *)v->data +
                   (i - axis + (size_t)source_axis((int)axis, rank, true)) * size,
               size);
    }
    v->data = items;
    *list = v;
    return NULL;
}

static OrtStatus *move_inputs(rewriter *r, size_t index, linnet_node *n) {
    const linnet_value **inputs =
        region_copy(r->memory, n->inputs, n->input_count, sizeof(linnet_value *));
    ORT_NEED(n->inputs = inputs);
    for (size_t i = 0; i < n->input_count; i++) {
        if (inputs[i] && i && has_axes_to_move(n))
            ORT_TRY(move_items(r, &inputs[i], inputs[0]->rank));
        if (!follows(r, index, i))
            continue;
        /* Another group that reads it gets a Transpose of its own, which must not hide the
         * producer's. */
        value_state *state = &r->values[inputs[i]->index], before = *state;
        if (!state->last || state->last_group != r->groups[index]) {
            ORT_TRY(make_last(r, inputs[i], r->groups[index]));
            ORT_TRY(emit_transpose(r, inputs[i], state->last, true, index));
        }
        inputs[i] = state->last;
        if (before.last)
            *state = before;
    }
    return NULL;
}

static OrtStatus *move_axis(rewriter *r, linnet_node *n) {
    const linnet_attribute *given = find_attribute(n, "axis");
    int rank = n->outputs[0]->rank, axis = given ? (int)*(const int64_t *)given->items : 1;
    int64_t moved = source_axis(axis < 0 ? axis + rank : axis, rank, false);
    given = numbers(r->memory, "axis", ATTRIBUTE_INT, &moved, 1);
    n->attribute_count = 1;
    ORT_NEED(given &&
             (n->attributes = region_copy(r->memory, &given, 1, sizeof(linnet_attribute *))));
    return NULL;
}

static OrtStatus *emit_last(rewriter *r, size_t index) {
    linnet_node n = *r->from->nodes[index];
    const linnet_value *y = n.outputs[0];
    ORT_TRY(move_inputs(r, index, &n));
    ORT_TRY(is(&n, "Concat") ? move_axis(r, &n) : NULL);
    ORT_TRY(make_last(r, y, r->groups[index]));
    const value_state *state = &r->values[y->index];
    n.output_count = 1;
    ORT_NEED(n.outputs = region_copy(r->memory, &state->last, 1, sizeof(linnet_value *)));
    if (r->moved[index])
        n.domain = NHWC_DOMAIN;
    ORT_TRY(emit(r, region_copy(r->memory, &n, 1, sizeof n), index));
    return state->is_needed ? emit_transpose(r, state->last, y, false, index) : NULL;
}

OrtStatus *rewrite_channels_last(region *memory, const linnet_graph *from, const size_t *groups,
                                 const bool *moved, rewritten_graph *out) {
    rewriter r = {memory,
                  from,
                  groups,
                  moved,
                  REGION_NEW(memory, bool, from->node_count),
                  REGION_NEW(memory, value_state, from->value_count),
                  out};
    ORT_NEED(r.is_last && r.values);
    *out = (rewritten_graph){*from};
    out->graph.nodes = NULL;
    out->graph.node_count = 0;
    for (size_t i = 0; i < from->node_count; i++)
        choose_forward(&r, i);
    for (size_t i = from->node_count; i--;)
        choose_backward(&r, i);
    for (size_t i = 0; i < from->output_count; i++)
        r.values[from->outputs[i]->index].is_needed = true;
    for (size_t i = 0; i < from->node_count; i++)
        ORT_TRY(r.is_last[i] ? emit_last(&r, i) : emit(&r, from->nodes[i], i));
    return NULL;
}
