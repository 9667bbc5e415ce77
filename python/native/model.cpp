/* Loading a model, and what its file declares. */
#include "binding.h"

#include <deque>

namespace {

/* `source` is a path as a string, or the model as bytes. No weight is copied. */
void load_model(Model &model, py::handle source, py::handle data_folder, const py::dict &files,
                const py::dict &constants, size_t memory_limit, int copy_files, int threads,
                const py::dict &required, RunControl &control, double time_limit,
                const py::dict &denoted, bool strict_shapes) {
    py::object borrowed =
        py::make_tuple(source, files.values(), constants.values(), required.values());
    std::deque<std::string> names;
    auto keep = [&](py::handle name) { return names.emplace_back(to_name(name)).c_str(); };
    std::vector<linnet_named_bytes> named_files;
    std::vector<linnet_named_tensor> named_tensors;
    for (auto [name, file] : files) {
        auto bytes = py::bytes(file);
        named_files.push_back({keep(name), bytes.c_str(), bytes.size()});
    }
    for (const py::dict &some : {constants, required})
        for (auto [name, tensor] : some)
            named_tensors.push_back({keep(name), py::cast<Tensor>(tensor).held.get()});
    std::vector<linnet_fixed_dim> denoted_dims;
    for (auto [name, size] : denoted)
        denoted_dims.push_back({keep(name), py::cast<int64_t>(size)});

    linnet_load_options options = {sizeof options};
    if (PyBytes_Check(source.ptr())) {
        options.bytes = py::bytes(source).c_str();
        options.byte_count = py::bytes(source).size();
    } else {
        options.path = keep(py::adopt(PyUnicode_EncodeFSDefault(source.ptr())));
    }
    options.use = LINNET_BORROW_BYTES;
    options.data_folder = data_folder.is_none() ? nullptr : keep(data_folder);
    options.external_files = named_files.data();
    options.external_file_count = named_files.size();
    options.constants = named_tensors.data();
    options.constant_count = named_tensors.size();
    options.required_constant_count = required.size();
    options.only_external_files = !named_files.empty();
    options.memory_limit = memory_limit;
    options.copy_files = copy_files;
    options.threads = threads;
    options.denoted_dims = denoted_dims.data();
    options.denoted_dim_count = denoted_dims.size();
    options.strict_shapes = strict_shapes;
    linnet_model *made = nullptr;
    options.time_limit = time_limit;
    auto load = [&](const linnet_stop *flag) {
        options.stop = flag;
        return linnet_model_load_with(&options, &made);
    };
    while (!call_stoppably(&control, load))
        continue;
    model.held.raw = made;
    model.borrowed = std::move(borrowed);
}

py::list describe_ports(const linnet_port *const *ports, size_t count) {
    py::list result;
    for (size_t i = 0; i < count; i++) {
        const linnet_port *port = ports[i];
        py::list shape;
        for (int axis = 0; axis < port->rank; axis++) {
            if (port->dims[axis] >= 0)
                shape.append(port->dims[axis]);
            else
                shape.append(*port->dim_names[axis] ? to_str(port->dim_names[axis]) : py::none());
        }
        result.append(py::make_tuple(to_str(port->name), static_cast<int>(port->type), shape));
    }
    return result;
}

py::dict describe_model(const Model &model) {
    const linnet_info *info = linnet_model_info(model.held.raw);
    py::dict facts, operators;
    for (size_t i = 0; i < info->operator_count; i++)
        operators.set(to_str(info->operators[i].name), info->operators[i].count);
    facts.set("inputs", describe_ports(info->inputs, info->input_count));
    facts.set("outputs", describe_ports(info->outputs, info->output_count));
    facts.set("overridables", describe_ports(info->overridables, info->overridable_count));
    facts.set("producer_name", to_str(info->producer));
    facts.set("producer_version", to_str(info->producer_version));
    facts.set("graph_name", to_str(info->graph_name));
    facts.set("graph_description", to_str(info->graph_description));
    facts.set("domain", to_str(info->domain));
    facts.set("description", to_str(info->description));
    facts.set("version", info->model_version);
    facts.set("custom_metadata_map", to_dict(info->properties, info->property_count));
    facts.set("ir_version", info->ir_version);
    facts.set("opset", info->opset);
    facts.set("operators", operators);
    facts.set("weight_bytes", info->weight_bytes);
    return facts;
}

py::dict list_files(const Model &model) {
    const linnet_info *info = linnet_model_info(model.held.raw);
    py::dict files;
    for (size_t i = 0; i < info->file_count; i++)
        files.set(py::adopt(PyUnicode_DecodeFSDefault(info->files[i].key)),
                  to_str(info->files[i].value));
    return files;
}

py::list list_unknown_operators(const Model &model) {
    const linnet_info *info = linnet_model_info(model.held.raw);
    py::list operators;
    for (size_t i = 0; i < info->unknown_operator_count; i++)
        operators.append(py::make_tuple(to_str(info->unknown_operators[i].domain),
                                        to_str(info->unknown_operators[i].name)));
    return operators;
}

} // namespace

void bind_model(py::scope &module) {
    py::class_<Model>(module, "linnet._core.Model")
        .def("__init__", load_model)
        .def("describe", describe_model)
        .def("files", list_files)
        .def("unknown_operators", list_unknown_operators)
        .def("is_supported",
             [](Model &m) { return !linnet_model_info(m.held.raw)->unsupported_count; });
}
