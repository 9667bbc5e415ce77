/* TensorProto, with its elements left in place wherever their encoding allows. */
#ifndef LINNET_ONNX_READ_TENSOR_H
#define LINNET_ONNX_READ_TENSOR_H

#include "base/map.h"
#include "device/objects.h"
#include "onnx/wire.h"

/* Where elements come from. Fill the first four fields and zero the rest. */
typedef struct {
    buffer *file;                     /* holds the message; null if the caller lent it */
    bool copy;                        /* the message will not last */
    const char *folder;               /* of external data; may be null */
    const linnet_load_options *given; /* may be null */
    map by_location;
    buffer **mapped;
    size_t mapped_count;
    region memory;
    bool *is_placed; /* for each of the given constants: it has replaced a tensor */
} tensor_source;

void tensor_source_close(tensor_source *source);

span tensor_proto_name(span message);

/* `memory` gets a reference to whatever holds the elements, even on failure. A tensor of a type
 * that Linnet cannot hold comes back with its type and no elements. */
linnet_status *read_tensor(tensor_source *source, span message, tensor *t, buffer **memory);

/* The same for a SparseTensorProto, which becomes dense. */
linnet_status *read_sparse_tensor(tensor_source *source, span message, tensor *t, buffer **memory);
span sparse_tensor_name(span message);

/* Describes a constant whose sizes are the field `number`. */
linnet_status *read_tensor_shape(span message, uint32_t number, linnet_type type, tensor *t);
/* Fills a string tensor from a repeated field. */
linnet_status *read_string_elements(span message, uint32_t number, tensor *t, buffer **memory);
/* Writes a repeated field as strings end to end, unless `out` is null. Gives their bytes. */
size_t lay_out_strings(span message, uint32_t number, char *out);

#endif
