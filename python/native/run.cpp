/* A run: from a dictionary of Python's values to a list of them. */
#include "entries.h"
#include "session.h"

#include <chrono>
#include <optional>

namespace {

/* The steps of a run, gathered without the GIL. */
struct Trace {
    struct Step {
        std::string name, kernel;
        std::vector<int64_t> dims;
        double end, seconds, flops;
    };
    std::vector<Step> steps;
    bool lost = false;

    static void record(void *context, const linnet_step *s) noexcept {
        std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
        try {
            static_cast<Trace *>(context)->steps.push_back({s->name,
                                                            s->kernel,
                                                            {s->dims, s->dims + s->rank},
                                                            now.count(),
                                                            s->seconds,
                                                            s->flops});
        } catch (const std::bad_alloc &) {
            static_cast<Trace *>(context)->lost = true;
        }
    }

    void append_to(py::list list) const {
        if (lost)
            throw std::bad_alloc();
        for (const Step &s : steps)
            list.append(py::make_tuple(to_str(s.name.c_str()), to_str(s.kernel.c_str()),
                                       to_shape(s.dims.data(), s.dims.size()), s.end - s.seconds,
                                       s.seconds, s.flops));
    }
};

/* What is told of a run's steps. `sink` is a list, the session's Profile, or None. */
class Recorder {
  public:
    Recorder(py::handle sink, const RunControl *control, linnet_run_options &options) {
        if (PyList_Check(sink.ptr())) {
            list = sink;
            options.on_step = Trace::record;
            options.context = &trace;
            return;
        }
        if (!sink.is_none()) {
            profile = py::cast<Profile>(sink).own();
        } else if (control && control->enable_profiling) {
            check(linnet_ort_profile_start(control->profile_prefix.c_str(), &own.raw));
            profile = own.raw;
        }
        if (!profile)
            return;
        options.on_step = linnet_ort_profile_step;
        options.context = profile;
        start = std::chrono::steady_clock::now();
    }

    void restart() {
        trace.steps.clear();
    }

    void finish() {
        if (list.is_valid())
            trace.append_to(py::list(list));
        if (!profile)
            return;
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        linnet_ort_profile_span(profile, "model_run", taken.count());
    }

  private:
    py::handle list;
    Trace trace;
    Profile own;
    linnet_ort_profile *profile = nullptr;
    std::chrono::steady_clock::time_point start;
};

using Finder = linnet_status *(const linnet_info *, const char *, size_t *);

/* Looks in Python's dictionary first. For an unknown name, the library words the error. */
size_t index_of(const Session &s, const py::dict &indices, Finder find, py::handle name) {
    if (PyObject *known = PyDict_GetItem(indices.ptr(), name.ptr()))
        return PyLong_AsSize_t(known);
    size_t index = 0;
    std::unique_ptr<linnet_status, void (*)(linnet_status *)> status(
        find(s.info, to_name(name).c_str(), &index), linnet_status_free);
    if (status)
        fail(LINNET_INVALID_ARGUMENT, linnet_status_message(status.get()));
    return index;
}

size_t output_index(const Session &s, py::handle name) {
    return index_of(s, s.output_indices, linnet_info_find_output, name);
}

size_t input_index(const Session &s, py::handle name) {
    return index_of(s, s.input_indices, linnet_info_find_input, name);
}

RunControl *control_of(py::handle options) {
    if (!options.is_none() && !py::isinstance<RunControl>(options))
        py::raise(PyExc_TypeError, "the run options must be a RunOptions or None");
    return py::cast<RunControl *>(options);
}

class Run {
  public:
    std::vector<linnet_tensor *> outputs;
    std::vector<linnet_allocator *> output_allocators;

    explicit Run(const Session &session)
        : outputs(session.info->output_count + 1), s(session), inputs(s.feed_count()),
          holds(inputs.size() + outputs.size()) {
    }

    void feed_all(py::handle feeds) {
        if (!PyDict_Check(feeds.ptr()) && !PyObject_HasAttrString(feeds.ptr(), "keys"))
            py::raise(PyExc_TypeError, "the inputs must be a dictionary from names to arrays");
        py::object given = PyDict_CheckExact(feeds.ptr())
                               ? py::object(feeds)
                               : py::handle(reinterpret_cast<PyObject *>(&PyDict_Type))(feeds);
        for (auto [name, value] : py::dict(given))
            feed(input_index(s, name), value);
        for (size_t i = 0; i < s.info->input_count; i++)
            if (!inputs[i] && (s.feed_port(i)->type & LINNET_OPTIONAL))
                feed(i, py::none());
    }

    /* As in ONNX Runtime, an adapter overrides the feeds and later adapters. */
    void feed_adapters(const RunControl *control) {
        for (size_t i = control ? control->adapters.size() : 0; i--;)
            if (auto &loaded = py::cast<Adapter>(control->adapters[i]).loaded)
                check(linnet_adapter_feed(adapters.emplace_back(loaded).get(), s.info,
                                          inputs.data()));
    }

