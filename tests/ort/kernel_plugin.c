/* A plugin that registers kernels, for a made-up GPU. Its memory is behind handles that lie next to
 * each other, and its stream does no work until it is flushed. So a host that adds offsets, skips a
 * copy or does not wait gets wrong numbers. With trace=1 it prints each kernel and copy. Its other
 * options: layout=nhwc, and fail=create or run. */
#include <onnxruntime_c_api.h>
#include <stdio.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *status_ = (call);                                                               \
        if (status_)                                                                               \
            return status_;                                                                        \
    } while (0)

enum { MOST_BUFFERS = 256, MOST_JOBS = 256, MOST_NODES = 64 };
static const char NAME[] = "TestEp", NHWC[] = "com.ms.internal.nhwc";

static const OrtApi *api;
static const OrtEpApi *ep_api;
static OrtMemoryInfo *memory;
static OrtHardwareDevice *gpu;
static OrtKernelRegistry *registry;
static OrtCustomOpDomain *domain;
static OrtKeyValuePairs *config;

static bool says(const char *key, const char *value) {
    const char *given = config ? api->GetKeyValue(config, key) : NULL;
    return given && strcmp(given, value) == 0;
}

static void trace(const char *what, const char *how) {
    if (says("ep.testep.trace", "1"))
        printf("> %s%s\n", what, how);
}

/* ---- Memory. A handle is the address of a pointer to the elements. ---- */

static void *buffers[MOST_BUFFERS];

static void *allocate(OrtAllocator *self, size_t size) {
    (void)self;
    for (void **at = buffers; at < buffers + MOST_BUFFERS; at++)
        if (!*at)
            return (*at = malloc(size)) ? at : NULL;
    return NULL;
}

static void give_back(OrtAllocator *self, void *handle) {
    (void)self;
    free(*(void **)handle);
    *(void **)handle = NULL;
}

static const OrtMemoryInfo *memory_of(const OrtAllocator *self) {
    (void)self;
    return memory;
}

typedef struct {
    void *data;
    int64_t room[4];
    size_t rank, size;
    bool is_on_device;
} operand;

static OrtStatus *open_value(const OrtValue *value, operand *x) {
    OrtTensorTypeAndShapeInfo *shape;
    TRY(api->GetTensorTypeAndShape(value, &shape));
    TRY(api->GetDimensionsCount(shape, &x->rank));
    TRY(api->GetDimensions(shape, x->room, x->rank));
    api->ReleaseTensorTypeAndShapeInfo(shape);
    TRY(api->GetTensorSizeInBytes(value, &x->size));
    TRY(api->GetTensorMutableData((OrtValue *)value, &x->data));
    x->is_on_device = ep_api->MemoryDevice_GetDeviceType(ep_api->Value_GetMemoryDevice(value)) ==
                      OrtMemoryInfoDeviceType_GPU;
    x->data = x->is_on_device && x->size ? *(void **)x->data : x->data;
    return NULL;
}

/* ---- The stream ---- */

typedef struct job {
    void (*work)(const struct job *j);
    operand x, other, y;
    float packed;
} job;

typedef struct {
    OrtSyncStreamImpl base;
    job jobs[MOST_JOBS];
    size_t count;
} stream;

static OrtStatus *flush(OrtSyncStreamImpl *self) {
    stream *s = (stream *)self;
    for (size_t i = 0; i < s->count; i++)
        s->jobs[i].work(&s->jobs[i]);
    s->count = 0;
    return NULL;
}

static void release_stream(OrtSyncStreamImpl *self) {
    free(self);
}

static void *handle_of(OrtSyncStreamImpl *self) {
    return self;
}

static OrtStatus *create_stream(OrtEpFactory *self, const OrtMemoryDevice *device,
                                const OrtKeyValuePairs *options, OrtSyncStreamImpl **out) {
    (void)self, (void)device, (void)options;
    stream *s = calloc(1, sizeof *s);
    s->base = (OrtSyncStreamImpl){ORT_API_VERSION, release_stream, handle_of, .Flush = flush};
    *out = &s->base;
    return NULL;
}

