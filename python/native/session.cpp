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

    const char *keep(nb::handle name) {
        return names.emplace_back(to_name(name)).c_str();
    }

    void read_lists(const nb::dict &given) {
        for (auto [name, size] : nb::cast<nb::dict>(given["fixed_dims"]))
            fixed_dims.push_back({keep(name), nb::cast<int64_t>(size)});
        for (auto [key, value] : nb::cast<nb::dict>(given["provider_options"]))
            provider_options.push_back({keep(key), keep(value)});
        for (nb::handle allocator : nb::cast<nb::list>(given["allocators"]))
            allocators.push_back(nb::cast<Allocator &>(allocator).raw);
        for (nb::handle tensor : nb::cast<nb::list>(given["samples"]))
            samples.push_back(nb::cast<Tensor &>(tensor).held.get());
        for (nb::handle name : nb::cast<nb::list>(given["chosen"]))
            chosen.push_back(keep(name));
    }

    explicit Settings(const nb::dict &given) {
        read_lists(given);
        options.env = nb::cast<Env &>(given["env"]).raw;
        options.threads = nb::cast<int>(given["threads"]);
        options.memory_limit = nb::cast<size_t>(given["memory_limit"]);
        options.take_weights = nb::cast<bool>(given["take_weights"]);
        options.share_weights = nb::cast<bool>(given["share_weights"]);
        options.flush_denormals = nb::cast<bool>(given["flush_denormals"]);
        create_workers(nb::cast<nb::dict>(given["entries"]), options.threads, workers);
        options.workers = workers.raw;
        options.time_limit = nb::cast<double>(given["time_limit"]);
        options.plain = nb::cast<bool>(given["plain"]);
        options.policy = static_cast<linnet_policy>(nb::cast<int>(given["policy"]));
        options.devices = given["devices"].is_none() ? nullptr : keep(given["devices"]);
        options.chooser = chosen.empty() ? nullptr : choose_by_name;
        options.chooser_context = &chosen;
        options.no_cpu_fallback = !nb::cast<bool>(given["cpu_fallback"]);
        options.sample_inputs = samples.empty() ? nullptr : samples.data();
        options.fixed_dims = fixed_dims.data();
        options.fixed_dim_count = fixed_dims.size();
        options.allocators = allocators.data();
        options.allocator_count = allocators.size();
        options.provider_options = provider_options.data();
        options.provider_option_count = provider_options.size();
    }
};

/* Null if it must be done again, with a model that is loaded anew: see call_stoppably. */
Session *create_session(const Model &model, nb::object convert, const nb::dict &given) {
    Settings settings(given);
    const linnet_model *file = model.held.raw;
    if (!settings.samples.empty() &&
        settings.samples.size() != linnet_model_info(file)->input_count)
        fail(LINNET_INVALID_ARGUMENT, "there must be one sample for each input");
    auto s = std::make_unique<Session>();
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
        if (!call_stoppably(nb::cast<RunControl *>(given["control"]), create))
            return nullptr;
    } catch (const nb::python_error &) {
        if (request && request->raised)
            std::rethrow_exception(request->raised);
        throw;
    }
    s->info = linnet_session_info(s->held.raw);
    for (size_t i = s->feed_count(); i--;)
        s->input_indices[to_str(s->feed_port(i)->name)] = i;
    for (size_t i = s->info->output_count; i--;)
        s->output_indices[to_str(s->info->outputs[i]->name)] = i;
    return s.release();
}

nb::tuple describe_placement(const Session &session) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    nb::list nodes, notes;
    for (size_t i = 0; i < placement->node_count; i++) {
        const linnet_node_placement *n = placement->nodes[i];
        nodes.append(nb::make_tuple(to_str(n->name), to_str(n->op_type), to_str(n->device), n->part,
                                    to_dict(n->declined, n->declined_count)));
    }
    for (size_t i = 0; i < placement->note_count; i++)
        notes.append(to_str(placement->notes[i]));
    return nb::make_tuple(nodes, placement->part_count, placement->fallback_count, notes);
}

nb::list list_domains(const Session &session) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    nb::list domains;
    for (size_t i = 0; i < placement->node_count; i++)
        domains.append(to_str(placement->nodes[i]->domain));
    return domains;
}

nb::list list_port_devices(const Session &session, bool outputs) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    nb::list names;
    for (size_t i = 0; i < (outputs ? session.info->output_count : session.info->input_count); i++)
        names.append(to_str((outputs ? placement->outputs : placement->inputs)[i]->device->name));
    return names;
}

/* As inferred: None for an unknown rank, and a negative size for a free axis. */
nb::list list_output_shapes(const Session &session) {
    const linnet_placement *placement = linnet_session_placement(session.held.raw);
    nb::list shapes;
    for (size_t i = 0; i < session.info->output_count; i++) {
        const linnet_port_placement *port = placement->outputs[i];
        shapes.append(port->rank < 0
                          ? nb::none()
                          : nb::object(to_shape(port->dims, static_cast<size_t>(port->rank))));
    }
    return shapes;
}

void set_dynamic_options(Session &session, const nb::dict &options) {
    Pairs pairs(options);
    check(without_gil(
        [&] { return linnet_ort_set_dynamic_options(session.host.raw, pairs.view()); }));
}

} // namespace

void bind_session(nb::module_ &module) {
    nb::class_<Session> sessions(module, "Session");
    sessions.def_static("create", create_session, nb::rv_policy::take_ownership)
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
                 return nb::make_tuple(stats.held, stats.reused);
             })
        .def("trim", [](Session &s) { linnet_session_trim(s.held.raw); })
        .def_prop_ro("device", [](Session &s) { return to_str(linnet_session_device(s.held.raw)); })
        .def_prop_ro("threads", [](Session &s) { return linnet_session_threads(s.held.raw); });
    bind_runs(sessions);
}
