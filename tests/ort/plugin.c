/* A plugin for ONNX Runtime with a made-up NPU, and a virtual GPU. The NPU's memory holds each byte
 * inverted, so a host that skips a copy gets wrong numbers. Its options: layout=nhwc   wants the
 * channels last      picky=1   then declines the pooling after all fail=claim or compile or run
 * keep=1    has constants as inputs With -DFORGETS_PAIRS, it does not release its key-value pairs.
 */
#include "plugin_program.h"

#include <onnxruntime_c_api.h>
#include <stddef.h>

static const OrtApi *api;
static const OrtEpApi *ep_api;
static const char NAME[] = "TestEp";

#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *status_ = api->call;                                                            \
        if (status_)                                                                               \
            return status_;                                                                        \
    } while (0)

typedef struct {
    OrtEpFactory base;
    OrtHardwareDevice *hardware[2];
    OrtMemoryInfo *memory;
    OrtAllocator allocator;
} factory;

typedef struct {
    OrtEp base;
    OrtKeyValuePairs *config;
    int open_runs;
} ep;

typedef struct {
    OrtNodeComputeInfo base;
    const ep *owner;
    program code;
} compiled;

static bool says(const OrtEp *self, const char *key, const char *value) {
    const char *given = api->GetKeyValue(((const ep *)self)->config, key);
    return given && strcmp(given, value) == 0;
}

/* ---- Memory ---- */

static void invert(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = (char)~((const char *)from)[i];
}

static void *allocate(OrtAllocator *self, size_t size) {
    (void)self;
    return malloc(size);
}
static void give_back(OrtAllocator *self, void *data) {
    (void)self;
    free(data);
}

static const OrtMemoryInfo *memory_of(const OrtAllocator *self) {
    return ((const factory *)((const char *)self - offsetof(factory, allocator)))->memory;
}

static OrtStatus *create_allocator(OrtEpFactory *self, const OrtMemoryInfo *info,
                                   const OrtKeyValuePairs *options, OrtAllocator **out) {
    (void)info, (void)options;
    *out = &((factory *)self)->allocator;
    return NULL;
}

static void release_allocator(OrtEpFactory *self, OrtAllocator *allocator) {
    (void)self, (void)allocator;
}

static bool is_ours(const OrtMemoryDevice *d) {
    return ep_api->MemoryDevice_GetDeviceType(d) == OrtMemoryInfoDeviceType_GPU;
}

static bool can_copy(const OrtDataTransferImpl *self, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to) {
    (void)self;
    return is_ours(from) || is_ours(to);
}

static OrtStatus *copy(OrtDataTransferImpl *self, const OrtValue **from, OrtValue **to,
                       OrtSyncStream **streams, size_t count) {
    (void)self, (void)streams;
    for (size_t i = 0, size; i < count; i++) {
        const void *source;
        void *target;
        TRY(GetTensorData(from[i], &source));
        TRY(GetTensorMutableData(to[i], &target));
        TRY(GetTensorSizeInBytes(from[i], &size));
        invert(target, source, size);
        if (is_ours(ep_api->Value_GetMemoryDevice(from[i])) &&
            is_ours(ep_api->Value_GetMemoryDevice(to[i])))
            invert(target, target, size);
    }
    return NULL;
}

static void release_transfer(OrtDataTransferImpl *self) {
    free(self);
}

static OrtStatus *create_transfer(OrtEpFactory *self, OrtDataTransferImpl **out) {
    (void)self;
    *out = malloc(sizeof **out);
    **out = (OrtDataTransferImpl){ORT_API_VERSION, release_transfer, can_copy, copy};
    return NULL;
}

/* ---- Claiming ---- */

/* OPERATOR_COUNT for an EPContext node, and -1 for one that it does not take. */
static OrtStatus *operator_of(const OrtEp *self, const OrtNode *n, int *out) {
    static const char *const NAMES[] = {"Add",       "Mul",           "Relu",
                                        "Transpose", "GlobalMaxPool", "EPContext"};
    const char *name, *domain;
    TRY(Node_GetOperatorType(n, &name));
    TRY(Node_GetDomain(n, &domain));
    *out = OPERATOR_COUNT;
    while (*out >= 0 && strcmp(NAMES[*out], name) != 0)
        --*out;
    if (*out == POOL_LAST && (!says(self, "ep.testep.layout", "nhwc") ||
                              (*domain && says(self, "ep.testep.picky", "1"))))
        *out = -1;
    return NULL;
}

