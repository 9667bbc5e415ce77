/* A step whose result only goes into a Concat of the last axis can write it straight into its
 * columns. The Concat's output then gets its room with the first such part, and the Concat copies
 * only the others. */
#ifndef LINNET_EXEC_CONCAT_PARTS_H
#define LINNET_EXEC_CONCAT_PARTS_H

#include "exec/plan.h"

/* Sets each slot's `part`, once their makers are known. */
void find_concat_parts(program *p);
/* For the output of a step, if it is a part. Gives false if it needs room of its own. */
bool place_concat_part(const program *p, plan *pl, size_t slot, planned_step *ps);

#endif
