/* Builds nodes, values, graphs and models for OrtModelEditorApi. A node or a value owns a graph of
 * its own, for its memory, until the graph that it is added to takes that over. */
#include "plugin/editor.h"

#include "plugin/graph.h"

#include <stdlib.h>
#include <string.h>

/* ONNX Runtime refuses to borrow a smaller initializer. */
enum { LEAST_BORROWED_BYTES = 128 };

static OrtGraph *begin_own_graph(size_t node_count) {
    static const linnet_info INFO = {.producer = "",
                                     .producer_version = "",
                                     .ir_version = EDITOR_IR_VERSION,
                                     .domain = "",
                                     .description = "",
                                     .graph_name = "ModelEditorGraph",
                                     .graph_description = ""};
    OrtGraph *g = graph_begin(NULL, "", node_count);
    if (g) {
        g->model = &INFO;
        g->is_editors = true;
    }
    return g;
}

/* `home` is the graph itself, or that of a node or a value. */
static OrtStatus *check_loose(const OrtGraph *home, const char *what) {
    if (!home->is_editors)
        return BAD_ARGUMENT("the %s was not made by the model editor", what);
    return home->is_taken ? BAD_ARGUMENT("the %s has been added already", what) : NULL;
}

static OrtStatus *check_editable(const OrtGraph *g) {
    return g->is_editable ? NULL : BAD_ARGUMENT("the graph was not made by CreateGraph");
}

/* ---- Values ---- */

static OrtStatus *describe_value(OrtGraph *home, const linnet_port *port, OrtValueInfo **out) {
    OrtValueInfo *v = REGION_NEW(&home->memory, OrtValueInfo, 1);
    ORT_NEED(v && (v->name = region_text(&home->memory, port->name)));
    ORT_TRY(type_info_fill(&home->memory, port, &v->type));
    v->graph = home;
    *out = v;
    return NULL;
}

static OrtStatus *create_value(const linnet_port *port, OrtValueInfo **out) {
    OrtGraph *home = begin_own_graph(0);
    ORT_NEED(home);
    OrtStatus *status = describe_value(home, port, out);
    if (status)
        ort_ReleaseGraph(home);
    return status;
}

OrtStatus *ort_CreateValueInfo(const char *name, const OrtTypeInfo *type, OrtValueInfo **out) {
    GIVEN(name && type && out);
    if (!*name)
        return BAD_ARGUMENT("a value's name is empty");
    if (is_container_type(type->type) || type->is_sparse)
        return fail(ORT_FAIL, "'%s' is not a dense tensor, as the model editor needs", name);
    linnet_port port = port_of_shape(&type->shape);
    port.name = name;
    return create_value(&port, out);
}

void ort_ReleaseValueInfo(OrtValueInfo *v) {
    if (v && v->graph->is_editors && !v->graph->is_editable)
        ort_ReleaseGraph(v->graph);
}

/* ---- Nodes. Their values have only names. ---- */

static OrtStatus *name_values(region *memory, const char *const *names, size_t count,
                              const linnet_value *const **out) {
    const linnet_value **values = REGION_NEW(memory, const linnet_value *, count);
    ORT_NEED(*out = values);
    for (size_t i = 0; i < count; i++) {
        linnet_value v = {region_text(memory, names[i]), .rank = -1};
        ORT_NEED(v.name && (!*v.name || (values[i] = region_copy(memory, &v, 1, sizeof v))));
    }
    return NULL;
}

static OrtStatus *copy_attributes(region *memory, const OrtOpAttr *const *given, linnet_node *n) {
    const linnet_attribute **list =
        REGION_NEW(memory, const linnet_attribute *, n->attribute_count);
    linnet_attribute *items = REGION_NEW(memory, linnet_attribute, n->attribute_count);
    ORT_NEED((n->attributes = list) && items);
    for (size_t i = 0; i < n->attribute_count; i++) {
        if (!given[i])
            return BAD_ARGUMENT("attribute %zu is null", i);
        list[i] = &items[i];
        ORT_TRY(attribute_write(memory, given[i], &items[i]));
    }
    return NULL;
}

