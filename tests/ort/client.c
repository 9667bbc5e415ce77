/* A program for ONNX Runtime. It runs in a folder that holds the models of test_clients.py. */
#include "client.h"

#include <semaphore.h>

static float numbers[] = {1, -2, 3, 4, 5, -6};
static const int64_t TWO_BY_THREE[] = {2, 3};

static void show_text(char *text) {
    printf("'%s'\n", text ? text : "(none)");
    if (text)
        MUST(AllocatorFree(heap, text));
}

static void show_type(OrtTypeInfo *info) {
    ONNXType kind;
    const OrtTensorTypeAndShapeInfo *shape;
    const OrtSequenceTypeInfo *sequence;
    const OrtMapTypeInfo *map;
    OrtTypeInfo *inner = NULL;
    MUST(GetOnnxTypeFromTypeInfo(info, &kind));
    MUST(CastTypeInfoToTensorInfo(info, &shape));
    MUST(CastTypeInfoToSequenceTypeInfo(info, &sequence));
    MUST(CastTypeInfoToMapTypeInfo(info, &map));
    printf("kind %d", (int)kind);
    if (shape)
        show_shape(shape);
    if (sequence)
        MUST(GetSequenceElementType(sequence, &inner));
    if (map)
        MUST(GetMapValueType(map, &inner));
    printf("\n");
    if (inner)
        show_type(inner);
    api->ReleaseTypeInfo(info);
}

