/* Making values, and what is asked of any kind of them and of tensors. */
#include "ort_abi/value.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

OrtStatus *value_adopt(linnet_tensor *t, const OrtMemoryInfo *memory, OrtValue **out) {
    OrtValue *value = malloc(sizeof *value);
    if (!value) {
        linnet_tensor_release(t);
        return no_memory();
    }
    value_lend(value, t, memory);
    atomic_init(&value->references, 1);
    *out = value;
    return NULL;
}

static void describe(OrtValue *value, linnet_type type, const int64_t *dims, size_t rank,
                     const OrtMemoryInfo *memory) {
    atomic_init(&value->references, 0);
    value->type = type;
    value->rank = rank;
    for (size_t axis = 0; dims && axis < rank; axis++)
        value->dims[axis] = dims[axis];
    value->memory = *memory;
    value->deleter = NULL;
}

void value_lend(OrtValue *value, const linnet_tensor *t, const OrtMemoryInfo *memory) {
    describe(value, linnet_tensor_type(t), linnet_tensor_dims(t), linnet_tensor_rank(t), memory);
    value->size = size_of_tensor(t);
    value->data = linnet_tensor_data(t);
    value->is_external = false;
    value->tensor = (linnet_tensor *)t;
}

OrtStatus *value_view(OrtValue *value, linnet_type type, const int64_t *dims, size_t rank,
                      const void *data, const OrtMemoryInfo *memory) {
    ORT_TRY(from_engine(linnet_tensor_measure(type, dims, rank, &value->size)));
    describe(value, type, dims, rank, memory);
    value->data = (void *)data;
    value->is_external = true;
    value->tensor = NULL;
    return NULL;
}

bool value_has_shape(const OrtValue *value, const int64_t *dims, size_t rank) {
    return value->rank == rank && (!rank || memcmp(value->dims, dims, rank * sizeof *dims) == 0);
}

bool value_is_aligned(const OrtValue *value) {
    return value->data && (uintptr_t)value->data % max_size(linnet_type_size(value->type), 1) == 0;
}

OrtStatus *value_copy(linnet_type type, const int64_t *dims, size_t rank, const void *data,
                      OrtValue **out) {
    linnet_tensor *copy;
    ORT_TRY(from_engine(linnet_tensor_create_from(type, dims, rank, data, &copy)));
    return value_adopt(copy, &CPU_MEMORY, out);
}

OrtStatus *value_share(const OrtValue *value, OrtValue **out) {
    if (atomic_load_explicit(&value->references, memory_order_relaxed)) {
        *out = (OrtValue *)value;
        ref_retain(&(*out)->references);
        return NULL;
    }
    if (memory_kind(&value->memory) == LINNET_DEVICE_MEMORY)
        return BAD_ARGUMENT("a lent tensor in device memory cannot be kept");
    return value_copy(value->type, value->dims, value->rank, value->data, out);
}

OrtStatus *value_none(linnet_type optional, OrtValue **out) {
    linnet_tensor *none;
    ORT_TRY(from_engine(linnet_container_create(optional, NULL, 0, &none)));
    return value_adopt(none, &CPU_MEMORY, out);
}

void ort_ReleaseValue(OrtValue *value) {
    if (!value || !atomic_load_explicit(&value->references, memory_order_relaxed) ||
        !ref_release(&value->references))
        return;
    linnet_tensor_release(value->tensor);
    if (value->deleter && value->data)
        value->deleter->Free(value->deleter, value->data);
    free(value);
}

/* A view of the type and shape that a caller asked for, with no data yet. */
static OrtStatus *view_request(OrtValue *view, ONNXTensorElementDataType type, const int64_t *dims,
                               size_t rank, const OrtMemoryInfo *memory) {
    if (engine_type(type) == LINNET_UNDEFINED)
        return fail(ORT_NOT_IMPLEMENTED, "there is no element type %d", (int)type);
    return value_view(view, engine_type(type), dims, rank, NULL, memory);
}

/* Makes a counted value of a view. The tensor is made now, so that runs need not make one. */
static OrtStatus *keep_view(OrtValue *view, OrtAllocator *deleter, OrtValue **out) {
    if (memory_kind(&view->memory) != LINNET_DEVICE_MEMORY && value_is_aligned(view))
        ORT_TRY(from_engine(
            linnet_tensor_wrap(view->type, view->dims, view->rank, view->data, &view->tensor)));
    OrtValue *value = malloc(sizeof *value);
    if (!value) {
        linnet_tensor_release(view->tensor);
        return no_memory();
    }
    memcpy(value, view, sizeof *value);
    atomic_init(&value->references, 1);
    value->deleter = deleter;
    *out = value;
    return NULL;
}

static OrtStatus *wrap_given(OrtValue *view, OrtAllocator *deleter, void *data, size_t size,
                             OrtValue **out) {
    if (view->type == LINNET_STRING)
        return BAD_ARGUMENT(
            "strings cannot lie in the caller's memory: use CreateTensorAsOrtValue");
    if (view->size > (data ? size : 0))
        return BAD_ARGUMENT("%s %s needs %zu bytes, and %zu were given",
                            linnet_type_name(view->type), dims_text(view->dims, view->rank).text,
                            view->size, data ? size : 0);
    view->data = data;
    return keep_view(view, deleter, out);
}

OrtStatus *ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t size,
                                              const int64_t *dims, size_t rank,
                                              ONNXTensorElementDataType type, OrtValue **out) {
    GIVEN(memory && out);
    OrtValue view;
    ORT_TRY(view_request(&view, type, dims, rank, memory));
    return wrap_given(&view, NULL, data, size, out);
}

