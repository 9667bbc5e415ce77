/* Asks a plugin what it takes: once, and again with the channels last if it wants them so. */
#include "plugin/instance.h"
#include "plugin/kernels/kernels.h"
#include "plugin/kernels/registry.h"

#include <string.h>

/* Each further round hides the nodes that the plugin took in one layout and not in the other. */
enum { MOST_ROUNDS = 8 };

struct OrtEpGraphSupportInfo {
    region *memory;
    const plugin_instance *instance;
    const OrtGraph *graph;
    size_t *group_of, group_count;
    bool *drops_constants; /* by group */
    bool *has_kernel;      /* by node */
    const char *refusal;   /* the reason for the nodes that are left */
};

static bool is_free(const OrtEpGraphSupportInfo *s, const OrtNode *n) {
    return s->group_of[n->id] == NO_GROUP && !s->has_kernel[n->id] &&
           strcmp(n->domain, PLACED_DOMAIN) != 0;
}

OrtStatus *ort_EpGraphSupportInfo_AddNodesToFuse(OrtEpGraphSupportInfo *s,
                                                 const OrtNode *const *nodes, size_t count,
                                                 const OrtNodeFusionOptions *options) {
    GIVEN(s && nodes);
    for (size_t i = 0; i < max_size(count, 1); i++)
        if (!count || !nodes[i] || nodes[i]->id >= s->graph->node_count)
            return BAD_ARGUMENT("expected one or more nodes of the graph");
    if (!s->instance->ep->Compile)
        return BAD_ARGUMENT("it fused nodes, and has no function to compile them");
    for (size_t i = 0; i < count; i++) {
        if (is_free(s, nodes[i]))
            continue;
        s->refusal = "it fused the node with one that was already placed";
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        s->group_of[nodes[i]->id] = s->group_count;
    s->drops_constants[s->group_count++] = options && options->drop_constant_initializers;
    return NULL;
}

OrtStatus *ort_EpGraphSupportInfo_LookUpKernel(OrtEpGraphSupportInfo *s, const OrtNode *n,
                                               const OrtKernelDef **out) {
    GIVEN(s && n && out);
    const registered_kernel *found = registry_find(s->instance->registry, n->source);
    *out = found ? found->def : NULL;
    return NULL;
}

OrtStatus *ort_EpGraphSupportInfo_AddSingleNode(OrtEpGraphSupportInfo *s, const OrtNode *n) {
    GIVEN(s && n);
    if (n->id >= s->graph->node_count)
        return BAD_ARGUMENT("expected a node of the graph");
    if (!registry_find(s->instance->registry, n->source))
        s->refusal = "it neither fused the node nor registered a kernel for it";
    else if (is_free(s, n))
        s->has_kernel[n->id] = true;
    return NULL;
}

typedef struct {
    plugin_instance *instance;
    region *memory;
    linnet_graph graph; /* the engine's, with some nodes hidden */
    const linnet_node **nodes;
    const linnet_info *model;
    const char *path;
    OrtEpGraphSupportInfo support; /* the latest answer */
    plugin_claim *out;
} claimer;

static OrtStatus *hide(claimer *c, size_t index, const char *reason) {
    if (c->out->reasons[index])
        return NULL;
    linnet_node *n = region_copy(c->memory, c->nodes[index], 1, sizeof *n);
    ORT_NEED(c->nodes[index] = n);
    n->op_type = "Placed";
    n->domain = PLACED_DOMAIN;
    n->opset = 1;
    n->attribute_count = 0;
    c->out->reasons[index] = reason;
    return NULL;
}

/* As in ONNX Runtime, a failure of GetCapability is no error: the plugin just gets no node. */
static OrtStatus *ask(claimer *c) {
    const linnet_graph *graph = &c->out->rewritten.view;
    ort_ReleaseGraph(c->out->shown);
    ORT_TRY(graph_show(graph, c->model, c->path, &c->out->shown));
    OrtEpGraphSupportInfo *s = &c->support;
    *s = (OrtEpGraphSupportInfo){c->memory,
                                 c->instance,
                                 c->out->shown,
                                 REGION_NEW(c->memory, size_t, graph->node_count),
                                 0,
                                 REGION_NEW(c->memory, bool, graph->node_count),
                                 REGION_NEW(c->memory, bool, graph->node_count),
                                 "it did not claim the node"};
    ORT_NEED((c->out->group_of = s->group_of) && s->drops_constants && s->has_kernel);
    memset(s->group_of, 0xff, graph->node_count * sizeof *s->group_of);
    OrtStatus *failure = c->instance->ep->GetCapability(c->instance->ep, s->graph, s);
    if (!failure)
        return NULL;
    memset(s->group_of, 0xff, graph->node_count * sizeof *s->group_of);
    memset(s->has_kernel, 0, graph->node_count * sizeof *s->has_kernel);
    s->group_count = 0;
    s->refusal = region_format(c->memory, "claiming failed: %s", ort_GetErrorMessage(failure));
    ort_ReleaseStatus(failure);
    ORT_NEED(s->refusal);
    logger_say(&c->instance->logger, ORT_LOGGING_LEVEL_ERROR, "%s: %s", c->instance->device->name,
               s->refusal);
    return NULL;
}

static OrtStatus *ask_in_model_layout(claimer *c) {
    rewritten_graph *same = &c->out->rewritten;
    rewritten_graph_free(same);
    *same = (rewritten_graph){c->graph, REGION_NEW(c->memory, node_origin, c->graph.node_count)};
    ORT_NEED(same->origins);
    for (size_t i = 0; i < c->graph.node_count; i++)
        same->origins[i].node = i;
    return ask(c);
}

/* The rewrite's own values cannot leave a group, since the engine does not know them. */
static OrtStatus *hide_broken(claimer *c, bool *changed) {
    const plugin_claim *out = c->out;
    for (const OrtNode *n = out->shown->nodes; n < out->shown->nodes + out->shown->node_count;
         n++) {
        if (!out->rewritten.origins[n->id].has_new_output)
            continue;
        size_t group = out->group_of[n->id];
        for (const value_use *use = n->outputs[0]->uses; use; use = use->next) {
            if (group != NO_GROUP && out->group_of[use->reader->id] == group)
                continue;
            *changed = true;
            ORT_TRY(hide(c,
                         out->rewritten.origins[group == NO_GROUP ? n->id : use->reader->id].node,
                         "it did not take the node with its channels last"));
        }
    }
    return NULL;
}

static OrtStatus *ask_with_channels_last(claimer *c, bool *changed) {
    const size_t *groups = c->support.group_of;
    bool *moved = REGION_NEW(c->memory, bool, c->graph.node_count), any = false;
    ORT_NEED(moved);
    for (size_t i = 0; i < c->graph.node_count; i++) {
        if (groups[i] != NO_GROUP)
            ORT_TRY(instance_wants_channels_last(c->instance, c->nodes[i], &moved[i]));
        any |= groups[i] != NO_GROUP;
        if (!moved[i] || can_move_channels(c->nodes[i]))
            continue;
        *changed = true;
        ORT_TRY(hide(c, i, "it wants the channels last, and this node's cannot be moved"));
    }
    if (*changed || !any)
        return NULL;
    ORT_TRY(from_engine(
        rewrite_channels_last(c->memory, &c->graph, groups, moved, &c->out->rewritten)));
    ORT_TRY(ask(c));
    return hide_broken(c, changed);
}

static OrtStatus *ask_until_stable(claimer *c) {
    OrtEpDataLayout layout;
    ORT_TRY(instance_preferred_layout(c->instance, &layout));
    for (int round = 0; round < MOST_ROUNDS; round++) {
        bool changed = false;
        ORT_TRY(ask_in_model_layout(c));
        if (layout == OrtEpDataLayout_NHWC)
            ORT_TRY(ask_with_channels_last(c, &changed));
        if (!changed)
            return NULL;
    }
    return fail(ORT_EP_FAIL, "%s keeps claiming nodes that it declines with their channels last",
                c->instance->device->name);
}

OrtStatus *claim_kernels(plugin_instance *instance, region *memory, const linnet_graph *graph,
                         const linnet_info *model, const bool **has_kernel) {
    plugin_claim claim = {0};
    claimer c = {instance, memory, *graph, NULL, model, "", .out = &claim};
    OrtStatus *status = ask_in_model_layout(&c);
    claim_free(&claim);
    *has_kernel = c.support.has_kernel;
    return status;
}

/* Restates the answer by the engine's nodes, and makes parts of those that have kernels. */
static OrtStatus *place_kernels(claimer *c, const linnet_graph *graph) {
    plugin_claim *out = c->out;
    kernel_placement k = {c->instance,
                          c->memory,
                          c->model,
                          REGION_NEW(c->memory, bool, graph->node_count),
                          REGION_NEW(c->memory, size_t, graph->node_count),
                          c->support.group_count,
                          out->reasons,
                          &out->sizes};
    ORT_NEED(k.is_taken && (out->kernel_group_of = k.group_of));
    for (size_t i = 0; i < out->shown->node_count; i++) {
        size_t origin = out->rewritten.origins[i].node;
        k.is_taken[origin] = c->support.has_kernel[i];
        k.group_of[origin] = out->group_of[i];
    }
    return from_engine(group_kernels(&k, graph));
}

OrtStatus *claim_nodes(plugin_instance *instance, region *memory, const linnet_graph *graph,
                       const unsigned char *offered, const linnet_info *model, const char *path,
                       plugin_claim *out) {
    claimer c = {
        instance,  memory,
        *graph,    region_copy(memory, graph->nodes, graph->node_count, sizeof(linnet_node *)),
        model,     path,
        .out = out};
    ORT_NEED((c.graph.nodes = c.nodes) &&
             (out->reasons = REGION_NEW(memory, const char *, graph->node_count)));
    for (size_t i = 0; i < graph->node_count; i++)
        ORT_TRY(offered[i] ? NULL : hide(&c, i, "it was not offered the node"));
    ORT_TRY(ask_until_stable(&c));
    ORT_TRY(instance->registry ? place_kernels(&c, graph) : NULL);
    for (size_t i = 0; i < out->shown->node_count; i++) {
        size_t origin = out->rewritten.origins[i].node;
        if (claim_group(out, i) == NO_GROUP && !out->reasons[origin])
            out->reasons[origin] = c.support.refusal;
    }
    ORT_NEED(instance->groups = REGION_NEW(&instance->memory, fused_group, c.support.group_count));
    for (; instance->group_count < c.support.group_count; instance->group_count++)
        instance->groups[instance->group_count].drops_constants =
            c.support.drops_constants[instance->group_count];
    return NULL;
}

void claim_free(plugin_claim *claim) {
    ort_ReleaseGraph(claim->shown);
    map_free(&claim->sizes);
    rewritten_graph_free(&claim->rewritten);
}
