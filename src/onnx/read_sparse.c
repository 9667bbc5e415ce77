/* SparseTensorProto. */
#include "onnx/read_tensor.h"

#include <inttypes.h>
#include <string.h>

enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

/* A few bytes of file could otherwise ask for all of memory. */
#define MAX_DENSE_BYTES ((size_t)1 << 31)

span sparse_tensor_name(span message) {
    return tensor_proto_name(wire_get(message, BYTES_TAG(SPARSE_VALUES)).bytes);
}

/* Indices are either positions in the flattened tensor, or rows of coordinates. */
static linnet_status *find_position(const tensor *t, const tensor *indices, size_t item,
                                    size_t *position) {
    size_t axes = indices->rank == 1 ? 1 : (size_t)t->rank;
    *position = 0;
    for (size_t axis = 0; axis < axes; axis++) {
        int64_t index = int_at(indices, item * axes + axis),
                size = indices->rank == 1 ? (int64_t)tensor_count(t) : t->dims[axis];
        if (index < 0 || index >= size)
            return BAD_MODEL("the sparse index %" PRId64 " is outside shape %s", index,
                             shape_text(t).text);
        *position = *position * (size_t)size + (size_t)index;
    }
    return NULL;
}

static linnet_status *scatter(const tensor *values, const tensor *indices, tensor *t,
                              buffer **memory) {
    size_t count = tensor_count(values), size = linnet_type_size(t->type);
    bool fits =
        !count || (type_in(indices->type, TYPES_INTEGER) && indices->rank > 0 &&
                   indices->dims[0] == (int64_t)count &&
                   (indices->rank == 1 || (indices->rank == 2 && indices->dims[1] == t->rank)));
    if (!fits)
        return BAD_MODEL("its sparse indices do not fit its values and its shape");
    if (tensor_bytes(t) > MAX_DENSE_BYTES)
        return UNSUPPORTED("it is above the limit of %zu bytes for a sparse tensor made dense",
                           MAX_DENSE_BYTES);
    TRY(buffer_create_persistent(tensor_bytes(t), memory));
    t->data = memset((*memory)->data, 0, tensor_bytes(t));
    for (size_t i = 0, position; i < count; i++) {
        TRY(find_position(t, indices, i, &position));
        memcpy((char *)t->data + position * size, (const char *)values->data + i * size, size);
    }
    return NULL;
}

static linnet_status *read_parts(tensor_source *source, span message, buffer **parts, tensor *t,
                                 buffer **memory) {
    tensor values, indices = {0};
    TRY(wire_check(message));
    TRY(read_tensor(source, wire_get(message, BYTES_TAG(SPARSE_VALUES)).bytes, &values, &parts[0]));
    if (!type_in(values.type, TYPES_BASIC))
        return UNSUPPORTED("sparse tensors of %s are not supported", linnet_type_name(values.type));
    if (tensor_count(&values))
        TRY(read_tensor(source, wire_get(message, BYTES_TAG(SPARSE_INDICES)).bytes, &indices,
                        &parts[1]));
    TRY(read_tensor_shape(message, SPARSE_DIMS, values.type, t));
    return scatter(&values, &indices, t, memory);
}

linnet_status *read_sparse_tensor(tensor_source *source, span message, tensor *t, buffer **memory) {
    buffer *parts[2] = {NULL, NULL};
    linnet_status *status = read_parts(source, message, parts, t, memory);
    buffer_release(parts[0]);
    buffer_release(parts[1]);
    return status;
}
