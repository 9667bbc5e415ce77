/* Ctrl-C. Python's handler only leaves a note for the interpreter, which is waiting for the
 * library. So during a load or run on the main thread, a handler stands in front that stops it. */
#include "binding.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <pthread.h>

namespace {

unsigned long main_thread;
linnet_stop *main_flag; /* never freed: the handler may be running late, on another thread */
bool main_flag_taken;   /* by an outer call, if a signal handler in Python starts another */
struct sigaction outer_action;
std::atomic<bool> heard;

bool is_function(const struct sigaction &action) {
    return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void on_interrupt(int number, siginfo_t *about, void *context) {
    if (!is_function(outer_action))
        return;
    if (outer_action.sa_flags & SA_SIGINFO)
        outer_action.sa_sigaction(number, about, context);
    else
        outer_action.sa_handler(number);
    heard = true;
    linnet_stop_request(main_flag);
}

void stop_listening() {
    struct sigaction latest;
    sigaction(SIGINT, &outer_action, &latest);
    if (latest.sa_sigaction != on_interrupt)
        sigaction(SIGINT, &latest, nullptr);
}

/* False if the program has chosen to ignore the signal, or to die of it. */
bool start_listening() {
    heard = false;
    linnet_stop_clear(main_flag);
    struct sigaction action = {};
    action.sa_sigaction = on_interrupt;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    if (sigaction(SIGINT, &action, &outer_action))
        return false;
    if (!is_function(outer_action))
        stop_listening();
    return is_function(outer_action);
}

void after_fork() {
    if (main_flag_taken && main_thread != PyThread_get_thread_ident()) {
        stop_listening();
        main_flag_taken = false;
    }
    main_thread = PyThread_get_thread_ident();
}

void set_terminate(RunControl &control, nb::handle value) {
    control.terminate = static_cast<bool>(nb::bool_(value));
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
        stop_listening();
        main_flag_taken = false;
    } else {
        linnet_stop_release(flag);
    }
}

bool CallStop::interrupted() const {
    return listens && heard;
}

void bind_stopping(nb::module_ &module) {
    nb::class_<RunControl>(module, "RunControl")
        .def(nb::init<>())
        .def_rw("time_limit", &RunControl::time_limit)
        .def_prop_rw(
            "terminate", [](RunControl &c) { return c.terminate; }, set_terminate);
    nb::object thread = nb::module_::import_("threading").attr("main_thread")();
    main_thread = nb::cast<unsigned long>(thread.attr("ident"));
    check(linnet_stop_create(&main_flag));
    if (pthread_atfork(nullptr, nullptr, after_fork))
        throw std::bad_alloc();
}
