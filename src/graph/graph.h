/* The graph: values, the nodes between them, and the edits that passes make. A graph owns its nodes
 * and values. Threads may read one at once while none edits it. */
#ifndef LINNET_GRAPH_GRAPH_H
#define LINNET_GRAPH_GRAPH_H

#include "device/tensor.h"
#include "graph/attribute.h"
#include "graph/dim.h"

typedef struct graph graph;
typedef struct node node;
typedef struct value value;

/* One input slot of one node, linked to the others that read the same value. */
typedef struct use {
    node *reader;
    struct use *previous, *next;
} use;

struct value {
    const char *name;
    size_t id;           /* its place in the graph's `values` */
    tensor t;            /* `t.known` marks a constant */
    buffer *memory;      /* holds a constant's elements, unless the caller lent them */
    const dim *contents; /* the elements of a small integer tensor that follows from shapes */
    /* The type and shape that the file declares, with -1 for a free size. These are often out of
     * date, so they are kept only for the outputs of other domains' nodes, whose operators may have
     * no shape rule, and where they are to be checked. */
    const tensor *declared;
    node *producer;
    use *uses;
    linnet_type widened_from; /* for a constant that the model holds in 16 bits */
    value *widened;           /* for such a constant, the float32 one that was last made of it */
    bool is_input;
    bool checks_declared; /* until its first inference, since rewrites may then change its shape */
};

struct node {
    const char *name, *op_type, *domain; /* ONNX's own domain is "" */
    const char *summary; /* the operators that were fused into this one; may be null */
    int opset;
    attribute *attributes;
    size_t attribute_count;
    const struct op *op; /* these two are set by binding: see ops/op.h */
    void *params;
    value **inputs, **outputs; /* an omitted one is null */
    size_t input_count, output_count;
    size_t captured_count; /* the last inputs, which only its subgraphs name */
    use *input_uses;
    node *previous, *next;
    bool channels_last; /* axis numbers count as if axis 1 had not been moved to the end */
    size_t mark;        /* scratch for the current pass */
};

typedef struct {
    void (*release)(void *object);
    void *object;
} cleanup;

struct graph {
    ref_count references;
    region memory;
    dim_pool dims;
    node *first, *last; /* in running order */
    value **values, **inputs;
    size_t value_count, input_count;
    node *results;         /* outside the list; its inputs are the graph's outputs */
    size_t captured_count; /* of a subgraph's inputs */
    /* The declared types and shapes of a subgraph's outputs, with -1 for a free size. May be null.
     */
    const tensor *declared_results;
    int depth;
    size_t folded_bytes, foldable_bytes;  /* the growth from constant folding, and its limit */
    const struct op *own_ops;             /* the user's operators, as one family; may be null */
    struct weight_pool *pool;             /* where the CPU shares weights; may be null */
    bool keeps_weights, weights_released; /* see graph_release_weights */
    bool
        keeps_expands; /* even idle ones, by which offline tools recognise a saved attention mask */
    bool keeps_half_weights; /* until the pass of that name */
    cleanup *cleanups;
    size_t cleanup_count;
};

/* The body may remove `n` and any earlier node, and insert nodes before `n`. */
#define FOR_EACH_NODE(n, g)                                                                        \
    for (node * (n) = (g)->first, *following_; (n) && (following_ = (n)->next, true);              \
         (n) = following_)

/* Functions that return a pointer or a bool fail only for lack of memory. Names are borrowed, so
 * they must be static or in the graph's memory. */
graph *graph_create(void);
/* Drops a reference. Only subgraphs have more than one. */
void graph_destroy(graph *g);
/* Releases `object` with the graph, or at once if this fails. */
bool graph_own(graph *g, void (*release)(void *object), void *object);
bool graph_own_buffer(graph *g, buffer *b);
/* Makes `body` the subgraph of one of the graph's attributes, with a reference of its own. */
bool graph_set_body(graph *g, attribute *a, graph *body);
/* An independent graph that shares the constants' elements. Its nodes are unbound, and only its
 * inputs and constants have types and shapes. */
linnet_status *graph_clone(const graph *source, graph **out);

/* Some nodes of a graph, in running order, and the values that enter and leave them. */
typedef struct {
    const graph *whole;
    node *const *nodes;
    value *const *inputs, *const *outputs;
    size_t node_count, input_count, output_count;
    bool is_last; /* nothing reads the weights of `whole` after this part is compiled */
} graph_part;

linnet_status *graph_as_part(const graph *g, region *memory, graph_part *part);
linnet_status *graph_clone_part(const graph_part *part, graph **out);

/* Copies the nodes of `source` into `g` before `position`, unbound. They read `inputs` in place of
 * its inputs, and `results` gets what stands for its outputs. */
linnet_status *graph_splice(graph *g, node *position, const graph *source, value *const *inputs,
                            value **results);

/* Puts the nodes in running order, and refuses cycles and values that nothing defines. */
linnet_status *graph_sort(graph *g);

value *graph_add_value(graph *g, const char *name);
bool graph_add_input(graph *g, value *v);
/* Turns `v` into a constant of its present type and shape, with uninitialised elements. */
linnet_status *value_allocate(value *v);
/* A new constant. `elements` may be null, to fill them in afterwards. */
linnet_status *graph_add_constant(graph *g, const tensor *like, const void *elements, value **out);
/* Releases a constant's elements, keeping its type and shape. */
void value_drop_elements(value *v);

/* Bytes. Releasing a smaller weight early saves too little. */
enum { LARGE_WEIGHT = 32 << 10 };
bool value_is_large_weight(const value *v);
/* Releases the large weights of a graph that will not be compiled again, and of all its subgraphs,
 * past and present, except those with `keeps_weights`. They stay constants, without elements. */
void graph_release_weights(graph *g);
/* Evicts the pages of the mapped files that hold its constants. They are read again on use. */
void graph_evict_files(const graph *g);

/* A node with every slot omitted, not yet in the list. */
/* Its lists are never null, since C forbids adding even 0 to a null pointer. */
node *graph_new_node(graph *g, size_t input_count, size_t output_count);
/* Adds omitted slots until the node has at least this many. */
bool node_widen(graph *g, node *n, size_t input_count, size_t output_count);
void node_set_input(node *n, size_t slot, value *v);
void node_set_output(node *n, size_t slot, value *v);
/* A null `position` appends. */
void graph_insert(graph *g, node *n, node *position);
void graph_unlink(graph *g, node *n);

/* Removes a node, and all nodes and constants that only it needed. */
void graph_remove(graph *g, node *n);
/* Removes the producer or the elements of `v`, as above, if nothing reads them. */
void graph_prune(graph *g, value *v);
/* Makes all readers of `old` read `replacement`, and prunes `old`. */
void graph_replace(graph *g, value *old, value *replacement);

static inline bool value_is_defined(const value *v) {
    return v->producer || v->is_input || v->t.known;
}
static inline size_t node_own_inputs(const node *n) {
    return n->input_count - n->captured_count;
}
static inline size_t graph_own_inputs(const graph *g) {
    return g->input_count - g->captured_count;
}
static inline bool value_has_one_use(const value *v) {
    return v->uses && !v->uses->next;
}
/* The first is for ONNX's own domain. Both accept a null node. */
bool node_is(const node *n, const char *op_type);
bool node_is_in(const node *n, const char *domain, const char *op_type);
/* The node's name, or else that of its first output. */
const char *node_label(const node *n);
/* Puts the node's name and operator in front of a failure. Passes null through. */
linnet_status *node_failure(const node *n, linnet_status *status);

#endif
