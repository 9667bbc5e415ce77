/* Chooses the nodes that a plugin gets channels-last, and writes them as plain ONNX with ONNX
 * Runtime's NHWC domain. passes/conv/layout.h places the Transposes. */
#include "plugin/layout.h"

#include "kit/graph_view.h"
#include "kit/import.h"
#include "passes/conv/layout.h"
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
static const char *const LAYOUT_AGNOSTIC_OPS[] = {"Abs",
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
                                                  "Swish",
                                                  "Tanh",
                                                  NULL};

static bool is_one_of(const char *domain, const char *op_type, const char *const *names) {
    while (*names && strcmp(*names, op_type) != 0)
        names++;
    return *names && !*domain;
}

/* Their inputs after the first have an item for each axis. */
static bool is_resize(const char *domain, const char *op_type) {
    return is_one_of(domain, op_type, (const char *[]){"Resize", "Upsample", NULL});
}

bool is_layout_sensitive(const linnet_node *n) {
    return is_one_of(n->domain, n->op_type, LAYOUT_SENSITIVE_OPS);
}

bool can_move_channels(const linnet_node *n) {
    if (!n->input_count || !n->inputs[0] || !n->outputs[0] || n->inputs[0]->rank < 3 ||
        n->outputs[0]->rank != n->inputs[0]->rank)
        return false;
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i])
            return false;
    if (!is_resize(n->domain, n->op_type))
        return true;
    for (size_t i = 1; i < n->input_count; i++)
        if (n->inputs[i] && !n->inputs[i]->data)
            return false;
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i]->name, "axes") == 0 ||
            strcmp(n->attributes[i]->name, "scales") == 0)
            return false;
    return true;
}

/* ---- Choosing nodes. A node's `mark` is its place in the engine's graph. ---- */

typedef struct {
    layout_rewriter base; /* first, so that the two convert */
    const size_t *groups;
    const bool *moved;
} rewriter;

static const attribute *find_attribute(const node *n, const char *name) {
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        if (strcmp(a->name, name) == 0)
            return a;
    return NULL;
}

/* A constant of one element, which may be quantized. */
static bool is_scalar_constant(const value *v) {
    if (node_is(v->producer, "DequantizeLinear"))
        v = v->producer->inputs[0];
    return v->t.known && tensor_count(&v->t) == 1;
}

static bool is_layout_agnostic(const node *n) {
    if (!is_one_of(n->domain, n->op_type, LAYOUT_AGNOSTIC_OPS))
        return false;
    for (size_t i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (v && (node_is(n, "Concat") || !is_scalar_constant(v)) &&
            (v->t.known || v->t.rank != n->outputs[0]->t.rank))
            return false;
    }
    return !find_attribute(n, "block_size");
}

/* Whether the node, if it has its channels last, wants this input so too. */
static bool input_has_layout(const rewriter *r, const node *n, size_t slot) {
    if (!n->inputs[slot])
        return false;
    return r->moved[n->mark] ? slot == 0
                             : node_is(n, "Concat") || !is_scalar_constant(n->inputs[slot]);
}

/* Null unless it is in the node's own group. */
static node *producer_in_group(const rewriter *r, const node *n, size_t slot) {
    node *producer = n->inputs[slot] ? n->inputs[slot]->producer : NULL;
    size_t group = r->groups[n->mark];
    return producer && group != NO_GROUP && r->groups[producer->mark] == group ? producer : NULL;
}

static void follow_producers(const rewriter *r, node *n) {
    n->channels_last = r->moved[n->mark];
    for (size_t i = 0; !n->channels_last && i < n->input_count; i++) {
        const node *producer = producer_in_group(r, n, i);
        n->channels_last = producer && producer->channels_last && is_layout_agnostic(n);
    }
}

/* A DequantizeLinear takes its reader's layout, so that no Transpose splits a QDQ node group. */
static void align_dequantizers(const rewriter *r, const node *n) {
    for (size_t i = 0; i < n->input_count; i++) {
        node *producer = producer_in_group(r, n, i);
        if (producer && node_is(producer, "DequantizeLinear") && !producer->inputs[0]->t.known)
            producer->channels_last =
                n->channels_last && input_has_layout(r, n, i) && is_layout_agnostic(producer);
    }
}

/* ---- Rewriting ---- */

/* Its address tells the Transposes that were added from the model's own. */
static const char ADDED_TRANSPOSE[] = "Transpose";

static linnet_status *give_unique_name(graph *g, value *v) {
    NEED(v->name = region_format(&g->memory, "%s#nhwc%zu", v->name, v->id));
    return NULL;
}

static linnet_status *set_only_attribute(graph *g, node *n, const char *name, attribute_kind kind,
                                         const int64_t *items, size_t count) {
    attribute a = {name, kind, LINNET_INT64, count,
                   region_copy(&g->memory, items, count, sizeof *items)};
    NEED(a.items && (n->attributes = region_copy(&g->memory, &a, 1, sizeof a)));
    n->attribute_count = 1;
    return NULL;
}

