/* The little of NumPy's C ABI that is needed, which is the same in versions 1 and 2. Its own
 * headers differ by platform, so a cross build would need a copy of NumPy for each. */
#ifndef LINNET_PYTHON_NUMPY_H
#define LINNET_PYTHON_NUMPY_H

#include "py/casts.h"

namespace numpy {

enum {
    BOOL,
    BYTE,
    UBYTE,
    SHORT,
    USHORT,
    INT,
    UINT,
    LONG,
    ULONG,
    LONGLONG,
    ULONGLONG,
    FLOAT,
    DOUBLE
};
enum { HALF = 23, C_CONTIGUOUS = 0x1, ALIGNED = 0x100, WRITEABLE = 0x400 };

struct Descr {
    PyObject head;
    PyTypeObject *scalar_type;
    char kind, letter, byte_order, flags;
    int type_number;
};

struct Array {
    PyObject head;
    char *data;
    int rank;
    Py_ssize_t *dims, *strides;
    PyObject *base;
    Descr *descr;
    int flags;
};

struct Api {
    PyTypeObject *array_type;
    PyObject *(*DescrFromType)(int number);
    /* Each of these takes over the reference to its second argument. */
    PyObject *(*NewFromDescr)(PyTypeObject *, PyObject *descr, int rank, const Py_ssize_t *dims,
                              const Py_ssize_t *strides, void *data, int flags, PyObject *);
    int (*SetBaseObject)(PyObject *array, PyObject *base);
};

inline Api import_api() {
    constexpr unsigned NEWEST_ABI = 0x02000000;
    py::object module = py::import("numpy");
    bool is_first = py::cast<bool>(module.attr("__version__").attr("startswith")("1."));
    py::object capsule = py::import(is_first ? "numpy.core.multiarray" : "numpy._core.multiarray")
                             .attr("_ARRAY_API");
    auto *table = static_cast<void **>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
    if (!table)
        throw py::error();
    if (reinterpret_cast<unsigned (*)()>(table[0])() > NEWEST_ABI)
        py::raise(PyExc_ImportError, "this NumPy has a newer C ABI than Linnet knows");
    return {static_cast<PyTypeObject *>(table[2]),
            reinterpret_cast<decltype(Api::DescrFromType)>(table[45]),
            reinterpret_cast<decltype(Api::NewFromDescr)>(table[94]),
            reinterpret_cast<decltype(Api::SetBaseObject)>(table[282])};
}

} // namespace numpy

#endif