static void copy_bytes(const job *j) {
    if (j->x.size)
        memcpy(j->y.data, j->x.data, j->x.size);
}

static bool can_copy(const OrtDataTransferImpl *self, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to) {
    (void)self, (void)from, (void)to;
    return true;
}

static OrtStatus *copy(OrtDataTransferImpl *self, const OrtValue **from, OrtValue **to,
                       OrtSyncStream **streams, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++) {
        job j = {copy_bytes};
        TRY(open_value(from[i], &j.x));
        TRY(open_value(to[i], &j.y));
        trace(j.x.is_on_device ? j.y.is_on_device ? "copy" : "download" : "upload", "");
        stream *s = streams && streams[i] ? api->SyncStream_GetHandle(streams[i]) : NULL;
        if (s)
            s->jobs[s->count++] = j;
        else
            copy_bytes(&j);
    }
    return NULL;
}

static void keep_transfer(OrtDataTransferImpl *self) {
    (void)self;
}

/* ---- Kernels. Add and Mul broadcast only one element. ---- */

#define FOR_EACH_ELEMENT(i, j) for (size_t i = 0; (i) < (j)->y.size / sizeof(float); (i)++)

static float at(const operand *x, size_t i) {
    return ((const float *)x->data)[x->size == sizeof(float) ? 0 : i];
}

static void add(const job *j) {
    FOR_EACH_ELEMENT(i, j)
    ((float *)j->y.data)[i] = at(&j->x, i) + at(&j->other, i);
}

static void multiply(const job *j) {
    FOR_EACH_ELEMENT(i, j)
    ((float *)j->y.data)[i] = at(&j->x, i) * (j->other.data ? at(&j->other, i) : j->packed);
}

static void rectify(const job *j) {
    FOR_EACH_ELEMENT(i, j)
    ((float *)j->y.data)[i] = at(&j->x, i) > 0 ? at(&j->x, i) : 0;
}

static void twice(const job *j) {
    FOR_EACH_ELEMENT(i, j)
    ((float *)j->y.data)[i] = 2 * at(&j->x, i);
}

static void pool(const job *j, bool is_last) {
    size_t channels = j->y.size / sizeof(float), area = j->x.size / j->y.size;
    FOR_EACH_ELEMENT(c, j) {
        float *y = (float *)j->y.data + c;
        for (size_t i = 0; i < area; i++) {
            float x = at(&j->x, is_last ? i * channels + c : c * area + i);
            *y = i && *y > x ? *y : x;
        }
    }
}

static void pool_planes(const job *j) {
    pool(j, false);
}

static void pool_pixels(const job *j) {
    pool(j, true);
}

/* Of the `packed` rows that the input is seen as. */
static void transpose(const job *j) {
    size_t rows = (size_t)j->packed, columns = j->x.size / sizeof(float) / rows;
    FOR_EACH_ELEMENT(i, j)
    ((float *)j->y.data)[i] = at(&j->x, i % rows * columns + i / rows);
}

typedef struct {
    const char *op_type, *domain;
    int first, last;
    void (*work)(const job *j);
} kernel_row;

static const kernel_row KERNELS[] = {{"Add", "", 14, 30, add},
                                     {"Mul", "", 14, 30, multiply},
                                     {"Relu", "", 14, 30, rectify},
                                     {"Reshape", "", 14, 30, copy_bytes},
                                     {"Transpose", "", 13, 30, transpose},
                                     {"GlobalMaxPool", "", 1, 30, pool_planes},
                                     {"GlobalMaxPool", NHWC, 1, 30, pool_pixels},
                                     {"Twice", "test", 1, 1, twice},
                                     {"Abs", "", 6, 12, rectify}, /* too old to be chosen */
                                     {"Shape", "", 13, 30},
                                     {"If", "", 13, 30}};

