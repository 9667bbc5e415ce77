/* A graph without its weights, for tools that show or check a model. */
#ifndef LINNET_OUTLINE_H
#define LINNET_OUTLINE_H

#include <linnet/linnet.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A subgraph is not opened. What it reads from outside is among its node's inputs. */
typedef struct linnet_outline_node {
    const char *name;   /* or else that of its first output */
    const char *kernel; /* the operator, or what runs in its place, such as "Conv+Add+Clip" */
    const char *device; /* "" in a model's outline */
    size_t part;        /* as in linnet_node_placement */
    size_t input_count, output_count;
    const size_t *inputs, *outputs; /* places among the values; LINNET_NONE for an omitted one */
    size_t attribute_count;
    const linnet_property *attributes; /* as text, with long ones cut short */
} linnet_outline_node;

/* Names here are the file's own bytes: escape them before display. */
typedef struct linnet_outline {
    size_t node_count; /* in running order */
    const linnet_outline_node *const *nodes;
    size_t value_count; /* one that is no input and no node's output is a constant */
    const linnet_port *const *values;
    const size_t *inputs, *outputs; /* the value of each port of linnet_info */
    /* In a model's outline: whether it came from a .ort file, and whether nodes for ONNX Runtime's
     * own layouts were turned into standard ones. */
    int is_ort_format, had_ort_layouts;
} linnet_outline;

/* The file's graph with local functions expanded, and with no shapes for what nodes compute. A name
 * that would repeat ends in '#' and a number. Null unless `outline` was set in the load options. */
LINNET_API const linnet_outline *linnet_model_outline(const linnet_model *model);

/* The steps after all rewrites, for the CPU and any provider that shows its own, and else the nodes
 * that a device was given. Null unless `outline` was set in the session's options. */
LINNET_API const linnet_outline *linnet_session_outline(const linnet_session *session);

#ifdef __cplusplus
}
#endif

#endif
