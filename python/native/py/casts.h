/* Between Python's objects and C++'s values. */
#ifndef LINNET_PYTHON_PY_CASTS_H
#define LINNET_PYTHON_PY_CASTS_H

#include "objects.h"

#include <limits>
#include <new>
#include <type_traits>
#include <vector>

namespace py {

/* An object of a class that functions.h has made for T. */
template <class T> struct instance {
    PyObject head;
    alignas(T) char storage[sizeof(T)];

    static inline PyTypeObject *type;

    static T &of(handle self) {
        return *std::launder(
            reinterpret_cast<T *>(reinterpret_cast<instance *>(self.ptr())->storage));
    }

    template <class... Arguments> static object make(PyTypeObject *as, Arguments &&...arguments) {
        object made = adopt(PyType_GenericAlloc(as, 0));
        try {
            new (reinterpret_cast<instance *>(made.ptr())->storage)
                T(std::forward<Arguments>(arguments)...);
        } catch (...) {
            /* It must not be destroyed. Only a lack of memory leads here. */
            made.release();
            throw;
        }
        return made;
    }
};

template <class T> bool isinstance(handle value) {
    return PyObject_TypeCheck(value.ptr(), instance<T>::type);
}

/* The object that holds this value. */
template <class T> handle holder_of(T &value) {
    return reinterpret_cast<PyObject *>(reinterpret_cast<char *>(&value) -
                                        offsetof(instance<T>, storage));
}

bool to_bool(handle value);
double to_double(handle value);
/* For an integer type with these limits. */
unsigned long long to_integer(handle value, long long lowest, unsigned long long highest);

template <class T> struct is_vector : std::false_type {};
template <class T> struct is_vector<std::vector<T>> : std::true_type {};

/* A bound class gives a reference into its object, and a pointer to one takes None too. */
template <class Wanted> decltype(auto) cast(handle value) {
    using T = std::remove_cv_t<std::remove_reference_t<Wanted>>;
    if constexpr (std::is_base_of_v<handle, T>) {
        return T(value);
    } else if constexpr (std::is_same_v<T, bool>) {
        return to_bool(value);
    } else if constexpr (std::is_same_v<T, double>) {
        return to_double(value);
    } else if constexpr (std::is_integral_v<T>) {
        using limits = std::numeric_limits<T>;
        return static_cast<T>(to_integer(value, limits::min(), limits::max()));
    } else if constexpr (is_vector<T>::value) {
        T items;
        for (handle item : each(value))
            items.push_back(cast<typename T::value_type>(item));
        return items;
    } else if constexpr (std::is_pointer_v<T>) {
        return value.is_none() ? nullptr : &cast<std::remove_pointer_t<T>>(value);
    } else {
        if (!isinstance<T>(value))
            raise_wrong_type(value, type_name_of(instance<T>::type).c_str());
        return instance<T>::of(value);
    }
}

template <class Given> object to_object(Given &&value) {
    using T = std::decay_t<Given>;
    if constexpr (std::is_base_of_v<object, T>)
        return std::forward<Given>(value);
    else if constexpr (std::is_base_of_v<handle, T>)
        return object(value);
    else if constexpr (std::is_same_v<T, bool>)
        return adopt(PyBool_FromLong(value));
    else if constexpr (std::is_floating_point_v<T>)
        return adopt(PyFloat_FromDouble(value));
    else if constexpr (std::is_unsigned_v<T>)
        return adopt(PyLong_FromUnsignedLongLong(value));
    else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
        return adopt(PyLong_FromLongLong(value));
    else if constexpr (std::is_same_v<T, const char *>)
        return adopt(PyUnicode_FromString(value));
    else
        return instance<T>::make(instance<T>::type, std::forward<Given>(value));
}

} // namespace py

#endif
