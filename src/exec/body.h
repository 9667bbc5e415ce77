/* A program as the subgraph of a node in another. */
#ifndef LINNET_EXEC_BODY_H
#define LINNET_EXEC_BODY_H

#include "exec/program.h"
#include "ops/control/subgraph.h"

/* Borrows both. Null when out of memory. */
const compiled_body *body_create(region *memory, program *p, const attribute *a);

/* Frees what the subgraphs of a node with this state keep between runs, and what theirs keep. */
void bodies_trim(const node *n, const void *state);

#endif
