/* LoRA adapters: reading, writing, and making them active. */
#include "binding.h"

#include <deque>

namespace {

void load_adapter(Adapter &adapter, py::handle path) {
    std::string name = to_name(path);
    linnet_adapter *made = nullptr;
    check(without_gil([&] { return linnet_adapter_load(name.c_str(), &made); }));
    adapter.loaded.reset(made, linnet_adapter_release);
}

/* The versions, and tensors that keep what was loaded alive. */
py::object describe_adapter(const Adapter &adapter) {
    if (!adapter.loaded)
        fail(LINNET_INVALID_ARGUMENT, "no adapter has been loaded");
    const linnet_adapter_info *info = linnet_adapter_get_info(adapter.loaded.get());
    py::object owner = py::to_object(Adapter{adapter.loaded});
    py::dict parameters;
    for (size_t i = 0; i < info->parameter_count; i++) {
        const linnet_tensor *t = info->parameters[i].tensor;
        linnet_tensor *view = nullptr;
        check(linnet_tensor_wrap(linnet_tensor_type(t), linnet_tensor_dims(t),
                                 linnet_tensor_rank(t), linnet_tensor_data(t), &view));
        parameters.set(to_str(info->parameters[i].name),
                       py::to_object(Tensor{owner, {view, linnet_tensor_release}}));
    }
    return py::make_tuple(info->adapter_version, info->model_version, parameters);
}

void save_adapter(py::handle path, int32_t adapter_version, int32_t model_version,
                  const py::dict &parameters) {
    std::string file = to_name(path);
    std::deque<std::string> names;
    std::vector<linnet_named_tensor> tensors;
    for (auto [name, tensor] : parameters)
        tensors.push_back(
            {names.emplace_back(to_name(name)).c_str(), py::cast<Tensor>(tensor).held.get()});
    linnet_adapter_info info = {sizeof info, adapter_version, model_version, tensors.data(),
                                tensors.size()};
    check(without_gil([&] { return linnet_adapter_save(&info, file.c_str()); }));
}

} // namespace

void bind_adapters(py::scope &module) {
    module.set("ADAPTER_FORMAT", LINNET_ADAPTER_FORMAT);
    module.def("save_adapter", save_adapter);
    module.def("has_adapters", [](const RunControl &control) { return !control.adapters.empty(); });
    py::class_<Adapter>(module, "linnet._core.Adapter")
        .def("load", load_adapter)
        .def("describe", describe_adapter)
        .def("activate", [](Adapter &self, RunControl &control) {
            control.adapters.emplace_back(py::holder_of(self));
        });
}
