/* ONNX Runtime's conventions, through the code that Linnet's libonnxruntime also uses. */
#include "binding.h"

#include "base/ort_options.h"
#include "base/trace.h"

#include <cmath>
#include <cstdio>

namespace {

/* Linnet's provider options, the limit of the device's arena, and whether it grows exactly. */
nb::tuple translate_cuda_options(const nb::dict &given) {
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
    return nb::make_tuple(to_dict(own.items, own.count), options.memory_limit,
                          options.grows_exactly);
}

/* `step` is a tuple with the fields of linnet.Step. */
void put_step(json *j, trace_track track, nb::handle step, double origin) {
    std::string name = to_name(step[0]), kernel = to_name(step[1]);
    auto dims = nb::cast<std::vector<int64_t>>(step[2]);
    linnet_step facts = {name.c_str(), kernel.c_str(), dims.size(), dims.data()};
    facts.device = "Linnet";
    trace_node(j, track, &facts, std::llround(1e9 * (nb::cast<double>(step[3]) - origin)),
               std::llround(1e9 * nb::cast<double>(step[4])));
}

[[noreturn]] void fail_on_file(nb::handle path) {
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.ptr());
    throw nb::python_error();
}

struct CloseFile {
    void operator()(FILE *file) const {
        std::fclose(file);
    }
};

/* The file must not exist. */
void write_profile(const nb::bytes &path, const nb::list &steps, double origin, int64_t process) {
    std::unique_ptr<FILE, CloseFile> file(std::fopen(to_name(path).c_str(), "wx"));
    if (!file)
        fail_on_file(path);
    json j = {file.get(), JSON_LINES};
    json_open(&j, nullptr, '[');
    for (nb::handle step : steps)
        put_step(&j, {process, 0}, step, origin);
    json_close(&j, ']');
    if (std::ferror(file.get()) || std::fclose(file.release()))
        fail_on_file(path);
}

} // namespace

void bind_onnxruntime(nb::module_ &module) {
    module.def("translate_cuda_options", translate_cuda_options);
    module.def("write_profile", write_profile);
}
