/* ONNX Runtime's configuration entries, through the table that Linnet's libonnxruntime also uses.
 */
#include "entries.h"

#include "base/ort_keys.h"
#include "base/ort_settings.h"

#include <deque>

namespace {

/* A dictionary of entries, in the library's terms. */
struct Entries {
    std::deque<std::string> texts;
    std::vector<linnet_property> all;

    explicit Entries(const py::dict &given) {
        for (auto [key, value] : given)
            all.push_back({texts.emplace_back(to_name(key)).c_str(),
                           texts.emplace_back(to_name(value)).c_str()});
    }

    ort_settings settings() const {
        ort_settings read = {};
        for (linnet_property entry : all)
            check(ort_settings_read(&read, entry));
        return read;
    }
};

/* The fields of linnet._entries.Settings. */
py::object read_entries(const py::dict &given) {
    Entries entries(given);
    ort_settings s = entries.settings();
    py::dict options;
    for (linnet_property entry : entries.all)
        if (linnet_property option = ort_provider_option(entry); option.key)
            options.set(to_str(option.key), to_str(option.value));
    return py::make_tuple(s.data_folder ? to_str(s.data_folder) : py::none(), s.copy_files,
                          s.sharing ? py::to_object(s.sharing == ORT_SWITCH_ON) : py::none(),
                          s.flushes_denormals, s.strict_shapes, s.no_cpu_fallback,
                          s.uses_env_allocators, options);
}

/* The argument of the function that an entry stands for, or None if it stands for none. */
py::object read_alias(py::handle key, py::handle value) {
    ort_alias alias;
    int number;
    check(ort_read_alias({to_name(key).c_str(), to_name(value).c_str()}, &alias, &number));
    if (alias == ORT_ALIAS_NONE || alias == ORT_ALIAS_WITHOUT_EFFECT)
        return py::none();
    return alias >= ORT_ALIAS_LOG_ID ? py::object(value) : py::to_object(number);
}

int choose_threads(const py::dict &given) {
    Entries entries(given);
    ort_settings settings = entries.settings();
    int threads = 0;
    check(ort_choose_threads(&settings, &threads));
    return threads;
}

py::object read_model_config(const Model &model, int threads, bool profiles) {
    check(ort_read_model_config(linnet_model_info(model.held.raw), &threads, &profiles));
    return py::make_tuple(threads, profiles);
}

/* Raises for an entry that is refused, and gives the warnings. */
py::list review(const py::dict &given, ort_key_scope scope, ort_review about) {
    Entries entries(given);
    py::list warnings;
    for (linnet_property entry : entries.all) {
        ort_note note;
        check(ort_review_entry(&about, scope, entry, &note));
        if (note.is_warning)
            warnings.append(to_str(note.text));
    }
    return warnings;
}

bool has_arena(const linnet_session *session, ort_arena arena) {
    const linnet_placement *placed = linnet_session_placement(session);
    bool found = !arena.is_gpu && arena.number == 0;
    for (size_t i = 0; arena.is_gpu && i < placed->device_count; i++) {
        const linnet_device *d = placed->devices[i];
        found |=
            d->has_device_memory && d->name == d->provider + (":" + std::to_string(arena.number));
    }
    return found;
}

} // namespace

void create_workers(const py::dict &given, int threads, Workers &workers) {
    Entries entries(given);
    ort_settings settings = entries.settings();
    check(ort_create_workers(&settings, threads, nullptr, &workers.raw));
}

void check_arenas(const linnet_session *session, const char *list) {
    for (ort_arena arena; *list;) {
        check(ort_next_arena(&list, &arena));
        if (!has_arena(session, arena))
            check(ort_missing_arena(arena));
    }
}

void bind_entries(py::scope &module) {
    module.def("read_entries", read_entries);
    module.def("read_alias", read_alias);
    module.def("choose_threads", choose_threads);
    module.def("read_model_config", read_model_config);
    module.def("review_session_entries",
               [](const py::dict &given, const Model &model, bool has_device, bool saves) {
                   return review(given, ORT_KEYS_OF_SESSION,
                                 {linnet_model_info(model.held.raw), has_device, saves});
               });
    module.def("shrink_after_runs", [](RunControl &control, py::handle arenas) {
        control.shrunk_arenas = to_name(arenas);
    });
    module.def("review_run_entries",
               [](const py::dict &given) { return review(given, ORT_KEYS_OF_RUN, {}); });
    module.def("review_cuda_options",
               [](const py::dict &given) { return review(given, ORT_KEYS_OF_CUDA, {}); });
}
