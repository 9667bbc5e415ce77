/* A library for ONNX Runtime with one custom operator. example.Shift adds its attribute `by` to a
 * vector, and logs that. It refuses an empty one, and throws if the first element is negative. */
#include <onnxruntime_c_api.h>

#include <stdexcept>

#define TRY(call)                                                                                  \
    if (OrtStatus *status = api->call)                                                             \
    return status

static const OrtApi *api;

static OrtStatus *create(const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *info,
                         void **kernel) {
    float by;
    TRY(KernelInfoGetAttribute_float(info, "by", &by));
    *kernel = new float(by);
    return nullptr;
}

static OrtStatus *compute(void *kernel, OrtKernelContext *context) {
    const OrtValue *input;
    const OrtLogger *logger;
    OrtValue *output;
    const float *x;
    float *y;
    size_t size;
    TRY(KernelContext_GetInput(context, 0, &input));
    TRY(GetTensorSizeInBytes(input, &size));
    TRY(GetTensorData(input, reinterpret_cast<const void **>(&x)));
    int64_t count = size / sizeof *x;
    if (!count)
        return api->CreateStatus(ORT_INVALID_ARGUMENT, "nothing to shift");
    if (*x < 0)
        throw std::runtime_error("it is negative");
    TRY(KernelContext_GetOutput(context, 0, &count, 1, &output));
    TRY(GetTensorMutableData(output, reinterpret_cast<void **>(&y)));
    for (int64_t i = 0; i < count; i++)
        y[i] = x[i] + *static_cast<float *>(kernel);
    TRY(KernelContext_GetLogger(context, &logger));
    return api->Logger_LogMessage(logger, ORT_LOGGING_LEVEL_INFO, "shifted", "here", 1, "compute");
}

static OrtCustomOp describe() {
    OrtCustomOp op = {17};
    op.GetName = [](const OrtCustomOp *) { return "Shift"; };
    op.GetExecutionProviderType = [](const OrtCustomOp *) -> const char * { return nullptr; };
    op.GetInputTypeCount = op.GetOutputTypeCount = [](const OrtCustomOp *) { return size_t{1}; };
    op.GetInputType = op.GetOutputType = [](const OrtCustomOp *, size_t) {
        return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    };
    op.GetInputCharacteristic = op.GetOutputCharacteristic = [](const OrtCustomOp *, size_t) {
        return INPUT_OUTPUT_REQUIRED;
    };
    op.GetInputMemoryType = [](const OrtCustomOp *, size_t) { return OrtMemTypeDefault; };
    op.GetStartVersion = [](const OrtCustomOp *) { return 1; };
    op.GetEndVersion = [](const OrtCustomOp *) { return -1; }; /* as Rust's ort says "none" */
    op.CreateKernelV2 = create;
    op.KernelComputeV2 = compute;
    op.KernelDestroy = [](void *kernel) { delete static_cast<float *>(kernel); };
    return op;
}

struct Domain {
    OrtCustomOpDomain *held = nullptr;
    ~Domain() {
        if (held)
            api->ReleaseCustomOpDomain(held);
    }
};

extern "C" OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    static const OrtCustomOp shift = describe();
    static Domain domain;
    api = base->GetApi(ORT_API_VERSION);
    if (!domain.held) {
        TRY(CreateCustomOpDomain("example", &domain.held));
        TRY(CustomOpDomain_Add(domain.held, &shift));
    }
    return api->AddCustomOpDomain(options, domain.held);
}
