/* The models that callers build with OrtModelEditorApi. Their graphs, nodes and values are the
 * types that plugins read, so they live here. libonnxruntime makes sessions of them. */
#ifndef LINNET_PLUGIN_EDITOR_H
#define LINNET_PLUGIN_EDITOR_H

#include "base/protobuf_write.h"
#include "ort_abi/ep_api.h"
#include "ort_abi/kernel.h"
#include "ort_abi/options.h"

/* Start from {0}. */
typedef struct {
    region memory;
    linnet_opset *at;
    size_t count;
} opset_list;

/* These take "ai.onnx" and "" for the same domain. The first gives null if there is none. */
const linnet_opset *opset_find(const linnet_opset *opsets, size_t count, const char *domain);
/* A domain that is there keeps its version. */
OrtStatus *opset_add(opset_list *list, const char *domain, int64_t version);

struct OrtModel {
    opset_list opsets;
    OrtGraph *graph; /* null until one is added */
};

/* The arguments of CreateNode. */
typedef struct {
    const char *op_type, *domain, *name;
    const char *const *inputs;
    size_t input_count;
    const char *const *outputs;
    size_t output_count;
    const OrtOpAttr *const *attributes;
    size_t attribute_count;
} node_request;

/* As CreateNode, but the attributes stay the caller's. */
OrtStatus *editor_create_node(const node_request *request, OrtNode **out);
/* Appends an input or an output, which may be of any type or of none. */
OrtStatus *editor_add_port(OrtGraph *g, bool is_output, const linnet_port *port);

/* ---- editor_write.c ---- */

bool editor_has_operator(const char *domain, const char *op_type, int opset);

/* Writes a ModelProto: `base`, which may be empty, with these opsets and the graph's nodes and
 * initializers added, and with the graph's inputs and outputs if it has any. Large initializers go
 * into `options` and not into the bytes. Free `out->bytes` even after a failure. */
OrtStatus *editor_write(span base, const OrtGraph *g, const opset_list *opsets,
                        OrtSessionOptions *options, wire_writer *out);

#endif
