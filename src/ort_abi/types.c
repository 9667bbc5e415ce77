#include "ort_abi/types.h"

#include "ort_abi/ep_api.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ONNX Runtime numbers these three types in another order than ONNX does. */
static const linnet_type REORDERED[] = {LINNET_UINT2, LINNET_INT2, LINNET_FLOAT8E8M0};

ONNXTensorElementDataType ort_type(linnet_type element) {
    for (unsigned i = 0; i < COUNT_OF(REORDERED); i++)
        if (element == REORDERED[i])
            return (ONNXTensorElementDataType)(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 + i);
    return (ONNXTensorElementDataType)element;
}

linnet_type engine_type(ONNXTensorElementDataType element) {
    unsigned at = (unsigned)element - ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
    if (at < COUNT_OF(REORDERED))
        return REORDERED[at];
    return (unsigned)element > 0xff ? LINNET_UNDEFINED : (linnet_type)element;
}

ONNXType kind_of_type(linnet_type type) {
    if (type & LINNET_OPTIONAL)
        return ONNX_TYPE_OPTIONAL;
    if (type & LINNET_SEQUENCE)
        return ONNX_TYPE_SEQUENCE;
    return type & LINNET_MAP_KEYS ? ONNX_TYPE_MAP : ONNX_TYPE_TENSOR;
}

/* The type without its outermost container. For a map, that of its values. */
static linnet_type contained_type(linnet_type type) {
    if (type & LINNET_OPTIONAL)
        return (linnet_type)(type ^ LINNET_OPTIONAL);
    return (linnet_type)(type & LINNET_SEQUENCE ? type ^ LINNET_SEQUENCE : type & 0xff);
}

strbuf dims_text(const int64_t *dims, size_t rank) {
    strbuf text = {0};
    strbuf_printf(&text, "[");
    for (size_t axis = 0; axis < rank; axis++)
        strbuf_printf(&text, "%s%" PRId64, axis ? ", " : "", dims[axis]);
    strbuf_printf(&text, "]");
    return text;
}

/* Both lists are padded to the longer one, with free sizes and empty names. */
static OrtStatus *set_shape(region *memory, OrtTensorTypeAndShapeInfo *info, const int64_t *dims,
                            size_t dim_count, const char *const *names, size_t name_count) {
    size_t rank = max_size(dim_count, name_count);
    int64_t *new_dims = REGION_NEW(memory, int64_t, rank);
    const char **new_names = name_count ? REGION_NEW(memory, const char *, rank) : NULL;
    ORT_NEED(new_dims && (new_names || !name_count));
    for (size_t axis = 0; axis < rank; axis++) {
        new_dims[axis] = axis < dim_count ? max_int(dims[axis], -1) : -1;
        if (new_names)
            ORT_NEED(new_names[axis] = region_text(memory, axis < name_count ? names[axis] : ""));
    }
    info->has_shape = true;
    info->rank = rank;
    info->dims = new_dims;
    info->name_count = new_names ? rank : 0;
    info->names = new_names;
    return NULL;
}

static OrtStatus *copy_shape(region *memory, OrtTensorTypeAndShapeInfo *info,
                             const linnet_port *port) {
    size_t rank = (size_t)port->rank;
    info->type = (linnet_type)(port->type & 0xff);
    return port->rank < 0 ? NULL
                          : set_shape(memory, info, port->dims, rank, port->dim_names,
                                      port->dim_names ? rank : 0);
}

/* Frees `holder` on failure. */
static OrtStatus *fill_shape(OrtTensorTypeAndShapeInfo *info, const linnet_port *port,
                             void *holder) {
    OrtStatus *status = copy_shape(&info->memory, info, port);
    if (status) {
        region_free(&info->memory);
        free(holder);
    }
    return status;
}

OrtStatus *shape_info_create(const linnet_port *port, OrtTensorTypeAndShapeInfo **out) {
    OrtTensorTypeAndShapeInfo *info = calloc(1, sizeof *info);
    ORT_NEED(info);
    ORT_TRY(fill_shape(info, port, info));
    *out = info;
    return NULL;
}

