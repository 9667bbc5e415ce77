/* Prints how far a model's first output on the WebGPU plugin is from the CPU's:
 * webgpu_client PLUGIN MODEL. Free sizes are 1 for the batch, and else 16.
 * With a third word, the model is webgpu_runs.py's decoder, and it prints the tokens. */
#include "../ort/client.h"

#include <math.h>

enum { MOST_INPUTS = 4, LENGTH = 32, WORDS = 1024 };

static OrtValue *make_input(const OrtSession *session, size_t index) {
    OrtTypeInfo *info;
    const OrtTensorTypeAndShapeInfo *shape;
    ONNXTensorElementDataType type;
    int64_t dims[8], count = 1;
    size_t rank;
    MUST(SessionGetInputTypeInfo(session, index, &info));
    MUST(CastTypeInfoToTensorInfo(info, &shape));
    MUST(GetTensorElementType(shape, &type));
    MUST(GetDimensionsCount(shape, &rank));
    MUST(GetDimensions(shape, dims, rank));
    api->ReleaseTypeInfo(info);
    for (size_t axis = 0; axis < rank; axis++)
        count *= dims[axis] = dims[axis] > 0 ? dims[axis] : axis ? 16 : 1;
    OrtValue *value;
    void *data;
    MUST(CreateTensorAsOrtValue(heap, dims, rank, type, &value));
    MUST(GetTensorMutableData(value, &data));
    for (int64_t i = 0; i < count; i++)
        if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
            ((float *)data)[i] = sinf((float)i);
        else
            ((int64_t *)data)[i] = 1;
    return value;
}

static const float *run(const char *model, OrtSessionOptions *options, size_t *size) {
    OrtSession *session = open_model(model, options);
    char *names[MOST_INPUTS], *output;
    OrtValue *inputs[MOST_INPUTS], *y = NULL;
    size_t count;
    MUST(SessionGetInputCount(session, &count));
    for (size_t i = 0; i < count; i++) {
        MUST(SessionGetInputName(session, i, heap, &names[i]));
        inputs[i] = make_input(session, i);
    }
    MUST(SessionGetOutputName(session, 0, heap, &output));
    MUST(Run(session, NULL, (const char **)names, (const OrtValue **)inputs, count,
             (const char **)&output, 1, &y));
    api->ReleaseSession(session);
    const void *data;
    MUST(GetTensorData(y, &data));
    MUST(GetTensorSizeInBytes(y, size));
    return data;
}

static void bind_cache(OrtSession *session, OrtIoBinding *binding, const OrtEpDevice *device) {
    OrtAllocator *allocator;
    size_t count;
    MUST(GetSharedAllocator(env, api->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT),
                            &allocator));
    MUST(SessionGetOutputCount(session, &count));
    for (size_t i = 1; i < count; i++) {
        char *past, *present;
        OrtValue *cache;
        MUST(SessionGetInputName(session, i + 1, heap, &past));
        MUST(SessionGetOutputName(session, i, heap, &present));
        MUST(CreateTensorAsOrtValue(allocator, (int64_t[]){1, 2, LENGTH, 64}, 4,
                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &cache));
        MUST(BindInput(binding, past, cache));
        MUST(BindOutput(binding, present, cache));
        api->ReleaseValue(cache);
    }
}

static void bind_row(OrtIoBinding *binding, const char *name, int64_t *row, int64_t length) {
    OrtValue *value;
    MUST(CreateTensorWithDataAsOrtValue(cpu, row, (size_t)length * sizeof *row,
                                        (int64_t[]){1, length}, 2,
                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &value));
    MUST(BindInput(binding, name, value));
    api->ReleaseValue(value);
}

static void decode(OrtSession *session, const OrtEpDevice *device) {
    static float logits[LENGTH][WORDS];
    int64_t tokens[LENGTH] = {5, 300, 77, 12, 900}, mask[LENGTH];
    OrtIoBinding *binding;
    char *output;
    MUST(CreateIoBinding(session, &binding));
    MUST(SessionGetOutputName(session, 0, heap, &output));
    bind_cache(session, binding, device);
    for (size_t i = 0; i < LENGTH; i++)
        mask[i] = 1;
    for (int64_t begin = 0, end = 5; end < LENGTH; begin = end++) {
        OrtValue *y = floats(logits[begin], (int64_t[]){1, end - begin, WORDS}, 3);
        bind_row(binding, "ids", tokens + begin, end - begin);
        bind_row(binding, "mask", mask, end);
        MUST(BindOutput(binding, output, y));
        MUST(RunWithBinding(session, NULL, binding));
        api->ReleaseValue(y);
        int64_t best = 0;
        for (int64_t word = 0; word < WORDS; word++)
            best = logits[end - 1][word] > logits[end - 1][best] ? word : best;
        tokens[end] = (best + 37 * end) % WORDS;
    }
    for (size_t i = 0; i < LENGTH; i++)
        printf("%d\n", (int)tokens[i]);
    api->ReleaseIoBinding(binding);
    api->ReleaseSession(session);
}

static void compare(const char *model, OrtSessionOptions *options) {
    size_t size;
    const float *got = run(model, options, &size), *expected = run(model, new_options(), &size);
    float error = 0, largest = 0;
    for (size_t i = 0; i < size / sizeof(float); i++) {
        float distance = fabsf(got[i] - expected[i]);
        error = isnan(distance) ? INFINITY : fmaxf(error, distance);
        largest = fmaxf(largest, fabsf(expected[i]));
    }
    printf("%g\n", (double)(error / largest));
}

int main(int count, char **words) {
    if (count < 3)
        return 2;
    begin();
    MUST(RegisterExecutionProviderLibrary(env, "webgpu", words[1]));
    const OrtEpDevice *const *devices;
    size_t device_count;
    MUST(GetEpDevices(env, &devices, &device_count));
    OrtSessionOptions *options = new_options();
    MUST(SessionOptionsAppendExecutionProvider_V2(options, env, &devices[device_count - 1], 1, NULL,
                                                  NULL, 0));
    if (count > 3)
        decode(open_model(words[2], options), devices[device_count - 1]);
    else
        compare(words[2], options);
    end();
    return 0;
}
