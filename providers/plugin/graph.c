/* Builds the graphs that plugins read. */
#include "plugin/graph.h"
#include "platform/files.h"

#include <stdlib.h>
#include <string.h>

static OrtStatus *note_opset(OrtGraph *g, const char *domain, int version) {
    for (size_t i = 0; i < g->opset_count; i++)
        if (strcmp(g->opsets[i].domain, domain) == 0)
            return NULL;
    ORT_NEED(region_grow(&g->memory, &g->opsets, g->opset_count, sizeof *g->opsets));
    g->opsets[g->opset_count++] = (struct opset){domain, version};
    return NULL;
}

OrtGraph *graph_begin(const linnet_info *model, const char *path, size_t most_nodes) {
    OrtGraph *g = calloc(1, sizeof *g);
    if (!g)
        return NULL;
    g->model = model;
    g->path = region_text(&g->memory, path);
    g->native_path = g->path ? os_path_to_native(g->path) : NULL;
    g->nodes = REGION_NEW(&g->memory, OrtNode, most_nodes);
    if (g->native_path && g->nodes && (!model || !note_opset(g, "", (int)model->opset)))
        return g;
    ort_ReleaseGraph(g);
    return NULL;
}

void graph_free(OrtGraph *g) {
    free(g->native_path);
    for (size_t i = 0; i < g->taken_count; i++)
        graph_free(g->taken[i]);
    for (size_t i = 0; i < g->constants.count; i++)
        ort_ReleaseValue(g->constants.at[i]->elements);
    map_free(&g->values);
    region_free(&g->memory);
    free(g);
}

void ort_ReleaseGraph(OrtGraph *g) {
    if (g && !g->is_taken)
        graph_free(g);
}

OrtStatus *graph_list_value(OrtGraph *g, value_list *list, OrtValueInfo *v) {
    ORT_NEED(region_grow(&g->memory, &list->at, list->count, sizeof(OrtValueInfo *)));
    list->at[list->count++] = v;
    return NULL;
}

OrtValueInfo *graph_find(const OrtGraph *g, const char *name) {
    return map_get(&g->values, name, strlen(name));
}

static OrtStatus *find_or_add(OrtGraph *g, const linnet_value *from, OrtValueInfo **out) {
    *out = from ? graph_find(g, from->name) : NULL;
    if (!from || *out)
        return NULL;
    size_t rank = (size_t)max_int(from->rank, 0);
    OrtValueInfo *v = *out = REGION_NEW(&g->memory, OrtValueInfo, 1);
    int64_t *dims = REGION_NEW(&g->memory, int64_t, rank);
    ORT_NEED(v && dims);
    for (size_t axis = 0; axis < rank; axis++)
        dims[axis] = max_int(from->dims[axis], -1);
    *v = (OrtValueInfo){
        region_text(&g->memory, from->name),
        {from->type,
         {.type = (linnet_type)(from->type & 0xff), from->rank >= 0, rank, .dims = dims}},
        g,
        from,
        .is_constant = from->data};
    ORT_NEED(v->name && map_put(&g->values, v->name, strlen(v->name), v));
    return v->is_constant ? graph_list_value(g, &g->constants, v) : NULL;
}

OrtStatus *graph_show_input(OrtGraph *g, const linnet_value *from) {
    OrtValueInfo *v;
    ORT_TRY(find_or_add(g, from, &v));
    return graph_list_value(g, &g->inputs, v);
}

OrtStatus *graph_show_output(OrtGraph *g, const linnet_value *from) {
    OrtValueInfo *v;
    ORT_TRY(find_or_add(g, from, &v));
    if (!v || v->is_output)
        return NULL;
    v->is_output = true;
    return graph_list_value(g, &g->outputs, v);
}

static OrtStatus *connect(OrtGraph *g, OrtNode *n, const linnet_node *from) {
    ORT_NEED(n->inputs = REGION_NEW(&g->memory, OrtValueInfo *, n->input_count));
    ORT_NEED(n->outputs = REGION_NEW(&g->memory, OrtValueInfo *, n->output_count));
    for (size_t i = 0; i < n->input_count; i++) {
        ORT_TRY(find_or_add(g, from->inputs[i], &n->inputs[i]));
        OrtValueInfo *v = n->inputs[i];
        if (!v)
            continue;
        value_use *use = region_copy(&g->memory, &(value_use){NULL, n, i}, 1, sizeof *use);
        ORT_NEED(use);
        *(v->last_use ? &v->last_use->next : &v->uses) = use;
        v->last_use = use;
        v->use_count++;
    }
    for (size_t i = 0; i < n->output_count; i++) {
        ORT_TRY(find_or_add(g, from->outputs[i], &n->outputs[i]));
        if (n->outputs[i]) {
            n->outputs[i]->producer = n;
            n->outputs[i]->slot = i;
        }
    }
    return NULL;
}