typedef struct {
    OrtKernelImpl base;
    const kernel_row *row;
    float packed;
    int64_t order[4];
} kernel;

static OrtStatus *choose_shape(const kernel *k, job *j) {
    operand *y = &j->y;
    *y = j->x;
    if (k->row->work == copy_bytes) {
        if (j->other.is_on_device)
            return api->CreateStatus(ORT_EP_FAIL, "the shape is not on the host");
        y->rank = j->other.size / sizeof(int64_t);
        memcpy(y->room, j->other.data, j->other.size);
    } else if (k->row->work == transpose) {
        for (size_t axis = 0; axis < 4; axis++)
            y->room[axis] = j->x.room[k->order[axis]];
        j->packed = (float)(j->x.room[1] * (k->order[1] == 2 ? 1 : j->x.room[2]));
    } else if (k->row->work == pool_planes || k->row->work == pool_pixels) {
        y->room[2] = y->room[k->row->work == pool_planes ? 3 : 1] = 1;
    }
    return NULL;
}

static OrtStatus *compute(OrtKernelImpl *self, OrtKernelContext *context) {
    const kernel *k = (kernel *)self;
    job j = {k->row->work, .packed = k->packed};
    const OrtValue *x, *other;
    OrtValue *y;
    void *queue;
    if (says("ep.testep.fail", "run") && j.work == add)
        return api->CreateStatus(ORT_EP_FAIL, "the device was lost");
    TRY(api->KernelContext_GetInput(context, 0, &x));
    TRY(api->KernelContext_GetInput(context, 1, &other));
    TRY(open_value(x, &j.x));
    TRY(other ? open_value(other, &j.other) : NULL);
    TRY(choose_shape(k, &j));
    TRY(api->KernelContext_GetOutput(context, 0, j.y.room, j.y.rank, &y));
    TRY(open_value(y, &j.y));
    TRY(api->KernelContext_GetGPUComputeStream(context, &queue));
    bool is_in_place = j.y.data == j.x.data;
    trace(k->row->op_type, *k->row->domain == 'c' ? " nhwc" : is_in_place ? " in place" : "");
    if (!is_in_place || j.work != copy_bytes)
        ((stream *)queue)->jobs[((stream *)queue)->count++] = j;
    return NULL;
}

static OrtStatus *prepack(OrtKernelImpl *self, const OrtValue *weight, int input,
                          OrtAllocator *allocator, OrtSharedPrePackedWeightCache *cache,
                          bool *is_packed) {
    (void)allocator, (void)cache;
    operand w;
    TRY(open_value(weight, &w));
    kernel *k = (kernel *)self;
    if ((*is_packed = k->row->work == multiply && input == 1 && w.size == sizeof(float))) {
        k->packed = at(&w, 0);
        trace("pack", "");
    }
    return NULL;
}

static void release_kernel(OrtKernelImpl *self) {
    free(self);
}

static OrtStatus *create_kernel(void *context, const OrtKernelInfo *info, OrtKernelImpl **out) {
    kernel k = {{ORT_API_VERSION, 0, compute, release_kernel, prepack}, context};
    if (!k.row->work || (says("ep.testep.fail", "create") && k.row->work == add))
        return api->CreateStatus(ORT_EP_FAIL, "the shader did not compile");
    if (k.row->work == transpose)
        TRY(api->KernelInfoGetAttributeArray_int64(info, "perm", k.order, &(size_t){4}));
    *out = memcpy(malloc(sizeof k), &k, sizeof k);
    return NULL;
}

