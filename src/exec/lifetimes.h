/* Lifetimes of what is outside the memory plan: buffers that steps allocate, strings and
 * containers. */
#ifndef LINNET_EXEC_LIFETIMES_H
#define LINNET_EXEC_LIFETIMES_H

#include "exec/plan.h"

/* For a program whose slots are numbered. */
linnet_status *find_lifetimes(program *p);

/* A program in the middle of a run, as a holder of objects. */
typedef struct {
    object_root root;
    const program *p;
    const plan *pl;
    size_t step; /* under way; the step count after the last */
} frame;

size_t mark_frame(const object_root *self, object_marker *m);

#endif
