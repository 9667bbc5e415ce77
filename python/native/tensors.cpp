/* Tensors, to and from NumPy and DLPack. */
#include "binding.h"

#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>

namespace {

using Dims = std::vector<int64_t>;

constexpr struct {
    int numpy;
    linnet_type type;
} NATIVE_TYPES[] = {
    {NPY_FLOAT32, LINNET_FLOAT32}, {NPY_INT64, LINNET_INT64},     {NPY_INT32, LINNET_INT32},
    {NPY_BOOL, LINNET_BOOL},       {NPY_FLOAT16, LINNET_FLOAT16}, {NPY_FLOAT64, LINNET_FLOAT64},
    {NPY_UINT8, LINNET_UINT8},     {NPY_INT8, LINNET_INT8},       {NPY_UINT16, LINNET_UINT16},
    {NPY_INT16, LINNET_INT16},     {NPY_UINT32, LINNET_UINT32},   {NPY_UINT64, LINNET_UINT64},
};

linnet_type type_of(int number) {
    return static_cast<linnet_type>(number);
}

/* `make` is a function of the library, whose last parameter receives a tensor. */
template <class Make, class... Arguments> Tensor make_tensor(Make make, Arguments... arguments) {
    linnet_tensor *made = nullptr;
    check(make(arguments..., &made));
    Tensor result;
    result.held.reset(made);
    return result;
}

nb::object dtype_of(linnet_type type) {
    for (auto entry : NATIVE_TYPES)
        if (entry.type == type)
            return adopt(reinterpret_cast<PyObject *>(PyArray_DescrFromType(entry.numpy)));
    return nb::module_::import_("linnet._types").attr("dtype_of")(static_cast<int>(type));
}

/* With null data, the array has memory of its own. */
nb::object new_array(const linnet_tensor *like, nb::object dtype, void *data, int flags) {
    npy_intp dims[LINNET_MAX_RANK];
    size_t rank = linnet_tensor_rank(like);
    std::copy_n(linnet_tensor_dims(like), rank, dims);
    auto *description = reinterpret_cast<PyArray_Descr *>(dtype.release().ptr());
    return adopt(PyArray_NewFromDescr(&PyArray_Type, description, static_cast<int>(rank), dims,
                                      nullptr, data, flags, nullptr));
}

PyArrayObject *as_array(nb::handle array) {
    return reinterpret_cast<PyArrayObject *>(array.ptr());
}

nb::object view_of(const linnet_tensor *tensor, nb::handle owner, bool writable) {
    nb::object array =
        new_array(tensor, dtype_of(linnet_tensor_type(tensor)), linnet_tensor_data(tensor),
                  writable ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO);
    if (PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()))
        throw nb::python_error();
    return array;
}

nb::object strings_of(const linnet_tensor *tensor) {
    nb::object array = new_array(tensor, dtype_of(LINNET_STRING), nullptr, 0);
    auto *items = static_cast<PyObject **>(PyArray_DATA(as_array(array)));
    for (size_t i = 0, size = 0, count = linnet_tensor_count(tensor); i < count; i++) {
        const char *bytes = linnet_tensor_string(tensor, i, &size);
        Py_XSETREF(items[i], to_str(bytes, size).release().ptr());
    }
    return array;
}

/* NumPy gives a byte to an element of fewer bits. Float32 holds each of their values exactly. */
nb::object unpacked(const linnet_tensor *tensor) {
    nb::object dtype = dtype_of(linnet_tensor_type(tensor));
    Tensor wide = make_tensor(linnet_tensor_convert, tensor, LINNET_FLOAT32);
    return view_of(wide.held.get(), nb::none(), false).attr("astype")(dtype);
}

nb::object container_of(const linnet_tensor *tensor, nb::handle owner, bool writable) {
    nb::list items;
    for (size_t i = 0; i < linnet_container_count(tensor); i++)
        items.append(to_python(linnet_container_item(tensor, i), owner, writable));
    linnet_type type = linnet_tensor_type(tensor);
    if (type & LINNET_OPTIONAL)
        return items.size() ? nb::object(items[0]) : nb::none();
    if (type & LINNET_SEQUENCE)
        return std::move(items);
    nb::dict map;
    if (items.size() == 2) {
        nb::list keys(items[0].attr("tolist")()), values(items[1].attr("tolist")());
        for (size_t i = 0; i < keys.size(); i++)
            map[nb::object(keys[i])] = values[i];
    }
    return std::move(map);
}

Tensor wrap_memory(int type, const Dims &dims, uintptr_t address, Allocator *allocator,
                   nb::object owner, bool writable) {
    Tensor result =
        make_tensor(linnet_tensor_wrap_in, allocator ? allocator->raw : nullptr, type_of(type),
                    dims.data(), dims.size(), reinterpret_cast<void *>(address));
    result.owner = std::move(owner);
    result.writable = writable;
    return result;
}

Tensor allocate_tensor(int type, const Dims &dims, Allocator *allocator) {
    return allocator ? make_tensor(linnet_tensor_allocate, allocator->raw, type_of(type),
                                   dims.data(), dims.size())
                     : make_tensor(linnet_tensor_create, type_of(type), dims.data(), dims.size());
}

Tensor from_strings(const Dims &dims, const nb::list &texts) {
    Tensor result = allocate_tensor(LINNET_STRING, dims, nullptr);
    for (size_t i = 0; i < texts.size(); i++) {
        nb::bytes bytes = to_bytes(nb::object(texts[i]));
        check(linnet_tensor_set_string(result.held.get(), i, bytes.c_str(), bytes.size()));
    }
    return result;
}

