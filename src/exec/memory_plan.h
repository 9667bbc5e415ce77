/* The memory planner. It gives tensors offsets in one block of any kind of memory, and never
 * touches that memory. A plan is for one thread at a time.
 *
 * For each step in running order: place its outputs, then its scratch, and then release its inputs
 * and outputs. Placing never looks ahead, so a plan can be extended while a run is under way. */
#ifndef LINNET_EXEC_MEMORY_PLAN_H
#define LINNET_EXEC_MEMORY_PLAN_H

#include "exec/offsets.h"
#include "graph/graph.h"

#define NO_INDEX SIZE_MAX

/* Steps are the graph's nodes, counted from 0. */
typedef struct {
    size_t last_use; /* a step; the step count for an output of the graph */
    size_t output;   /* the first graph output that it is, or NO_INDEX */
} live_range;

/* By value id, in `memory`. */
linnet_status *find_live_ranges(const graph *g, region *memory, live_range **ranges);

/* Where a tensor is. It must not move while the plan is being made. */
typedef struct placement {
    size_t offset;
    struct placement *owner; /* whose room in the block it is in; null if it is elsewhere */
    size_t room, last_use;   /* of an owner, counting its aliases */
} placement;

typedef struct {
    offsets layout;   /* `layout.peak` is the size that the block needs */
    size_t alignment; /* a power of two */
} memory_plan;

/* For at most this many tensors. The plan lives in `memory`. */
linnet_status *memory_plan_init(memory_plan *m, region *memory, size_t tensors, size_t alignment);

/* What a tensor of this size takes up. */
static inline size_t memory_plan_room(const memory_plan *m, size_t bytes) {
    return (max_size(min_size(bytes, SIZE_CEILING), 1) + m->alignment - 1) & -m->alignment;
}

void place_tensor(memory_plan *m, placement *y, size_t bytes, size_t last_use);
/* For a view of `x` from `offset` on, or a result that is written over it. */
void place_alias(placement *y, const placement *x, size_t offset, size_t last_use);
/* The offset of room that is only for the present step. */
size_t place_scratch(memory_plan *m, size_t bytes);
/* Frees the room that `x` is in, if nothing in it is needed after `step`. */
void release_placement(memory_plan *m, const placement *x, size_t step);

#endif
