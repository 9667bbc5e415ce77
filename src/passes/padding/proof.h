/* Proves that padding a model's inputs only pads its outputs. For a simplified graph. */
#ifndef LINNET_PASSES_PADDING_PROOF_H
#define LINNET_PASSES_PADDING_PROOF_H

#include "graph/graph.h"

/* A control value follows from sizes, integer inputs and small constants, as masks and positions
 * do. Any other is data. */
typedef struct {
    bool *is_data, *may_mask; /* by value. The second is for constants. */
    /* Gives the control values that data or outputs depend on. Its inputs are the graph's, and
     * shapes of data, which have `contents`. */
    graph_part control;
} padding_roles;

/* `*may_hold` is false if no proof could succeed. */
linnet_status *find_padding_roles(const graph *g, region *memory, padding_roles *roles,
                                  bool *may_hold);

/* One run: the shape of each of the graph's inputs, and the outputs of its control part. */
typedef struct {
    const tensor *inputs;
    linnet_tensor *const *controls;
} padding_case;

/* The padded run's values are taken to be finite. */
bool proves_padding(const graph *g, const padding_roles *roles, padding_case real,
                    padding_case padded);

/* A size is negative if it does not follow from the inputs' shapes. */
int64_t size_for_inputs(const graph *g, const tensor *inputs, dim d);
tensor shape_for_inputs(const graph *g, const tensor *inputs, const value *v);

#endif
