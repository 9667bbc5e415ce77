/* The run loop. Once shapes have been seen it allocates nothing. */
#include "exec/plan.h"

#include "base/build_id.h"
#include "base/call_scope.h"
#include "base/lock.h"
#include "exec/lifetimes.h"
#include "exec/report.h"
#include "exec/whole_run.h"
#include "platform/clock.h"

#include <stdlib.h>
#include <string.h>

void context_destroy(run_context *context) {
    for (size_t i = 0; i < CACHED_PLANS; i++)
        plan_destroy(context->plans[i]);
    for (size_t i = 0; i < context->held_count; i++)
        buffer_release(context->held[i]);
    region_free(&context->run.temporary);
    buffer_release(context->block);
    region_free(&context->memory);
    free(context);
}

static run_context *context_create(const program *p) {
    run_context *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;

    context->inputs = REGION_NEW(&context->memory, char *, p->g->input_count);
    context->views = REGION_NEW(&context->memory, linnet_view, p->g->input_count);
    context->outputs = REGION_NEW(&context->memory, char *, p->output_count);
    context->earlier_shapes = REGION_NEW(&context->memory, tensor, p->most_outputs);
    context->held = REGION_NEW(&context->memory, buffer *, p->held_count);
    context->made = REGION_NEW(&context->memory, char *, p->held_count);
    context->held_count = context->held ? p->held_count : 0;
    if (context->inputs && context->views && context->outputs && context->earlier_shapes &&
        context->held && context->made)
        return context;
    context_destroy(context);
    return NULL;
}

static bool plan_fits(const program *p, const run_context *context, const plan *pl) {
    for (size_t i = 0; i < p->g->input_count; i++) {
        const linnet_view *view = &context->views[i];
        const tensor *t = &pl->slots[i].t;
        if ((int)view->rank != t->rank)
            return false;
        for (size_t axis = 0; axis < view->rank; axis++)
            if (view->dims[axis] != t->dims[axis])
                return false;
    }
    return pl->is_valid;
}

/* A miss replaces the least recently used plan, and reuses its memory. */
static linnet_status *find_plan(const program *p, run_context *context, plan **found) {
    size_t oldest = 0, count = 0;
    for (; count < CACHED_PLANS && context->plans[count]; count++) {
        *found = context->plans[count];
        if (plan_fits(p, context, *found))
            return NULL;
        if ((*found)->last_run < context->plans[oldest]->last_run)
            oldest = count;
    }
    if (count < CACHED_PLANS)
        TRY(plan_create(p, context, &context->plans[oldest = count]));
    *found = context->plans[oldest];
    return plan_begin(p, context, *found);
}

static inline void locate(planned_slot *slot) {
    if (slot->base)
        slot->t.data = *slot->base + slot->at.offset;
}

static size_t block_bytes(const run_context *context, const plan *pl) {
    return pl->block.layout.peak + size_product(pl->own_stride, context->threads.size);
}

/* The allocator is Linnet's, so only Linnet's code may touch it or its blocks. */
typedef struct {
    buffer buffer; /* first, so that the two convert */
    const linnet_host *host;
    linnet_block *block;
} host_block;

static void release_host_block(buffer *b) {
    host_block *held = (host_block *)b;
    held->host->release(held->block);
    free(held);
}

static linnet_status *take_host_block(const program *p, size_t size, buffer **out) {
    host_block *held = malloc(sizeof *held);
    NEED(held);
    *held = (host_block){{1, BUFFER_BLOCK, NULL, size, release_host_block}, p->host};
    linnet_status *status = p->host->allocate(p->allocator, size, &held->block, &held->buffer.data);
    if (status)
        free(held);
    else
        *out = &held->buffer;
    return status;
}

