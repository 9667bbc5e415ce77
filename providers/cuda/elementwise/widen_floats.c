/* Turns every 16-bit float of a graph that has not been inferred into float32. */
#include "executable.h"
#include "lower.h"

static linnet_type widened(linnet_type type) {
    return type == LINNET_FLOAT16 || type == LINNET_BFLOAT16 ? LINNET_FLOAT32 : type;
}

/* Those of its readers that no pass looks at the elements for. */
static bool is_only_a_weight(const value *v) {
    static const struct {
        const char *op_type;
        unsigned slots;
    } readers[] = {{"Attention", 1u << 1},   {"Conv", 1u << 1},
                   {"FusedConv", 1u << 1},   {"FusedMatMul", 1u << 1},
                   {"GRU", 3u << 1},         {"Gather", 1u << 0},
                   {"Gemm", 1u << 1},        {"GroupQueryAttention", 3u << 7},
                   {"LSTM", 3u << 1},        {"MatMul", 1u << 1},
                   {"MatMulNBits", 1u << 2}, {"RotaryEmbedding", 7u << 1}};
    for (const use *u = v->uses; u; u = u->next) {
        size_t slot = (size_t)(u - u->reader->input_uses), i = 0;
        const char *op_type = u->reader->op_type;
        while (i < COUNT_OF(readers) && !(op_type && strcmp(readers[i].op_type, op_type) == 0))
            i++;
        if (i == COUNT_OF(readers) || slot > 16 || !(readers[i].slots >> slot & 1))
            return false;
    }
    return true;
}

static linnet_status *widen_value(graph *g, recipe_book *book, value *v) {
    if (v->t.known && widened(v->t.type) != v->t.type && tensor_bytes(&v->t) > PLANNED_BYTES &&
        is_only_a_weight(v))
        TRY(defer_constant(g, book, v));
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

static linnet_status *widen_one(graph *g, node *n, const linnet_node *origin) {
    if (node_is(n, "Cast") || node_is(n, "CastLike"))
        return widen_cast(g, n, origin->outputs[0]->type);
    TRY(widen_attributes(g, n));
    return node_is(n, "Clip") ? fill_in_limits(g, n, origin->inputs[0]->type) : NULL;
}

linnet_status *widen_floats(graph *g, const linnet_graph *source, recipe_book *book, map *origins) {
    for (size_t i = 0; i < g->value_count; i++)
        TRY(widen_value(g, book, g->values[i]));
    const linnet_node *const *origin = source->nodes;
    FOR_EACH_NODE (n, g) {
        const void *key = region_copy(&g->memory, &n, 1, sizeof(node *));
        NEED(key && map_put(origins, key, sizeof(node *), (void *)*origin));
        /* Profiles and errors keep the model's label, even if a pass gives the node new outputs. */
        n->name = node_label(n);
        TRY(widen_one(g, n, *origin++));
    }
    return NULL;
}
