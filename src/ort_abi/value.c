/* Making values, and what is asked of any kind of them and of tensors. */
#include "ort_abi/value.h"

#include "ort_abi/types.h"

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

void value_lend(OrtValue *value, const linnet_tensor *t, const OrtMemoryInfo *memory) {
    atomic_init(&value->references, 0);
    value->tensor = (linnet_tensor *)t;
    value->memory = *memory;
    value->deleter = NULL;
}

OrtStatus *value_view(OrtValue *value, linnet_type type, const int64_t *dims, size_t rank,
                      const void *data, const OrtMemoryInfo *memory) {
    value_lend(value, &value->wrapped, memory);
    value->wrapped = (linnet_tensor){.name = ""};
    ORT_TRY(from_engine(tensor_describe(&value->wrapped.view, type, dims, rank)));
    value->wrapped.view.data = (void *)data;
    return NULL;
}

static OrtStatus *copy_tensor(const linnet_tensor *from, OrtValue **out) {
    linnet_tensor *copy;
    ORT_TRY(from_engine(tensor_allocate(NULL, &from->view, "", &copy)));
    OrtStatus *status =
        tensor_count(&from->view) ? from_engine(linnet_tensor_copy(copy, from)) : NULL;
    if (!status)
        return value_adopt(copy, &CPU_MEMORY, out);
    linnet_tensor_release(copy);
    return status;
}

OrtStatus *value_copy(linnet_type type, const int64_t *dims, size_t rank, const void *data,
                      OrtValue **out) {
    OrtValue view;
    ORT_TRY(value_view(&view, type, dims, rank, data, &CPU_MEMORY));
    return copy_tensor(view.tensor, out);
}

OrtStatus *value_share(const OrtValue *value, OrtValue **out) {
    if (atomic_load_explicit(&value->references, memory_order_relaxed)) {
        *out = (OrtValue *)value;
        ref_retain(&(*out)->references);
        return NULL;
    }
    if (memory_kind(&value->memory) == LINNET_DEVICE_MEMORY)
        return BAD_ARGUMENT("a lent tensor in device memory cannot be kept");
    return copy_tensor(value->tensor, out);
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
    if (value->tensor != &value->wrapped)
        linnet_tensor_release(value->tensor);
    else if (value->deleter && value->wrapped.view.data)
        value->deleter->Free(value->deleter, value->wrapped.view.data);
    free(value);
}

static OrtStatus *check_request(ONNXTensorElementDataType type, const int64_t *dims, size_t rank,
                                tensor *t) {
    if (engine_type(type) == LINNET_UNDEFINED)
        return fail(ORT_NOT_IMPLEMENTED, "there is no element type %d", (int)type);
    return from_engine(tensor_describe(t, engine_type(type), dims, rank));
}

static OrtStatus *wrap(const tensor *t, const OrtMemoryInfo *memory, OrtAllocator *deleter,
                       OrtValue **out) {
    OrtValue *value = malloc(sizeof *value);
    ORT_NEED(value);
    *value = (OrtValue){1, &value->wrapped, *memory, deleter, {*t, .name = ""}};
    *out = value;
    return NULL;
}

static OrtStatus *wrap_given(const OrtMemoryInfo *memory, OrtAllocator *deleter, tensor *t,
                             void *data, size_t size, OrtValue **out) {
    if (t->type == LINNET_STRING)
        return BAD_ARGUMENT(
            "strings cannot lie in the caller's memory: use CreateTensorAsOrtValue");
    if (tensor_bytes(t) > (data ? size : 0))
        return BAD_ARGUMENT("%s %s needs %zu bytes, and %zu were given", linnet_type_name(t->type),
                            shape_text(t).text, tensor_bytes(t), data ? size : 0);
    t->data = data;
    return wrap(t, memory, deleter, out);
}

OrtStatus *ort_CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *memory, void *data, size_t size,
                                              const int64_t *dims, size_t rank,
                                              ONNXTensorElementDataType type, OrtValue **out) {
    GIVEN(memory && out);
    tensor t;
    ORT_TRY(check_request(type, dims, rank, &t));
    return wrap_given(memory, NULL, &t, data, size, out);
}

OrtStatus *ort_CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *deleter, void *data,
                                                        size_t size, const int64_t *dims,
                                                        size_t rank, ONNXTensorElementDataType type,
                                                        OrtValue **out) {
    GIVEN(deleter && out);
    tensor t;
    ORT_TRY(check_request(type, dims, rank, &t));
    return wrap_given(deleter->Info(deleter), deleter, &t, data, size, out);
}

OrtStatus *ort_CreateTensorAsOrtValue(OrtAllocator *allocator, const int64_t *dims, size_t rank,
                                      ONNXTensorElementDataType type, OrtValue **out) {
    GIVEN(allocator && out);
    tensor t;
    for (size_t axis = 0; dims && axis < rank; axis++)
        if (dims[axis] < 0)
            return fail(ORT_FAIL, "axis %zu has the negative size %" PRId64, axis, dims[axis]);
    ORT_TRY(check_request(type, dims, rank, &t));
    linnet_allocator *home = allocator_engine(allocator);
    if (home || allocator == default_allocator() || t.type == LINNET_STRING) {
        linnet_tensor *made;
        ORT_TRY(from_engine(tensor_allocate(home, &t, "", &made)));
        return value_adopt(made, allocator->Info(allocator), out);
    }
    ORT_TRY(give_bytes(allocator, tensor_bytes(&t), &t.data));
    OrtStatus *status = wrap(&t, allocator->Info(allocator), allocator, out);
    if (status && t.data)
        allocator->Free(allocator, t.data);
    return status;
}

