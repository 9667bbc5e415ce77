// A custom operator that calls built-in ones through CreateOp and InvokeOp.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <thread>
#include <vector>

namespace {

const OrtApi &api = Ort::GetApi();
constexpr auto FLOAT = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
using Values = std::vector<OrtValue *>;

void show_code(const char *what, OrtStatus *status) {
    printf("%s: code %d\n", what, status ? int(api.GetErrorCode(status)) : 0);
    api.ReleaseStatus(status);
}

template <class T> struct Tensor {
    std::vector<T> data;
    Ort::Value value;
    Tensor(std::vector<T> elements, std::vector<int64_t> dims)
        : data(std::move(elements)),
          value(Ort::Value::CreateTensor<T>(
              Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), data.data(),
              data.size(), dims.data(), dims.size())) {
    }
    operator OrtValue *() const {
        return value;
    }
    void show(const char *what) const {
        printf("%s:", what);
        for (T x : data)
            printf(" %.4g", double(x));
        printf("\n");
    }
};

struct Op {
    OrtOp *op = nullptr;
    Op(const OrtKernelInfo *info, const char *domain, const char *name, int version, int inputs,
       int outputs, std::vector<const OrtOpAttr *> attributes = {}) {
        const char *constraints[] = {"T", "I"}; // the second is TopK's
        ONNXTensorElementDataType types[] = {FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64};
        show_code(name,
                  api.CreateOp(info, name, domain, version, constraints, types, outputs,
                               attributes.data(), int(attributes.size()), inputs, outputs, &op));
    }
    Op(const Op &) = delete;
    ~Op() {
        api.ReleaseOp(op);
    }
    OrtStatus *operator()(const OrtKernelContext *context, Values inputs, Values outputs) const {
        return api.InvokeOp(context, op, inputs.data(), int(inputs.size()), outputs.data(),
                            int(outputs.size()));
    }
};

Ort::OpAttr integer(const char *name, int64_t x) {
    return Ort::OpAttr(name, &x, 1, ORT_OP_ATTR_INT);
}

// These are made during a run, from a copy of the kernel's info.
void tour(const OrtKernelInfo *info, const OrtKernelContext *context) {
    Tensor<float> x({3, -1, 2, 5}, {4}), two({0, 0}, {2}), four({0, 0, 0, 0}, {4});
    Tensor<int64_t> k({2}, {1}), places({0, 0}, {2});
    Op top(info, "", "TopK", 11, 2, 2,
           {integer("axis", -1), integer("largest", 0), integer("sorted", 1)});
    show_code("run", top(context, {x, k}, {two, places}));
    two.show("least");
    places.show("at");
    show_code("too few inputs", top(context, {x}, {two, places}));
    show_code("too few outputs", top(context, {x, k}, {two}));

    Op clip(info, "", "Clip", 13, 3, 1);
    Tensor<float> limit({2.5}, {});
    show_code("no least", clip(context, {x, nullptr, limit}, {four}));
    four.show("clipped");
    show_code("no most", clip(context, {x, limit, nullptr}, {four}));
    four.show("clipped");

    int64_t pads[] = {1, 0};
    Op conv(info, "", "Conv", 11, 2, 1,
            {Ort::OpAttr("pads", pads, 2, ORT_OP_ATTR_INTS), integer("group", 1),
             Ort::OpAttr("auto_pad", "NOTSET", 6, ORT_OP_ATTR_STRING)});
    Tensor<float> line({1, 2, 3, 4}, {1, 1, 4}), taps({1, 10}, {1, 1, 2}),
        result({0, 0, 0, 0}, {1, 1, 4});
    for (float tap : {10.0f, 100.0f}) {
        taps.data[1] = tap;
        show_code("run", conv(context, {line, taps}, {result}));
        result.show("convolved");
    }

    Op gelu(info, "com.microsoft", "Gelu", 1, 1, 1);
    show_code("run", gelu(context, {x}, {four}));
    four.show("gelu");

    Op nonsense(info, "", "Nonsense", 14, 1, 1), early(info, "", "Gelu", 13, 1, 1),
        elsewhere(info, "nowhere", "Add", 14, 2, 1);
}

struct Kernel {
    Ort::KernelInfo info;
    Op add;
    bool has_toured = false;
    explicit Kernel(const OrtKernelInfo *given)
        : info(Ort::ConstKernelInfo(given).Copy()), add(info, "", "Add", 14, 2, 1) {
    }

    // y = 3x, with the second sum in place.
    void Compute(OrtKernelContext *raw) {
        if (!has_toured)
            tour(info, raw), has_toured = true;
        Ort::KernelContext context(raw);
        Ort::ConstValue input = context.GetInput(0);
        OrtValue *x = const_cast<OrtValue *>(static_cast<const OrtValue *>(input)),
                 *y = context.GetOutput(0, input.GetTensorTypeAndShapeInfo().GetShape());
        Ort::ThrowOnError(add(raw, {x, x}, {y}));
        Ort::ThrowOnError(add(raw, {y, x}, {y}));
    }
};

struct Triple : Ort::CustomOpBase<Triple, Kernel> {
    void *CreateKernel(const OrtApi &, const OrtKernelInfo *info) const {
        return new Kernel(info);
    }
    const char *GetName() const {
        return "Triple";
    }
    size_t GetInputTypeCount() const {
        return 1;
    }
    size_t GetOutputTypeCount() const {
        return 1;
    }
    ONNXTensorElementDataType GetInputType(size_t) const {
        return FLOAT;
    }
    ONNXTensorElementDataType GetOutputType(size_t) const {
        return FLOAT;
    }
};

float sum_of_run(Ort::Session &session, int64_t rows) {
    Tensor<float> x(std::vector<float>(size_t(rows) * 3, 0.5f), {rows, 3});
    const char *input = "x", *output = "y";
    Ort::Value y = std::move(session.Run({}, &input, &x.value, 1, &output, 1)[0]);
    float sum = 0;
    for (int64_t i = 0; i < rows * 3; i++)
        sum += y.GetTensorData<float>()[i];
    return sum;
}

} // namespace

int main() {
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
    Triple triple;
    Ort::CustomOpDomain domain("example");
    domain.Add(&triple);
    Ort::SessionOptions options;
    options.Add(domain).SetIntraOpNumThreads(2);
    Ort::Session session(env, "custom.onnx", options);
    printf("sum %g\n", sum_of_run(session, 2));
    float sums[2];
    std::thread other([&] { sums[0] = sum_of_run(session, 40000); });
    sums[1] = sum_of_run(session, 7);
    other.join();
    printf("sums %g %g\n", sums[0], sums[1]);
}
