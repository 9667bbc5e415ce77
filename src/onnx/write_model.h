/* Graph to ModelProto. */
#ifndef LINNET_ONNX_WRITE_MODEL_H
#define LINNET_ONNX_WRITE_MODEL_H

#include "onnx/write_fields.h"

typedef struct {
    const linnet_info *info; /* the ports, versions and properties */
    /* Inferred. Its values are told apart by their names, which must not be empty. */
    graph_part graph;
    const linnet_property *more_properties; /* these replace the info's of the same keys */
    size_t more_property_count;
    const linnet_save_options *options; /* only `place` is used */
} model_to_write;

/* Free `out->bytes` even after a failure. */
linnet_status *write_model(const model_to_write *model, wire_writer *out);

#endif