/* After `done` steps of a run, the block holds their results, which move with it. */
static linnet_status *grow_block(const program *p, run_context *context, plan *pl, size_t done) {
    size_t size = context->block ? context->block->size : 0;
    if (block_bytes(context, pl) <= size)
        return NULL;
    if (!done) {
        buffer_release(context->block);
        context->block = NULL;
    }
    buffer *larger;
    /* With headroom, growing inputs do not need a new block each run. It is left out under a memory
     * limit, which it would count against. */
    if (p->allocator)
        TRY(take_host_block(p, block_bytes(context, pl), &larger));
    else
        TRY(buffer_create_persistent(
            max_size(block_bytes(context, pl), call_scope_has_limit() ? 0 : size + size / 2),
            &larger));
    if (context->block)
        copy_until_stop(larger->data, context->block->data, size);
    buffer_release(context->block);
    context->block = larger;
    context->block_start = larger->data;
    for (size_t i = 0; done && i < p->slot_count; i++)
        if (pl->slots[i].base == &context->block_start)
            locate(&pl->slots[i]);
    return check_stop();
}

/* A session that is never idle would otherwise keep the block of its largest input for ever. */
static void drop_oversized_block(run_context *context, const plan *pl) {
    enum { SMALL_RUNS = 64, SMALLEST_DROPPED = 4 << 20 };
    size_t size = context->block ? context->block->size : 0;
    context->small_runs = size >= SMALLEST_DROPPED && block_bytes(context, pl) < size / 8
                              ? context->small_runs + 1
                              : 0;
    if (context->small_runs < SMALL_RUNS)
        return;
    buffer_release(context->block);
    context->block = NULL;
}

static linnet_status *ask_for_output(const linnet_execution *execution, size_t index,
                                     const tensor *t, char **data) {
    linnet_view view = {t->type, (size_t)t->rank, t->dims, NULL};
    TRY(execution->output(execution, index, &view));
    *data = view.data;
    return NULL;
}

static linnet_status *locate_outputs(const program *p, plan *pl, const step *s,
                                     const linnet_execution *execution) {
    for (size_t i = 0; i < s->node->output_count; i++) {
        size_t slot = s->slots[s->node->input_count + i];
        if (slot == NO_INDEX)
            continue;
        planned_slot *y = &pl->slots[slot];
        if (y->base && p->slots[slot].live.output != NO_INDEX && !makes_outputs(s))
            TRY(ask_for_output(execution, p->slots[slot].live.output, &y->t, y->base));
        locate(y);
    }
    return NULL;
}

linnet_status *step_run(const step *s, const planned_step *ps) {
    return ps->call.run->execution->on_step ? step_run_reported(s, ps) : ps->run(&ps->call);
}

/* The outputs that no step wrote in place: inputs, constants, planned values and repeats. */
static linnet_status *copy_remaining_outputs(const program *p, run_context *context, const plan *pl,
                                             const linnet_execution *execution) {
    for (size_t i = 0; i < p->output_count; i++) {
        const planned_slot *y = &pl->slots[p->output_slots[i]];
        if (y->base == &context->outputs[i])
            continue;
        char *data;
        TRY(ask_for_output(execution, i, &y->t, &data));
        copy_until_stop(data, y->t.data, tensor_bytes(&y->t));
        TRY(check_running(whole_run_of(&context->run)));
    }
    return NULL;
}

