/* What plugins ask of a graph. No node shows its subgraphs: a plugin is asked of each apart. */
#include "ort_abi/metadata.h"
#include "plugin/graph.h"

#include <string.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define GETTER(name, object, type, result)                                                         \
    OrtStatus *ort_##name(const object *x, type *out) {                                            \
        GIVEN(x != NULL && out != NULL);                                                           \
        *out = result;                                                                             \
        return NULL;                                                                               \
    }

#define VALUES(name, object, values, count)                                                        \
    OrtStatus *ort_##name(const object *x, const OrtValueInfo **out, size_t room) {                \
        GIVEN(x);                                                                                  \
        return give_values(values, count, out, room);                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

static OrtStatus *check_room(const void *array, size_t room, size_t count) {
    return count <= (array ? room : 0)
               ? NULL
               : BAD_ARGUMENT("there are %zu items, and room for %zu", count, array ? room : 0);
}

static OrtStatus *give_values(OrtValueInfo *const *values, size_t count, const OrtValueInfo **out,
                              size_t room) {
    ORT_TRY(check_room(out, room, count));
    for (size_t i = 0; i < count; i++)
        out[i] = values[i];
    return NULL;
}

GETTER(Graph_GetName, OrtGraph, const char *, x->model->graph_name)
GETTER(Graph_GetModelPath, OrtGraph, const ORTCHAR_T *, x->native_path)
GETTER(Graph_GetOnnxIRVersion, OrtGraph, int64_t, x->model->ir_version)
GETTER(Graph_GetNumOperatorSets, OrtGraph, size_t, x->opset_count)
GETTER(Graph_GetNumInputs, OrtGraph, size_t, x->inputs.count)
GETTER(Graph_GetNumOutputs, OrtGraph, size_t, x->outputs.count)
GETTER(Graph_GetNumInitializers, OrtGraph, size_t, x->constants.count)
GETTER(Graph_GetNumNodes, OrtGraph, size_t, x->node_count)
GETTER(Graph_GetParentNode, OrtGraph, const OrtNode *, NULL)
GETTER(Node_GetId, OrtNode, size_t, x->id)
GETTER(Node_GetName, OrtNode, const char *, x->name)
GETTER(Node_GetOperatorType, OrtNode, const char *, x->op_type)
GETTER(Node_GetDomain, OrtNode, const char *, x->domain)
GETTER(Node_GetSinceVersion, OrtNode, int, x->since)
GETTER(Node_GetNumInputs, OrtNode, size_t, x->input_count)
GETTER(Node_GetNumOutputs, OrtNode, size_t, x->output_count)
GETTER(Node_GetNumImplicitInputs, OrtNode, size_t, 0)
GETTER(Node_GetNumAttributes, OrtNode, size_t, x->attribute_count)
GETTER(Node_GetNumSubgraphs, OrtNode, size_t, 0)
GETTER(Node_GetGraph, OrtNode, const OrtGraph *, x->graph)
GETTER(Node_GetEpName, OrtNode, const char *,
       strcmp(x->domain, PLACED_DOMAIN) ? "" : "CPUExecutionProvider")
GETTER(GetValueInfoName, OrtValueInfo, const char *, x->name)
GETTER(GetValueInfoTypeInfo, OrtValueInfo, const OrtTypeInfo *, &x->type)
GETTER(ValueInfo_GetValueNumConsumers, OrtValueInfo, size_t, x->use_count)
GETTER(ValueInfo_GetExternalInitializerInfo, OrtValueInfo, OrtExternalInitializerInfo *, NULL)
GETTER(ValueInfo_IsRequiredGraphInput, OrtValueInfo, bool, !x->producer && !x->is_constant)
GETTER(ValueInfo_IsOptionalGraphInput, OrtValueInfo, bool, false)
GETTER(ValueInfo_IsGraphOutput, OrtValueInfo, bool, x->is_output)
GETTER(ValueInfo_IsConstantInitializer, OrtValueInfo, bool, x->is_constant)
GETTER(ValueInfo_IsFromOuterScope, OrtValueInfo, bool, false)