static const char *usual_domain(const char *domain) {
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static OrtStatus *describe_node(OrtGraph *home, const node_request *r) {
    region *memory = &home->memory;
    linnet_node *n = REGION_NEW(memory, linnet_node, 1);
    ORT_NEED(n);
    *n = (linnet_node){region_text(memory, r->name),
                       region_text(memory, r->op_type),
                       region_text(memory, usual_domain(r->domain)),
                       1,
                       r->input_count,
                       r->output_count,
                       .attribute_count = r->attribute_count};
    ORT_NEED(n->name && n->op_type && n->domain);
    ORT_TRY(name_values(memory, r->inputs, r->input_count, &n->inputs));
    ORT_TRY(name_values(memory, r->outputs, r->output_count, &n->outputs));
    ORT_TRY(copy_attributes(memory, r->attributes, n));
    return graph_show_node(home, n, 0);
}

OrtStatus *editor_create_node(const node_request *request, OrtNode **out) {
    OrtGraph *home = begin_own_graph(1);
    ORT_NEED(home);
    OrtStatus *status = describe_node(home, request);
    if (status)
        ort_ReleaseGraph(home);
    else
        *out = home->nodes;
    return status;
}

OrtStatus *ort_CreateNode(const char *op_type, const char *domain, const char *name,
                          const char *const *inputs, size_t input_count, const char *const *outputs,
                          size_t output_count, OrtOpAttr **attributes, size_t attribute_count,
                          OrtNode **out) {
    GIVEN(op_type && domain && name && out && (inputs || !input_count) &&
          (outputs || !output_count) && (attributes || !attribute_count));
    ORT_TRY(editor_create_node(&(node_request){op_type, domain, name, inputs, input_count, outputs,
                                               output_count, (const OrtOpAttr *const *)attributes,
                                               attribute_count},
                               out));
    /* ONNX Runtime's header says that they are copied, but it takes them over, and callers would
     * otherwise leak them. */
    for (size_t i = 0; i < attribute_count; i++) {
        ort_ReleaseOpAttr(attributes[i]);
        attributes[i] = NULL;
    }
    return NULL;
}

void ort_ReleaseNode(OrtNode *n) {
    if (n && n->graph->is_editors)
        ort_ReleaseGraph(n->graph);
}

/* ---- Graphs ---- */

OrtStatus *ort_CreateGraph(OrtGraph **out) {
    GIVEN(out);
    OrtGraph *g = *out = begin_own_graph(0);
    ORT_NEED(g);
    g->nodes = NULL;
    g->is_editable = true;
    return NULL;
}

static OrtStatus *take_over(OrtGraph *g, OrtGraph *home) {
    ORT_NEED(region_grow(&g->memory, &g->taken, g->taken_count, sizeof(OrtGraph *)));
    g->taken[g->taken_count++] = home;
    home->is_taken = true;
    return NULL;
}

static OrtStatus *check_ports(OrtValueInfo *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i])
            return BAD_ARGUMENT("value %zu of the list is null", i);
        ORT_TRY(check_loose(values[i]->graph, "value"));
        if (values[i]->graph->is_editable)
            return BAD_ARGUMENT("'%s' belongs to a graph", values[i]->name);
        for (size_t j = 0; j < i; j++)
            if (values[j] == values[i])
                return BAD_ARGUMENT("'%s' is in the list twice", values[i]->name);
    }
    return NULL;
}

/* Values that are replaced last as long as the graph. */
static OrtStatus *set_ports(OrtGraph *g, bool is_output, OrtValueInfo **values, size_t count) {
    ORT_TRY(check_editable(g));
    ORT_TRY(check_ports(values, count));
    value_list *list = is_output ? &g->outputs : &g->inputs;
    *list = (value_list){0};
    for (size_t i = 0; i < count; i++) {
        OrtValueInfo *v = values[i];
        ORT_TRY(take_over(g, v->graph));
        values[i] = NULL;
        v->is_output = is_output;
        ORT_TRY(graph_list_value(g, list, v));
    }
    return NULL;
}

OrtStatus *ort_SetGraphInputs(OrtGraph *g, OrtValueInfo **values, size_t count) {
    GIVEN(g && (values || !count));
    return set_ports(g, false, values, count);
}

OrtStatus *ort_SetGraphOutputs(OrtGraph *g, OrtValueInfo **values, size_t count) {
    GIVEN(g && (values || !count));
    return set_ports(g, true, values, count);
}

