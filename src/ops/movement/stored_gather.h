/* A Gather whose table stays in its file of external data. */
#ifndef LINNET_OPS_MOVEMENT_STORED_GATHER_H
#define LINNET_OPS_MOVEMENT_STORED_GATHER_H

#include "ops/op.h"

extern const op stored_gather_op;

/* Whether only whole rows are gathered from this constant. */
bool is_gathered_by_rows(const value *v);
/* Makes such an unread constant's readers fetch its rows from the file, and drops it. The table is
 * read once now, for the checksums that vouch for those rows. */
linnet_status *leave_table_in_file(graph *g, value *table, team *threads);

/* No model's file can give a node such an attribute. */
static inline bool is_stored_gather(const node *n) {
    return n->attribute_count && n->attributes->memory &&
           n->attributes->memory->kind == BUFFER_TABLE;
}

#endif
