/* A graph as a flat list of steps, planned once for each set of input shapes. */
#ifndef LINNET_EXEC_PROGRAM_H
#define LINNET_EXEC_PROGRAM_H

#include "ops/op.h"

#include <linnet/provider.h>

/* What a kernel asks of the plan, for one set of shapes. It starts out as zeros. */
typedef struct {
    size_t scratch;        /* bytes, for all threads together */
    size_t own_scratch;    /* bytes for each thread, which `scratch_of` finds */
    unsigned overwrite;    /* bits of the inputs whose memory the first output may take */
    bool is_view;          /* the output is the first input's bytes from `view_offset` on */
    bool declined;         /* the plain kernel should run instead */
    bool takes_out_stride; /* the kernel obeys the call's */
    size_t view_offset;
    double flops;
} step_needs;

/* A thread's scratch has the same address in all steps, so it stays in the cache of that thread's
 * core. */
static inline void *scratch_of(const op_call *c, size_t thread) {
    return c->own_scratch + thread * c->own_stride;
}

/* A tuned way to run a node. Neither function is called when every output is empty. */
typedef struct {
    const char *method; /* for profiles; may be null */
    size_t plan_size;   /* of `c->plan`, which `plan` fills and `run` reads */
    /* Sees shapes, and the elements that the shape rule has read. */
    linnet_status *(*plan)(const op_call *c, step_needs *needs);
    linnet_status *(*run)(const op_call *c);
} kernel;

/* Picks a node's kernel and its state, or leaves them null for the plain one. It may drop the
 * node's constants' elements once it has packed them. */
typedef linnet_status *kernel_chooser(void *context, node *n, const kernel **chosen,
                                      const void **state);

typedef struct program program;

/* The inferred graph must outlive the program, and not change. Tensors are placed in host memory,
 * from the options' allocator if they have one. */
linnet_status *program_create(graph *g, kernel_chooser *choose, void *context, team threads,
                              const linnet_compile_options *options, program **out);
void program_destroy(program *p);
/* Frees the plans and blocks that no run is using. */
void program_trim(program *p);
/* Safe from many threads at once. If Linnet's kit is this build, the caller's stop flag, time limit
 * and memory limit apply inside the program. Otherwise Linnet checks them between parts. */
linnet_status *program_run(program *p, const linnet_execution *execution);

/* Runs a subgraph's program inside a step of another, with that run's threads and objects. */
linnet_status *program_run_within(program *p, const linnet_execution *execution,
                                  const op_call *outer);

#endif
