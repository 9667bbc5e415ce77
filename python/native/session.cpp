/* Making a session, and asking where its nodes went. */
#include "session.h"

#include "entries.h"

#include <deque>
#include <optional>

namespace {

/* The chooser for linnet_options. Python has already picked the names, so it needs no GIL. */
size_t choose_by_name(void *context, const linnet_device_list *list, const linnet_info *,
                      size_t *order) {
    size_t count = 0;
    for (const char *name : *static_cast<std::vector<const char *> *>(context))
        for (size_t i = 0; i < list->count && count < list->count; i++)
            if (std::string_view(name) == list->devices[i]->name)
                order[count++] = i;
    return count;
}

/* The library's options, and all that they point to. */
struct Settings {
    linnet_options options = {sizeof options};
    std::deque<std::string> names;
    std::vector<linnet_fixed_dim> fixed_dims;
    std::vector<linnet_property> provider_options;
    std::vector<linnet_allocator *> allocators;
    std::vector<linnet_tensor *> samples;
    std::vector<const char *> chosen;
    Workers workers;

    const char *keep(py::handle name) {
        return names.emplace_back(to_name(name)).c_str();
    }

    void read_lists(const py::dict &given) {
        for (auto [name, size] : py::dict(given["fixed_dims"]))
            fixed_dims.push_back({keep(name), py::cast<int64_t>(size)});
        for (auto [key, value] : py::dict(given["provider_options"]))
            provider_options.push_back({keep(key), keep(value)});
        for (py::handle allocator : py::list(given["allocators"]))
            allocators.push_back(py::cast<Allocator>(allocator).raw);
        for (py::handle tensor : py::list(given["samples"]))
            samples.push_back(py::cast<Tensor>(tensor).held.get());
        for (py::handle name : py::list(given["chosen"]))
            chosen.push_back(keep(name));
    }

    explicit Settings(const py::dict &given) {
        read_lists(given);
        options.env = py::cast<Env>(given["env"]).raw;
        options.threads = py::cast<int>(given["threads"]);
        options.memory_limit = py::cast<size_t>(given["memory_limit"]);
        options.take_weights = py::cast<bool>(given["take_weights"]);
        options.share_weights = py::cast<bool>(given["share_weights"]);
        options.shares_threads = py::cast<bool>(given["shares_threads"]);
        options.flush_denormals = py::cast<bool>(given["flush_denormals"]);
        create_workers(py::dict(given["entries"]), options.threads, workers);
        options.workers = workers.raw;
        options.time_limit = py::cast<double>(given["time_limit"]);
        options.plain = py::cast<bool>(given["plain"]);
        options.policy = static_cast<linnet_policy>(py::cast<int>(given["policy"]));
        options.devices = given["devices"].is_none() ? nullptr : keep(given["devices"]);
        options.chooser = chosen.empty() ? nullptr : choose_by_name;
        options.chooser_context = &chosen;
        options.no_cpu_fallback = !py::cast<bool>(given["cpu_fallback"]);
        options.sample_inputs = samples.empty() ? nullptr : samples.data();
        options.fixed_dims = fixed_dims.data();
        options.fixed_dim_count = fixed_dims.size();
        options.allocators = allocators.data();
        options.allocator_count = allocators.size();
        options.provider_options = provider_options.data();
        options.provider_option_count = provider_options.size();
    }
};

/* None if it must be done again, with a model that is loaded anew: see call_stoppably. */
py::object create_session(const Model &model, py::object convert, const py::dict &given) {
    Settings settings(given);
    const linnet_model *file = model.held.raw;
    if (!settings.samples.empty() &&
        settings.samples.size() != linnet_model_info(file)->input_count)
        fail(LINNET_INVALID_ARGUMENT, "there must be one sample for each input");
    py::object made = py::instance<Session>::make(py::instance<Session>::type);
    Session *s = &py::cast<Session>(made);
    s->borrowed = model.borrowed;
    s->convert = std::move(convert);
    std::optional<Request> request;
    if (!given["request"].is_none()) {
        s->has_plugins = request.emplace(given["request"]).fields.has_plugins;
        s->libraries = given["request"].attr("libraries");
    }
    auto create = [&](const linnet_stop *flag) {
        settings.options.stop = flag;
        return request ? linnet_ort_session_create(file, settings.options, &request->fields,
                                                   &s->held.raw, &s->host.raw)
                       : linnet_session_create(file, &settings.options, &s->held.raw);
    };
    try {
        if (!call_stoppably(py::cast<RunControl *>(given["control"]), create))
            return py::none();
    } catch (const py::error &) {
        if (request && request->raised)
            std::rethrow_exception(request->raised);
        throw;
    }
    s->info = linnet_session_info(s->held.raw);
    for (size_t i = s->feed_count(); i--;)
        s->input_indices.set(to_str(s->feed_port(i)->name), i);
    for (size_t i = s->info->output_count; i--;)
        s->output_indices.set(to_str(s->info->outputs[i]->name), i);
    return made;
}

py::object describe_placement(const Session &session) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    py::list nodes, notes;
    for (size_t i = 0; i < placement->node_count; i++) {
        const linnet_node_placement *n = placement->nodes[i];
        nodes.append(py::make_tuple(to_str(n->name), to_str(n->op_type), to_str(n->device), n->part,
                                    to_dict(n->declined, n->declined_count)));
    }
    for (size_t i = 0; i < placement->note_count; i++)
        notes.append(to_str(placement->notes[i]));
    return py::make_tuple(nodes, placement->part_count, placement->fallback_count, notes);
}