static OrtStatus *add_kernel(const kernel_row *row) {
    OrtKernelDefBuilder *b;
    OrtKernelDef *def;
    const OrtDataType *real;
    const int first = 0;
    TRY(ep_api->GetTensorDataType(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &real));
    TRY(ep_api->CreateKernelDefBuilder(&b));
    TRY(ep_api->KernelDefBuilder_SetOperatorType(b, row->op_type));
    TRY(ep_api->KernelDefBuilder_SetDomain(b, row->domain));
    TRY(ep_api->KernelDefBuilder_SetSinceVersion(b, row->first, row->last));
    TRY(ep_api->KernelDefBuilder_SetExecutionProvider(b, NAME));
    TRY(ep_api->KernelDefBuilder_AddTypeConstraint(b, *row->op_type == 'I' ? "V" : "T", &real, 1));
    if (row->work == rectify)
        TRY(ep_api->KernelDefBuilder_AddInputOutputMutableAliases(b, &first, &first, 1));
    if (row->work == copy_bytes) {
        TRY(ep_api->KernelDefBuilder_AddInputOutputAliases(b, &first, &first, 1));
        TRY(ep_api->KernelDefBuilder_SetInputMemType(b, 1, OrtMemTypeCPUInput));
    }
    TRY(ep_api->KernelDefBuilder_Build(b, &def));
    TRY(ep_api->KernelRegistry_AddKernel(registry, def, create_kernel, (void *)row));
    ep_api->ReleaseKernelDef(def);
    ep_api->ReleaseKernelDefBuilder(b);
    return NULL;
}

/* ---- Its own operator, test.Twice ---- */

static const char *op_name(const OrtCustomOp *op) {
    (void)op;
    return "Twice";
}
static const char *op_provider(const OrtCustomOp *op) {
    (void)op;
    return NAME;
}
static ONNXTensorElementDataType op_type(const OrtCustomOp *op, size_t index) {
    (void)op, (void)index;
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}
static size_t op_count(const OrtCustomOp *op) {
    (void)op;
    return 1;
}
static void *op_create(const OrtCustomOp *op, const OrtApi *given, const OrtKernelInfo *info) {
    (void)op, (void)given, (void)info;
    abort();
}
static void op_compute(void *state, OrtKernelContext *context) {
    (void)state, (void)context;
    abort();
}

static OrtStatus *count_domains(OrtEpFactory *self, size_t *count) {
    (void)self;
    *count = 1;
    return NULL;
}

static OrtStatus *give_domains(OrtEpFactory *self, OrtCustomOpDomain **out, size_t count) {
    (void)self, (void)count;
    *out = domain;
    return NULL;
}

/* ---- The provider and its factory ---- */

static OrtStatus *claim(OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *support) {
    (void)self;
    const OrtNode *nodes[MOST_NODES];
    size_t count;
    TRY(api->Graph_GetNumNodes(graph, &count));
    TRY(api->Graph_GetNodes(graph, nodes, MOST_NODES));
    for (size_t i = 0; i < count; i++) {
        const OrtKernelDef *def;
        TRY(ep_api->EpGraphSupportInfo_LookUpKernel(support, nodes[i], &def));
        TRY(def ? ep_api->EpGraphSupportInfo_AddSingleNode(support, nodes[i]) : NULL);
    }
    return NULL;
}

static OrtStatus *prefer_layout(OrtEp *self, OrtEpDataLayout *out) {
    (void)self;
    *out = says("ep.testep.layout", "nhwc") ? OrtEpDataLayout_NHWC : OrtEpDataLayout_NCHW;
    return NULL;
}

static OrtStatus *give_registry(OrtEp *self, const OrtKernelRegistry **out) {
    (void)self;
    *out = registry;
    return NULL;
}

static OrtStatus *allow_concurrency(OrtEp *self, bool *out) {
    (void)self;
    *out = false;
    return NULL;
}

static OrtStatus *create_ep(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                            const OrtKeyValuePairs *const *metadata, size_t count,
                            const OrtSessionOptions *options, const OrtLogger *logger,
                            OrtEp **out) {
    (void)self, (void)hardware, (void)metadata, (void)count, (void)logger;
    static OrtEp ep = {ORT_API_VERSION, .GetCapability = claim,
                       .GetPreferredDataLayout = prefer_layout, .GetKernelRegistry = give_registry,
                       allow_concurrency};
    *out = &ep;
    api->ReleaseKeyValuePairs(config);
    return api->GetSessionOptionsConfigEntries(options, &config);
}

