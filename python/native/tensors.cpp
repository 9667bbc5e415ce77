/* Tensors, to and from NumPy. */
#include "binding.h"
#include "numpy.h"

#include <algorithm>

namespace {

using Dims = std::vector<int64_t>;

numpy::Api np;

constexpr int DENSE = numpy::C_CONTIGUOUS | numpy::ALIGNED;
constexpr bool HAS_WIDE_LONG = sizeof(long) == 8;

/* A type's first row gives the dtype that NumPy itself would. */
constexpr struct {
    int numpy;
    linnet_type type;
} NATIVE_TYPES[] = {
    {numpy::FLOAT, LINNET_FLOAT32},
    {numpy::LONG, HAS_WIDE_LONG ? LINNET_INT64 : LINNET_INT32},
    {numpy::LONGLONG, LINNET_INT64},
    {numpy::INT, LINNET_INT32},
    {numpy::BOOL, LINNET_BOOL},
    {numpy::HALF, LINNET_FLOAT16},
    {numpy::DOUBLE, LINNET_FLOAT64},
    {numpy::UBYTE, LINNET_UINT8},
    {numpy::BYTE, LINNET_INT8},
    {numpy::USHORT, LINNET_UINT16},
    {numpy::SHORT, LINNET_INT16},
    {numpy::ULONG, HAS_WIDE_LONG ? LINNET_UINT64 : LINNET_UINT32},
    {numpy::ULONGLONG, LINNET_UINT64},
    {numpy::UINT, LINNET_UINT32},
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

py::object dtype_of(linnet_type type) {
    for (auto entry : NATIVE_TYPES)
        if (entry.type == type)
            return py::adopt(np.DescrFromType(entry.numpy));
    return py::import("linnet._types").attr("dtype_of")(static_cast<int>(type));
}

/* With null data, the array has memory of its own. */
py::object new_array(const linnet_tensor *like, py::object dtype, void *data, int flags) {
    Py_ssize_t dims[LINNET_MAX_RANK];
    size_t rank = linnet_tensor_rank(like);
    std::copy_n(linnet_tensor_dims(like), rank, dims);
    return py::adopt(np.NewFromDescr(np.array_type, dtype.release(), static_cast<int>(rank), dims,
                                     nullptr, data, flags, nullptr));
}

numpy::Array *as_array(py::handle array) {
    return reinterpret_cast<numpy::Array *>(array.ptr());
}

py::object view_of(const linnet_tensor *tensor, py::handle owner, bool writable) {
    py::object array =
        new_array(tensor, dtype_of(linnet_tensor_type(tensor)), linnet_tensor_data(tensor),
                  DENSE | (writable ? numpy::WRITEABLE : 0));
    py::require(np.SetBaseObject(array.ptr(), py::object(owner).release()));
    return array;
}

py::object strings_of(const linnet_tensor *tensor) {
    py::object array = new_array(tensor, dtype_of(LINNET_STRING), nullptr, 0);
    auto *items = reinterpret_cast<PyObject **>(as_array(array)->data);
    for (size_t i = 0, size = 0, count = linnet_tensor_count(tensor); i < count; i++) {
        const char *bytes = linnet_tensor_string(tensor, i, &size);
        Py_DecRef(std::exchange(items[i], to_str(bytes, size).release()));
    }
    return array;
}

/* NumPy gives a byte to an element of fewer bits. Float32 holds each of their values exactly. */
py::object unpacked(const linnet_tensor *tensor) {
    py::object dtype = dtype_of(linnet_tensor_type(tensor));
    Tensor wide = make_tensor(linnet_tensor_convert, tensor, LINNET_FLOAT32);
    return view_of(wide.held.get(), py::none(), false).attr("astype")(dtype);
}

py::object container_of(const linnet_tensor *tensor, py::handle owner, bool writable) {
    py::list items;
    for (size_t i = 0; i < linnet_container_count(tensor); i++)
        items.append(to_python(linnet_container_item(tensor, i), owner, writable));
    linnet_type type = linnet_tensor_type(tensor);
    if (type & LINNET_OPTIONAL)
        return items.size() ? py::object(items[0]) : py::none();
    if (type & LINNET_SEQUENCE)
        return std::move(items);
    py::dict map;
    if (items.size() == 2) {
        py::list keys(items[0].attr("tolist")()), values(items[1].attr("tolist")());
        for (size_t i = 0; i < keys.size(); i++)
            map.set(py::object(keys[i]), values[i]);
    }
    return std::move(map);
}

Tensor wrap_memory(int type, const Dims &dims, uintptr_t address, Allocator *allocator,
                   py::object owner, bool writable) {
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

Tensor from_strings(const Dims &dims, const py::list &texts) {
    Tensor result = allocate_tensor(LINNET_STRING, dims, nullptr);
    for (size_t i = 0; i < texts.size(); i++) {
        py::bytes bytes = to_bytes(py::object(texts[i]));
        check(linnet_tensor_set_string(result.held.get(), i, bytes.c_str(), bytes.size()));
    }
    return result;
}

Tensor from_items(int type, const py::list &items) {
    std::vector<const linnet_tensor *> tensors;
    for (py::handle item : items)
        tensors.push_back(py::cast<Tensor>(item).held.get());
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

py::object shape_of(const Tensor &t) {
    return to_shape(linnet_tensor_dims(t.held.get()), linnet_tensor_rank(t.held.get()));
}

} // namespace

TensorPointer wrap_array(py::handle value) {
    linnet_tensor *made = nullptr;
    const numpy::Array *array = as_array(value);
    if (PyObject_TypeCheck(value.ptr(), np.array_type) && (array->flags & DENSE) == DENSE &&
        array->descr->byte_order != '>' && array->rank <= LINNET_MAX_RANK) {
        int64_t dims[LINNET_MAX_RANK];
        auto rank = static_cast<size_t>(array->rank);
        std::copy_n(array->dims, rank, dims);
        for (auto entry : NATIVE_TYPES) {
            if (entry.numpy == array->descr->type_number) {
                check(linnet_tensor_wrap(entry.type, dims, rank, array->data, &made));
                break;
            }
        }
    }
    return {made, linnet_tensor_release};
}

py::object to_python(const linnet_tensor *tensor, py::handle owner, bool writable) {
    linnet_type type = linnet_tensor_type(tensor);
    if (type > 0xff)
        return container_of(tensor, owner, writable);
    if (type == LINNET_STRING)
        return strings_of(tensor);
    if (linnet_tensor_memory_kind(tensor) == LINNET_DEVICE_MEMORY)
        fail(LINNET_INVALID_ARGUMENT, "the tensor is in device memory; copy it to the host first");
    return linnet_type_size(type) ? view_of(tensor, owner, writable) : unpacked(tensor);
}

void bind_tensors(py::scope &module) {
    np = numpy::import_api();
    module.def("type_bits", [](int type) { return linnet_type_bits(type_of(type)); });
    py::class_<Tensor>(module, "linnet._core.Tensor")
        .def_static("wrap", wrap_memory)
        .def_static("allocate", allocate_tensor)
        .def_static("from_strings", from_strings)
        .def_static("from_items", from_items)
        .def_property("writable", [](Tensor &t) { return t.writable; })
        .def_property("type",
                      [](Tensor &t) { return static_cast<int>(linnet_tensor_type(t.held.get())); })
        .def_property("shape", shape_of)
        .def_property("on_device",
                      [](Tensor &t) {
                          return linnet_tensor_memory_kind(t.held.get()) == LINNET_DEVICE_MEMORY;
                      })
        .def_property(
            "address",
            [](Tensor &t) { return reinterpret_cast<uintptr_t>(linnet_tensor_data(t.held.get())); })
        .def("value",
             [](Tensor &t) { return to_python(t.held.get(), py::holder_of(t), t.writable); })
        .def("convert",
             [](Tensor &t, int type) {
                 return make_tensor(linnet_tensor_convert, t.held.get(), type_of(type));
             })
        .def("copy_from", copy_tensor);
}