VALUES(Graph_GetInputs, OrtGraph, x->inputs.at, x->inputs.count)
VALUES(Graph_GetOutputs, OrtGraph, x->outputs.at, x->outputs.count)
VALUES(Graph_GetInitializers, OrtGraph, x->constants.at, x->constants.count)
VALUES(Node_GetInputs, OrtNode, x->inputs, x->input_count)
VALUES(Node_GetOutputs, OrtNode, x->outputs, x->output_count)
VALUES(Node_GetImplicitInputs, OrtNode, NULL, 0)

OrtStatus *ort_Graph_GetOperatorSets(const OrtGraph *g, const char **domains, int64_t *versions,
                                     size_t room) {
    GIVEN(g && versions);
    ORT_TRY(check_room(domains, room, g->opset_count));
    for (size_t i = 0; i < g->opset_count; i++) {
        domains[i] = g->opsets[i].domain;
        versions[i] = g->opsets[i].version;
    }
    return NULL;
}

OrtStatus *ort_Graph_GetNodes(const OrtGraph *g, const OrtNode **out, size_t room) {
    GIVEN(g);
    ORT_TRY(check_room(out, room, g->node_count));
    for (size_t i = 0; i < g->node_count; i++)
        out[i] = &g->nodes[i];
    return NULL;
}

OrtStatus *ort_Graph_GetModelMetadata(const OrtGraph *g, OrtModelMetadata **out) {
    GIVEN(g && out);
    return metadata_create(g->model, out);
}

OrtStatus *ort_Node_GetSubgraphs(const OrtNode *n, const OrtGraph **graphs, size_t room,
                                 const char **names) {
    GIVEN(n);
    (void)graphs, (void)room, (void)names;
    return NULL;
}

OrtStatus *ort_Node_GetAttributes(const OrtNode *n, const OrtOpAttr **out, size_t room) {
    GIVEN(n);
    ORT_TRY(check_room(out, room, n->attribute_count));
    for (size_t i = 0; i < n->attribute_count; i++)
        out[i] = &n->attributes[i];
    return NULL;
}

OrtStatus *ort_Node_GetAttributeByName(const OrtNode *n, const char *name, const OrtOpAttr **out) {
    GIVEN(n && name && out);
    *out = NULL;
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, name) == 0)
            *out = &n->attributes[i];
    return *out || !n->schema || schema_has(n->schema, name)
               ? NULL
               : fail(ORT_NOT_FOUND, "%s has no attribute '%s'", n->op_type, name);
}

OrtStatus *ort_ValueInfo_GetValueProducer(const OrtValueInfo *v, const OrtNode **out,
                                          size_t *slot) {
    GIVEN(v && out);
    *out = v->producer;
    if (slot)
        *slot = v->slot;
    return NULL;
}

OrtStatus *ort_ValueInfo_GetValueConsumers(const OrtValueInfo *v, const OrtNode **nodes,
                                           int64_t *slots, size_t room) {
    GIVEN(v);
    ORT_TRY(check_room(slots ? nodes : NULL, room, v->use_count));
    const value_use *use = v->uses;
    for (size_t i = 0; i < v->use_count; i++, use = use->next) {
        nodes[i] = use->reader;
        slots[i] = (int64_t)use->slot;
    }
    return NULL;
}

OrtStatus *ort_ValueInfo_GetInitializerValue(const OrtValueInfo *given, const OrtValue **out) {
    GIVEN(given && out);
    OrtValueInfo *v = (OrtValueInfo *)given;
    const linnet_value *from = v->source;
    if (v->is_constant && from && !v->elements) {
        size_t rank = (size_t)from->rank;
        if (has_private_elements(from->type) ||
            (uintptr_t)from->data % max_size(linnet_type_size(from->type), 1)) {
            ORT_TRY(value_copy(from->type, from->dims, rank, from->data, &v->elements));
        } else {
            ORT_NEED(v->elements = REGION_NEW(&v->graph->memory, OrtValue, 1));
            ORT_TRY(value_view(v->elements, from->type, from->dims, rank, from->data, &CPU_MEMORY));
        }
    }
    *out = v->elements;
    return NULL;
}
