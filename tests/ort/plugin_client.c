/* Uses a plugin: plugin_client PLUGIN MODEL [KEY VALUE]...
 * The keys are policy, delegate, rounds, early (unregister before running), compile (to a path),
 * entry (to turn on), copy (the input lies on the device) and stream (to copy it on one). Without a
 * policy or a delegate, the plugin's first device is appended with all the pairs as its options. */
#include "client.h"

#include <dlfcn.h>

static char **words;

static const char *word(const char *key) {
    for (char **at = words; *at; at += 2)
        if (strcmp(*at, key) == 0)
            return at[1];
    return NULL;
}

static const OrtEpDevice *list_devices(void) {
    const OrtEpDevice *const *devices, *first = NULL;
    size_t count;
    MUST(GetEpDevices(env, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(api->EpDevice_EpName(devices[i]), "TestEp") != 0)
            continue;
        const OrtKeyValuePairs *metadata = api->EpDevice_EpMetadata(devices[i]);
        printf("device of type %d, version %s, virtual %s\n",
               (int)api->HardwareDevice_Type(api->EpDevice_Device(devices[i])),
               api->GetKeyValue(metadata, "version"), api->GetKeyValue(metadata, "is_virtual"));
        first = first ? first : devices[i];
    }
    return first;
}

static OrtStatus *pick_first(const OrtEpDevice **devices, size_t count,
                             const OrtKeyValuePairs *model, const OrtKeyValuePairs *runtime,
                             const OrtEpDevice **picked, size_t room, size_t *picked_count,
                             void *context) {
    (void)runtime, (void)room, (void)context;
    printf("%s: %s first, %s last\n", api->GetKeyValue(model, "graph_name"),
           api->EpDevice_EpName(devices[0]), api->EpDevice_EpName(devices[count - 1]));
    picked[0] = devices[0];
    *picked_count = (size_t)strtol(word("delegate"), NULL, 10);
    return NULL;
}

static OrtSessionOptions *choose(const OrtEpDevice *device) {
    OrtSessionOptions *options = new_options();
    const char *keys[8], *values[8];
    size_t count = 0;
    for (char **at = words; *at; at += 2, count++) {
        keys[count] = at[0];
        values[count] = at[1];
    }
    MUST(AddSessionConfigEntry(options, "session.record_ep_graph_assignment_info", "1"));
    if (word("entry"))
        MUST(AddSessionConfigEntry(options, word("entry"), "1"));
    if (word("policy"))
        MUST(SessionOptionsSetEpSelectionPolicy(
            options, (OrtExecutionProviderDevicePolicy)strtol(word("policy"), NULL, 10)));
    else if (word("delegate"))
        MUST(SessionOptionsSetEpSelectionPolicyDelegate(options, pick_first, NULL));
    else
        MUST(SessionOptionsAppendExecutionProvider_V2(options, env, &device, 1, keys, values,
                                                      count));
    return options;
}

static void count_parts(const OrtSession *session) {
    const OrtEpAssignedSubgraph *const *parts;
    size_t count, theirs = 0;
    MUST(Session_GetEpGraphAssignmentInfo(session, &parts, &count));
    for (size_t i = 0; i < count; i++) {
        const char *name;
        MUST(EpAssignedSubgraph_GetEpName(parts[i], &name));
        theirs += strcmp(name, "TestEp") == 0;
    }
    printf("%zu parts on the plugin, %s on the CPU\n", theirs, theirs < count ? "some" : "none");
}

static void compile_to(const char *model, const char *path, const OrtSessionOptions *options) {
    const OrtCompileApi *compiler = api->GetCompileApi();
    OrtModelCompilationOptions *c;
    must(compiler->CreateModelCompilationOptionsFromSessionOptions(env, options, &c), "options");
    must(compiler->ModelCompilationOptions_SetInputModelPath(c, model), "input");
    must(compiler->ModelCompilationOptions_SetOutputModelPath(c, path), "output");
    must(compiler->ModelCompilationOptions_SetEpContextEmbedMode(c, true), "embed");
    show_code(compiler->CompileModel(env, c), "compile");
    must(compiler->ModelCompilationOptions_SetFlags(c,
                                                    OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS),
         "flags");
    show_code(compiler->CompileModel(env, c), "compile again");
    compiler->ReleaseModelCompilationOptions(c);
}

static const int64_t DIMS[] = {1, 3, 2, 2};

