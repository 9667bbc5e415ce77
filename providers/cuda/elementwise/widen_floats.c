/* Turns every 16-bit float of a graph that has not been inferred into float32. */
#include "lower.h"

static linnet_type widened(linnet_type type) {
    return type == LINNET_FLOAT16 || type == LINNET_BFLOAT16 ? LINNET_FLOAT32 : type;
}

static linnet_status *widen_value(value *v) {
    const value old = *v;
    v->t.type = widened(old.t.type);
    if (!v->t.known || v->t.type == old.t.type)
        return NULL;
    linnet_status *status = value_allocate(v);
    if (!status)
        convert_elements(v->t.type, v->t.data, old.t.type, old.t.data, tensor_count(&v->t));
    v->widened_from = old.t.type;
    buffer_release(old.memory);
    return status;
}

static linnet_status *widen_attributes(graph *g, const node *n) {
    for (attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        if (widened(a->type) == a->type || a->count != 1)
            continue;
        float *wide = REGION_NEW(&g->memory, float, 1);
        NEED(wide);
        convert_elements(LINNET_FLOAT32, wide, a->type, a->items, 1);
        a->type = LINNET_FLOAT32;
        a->items = wide;
    }
    return NULL;
}

/* A CastLike becomes a Cast, since its second input is about to lose its type. */
static linnet_status *widen_cast(graph *g, node *n, linnet_type result) {
    int64_t to = widened(result);
    if (n->input_count > 1)
        node_set_input(n, 1, NULL);
    n->input_count = 1;
    n->op_type = "Cast";
    n->attribute_count = 1;
    NEED((n->attributes = REGION_NEW(&g->memory, attribute, 1)) &&
         attribute_copy(&g->memory, n->attributes,
                        &(attribute){"to", ATTRIBUTE_INT, LINNET_INT64, 1, &to}));
    return NULL;
}

/* An omitted limit is the largest number of the input's type, so it is written out first. */
static linnet_status *fill_in_limits(graph *g, node *n, linnet_type type) {
    for (size_t i = 1; n->opset >= 11 && type_in(type, TYPES_FLOAT) && i < n->input_count; i++) {
        if (n->inputs[i])
            continue;
        value *limit;
        TRY(add_scalar(g, (float)type_largest(type) * (i == 1 ? -1.0f : 1.0f), &limit));
        node_set_input(n, i, limit);
    }
    return NULL;
}

static linnet_status *widen_node(graph *g, node *n, const linnet_node *origin) {
    if (node_is(n, "Cast") || node_is(n, "CastLike"))
        return widen_cast(g, n, origin->outputs[0]->type);
    TRY(widen_attributes(g, n));
    return node_is(n, "Clip") ? fill_in_limits(g, n, origin->inputs[0]->type) : NULL;
}

linnet_status *widen_floats(graph *g, const linnet_graph *source, map *origins) {
    for (size_t i = 0; i < g->value_count; i++)
        TRY(widen_value(g->values[i]));
    const linnet_node *const *origin = source->nodes;
    FOR_EACH_NODE (n, g) {
        const void *key = region_copy(&g->memory, &n, 1, sizeof(node *));
        NEED(key && map_put(origins, key, sizeof(node *), (void *)*origin));
        /* Profiles and errors keep the model's label, even if a pass gives the node new outputs. */
        n->name = node_label(n);
        TRY(widen_node(g, n, *origin++));
    }
    return NULL;
}
