/* linnet._core: the C API for the Python package, which adds everything that need not be fast. */
#ifndef LINNET_PYTHON_BINDING_H
#define LINNET_PYTHON_BINDING_H

#include "py/functions.h"

#include "ort/python/bridge.h"

#include <linnet/adapter.h>
#include <linnet/linnet.h>

#include <memory>
#include <string>
#include <vector>

/* How many forks lie between the first process and this one. */
extern unsigned fork_depth;

/* An object of the library. One inherited through fork is never released, since that would wait for
 * threads that exist only in the parent. */
template <class T, void (*release)(T *)> struct Owned {
    T *raw = nullptr;
    unsigned made_at = fork_depth;

    Owned() = default;
    Owned(const Owned &) = delete;
    ~Owned() {
        if (made_at == fork_depth)
            release(raw);
    }
};

using Env = Owned<linnet_env, linnet_env_release>;
using Allocator = Owned<linnet_allocator, linnet_allocator_release>;
using TensorPointer = std::unique_ptr<linnet_tensor, void (*)(linnet_tensor *)>;

struct Provider : Owned<linnet_provider_handle, linnet_provider_handle_release> {
    const linnet_ort_plugin *plugin = nullptr; /* if it is one, and was registered by a name */
};

struct Tensor {
    py::object owner; /* of the memory, if the tensor only wraps it */
    TensorPointer held{nullptr, linnet_tensor_release};
    bool writable = true;
};

struct Model {
    py::object borrowed; /* what the weights point into */
    Owned<linnet_model, linnet_model_release> held;
};

/* It is null until one is loaded. A run holds its own reference, as a load may replace it. */
struct Adapter {
    std::shared_ptr<linnet_adapter> loaded;
};

/* Raises the exception for a status, if there is one, and frees the status. */
void check(linnet_status *status);
/* `ort_code` is an OrtErrorCode that says more than `code`, or 0. */
[[noreturn]] void fail(linnet_code code, const std::string &message, int ort_code = 0);

/* Bytes that are not UTF-8 survive the round trip, as they do in file names. */
py::object to_str(const char *bytes, size_t size);
py::object to_str(const char *bytes);
py::bytes to_bytes(py::handle text);
/* Refuses a NUL, at which the library would stop reading. */
std::string to_name(py::handle text);
py::object to_shape(const int64_t *dims, size_t rank);
py::dict to_dict(const linnet_property *properties, size_t count);

void take_gil(PyThreadState *state);

template <class Call> linnet_status *without_gil(Call call) {
    PyThreadState *state = PyEval_SaveThread();
    linnet_status *status = call();
    take_gil(state);
    return status;
}

/* A tensor over a NumPy array, or null if that needs a copy or a closer look. */
TensorPointer wrap_array(py::handle value);
/* An array, list, dictionary or None. Arrays are views, and keep `owner` alive. */
py::object to_python(const linnet_tensor *tensor, py::handle owner, bool writable);

/* How Python ends the runs, or the loads, that were given it. The GIL guards it. */
struct RunControl {
    double time_limit = 0;
    bool terminate = false;
    std::vector<linnet_stop *> running;
    std::vector<py::object> adapters; /* the active ones, for runs */
    std::string shrunk_arenas;        /* after each run, such as "cpu:0" */
    /* For a profile of each run, unless the session has one. */
    bool enable_profiling = false;
    std::string profile_prefix = "onnxruntime_run_profile";
};

/* The flag of one call. `control`, which may be null, sets it, and so does Ctrl-C while it lives on
 * the main thread. */
class CallStop {
  public:
    explicit CallStop(RunControl *control);
    CallStop(const CallStop &) = delete;
    ~CallStop();
    linnet_stop *flag = nullptr;
    /* Whether it was Ctrl-C that set the flag. */
    bool interrupted() const;

  private:
    RunControl *control;
    bool listens = false;
};

inline void run_signal_handlers() {
    if (PyErr_CheckSignals())
        throw py::error();
}

/* Calls the library without the GIL, with a flag to pass on, and raises its error. False if Ctrl-C
 * ended the call but the program's handler raised nothing: it then wants the work done after all.
 */
template <class Call> bool call_stoppably(RunControl *control, Call call) {
    /* Handlers run before listening starts, since one may install another in its place. */
    run_signal_handlers();
    {
        CallStop stop(control);
        run_signal_handlers();
        linnet_status *status = without_gil([&] { return call(stop.flag); });
        if (linnet_status_code(status) != LINNET_STOPPED || !stop.interrupted()) {
            check(status);
            return true;
        }
        linnet_status_free(status);
    }
    run_signal_handlers();
    return false;
}

void bind_stopping(py::scope &module);
void bind_tensors(py::scope &module);
void bind_dlpack(py::scope &module);
void bind_environment(py::scope &module);
void bind_hosting(py::scope &module);
void bind_adapters(py::scope &module);
void bind_model(py::scope &module);
void bind_session(py::scope &module);
void bind_onnxruntime(py::scope &module);
void bind_entries(py::scope &module);

#endif