static OrtValue *to_device(const OrtEpDevice *device, OrtValue *x) {
    OrtAllocator *allocator;
    OrtValue *there;
    CODE(CreateSharedAllocator(env, device, OrtDeviceMemoryType_DEFAULT, OrtArenaAllocator, NULL,
                               &allocator));
    MUST(CreateSharedAllocator(env, device, OrtDeviceMemoryType_DEFAULT, OrtDeviceAllocator, NULL,
                               &allocator));
    MUST(CreateTensorAsOrtValue(allocator, DIMS, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &there));
    OrtSyncStream *stream = NULL;
    if (word("stream"))
        CODE(CreateSyncStreamForEpDevice(device, NULL, &stream));
    MUST(CopyTensors(env, (const OrtValue **)&x, &there, stream, 1));
    if (stream) {
        printf("handle %d\n", api->SyncStream_GetHandle(stream) != NULL);
        api->ReleaseSyncStream(stream);
    }
    api->ReleaseValue(x);
    return there;
}

static void show_memory(const char *what, const OrtMemoryInfo *memory) {
    OrtMemoryInfoDeviceType type;
    api->MemoryInfoGetDeviceType(memory, &type);
    printf("%s %s\n", what, type == OrtMemoryInfoDeviceType_CPU ? "on the host" : "on the device");
}

/* Leaves the result where the session computes it, and gives a copy on the host. */
static OrtValue *run_bound(OrtSession *session, const OrtValue *x) {
    const OrtMemoryInfo *memory;
    OrtIoBinding *binding;
    OrtValue **results, *y;
    MUST(SessionGetMemoryInfoForOutputs(session, &memory, 1));
    show_memory("computed", memory);
    MUST(CreateIoBinding(session, &binding));
    MUST(BindInput(binding, "x", x));
    MUST(BindOutputToDevice(binding, "y", memory));
    MUST(RunWithBinding(session, NULL, binding));
    MUST(GetBoundOutputValues(binding, heap, &results, &(size_t){0}));
    api->ReleaseIoBinding(binding);
    MUST(GetTensorMemoryInfo(results[0], &memory));
    show_memory("left", memory);
    MUST(CreateTensorAsOrtValue(heap, DIMS, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &y));
    MUST(CopyTensors(env, (const OrtValue **)results, &y, NULL, 1));
    api->ReleaseValue(results[0]);
    MUST(AllocatorFree(heap, results));
    return y;
}

static void run(OrtSession *session, const OrtEpDevice *device) {
    float numbers[] = {1, -2, 3, 4, -5, -6, -7, -8, 12, 11, 10, -9};
    OrtValue *x = floats(numbers, DIMS, 4), *y = NULL;
    x = word("copy") ? to_device(device, x) : x;
    if (word("bind"))
        y = run_bound(session, x);
    else
        CODE(Run(session, NULL, X, (const OrtValue **)&x, 1, Y, 1, &y));
    if (y)
        show_value(y);
    api->ReleaseValue(x);
}

static void show_loaded(const char *plugin) {
    void *library = dlopen(plugin, RTLD_NOW | RTLD_NOLOAD);
    printf("loaded %d\n", library != NULL);
    if (library)
        dlclose(library);
}

static void one_round(const char *plugin, const char *model) {
    OrtSession *session = NULL;
    MUST(RegisterExecutionProviderLibrary(env, "test", plugin));
    CODE(RegisterExecutionProviderLibrary(env, "test", plugin));
    const OrtEpDevice *device = list_devices();
    OrtSessionOptions *options = choose(device);
    if (word("compile"))
        compile_to(model, word("compile"), options);
    CODE(CreateSession(env, word("compile") ? word("compile") : model, options, &session));
    api->ReleaseSessionOptions(options);
    if (word("early")) {
        MUST(UnregisterExecutionProviderLibrary(env, "test"));
        show_loaded(plugin);
    }
    if (session) {
        count_parts(session);
        run(session, device);
        api->ReleaseSession(session);
    }
    if (!word("early"))
        MUST(UnregisterExecutionProviderLibrary(env, "test"));
    show_loaded(plugin);
}

int main(int count, char **given) {
    if (count < 3 || count % 2 == 0)
        return 2;
    words = given + 3;
    begin();
    for (long rounds = word("rounds") ? strtol(word("rounds"), NULL, 10) : 1; rounds > 0; rounds--)
        one_round(given[1], given[2]);
    end();
    return 0;
}
