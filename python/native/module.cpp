/* The module, and what all its parts need: errors, text and the GIL. */
#include "binding.h"

#include "platform/process.h"
#include "platform/threads.h"

#include <cstring>

unsigned fork_depth;

void fail(linnet_code code, const std::string &message, int ort_code) {
    py::object classify = py::import("linnet.errors").attr("_class_of");
    py::object text = py::adopt(PyUnicode_DecodeUTF8(
        message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
    PyErr_SetObject(classify(static_cast<int>(code), ort_code, text).ptr(), text.ptr());
    throw py::error();
}

void check(linnet_status *status) {
    if (!status)
        return;
    std::unique_ptr<linnet_status, void (*)(linnet_status *)> held(status, linnet_status_free);
    fail(linnet_status_code(status), linnet_status_message(status), linnet_ort_code(status));
}

py::object to_str(const char *bytes, size_t size) {
    return py::adopt(PyUnicode_DecodeUTF8(bytes, static_cast<Py_ssize_t>(size), "surrogateescape"));
}

py::object to_str(const char *bytes) {
    return to_str(bytes ? bytes : "", bytes ? std::strlen(bytes) : 0);
}

py::bytes to_bytes(py::handle text) {
    if (PyBytes_Check(text.ptr()))
        return py::bytes(text);
    py::object string = py::adopt(PyObject_Str(text.ptr()));
    return py::bytes(
        py::adopt(PyUnicode_AsEncodedString(string.ptr(), "utf-8", "surrogateescape")));
}

std::string to_name(py::handle text) {
    if (!PyUnicode_Check(text.ptr()) && !PyBytes_Check(text.ptr()))
        fail(LINNET_INVALID_ARGUMENT,
             "a name must be a string, not " + py::type_name_of(Py_TYPE(text.ptr())));
    py::bytes bytes = to_bytes(text);
    if (std::strlen(bytes.c_str()) != bytes.size())
        fail(LINNET_INVALID_ARGUMENT, py::repr(text) + " holds a NUL");
    return bytes.c_str();
}

py::object to_shape(const int64_t *dims, size_t rank) {
    py::list sizes;
    for (size_t axis = 0; axis < rank; axis++)
        sizes.append(dims[axis]);
    return py::adopt(PyList_AsTuple(sizes.ptr()));
}

py::dict to_dict(const linnet_property *properties, size_t count) {
    py::dict result;
    for (size_t i = 0; i < count; i++)
        result.set(to_str(properties[i].key), to_str(properties[i].value));
    return result;
}

/* Python before 3.14 ends a daemon thread that wants the GIL during shutdown, by unwinding it. That
 * would run destructors without the GIL, so the thread waits for the exit, as it does in 3.14. */
void take_gil(PyThreadState *state) {
    os_call_or_park([](void *saved) { PyEval_RestoreThread(static_cast<PyThreadState *>(saved)); },
                    state);
}

static void bind_all(py::scope &module) {
    if (!os_at_fork(nullptr, nullptr, [] { fork_depth++; }))
        throw std::bad_alloc();
    module.def("version", linnet_version);
    bind_stopping(module);
    bind_environment(module);
    bind_tensors(module);
    bind_dlpack(module);
    bind_hosting(module);
    bind_adapters(module);
    bind_model(module);
    bind_session(module);
    bind_onnxruntime(module);
    bind_entries(module);
}

/* It does not say that it can do without the GIL, so a free-threaded Python turns that on. */
extern "C" LINNET_EXPORT PyObject *PyInit__core() {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "linnet._core", nullptr, -1};
    try {
        py::scope module(py::adopt(PyModule_Create(&definition)));
        bind_all(module);
        return module.release();
    } catch (const std::exception &) {
        return py::pass_to_python();
    }
}
