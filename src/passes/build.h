/* What the lowerings of layers share. */
#ifndef LINNET_PASSES_LOWER_COMPOSITES_H
#define LINNET_PASSES_LOWER_COMPOSITES_H

#include "passes/rewrite.h"

/* Makes the node's 16-bit float inputs and outputs float32, with casts around it. */
linnet_status *widen_node(graph *g, node *n);

/* Each leaves a node that it cannot lower as it is. */
linnet_status *lower_einsum(graph *g, node *n);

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

#endif