OrtStatus *graph_show_node(OrtGraph *g, const linnet_node *from, size_t id) {
    OrtNode *n = &g->nodes[g->node_count++];
    *n = (OrtNode){id,
                   region_text(&g->memory, from->name),
                   region_text(&g->memory, from->op_type),
                   region_text(&g->memory, from->domain),
                   from->opset,
                   g,
                   from,
                   .input_count = without_omitted(from->inputs, from->input_count),
                   without_omitted(from->outputs, from->output_count)};
    ORT_NEED(n->name && n->op_type && n->domain);
    for (; n->attribute_count < from->attribute_count; n->attribute_count++) {
        ORT_NEED(
            region_grow(&g->memory, &n->attributes, n->attribute_count, sizeof *n->attributes));
        ORT_TRY(attribute_read(&g->memory, from->attributes[n->attribute_count],
                               &n->attributes[n->attribute_count]));
    }
    op_schema schema = schema_find(n->domain, n->op_type, from->opset);
    n->since = schema.since;
    n->schema = schema.attributes;
    ORT_TRY(schema_add_defaults(&g->memory, schema, &n->attributes, &n->attribute_count));
    ORT_TRY(note_opset(g, n->domain, from->opset));
    return connect(g, n, from);
}

OrtStatus *graph_show(const linnet_graph *from, const linnet_info *model, const char *path,
                      OrtGraph **out) {
    OrtGraph *g = *out = graph_begin(model, path, from->node_count);
    ORT_NEED(g);
    for (size_t i = 0; i < from->input_count; i++)
        ORT_TRY(graph_show_input(g, from->inputs[i]));
    for (size_t i = 0; i < from->node_count; i++)
        ORT_TRY(graph_show_node(g, from->nodes[i], i));
    for (size_t i = 0; i < from->output_count; i++)
        ORT_TRY(graph_show_output(g, from->outputs[i]));
    return NULL;
}

static OrtStatus *add_ports(OrtGraph *g, const OrtNode *n, const OrtNode *in_whole,
                            bool constants_enter) {
    for (size_t i = 0; i < n->input_count; i++) {
        OrtValueInfo *v = n->inputs[i];
        bool is_first_use = v && v->uses->reader == n && v->uses->slot == i;
        if (is_first_use && !v->producer && (constants_enter || !v->is_constant))
            ORT_TRY(graph_list_value(g, &g->inputs, v));
    }
    for (size_t i = 0; i < n->output_count; i++) {
        const OrtValueInfo *outside = in_whole->outputs[i];
        if (outside && (outside->is_output || outside->use_count > n->outputs[i]->use_count))
            ORT_TRY(graph_show_output(g, outside->source));
    }
    return NULL;
}

OrtStatus *graph_show_part(const OrtGraph *whole, const OrtNode *const *nodes, size_t count,
                           bool constants_enter, OrtGraph **out) {
    OrtGraph *g = *out = graph_begin(whole->model, whole->path, count);
    ORT_NEED(g);
    for (size_t i = 0; i < count; i++)
        ORT_TRY(graph_show_node(g, nodes[i]->source, nodes[i]->id));
    for (size_t i = 0; i < count; i++)
        ORT_TRY(add_ports(g, &g->nodes[i], nodes[i], constants_enter));
    return NULL;
}

static int by_id(const void *a, const void *b) {
    size_t x = (*(const OrtNode *const *)a)->id, y = (*(const OrtNode *const *)b)->id;
    return (x > y) - (x < y);
}

OrtStatus *ort_Graph_GetGraphView(const OrtGraph *whole, const OrtNode **nodes, size_t count,
                                  OrtGraph **out) {
    GIVEN(whole && nodes && out);
    for (size_t i = 0; i < max_size(count, 1); i++)
        if (!count || !nodes[i] || nodes[i]->graph != whole)
            return BAD_ARGUMENT("expected one or more nodes of the graph");
    const OrtNode **sorted = calloc(count, sizeof(OrtNode *));
    ORT_NEED(sorted);
    qsort(memcpy(sorted, nodes, count * sizeof(OrtNode *)), count, sizeof(OrtNode *), by_id);
    OrtStatus *status = graph_show_part(whole, sorted, count, false, out);
    free(sorted);
    if (status) {
        ort_ReleaseGraph(*out);
        *out = NULL;
    }
    return status;
}