    void write_into(size_t index, py::handle target) {
        const Tensor &tensor = py::cast<Tensor>(target);
        if (!tensor.writable)
            fail(LINNET_INVALID_ARGUMENT, std::string("the memory for output '") +
                                              s.info->outputs[index]->name + "' is read-only");
        output_hold(index).object = py::object(target);
        outputs[index] = tensor.held.get();
    }

    void execute(py::handle given, py::handle steps) {
        RunControl *control = control_of(given);
        linnet_run_options options = {sizeof options};
        Recorder recorder(steps, control, options);
        options.output_allocators = output_allocators.empty() ? nullptr : output_allocators.data();
        options.time_limit = control ? control->time_limit : 0;
        std::optional<Pairs> entries;
        if (s.has_plugins)
            entries.emplace(control ? py::dict(given.attr("_config")) : py::dict());
        auto work = [&] { return call_engine(options); };
        auto call_work = [](void *context) { return (*static_cast<decltype(work) *>(context))(); };
        auto run = [&](const linnet_stop *flag) {
            options.stop = flag;
            return entries ? linnet_ort_run(entries->view(), call_work, &work) : work();
        };
        bool shrinks = control && !control->shrunk_arenas.empty();
        if (shrinks)
            check_arenas(s.held.raw, control->shrunk_arenas.c_str());
        while (!call_stoppably(control, run))
            recorder.restart();
        if (shrinks)
            linnet_session_trim(s.held.raw);
        recorder.finish();
    }

    /* The output as a Tensor, which from now on owns it. */
    py::handle result(size_t index) {
        Hold &hold = output_hold(index);
        if (!hold.object.is_valid())
            hold.object = py::to_object(Tensor{py::object(), std::move(hold.tensor)});
        return hold.object;
    }

  private:
    struct Hold {
        py::object object;
        TensorPointer tensor{nullptr, linnet_tensor_release};
    };

    const Session &s;
    std::vector<linnet_tensor *> inputs;
    std::vector<Hold> holds; /* for the inputs, then the outputs */
    std::vector<std::shared_ptr<linnet_adapter>> adapters;

    Hold &output_hold(size_t index) {
        return holds[inputs.size() + index];
    }

    /* Without the GIL. */
    linnet_status *call_engine(const linnet_run_options &options) {
        linnet_status *status =
            linnet_session_run_with(s.held.raw, &options, inputs.data(), inputs.size(),
                                    outputs.data(), s.info->output_count);
        for (size_t i = 0; !status && i < s.info->output_count; i++)
            if (!output_hold(i).object.is_valid())
                output_hold(i).tensor.reset(outputs[i]);
        return status;
    }

    void feed(size_t index, py::handle value) {
        const linnet_port *port = s.feed_port(index);
        if (value.is_none() && !(port->type & LINNET_OPTIONAL))
            return;
        Hold &hold = holds[index];
        hold.object = py::object(value);
        if (port->type <= 0xff)
            hold.tensor = wrap_array(value);
        if (port->type <= 0xff && hold.tensor) {
            inputs[index] = hold.tensor.get();
            return;
        }
        hold.object = s.convert(value, static_cast<int>(port->type), to_str(port->name));
        inputs[index] = py::cast<Tensor>(hold.object).held.get();
    }
};

/* No names mean every output. */
std::vector<size_t> wanted_indices(const Session &s, py::handle names) {
    std::vector<size_t> indices;
    if (PyUnicode_Check(names.ptr()))
        py::raise(PyExc_TypeError, "the output names must be a list or None, not one string");
    if (!names.is_none())
        for (py::handle name : py::each(names))
            indices.push_back(output_index(s, name));
    for (size_t i = 0, all = indices.empty() ? s.info->output_count : 0; i < all; i++)
        indices.push_back(i);
    return indices;
}

py::list run_values(const Session &s, py::handle names, py::handle feeds, py::handle options,
                    py::handle steps, bool adapts) {
    std::vector<size_t> indices = wanted_indices(s, names);
    Run run(s);
    run.feed_all(feeds);
    run.feed_adapters(adapts ? control_of(options) : nullptr);
    run.execute(options, steps);
    py::list results;
    for (size_t index : indices)
        results.append(to_python(run.outputs[index], run.result(index), true));
    return results;
}

/* `targets` gives some outputs a Tensor to be written, or the Allocator of a new one. */
py::list run_tensors(const Session &s, py::handle names, py::handle feeds, py::handle options,
                     py::handle steps, const py::dict &targets, bool adapts) {
    std::vector<size_t> indices = wanted_indices(s, names);
    Run run(s);
    run.feed_all(feeds);
    run.feed_adapters(adapts ? control_of(options) : nullptr);
    run.output_allocators.resize(s.info->output_count);
    for (auto [name, target] : targets) {
        if (py::isinstance<Allocator>(target))
            run.output_allocators[output_index(s, name)] = py::cast<Allocator>(target).raw;
        else
            run.write_into(output_index(s, name), target);
    }
    run.execute(options, steps);
    py::list results;
    for (size_t index : indices)
        results.append(run.result(index));
    return results;
}

} // namespace

void bind_runs(py::class_<Session> &sessions) {
    sessions.def("run", run_values)
        .def("run_tensors", run_tensors)
        .def("input_index", input_index)
        .def("output_index", output_index);
}
