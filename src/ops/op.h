/* How an operator is defined: its attributes, its shape rule and a plain kernel for all its types.
 * Plain kernels fold constants and judge the tuned ones, so they favour being obviously right. */
#ifndef LINNET_OPS_OP_H
#define LINNET_OPS_OP_H

#include "base/thread_pool.h"
#include "device/objects.h"
#include "graph/graph.h"
#include "ops/built.h"

/* ---- Attributes, which binding copies into the operator's params struct ---- */

typedef struct {
    const int64_t *at; /* null if the attribute is absent */
    size_t count;
} int_list;

typedef struct {
    const float *at;
    size_t count;
} float_list;

typedef struct {
    const string *const *at;
    size_t count;
} string_list;

typedef struct {
    const char *name;
    attribute_kind kind; /* 0: accepted and ignored */
    size_t offset;
    double fallback;
    const char *choices; /* "a|b|c": a string is stored as its index; the default is 0 */
    bool required;
} attribute_spec;

#define ATTRIBUTE(type, field, of_kind)                                                            \
    .name = #field, .kind = (of_kind), .offset = offsetof(type, field)
#define INT_OR(type, field, value)                                                                 \
    { ATTRIBUTE(type, field, ATTRIBUTE_INT), .fallback = (value) }
#define FLOAT_OR(type, field, value)                                                               \
    { ATTRIBUTE(type, field, ATTRIBUTE_FLOAT), .fallback = (value) }
#define INT_REQUIRED(type, field)                                                                  \
    { ATTRIBUTE(type, field, ATTRIBUTE_INT), .required = true }
#define INTS(type, field)                                                                          \
    { ATTRIBUTE(type, field, ATTRIBUTE_INTS) }
#define FLOATS(type, field)                                                                        \
    { ATTRIBUTE(type, field, ATTRIBUTE_FLOATS) }
#define STRINGS(type, field)                                                                       \
    { ATTRIBUTE(type, field, ATTRIBUTE_STRINGS) }
/* A `const string *`, and a `const tensor *` of rank 1. Each is null if absent. */
#define TEXT(type, field)                                                                          \
    { ATTRIBUTE(type, field, ATTRIBUTE_STRING) }
#define TENSOR(type, field)                                                                        \
    { ATTRIBUTE(type, field, ATTRIBUTE_TENSOR) }
#define CHOICE(type, field, options)                                                               \
    { ATTRIBUTE(type, field, ATTRIBUTE_STRING), .choices = (options) }