OrtStatus *type_info_create(const linnet_port *port, OrtTypeInfo **out) {
    OrtTypeInfo *info = calloc(1, sizeof *info);
    ORT_NEED(info);
    info->type = port->type;
    ORT_TRY(fill_shape(&info->shape, port, info));
    *out = info;
    return NULL;
}

OrtStatus *type_info_fill(region *memory, const linnet_port *port, OrtTypeInfo *info) {
    *info = (OrtTypeInfo){port->type};
    return copy_shape(memory, &info->shape, port);
}

linnet_port port_of_shape(const OrtTensorTypeAndShapeInfo *info) {
    return (linnet_port){"", info->type, info->has_shape ? (int)info->rank : NO_RANK, info->dims,
                         info->name_count >= info->rank ? info->names : NULL};
}

/* ---- Tensors ---- */

OrtStatus *ort_CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out) {
    GIVEN(out);
    return shape_info_create(&(linnet_port){.type = LINNET_FLOAT32, .rank = NO_RANK}, out);
}

void ort_ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
    if (info)
        region_free(&info->memory);
    free(info);
}

OrtStatus *ort_SetTensorElementType(OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType type) {
    GIVEN(info);
    info->type = engine_type(type);
    return NULL;
}

OrtStatus *ort_SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *dims, size_t rank) {
    GIVEN(info && (dims || !rank));
    for (size_t axis = 0; axis < rank; axis++)
        if (dims[axis] < -1)
            return BAD_ARGUMENT("axis %zu has the size %" PRId64 ", and a free size is -1", axis,
                                dims[axis]);
    return set_shape(&info->memory, info, dims, rank, info->names, info->name_count);
}

OrtStatus *ort_SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names,
                                     size_t count) {
    GIVEN(info && (names || !count));
    return set_shape(&info->memory, info, info->dims, info->rank, names, count);
}

OrtStatus *ort_GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                    ONNXTensorElementDataType *out) {
    GIVEN(info && out);
    *out = ort_type(info->type);
    return NULL;
}

bool ort_TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
    return info->has_shape;
}

OrtStatus *ort_GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    GIVEN(info && out);
    *out = info->rank;
    return NULL;
}

OrtStatus *ort_GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *dims, size_t room) {
    GIVEN(info && (dims || !room));
    for (size_t axis = 0; axis < min_size(room, info->rank); axis++)
        dims[axis] = info->dims[axis];
    return NULL;
}

OrtStatus *ort_GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **names,
                                     size_t room) {
    GIVEN(info && (names || !room));
    for (size_t axis = 0; axis < min_size(room, max_size(info->rank, info->name_count)); axis++)
        names[axis] = axis < info->name_count ? info->names[axis] : "";
    return NULL;
}

OrtStatus *ort_GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    GIVEN(info && out);
    int64_t count = 1;
    for (size_t axis = 0; count >= 0 && axis < info->rank; axis++) {
        if (info->dims[axis] < 0)
            count = -1;
        else if (__builtin_mul_overflow(count, info->dims[axis], &count))
            return fail(ORT_FAIL, "the shape has too many elements to count");
    }
    *out = (size_t)count;
    return NULL;
}

/* ---- Any type ---- */

void ort_ReleaseTypeInfo(OrtTypeInfo *info) {
    if (info)
        region_free(&info->shape.memory);
    free(info);
}

void ort_ReleaseMapTypeInfo(OrtMapTypeInfo *info) {
    ort_ReleaseTypeInfo((OrtTypeInfo *)info);
}

void ort_ReleaseSequenceTypeInfo(OrtSequenceTypeInfo *info) {
    ort_ReleaseTypeInfo((OrtTypeInfo *)info);
}

static ONNXType kind_of_info(const OrtTypeInfo *info) {
    if (info->is_sparse)
        return ONNX_TYPE_SPARSETENSOR;
    return info->type ? kind_of_type(info->type) : ONNX_TYPE_UNKNOWN;
}

OrtStatus *ort_GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *out) {
    GIVEN(info && out);
    *out = kind_of_info(info);
    return NULL;
}

