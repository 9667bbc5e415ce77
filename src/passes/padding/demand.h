/* Finds which tokens of each value an output can depend on. */
#ifndef LINNET_PASSES_PADDING_DEMAND_H
#define LINNET_PASSES_PADDING_DEMAND_H

#include "passes/padding/token_axes.h"

/* Each includes the one before. The middle two are the row sets of LiveRows. */
typedef enum { NO_ROWS, WANTED, LIVE, ALL_ROWS } row_need;

typedef struct {
    row_need need;
    int axis;             /* at which its readers expect the tokens */
    int follows;          /* the token axis that it has from an attention before it, or NO_TOKENS */
    bool is_attended;     /* some attention comes before it */
    const node *obstacle; /* one that makes the need ALL_ROWS */
} value_demand;

typedef struct {
    batch_shape batch;
    bool zeroes_outputs;  /* the padding of an output with a row for each token need not be computed
                           */
    value_demand *values; /* by id */
    live_rows_params rows;
    value *sources[MOST_ROW_SOURCES];
    bool has_attention, has_masks;
    const node *obstacle; /* of the last attention that has one */
} demand;

/* `d` has the graph and the options. It sets each node's mark to the row_need of its results. */
linnet_status *find_demand(demand *d, region *memory);
/* The token axis of a node's results, if its mark is WANTED or LIVE. */
int demanded_axis(const demand *d, const node *n);
/* What such a node needs of an input. */
row_need need_of_input(const demand *d, const node *n, size_t slot);

#endif
