/* What can be learned about one node before the run. */
#ifndef LINNET_PASSES_INFER_H
#define LINNET_PASSES_INFER_H

#include "ops/op.h"

/* A call on the graph's own tensors. Its arrays live in the graph's memory. */
linnet_status *call_in_graph(graph *g, const node *n, op_call *c);

linnet_status *bind_node(graph *g, node *n);
/* Binds the node if need be, and sets its outputs' types, shapes and symbolic contents. */
linnet_status *infer_node(graph *g, node *n);
linnet_status *infer_contents(graph *g, const op_call *c);

/* For a bound node with subgraphs, before the node itself is inferred. */
linnet_status *infer_bodies(graph *g, node *n);
/* The types and shapes that such a node gives to all the inputs of one subgraph. */
linnet_status *describe_body(const op_call *c, const attribute *a, tensor *inputs);
/* Replaces an If whose condition is constant with its branch, and SequenceAt or ConcatFromSequence
 * of a sequence that was just made with tensor operators. New nodes go before `position`. */
linnet_status *inline_flow(graph *g, node *n, node *position, bool *replaced);

/* If the inferred node's outputs do not depend on the run, makes them constants and removes it. */
linnet_status *fold_node(graph *g, node *n, bool *folded);

/* Whether the node is a Cast that keep_half_weights may make needless. */
bool waits_to_widen(const node *n);

bool has_fixed_shape(const tensor *t);
/* Whether an Expand's target provably fits its input, so that dropping it hides no error. */
bool expand_cannot_fail(const node *n);

/* For a bound node that is not yet inferred. Only a Loop changes. */
linnet_status *capture_loop_invariants(graph *g, node *n);

#endif
