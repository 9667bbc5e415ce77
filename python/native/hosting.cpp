/* Custom operators, plugins, saving, profiles and the log, through libonnxruntime's code. */
#include "hosting.h"

#include <cstring>

Pairs::Pairs(const py::dict &given) {
    for (auto [key, value] : given) {
        keys.push_back(texts.emplace_back(to_name(key)).c_str());
        values.push_back(texts.emplace_back(to_name(value)).c_str());
    }
}

const char *Request::keep(py::handle text) {
    return text.is_none() ? nullptr : texts.emplace_back(to_name(text)).c_str();
}

/* An exception must not pass through the library's frames. */
template <class Call> linnet_status *Request::call_back(void *context, Call call) {
    auto &self = *static_cast<Request *>(context);
    py::gil_scoped_acquire gil;
    try {
        call(self);
        return nullptr;
    } catch (const std::exception &) {
        self.raised = std::current_exception();
        return linnet_status_create(LINNET_IO_ERROR, "the caller's function failed");
    }
}

void Request::read_compilation(py::handle given) {
    fields.compile = &callbacks;
    fields.compile_flags = py::cast<uint32_t>(given.attr("flags"));
    fields.least_external = py::cast<size_t>(given.attr("least_external"));
    callbacks.context = this;
    write = given.attr("write");
    place = given.attr("place");
    if (!write.is_none())
        callbacks.write = [](void *context, const void *bytes, size_t size) {
            return call_back(context, [&](Request &self) { self.write(py::bytes(bytes, size)); });
        };
    if (!place.is_none())
        callbacks.place = [](void *context, const char *name, const linnet_tensor *constant,
                             linnet_external_place *out) {
            return call_back(context, [&](Request &self) {
                linnet_tensor *copy = nullptr;
                check(linnet_tensor_create_from(
                    linnet_tensor_type(constant), linnet_tensor_dims(constant),
                    linnet_tensor_rank(constant), linnet_tensor_data(constant), &copy));
                py::object where =
                    self.place(to_str(name), Tensor{py::object(), {copy, linnet_tensor_release}});
                if (!where.is_none())
                    *out = {self.keep(where[0]), py::cast<uint64_t>(where[1])};
            });
        };
}

Request::Request(py::handle given) : config(py::dict(given.attr("config"))) {
    for (py::handle library : py::each(given.attr("libraries")))
        libraries.push_back(py::cast<OperatorLibrary>(library).raw);
    fields.path = keep(given.attr("path"));
    fields.config = config.view();
    fields.library_count = libraries.size();
    fields.libraries = libraries.data();
    fields.has_plugins = py::cast<bool>(given.attr("has_plugins"));
    fields.log_level = py::cast<int>(given.attr("log_level"));
    fields.log_id = keep(given.attr("log_id"));
    fields.optimized_path = keep(given.attr("optimized_path"));
    if (!given.attr("compilation").is_none())
        read_compilation(given.attr("compilation"));
}

namespace {

/* ---- The log ---- */

PyObject *log_callback; /* the GIL guards it */

/* A thread that Python does not know could wait for the GIL for ever. */
bool call_logger(int level, const char *category, const char *id, const char *location,
                 const char *message) {
    static thread_local bool is_inside;
    if (is_inside || !Py_IsInitialized() || !PyGILState_GetThisThreadState())
        return false;
    py::gil_scoped_acquire gil;
    py::error pending;
    py::object callback = py::object(log_callback);
    bool is_taken = callback.is_valid();
    is_inside = true;
    try {
        if (is_taken)
            callback(level, to_str(category), to_str(id), to_str(location), to_str(message));
    } catch (py::error &error) {
        error.restore();
        PyErr_WriteUnraisable(callback.ptr());
        is_taken = false;
    }
    pending.restore();
    is_inside = false;
    return is_taken;
}

void set_log_callback(py::object callback) {
    py::object earlier = py::object::steal(log_callback);
    log_callback = callback.is_none() ? nullptr : callback.release();
    linnet_ort_set_log_sink(log_callback ? call_logger : nullptr);
}

/* ---- Plugins ---- */

py::dict from_pairs(linnet_ort_pairs pairs) {
    py::dict result;
    for (size_t i = 0; i < pairs.count; i++)
        result.set(to_str(pairs.keys[i]), to_str(pairs.values[i]));
    return result;
}

py::object describe_hardware(const linnet_ort_hardware &h) {
    return py::make_tuple(h.type, to_str(h.vendor), from_pairs(h.metadata), h.vendor_id,
                          h.device_id);
}

py::list list_hardware() {
    py::list all;
    linnet_ort_hardware hardware;
    for (size_t i = 0; linnet_ort_hardware_at(i, &hardware); i++)
        all.append(describe_hardware(hardware));
    return all;
}

py::list list_plugin_devices(const Provider &provider) {
    py::list all;
    linnet_ort_device d;
    for (size_t i = 0; linnet_ort_plugin_device(provider.plugin, i, &d); i++) {
        py::list memories;
        for (const linnet_ort_memory &m : d.memories)
            if (*m.name)
                memories.append(py::make_tuple(to_str(m.name), m.allocator_type, m.device_id, m.use,
                                               m.memory_type, m.vendor));
        all.append(py::make_tuple(to_str(d.engine_name), to_str(d.name), to_str(d.vendor),
                                  from_pairs(d.metadata), from_pairs(d.options),
                                  describe_hardware(d.hardware), memories));
    }
    return all;
}

int ask_compatibility(const Provider &provider, const std::vector<size_t> &indices,
                      py::handle info) {
    std::vector<const OrtEpDevice *> devices;
    linnet_ort_device d;
    for (size_t index : indices)
        devices.push_back(linnet_ort_plugin_device(provider.plugin, index, &d) ? d.inner : nullptr);
    int answer = 0;
    check(linnet_ort_compatibility(devices.data(), devices.size(), to_name(info).c_str(), &answer));
    return answer;
}

/* ---- Libraries and profiles ---- */

void open_library(OperatorLibrary &library, py::handle path, const py::dict &config) {
    linnet_ort_library *made = nullptr;
    /* With the GIL, since onnxruntime-extensions looks at its operators that are written in Python.
     */
    check(linnet_ort_library_open(to_name(path).c_str(), Pairs(config).view(), &made));
    library.raw = made;
}

void start_profile(Profile &profile, py::handle prefix) {
    linnet_ort_profile *made = nullptr;
    check(linnet_ort_profile_start(to_name(prefix).c_str(), &made));
    profile.raw = made;
}

py::bytes end_profile(const Profile &profile) {
    const char *path = "";
    check(linnet_ort_profile_end(profile.own(), &path));
    return py::bytes(path, std::strlen(path));
}

} // namespace

void bind_hosting(py::scope &module) {
    module.def("set_seed", linnet_ort_set_seed)
        .def("set_log_callback", set_log_callback)
        .def("hardware", list_hardware)
        .def("plugin_devices", list_plugin_devices)
        .def("compatibility", ask_compatibility);
    py::class_<OperatorLibrary>(module, "linnet._core.OperatorLibrary")
        .def("__init__", open_library);
    py::class_<Profile>(module, "linnet._core.Profile")
        .def("__init__", start_profile)
        .def("span",
             [](Profile &p, py::handle name, double seconds) {
                 linnet_ort_profile_span(p.own(), to_name(name).c_str(), seconds);
             })
        .def("end", end_profile)
        .def_property("start_ns", [](Profile &p) { return linnet_ort_profile_start_ns(p.raw); });
}