OrtStatus *ort_GetDenotationFromTypeInfo(const OrtTypeInfo *info, const char **out,
                                         size_t *length) {
    GIVEN(info && out && length);
    *out = "";
    *length = 0;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToTensorInfo(const OrtTypeInfo *info,
                                        const OrtTensorTypeAndShapeInfo **out) {
    GIVEN(info && out);
    *out = info->is_sparse || kind_of_info(info) == ONNX_TYPE_TENSOR ? &info->shape : NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **out) {
    GIVEN(info && out);
    *out = kind_of_info(info) == ONNX_TYPE_MAP ? (const OrtMapTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info,
                                              const OrtSequenceTypeInfo **out) {
    GIVEN(info && out);
    *out = kind_of_info(info) == ONNX_TYPE_SEQUENCE ? (const OrtSequenceTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info,
                                              const OrtOptionalTypeInfo **out) {
    GIVEN(info && out);
    *out = kind_of_info(info) == ONNX_TYPE_OPTIONAL ? (const OrtOptionalTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *ort_GetMapKeyType(const OrtMapTypeInfo *info, ONNXTensorElementDataType *out) {
    GIVEN(info && out);
    *out = ort_type((linnet_type)((((const OrtTypeInfo *)info)->type & LINNET_MAP_KEYS) >> 8));
    return NULL;
}

static OrtStatus *describe_items(const void *container_info, OrtTypeInfo **out) {
    const OrtTypeInfo *info = container_info;
    if (!info || !out)
        return BAD_ARGUMENT("the container's type or the place for that of its items is null");
    linnet_port port = port_of_shape(&info->shape);
    port.type = contained_type(info->type);
    return type_info_create(&port, out);
}

OrtStatus *ort_GetMapValueType(const OrtMapTypeInfo *info, OrtTypeInfo **out) {
    return describe_items(info, out);
}

OrtStatus *ort_GetSequenceElementType(const OrtSequenceTypeInfo *info, OrtTypeInfo **out) {
    return describe_items(info, out);
}

OrtStatus *ort_GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *info, OrtTypeInfo **out) {
    return describe_items(info, out);
}

/* ---- Types for the model editor ---- */

OrtStatus *ort_CreateTensorTypeInfo(const OrtTensorTypeAndShapeInfo *shape, OrtTypeInfo **out) {
    GIVEN(shape && out);
    linnet_port port = port_of_shape(shape);
    return type_info_create(&port, out);
}

OrtStatus *ort_CreateSparseTensorTypeInfo(const OrtTensorTypeAndShapeInfo *shape,
                                          OrtTypeInfo **out) {
    GIVEN(shape && out);
    ORT_TRY(ort_CreateTensorTypeInfo(shape, out));
    (*out)->is_sparse = true;
    return NULL;
}

/* `container` is its bits of a linnet_type, and `too_deep` those that the item cannot have. */
static OrtStatus *create_container_info(unsigned container, unsigned too_deep,
                                        const OrtTypeInfo *item, OrtTypeInfo **out) {
    if (item->is_sparse || item->type & too_deep)
        return fail(ORT_NOT_IMPLEMENTED,
                    "containers nest only as an optional sequence of maps of dense tensors");
    linnet_port port = port_of_shape(&item->shape);
    port.type = (linnet_type)(item->type | container);
    return type_info_create(&port, out);
}

OrtStatus *ort_CreateMapTypeInfo(ONNXTensorElementDataType keys, const OrtTypeInfo *values,
                                 OrtTypeInfo **out) {
    GIVEN(values && out);
    if (!engine_type(keys))
        return BAD_ARGUMENT("there is no element type %d for a map's keys", (int)keys);
    return create_container_info(LINNET_MAP_OF(engine_type(keys), 0),
                                 LINNET_MAP_KEYS | LINNET_SEQUENCE | LINNET_OPTIONAL, values, out);
}

OrtStatus *ort_CreateSequenceTypeInfo(const OrtTypeInfo *item, OrtTypeInfo **out) {
    GIVEN(item && out);
    return create_container_info(LINNET_SEQUENCE, LINNET_SEQUENCE | LINNET_OPTIONAL, item, out);
}

OrtStatus *ort_CreateOptionalTypeInfo(const OrtTypeInfo *item, OrtTypeInfo **out) {
    GIVEN(item && out);
    return create_container_info(LINNET_OPTIONAL, LINNET_OPTIONAL, item, out);
}
