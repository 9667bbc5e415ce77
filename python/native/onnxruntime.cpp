/* ONNX Runtime's conventions, through the code that Linnet's libonnxruntime also uses. */
#include "binding.h"

#include "base/ort_options.h"

namespace {

/* Linnet's provider options, the limit of the device's arena, and whether it grows exactly. */
py::object translate_cuda_options(const py::dict &given) {
    ort_cuda_options options = {};
    for (auto [name, value] : given) {
        std::string key = to_name(name);
        /* An unknown strategy is no error in Python: the arena then grows in the usual way. */
        if (!ort_cuda_read(&options, key.c_str(), to_name(value).c_str()) &&
            key != "arena_extend_strategy")
            fail(LINNET_INVALID_ARGUMENT, options.error);
    }
    /* Even 0 counts, since that is how PyTorch names the default stream. */
    options.has_stream = given.contains("user_compute_stream");
    ort_cuda_translation own;
    ort_cuda_translate(&options, &own);
    return py::make_tuple(to_dict(own.items, own.count), options.memory_limit,
                          options.grows_exactly);
}

} // namespace

void bind_onnxruntime(py::scope &module) {
    module.def("translate_cuda_options", translate_cuda_options);
}
