/* ONNX Runtime's .ort format. */
#ifndef LINNET_ONNX_READ_ORT_H
#define LINNET_ONNX_READ_ORT_H

#include "onnx/read_model.h"

#include <string.h>

/* An ONNX model has the same letters there if its producer's name starts with them. */
static inline bool is_ort_format(span bytes) {
    return bytes.size >= 8 && memcmp(bytes.at + 4, "ORTM", 4) == 0 && bytes.at[2] != BYTES_TAG(2);
}

/* read_model for such bytes. */
linnet_status *read_ort_model(tensor_source *source, span bytes, model_file *file);

#endif
