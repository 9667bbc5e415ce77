#include "libraries/descriptors.h"

enum { MOST_WORKSPACE = 256 << 20, MOST_CANDIDATES = 256 };

static linnet_status *dnn_status(const dnn_calls *dnn, cudnnStatus_t result, const char *name) {
    if (result == CUDNN_STATUS_SUCCESS)
        return NULL;
    bool lacks_memory = result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                        result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return status_new(lacks_memory ? LINNET_OUT_OF_MEMORY : LINNET_DEVICE_ERROR, "%s failed: %s",
                      name, dnn->cudnnGetErrorString(result));
}

#define DNN(name, ...) dnn_status(dnn, dnn->name(__VA_ARGS__), #name)

linnet_status *start_dnn(executable *e) {
    const dnn_calls *dnn = &e->libraries->dnn;
    cudnnHandle_t handle;
    if (e->dnn)
        return NULL;
    TRY(open_dnn(e->libraries));
    TRY(DNN(cudnnCreate, &handle));
    e->dnn = handle;
    return DNN(cudnnSetStream, handle, e->stream);
}

/* Gives null, and leaves nothing to destroy, on failure. With no attributes, it is left empty for
 * cuDNN to fill. */
static cudnnStatus_t make(const dnn_calls *dnn, cudnnBackendDescriptorType_t type,
                          const dnn_attribute *attributes, size_t count, descriptor *out) {
    descriptor d = NULL;
    cudnnStatus_t result = dnn->cudnnBackendCreateDescriptor(type, &d);
    bool exists = !result;
    for (const dnn_attribute *a = attributes; !result && count && a < attributes + count; a++)
        result = dnn->cudnnBackendSetAttribute(d, a->name, a->type, a->count, a->items);
    if (!result && count)
        result = dnn->cudnnBackendFinalize(d);
    if (result && exists)
        dnn->cudnnBackendDestroyDescriptor(d);
    *out = result ? NULL : d;
    return result;
}

descriptor add_descriptor(dnn_plan *p, cudnnBackendDescriptorType_t type,
                          const dnn_attribute *attributes, size_t count) {
    descriptor d = NULL;
    if (!p->failure)
        p->failure = make(p->dnn, type, attributes, count, &d);
    if (d)
        p->kept[p->kept_count++] = d;
    return d;
}

static void destroy_plan(const executable *e, library_plan *common) {
    dnn_plan *p = (dnn_plan *)common;
    while (p->kept_count)
        e->libraries->dnn.cudnnBackendDestroyDescriptor(p->kept[--p->kept_count]);
}

dnn_plan *begin_dnn_plan(const executable *e, library_plan *common) {
    dnn_plan *p = (dnn_plan *)common;
    common->destroy = destroy_plan;
    p->dnn = &e->libraries->dnn;
    return p;
}

/* As bits. Every bit is set if they cannot be read. */
static unsigned notes_of(const dnn_calls *dnn, descriptor engine, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t kinds) {
    int notes[32];
    int64_t count = 0;
    unsigned bits = 0;
    if (dnn->cudnnBackendGetAttribute(engine, name, type, kinds, &count, notes))
        return ~0u;
    for (int64_t i = 0; i < count && i < kinds; i++)
        bits |= (unsigned)notes[i] < 32 ? 1u << notes[i] : 0;
    return bits;
}