#define IGNORED(field)                                                                             \
    { .name = #field }
/* The params struct of an operator, and its list of attributes. */
#define PARAMS(type, ...)                                                                          \
    .params_size = sizeof(type), .attributes = (const attribute_spec[]) {                          \
        __VA_ARGS__, {                                                                             \
            0                                                                                      \
        }                                                                                          \
    }

/* ---- One use of a node, to infer its shapes or to run it ---- */

/* What the steps of one run share. */
typedef struct {
    region *objects; /* for the strings and containers that steps make; see device/collector.h */
    struct collector *collector;
    region temporary; /* for a step that makes its outputs; it lasts for that step */
    const struct linnet_execution *execution;
} run_state;

typedef struct {
    const node *node;
    const void *params;
    tensor **in, **out; /* an omitted one is null, and every slot of the signature exists */
    dim_pool *dims;     /* null when all sizes are numbers */
    bool running;       /* the elements of every input can be read */
    bool needs_data;    /* set when a shape depends on elements that cannot be read yet */
    void *scratch;
    char *own_scratch; /* a tuned kernel's, `own_stride` apart for each thread */
    size_t own_stride;
    size_t out_stride; /* if not 0, the elements from one row of the first output to the next */
    const void *state; /* a tuned kernel's, from compiling */
    void *plan;        /* a tuned kernel's, for these shapes */
    team *team;
    run_state *run; /* null while folding, which is never done for results that are objects */
    buffer **held;  /* one for each output, and then any for the step to work in */
} op_call;

enum {
    OP_VIEW = 1 << 0,        /* the first output is the first input's bytes in another shape */
    OP_ELEMENTWISE = 1 << 1, /* a result depends only on the broadcast inputs at its position */
    OP_MOVES = 1 << 2,       /* it copies elements without looking at them */
    OP_SHAPE_ONLY = 1 << 3,  /* it never reads its inputs' elements */
    OP_ANY_RANK = 1 << 4,    /* `infer` copes with inputs of unknown rank */
    OP_ANY_LAYOUT = 1 << 5,  /* it finds every axis through op_axis or op_axes */
    OP_RANDOM = 1 << 6, /* equal inputs may give other results, so it is never folded or shared */
    /* Only computing tells the shapes. `infer` checks the inputs and gives what it can. `run` then
     * sets each output's shape, and calls op_make_output or points it at the elements of an item.
     * It has `run->temporary` in place of scratch, and is called even for empty outputs. */
    OP_MAKES_OUTPUTS = 1 << 7,
    OP_BODIES = 1 << 8, /* it has subgraphs: see control/subgraph.h */
    OP_LINEAR = 1 << 9, /* its slots and params start as fused.h says for a product */
    OP_USERS = 1 << 10  /* a user defined it, so its slots and attributes are not ours to check */
};

typedef struct op {
    const char *name;
    int since; /* the first opset of this meaning; a later row of the same name takes over */
    /* Inputs, '>', outputs. T: all one type, from `types`. U, V: all one type of tensor. i: int32
     * or int64 (an output is int64). I: int32. F: float32. b: bool. s: string. f: a float. n: a
     * number. q: int8 or uint8. *: any tensor. W: one that is not packed. @: anything. R: from
     * `result_type`. X: from `set_types`. Slots after '?' are optional, and '+' repeats the last.
     * The first output always exists. */
    const char *signature;
    uint64_t types; /* a type_set */
    /* Checks the inputs' shapes and sets the outputs'. `run` may rely on what it has checked. */
    linnet_status *(*infer)(op_call *c);
    /* Not called when every output is empty. */
    linnet_status *(*run)(const op_call *c);
    uint64_t flags;
    const void *detail; /* what sets this operator apart from others that share its functions */
    size_t params_size;
    const attribute_spec *attributes;
    linnet_status *(*check)(const node *n); /* of the attributes, once they are bound */
    linnet_type (*result_type)(const node *n);
    size_t (*scratch_size)(const op_call *c);
    /* Runs after the signature's checks, to make more of them and to set outputs marked X. */
    linnet_status *(*set_types)(const node *n);
    /* Makes the plain kernel's state, once for a session. */
    linnet_status *(*compile)(graph *g, const node *n, const void **state);
    const char *domain; /* null for ONNX's own */
    /* Runs after `check`, to build tables from the attributes, in `memory`, and keep them in the
     * params. A node is bound up to three times, so leave a tuned kernel's to its chooser. */
    linnet_status *(*prepare)(region *memory, const node *n);
} op;

/* A row of a family's table, which is an array of these that ends with null. */
#define OP(name, ...) (IS_BUILT(name) ? &(const op){#name, __VA_ARGS__} : &left_out_op)
/* In place of a row that a small build lacks. No node matches it. */
extern const op left_out_op;

#define MICROSOFT .domain = "com.microsoft"
#define CLASSICAL .domain = "ai.onnx.ml"

static inline const char *op_domain(const op *definition) {
    return definition->domain ? definition->domain : "";
}

/* The operator of this name at this opset. Null if Linnet does not have it. */
const op *op_find(const char *domain, const char *name, int opset);
/* The same for a node, with the user's operators first. */
const op *op_for(const graph *g, const node *n);
/* Sets the node's `op` and `params`, and checks its attributes and its number of slots. */
linnet_status *op_bind(graph *g, node *n, const op *definition);
/* Checks the inputs' element types and sets the outputs'. */
linnet_status *op_infer_types(const node *n);
/* Runs the plain kernel. One that only moves elements gets packed ones as a byte each. */
linnet_status *op_run(const op_call *c);
linnet_status *op_run_unpacked(const op_call *c, linnet_status *(*run)(const op_call *c));
/* Whether the node's results depend on nothing but its inputs, and need no run to hold them. */
bool op_can_run_early(const node *n);
/* Whether a call has anything to write. */
bool op_has_work(const op_call *c);

/* ---- For shape rules and kernels ---- */

/* Whether the elements of an input can be read now; an omitted one can. If not, the rule gives what
 * shapes it can, and runs again when they are there. op_has_sizes also accepts symbolic ones. */
bool op_has_numbers(op_call *c, size_t input);
bool op_has_sizes(op_call *c, size_t input);
/* An element of an input for which op_has_sizes holds. */
dim op_size_at(const op_call *c, size_t input, size_t index);
/* An input's number of elements, or -1 if that is symbolic. */
int64_t op_length(const op_call *c, size_t input);

typedef struct {
    int count; /* -1 if neither the input nor the attribute is there */
    dim at[2 * MAX_RANK];
} short_list;

/* A list that older opsets give as an attribute and newer ones as an input. */
linnet_status *op_list(const op_call *c, size_t input, int_list older, short_list *list);
/* Turns an axis that may count from the end into its place, and checks its range. */
linnet_status *op_axis(const op_call *c, int64_t axis, int rank, int *place);
/* The same for a list, which may not repeat an axis. An absent one becomes the first `fallback`. */
linnet_status *op_axes(const op_call *c, short_list *axes, int rank, int fallback);

/* For OP_MAKES_OUTPUTS: checks the output's shape, and gives it elements. Objects start out
 * empty, and numbers uninitialised. */
linnet_status *op_make_output(const op_call *c, size_t output);
/* The length of a node's `held`. */
size_t op_held_count(const node *n);
/* Gives one of `held` room for `bytes` after the first `kept`. */
linnet_status *op_reserve(buffer **held, size_t kept, size_t bytes);

linnet_status *op_append_dim(tensor *t, dim size);
linnet_status *op_append_dims(tensor *t, const tensor *from, int begin, int end);
/* Gives `t` this rank and sizes that are not known yet. */
linnet_status *op_unknown_dims(const op_call *c, tensor *t, int64_t rank);
/* Widens the first `rank` sizes of `from` into `into`, by NumPy's rule. False if they conflict. */
bool broadcast_shape(dim_pool *dims, tensor *into, const tensor *from, int rank);
/* Refuses a `from` that cannot be stretched to `to`. */
linnet_status *op_expect_broadcast(const tensor *from, const tensor *to);
linnet_status *op_expect_rank(const tensor *t, int lowest, int highest);
/* Refuses an input, if given, that is not one element, or not a vector of this length. */
linnet_status *op_expect_scalar(const op_call *c, size_t input);
linnet_status *op_expect_vector(const op_call *c, size_t input, dim length);

linnet_status *infer_same_shape(op_call *c);
linnet_status *run_copy(const op_call *c);

#endif