/* Each run of nodes that it takes is a group. */
static OrtStatus *claim(OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
    const OrtNode *nodes[MOST_VALUES];
    size_t count, first = 0;
    if (says(self, "ep.testep.fail", "claim"))
        return api->CreateStatus(ORT_EP_FAIL, "no backend");
    TRY(Graph_GetNumNodes(graph, &count));
    TRY(Graph_GetNodes(graph, nodes, MOST_VALUES));
    OrtNodeFusionOptions options = {ORT_API_VERSION, !says(self, "ep.testep.keep", "1")};
    for (size_t i = 0; i <= count; i++) {
        int op = -1;
        OrtStatus *status = i < count ? operator_of(self, nodes[i], &op) : NULL;
        if (!status && op < 0 && i > first)
            status = ep_api->EpGraphSupportInfo_AddNodesToFuse(support, nodes + first, i - first,
                                                               &options);
        if (status)
            return status;
        first = op < 0 ? i + 1 : first;
    }
    return NULL;
}

static OrtStatus *prefer_layout(OrtEp *self, OrtEpDataLayout *out) {
    *out = says(self, "ep.testep.layout", "nhwc") ? OrtEpDataLayout_NHWC : OrtEpDataLayout_NCHW;
    return NULL;
}

/* ---- Running ---- */

static OrtStatus *read_array(const OrtValue *value, array *out) {
    const int64_t *dims;
    const void *data;
    size_t rank;
    TRY(GetTensorElementTypeAndShapeDataReference(value, &(ONNXTensorElementDataType){0}, &dims,
                                                  &rank));
    TRY(GetTensorData(value, &data));
    for (size_t axis = 0; axis < 4; axis++)
        out->dims[axis] = axis < rank ? dims[axis] : 1;
    memcpy(out->items, data, (size_t)count_of(out) * sizeof(float));
    return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *self, void *state, OrtKernelContext *context) {
    const compiled *c = (compiled *)self;
    program p = *(const program *)state;
    if (c->owner->open_runs != 1 || says(&c->owner->base, "ep.testep.fail", "run"))
        return api->CreateStatus(ORT_ENGINE_ERROR, "the device is not ready");
    for (int i = 0; i < p.input_count; i++) {
        const OrtValue *x;
        TRY(KernelContext_GetInput(context, (size_t)i, &x));
        OrtStatus *status = read_array(x, &p.values[i]);
        if (status)
            return status;
        invert(p.values[i].items, p.values[i].items, sizeof p.values[i].items);
    }
    for (int i = 0; i < p.step_count; i++)
        run_step(&p.steps[i], p.values);
    for (int i = 0; i < p.output_count; i++) {
        const array *result = &p.values[p.outputs[i]];
        OrtValue *y;
        void *data;
        TRY(KernelContext_GetOutput(context, (size_t)i, result->dims, 4, &y));
        TRY(GetTensorMutableData(y, &data));
        invert(data, result->items, (size_t)count_of(result) * sizeof(float));
    }
    return NULL;
}

static OrtStatus *create_state(OrtNodeComputeInfo *self, OrtNodeComputeContext *context,
                               void **out) {
    (void)context;
    *out = memcpy(malloc(sizeof(program)), &((compiled *)self)->code, sizeof(program));
    return NULL;
}

static void release_state(OrtNodeComputeInfo *self, void *state) {
    (void)self;
    free(state);
}

static OrtStatus *on_start(OrtEp *self, const OrtRunOptions *options) {
    (void)options;
    ((ep *)self)->open_runs++;
    return NULL;
}

static OrtStatus *on_end(OrtEp *self, const OrtRunOptions *options, bool wait) {
    (void)options, (void)wait;
    ((ep *)self)->open_runs--;
    return NULL;
}

/* ---- Compiling ---- */

typedef struct {
    const char *inputs[MOST_VALUES], *outputs[MOST_VALUES];
    const OrtValueInfo *values[2 * MOST_VALUES];
    size_t input_count, output_count;
} node_ports;

