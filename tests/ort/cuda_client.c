/* Uses the CUDA provider through ONNX Runtime's ABI, beside a stream of the program's own. It runs
 * on the stand-in driver: see tests/cuda/test_neighbours.py. */
#include "client.h"

#include <assert.h>

int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuStreamCreate(void **stream, unsigned flags);
int cuMemAlloc_v2(float **address, size_t size);
int cuMemFree_v2(void *address);
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, void *stream);
long standin_count(const char *name);

static float numbers[] = {1, 2};
static const int64_t DIMS[] = {1, 2};

static OrtSession *open_on_gpu(const char *enables_graphs) {
    OrtSessionOptions *options = new_options();
    MUST(SessionOptionsAppendExecutionProvider(
        options, "CUDA", (const char *[]){"enable_cuda_graph"}, &enables_graphs, 1));
    return open_model("model.onnx", options);
}

static OrtValue *being_written(void) {
    void *context, *stream;
    float *address;
    OrtMemoryInfo *memory;
    OrtValue *value;
    assert(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent_v2(context));
    assert(!cuStreamCreate(&stream, 1) && !cuMemAlloc_v2(&address, sizeof numbers));
    assert(!cuMemcpyHtoDAsync_v2(address, numbers, sizeof numbers, stream));
    MUST(CreateMemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, &memory));
    MUST(CreateTensorWithDataAsOrtValue(memory, address, sizeof numbers, DIMS, 2,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
    api->ReleaseMemoryInfo(memory);
    return value;
}

static void run_bound(bool on_device) {
    float result[2];
    OrtSession *session = open_on_gpu("0");
    OrtValue *x = on_device ? being_written() : floats(numbers, DIMS, 2),
             *y = floats(result, DIMS, 2);
    OrtIoBinding *binding;
    MUST(CreateIoBinding(session, &binding));
    MUST(BindInput(binding, "x", x));
    MUST(BindOutput(binding, "y", y));
    MUST(SynchronizeBoundInputs(binding));
    if (!on_device)
        numbers[0] = 9;
    MUST(RunWithBinding(session, NULL, binding));
    MUST(SynchronizeBoundOutputs(binding));
    api->ReleaseIoBinding(binding);
    api->ReleaseValue(x);
    api->ReleaseSession(session);
    show_value(y);
}

static void count_captures(const char *enables_graphs) {
    OrtSession *session = open_on_gpu(enables_graphs);
    OrtValue *x = floats(numbers, DIMS, 2);
    for (int i = 0; i < 2; i++)
        api->ReleaseValue(run_x(session, x));
    printf("%ld captures\n", standin_count("cuStreamBeginCapture_v2"));
    api->ReleaseValue(x);
    api->ReleaseSession(session);
}

static int blocks_taken, blocks_held;

static void *own_alloc(size_t size) {
    void *context;
    float *address;
    assert(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent_v2(context));
    assert(!cuMemAlloc_v2(&address, size) && !cuCtxPopCurrent_v2(&context));
    blocks_taken++, blocks_held++;
    return address;
}

static void own_free(void *address) {
    void *context;
    assert(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent_v2(context));
    assert(!cuMemFree_v2(address) && !cuCtxPopCurrent_v2(&context));
    blocks_held--;
}

/* It releases the options, and gives the code of making and running a session. */
static int try_options(OrtCUDAProviderOptionsV2 *cuda) {
    OrtSessionOptions *options = new_options();
    OrtSession *session = NULL;
    OrtValue *x = floats(numbers, DIMS, 2), *y = NULL;
    MUST(SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda));
    api->ReleaseCUDAProviderOptions(cuda);
    OrtStatus *status = api->CreateSession(env, "model.onnx", options, &session);
    if (!status)
        status = api->Run(session, NULL, X, (const OrtValue **)&x, 1, Y, 1, &y);
    int code = status ? (int)api->GetErrorCode(status) : 0;
    api->ReleaseStatus(status);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
    return code;
}

static int try_arena(size_t limit) {
    OrtCUDAProviderOptionsV2 *cuda;
    OrtArenaCfg *arena;
    MUST(CreateCUDAProviderOptions(&cuda));
    MUST(CreateArenaCfg(limit, -1, -1, -1, &arena));
    MUST(UpdateCUDAProviderOptionsWithValue(cuda, "default_memory_arena_cfg", arena));
    int code = try_options(cuda);
    api->ReleaseArenaCfg(arena);
    return code;
}

/* The options that Triton's backend gives. */
static void configure_memory(void) {
    OrtCUDAProviderOptionsV2 *cuda;
    char allocates[24], frees[24];
    snprintf(allocates, sizeof allocates, "%zu", (size_t)own_alloc);
    snprintf(frees, sizeof frees, "%zu", (size_t)own_free);
    MUST(CreateCUDAProviderOptions(&cuda));
    MUST(UpdateCUDAProviderOptionsWithValue(cuda, "default_memory_arena_cfg", NULL));
    MUST(UpdateCUDAProviderOptions(
        cuda, (const char *[]){"gpu_external_alloc", "gpu_external_free", "enable_cudnn"},
        (const char *[]){allocates, frees, "1"}, 3));
    int external = try_options(cuda), roomy = try_arena(1 << 26), tight = try_arena(1);
    printf("external %d, used %d, held %d, roomy %d, tight fails %d\n", external, blocks_taken > 0,
           blocks_held, roomy, tight != 0);
}

int main(int count, char **words) {
    assert(count == 2);
    begin();
    if (strcmp(words[1], "synchronized") == 0 || strcmp(words[1], "reused") == 0)
        run_bound(strcmp(words[1], "synchronized") == 0);
    else if (strcmp(words[1], "memory") == 0)
        configure_memory();
    else
        count_captures(words[1]);
    end();
}