#define SHOW_PORTS(Kind)                                                                           \
    MUST(SessionGet##Kind##Count(session, &count));                                                \
    for (size_t i = 0; i < count; i++) {                                                           \
        MUST(SessionGet##Kind##Name(session, i, heap, &text));                                     \
        show_text(text);                                                                           \
        MUST(SessionGet##Kind##TypeInfo(session, i, &info));                                       \
        show_type(info);                                                                           \
    }                                                                                              \
    CODE(SessionGet##Kind##Name(session, count, heap, &text));

static void show_ports(OrtSession *session) {
    size_t count;
    char *text;
    OrtTypeInfo *info;
    SHOW_PORTS(Input)
    SHOW_PORTS(Output)
    SHOW_PORTS(OverridableInitializer)
}

static void show_metadata(OrtSession *session) {
    OrtModelMetadata *m;
    char *text, **keys;
    int64_t number;
    MUST(SessionGetModelMetadata(session, &m));
    MUST(ModelMetadataGetProducerName(m, heap, &text));
    show_text(text);
    MUST(ModelMetadataGetGraphName(m, heap, &text));
    show_text(text);
    MUST(ModelMetadataLookupCustomMetadataMap(m, heap, "rate", &text));
    show_text(text);
    MUST(ModelMetadataLookupCustomMetadataMap(m, heap, "absent", &text));
    show_text(text);
    MUST(ModelMetadataGetCustomMetadataMapKeys(m, heap, &keys, &number));
    for (int64_t i = 0; i < number; i++)
        show_text(keys[i]);
    MUST(AllocatorFree(heap, keys));
    MUST(ModelMetadataGetVersion(m, &number));
    printf("version %lld\n", (long long)number);
    api->ReleaseModelMetadata(m);
}

static void fail_to_load(void) {
    OrtSession *session;
    OrtSessionOptions *options = new_options();
    char room[8];
    CODE(CreateSession(env, ORT_TSTR("missing.onnx"), options, &session));
    CODE(CreateSessionFromArray(env, "garbage", 7, options, &session));
    CODE(CreateSession(env, ORT_TSTR("unknown.onnx"), options, &session));
    CODE(CreateSession(env, ORT_TSTR("custom.onnx"), options, &session));
    CODE(GetSessionConfigEntry(options, "absent", room, &(size_t){sizeof room}));
    CODE(AddSessionConfigEntry(options, "key", "longer than the room"));
    CODE(GetSessionConfigEntry(options, "key", room, &(size_t){sizeof room}));
    CODE(SetSessionGraphOptimizationLevel(options, (GraphOptimizationLevel)7));
    CODE(SessionOptionsAppendExecutionProvider(options, "Nowhere", NULL, NULL, 0));
    CODE(RegisterCustomOpsLibrary_V2(options, ORT_TSTR("missing.so")));
    CODE(RegisterExecutionProviderLibrary(env, "missing", ORT_TSTR("/missing.so")));
    CODE(UnregisterExecutionProviderLibrary(env, "missing"));
    CODE(AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    CODE(CreateSession(env, ORT_TSTR("affine.onnx"), options, &session));
    api->ReleaseSessionOptions(options);
}

static void fail_to_run(OrtSession *session, const OrtValue *x) {
    OrtValue *y = NULL, *odd = floats(numbers, (int64_t[]){3, 2}, 2), *whole,
             *flat = floats(numbers, (int64_t[]){6}, 1);
    OrtRunOptions *options;
    MUST(
        CreateTensorAsOrtValue(heap, TWO_BY_THREE, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &whole));
    CODE(Run(session, NULL, Y, &x, 1, Y, 1, &y));
    CODE(Run(session, NULL, X, &x, 1, (const char *[]){"z"}, 1, &y));
    CODE(Run(session, NULL, X, (const OrtValue **)&odd, 1, Y, 1, &y));
    CODE(Run(session, NULL, X, (const OrtValue **)&flat, 1, Y, 1, &y));
    CODE(Run(session, NULL, X, (const OrtValue **)&whole, 1, Y, 1, &y));
    CODE(Run(session, NULL, X, &x, 1, Y, 0, &y));
    CODE(CreateTensorWithDataAsOrtValue(cpu, numbers, 4, TWO_BY_THREE, 2,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &y));
    CODE(CreateTensorAsOrtValue(heap, (int64_t[]){-1}, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &y));
    MUST(CreateRunOptions(&options));
    MUST(RunOptionsSetTerminate(options));
    CODE(Run(session, options, X, &x, 1, Y, 1, &y));
    MUST(RunOptionsUnsetTerminate(options));
    MUST(AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "gpu:0"));
    CODE(Run(session, options, X, &x, 1, Y, 1, &y));
    MUST(AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "cpu:0"));
    CODE(Run(session, options, X, &x, 1, Y, 1, &y));
    show_value(y);
    api->ReleaseRunOptions(options);
    api->ReleaseValue(odd);
    api->ReleaseValue(flat);
    api->ReleaseValue(whole);
}

static void run_bound(OrtSession *session, const OrtValue *x) {
    OrtIoBinding *binding;
    OrtValue **values, *y = floats((float[6]){0}, TWO_BY_THREE, 2);
    size_t count;
    MUST(CreateIoBinding(session, &binding));
    MUST(BindInput(binding, "x", x));
    MUST(BindOutput(binding, "y", y));
    MUST(RunWithBinding(session, NULL, binding));
    show_value(y);
    api->ClearBoundOutputs(binding);
    MUST(BindOutputToDevice(binding, "y", cpu));
    MUST(RunWithBinding(session, NULL, binding));
    MUST(GetBoundOutputValues(binding, heap, &values, &count));
    api->ReleaseIoBinding(binding);
    for (size_t i = 0; i < count; i++)
        show_value(values[i]);
    MUST(AllocatorFree(heap, values));
}

static void on_done(void *done, OrtValue **outputs, size_t count, OrtStatus *status) {
    printf("%zu ", count);
    show_code(status, "callback");
    show_value(outputs[0]);
    sem_post(done);
}

static void run_in_background(const OrtValue *x) {
    OrtSessionOptions *options = new_options();
    MUST(SetIntraOpNumThreads(options, 2));
    OrtSession *session = open_model(ORT_TSTR("affine.onnx"), options);
    OrtValue *y = NULL;
    sem_t done;
    sem_init(&done, 0, 0);
    MUST(RunAsync(session, NULL, X, &x, 1, Y, 1, &y, on_done, &done));
    sem_wait(&done);
    api->ReleaseSession(session);
}

static void run_containers(const OrtValue *x) {
    OrtSession *session = open_model(ORT_TSTR("containers.onnx"), new_options());
    OrtValue *words, *outputs[4] = {0};
    show_ports(session);
    MUST(CreateTensorAsOrtValue(heap, (int64_t[]){2}, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING,
                                &words));
    MUST(FillStringTensor(words, (const char *[]){"caf\xc3\xa9", ""}, 2));
    MUST(Run(session, NULL, (const char *[]){"words", "x"}, (const OrtValue *[]){words, x}, 2,
             (const char *[]){"maps", "pieces", "twice", "shape"}, 4, outputs));
    api->ReleaseSession(session);
    api->ReleaseValue(words);
    for (size_t i = 0; i < 4; i++)
        show_value(outputs[i]);
}

static void run_with_other_weights(const OrtValue *x) {
    OrtValue *bias = floats((float[]){100, 200, 300}, (int64_t[]){3}, 1), *y = NULL;
    OrtSessionOptions *options = new_options();
    MUST(AddInitializer(options, "scale", bias));
    MUST(AddFreeDimensionOverrideByName(options, "batch", 2));
    OrtSession *session = open_model(ORT_TSTR("affine.onnx"), options);
    show_ports(session);
    MUST(Run(session, NULL, (const char *[]){"bias", "x"}, (const OrtValue *[]){bias, x}, 2, Y, 1,
             &y));
    show_value(y);
    api->ReleaseSession(session);
    options = new_options();
    MUST(AddExternalInitializers(options, (const char *[]){"scale"}, (const OrtValue **)&bias, 1));
    session = open_model(ORT_TSTR("external.onnx"), options);
    show_value(run_x(session, x));
    api->ReleaseSession(session);
    api->ReleaseValue(bias);
}

/* The numbers are changed once the session is made. It releases the options. */
static void try_replacing(OrtSessionOptions *options, float *numbers, const OrtValue *x) {
    OrtSession *session = NULL;
    CODE(CreateSession(env, ORT_TSTR("external.onnx"), options, &session));
    api->ReleaseSessionOptions(options);
    numbers[0] += 1;
    if (!session)
        return;
    show_value(run_x(session, x));
    api->ReleaseSession(session);
}

static void replace_external_weights(const OrtValue *x) {
    const char *const names[] = {"scale", "misspelt", "x", "scale"};
    const ORTCHAR_T *const files[] = {ORT_TSTR("scale"), ORT_TSTR("misspelt")};
    float numbers[] = {10, 20, 30};
    for (size_t i = 0; i < 4; i++) {
        OrtValue *value = floats(numbers, (int64_t[]){3, 1}, i == 3 ? 2 : 1);
        OrtSessionOptions *options = new_options();
        MUST(AddExternalInitializers(options, names + i, (const OrtValue **)&value, 1));
        try_replacing(options, numbers, x);
        api->ReleaseValue(value);
    }
    for (size_t i = 0; i < 2; i++) {
        OrtSessionOptions *options = new_options();
        MUST(AddExternalInitializersFromFilesInMemory(
            options, files + i, (char *[]){(char *)numbers}, (size_t[]){sizeof numbers}, 1));
        try_replacing(options, numbers, x);
    }
}

static void share_an_arena(const OrtValue *x) {
    OrtArenaCfg *arena;
    OrtAllocator *allocator;
    OrtKeyValuePairs *stats;
    OrtMemoryInfo *info;
    void *block;
    CODE(CreateArenaCfgV2((const char *[]){"nonsense"}, (size_t[]){1}, 1, &arena));
    CODE(CreateMemoryInfo("Nowhere", OrtDeviceAllocator, 0, OrtMemTypeDefault, &info));
    MUST(CreateArenaCfgV2((const char *[]){"max_mem"}, (size_t[]){1 << 24}, 1, &arena));
    CODE(CreateAndRegisterAllocator(env, cpu, arena));
    api->ReleaseArenaCfg(arena);
    OrtSessionOptions *options = new_options();
    MUST(AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    OrtSession *session = open_model(ORT_TSTR("affine.onnx"), options);
    show_value(run_x(session, x));
    MUST(CreateAllocator(session, cpu, &allocator));
    MUST(AllocatorAlloc(allocator, 4096, &block));
    MUST(AllocatorGetStats(allocator, &stats));
    printf("limit %s, in use %d\n", api->GetKeyValue(stats, "Limit"),
           strtol(api->GetKeyValue(stats, "InUse"), NULL, 10) >= 4096);
    api->ReleaseKeyValuePairs(stats);
    MUST(AllocatorFree(allocator, block));
    api->ReleaseAllocator(allocator);
    api->ReleaseSession(session);
    CODE(UnregisterAllocator(env, cpu));
    CODE(UnregisterAllocator(env, cpu));
}

static void profile_and_save(const OrtValue *x) {
    OrtSessionOptions *options = new_options();
    char *path;
    MUST(EnableProfiling(options, ORT_TSTR("profile")));
    MUST(SetOptimizedModelFilePath(options, ORT_TSTR("optimized.onnx")));
    OrtSession *session = open_model(ORT_TSTR("external.onnx"), options);
    show_value(run_x(session, x));
    MUST(SessionEndProfiling(session, heap, &path));
    printf("renamed %d\n", rename(path, "profile.json"));
    MUST(AllocatorFree(heap, path));
    api->ReleaseSession(session);
    session = open_model(ORT_TSTR("optimized.onnx"), new_options());
    show_value(run_x(session, x));
    api->ReleaseSession(session);
}

int main(void) {
    begin();
    OrtValue *x = floats(numbers, TWO_BY_THREE, 2);
    OrtSession *session = open_model(ORT_TSTR("affine.onnx"), new_options());
    show_ports(session);
    show_metadata(session);
    show_value(run_x(session, x));
    fail_to_run(session, x);
    run_bound(session, x);
    api->ReleaseSession(session);
    fail_to_load();
    run_in_background(x);
    run_containers(x);
    run_with_other_weights(x);
    replace_external_weights(x);
    share_an_arena(x);
    profile_and_save(x);
    api->ReleaseValue(x);
    end();
    return 0;
}
