/* The inside of a program: its steps, and the plans that give them shapes and memory. */
#ifndef LINNET_EXEC_PLAN_H
#define LINNET_EXEC_PLAN_H

#include "device/collector.h"
#include "exec/memory_plan.h"
#include "exec/program.h"
#include "exec/solo_trial.h"
#include "platform/locks.h"

/* See concat_parts.h. */
typedef struct {
    bool is_part, is_earliest;
    size_t whole, column; /* the slot of the Concat's output, and where in its rows this starts */
} concat_part;

/* The values in use are numbered densely as slots, with the graph's inputs first. */
typedef struct {
    const value *v;
    live_range live;
    size_t maker;     /* the step whose output it is, if any */
    size_t last_read; /* as `live.last_use`, but also through views */
    concat_part part;
} slot_info;

typedef struct {
    const node *node;
    const kernel *kernel;
    const void *state;
    const char *summary;
    size_t number;
    size_t first_held; /* where its outputs start among the held ones, if it makes them */
    size_t *slots;     /* of the node's inputs and then its outputs; NO_INDEX for an omitted one */
    bool gives_result; /* the objects that it makes are the graph's output */
} step;

typedef struct run_context run_context;

struct program {
    region memory;
    const graph *g;
    team threads;
    const linnet_host *host;
    linnet_allocator *allocator; /* of the blocks; may be null */
    step *steps;
    slot_info *slots;
    size_t *output_slots;
    size_t step_count, slot_count, output_count, most_outputs, held_count;
    size_t *holders; /* the slots that can lead to a run's objects, by their makers' order */
    size_t holder_count;
    os_mutex lock;
    run_context *idle;             /* under the lock */
    _Atomic(run_context *) latest; /* one more that is idle, so a single caller needs no lock */
};

typedef struct {
    tensor t;
    char **base; /* the elements are at *base + at.offset; null if `t.data` never changes */
    placement at;
    void *storage; /* for elements that the plan computes */
    size_t capacity;
    size_t early_bytes; /* if not 0, a part of this Concat's output has had it placed */
} planned_slot;

typedef struct {
    op_call call;
    linnet_status *(*run)(const op_call *c); /* null if there is nothing left to do */
    step_needs needs;
    size_t scratch_offset;
    size_t bytes_in_use; /* of the block, while it runs */
    bool is_dynamic;     /* its shapes depend on elements that only the run has */
} planned_step;

typedef struct {
    region memory;
    planned_slot *slots;
    planned_step *steps;
    memory_plan block; /* as it stands after `planned` steps */
    size_t own_stride; /* of the threads' own scratch, which follows the layout in the block */
    size_t planned;
    bool is_valid;
    uint64_t last_run;
    bool shares_work; /* its last run had more than one task in some step */
    solo_trial trial;
} plan;

/* Few enough to search on each call. Text models see more lengths than this, but planning is cheap.
 */
enum { CACHED_PLANS = 16 };

/* What one run at a time needs for itself. */
struct run_context {
    run_context *next;
    region memory;
    team threads;
    run_state run;
    buffer **held; /* of the steps that make their outputs */
    char **made;   /* where those outputs are in this run */
    size_t held_count;
    buffer *block;
    char *block_start;
    char **inputs, **outputs; /* the caller's memory, for this run */
    linnet_view *views;
    tensor *earlier_shapes;
    plan *plans[CACHED_PLANS];
    uint64_t runs;
    size_t small_runs; /* in a row that needed little of the block */
    size_t body_bytes; /* that the subgraphs of this run's steps keep */
};

void context_destroy(run_context *context);

linnet_status *plan_create(const program *p, run_context *context, plan **out);
void plan_destroy(plan *pl);

/* Starts afresh from the context's `views`, and plans up to the first dynamic step. */
linnet_status *plan_begin(const program *p, run_context *context, plan *pl);
/* Infers a dynamic step from its inputs' elements. If that differs from what is planned, plans it
 * and the steps up to the next dynamic one. */
linnet_status *plan_resume(const program *p, run_context *context, plan *pl, size_t index);

static inline bool makes_outputs(const step *s) {
    return s->node->op->flags & OP_MAKES_OUTPUTS;
}

/* Runs a step's kernel, and reports it if the caller asked. */
linnet_status *step_run(const step *s, const planned_step *ps);

#endif
