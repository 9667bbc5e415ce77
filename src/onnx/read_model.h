/* ModelProto to graph, with local functions expanded and Constant nodes turned into constants. */
#ifndef LINNET_ONNX_READ_MODEL_H
#define LINNET_ONNX_READ_MODEL_H

#include "graph/graph.h"
#include "onnx/read_tensor.h"

/* Fill the first two fields and zero the rest. The caller destroys `g`, even on failure. */
typedef struct {
    linnet_info *info; /* gets the ports, versions and properties */
    region *info_memory;
    graph *g;
    size_t copied_bytes;     /* in constants and lists that the graph holds in memory of its own */
    value **overridable;     /* one for each of the info's */
    const char **unreadable; /* features of the file that the graph leaves out */
    size_t unreadable_count;
    const node *
        *unknown; /* for each of the info's `unsupported`, a node that has no operator, or null */
    bool is_ort_format, had_ort_layouts;
} model_file;

linnet_status *read_model(tensor_source *source, span bytes, model_file *file);

#endif