static void release_ep(OrtEpFactory *self, OrtEp *ep) {
    (void)self, (void)ep;
}

static OrtStatus *list_devices(OrtEpFactory *self, const OrtHardwareDevice *const *hardware,
                               size_t hardware_count, OrtEpDevice **devices, size_t room,
                               size_t *count) {
    (void)hardware, (void)hardware_count, (void)room;
    *count = 1;
    TRY(ep_api->CreateEpDevice(self, gpu, NULL, NULL, devices));
    return ep_api->EpDevice_AddAllocatorInfo(*devices, memory);
}

static const char *factory_name(const OrtEpFactory *self) {
    (void)self;
    return NAME;
}

static OrtStatus *create_allocator(OrtEpFactory *self, const OrtMemoryInfo *info,
                                   const OrtKeyValuePairs *options, OrtAllocator **out) {
    (void)self, (void)info, (void)options;
    static OrtAllocator allocator = {ORT_API_VERSION, allocate, give_back, memory_of};
    *out = &allocator;
    return NULL;
}

static void release_allocator(OrtEpFactory *self, OrtAllocator *allocator) {
    (void)self, (void)allocator;
}

static OrtStatus *create_transfer(OrtEpFactory *self, OrtDataTransferImpl **out) {
    (void)self;
    static OrtDataTransferImpl transfer = {ORT_API_VERSION, keep_transfer, can_copy, copy};
    *out = &transfer;
    return NULL;
}

static bool has_streams(const OrtEpFactory *self) {
    (void)self;
    return true;
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count) {
    (void)name, (void)logger, (void)room;
    static OrtEpFactory factory = {ORT_API_VERSION,
                                   factory_name,
                                   factory_name,
                                   list_devices,
                                   create_ep,
                                   release_ep,
                                   .CreateAllocator = create_allocator,
                                   release_allocator,
                                   create_transfer,
                                   has_streams,
                                   create_stream,
                                   .GetNumCustomOpDomains = count_domains,
                                   give_domains};
    static const OrtCustomOp op = {1,        op_create, op_name,  op_provider, op_type,
                                   op_count, op_type,   op_count, op_compute};
    api = base->GetApi(ORT_API_VERSION);
    ep_api = api->GetEpApi();
    *factories = &factory;
    *count = 1;
    /* The variable shows whether a plugin with a telemetry client would be quiet. */
    if (!getenv("ORT_DISABLE_TELEMETRY"))
        return api->CreateStatus(ORT_FAIL, "telemetry is on");
    if (registry)
        return NULL;
    TRY(ep_api->CreateKernelRegistry(&registry));
    for (size_t i = 0; i < sizeof KERNELS / sizeof *KERNELS; i++)
        TRY(add_kernel(&KERNELS[i]));
    TRY(api->CreateCustomOpDomain("test", &domain));
    TRY(api->CustomOpDomain_Add(domain, &op));
    TRY(ep_api->CreateHardwareDevice(OrtHardwareDeviceType_GPU, 0xbeef, 7, NAME, NULL, &gpu));
    return api->CreateMemoryInfo_V2("TestGpu", OrtMemoryInfoDeviceType_GPU, 0xbeef, 0,
                                    OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator, &memory);
}

/* Like WebGPU's, it clears what all its factories share. */
OrtStatus *ReleaseEpFactory(OrtEpFactory *self) {
    (void)self;
    for (size_t i = 0; i < MOST_BUFFERS; i++)
        if (buffers[i])
            abort();
    ep_api->ReleaseKernelRegistry(registry);
    ep_api->ReleaseHardwareDevice(gpu);
    api->ReleaseCustomOpDomain(domain);
    api->ReleaseMemoryInfo(memory);
    api->ReleaseKeyValuePairs(config);
    registry = NULL, gpu = NULL, domain = NULL, memory = NULL, config = NULL;
    return NULL;
}
