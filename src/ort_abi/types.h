/* Descriptions of types and shapes. */
#ifndef LINNET_ORT_ABI_TYPES_H
#define LINNET_ORT_ABI_TYPES_H

#include "base/region.h"
#include "base/text.h"
#include "ort_abi/api.h"

ONNXTensorElementDataType ort_type(linnet_type element);
linnet_type engine_type(ONNXTensorElementDataType element);
ONNXType kind_of_type(linnet_type type);

/* The rank of a port or a value whose shape is not known. */
enum { NO_RANK = -1 };

static inline bool is_container_type(linnet_type type) {
    return type & (LINNET_MAP_KEYS | LINNET_SEQUENCE | LINNET_OPTIONAL);
}

/* Only the engine's functions can read and write the elements of strings and containers. */
static inline bool has_private_elements(linnet_type type) {
    return type == LINNET_STRING || is_container_type(type);
}

/* Such as "[2, 3]", for messages. */
strbuf dims_text(const int64_t *dims, size_t rank);

struct OrtTensorTypeAndShapeInfo {
    region memory;
    linnet_type type;
    bool has_shape;
    size_t rank, name_count;
    const int64_t *dims; /* -1 for a free size */
    const char *const *names;
};

/* The sequence, map and optional infos are this too, under other names. */
struct OrtTypeInfo {
    linnet_type type;                /* with its containers */
    OrtTensorTypeAndShapeInfo shape; /* of the innermost tensors */
    bool is_sparse;                  /* only CreateSparseTensorTypeInfo makes one */
};

/* These copy the port's type, rank, dims and dim_names, which may be null. Any negative size
 * becomes -1. */
OrtStatus *shape_info_create(const linnet_port *port, OrtTensorTypeAndShapeInfo **out);
OrtStatus *type_info_create(const linnet_port *port, OrtTypeInfo **out);
/* The same for an info that lasts as long as `memory`, and is not released. */
OrtStatus *type_info_fill(region *memory, const linnet_port *port, OrtTypeInfo *info);
linnet_port port_of_shape(const OrtTensorTypeAndShapeInfo *info);

#endif
