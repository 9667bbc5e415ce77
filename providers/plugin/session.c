/* A session's dealings with its plugins. */
#include "plugin/instance.h"

#include "base/lock.h"

#include <stdlib.h>
#include <string.h>

OrtStatus *plugins_create_session(OrtSession *session, const linnet_model *model,
                                  linnet_options *options) {
    /* The engine's own policies may pick a plugin too. */
    if (session->options->plugins)
        ORT_NEED(session->plugins = REGION_NEW(&session->memory, struct plugin_session, 1));
    options->provider_context = session;
    ORT_TRY(create_and_save(session, model, options));
    /* Its memory then has a name even after the plugin is unregistered. */
    for (const plugin_instance *i = session->plugins ? session->plugins->instances : NULL; i;
         i = i->next) {
        OrtAllocator *borrowed;
        ORT_TRY(i->device->transfer ? session_allocator(session, i->device->memories, &borrowed)
                                    : NULL);
    }
    return NULL;
}

void plugins_release_session(OrtSession *session) {
    for (plugin_instance *i = session->plugins ? session->plugins->instances : NULL, *next; i;
         i = next) {
        next = i->next;
        instance_release(i);
    }
}

/* Instances are only ever added at the front. */
static plugin_instance *instances_of(OrtSession *session) {
    lock_take(&session->lock);
    plugin_instance *first = session->plugins ? session->plugins->instances : NULL;
    lock_drop(&session->lock);
    return first;
}

OrtStatus *ort_SetEpDynamicOptions(OrtSession *session, const char *const *keys,
                                   const char *const *values, size_t count) {
    GIVEN(session && keys && values);
    for (size_t i = 0; i < max_size(count, 1); i++)
        if (!count || !keys[i] || !values[i] || !*keys[i] || !*values[i])
            return BAD_ARGUMENT("expected one or more options, with no empty key or value");
    for (const plugin_instance *i = instances_of(session); i; i = i->next)
        ORT_TRY(i->ep->SetDynamicOptions ? i->ep->SetDynamicOptions(i->ep, keys, values, count)
                                         : NULL);
    return NULL;
}

/* ---- Runs. A plugin hears of a run once, however many parts it has in it. ---- */

typedef struct {
    const OrtRunOptions *options;
    plugin_instance *begun[MOST_FACTORIES * MOST_DEVICES];
    size_t count;
} open_run;

static _Thread_local open_run *current;

OrtStatus *session_join_run(plugin_instance *instance) {
    for (size_t i = 0; i < current->count; i++)
        if (current->begun[i] == instance)
            return NULL;
    if (current->count == COUNT_OF(current->begun))
        return fail(ORT_FAIL, "a run may use at most %zu plugins", current->count);
    ORT_TRY(instance_begin_run(instance, current->options));
    current->begun[current->count++] = instance;
    return NULL;
}

OrtStatus *plugins_run(OrtSession *session, const OrtRunOptions *given,
                       const linnet_run_options *options, linnet_tensor *const *inputs,
                       size_t input_count, linnet_tensor **outputs, size_t output_count) {
    open_run run = {given}, *outer = current;
    current = &run;
    OrtStatus *status = from_engine(linnet_session_run_with(session->engine, options, inputs,
                                                            input_count, outputs, output_count));
    current = outer;
    while (run.count--)
        status = instance_end_run(run.begun[run.count], given, status);
    return status;
}

/* ---- Where each node runs ---- */

struct OrtEpAssignedSubgraph {
    const char *provider;
    const OrtEpAssignedNode **nodes; /* each is a linnet_node_placement */
    size_t count;
};

static const char *provider_of(OrtSession *session, const char *device) {
    for (const plugin_instance *i = session->plugins ? session->plugins->instances : NULL; i;
         i = i->next)
        if (strcmp(i->device->engine_name, device) == 0)
            return i->device->name;
    return own_provider_name(&session->memory, device);
}

static OrtStatus *list_parts(OrtSession *session, const linnet_placement *placed) {
    OrtEpAssignedSubgraph *parts =
        REGION_NEW(&session->memory, OrtEpAssignedSubgraph, placed->part_count);
    const OrtEpAssignedSubgraph **list =
        REGION_NEW(&session->memory, const OrtEpAssignedSubgraph *, placed->part_count);
    ORT_NEED(parts && list);
    for (size_t i = 0; i < placed->node_count; i++) {
        OrtEpAssignedSubgraph *part = &parts[placed->nodes[i]->part];
        list[part - parts] = part;
        ORT_NEED(
            (part->provider || (part->provider = provider_of(session, placed->nodes[i]->device))) &&
            region_grow(&session->memory, &part->nodes, part->count, sizeof(OrtEpAssignedNode *)));
        part->nodes[part->count++] = (const OrtEpAssignedNode *)placed->nodes[i];
    }
    session->parts = list;
    return NULL;
}

OrtStatus *ort_Session_GetEpGraphAssignmentInfo(const OrtSession *given,
                                                const OrtEpAssignedSubgraph *const **out,
                                                size_t *count) {
    GIVEN(given && out && count);
    OrtSession *session = (OrtSession *)given;
    const linnet_placement *placed = linnet_session_placement(session->engine);
    lock_take(&session->lock);
    OrtStatus *status = session->parts ? NULL : list_parts(session, placed);
    *out = session->parts;
    *count = status ? 0 : placed->part_count;
    lock_drop(&session->lock);
    return status;
}

OrtStatus *ort_EpAssignedSubgraph_GetEpName(const OrtEpAssignedSubgraph *part, const char **out) {
    GIVEN(part && out);
    *out = part->provider;
    return NULL;
}

OrtStatus *ort_EpAssignedSubgraph_GetNodes(const OrtEpAssignedSubgraph *part,
                                           const OrtEpAssignedNode *const **out, size_t *count) {
    GIVEN(part && out && count);
    *out = part->nodes;
    *count = part->count;
    return NULL;
}

#define NODE_TEXT(Name, field)                                                                     \
    OrtStatus *ort_EpAssignedNode_Get##Name(const OrtEpAssignedNode *n, const char **out) {        \
        GIVEN(n != NULL && out != NULL);                                                           \
        *out = ((const linnet_node_placement *)n)->field;                                          \
        return NULL;                                                                               \
    }

NODE_TEXT(Name, name)
NODE_TEXT(Domain, domain)
NODE_TEXT(OperatorType, op_type)