static bool meets_wishes(const dnn_calls *dnn, descriptor config, engine_wishes wishes) {
    descriptor engine;
    int64_t count = 0;
    if (make(dnn, CUDNN_BACKEND_ENGINE_DESCRIPTOR, NULL, 0, &engine))
        return false;
    bool meets = !dnn->cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                                CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine);
    if (meets) {
        unsigned numerical = notes_of(dnn, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                      CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
        unsigned behaviour = notes_of(dnn, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                      CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
        meets = (numerical & (wishes.required | wishes.refused)) == wishes.required &&
                (wishes.may_compile || !(behaviour >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1));
    }
    dnn->cudnnBackendDestroyDescriptor(engine);
    return meets;
}

/* The heuristic may offer engines that turn out not to take the problem. */
static bool try_config(const executable *e, dnn_plan *p, descriptor config) {
    const dnn_attribute parts[] = {PART(EXECUTION_PLAN_ENGINE_CONFIG, config),
                                   ONE(EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, e->dnn)};
    descriptor ready;
    int64_t workspace = 0, count = 0;
    if (make(p->dnn, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, parts, COUNT_OF(parts), &ready))
        return false;
    if (p->dnn->cudnnBackendGetAttribute(ready, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                         CUDNN_TYPE_INT64, 1, &count, &workspace) ||
        workspace > MOST_WORKSPACE) {
        p->dnn->cudnnBackendDestroyDescriptor(ready);
        return false;
    }
    p->kept[p->kept_count++] = config;
    p->kept[p->kept_count++] = p->ready = ready;
    p->common.is_usable = true;
    p->common.workspace = (size_t)workspace;
    return true;
}

static void ask_heuristic(const executable *e, dnn_plan *p, descriptor operations,
                          cudnnBackendHeurMode_t mode, engine_wishes wishes) {
    const dnn_calls *dnn = p->dnn;
    descriptor heuristic = DESCRIBE(p, ENGINEHEUR, PART(ENGINEHEUR_OPERATION_GRAPH, operations),
                                    ONE(ENGINEHEUR_MODE, HEUR_MODE, cudnnBackendHeurMode_t, mode));
    descriptor configs[MOST_CANDIDATES];
    int64_t offered = 0, made = 0;
    p->failure = CUDNN_STATUS_SUCCESS;
    if (!heuristic ||
        dnn->cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &offered, NULL))
        return;
    while (made < min_int(offered, MOST_CANDIDATES) &&
           !make(dnn, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, NULL, 0, &configs[made]))
        made++;
    if (!made ||
        dnn->cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, made, &offered, configs))
        offered = 0;
    for (int64_t i = 0; i < made; i++)
        if (p->ready || i >= offered || !meets_wishes(dnn, configs[i], wishes) ||
            !try_config(e, p, configs[i]))
            dnn->cudnnBackendDestroyDescriptor(configs[i]);
}

/* cuDNN refuses what it cannot do with several codes, at any stage. The caller has another way. */
linnet_status *finish_dnn_plan(const executable *e, dnn_plan *p, engine_wishes wishes) {
    descriptor operations = DESCRIBE(p, OPERATIONGRAPH,
                                     {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                      p->operation_count, p->operations},
                                     ONE(OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, e->dnn));
    cudnnStatus_t category = CUDNN_STATUS_CATEGORY(p->failure);
    if (p->failure)
        return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM
                   ? NULL
                   : dnn_status(p->dnn, p->failure, "describing a graph to cuDNN");
    ask_heuristic(e, p, operations, CUDNN_HEUR_MODE_A, wishes);
    if (!p->ready && wishes.may_fall_back)
        ask_heuristic(e, p, operations, CUDNN_HEUR_MODE_FALLBACK, wishes);
    return NULL;
}

linnet_status *run_dnn(const call *c, const library_plan *common, void *const *tensors,
                       void *workspace) {
    const dnn_plan *p = (const dnn_plan *)common;
    const dnn_calls *dnn = p->dnn;
    void *addresses[DNN_TENSORS];
    int64_t numbers[DNN_TENSORS], count = 0;
    for (int64_t i = 0; i < DNN_TENSORS; i++) {
        addresses[count] = tensors[i];
        numbers[count] = i + 1;
        count += tensors[i] != NULL;
    }
    const dnn_attribute parts[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, addresses},
        NUMBERS(VARIANT_PACK_UNIQUE_IDS, count, numbers),
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace}};
    descriptor pack;
    TRY(DNN(cudnnSetStream, c->e->dnn, c->e->launching_on));
    TRY(dnn_status(dnn,
                   make(dnn, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, parts, COUNT_OF(parts), &pack),
                   "giving cuDNN its tensors"));
    linnet_status *status = DNN(cudnnBackendExecute, c->e->dnn, p->ready, pack);
    dnn->cudnnBackendDestroyDescriptor(pack);
    return status;
}
