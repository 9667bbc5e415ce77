/* A custom operator that throws each kind of thing, and then works. */
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <stdexcept>

struct Tagged {
    virtual ~Tagged() = default;
};

struct TwoBases : Tagged, std::runtime_error {
    TwoBases() : std::runtime_error("from two bases") {
    }
};

struct ThrowingKernel {
    int calls = 0;

    void Compute(OrtKernelContext *raw) {
        switch (calls++) {
        case 0:
            throw std::runtime_error("from one base");
        case 1:
            throw TwoBases();
        case 2:
            std::rethrow_exception(std::make_exception_ptr(std::logic_error("thrown again")));
        case 3:
            throw 7;
        default:
            Ort::KernelContext(raw).GetOutput(0, {1, 3});
        }
    }
};

struct Shift : Ort::CustomOpBase<Shift, ThrowingKernel> {
    void *CreateKernel(const OrtApi &, const OrtKernelInfo *) const {
        return new ThrowingKernel;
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

int main() {
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
    Shift shift;
    Ort::CustomOpDomain domain("example");
    domain.Add(&shift);
    Ort::SessionOptions options;
    options.Add(domain);
    Ort::Session session(env, ORT_TSTR("custom.onnx"), options);
    float numbers[3] = {};
    const int64_t dims[] = {1, 3};
    const char *input = "x", *output = "y";
    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    auto x = Ort::Value::CreateTensor<float>(memory, numbers, 3, dims, 2);
    for (int call = 0; call < 5; call++) {
        try {
            session.Run(Ort::RunOptions(), &input, &x, 1, &output, 1);
            std::printf("ran: %d uncaught\n", std::uncaught_exceptions());
        } catch (const Ort::Exception &e) {
            std::printf("code %d: %s\n", e.GetOrtErrorCode(), e.what());
        }
    }
}
