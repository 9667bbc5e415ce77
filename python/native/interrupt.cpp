/* Ctrl-C. Python's own handler only sets a flag, which the interpreter cannot see while it waits
 * for the library. So during a load or a run on the main thread, a second handler stops the call.
 */
#include "binding.h"

#include "platform/console.h"
#include "platform/process.h"

#include <algorithm>
#include <atomic>

namespace {

unsigned long main_thread;
linnet_stop *main_flag; /* never freed: the handler may be running late, on another thread */
bool main_flag_taken;   /* by an outer call, if a signal handler in Python starts another */
std::atomic<bool> was_interrupted;

void on_interrupt() {
    was_interrupted = true;
    linnet_stop_request(main_flag);
}

/* False if the program ignores Ctrl-C, or lets it end the process. */
bool start_listening() {
    was_interrupted = false;
    linnet_stop_clear(main_flag);
    return os_listen_for_interrupt(on_interrupt);
}

void after_fork() {
    if (main_flag_taken && main_thread != PyThread_get_thread_ident()) {
        os_stop_listening_for_interrupt();
        main_flag_taken = false;
    }
    main_thread = PyThread_get_thread_ident();
}

void set_terminate(RunControl &control, py::handle value) {
    control.terminate = py::require(PyObject_IsTrue(value.ptr()));
    if (control.terminate)
        std::for_each(control.running.begin(), control.running.end(), linnet_stop_request);
}

} // namespace

CallStop::CallStop(RunControl *with) : control(with) {
    /* So that nothing throws once there is a flag to give back. */
    if (control)
        control->running.reserve(control->running.size() + 1);
    listens = PyThread_get_thread_ident() == main_thread && !main_flag_taken && start_listening();
    if (listens) {
        main_flag_taken = true;
        flag = main_flag;
    } else {
        check(linnet_stop_create(&flag));
    }
    if (control)
        control->running.push_back(flag);
    if (control && control->terminate)
        linnet_stop_request(flag);
}

CallStop::~CallStop() {
    if (control)
        control->running.erase(std::find(control->running.begin(), control->running.end(), flag));
    if (listens) {
        os_stop_listening_for_interrupt();
        main_flag_taken = false;
    } else {
        linnet_stop_release(flag);
    }
}

bool CallStop::interrupted() const {
    return listens && was_interrupted;
}

void bind_stopping(py::scope &module) {
    py::class_<RunControl>(module, "linnet._core.RunControl")
        .def_property(
            "time_limit", [](RunControl &c) { return c.time_limit; },
            [](RunControl &c, double seconds) { c.time_limit = seconds; })
        .def_property(
            "enable_profiling", [](RunControl &c) { return c.enable_profiling; },
            [](RunControl &c, bool is_on) { c.enable_profiling = is_on; })
        .def_property(
            "profile_file_prefix", [](RunControl &c) { return to_str(c.profile_prefix.c_str()); },
            [](RunControl &c, py::handle prefix) { c.profile_prefix = to_name(prefix); })
        .def_property(
            "terminate", [](RunControl &c) { return c.terminate; }, set_terminate);
    py::object thread = py::import("threading").attr("main_thread")();
    main_thread = py::cast<unsigned long>(thread.attr("ident"));
    check(linnet_stop_create(&main_flag));
    if (!os_at_fork(nullptr, nullptr, after_fork))
        throw std::bad_alloc();
}
