#include "kit/import.h"

#include "device/objects.h"

#include <string.h>

typedef struct {
    graph *g;
    bool borrows;
    value **values; /* by the source's indices */
    map symbols;    /* from the source's negative sizes to the graph's */
} importer;

static linnet_status *import_constant(const linnet_value *from, value *v) {
    if (type_in(from->type, TYPES_OBJECT))
        return UNSUPPORTED("strings and containers need the same build of the kit as Linnet's");
    TRY(tensor_describe(&v->t, from->type, from->dims, (size_t)from->rank));
    TRY(value_allocate(v));
    memcpy(v->t.data, from->data, tensor_bytes(&v->t));
    return NULL;
}

static void borrow_value(const linnet_value *from, value *v) {
    v->t = (tensor){from->type, from->rank, from->data != NULL, (void *)from->data};
    for (int axis = 0; axis < from->rank; axis++)
        v->t.dims[axis] = from->dims[axis];
}

static linnet_status *import_value(importer *m, const linnet_value *from, value **out) {
    *out = from ? m->values[from->index] : NULL;
    if (!from || *out)
        return NULL;
    NEED(*out = graph_add_value(m->g, region_text(&m->g->memory, from->name)));
    m->values[from->index] = *out;
    if (m->borrows)
        borrow_value(from, *out);
    return from->data && !m->borrows ? import_constant(from, *out) : NULL;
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
    v->t.type = from->type;
    v->t.rank = from->rank;
    for (int axis = 0; !m->borrows && axis < from->rank; axis++)
        TRY(import_size(m, &from->dims[axis], &v->t.dims[axis]));
    return NULL;
}

static linnet_status *import_attribute(const importer *m, const linnet_attribute *from,
                                       attribute *to) {
    if (from->kind == ATTRIBUTE_GRAPH && !m->borrows)
        return UNSUPPORTED("subgraphs need the same build of the kit as Linnet's");
    const attribute lent = {from->name, (attribute_kind)from->kind, from->type, from->count,
                            (void *)from->items};
    *to = lent;
    NEED(m->borrows || attribute_copy(&m->g->memory, to, &lent));
    for (size_t at = 0; to->kind == ATTRIBUTE_STRINGS && at < to->count; to->string_count++)
        at += string_room(((const string *)((char *)to->items + at))->size);
    return NULL;
}

static linnet_status *import_node(importer *m, const linnet_node *from, node **out) {
    graph *g = m->g;
    node *n = *out = graph_new_node(g, from->input_count, from->output_count);
    NEED(n && (n->name = region_text(&g->memory, from->name)) &&
         (n->op_type = region_text(&g->memory, from->op_type)) &&
         (n->domain = region_text(&g->memory, from->domain)) &&
         (n->attributes = REGION_NEW(&g->memory, attribute, from->attribute_count)));
    n->opset = from->opset;
    for (size_t i = 0; i < from->attribute_count; i++)
        TRY(import_attribute(m, from->attributes[i], &n->attributes[n->attribute_count++]));
    value *v;
    for (size_t i = 0; i < n->input_count; i++) {
        TRY(import_value(m, from->inputs[i], &v));
        node_set_input(n, i, v);
    }
    for (size_t i = 0; i < n->output_count; i++) {
        TRY(import_value(m, from->outputs[i], &v));
        node_set_output(n, i, v);
    }
    return NULL;
}

static linnet_status *import_all(importer *m, const linnet_graph *source) {
    NEED(m->g && (m->values = REGION_NEW(&m->g->memory, value *, source->value_count)));
    for (size_t i = 0; i < source->input_count; i++)
        TRY(import_input(m, source->inputs[i]));
    for (size_t i = 0; i < source->node_count; i++) {
        node *n;
        TRY(import_node(m, source->nodes[i], &n));
        graph_insert(m->g, n, NULL);
    }
    const linnet_node results = {"", "", "", .input_count = source->output_count,
                                 .inputs = source->outputs};
    return import_node(m, &results, &m->g->results);
}

static linnet_status *build(const linnet_graph *source, bool borrows, graph **out) {
    importer m = {graph_create(), borrows};
    linnet_status *status = import_all(&m, source);
    map_free(&m.symbols);
    if (status)
        graph_destroy(m.g);
    *out = status ? NULL : m.g;
    return status;
}

linnet_status *import_graph(const linnet_graph *source, graph **out) {
    return build(source, false, out);
}

linnet_status *borrow_graph(const linnet_graph *source, graph **out) {
    return build(source, true, out);
}
