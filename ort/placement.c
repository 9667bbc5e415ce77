/* Tells callers which execution provider runs each node. */
#include "base/lock.h"
#include "ort/plugins.h"

#include <string.h>

struct OrtEpAssignedSubgraph {
    const char *provider;
    const OrtEpAssignedNode **nodes; /* each is a linnet_node_placement */
    size_t count;
};

static const char *provider_of(OrtSession *session, const char *device) {
    const OrtEpDevice *d;
    for (size_t i = 0; (d = plugin_session_device(session->plugins, i)); i++)
        if (strcmp(d->engine_name, device) == 0)
            return d->name;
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
    ORT_TRY(session_expect_ready(given));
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
