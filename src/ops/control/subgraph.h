/* Operators with subgraphs. Before such a node is inferred, passes/control/infer_subgraphs.c gives
 * each subgraph the types and shapes that the node describes. The provider compiles them, and the
 * node's `state` is then a `compiled_body *` for each of its attributes. */
#ifndef LINNET_OPS_CONTROL_SUBGRAPH_H
#define LINNET_OPS_CONTROL_SUBGRAPH_H

#include "device/collector.h"
#include "ops/op.h"

/* The `detail` of these operators. */
typedef struct {
    /* Sets the type, and the shape if it can tell, of one of a subgraph's own inputs. */
    linnet_status *(*describe)(const op_call *c, size_t input, tensor *t);
    /* The subgraph's inputs that are fed from its first outputs on the next round. May be null. */
    range (*carried)(const node *n);
    /* In place of `describe`, where subgraphs differ or their inputs share sizes of their own. */
    linnet_status *(*describe_all)(const op_call *c, const attribute *a, tensor *inputs);
} flow_detail;

/* Gives memory to a result whose type and shape are set. */
typedef linnet_status *result_sink(void *context, size_t index, tensor *result);

typedef struct compiled_body compiled_body;
struct compiled_body {
    linnet_status *(*run)(const compiled_body *self, const op_call *outer, const tensor *inputs,
                          result_sink *place, void *context);
};

#define BODY(type, field)                                                                          \
    { ATTRIBUTE(type, field, ATTRIBUTE_GRAPH), .required = true }
#define FLOW(...)                                                                                  \
    OP_BODIES | OP_MAKES_OUTPUTS | OP_ANY_RANK, &(const flow_detail) {                             \
        __VA_ARGS__                                                                                \
    }

static inline const tensor *body_result(const attribute *a, size_t index) {
    return &a->body->results->inputs[index]->t;
}

linnet_status *expect_body(const attribute *a, size_t inputs, size_t outputs);
/* The type and shape that the call gives one of a subgraph's inputs, its own or an outer one. */
linnet_status *describe_body_input(const op_call *c, const attribute *a, size_t input, tensor *t);
/* Runs a subgraph on its own inputs. The outer values come from the call. */
linnet_status *run_body(const op_call *c, const attribute *a, const tensor *inputs,
                        result_sink *place, void *context);

/* Appends the axes of a subgraph's tensor, whose symbols mean nothing outside it. */
linnet_status *append_inner_dims(const op_call *c, tensor *t, const tensor *inner);

/* ---- Rounds of a subgraph, whose first results are carried on and whose others are stacked ----
 */

typedef struct {
    tensor t;
    buffer **memory;          /* one of the call's `held` */
    const container *wrapper; /* the optional that it is carried on in, if it must be */
} growing_tensor;

typedef struct {
    object_root root; /* until the step ends */
    const op_call *c;
    const attribute *body;
    range carried;
    tensor *inputs;
    growing_tensor *results; /* the latest of those carried, and all of those stacked */
    growing_tensor *spare;   /* what the inputs were carried in */
    size_t count;
} rounds;

linnet_status *rounds_begin(rounds *r, const op_call *c, const attribute *body);
/* The caller has set all the inputs at first, and since then those that are not carried. */
linnet_status *rounds_step(rounds *r);
/* Sets a node's output to a carried value. */
linnet_status *rounds_give_carried(const rounds *r, size_t index, size_t output);
/* The shape of what each round stacks, and the elements of all. */
tensor rounds_stacked(const rounds *r, size_t result);

/* Checks the types of those results, and sets the node's outputs from the `first` on. */
linnet_status *set_round_types(const node *n, const attribute *body, size_t first);
/* The shapes of the same, with a new axis 0 on those that are stacked. */
linnet_status *infer_rounds(op_call *c, const attribute *body, size_t first);

/* ---- Containers, in the run's memory ---- */

static inline bool is_sequence(linnet_type type) {
    return (type & (LINNET_SEQUENCE | LINNET_OPTIONAL)) == LINNET_SEQUENCE;
}

/* Gives every output rank 0, as containers have. */
linnet_status *infer_scalar(op_call *c);
/* A container that holds a copy of each tensor. */
linnet_status *contain(const op_call *c, tensor *const *items, size_t count, const tensor *out);

#endif
