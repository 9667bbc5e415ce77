/* Environments, providers, devices and allocators. */
#include "binding.h"

namespace {

void create_env(Env &env, double idle_seconds, py::handle cache_folder, uint64_t cache_limit) {
    std::string folder = cache_folder.is_none() ? "" : to_name(cache_folder);
    linnet_env_options options = {sizeof options};
    options.idle_seconds = idle_seconds;
    options.cache_folder = cache_folder.is_none() ? nullptr : folder.c_str();
    options.cache_limit = cache_limit;
    linnet_env *made = nullptr;
    check(linnet_env_create(&options, &made));
    env.raw = made;
}

/* `name` is None, or what a plugin is told that it is. */
void register_provider(Provider &provider, Env &env, py::handle path, py::handle name,
                       int log_level) {
    std::string file = to_name(path), given = name.is_none() ? "" : to_name(name);
    linnet_provider_handle *made = nullptr;
    const linnet_ort_plugin *plugin = nullptr;
    check(without_gil([&] {
        return name.is_none() ? linnet_env_register_provider(env.raw, file.c_str(), &made)
                              : linnet_ort_register(env.raw, file.c_str(), given.c_str(), log_level,
                                                    &made, &plugin);
    }));
    provider.raw = made;
    provider.plugin = plugin;
}

py::object describe_device(const linnet_device *d) {
    return py::make_tuple(to_str(d->name), to_str(d->provider), static_cast<int>(d->kind),
                          to_str(d->vendor), to_str(d->model), d->memory_bytes, d->is_discrete != 0,
                          d->is_virtual != 0, d->has_device_memory != 0, d->has_pinned_memory != 0,
                          to_dict(d->properties, d->property_count));
}

py::object list_devices(Env &env) {
    Owned<linnet_device_list, linnet_device_list_release> list;
    check(without_gil([&] { return linnet_env_list_devices(env.raw, &list.raw); }));
    py::list devices;
    for (size_t i = 0; i < list.raw->count; i++)
        devices.append(describe_device(list.raw->devices[i]));
    return py::make_tuple(devices, to_dict(list.raw->absent, list.raw->absent_count));
}

void create_allocator(Allocator &allocator, Env &env, int kind, py::handle device, bool arena,
                      size_t limit, bool doubling, size_t first_chunk) {
    std::string name = to_name(device);
    linnet_allocator_options options = {sizeof options};
    options.kind = static_cast<linnet_memory_kind>(kind);
    options.device = name.c_str();
    options.strategy = arena ? LINNET_ARENA : LINNET_DIRECT;
    options.limit = limit;
    options.growth = doubling ? LINNET_GROW_DOUBLING : LINNET_GROW_EXACTLY;
    options.first_chunk = first_chunk;
    linnet_allocator *made = nullptr;
    check(without_gil([&] { return linnet_allocator_create(env.raw, &options, &made); }));
    allocator.raw = made;
}

py::object allocator_stats(Allocator &allocator) {
    linnet_allocator_stats s = {sizeof s};
    linnet_allocator_get_stats(allocator.raw, &s);
    return py::make_tuple(s.in_use, s.peak_in_use, s.reserved, s.peak_reserved, s.limit,
                          s.allocations, s.source_allocations, s.source_frees);
}

} // namespace

void bind_environment(py::scope &module) {
    py::class_<Env>(module, "linnet._core.Env")
        .def("__init__", create_env)
        .def("devices", list_devices)
        .def("unregister",
             [](Env &env, Provider &p) { linnet_env_unregister_provider(env.raw, p.raw); })
        .def("share",
             [](Env &env, Allocator &a) { check(linnet_env_share_allocator(env.raw, a.raw)); });
    py::class_<Provider>(module, "linnet._core.Provider").def("__init__", register_provider);
    py::class_<Allocator>(module, "linnet._core.Allocator")
        .def("__init__", create_allocator)
        .def("stats", allocator_stats)
        .def("synchronize",
             [](Allocator &a) {
                 check(without_gil([&] { return linnet_allocator_synchronize(a.raw); }));
             })
        .def("trim", [](Allocator &a) { linnet_allocator_trim(a.raw); });
}