OrtStatus *editor_add_port(OrtGraph *g, bool is_output, const linnet_port *port) {
    OrtValueInfo *v;
    ORT_TRY(describe_value(g, port, &v));
    return graph_list_value(g, is_output ? &g->outputs : &g->inputs, v);
}

static OrtStatus *check_initializer(const OrtGraph *g, const char *name, const OrtValue *value,
                                    bool is_borrowed) {
    if (!*name)
        return BAD_ARGUMENT("an initializer's name is empty");
    if (is_container_type(value->type) || memory_kind(&value->memory) == LINNET_DEVICE_MEMORY)
        return BAD_ARGUMENT("initializer '%s' is not a tensor in host memory", name);
    if (is_borrowed && value->size < LEAST_BORROWED_BYTES)
        return BAD_ARGUMENT("initializer '%s' has under %d bytes, so it cannot be external", name,
                            LEAST_BORROWED_BYTES);
    if (graph_find(g, name))
        return BAD_ARGUMENT("the graph has an initializer '%s' already", name);
    for (size_t i = 0; i < g->constants.count; i++)
        if (g->constants.at[i]->elements == value)
            return BAD_ARGUMENT("the tensor for '%s' has been added already, as '%s'", name,
                                g->constants.at[i]->name);
    return NULL;
}

OrtStatus *ort_AddInitializerToGraph(OrtGraph *g, const char *name, OrtValue *value,
                                     bool is_borrowed) {
    GIVEN(g && name && value);
    ORT_TRY(check_editable(g));
    ORT_TRY(check_initializer(g, name, value, is_borrowed));
    OrtValueInfo *v;
    ORT_TRY(
        describe_value(g, &(linnet_port){name, value->type, (int)value->rank, value->dims}, &v));
    ORT_NEED(map_put(&g->values, v->name, strlen(v->name), v));
    ORT_TRY(graph_list_value(g, &g->constants, v));
    v->is_constant = true;
    v->is_borrowed = is_borrowed;
    v->elements = value;
    return NULL;
}

OrtStatus *ort_AddNodeToGraph(OrtGraph *g, OrtNode *n) {
    GIVEN(g && n);
    ORT_TRY(check_editable(g));
    ORT_TRY(check_loose(n->graph, "node"));
    ORT_NEED(region_grow(&g->memory, &g->nodes, g->node_count, sizeof *n));
    ORT_TRY(take_over(g, n->graph));
    n->id = g->node_count++;
    g->nodes[n->id] = *n;
    return NULL;
}

/* ---- Models ---- */

const linnet_opset *opset_find(const linnet_opset *opsets, size_t count, const char *domain) {
    while (count--)
        if (strcmp(usual_domain(opsets[count].domain), usual_domain(domain)) == 0)
            return &opsets[count];
    return NULL;
}

OrtStatus *opset_add(opset_list *list, const char *domain, int64_t version) {
    if (opset_find(list->at, list->count, domain))
        return NULL;
    linnet_opset added = {region_text(&list->memory, usual_domain(domain)), version};
    ORT_NEED(added.domain && region_grow(&list->memory, &list->at, list->count, sizeof added));
    list->at[list->count++] = added;
    return NULL;
}

OrtStatus *ort_CreateModel(const char *const *domains, const int *versions, size_t count,
                           OrtModel **out) {
    GIVEN(out && ((domains && versions) || !count));
    OrtModel *model = calloc(1, sizeof *model);
    ORT_NEED(model);
    OrtStatus *status = NULL;
    /* Backwards, since the last entry for a domain counts. */
    while (!status && count--)
        status = domains[count] ? opset_add(&model->opsets, domains[count], versions[count])
                                : BAD_ARGUMENT("domain %zu is null", count);
    if (status)
        ort_ReleaseModel(model);
    else
        *out = model;
    return status;
}

OrtStatus *ort_AddGraphToModel(OrtModel *model, OrtGraph *g) {
    GIVEN(model && g);
    if (model->graph)
        return BAD_ARGUMENT("the model has a graph already");
    ORT_TRY(check_editable(g));
    ORT_TRY(check_loose(g, "graph"));
    g->is_taken = true;
    model->graph = g;
    return NULL;
}

void ort_ReleaseModel(OrtModel *model) {
    if (!model)
        return;
    if (model->graph)
        graph_free(model->graph);
    region_free(&model->opsets.memory);
    free(model);
}