/* ---- Any kind ---- */

static ONNXType kind_of_value(const OrtValue *value) {
    ONNXType kind = kind_of_type(value->tensor->view.type);
    /* An empty optional has the kind of what it lacks. */
    return kind == ONNX_TYPE_OPTIONAL
               ? kind_of_type((linnet_type)(value->tensor->view.type ^ LINNET_OPTIONAL))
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
    *out = !(value->tensor->view.type & LINNET_OPTIONAL);
    return NULL;
}

OrtStatus *ort_GetTypeInfo(const OrtValue *value, OrtTypeInfo **out) {
    GIVEN(value && out);
    const tensor *t = &value->tensor->view;
    *out = NULL;
    if (t->type & LINNET_OPTIONAL)
        return NULL;
    int rank = kind_of_type(t->type) == ONNX_TYPE_TENSOR ? t->rank : UNKNOWN_RANK;
    return type_info_create(&(linnet_port){"", t->type, rank, t->dims}, out);
}

/* ---- Tensors ---- */

OrtStatus *value_tensor(const OrtValue *value, const tensor **out) {
    if (!value)
        return BAD_ARGUMENT("the value is null");
    *out = &value->tensor->view;
    return kind_of_type((*out)->type) == ONNX_TYPE_TENSOR
               ? NULL
               : fail(ORT_FAIL, "the value is %s, not a tensor", type_text((*out)->type).text);
}

OrtStatus *ort_GetTensorTypeAndShape(const OrtValue *value, OrtTensorTypeAndShapeInfo **out) {
    GIVEN(out);
    const tensor *t;
    ORT_TRY(value_tensor(value, &t));
    return shape_info_create(&(linnet_port){"", t->type, t->rank, t->dims}, out);
}

OrtStatus *ort_GetTensorElementTypeAndShapeDataReference(const OrtValue *value,
                                                         ONNXTensorElementDataType *type,
                                                         const int64_t **dims, size_t *rank) {
    GIVEN(type && dims && rank);
    const tensor *t;
    ORT_TRY(with_code(ORT_INVALID_ARGUMENT, value_tensor(value, &t)));
    *type = ort_type(t->type);
    *dims = t->rank ? t->dims : NULL;
    *rank = (size_t)t->rank;
    return NULL;
}

OrtStatus *ort_GetTensorData(const OrtValue *value, const void **out) {
    return ort_GetTensorMutableData((OrtValue *)value, (void **)out);
}

OrtStatus *ort_GetTensorMutableData(OrtValue *value, void **out) {
    GIVEN(out);
    const tensor *t;
    ORT_TRY(value_tensor(value, &t));
    if (t->type == LINNET_STRING)
        return fail(ORT_NOT_IMPLEMENTED,
                    "Linnet's strings are not std::string: use GetStringTensorElement");
    *out = t->data;
    return NULL;
}

OrtStatus *ort_GetTensorSizeInBytes(const OrtValue *value, size_t *out) {
    GIVEN(out);
    const tensor *t;
    ORT_TRY(with_code(ORT_INVALID_ARGUMENT, value_tensor(value, &t)));
    if (t->type == LINNET_STRING)
        return BAD_ARGUMENT("a tensor of strings has no size in bytes");
    *out = tensor_bytes(t);
    return NULL;
}

OrtStatus *ort_GetTensorMemoryInfo(const OrtValue *value, const OrtMemoryInfo **out) {
    GIVEN(out);
    const tensor *t;
    ORT_TRY(value_tensor(value, &t));
    *out = &value->memory;
    return NULL;
}

OrtStatus *ort_TensorAt(OrtValue *value, const int64_t *position, size_t rank, void **out) {
    GIVEN(out && (position || !rank));
    const tensor *t;
    ORT_TRY(value_tensor(value, &t));
    if (type_in(t->type, TYPES_STRING | TYPES_PACKED))
        return BAD_ARGUMENT("an element of %s has no address", linnet_type_name(t->type));
    if (rank != (size_t)t->rank)
        return BAD_ARGUMENT("a position of rank %zu is not in the shape %s", rank,
                            shape_text(t).text);
    size_t index = 0;
    for (size_t axis = 0; axis < rank; axis++) {
        if (position[axis] < 0 || position[axis] >= t->dims[axis])
            return BAD_ARGUMENT("%" PRId64 " is outside axis %zu of the shape %s", position[axis],
                                axis, shape_text(t).text);
        index = index * (size_t)t->dims[axis] + (size_t)position[axis];
    }
    *out = (char *)t->data + index * linnet_type_size(t->type);
    return NULL;
}
