/* Control flow and sequences that need not exist at run time. Without them, shapes stay known and
 * the nodes on either side can fuse. What is made here is unbound, standard ONNX. */
#include "passes/infer.h"

#include <string.h>

static const attribute *attribute_named(const node *n, const char *name) {
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        if (strcmp(a->name, name) == 0)
            return a;
    return NULL;
}

static int64_t number_named(const node *n, const char *name, int64_t fallback) {
    const attribute *a = attribute_named(n, name);
    return a ? *(const int64_t *)a->items : fallback;
}

static bool is_one_number(const value *v) {
    return v && v->t.known && type_in(v->t.type, TYPES_INDEX | TYPES_BOOL) &&
           tensor_count(&v->t) == 1;
}

static linnet_status *inline_branch(graph *g, node *n, node *position) {
    const attribute *branch =
        attribute_named(n, int_at(&n->inputs[0]->t, 0) ? "then_branch" : "else_branch");
    size_t first_new = g->value_count;
    /* Holds the results while readers move over. */
    node *keeper = graph_new_node(g, n->output_count, 0);
    value **results = REGION_NEW(&g->memory, value *, n->output_count);
    NEED(keeper && results);
    TRY(graph_splice(g, position, branch->body, n->inputs + branch->first_captured, results));
    for (size_t i = 0; i < n->output_count; i++)
        node_set_input(keeper, i, results[i]);
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i])
            graph_replace(g, n->outputs[i], results[i]);
    graph_insert(g, keeper, position);
    graph_remove(g, keeper);
    for (size_t i = first_new; i < g->value_count; i++)
        graph_prune(g, g->values[i]);
    return NULL;
}

/* A node at the opset of `like`, with an `axis` attribute unless that is null. */
static linnet_status *add_standard(graph *g, const node *like, node *position, const char *op_type,
                                   value *const *inputs, size_t count, int64_t *axis,
                                   value **result) {
    node *n = graph_new_node(g, count, 1);
    NEED(n && (*result = graph_add_value(g, like->outputs[0]->name)));
    n->name = like->name;
    n->op_type = op_type;
    n->opset = like->opset;
    for (size_t i = 0; i < count; i++)
        node_set_input(n, i, inputs[i]);
    node_set_output(n, 0, *result);
    graph_insert(g, n, position);
    n->attribute_count = axis != NULL;
    NEED(n->attributes = REGION_NEW(&g->memory, attribute, 1));
    NEED(!axis || attribute_copy(&g->memory, n->attributes,
                                 &(attribute){"axis", ATTRIBUTE_INT, LINNET_INT64, 1, axis}));
    return NULL;
}

static linnet_status *add_number(graph *g, int64_t number, int rank, value **result) {
    return graph_add_constant(g, &(tensor){LINNET_INT64, rank, .dims = {1}}, &number, result);
}

/* Where a piece starts and ends. False unless constants show that the split is valid and has it. */
static bool find_piece(const value *split, dim whole, int64_t index, int64_t *bounds) {
    if (dim_is_symbolic(whole) || (split && (!split->t.known || split->t.rank > 1)))
        return false;
    if (!split || split->t.rank == 0) {
        int64_t each = split ? int_at(&split->t, 0) : 1,
                count = each > 0 ? dim_div_up(NULL, whole, min_int(each, whole + 1)) : 0;
        if (index < -count || index >= count)
            return false;
        bounds[0] = (index < 0 ? index + count : index) * each;
        bounds[1] = bounds[0] + min_int(each, whole);
        return true;
    }
    int64_t count = split->t.dims[0], total = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t size = int_at(&split->t, (size_t)i);
        if (size < 0 || size > whole - total)
            return false;
        if (i == index || i - count == index)
            memcpy(bounds, (int64_t[]){total, total + size}, 2 * sizeof total);
        total += size;
    }
    return total == whole && index >= -count && index < count;
}

static linnet_status *slice_piece(graph *g, node *n, node *position, value **result) {
    const node *maker = n->inputs[0]->producer;
    value *x = maker->inputs[0], *inputs[4] = {x};
    int64_t axis = number_named(maker, "axis", 0), bounds[2] = {0, 0};
    if (axis < -x->t.rank || axis >= x->t.rank ||
        !find_piece(maker->inputs[1], x->t.dims[axis < 0 ? axis + x->t.rank : axis],
                    int_at(&n->inputs[1]->t, 0), bounds))
        return NULL;
    bool drops_axis = !maker->inputs[1] && !number_named(maker, "keepdims", 1);
    TRY(add_number(g, bounds[0], !drops_axis, &inputs[1]));
    if (drops_axis)
        return add_standard(g, n, position, "Gather", inputs, 2, &axis, result);
    TRY(add_number(g, bounds[1], 1, &inputs[2]));
    TRY(add_number(g, axis, 1, &inputs[3]));
    return add_standard(g, n, position, "Slice", inputs, 4, NULL, result);
}

static linnet_status *read_sequence(graph *g, node *n, node *position, value **result) {
    const node *maker = n->inputs[0]->producer;
    bool is_listed = node_is(maker, "SequenceConstruct");
    if (node_is(n, "ConcatFromSequence")) {
        int64_t axis = number_named(n, "axis", 0);
        return is_listed && !number_named(n, "new_axis", 0)
                   ? add_standard(g, n, position, "Concat", maker->inputs, maker->input_count,
                                  &axis, result)
                   : NULL;
    }
    if (!is_one_number(n->inputs[1]))
        return NULL;
    int64_t index = int_at(&n->inputs[1]->t, 0),
            count = is_listed ? (int64_t)maker->input_count : 0;
    if (index >= -count && index < count)
        *result = maker->inputs[index < 0 ? index + count : index];
    return node_is(maker, "SplitToSequence") ? slice_piece(g, n, position, result) : NULL;
}

linnet_status *inline_flow(graph *g, node *n, node *position, bool *replaced) {
    *replaced = node_is(n, "If") && is_one_number(n->inputs[0]);
    if (*replaced)
        return inline_branch(g, n, position);
    value *result = NULL;
    if (node_is(n, "SequenceAt") || node_is(n, "ConcatFromSequence"))
        TRY(read_sequence(g, n, position, &result));
    *replaced = result != NULL;
    if (result)
        graph_replace(g, n->outputs[0], result);
    return NULL;
}