OrtStatus *ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data,
                                                        size_t size, const int64_t *dims,
                                                        size_t rank, ONNXTensorElementDataType type,
                                                        OrtValue **out) {
    GIVEN(deleter && out);
    OrtValue view;
    ORT_TRY(view_request(&view, type, dims, rank, deleter->Info(deleter)));
    return wrap_given(&view, deleter, data, size, out);
}

OrtStatus *ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *dims, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out) {
    GIVEN(allocator && out);
    for (size_t axis = 0; dims && axis < rank; axis++)
        if (dims[axis] < 0)
            return fail(ORT_FAIL, "axis %zu has the negative size %" PRId64, axis, dims[axis]);
    OrtValue view;
    ORT_TRY(view_request(&view, type, dims, rank, allocator->Info(allocator)));
    linnet_allocator *engine = allocator_engine(allocator);
    if (engine || allocator == default_allocator() || view.type == LINNET_STRING) {
        linnet_tensor *made;
        ORT_TRY(from_engine(linnet_tensor_allocate(engine, view.type, dims, rank, &made)));
        return value_adopt(made, &view.memory, out);
    }
    ORT_TRY(give_bytes(allocator, view.size, &view.data));
    OrtStatus *status = keep_view(&view, allocator, out);
    if (status && view.data)
        allocator->Free(allocator, view.data);
    return status;
}

/* ---- Any kind ---- */

static ONNXType kind_of_value(const OrtValue *value) {
    ONNXType kind = kind_of_type(value->type);
    /* An empty optional has the kind of what it lacks. */
    return kind == ONNX_TYPE_OPTIONAL ? kind_of_type((linnet_type)(value->type ^ LINNET_OPTIONAL))
                                      : kind;
}

OrtStatus *ort_GetValueType(const OrtValue *value, ONNXType *out) {
    GIVEN(value && out);
    *out = kind_of_value(value);
    return NULL;
}

OrtStatus *ort_IsTensor(const OrtValue *value, int *out) {
    GIVEN(value && out);
    *out = kind_of_value(value) == ONNX_TYPE_TENSOR;
    return NULL;
}

OrtStatus *ort_IsSparseTensor(const OrtValue *value, int *out) {
    GIVEN(value && out);
    *out = false;
    return NULL;
}

OrtStatus *ort_HasValue(const OrtValue *value, int *out) {
    GIVEN(value && out);
    *out = !(value->type & LINNET_OPTIONAL);
    return NULL;
}

OrtStatus *ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out) {
    GIVEN(value && out);

    *out = NULL;
    if (value->type & LINNET_OPTIONAL)
        return NULL;
    int rank = kind_of_type(value->type) == ONNX_TYPE_TENSOR ? (int)value->rank : NO_RANK;
    return type_info_create(&(linnet_port){"", value->type, rank, value->dims}, out);
}

/* ---- Tensors ---- */

OrtStatus *value_expect_tensor(const OrtValue *value) {
    if (!value)
        return BAD_ARGUMENT("the value is null");
    return is_container_type(value->type) ? fail(ORT_FAIL, "the value's type is %s, not a tensor",
                                                 linnet_type_name(value->type))
                                          : NULL;
}

OrtStatus *ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out) {
    GIVEN(out);
    ORT_TRY(value_expect_tensor(value));
    return shape_info_create(&(linnet_port){"", value->type, (int)value->rank, value->dims}, out);
}

OrtStatus *ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                         ONNXTensorElementDataType *type,
                                                         const int64_t **dims, size_t *rank) {
    GIVEN(type && dims && rank);
    ORT_TRY(with_code(ORT_INVALID_ARGUMENT, value_expect_tensor(value)));
    *type = ort_type(value->type);
    *dims = value->rank ? value->dims : NULL;
    *rank = value->rank;
    return NULL;
}

OrtStatus *ort_GetTensorData(const OrtValue *value, const void **out) {
    return ort_GetTensorMutableData((OrtValue *)value, (void **)out);
}

OrtStatus *ort_GetTensorMutableData(OrtValue *value, void **out) {
    GIVEN(out);
    ORT_TRY(value_expect_tensor(value));
    if (value->type == LINNET_STRING)
        return fail(ORT_NOT_IMPLEMENTED,
                    "Linnet's strings are not std::string: use GetStringTensorElement");
    *out = value->data;
    return NULL;
}

OrtStatus *ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out) {
    GIVEN(out);
    ORT_TRY(with_code(ORT_INVALID_ARGUMENT, value_expect_tensor(value)));
    if (value->type == LINNET_STRING)
        return BAD_ARGUMENT("a tensor of strings has no size in bytes");
    *out = value->size;
    return NULL;
}

OrtStatus *ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out) {
    GIVEN(out);
    ORT_TRY(value_expect_tensor(value));
    *out = &value->memory;
    return NULL;
}

OrtStatus *ort_TensorAt(OrtValue *value, const int64_t *position, size_t rank, void **out) {
    GIVEN(out && (position || !rank));
    ORT_TRY(value_expect_tensor(value));
    if (value->type == LINNET_STRING || !linnet_type_size(value->type))
        return BAD_ARGUMENT("an element of %s has no address", linnet_type_name(value->type));
    if (rank != value->rank)
        return BAD_ARGUMENT("a position of rank %zu is not in the shape %s", rank,
                            dims_text(value->dims, value->rank).text);
    size_t index = 0;
    for (size_t axis = 0; axis < rank; axis++) {
        if (position[axis] < 0 || position[axis] >= value->dims[axis])
            return BAD_ARGUMENT("%" PRId64 " is outside axis %zu of the shape %s", position[axis],
                                axis, dims_text(value->dims, value->rank).text);
        index = index * (size_t)value->dims[axis] + (size_t)position[axis];
    }
    *out = (char *)value->data + index * linnet_type_size(value->type);
    return NULL;
}