static OrtStatus *read_ports(const OrtNode *n, node_ports *p) {
    TRY(Node_GetNumInputs(n, &p->input_count));
    TRY(Node_GetNumOutputs(n, &p->output_count));
    TRY(Node_GetInputs(n, p->values, p->input_count));
    TRY(Node_GetOutputs(n, p->values + p->input_count, p->output_count));
    for (size_t i = 0; i < p->input_count + p->output_count; i++)
        TRY(GetValueInfoName(p->values[i],
                             i < p->input_count ? &p->inputs[i] : &p->outputs[i - p->input_count]));
    return NULL;
}

static int place_of(program *p, const char **names, const char *name) {
    for (int i = 0; i < p->value_count; i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return i;
    names[p->value_count] = name;
    return p->value_count++;
}

static OrtStatus *add_step(const OrtEp *self, const OrtNode *n, program *p, const char **names) {
    step *s = &p->steps[p->step_count++];
    node_ports ports = {0};
    const OrtOpAttr *attribute;
    OrtStatus *status = operator_of(self, n, &s->op);
    if (status || (status = read_ports(n, &ports)))
        return status;
    if (s->op == OPERATOR_COUNT || s->op == TRANSPOSE) {
        bool is_saved = s->op == OPERATOR_COUNT;
        TRY(Node_GetAttributeByName(n, is_saved ? "ep_cache_context" : "perm", &attribute));
        TRY(ReadOpAttr(attribute, is_saved ? ORT_OP_ATTR_STRING : ORT_OP_ATTR_INTS,
                       is_saved ? (void *)p : s->perm, is_saved ? sizeof *p : sizeof s->perm,
                       &(size_t){0}));
        if (is_saved)
            return NULL;
    }
    for (size_t i = 0; !status && i < ports.input_count; i++) {
        const OrtValue *constant = NULL;
        bool is_constant;
        s->b = place_of(p, names, ports.inputs[i]);
        s->a = i ? s->a : s->b;
        TRY(ValueInfo_IsConstantInitializer(ports.values[i], &is_constant));
        if (is_constant && s->b >= p->input_count)
            TRY(ValueInfo_GetInitializerValue(ports.values[i], &constant));
        status = constant ? read_array(constant, &p->values[s->b]) : NULL;
    }
    s->result = ports.output_count ? place_of(p, names, ports.outputs[0]) : 0;
    return status;
}

static OrtStatus *save(const OrtNode *fused, const node_ports *ports, const program *p,
                       OrtNode **out) {
    const char *name;
    OrtOpAttr *attributes[3];
    TRY(Node_GetName(fused, &name));
    TRY(CreateOpAttr("ep_cache_context", p, sizeof *p, ORT_OP_ATTR_STRING, &attributes[0]));
    TRY(CreateOpAttr("source", NAME, sizeof NAME - 1, ORT_OP_ATTR_STRING, &attributes[1]));
    TRY(CreateOpAttr("embed_mode", &(int64_t){1}, 1, ORT_OP_ATTR_INT, &attributes[2]));
    return api->GetModelEditorApi()->CreateNode("EPContext", "com.microsoft", name, ports->inputs,
                                                ports->input_count, ports->outputs,
                                                ports->output_count, attributes, 3, out);
}

static OrtStatus *compile_one(const OrtEp *self, const OrtGraph *graph, const OrtNode *fused,
                              program *p, OrtNode **saved) {
    const char *names[MOST_VALUES] = {0};
    const OrtNode *nodes[MOST_VALUES];
    node_ports ports = {0};
    size_t count;
    TRY(Graph_GetNumNodes(graph, &count));
    TRY(Graph_GetNodes(graph, nodes, count));
    OrtStatus *status = read_ports(fused, &ports);
    for (size_t i = 0; !status && i < ports.input_count; i++)
        p->input_count = place_of(p, names, ports.inputs[i]) + 1;
    for (size_t i = 0; !status && i < count; i++)
        status = add_step(self, nodes[i], p, names);
    for (; !status && (size_t)p->output_count < ports.output_count; p->output_count++)
        p->outputs[p->output_count] = place_of(p, names, ports.outputs[p->output_count]);
    return !status && says(self, "ep.context_enable", "1") ? save(fused, &ports, p, saved) : status;
}

static OrtStatus *compile(OrtEp *self, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **saved) {
    OrtStatus *status = says(self, "ep.testep.fail", "compile")
                            ? api->CreateStatus(ORT_EP_FAIL, "the compiler is tired")
                            : NULL;
    for (size_t i = 0; !status && i < count; i++) {
        compiled *c = malloc(sizeof *c);
        *c = (compiled){{ORT_API_VERSION, create_state, compute, release_state}, (ep *)self};
        infos[i] = &c->base;
        status = compile_one(self, graphs[i], fused[i], &c->code, &saved[i]);
    }
    return status;
}

static void release_infos(OrtEp *self, OrtNodeComputeInfo **infos, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++)
        free(infos[i]);
}