py::list list_domains(const Session &session) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    py::list domains;
    for (size_t i = 0; i < placement->node_count; i++)
        domains.append(to_str(placement->nodes[i]->domain));
    return domains;
}

py::list list_port_devices(const Session &session, bool outputs) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    py::list names;
    for (size_t i = 0; i < (outputs ? session.info->output_count : session.info->input_count); i++)
        names.append(to_str((outputs ? placement->outputs : placement->inputs)[i]->device->name));
    return names;
}

/* As inferred: None for an unknown rank, and a negative size for a free axis. */
py::list list_output_shapes(const Session &session) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    py::list shapes;
    for (size_t i = 0; i < session.info->output_count; i++) {
        const linnet_port_placement *port = placement->outputs[i];
        shapes.append(port->rank < 0 ? py::none()
                                     : to_shape(port->dims, static_cast<size_t>(port->rank)));
    }
    return shapes;
}

void set_dynamic_options(Session &session, const py::dict &options) {
    Pairs pairs(options);
    check(without_gil(
        [&] { return linnet_ort_set_dynamic_options(session.host.raw, pairs.view()); }));
}

} // namespace

void bind_session(py::scope &module) {
    py::class_<Session> sessions(module, "linnet._core.Session");
    sessions.def_static("create", create_session)
        .def("placement", describe_placement)
        .def("domains", list_domains)
        .def("port_devices", list_port_devices)
        .def("output_shapes", list_output_shapes)
        .def("set_dynamic_options", set_dynamic_options)
        .def("synchronize",
             [](Session &s) {
                 check(without_gil([&] { return linnet_session_synchronize(s.held.raw); }));
             })
        .def("shared_weights",
             [](Session &s) {
                 linnet_sharing_stats stats = LINNET_SHARING_STATS_INIT;
                 linnet_session_get_sharing_stats(s.held.raw, &stats);
                 return py::make_tuple(stats.held, stats.reused);
             })
        .def("trim", [](Session &s) { linnet_session_trim(s.held.raw); })
        .def_property("device",
                      [](Session &s) { return to_str(linnet_session_device(s.held.raw)); })
        .def_property("threads", [](Session &s) { return linnet_session_threads(s.held.raw); });
    bind_runs(sessions);
}
