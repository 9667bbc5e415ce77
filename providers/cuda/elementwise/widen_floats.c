/* Copies Linnet's view of a part into a graph, with every float as float32. */
#include "passes/gpu_passes.h"

typedef struct {
    graph *g;
    value **values; /* by the source's indices */
    map symbols;    /* from the source's negative sizes to the graph's */
    map *origins;
} importer;

static linnet_type widened(linnet_type type) {
    return type == LINNET_FLOAT16 || type == LINNET_BFLOAT16 ? LINNET_FLOAT32 : type;
}

static linnet_status *import_constant(const linnet_value *from, value *v) {
    TRY(tensor_describe(&v->t, widened(from->type), from->dims, (size_t)from->rank));
    if (v->t.type == from->type) {
        v->t.data = (void *)from->data;
        v->t.known = true;
        return NULL;
    }
    TRY(value_allocate(v));
    v->widened_from = from->type;
    convert_elements(v->t.type, v->t.data, from->type, from->data, tensor_count(&v->t));
    return NULL;
}

static linnet_status *import_value(importer *m, const linnet_value *from, value **out) {
    *out = from ? m->values[from->index] : NULL;
    if (!from || *out)
        return NULL;
    const char *name = region_text(&m->g->memory, from->name);
    NEED(name && (*out = m->values[from->index] = graph_add_value(m->g, name)));
    return from->data ? import_constant(from, *out) : NULL;
}

static linnet_status *import_size(importer *m, const int64_t *from, dim *size) {
    dim *symbol = *from < 0 ? map_get(&m->symbols, from, sizeof *from) : NULL;
    *size = symbol ? *symbol : *from;
    if (symbol || *from >= 0)
        return NULL;
    *size = dim_symbol(&m->g->dims);
    NEED(!m->g->dims.out_of_memory && map_put(&m->symbols, from, sizeof *from, size));
    return NULL;
}

static linnet_status *import_input(importer *m, const linnet_value *from) {
    value *v;
    TRY(import_value(m, from, &v));
    NEED(v && graph_add_input(m->g, v));
    v->t.type = widened(from->type);
    v->t.rank = from->rank;
    for (int axis = 0; axis < from->rank; axis++)
        TRY(import_size(m, &from->dims[axis], &v->t.dims[axis]));
    return NULL;
}

static linnet_status *import_attribute(graph *g, const linnet_attribute *from, attribute *to) {
    attribute lent = {.name = from->name,
                      .kind = (attribute_kind)from->kind,
                      .type = from->type,
                      .count = from->count,
                      .items = (void *)from->items};
    float wide;
    if (widened(from->type) != from->type && from->count == 1) {
        convert_elements(LINNET_FLOAT32, &wide, from->type, from->items, 1);
        lent.type = LINNET_FLOAT32;
        lent.items = &wide;
    }
    NEED(attribute_copy(&g->memory, to, &lent));
    return NULL;
}

static linnet_status *import_attributes(graph *g, const linnet_node *from, node *n) {
    NEED(n->attributes = REGION_NEW(&g->memory, attribute, from->attribute_count + 1));
    if (!node_is(n, "Cast")) {
        for (size_t i = 0; i < from->attribute_count; i++)
            TRY(import_attribute(g, from->attributes[i], &n->attributes[n->attribute_count++]));
        return NULL;
    }
    int64_t to = widened(from->outputs[0]->type);
    return import_attribute(g, &(linnet_attribute){"to", ATTRIBUTE_INT, LINNET_INT64, 1, &to},
                            &n->attributes[n->attribute_count++]);
}

/* An omitted limit is the largest number of a type that the graph is about to forget. */
static linnet_status *import_limits(graph *g, const linnet_node *from, node *n) {
    linnet_type type = from->inputs[0]->type;
    for (size_t i = 1; n->opset >= 11 && type_in(type, TYPES_FLOAT) && i < n->input_count; i++) {
        if (n->inputs[i])
            continue;
        value *limit;
        TRY(add_scalar(g, (float)type_largest(type) * (i == 1 ? -1.0f : 1.0f), &limit));
        node_set_input(n, i, limit);
    }
    return NULL;
}

static linnet_status *import_node(importer *m, const linnet_node *from) {
    graph *g = m->g;
    bool casts = strcmp(from->op_type, "CastLike") == 0;
    node *n = graph_new_node(g, casts ? 1 : from->input_count, from->output_count);
    NEED(n && (n->name = region_text(&g->memory, from->name)));
    NEED(n->op_type = region_text(&g->memory, casts ? "Cast" : from->op_type));
    n->opset = from->opset;
    TRY(import_attributes(g, from, n));
    value *v;
    for (size_t i = 0; i < n->input_count; i++) {
        TRY(import_value(m, from->inputs[i], &v));
        node_set_input(n, i, v);
    }
    for (size_t i = 0; i < n->output_count; i++) {
        TRY(import_value(m, from->outputs[i], &v));
        node_set_output(n, i, v);
    }
    TRY(node_is(n, "Clip") ? import_limits(g, from, n) : NULL);
    graph_insert(g, n, NULL);
    const void *key = region_copy(&g->memory, &n, 1, sizeof(node *));
    NEED(key && map_put(m->origins, key, sizeof(node *), (void *)from));
    return NULL;
}

static linnet_status *import_all(importer *m, const linnet_graph *source) {
    graph *g = m->g;
    NEED(m->values && (g->results = graph_new_node(g, source->output_count, 0)));
    for (size_t i = 0; i < source->input_count; i++)
        TRY(import_input(m, source->inputs[i]));
    for (size_t i = 0; i < source->node_count; i++)
        TRY(import_node(m, source->nodes[i]));
    for (size_t i = 0; i < source->output_count; i++) {
        value *v;
        TRY(import_value(m, source->outputs[i], &v));
        node_set_input(g->results, i, v);
    }
    return NULL;
}

linnet_status *import_graph(graph *g, const linnet_graph *source, map *origins) {
    importer m = {g, REGION_NEW(&g->memory, value *, source->value_count), .origins = origins};
    linnet_status *status = import_all(&m, source);
    map_free(&m.symbols);
    return status;
}
