/* Python's objects, over the stable ABI of 3.10. No binding library offers that ABI by itself. The
 * names are pybind11's. All of this needs the GIL. */
#ifndef LINNET_PYTHON_PY_OBJECTS_H
#define LINNET_PYTHON_PY_OBJECTS_H

#include <Python.h>

#include <exception>
#include <string>
#include <utility>

namespace py {

class object;

/* A borrowed reference, or null. */
class handle {
  public:
    handle(PyObject *given = nullptr) : raw(given) {
    }
    PyObject *ptr() const {
        return raw;
    }
    bool is_valid() const {
        return raw;
    }
    bool is_none() const {
        return raw == Py_None;
    }
    object attr(const char *name) const;
    template <class Key> object operator[](Key key) const;
    template <class... Arguments> object operator()(Arguments &&...arguments) const;

  protected:
    PyObject *raw;
};

/* An owned reference, or null. */
class object : public handle {
  public:
    object() = default;
    explicit object(handle borrowed) : handle(borrowed) {
        Py_XINCREF(raw);
    }
    object(const object &other) : object(handle(other.raw)) {
    }
    object(object &&other) noexcept : handle(other.release()) {
    }
    object &operator=(object other) noexcept {
        std::swap(raw, other.raw);
        return *this;
    }
    ~object() {
        Py_XDECREF(raw);
    }
    PyObject *release() {
        return std::exchange(raw, nullptr);
    }
    static object steal(PyObject *owned) {
        object result;
        result.raw = owned;
        return result;
    }
};

/* Python's pending exception, taken over. */
class error : public std::exception {
  public:
    error() {
        PyObject *parts[3];
        PyErr_Fetch(&parts[0], &parts[1], &parts[2]);
        type = object::steal(parts[0]);
        value = object::steal(parts[1]);
        traceback = object::steal(parts[2]);
    }
    void restore() {
        PyErr_Restore(type.release(), value.release(), traceback.release());
    }

  private:
    object type, value, traceback;
};

[[noreturn]] void raise(PyObject *type, const std::string &message);
[[noreturn]] void raise_wrong_type(handle given, const char *wanted);

/* These two take the results of Python's own functions, and throw if those failed. */
inline object adopt(PyObject *made) {
    if (!made)
        throw error();
    return object::steal(made);
}

inline int require(int result) {
    if (result < 0)
        throw error();
    return result;
}

inline object none() {
    return object(Py_None);
}

inline object import(const char *name) {
    return adopt(PyImport_ImportModule(name));
}

std::string type_name_of(PyTypeObject *type);
std::string repr(handle value);

/* See casts.h. */
template <class T> object to_object(T &&value);

inline object handle::attr(const char *name) const {
    return adopt(PyObject_GetAttrString(raw, name));
}

template <class Key> object handle::operator[](Key key) const {
    return adopt(PyObject_GetItem(raw, to_object(key).ptr()));
}

template <class... Arguments> object handle::operator()(Arguments &&...arguments) const {
    return adopt(PyObject_CallFunctionObjArgs(
        raw, to_object(std::forward<Arguments>(arguments)).ptr()..., nullptr));
}

template <class... Items> object make_tuple(Items &&...items) {
    return adopt(PyTuple_Pack(sizeof...(items), to_object(std::forward<Items>(items)).ptr()...));
}

/* Any iterable, for a range-based loop. */
class each {
  public:
    explicit each(handle iterable) : iterator(adopt(PyObject_GetIter(iterable.ptr()))) {
    }
    each begin() {
        return ++*this;
    }
    std::nullptr_t end() const {
        return nullptr;
    }
    each &operator++() {
        item = object::steal(PyIter_Next(iterator.ptr()));
        if (!item.is_valid() && PyErr_Occurred())
            throw error();
        return *this;
    }
    bool operator!=(std::nullptr_t) const {
        return item.is_valid();
    }
    handle operator*() const {
        return item;
    }

  private:
    object iterator, item;
};

/* Each class below is made from an object of its type, and raises TypeError for any other. */

class bytes : public object {
  public:
    bytes(const void *data, size_t size)
        : object(adopt(PyBytes_FromStringAndSize(static_cast<const char *>(data),
                                                 static_cast<Py_ssize_t>(size)))) {
    }
    explicit bytes(handle given) : object(given) {
        if (!PyBytes_Check(raw))
            raise_wrong_type(given, "bytes");
    }
    const char *c_str() const {
        return PyBytes_AsString(raw);
    }
    size_t size() const {
        return static_cast<size_t>(PyBytes_Size(raw));
    }
};

class list : public object {
  public:
    list() : object(adopt(PyList_New(0))) {
    }
    explicit list(handle given) : object(given) {
        if (!PyList_Check(raw))
            raise_wrong_type(given, "a list");
    }
    size_t size() const {
        return static_cast<size_t>(PyList_Size(raw));
    }
    template <class T> void append(T &&item) {
        require(PyList_Append(raw, to_object(std::forward<T>(item)).ptr()));
    }
    each begin() const {
        return each(*this).begin();
    }
    std::nullptr_t end() const {
        return nullptr;
    }
};

class dict : public object {
  public:
    /* It holds the present pair, since the loop's body may change the dictionary. */
    struct iterator {
        handle of;
        Py_ssize_t position;
        object key, value;

        iterator &operator++() {
            PyObject *next_key = nullptr, *next_value = nullptr;
            bool has_next = PyDict_Next(of.ptr(), &position, &next_key, &next_value);
            object held_key(has_next ? next_key : nullptr);
            value = object(has_next ? next_value : nullptr);
            key = std::move(held_key);
            return *this;
        }
        bool operator!=(std::nullptr_t) const {
            return key.is_valid();
        }
        std::pair<handle, handle> operator*() const {
            return {key, value};
        }
    };

    dict() : object(adopt(PyDict_New())) {
    }
    explicit dict(handle given) : object(given) {
        if (!PyDict_Check(raw))
            raise_wrong_type(given, "a dictionary");
    }
    size_t size() const {
        return static_cast<size_t>(PyDict_Size(raw));
    }
    bool contains(const char *key) const {
        return PyDict_GetItemString(raw, key);
    }
    object values() const {
        return adopt(PyDict_Values(raw));
    }
    template <class Key, class Value> void set(Key &&key, Value &&value) {
        require(PyDict_SetItem(raw, to_object(std::forward<Key>(key)).ptr(),
                               to_object(std::forward<Value>(value)).ptr()));
    }
    iterator begin() const {
        return ++iterator{*this, 0};
    }
    std::nullptr_t end() const {
        return nullptr;
    }
};

/* Takes the GIL, on a thread that may not have it. */
class gil_scoped_acquire {
  public:
    gil_scoped_acquire() = default;
    gil_scoped_acquire(const gil_scoped_acquire &) = delete;
    ~gil_scoped_acquire() {
        PyGILState_Release(state);
    }

  private:
    PyGILState_STATE state = PyGILState_Ensure();
};

} // namespace py

#endif
