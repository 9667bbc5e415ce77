/* A program for ONNX Runtime's C++ wrapper, with a custom operator. */
#include <onnxruntime_cxx_api.h>

#include <cstdio>

struct ShiftKernel {
    float by;

    void Compute(OrtKernelContext *raw) const {
        Ort::KernelContext context(raw);
        auto x = context.GetInput(0);
        auto shape = x.GetTensorTypeAndShapeInfo();
        if (shape.GetElementCount() == 3)
            throw Ort::Exception("three is too few", ORT_INVALID_ARGUMENT);
        float *y = context.GetOutput(0, shape.GetShape()).GetTensorMutableData<float>();
        for (size_t i = 0; i < shape.GetElementCount(); i++)
            y[i] = x.GetTensorData<float>()[i] + by;
    }
};

struct Shift : Ort::CustomOpBase<Shift, ShiftKernel> {
    void *CreateKernel(const OrtApi &, const OrtKernelInfo *info) const {
        return new ShiftKernel{Ort::ConstKernelInfo(info).GetAttribute<float>("by")};
    }
    const char *GetName() const {
        return "Shift";
    }
    size_t GetInputTypeCount() const {
        return 1;
    }
    size_t GetOutputTypeCount() const {
        return 1;
    }
    ONNXTensorElementDataType GetInputType(size_t) const {
        return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    }
    ONNXTensorElementDataType GetOutputType(size_t) const {
        return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    }
};

static void run(Ort::Session &session, const char *input, int64_t rows, int64_t columns) {
    float numbers[] = {1, -2, 3, 4, 5, -6};
    const int64_t dims[] = {rows, columns};
    const char *output = "y";
    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    auto x = Ort::Value::CreateTensor<float>(memory, numbers, 6, dims, 2);
    try {
        auto y = session.Run(Ort::RunOptions(), &input, &x, 1, &output, 1);
        for (size_t i = 0; i < y[0].GetTensorTypeAndShapeInfo().GetElementCount(); i++)
            std::printf("%g ", y[0].GetTensorData<float>()[i]);
        std::printf("in %s\n", y[0].GetTensorMemoryInfo().GetAllocatorName().c_str());
    } catch (const Ort::Exception &e) {
        std::printf("code %d\n", rows == 1 ? e.GetOrtErrorCode() != ORT_OK : e.GetOrtErrorCode());
    }
}

int main() {
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
    Shift shift;
    Ort::CustomOpDomain domain("example");
    domain.Add(&shift);
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1)
        .SetGraphOptimizationLevel(ORT_ENABLE_ALL)
        .DisableMemPattern()
        .Add(domain);
    Ort::Session affine(env, ORT_TSTR("affine.onnx"), options),
        custom(env, ORT_TSTR("custom.onnx"), options.Clone());
    for (const auto &name : affine.GetInputNames())
        std::printf("input %s\n", name.c_str());
    for (int64_t size : affine.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape())
        std::printf("size %lld\n", static_cast<long long>(size));
    Ort::AllocatorWithDefaultOptions heap;
    std::printf("rate %s\n",
                affine.GetModelMetadata().LookupCustomMetadataMapAllocated("rate", heap).get());
    std::printf("last %s\n", Ort::GetAvailableProviders().back().c_str());
    run(affine, "x", 2, 3);
    run(affine, "z", 2, 3);
    run(affine, "x", 3, 2);
    run(custom, "x", 2, 3);
    run(custom, "x", 1, 3);
    run(custom, "x", 2, 3);
    try {
        Ort::Session missing(env, ORT_TSTR("missing.onnx"), options);
    } catch (const Ort::Exception &e) {
        std::printf("code %d\n", e.GetOrtErrorCode());
    }
}
