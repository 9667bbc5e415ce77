/* What the clients share. They print all that they are told, for the test to compare. */
#ifndef LINNET_TESTS_ORT_CLIENT_H
#define LINNET_TESTS_ORT_CLIENT_H

#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi *api;
static OrtEnv *env;
static OrtAllocator *heap;
static OrtMemoryInfo *cpu;

static inline void must(OrtStatus *status, const char *call) {
    if (!status)
        return;
    printf("%s failed: %s\n", call, api->GetErrorMessage(status));
    exit(1);
}

static inline void show_code(OrtStatus *status, const char *call) {
    printf("%s: code %d\n", call, status ? (int)api->GetErrorCode(status) : 0);
    if (status)
        api->ReleaseStatus(status);
}

#define MUST(call) must(api->call, #call)
#define CODE(call) show_code(api->call, #call)

static inline void begin(void) {
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    MUST(CreateEnv(ORT_LOGGING_LEVEL_FATAL, "client", &env));
    MUST(GetAllocatorWithDefaultOptions(&heap));
    MUST(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &cpu));
}

static inline void end(void) {
    api->ReleaseMemoryInfo(cpu);
    api->ReleaseEnv(env);
}

static inline OrtValue *floats(float *data, const int64_t *dims, size_t rank) {
    size_t size = sizeof(float);
    for (size_t axis = 0; axis < rank; axis++)
        size *= (size_t)dims[axis];
    OrtValue *value;
    MUST(CreateTensorWithDataAsOrtValue(cpu, data, size, dims, rank,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
    return value;
}

static inline void show_shape(const OrtTensorTypeAndShapeInfo *shape) {
    ONNXTensorElementDataType type;
    int64_t dims[8];
    const char *names[8];
    size_t rank;
    MUST(GetTensorElementType(shape, &type));
    MUST(GetDimensionsCount(shape, &rank));
    MUST(GetDimensions(shape, dims, rank));
    MUST(GetSymbolicDimensions(shape, names, rank));
    printf(" type %d [", (int)type);
    for (size_t axis = 0; axis < rank; axis++)
        printf(" %lld%s", (long long)dims[axis], names[axis]);
    printf(" ]");
}

static inline void show_tensor(const OrtValue *value) {
    OrtTensorTypeAndShapeInfo *shape;
    ONNXTensorElementDataType type;
    size_t count, length;
    const void *data;
    MUST(GetTensorTypeAndShape(value, &shape));
    MUST(GetTensorElementType(shape, &type));
    MUST(GetTensorShapeElementCount(shape, &count));
    show_shape(shape);
    api->ReleaseTensorTypeAndShapeInfo(shape);
    for (size_t i = 0; i < count; i++) {
        char text[64] = "";
        if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
            MUST(GetStringTensorElementLength(value, i, &length));
            MUST(GetStringTensorElement(value, length, i, text));
            printf(" '%s'", text);
            continue;
        }
        MUST(GetTensorData(value, &data));
        printf(" %g", type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
                          ? ((const float *)data)[i]
                          : (double)((const int64_t *)data)[i]);
    }
}

/* It releases the value. */
static inline void show_value(OrtValue *value) {
    ONNXType kind;
    size_t count = 0;
    MUST(GetValueType(value, &kind));
    printf("kind %d", (int)kind);
    if (kind == ONNX_TYPE_TENSOR)
        show_tensor(value);
    else
        MUST(GetValueCount(value, &count));
    printf("\n");
    for (size_t i = 0; i < count; i++) {
        OrtValue *item;
        MUST(GetValue(value, (int)i, heap, &item));
        show_value(item);
    }
    api->ReleaseValue(value);
}

static inline OrtSessionOptions *new_options(void) {
    OrtSessionOptions *options;
    MUST(CreateSessionOptions(&options));
    MUST(SetIntraOpNumThreads(options, 1));
    return options;
}

/* It releases the options. */
static inline OrtSession *open_model(const ORTCHAR_T *path, OrtSessionOptions *options) {
    OrtSession *session;
    MUST(CreateSession(env, path, options, &session));
    api->ReleaseSessionOptions(options);
    return session;
}

static const char *const X[] = {"x"}, *const Y[] = {"y"};

static inline OrtValue *run_x(OrtSession *session, const OrtValue *x) {
    OrtValue *y = NULL;
    MUST(Run(session, NULL, X, &x, 1, Y, 1, &y));
    return y;
}

#endif