Tensor from_items(int type, const nb::list &items) {
    std::vector<const linnet_tensor *> tensors;
    for (nb::handle item : items)
        tensors.push_back(nb::cast<Tensor &>(item).held.get());
    return make_tensor(linnet_container_create, type_of(type), tensors.data(), tensors.size());
}

void copy_tensor(Tensor &to, const Tensor &from) {
    if (!to.writable)
        fail(LINNET_INVALID_ARGUMENT, "the tensor's memory is read-only");
    auto copy = [&] { return linnet_tensor_copy(to.held.get(), from.held.get()); };
    /* Other threads must not read strings while they are replaced. */
    linnet_type type = linnet_tensor_type(to.held.get());
    check(type == LINNET_STRING || type > 0xff ? copy() : without_gil(copy));
}

/* Consumes a DLPack capsule. The first of the results keeps its memory alive. */
template <class Array> nb::object open_capsule(nb::handle capsule) {
    auto array = std::make_unique<Array>();
    if (!nb::try_cast(capsule, *array, false))
        return nb::none();
    const Array &a = *array;
    nb::capsule keeper(&a, [](void *held) noexcept { delete static_cast<Array *>(held); });
    array.release();
    return nb::make_tuple(keeper, reinterpret_cast<uintptr_t>(a.data()), !Array::ReadOnly,
                          nb::make_tuple(a.dtype().code, a.dtype().bits, a.dtype().lanes),
                          to_shape(a.shape_ptr(), a.ndim()), to_shape(a.stride_ptr(), a.ndim()),
                          nb::make_tuple(a.device_type(), a.device_id()));
}

nb::object open_dlpack(nb::handle capsule) {
    nb::object fields = open_capsule<nb::ndarray<>>(capsule);
    return fields.is_none() ? open_capsule<nb::ndarray<nb::ro>>(capsule) : fields;
}

nb::object export_tensor(Tensor &tensor, uint8_t code, int device_type, int device_id) {
    const linnet_tensor *t = tensor.held.get();
    const int64_t *dims = linnet_tensor_dims(t);
    std::vector<size_t> shape(dims, dims + linnet_tensor_rank(t));
    nb::dlpack::dtype dtype{code, static_cast<uint8_t>(linnet_type_bits(linnet_tensor_type(t))), 1};
    auto as = [&](auto empty) {
        return nb::cast(decltype(empty)(linnet_tensor_data(t), shape.size(), shape.data(),
                                        nb::find(tensor), nullptr, dtype, device_type, device_id));
    };
    return tensor.writable ? as(nb::ndarray<nb::array_api>())
                           : as(nb::ndarray<nb::array_api, nb::ro>());
}

nb::tuple shape_of(const Tensor &t) {
    return to_shape(linnet_tensor_dims(t.held.get()), linnet_tensor_rank(t.held.get()));
}

} // namespace

TensorPointer wrap_array(nb::handle value) {
    linnet_tensor *made = nullptr;
    PyArrayObject *array = as_array(value);
    if (PyArray_Check(value.ptr()) && PyArray_ISCARRAY_RO(array) &&
        PyArray_NDIM(array) <= LINNET_MAX_RANK) {
        int64_t dims[LINNET_MAX_RANK];
        auto rank = static_cast<size_t>(PyArray_NDIM(array));
        std::copy_n(PyArray_DIMS(array), rank, dims);
        for (auto entry : NATIVE_TYPES) {
            if (entry.numpy == PyArray_TYPE(array)) {
                check(linnet_tensor_wrap(entry.type, dims, rank, PyArray_DATA(array), &made));
                break;
            }
        }
    }
    return {made, linnet_tensor_release};
}

nb::object to_python(const linnet_tensor *tensor, nb::handle owner, bool writable) {
    linnet_type type = linnet_tensor_type(tensor);
    if (type > 0xff)
        return container_of(tensor, owner, writable);
    if (type == LINNET_STRING)
        return strings_of(tensor);
    if (linnet_tensor_memory_kind(tensor) == LINNET_DEVICE_MEMORY)
        fail(LINNET_INVALID_ARGUMENT, "the tensor is in device memory; copy it to the host first");
    return linnet_type_size(type) ? view_of(tensor, owner, writable) : unpacked(tensor);
}

void bind_tensors(nb::module_ &module) {
    if (PyArray_ImportNumPyAPI() < 0)
        throw nb::python_error();
    module.def("type_bits", [](int type) { return linnet_type_bits(type_of(type)); });
    module.def("open_dlpack", open_dlpack);
    nb::class_<Tensor>(module, "Tensor")
        .def_static("wrap", wrap_memory, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
                    nb::arg().none(), nb::arg())
        .def_static("allocate", allocate_tensor, nb::arg(), nb::arg(), nb::arg().none())
        .def_static("from_strings", from_strings)
        .def_static("from_items", from_items)
        .def_ro("writable", &Tensor::writable)
        .def_prop_ro("type", [](Tensor &t) { return int{linnet_tensor_type(t.held.get())}; })
        .def_prop_ro("shape", shape_of)
        .def_prop_ro("on_device",
                     [](Tensor &t) {
                         return linnet_tensor_memory_kind(t.held.get()) == LINNET_DEVICE_MEMORY;
                     })
        .def_prop_ro(
            "address",
            [](Tensor &t) { return reinterpret_cast<uintptr_t>(linnet_tensor_data(t.held.get())); })
        .def("value", [](Tensor &t) { return to_python(t.held.get(), nb::find(t), t.writable); })
        .def("convert",
             [](Tensor &t, int type) {
                 return make_tensor(linnet_tensor_convert, t.held.get(), type_of(type));
             })
        .def("copy_from", copy_tensor)
        .def("export", export_tensor);
}
