/* Matching patterns backwards from their last node, and building what replaces them. */
#ifndef LINNET_PASSES_REWRITE_H
#define LINNET_PASSES_REWRITE_H

#include "ops/fused.h"
#include "ops/params.h"
#include "passes/infer.h"
#include "passes/passes.h"

/* ---- Matching. These accept a null value and then match nothing. ---- */

static inline bool is_float32(const value *v) {
    return v && v->t.type == LINNET_FLOAT32;
}

/* The node of this type whose first output is `v`, or null. */
node *made_by(const value *v, const char *op_type);

/* Whether `v` is a float32 constant with no NaN or infinity. */
bool is_finite_constant(const value *v);
/* Whether `v` is one constant number that cannot raise the rank of `partner`. */
bool is_scalar_for(const value *v, const value *partner, double *number);
/* For v = x op number, gives x. Add and Mul also match the other way round. */
value *scalar_operand(const value *v, const char *op_type, double *number);
/* The same, for one given number. */
value *operand_with(const value *v, const char *op_type, double expected);
/* For v = x * number or x / number, with a finite factor, gives x and multiplies `scale`. */
value *unscaled(const value *v, double *scale);
/* Equal to within what exporters lose when they write a constant. */
bool is_close(double a, double b);

/* Whether a convolution with these weights is one product over its pixels as they lie. */
static inline bool is_plain_product(const node *conv, const tensor *w) {
    const window_params *p = conv->params;
    return p->group == 1 && tensor_span(w, 2, w->rank) == 1 && window_is_unstrided_and_unpadded(p);
}

/* The permutation of a Transpose whose input's rank is known. */
bool read_order(const node *transpose, int *order);
/* The axes of a reduction as bits, or 0 if they are not known yet. */
unsigned fixed_reduced_axes(const node *n);

/* ---- Building ---- */

const op *standard_op(const char *name);

/* A bound node with one output, placed before `at`. The caller may then set its params. */
linnet_status *add_node(graph *g, node *at, const op *definition, value *const *inputs,
                        size_t count, node **out);
/* The same for a new node that the caller has given inputs and attributes. */
linnet_status *place_node(graph *g, node *at, const op *definition, node *n);
/* To change what a node gives: detach its output, build one node before it that converts the fresh
 * output back, and reattach. That moves the converter after it, and gives it the old readers. */
linnet_status *detach_output(graph *g, node *n, size_t slot, const tensor *like, value **fresh);
void reattach_output(graph *g, node *n, value *old, value *converted);
/* Infers a node from add_node, folds it if it can, and gives its output. */
linnet_status *finish_node(graph *g, node *n, value **result);
/* Gives the readers of the first output of `old` this value instead. */
void replace_result(graph *g, node *old, value *result);
/* finish_node, then replace_result. */
linnet_status *replace_with(graph *g, node *old, node *n);

linnet_status *add_binary(graph *g, node *at, const char *op_type, value *a, value *b,
                          value **result);
linnet_status *add_transpose(graph *g, node *at, value *x, int rank, const int *order,
                             value **result);
/* Reshape or Unsqueeze, with a constant list. */
linnet_status *add_view(graph *g, node *at, const char *op_type, value *x, const int64_t *list,
                        int count, value **result);
/* Whether the graph's inputs give all of a shape's symbols, which add_reshape needs. */
bool follows_from_inputs(const graph *g, const tensor *shape);
linnet_status *add_reshape(graph *g, node *at, value *x, const tensor *shape, value **result);
/* The shape of `x` as a vector, without reading `x` if that follows from the graph's inputs. */
linnet_status *add_shape(graph *g, node *at, value *x, value **result);
linnet_status *add_scalar(graph *g, float number, value **result);

#endif
