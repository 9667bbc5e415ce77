/* The module, and what all its parts need: errors, text and the GIL. */
#include "binding.h"

#include "platform/process.h"

#include <chrono>
#include <cstring>
#include <thread>

unsigned fork_depth;

nb::object adopt(PyObject *made) {
    if (!made)
        throw nb::python_error();
    return nb::steal(made);
}

void fail(linnet_code code, const std::string &message, int ort_code) {
    nb::object classify = nb::module_::import_("linnet.errors").attr("_class_of");
    nb::object text = adopt(PyUnicode_DecodeUTF8(
        message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
    PyErr_SetObject(classify(static_cast<int>(code), ort_code, text).ptr(), text.ptr());
    throw nb::python_error();
}

void check(linnet_status *status) {
    if (!status)
        return;
    std::unique_ptr<linnet_status, void (*)(linnet_status *)> held(status, linnet_status_free);
    fail(linnet_status_code(status), linnet_status_message(status), linnet_ort_code(status));
}

nb::object to_str(const char *bytes, size_t size) {
    return adopt(PyUnicode_DecodeUTF8(bytes, static_cast<Py_ssize_t>(size), "surrogateescape"));
}

nb::object to_str(const char *bytes) {
    return to_str(bytes ? bytes : "", bytes ? std::strlen(bytes) : 0);
}

nb::bytes to_bytes(nb::handle text) {
    if (PyBytes_Check(text.ptr()))
        return nb::borrow<nb::bytes>(text);
    nb::object encoded =
        adopt(PyUnicode_AsEncodedString(nb::str(text).ptr(), "utf-8", "surrogateescape"));
    return nb::borrow<nb::bytes>(encoded);
}

std::string to_name(nb::handle text) {
    if (!PyUnicode_Check(text.ptr()) && !PyBytes_Check(text.ptr()))
        fail(LINNET_INVALID_ARGUMENT,
             std::string("a name must be a string, not ") + Py_TYPE(text.ptr())->tp_name);
    nb::bytes bytes = to_bytes(text);
    if (std::strlen(bytes.c_str()) != bytes.size())
        fail(LINNET_INVALID_ARGUMENT, nb::repr(text).c_str() + std::string(" holds a NUL"));
    return bytes.c_str();
}

nb::tuple to_shape(const int64_t *dims, size_t rank) {
    nb::list sizes;
    for (size_t axis = 0; axis < rank; axis++)
        sizes.append(dims[axis]);
    return nb::tuple(sizes);
}

nb::dict to_dict(const linnet_property *properties, size_t count) {
    nb::dict result;
    for (size_t i = 0; i < count; i++)
        result[to_str(properties[i].key)] = to_str(properties[i].value);
    return result;
}

/* Python before 3.14 ends a daemon thread that wants the GIL during shutdown, by unwinding it. That
 * would run destructors without the GIL, so the thread waits for the exit, as it does in 3.14. */
void take_gil(PyThreadState *state) {
    try {
        PyEval_RestoreThread(state);
    } catch (...) {
        for (;;)
            std::this_thread::sleep_for(std::chrono::hours(1));
    }
}

NB_MODULE(_core, module) {
    /* Sessions that are alive at exit are the user's to leave. */
    nb::set_leak_warnings(false);
    if (!os_at_fork(nullptr, nullptr, [] { fork_depth++; }))
        throw std::bad_alloc();
    module.def("version", linnet_version);
    bind_stopping(module);
    bind_environment(module);
    bind_tensors(module);
    bind_hosting(module);
    bind_adapters(module);
    bind_model(module);
    bind_session(module);
    bind_onnxruntime(module);
    bind_entries(module);
}
