/* What the parts of the model reader share. */
#ifndef LINNET_ONNX_READER_H
#define LINNET_ONNX_READER_H

#include "onnx/read_model.h"
#include "onnx/sniff.h"

typedef struct {
    tensor_source *source;
    model_file *file;
    graph *g;       /* the one being read */
    region scratch; /* freed when reading ends */
    map opsets;     /* the model's: domain -> int */
    map functions;  /* domain, name and overload -> local_function */
    struct local_function *function_list;
    size_t node_count, expanded_bytes;
} reader;

/* An attribute after references to a function's own attributes have been followed. */
typedef struct {
    span name, message;
    span reference; /* the function attribute that it stands for; empty if it has a value of its own
                     */
    attribute_kind kind;
} attribute_source;

/* The names of one graph, or of one call of a local function. */
typedef struct {
    map values;
    const map *opsets; /* the function's own, or null */
    const attribute_source *arguments;
    size_t argument_count;
    int depth;
} scope;

/* Records a feature of the file that the graph cannot represent. */
linnet_status *reader_leave_out(reader *r, const char *what);

/* The value of this name, made if it is new. Null for an omitted one. */
linnet_status *scope_value(reader *r, scope *s, span name, value **out);
/* Refuses a value that already has a definition. */
linnet_status *check_undefined(const value *v);
linnet_status *read_constant(reader *r, span message, bool sparse, value *v);

linnet_status *read_opsets(reader *r, span message, uint32_t number, map *opsets);
linnet_status *index_function(reader *r, span message);
void free_functions(reader *r);
linnet_status *read_node(reader *r, scope *s, span message);
linnet_status *check_nesting(int depth);

linnet_status *read_main_graph(reader *r, span message);
/* Reads an attribute's subgraph, and appends the outer values that it reads to the node's inputs.
 */
linnet_status *read_subgraph(reader *r, scope *outer, span message, node *n, attribute *a);

linnet_status *read_attribute(reader *r, attribute_source from, attribute *out);
/* Sets `v` from the one attribute of a Constant node. */
linnet_status *read_constant_attribute(reader *r, attribute_source from, value *v);
attribute_source attribute_of(span message);
span attribute_graph(span message);

linnet_status *read_port(reader *r, span message, linnet_port **out);
/* A TypeProto. The shape is read only if `port` has a name. */
linnet_status *read_type(reader *r, span type, linnet_port *port);
/* Gives an input's axes the sizes that the load options have for their denotations. */
linnet_status *fix_denoted_axes(reader *r, span message, linnet_port *port);
span port_name(span message);

#endif
