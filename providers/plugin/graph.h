/* Graphs as plugins read them, and as the model editor builds them. */
#ifndef LINNET_PLUGIN_GRAPH_H
#define LINNET_PLUGIN_GRAPH_H

#include "base/map.h"
#include "ort_abi/ep_api.h"
#include "ort_abi/kernel.h"
#include "ort_abi/types.h"
#include "plugin/schemas.h"

/* Of a node that the plugin may not take. It is still shown, so that the plugin does not fuse nodes
 * on both sides of it into a cycle. */
#define PLACED_DOMAIN "linnet.placed"

enum { EDITOR_IR_VERSION = 13 };

typedef struct value_use {
    struct value_use *next;
    const OrtNode *reader;
    size_t slot;
} value_use;

struct OrtValueInfo {
    const char *name;
    OrtTypeInfo type;
    OrtGraph *graph;
    const linnet_value *source; /* it lasts only while the session is made */
    const OrtNode *producer;
    size_t slot;
    value_use *uses, *last_use;
    size_t use_count;
    bool is_constant, is_output;
    bool is_borrowed;   /* an initializer that the editor was told not to copy */
    OrtValue *elements; /* of a constant, once they were asked for */
};

struct OrtNode {
    size_t id; /* its place in the whole graph */
    const char *name, *op_type, *domain;
    int since;
    OrtGraph *graph; /* one that CreateNode made owns a graph of its own */
    const linnet_node *source;
    OrtValueInfo **inputs, **outputs;
    size_t input_count, output_count;
    OrtOpAttr *attributes;
    size_t attribute_count;
    const char *schema; /* its row's attributes in schemas.def, or null */
};

typedef struct {
    OrtValueInfo **at;
    size_t count;
} value_list;

struct OrtGraph {
    region memory;
    const linnet_info *model;
    const char *path;
    ORTCHAR_T *native_path;
    OrtNode *nodes;
    size_t node_count;
    map values; /* by name */
    value_list inputs, outputs, constants;
    struct opset {
        const char *domain;
        int version;
    } * opsets;
    size_t opset_count;
    /* The editor makes a graph for each node and value, as well as those that can be edited. */
    bool is_editors, is_editable;
    bool is_taken; /* by a graph or a model, which frees it */
    OrtGraph **taken;
    size_t taken_count;
};

/* Plugins count a node's slots only up to the last one that is given. */
static inline size_t without_omitted(const linnet_value *const *values, size_t count) {
    while (count && !values[count - 1])
        count--;
    return count;
}

/* Null when out of memory. ort_ReleaseGraph releases it. */
OrtGraph *graph_begin(const linnet_info *model, const char *path, size_t most_nodes);
/* Whether or not it is taken. */
void graph_free(OrtGraph *g);
OrtStatus *graph_list_value(OrtGraph *g, value_list *list, OrtValueInfo *v);
OrtStatus *graph_show_node(OrtGraph *g, const linnet_node *from, size_t id);
OrtStatus *graph_show_input(OrtGraph *g, const linnet_value *v);
OrtStatus *graph_show_output(OrtGraph *g, const linnet_value *v);
/* Null if it has no value of this name. */
OrtValueInfo *graph_find(const OrtGraph *g, const char *name);

/* These set `*out` even on failure. */
OrtStatus *graph_show(const linnet_graph *from, const linnet_info *model, const char *path,
                      OrtGraph **out);
/* Some nodes of `whole`, which come in order. With `constants_enter`, those count as inputs. */
OrtStatus *graph_show_part(const OrtGraph *whole, const OrtNode *const *nodes, size_t count,
                           bool constants_enter, OrtGraph **out);

#endif