/* The value in the model's own layout keeps its name, by which the engine knows it. */
static linnet_status *add_onnx_transpose(const layout_rewriter *self, node *at, value *v, int rank,
                                         bool to_last, value **result) {
    graph *g = self->g;
    node *n = graph_new_node(g, 1, 1);
    NEED(n && (*result = graph_add_value(g, v->name)));
    layout_transpose_shape(&(*result)->t, &v->t, to_last);
    value *last = to_last ? *result : v;
    TRY(give_unique_name(g, last));
    NEED(n->name = region_format(&g->memory, "%s#transpose", last->name));
    n->op_type = ADDED_TRANSPOSE;
    n->opset = at->opset;
    n->mark = at->mark;
    n->channels_last = to_last;
    node_set_input(n, 0, v);
    node_set_output(n, 0, *result);
    graph_insert(g, n, at);
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = layout_source_axis(axis, rank, to_last);
    return set_only_attribute(g, n, "perm", ATTRIBUTE_INTS, order, (size_t)rank);
}

/* Each group has Transposes of its own, as a channels-last value cannot leave its group. */
static bool can_reuse(const layout_rewriter *self, const node *n, const node *at, int rank,
                      bool to_last) {
    const rewriter *r = (const rewriter *)self;
    (void)rank;
    return n->op_type == ADDED_TRANSPOSE && n->channels_last == to_last &&
           r->groups[n->mark] == r->groups[at->mark];
}

/* Resize's scales and sizes have an item for each axis, and its region two runs of those. */
static linnet_status *move_list(graph *g, node *n, size_t slot, size_t rank) {
    const tensor *old = &n->inputs[slot]->t;
    size_t size = linnet_type_size(old->type), count = tensor_count(old);
    if (!count || count % rank)
        return NULL;
    value *list;
    TRY(graph_add_constant(g, old, NULL, &list));
    for (size_t i = 0; i < count; i++) {
        size_t axis = i % rank,
               from = i - axis + (size_t)layout_source_axis((int)axis, (int)rank, true);
        memcpy((char *)list->t.data + i * size, (const char *)old->data + from * size, size);
    }
    list->name = n->inputs[slot]->name;
    node_set_input(n, slot, list);
    return give_unique_name(g, list);
}

static linnet_status *move_concat_axis(graph *g, node *n, int rank) {
    const attribute *given = find_attribute(n, "axis");
    int axis = given ? (int)*(const int64_t *)given->items : 1;
    int64_t moved = layout_source_axis(axis < 0 ? axis + rank : axis, rank, false);
    return set_only_attribute(g, n, "axis", ATTRIBUTE_INT, &moved, 1);
}

static linnet_status *move_node(const rewriter *r, node *n) {
    int rank = n->outputs[0]->t.rank;
    for (size_t i = 0; i < n->input_count; i++) {
        if (input_has_layout(r, n, i))
            TRY(layout_move_input(&r->base, n, i, rank));
        else if (n->inputs[i] && is_resize(n->domain, n->op_type))
            TRY(move_list(r->base.g, n, i, (size_t)rank));
    }
    if (node_is(n, "Concat"))
        TRY(move_concat_axis(r->base.g, n, rank));
    if (r->moved[n->mark])
        n->domain = NHWC_DOMAIN;
    return layout_move_outputs(&r->base, n, rank);
}

static linnet_status *show_result(region *memory, rewritten_graph *out) {
    graph_part *whole = REGION_NEW(memory, graph_part, 1);
    NEED(whole);
    TRY(graph_as_part(out->storage, memory, whole));
    NEED(out->origins = REGION_NEW(memory, node_origin, whole->node_count));
    for (size_t i = 0; i < whole->node_count; i++)
        out->origins[i] = (node_origin){whole->nodes[i]->mark, whole->nodes[i]->channels_last};
    return graph_view(whole, memory, &out->view);
}

linnet_status *move_groups_last(graph *g, const size_t *groups, const bool *moved) {
    const rewriter r = {{g, add_onnx_transpose, can_reuse}, groups, moved};
    size_t place = 0;
    FOR_EACH_NODE (n, g) {
        n->mark = place++;
        follow_producers(&r, n);
    }
    for (const node *n = g->last; n; n = n->previous)
        align_dequantizers(&r, n);
    FOR_EACH_NODE (n, g)
        if (n->channels_last)
            TRY(move_node(&r, n));
    return NULL;
}

linnet_status *rewrite_channels_last(region *memory, const linnet_graph *from, const size_t *groups,
                                     const bool *moved, rewritten_graph *out) {
    TRY(borrow_graph(from, &out->storage));
    TRY(move_groups_last(out->storage, groups, moved));
    return show_result(memory, out);
}

void rewritten_graph_free(rewritten_graph *rewritten) {
    graph_destroy(rewritten->storage);
    *rewritten = (rewritten_graph){0};
}
