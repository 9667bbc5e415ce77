#include "functions.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

namespace py {

void raise(PyObject *type, const std::string &message) {
    PyErr_SetString(type, message.c_str());
    throw error();
}

static std::string text_of(handle text) {
    return bytes(adopt(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"))).c_str();
}

std::string type_name_of(PyTypeObject *type) {
    return text_of(handle(reinterpret_cast<PyObject *>(type)).attr("__name__"));
}

std::string repr(handle value) {
    return text_of(adopt(PyObject_Repr(value.ptr())));
}

void raise_wrong_type(handle given, const char *wanted) {
    raise(PyExc_TypeError,
          std::string("expected ") + wanted + ", not " + type_name_of(Py_TYPE(given.ptr())));
}

bool to_bool(handle value) {
    if (!PyNumber_Check(value.ptr()))
        raise_wrong_type(value, "True or False");
    return require(PyObject_IsTrue(value.ptr()));
}

double to_double(handle value) {
    double number = PyFloat_AsDouble(value.ptr());
    if (number == -1 && PyErr_Occurred())
        throw error();
    return number;
}

unsigned long long to_integer(handle value, long long lowest, unsigned long long highest) {
    object whole = adopt(PyNumber_Index(value.ptr()));
    int beyond;
    long long number = PyLong_AsLongLongAndOverflow(whole.ptr(), &beyond);
    auto bits = beyond > 0 ? PyLong_AsUnsignedLongLong(whole.ptr())
                           : static_cast<unsigned long long>(number);
    bool is_negative = !beyond && number < 0;
    if (beyond < 0 || PyErr_Occurred() || (is_negative ? number < lowest : bits > highest)) {
        PyErr_Clear();
        raise(PyExc_TypeError, "expected a whole number from " + std::to_string(lowest) + " to " +
                                   std::to_string(highest) + ", not " + repr(whole));
    }
    return bits;
}

PyObject *pass_to_python() noexcept {
    try {
        throw;
    } catch (error &raised) {
        raised.restore();
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    } catch (const std::exception &other) {
        PyErr_SetString(PyExc_RuntimeError, other.what());
    }
    return nullptr;
}

static PyObject *call(const function &f, PyObject *const *arguments) {
    try {
        return f.invoke(f.target, arguments).release();
    } catch (const std::exception &) {
        return pass_to_python();
    }
}

/* ---- Functions. Python tells a C function nothing of which it is, so each has one of its own.
 * ---- */

struct entry {
    PyMethodDef definition;
    function target;
    bool is_method;
};

constexpr size_t MOST_FUNCTIONS = 96;
static entry entries[MOST_FUNCTIONS];
static size_t entry_count;

__attribute__((noinline)) static PyObject *dispatch(PyObject *self, PyObject *const *given,
                                                    Py_ssize_t count, const entry &e) {
    size_t wanted = e.target.arity - e.is_method;
    if (static_cast<size_t>(count) != wanted)
        return PyErr_Format(PyExc_TypeError, "%s() takes %zu arguments, not %zd",
                            e.definition.ml_name, wanted, count);
    PyObject *arguments[MOST_ARGUMENTS] = {self};
    std::copy_n(given, wanted, arguments + e.is_method);
    return call(e.target, arguments);
}

template <size_t index>
static PyObject *enter(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    return dispatch(self, given, count, entries[index]);
}

template <size_t... index> static auto entry_points(std::index_sequence<index...>) {
    return std::array{reinterpret_cast<void (*)()>(enter<index>)...};
}

void scope::add_function(const char *name, function target, bool is_method) {
    auto point = entry_points(std::make_index_sequence<MOST_FUNCTIONS>()).at(entry_count);
    entry &e = entries[entry_count++];
    e = {{name, reinterpret_cast<PyCFunction>(point), METH_FASTCALL}, target, is_method};
    set(name,
        adopt(is_method ? PyDescr_NewMethod(reinterpret_cast<PyTypeObject *>(raw), &e.definition)
                        : PyCFunction_NewEx(&e.definition, nullptr, nullptr)));
}

/* ---- Classes ---- */

struct property {
    PyGetSetDef definition;
    function get, set;
};

static PyObject *get_property(PyObject *self, void *closure) {
    return call(static_cast<property *>(closure)->get, &self);
}

static int set_property(PyObject *self, PyObject *value, void *closure) {
    PyObject *arguments[] = {self, value};
    if (!value)
        PyErr_SetString(PyExc_AttributeError, "the attribute cannot be deleted");
    return value && object::steal(call(static_cast<property *>(closure)->set, arguments)).is_valid()
               ? 0
               : -1;
}

void scope::add_property(const char *name, function getter, function setter) {
    static auto *all = new std::deque<property>;
    property &p = all->emplace_back();
    p = {{name, get_property, setter.target ? set_property : nullptr, nullptr, &p}, getter, setter};
    set(name, adopt(PyDescr_NewGetSet(reinterpret_cast<PyTypeObject *>(raw), &p.definition)));
}

object make_class(scope &module, const char *full_name, size_t size, newfunc create,
                  destructor destroy) {
    PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(create)},
                           {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                           {}};
    PyType_Spec spec = {full_name, static_cast<int>(size), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    object type = adopt(PyType_FromSpec(&spec));
    module.set(std::strrchr(full_name, '.') + 1, type);
    return type;
}

void free_instance(PyObject *self) {
    object type = object::steal(reinterpret_cast<PyObject *>(Py_TYPE(self)));
    reinterpret_cast<freefunc>(PyType_GetSlot(Py_TYPE(self), Py_tp_free))(self);
}

} // namespace py
