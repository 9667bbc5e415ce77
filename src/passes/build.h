/* Building blocks for passes that replace one node with several. */
#ifndef LINNET_PASSES_BUILD_H
#define LINNET_PASSES_BUILD_H

#include "ops/composite.h"
#include "passes/rewrite.h"

/* Makes the node's 16-bit float inputs and outputs float32, with casts around it. */
linnet_status *widen_node(graph *g, node *n);

/* Replaces a node, or leaves it as it is if it cannot. */
typedef linnet_status *lowering(graph *g, node *n);
/* Widens the node, and lowers it if it is then float32. */
linnet_status *lower_in_float32(graph *g, node *n, lowering *lower);

static inline bool node_is_contrib(const node *n, const char *op_type) {
    return node_is_in(n, "com.microsoft", op_type);
}

static inline bool output_is_read(const node *n, size_t output) {
    return n->outputs[output] && n->outputs[output]->uses;
}

/* Gives the readers of each output its replacement, and drops what nothing reads. */
void replace_outputs(graph *g, node *n, value *const *results, size_t count);

/* ---- Building. Each adds nodes before `at`, and gives the result. ---- */

/* A standard operator, with integer attributes up to one that has no name. */
typedef struct {
    const char *name;
    int64_t number;
} setting;
linnet_status *add_with_settings(graph *g, node *at, const char *op_type, value *const *inputs,
                                 size_t count, const setting *settings, value **result);
linnet_status *add_cast(graph *g, node *at, value *x, linnet_type type, value **result);
/* An operator whose params are copied from the start of these. */
linnet_status *add_with_params(graph *g, node *at, const op *definition, value *const *inputs,
                               size_t count, const void *params, value **result);
/* Adds nothing if the order is the one that `x` has. */
linnet_status *add_reordered(graph *g, node *at, value *x, const int *order, value **result);
/* Adds nothing if the number is 1. */
linnet_status *add_with_number(graph *g, node *at, const char *op_type, value *x, double number,
                               value **result);
/* A node with the params of `at`, which has a second output if that of `at` is read. */
linnet_status *add_with_second_output(graph *g, node *at, const op *definition,
                                      value *const *inputs, size_t count, value **results);
/* These replace `*x`, unless the addend or the function is absent. */
linnet_status *add_addend(graph *g, node *at, value **x, value *addend);
linnet_status *add_activation(graph *g, node *at, value **x, const element_function *f);

#endif