/* ---- The factory ---- */

static const char *ep_name(const OrtEp *self) {
    (void)self;
    return NAME;
}
static const char *factory_name(const OrtEpFactory *self) {
    (void)self;
    return NAME;
}
static const char *version(const OrtEpFactory *self) {
    (void)self;
    return "1.2.3";
}
static uint32_t vendor_id(const OrtEpFactory *self) {
    (void)self;
    return 0xbeef;
}
static bool has_streams(const OrtEpFactory *self) {
    (void)self;
    return false;
}

static OrtStatus *create_ep(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                            const OrtKeyValuePairs *const *metadata, size_t count,
                            const OrtSessionOptions *options, const OrtLogger *logger,
                            OrtEp **out) {
    (void)self, (void)hardware, (void)metadata, (void)count, (void)logger;
    OrtKeyValuePairs *config;
    TRY(GetSessionOptionsConfigEntries(options, &config));
    ep *made = malloc(sizeof *made);
    *made = (ep){{ORT_API_VERSION, ep_name, claim, compile, release_infos, prefer_layout,
                  .OnRunStart = on_start, on_end},
                 config};
    *out = &made->base;
    return NULL;
}

static void release_ep(OrtEpFactory *self, OrtEp *gone) {
    (void)self;
    api->ReleaseKeyValuePairs(((ep *)gone)->config);
    free(gone);
}

static OrtStatus *list_devices(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                               size_t hardware_count, OrtEpDevice **devices, size_t room,
                               size_t *count) {
    factory *f = (factory *)self;
    OrtStatus *status = NULL;
    (void)hardware, (void)hardware_count, (void)room;
    for (*count = 0; !status && *count < 2; ++*count) {
        OrtKeyValuePairs *pairs;
        api->CreateKeyValuePairs(&pairs);
        api->AddKeyValuePair(pairs, "is_virtual", *count ? "1" : "0");
        status = ep_api->CreateHardwareDevice(*count ? OrtHardwareDeviceType_GPU
                                                     : OrtHardwareDeviceType_NPU,
                                              0xbeef, 7, NAME, pairs, &f->hardware[*count]);
        if (!status)
            status =
                ep_api->CreateEpDevice(self, f->hardware[*count], pairs, pairs, &devices[*count]);
#ifndef FORGETS_PAIRS
        api->ReleaseKeyValuePairs(pairs);
#endif
        if (!status)
            status = ep_api->EpDevice_AddAllocatorInfo(devices[*count], f->memory);
    }
    return status;
}

/* The test writes the answer that it wants. */
static OrtStatus *validate(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                           size_t count, const char *info, OrtCompiledModelCompatibility *out) {
    (void)self, (void)hardware, (void)count;
    *out = (OrtCompiledModelCompatibility)strtol(info, NULL, 10);
    return NULL;
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count) {
    (void)name, (void)logger, (void)room;
    api = base->GetApi(ORT_API_VERSION);
    ep_api = api->GetEpApi();
    factory *f = malloc(sizeof *f);
    *f = (factory){{ORT_API_VERSION, factory_name, factory_name, list_devices, create_ep,
                    release_ep, vendor_id, version, validate, .CreateAllocator = create_allocator,
                    release_allocator, create_transfer, has_streams},
                   .allocator = {ORT_API_VERSION, allocate, give_back, memory_of}};
    factories[0] = &f->base;
    *count = 1;
    return api->CreateMemoryInfo_V2("TestNpu", OrtMemoryInfoDeviceType_GPU, 0xbeef, 0,
                                    OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator, &f->memory);
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *self) {
    factory *f = (factory *)self;
    ep_api->ReleaseHardwareDevice(f->hardware[0]);
    ep_api->ReleaseHardwareDevice(f->hardware[1]);
    api->ReleaseMemoryInfo(f->memory);
    free(f);
    return NULL;
}
