/* TensorProto, with its elements left in place wherever their encoding allows. */
#ifndef LINNET_ONNX_READ_TENSOR_H
#define LINNET_ONNX_READ_TENSOR_H

#include "base/map.h"
#include "device/tensor.h"
#include "onnx/wire.h"

/* Where elements come from. Fill the first three fields and zero the rest. */
typedef struct {
    buffer *file;       /* holds the message; null if the caller lent it */
    bool copy;          /* the message will not last */
    const char *folder; /* of external data; may be null */
    map by_location;
    buffer **mapped;
    size_t mapped_count;
    region memory;
} tensor_source;

void tensor_source_close(tensor_source *source);

span tensor_proto_name(span message);

/* `memory` gets a reference to whatever holds the elements, even on failure. A tensor of a type
 * that Linnet cannot hold comes back with its type and no elements. */
linnet_status *read_tensor(tensor_source *source, span message, tensor *t, buffer **memory);

#endif
