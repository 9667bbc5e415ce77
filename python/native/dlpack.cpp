/* DLPack's capsules, in both of their forms. */
#include "binding.h"

namespace {

struct DLTensor {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct DLManagedTensor {
    static constexpr const char *NAME = "dltensor", *USED = "used_dltensor";
    DLTensor tensor;
    void *context;
    void (*deleter)(DLManagedTensor *);
};

struct DLManagedTensorVersioned {
    static constexpr const char *NAME = "dltensor_versioned", *USED = "used_dltensor_versioned";
    uint32_t major = 1, minor = 1;
    void *context;
    void (*deleter)(DLManagedTensorVersioned *);
    uint64_t flags;
    DLTensor tensor;
};

constexpr uint64_t READ_ONLY = 1;

template <class Managed> constexpr bool is_versioned = !std::is_same_v<Managed, DLManagedTensor>;

std::vector<int64_t> dense_strides(const int64_t *shape, size_t rank) {
    std::vector<int64_t> strides(rank, 1);
    for (size_t axis = rank; axis > 1; axis--)
        strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
    return strides;
}

/* A capsule's destructor. One that was consumed has another name. */
template <class Managed> void release_unused(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::NAME))
        return;
    auto *managed = static_cast<Managed *>(PyCapsule_GetPointer(capsule, Managed::NAME));
    py::error pending;
    if (managed->deleter)
        managed->deleter(managed);
    pending.restore();
}

template <class Managed> py::object make_capsule(Managed *managed) {
    return py::adopt(PyCapsule_New(managed, Managed::NAME, release_unused<Managed>));
}

/* Consumes the capsule. The first of the results keeps its memory alive. */
template <class Managed> py::object open_capsule(py::handle capsule) {
    auto *managed = static_cast<Managed *>(PyCapsule_GetPointer(capsule.ptr(), Managed::NAME));
    bool is_writable = true;
    if constexpr (is_versioned<Managed>) {
        if (managed->major != 1)
            return py::none();
        is_writable = !(managed->flags & READ_ONLY);
    }
    py::object keeper = make_capsule(managed);
    PyCapsule_SetName(capsule.ptr(), Managed::USED);
    const DLTensor &t = managed->tensor;
    auto rank = static_cast<size_t>(t.rank);
    return py::make_tuple(
        keeper, reinterpret_cast<uintptr_t>(t.data) + t.byte_offset, is_writable,
        py::make_tuple(t.code, t.bits, t.lanes), to_shape(t.shape, rank),
        to_shape(t.strides ? t.strides : dense_strides(t.shape, rank).data(), rank),
        py::make_tuple(t.device_type, t.device_id));
}

py::object open_dlpack(py::handle capsule) {
    if (PyCapsule_IsValid(capsule.ptr(), DLManagedTensorVersioned::NAME))
        return open_capsule<DLManagedTensorVersioned>(capsule);
    return PyCapsule_IsValid(capsule.ptr(), DLManagedTensor::NAME)
               ? open_capsule<DLManagedTensor>(capsule)
               : py::none();
}

template <class Managed> struct Export {
    Managed managed = {};
    std::vector<int64_t> shape, strides;
    py::object owner;

    /* On any thread, perhaps after Python has ended. */
    static void release(Managed *managed) {
        if (!Py_IsInitialized())
            return;
        py::gil_scoped_acquire gil;
        delete static_cast<Export *>(managed->context);
    }
};

template <class Managed> py::object export_as(Tensor &tensor, DLTensor described) {
    const int64_t *dims = linnet_tensor_dims(tensor.held.get());
    auto rank = static_cast<size_t>(described.rank);
    auto e = std::make_unique<Export<Managed>>();
    e->shape.assign(dims, dims + rank);
    e->strides = dense_strides(dims, rank);
    e->owner = py::object(py::holder_of(tensor));
    described.shape = e->shape.data();
    described.strides = e->strides.data();
    e->managed.tensor = described;
    e->managed.deleter = Export<Managed>::release;
    if constexpr (is_versioned<Managed>)
        e->managed.flags = tensor.writable ? 0 : READ_ONLY;
    py::object capsule = make_capsule(&e->managed);
    Export<Managed> *handed = e.release();
    handed->managed.context = handed;
    return capsule;
}

py::object export_dlpack(Tensor &tensor, uint8_t code, int device_type, int device_id,
                         bool versioned) {
    const linnet_tensor *t = tensor.held.get();
    DLTensor described = {linnet_tensor_data(t),
                          device_type,
                          device_id,
                          static_cast<int32_t>(linnet_tensor_rank(t)),
                          code,
                          static_cast<uint8_t>(linnet_type_bits(linnet_tensor_type(t))),
                          1};
    return versioned ? export_as<DLManagedTensorVersioned>(tensor, described)
                     : export_as<DLManagedTensor>(tensor, described);
}

} // namespace

void bind_dlpack(py::scope &module) {
    module.def("open_dlpack", open_dlpack).def("export_dlpack", export_dlpack);
}