static linnet_status *run_in(const program *p, run_context *context,
                             const linnet_execution *execution, frame *f) {
    for (size_t i = 0; i < p->g->input_count; i++)
        execution->input(execution, i, &context->views[i]);
    whole_run *whole = whole_run_of(&context->run);
    TRY(check_running(whole));
    collector *objects = &whole->objects;
    context->run.execution = execution;
    plan *pl;
    TRY(find_plan(p, context, &pl));
    pl->last_run = ++context->runs;
    for (size_t i = 0; i < p->g->input_count; i++)
        pl->slots[i].t.data = context->inputs[i] = context->views[i].data;
    drop_oversized_block(context, pl);
    TRY(grow_block(p, context, pl, 0));
    f->pl = pl;
    /* A body goes the way of the run that it is in. */
    bool is_on_trial = context->threads.size > 1 && !f->root.outer && pl->shares_work;
    double start = is_on_trial ? os_seconds() : 0;
    if (is_on_trial)
        context->threads.works_alone = solo_trial_is_alone(&pl->trial);
    context->body_bytes = 0;
    objects->roots = &f->root;
    for (size_t index = 0; index < p->step_count; index++) {
        const step *s = &p->steps[index];
        f->step = index;
        objects->young = 0;
        context->run.objects =
            s->gives_result && !f->root.outer && !(s->node->op->flags & OP_BODIES)
                ? &objects->lasting
                : &objects->objects;
        planned_step *ps = &pl->steps[index];
        if (ps->is_dynamic) {
            TRY(plan_resume(p, context, pl, index));
            TRY(grow_block(p, context, pl, index));
        }
        TRY(locate_outputs(p, pl, s, execution));
        if (!ps->run)
            continue;
        if (ps->needs.scratch)
            ps->call.scratch = context->block_start + ps->scratch_offset;
        if (ps->needs.own_scratch) {
            ps->call.own_scratch = context->block_start + pl->block.layout.peak;
            ps->call.own_stride = pl->own_stride;
        }
        linnet_status *status = step_run(s, ps);
        if (status)
            return node_failure(s->node, status);
        TRY(check_running(whole));
    }
    if (is_on_trial)
        solo_trial_record(&pl->trial, os_seconds() - start);
    pl->shares_work = context->threads.most_tasks > 1;
    f->step = p->step_count;
    TRY(copy_remaining_outputs(p, context, pl, execution));
    /* This is the last moment at which the roots are known. */
    if (objects->count && !f->root.outer && call_scope_has_limit())
        collector_collect(objects);
    return NULL;
}

static size_t kept_bytes(const run_context *context) {
    size_t bytes = context->body_bytes + (context->block ? context->block->size : 0);
    for (size_t i = 0; i < context->held_count; i++)
        bytes += context->held[i] ? context->held[i]->size : 0;
    return bytes;
}

static run_context *take_context(program *p) {
    run_context *context = atomic_exchange(&p->latest, NULL);
    if (context)
        return context;
    lock_take(&p->lock);
    context = p->idle;
    if (context)
        p->idle = context->next;
    lock_drop(&p->lock);
    return context ? context : context_create(p);
}

static void give_back_context(program *p, run_context *context) {
    run_context *earlier = atomic_exchange(&p->latest, context);
    if (!earlier)
        return;
    lock_take(&p->lock);
    earlier->next = p->idle;
    p->idle = earlier;
    lock_drop(&p->lock);
}

static linnet_status *run_program(program *p, const linnet_execution *execution, whole_run *whole,
                                  team *threads) {
    run_context *context = take_context(p);
    NEED(context);

    context->threads = *threads;
    collector *objects = context->run.collector = &whole->objects;
    frame f = {{objects->roots, mark_frame}, p};
    linnet_status *status = run_in(p, context, execution, &f);
    objects->roots = f.root.outer;
    if (objects->roots)
        whole->body_bytes = kept_bytes(context);
    else if (objects->count)
        collector_keep_all(objects);
    *threads = context->threads;

    give_back_context(p, context);
    return status;
}

linnet_status *program_run_within(program *p, const linnet_execution *execution,
                                  const op_call *outer) {
    return run_program(p, execution, whole_run_of(outer->run), outer->team);
}

static linnet_status *run_outermost(program *p, const linnet_execution *execution,
                                    whole_run *whole) {
    team threads = p->threads;
    linnet_status *status = run_program(p, execution, whole, &threads);
    team_finish(&threads);
    return status;
}

/* Each module has its own thread-local scopes, so Linnet's are carried over. */
static linnet_status *run_in_module(program *p, const linnet_execution *execution,
                                    whole_run *whole) {
    stop_scope *outer_stop = stop_adopt(whole->stop);
    call_scope *outer_call = call_scope_adopt(whole->call);
    linnet_status *status = run_outermost(p, execution, whole);
    call_scope_adopt(outer_call);
    stop_adopt(outer_stop);
    return status;
}

linnet_status *program_run(program *p, const linnet_execution *execution) {
    whole_run *shared = INTERNAL_OF(linnet_execution, execution);
    if (shared)
        return execution->kit_build == SOURCE_DIGEST ? run_outermost(p, execution, shared)
                                                     : run_in_module(p, execution, shared);
    whole_run own = {0};
    collector_init(&own.objects);
    linnet_status *status = run_outermost(p, execution, &own);
    collector_free(&own.objects);
    return status;
}
