/* Runs the shape rules on numbers, computes what follows from shapes alone, and places the rest. */
#include "exec/plan.h"

#include "base/call_scope.h"
#include "exec/body.h"
#include "exec/concat_parts.h"
#include "exec/whole_run.h"

#include <stdlib.h>

/* Larger results are computed on each run, so that a cached plan stays small. */
enum { PLANNED_BYTES = 4096 };

static planned_slot *slot_at(const plan *pl, size_t slot) {
    return slot == NO_INDEX ? NULL : &pl->slots[slot];
}

static linnet_status *wire_step(const step *s, run_context *context, plan *pl, planned_step *ps) {
    const node *n = s->node;
    size_t count = n->input_count + n->output_count;
    tensor **tensors = REGION_NEW(&pl->memory, tensor *, count);
    NEED(tensors);
    for (size_t i = 0; i < count; i++)
        tensors[i] = s->slots[i] == NO_INDEX ? NULL : &pl->slots[s->slots[i]].t;
    ps->call = (op_call){n,
                         n->params,
                         tensors,
                         tensors + n->input_count,
                         .state = s->state,
                         .team = &context->threads,
                         .run = &context->run,
                         .held = context->held + s->first_held};
    if (s->kernel)
        NEED(ps->call.plan = region_alloc(&pl->memory, 1, s->kernel->plan_size));
    return NULL;
}

static linnet_status *wire_plan(const program *p, run_context *context, plan *pl) {
    NEED(pl->slots = REGION_NEW(&pl->memory, planned_slot, p->slot_count));
    NEED(pl->steps = REGION_NEW(&pl->memory, planned_step, p->step_count));
    TRY(memory_plan_init(&pl->block, &pl->memory, p->slot_count, CACHE_LINE));
    for (size_t i = 0; i < p->slot_count; i++)
        pl->slots[i].t = p->slots[i].v->t;
    for (size_t i = 0; i < p->g->input_count; i++)
        pl->slots[i].base = &context->inputs[i];
    for (size_t i = 0; i < p->step_count; i++)
        TRY(wire_step(&p->steps[i], context, pl, &pl->steps[i]));
    return NULL;
}

linnet_status *plan_create(const program *p, run_context *context, plan **out) {
    plan *pl = calloc(1, sizeof *pl);
    NEED(pl);
    linnet_status *status = wire_plan(p, context, pl);
    if (status)
        plan_destroy(pl);
    *out = status ? NULL : pl;
    return status;
}

void plan_destroy(plan *pl) {
    if (pl)
        region_free(&pl->memory);
    free(pl);
}

static linnet_status *infer_step(planned_step *ps, bool running) {
    op_call *c = &ps->call;
    c->running = running;
    c->needs_data = c->node->op->flags & OP_MAKES_OUTPUTS;
    for (size_t i = 0; i < c->node->output_count; i++)
        if (c->out[i])
            c->out[i]->known = false;
    TRY(c->node->op->infer(c));
    TRY(check_running(whole_run_of(c->run)));
    for (size_t i = 0; !c->needs_data && i < c->node->output_count; i++)
        if (c->out[i])
            TRY(tensor_check_size(c->out[i]));
    return NULL;
}

static bool follows_from_shapes(const op_call *c) {
    const op *definition = c->node->op;
    if (definition->flags & OP_SHAPE_ONLY)
        return true;
    for (size_t i = 0; i < c->node->input_count; i++)
        if (c->in[i] && !c->in[i]->known)
            return false;
    for (size_t i = 0; i < c->node->output_count; i++)
        if (c->out[i] && tensor_bytes(c->out[i]) > PLANNED_BYTES)
            return false;
    return op_can_run_early(c->node) && !definition->scratch_size;
}

static linnet_status *compute_now(const step *s, plan *pl, planned_step *ps) {
    for (size_t i = 0; i < s->node->output_count; i++) {
        planned_slot *slot = slot_at(pl, s->slots[s->node->input_count + i]);
        if (!slot)
            continue;
        size_t bytes = tensor_bytes(&slot->t);
        if (bytes >= slot->capacity) {
            void *larger = region_alloc(&pl->memory, 2 * bytes + 1, 1);
            NEED(larger);
            slot->storage = larger;
            slot->capacity = 2 * bytes + 1;
        }
        slot->t.data = slot->storage;
        slot->t.known = true;
    }
    ps->run = NULL;
    ps->needs = (step_needs){0};
    return op_has_work(&ps->call) ? op_run(&ps->call) : NULL;
}

static linnet_status *prepare_kernel(const step *s, planned_step *ps) {
    const op *definition = s->node->op;
    ps->run = NULL;
    ps->needs = (step_needs){0};
    if (!makes_outputs(s) && !op_has_work(&ps->call))
        return NULL;
    if (s->kernel) {
        ps->run = s->kernel->run;
        TRY(s->kernel->plan(&ps->call, &ps->needs));
        if (!ps->needs.declined)
            return NULL;
    }
    ps->run = type_in(ps->call.out[0]->type, TYPES_PACKED) ? op_run : definition->run;
    ps->needs = (step_needs){.is_view = definition->flags & OP_VIEW, .declined = s->kernel != NULL};
    if (definition->scratch_size)
        ps->needs.scratch = definition->scratch_size(&ps->call);
    return NULL;
}

/* An input whose last use is here, and that the step reads only at the position that it writes. */
static planned_slot *input_to_overwrite(const step *s, const plan *pl, size_t index, size_t bytes) {
    unsigned allowed = pl->steps[index].needs.overwrite;
    for (size_t i = 0; allowed >> i; i++) {
        planned_slot *x = allowed >> i & 1 ? slot_at(pl, s->slots[i]) : NULL;
        bool fits = x && x->at.owner && x->at.owner->last_use == index;
        for (size_t j = 0; fits && j < s->node->input_count; j++) {
            const planned_slot *other = slot_at(pl, s->slots[j]);
            if (other && other->at.owner == x->at.owner)
                fits = (allowed >> j & 1) && other->at.offset == x->at.offset &&
                       tensor_bytes(&other->t) == bytes;
        }
        if (fits)
            return x;
    }
    return NULL;
}

static void place_output(const program *p, run_context *context, plan *pl, size_t index,
                         size_t output) {
    const step *s = &p->steps[index];
    const step_needs *needs = &pl->steps[index].needs;
    size_t slot = s->slots[s->node->input_count + output];
    planned_slot *y = &pl->slots[slot];
    if (IS_BUILT(Concat) &&
        (y->early_bytes ||
         (p->slots[slot].part.is_part && place_concat_part(p, pl, slot, &pl->steps[index])))) {
        y->base = &context->block_start;
        return;
    }
    y->at = (placement){0};
    if (makes_outputs(s)) {
        y->base = &context->made[s->first_held + output];
        return;
    }
    if (y->t.known || p->slots[slot].live.output != NO_INDEX) {
        y->base = y->t.known ? NULL : &context->outputs[p->slots[slot].live.output];
        return;
    }
    size_t bytes = tensor_bytes(&y->t);
    const planned_slot *x = output ? NULL : input_to_overwrite(s, pl, index, bytes);
    if (needs->is_view)
        x = &pl->slots[s->slots[0]];
    y->base = x ? x->base : &context->block_start;
    if (x)
        place_alias(&y->at, &x->at, needs->view_offset, p->slots[slot].live.last_use);
    else
        place_tensor(&pl->block, &y->at, bytes, p->slots[slot].live.last_use);
    if (x && !x->base)
        y->t.data = (char *)x->t.data + needs->view_offset;
}

static linnet_status *place_step(const program *p, run_context *context, plan *pl, size_t index) {
    const step *s = &p->steps[index];
    planned_step *ps = &pl->steps[index];
    for (size_t i = 0; i < s->node->output_count; i++) {
        if (ps->call.out[i])
            place_output(p, context, pl, index, i);
        NEED(pl->block.layout.peak < SIZE_CEILING);
    }
    /* A view that is also a graph output has to be copied there. */
    if (ps->needs.is_view && p->slots[s->slots[s->node->input_count]].live.output == NO_INDEX)
        ps->run = NULL;
    ps->bytes_in_use = pl->block.layout.in_use + ps->needs.scratch +
                       size_product(ps->needs.own_scratch, context->threads.size);
    if (ps->needs.own_scratch)
        pl->own_stride =
            max_size(pl->own_stride, memory_plan_room(&pl->block, ps->needs.own_scratch));
    if (ps->needs.scratch)
        ps->scratch_offset = place_scratch(&pl->block, ps->needs.scratch);
    for (size_t i = 0; i < s->node->input_count + s->node->output_count; i++)
        if (s->slots[i] != NO_INDEX)
            release_placement(&pl->block, &pl->slots[s->slots[i]].at, index);
    pl->planned = index + 1;
    return NULL;
}

static linnet_status *plan_step(const program *p, run_context *context, plan *pl, size_t index) {
    const step *s = &p->steps[index];
    planned_step *ps = &pl->steps[index];
    TRY(infer_step(ps, false));
    ps->is_dynamic = ps->call.needs_data;
    if (ps->is_dynamic)
        return NULL;
    TRY(follows_from_shapes(&ps->call) ? compute_now(s, pl, ps) : prepare_kernel(s, ps));
    return place_step(p, context, pl, index);
}

static linnet_status *plan_stretch(const program *p, run_context *context, plan *pl) {
    for (size_t index = pl->planned; index < p->step_count && index == pl->planned; index++)
        TRY(node_failure(p->steps[index].node, plan_step(p, context, pl, index)));
    pl->is_valid = true;
    return NULL;
}

linnet_status *plan_begin(const program *p, run_context *context, plan *pl) {
    pl->is_valid = false;
    pl->planned = pl->own_stride = 0;
    pl->trial = (solo_trial){0};
    offsets_reset(&pl->block.layout);
    for (size_t i = 0; i < p->g->input_count; i++) {
        const linnet_view *view = &context->views[i];
        TRY(tensor_describe(&pl->slots[i].t, view->type, view->dims, view->rank));
    }
    return plan_stretch(p, context, pl);
}

static bool same_needs(const step_needs *a, const step_needs *b) {
    return a->scratch == b->scratch && a->own_scratch == b->own_scratch &&
           a->overwrite == b->overwrite && a->is_view == b->is_view &&
           a->view_offset == b->view_offset && a->takes_out_stride == b->takes_out_stride;
}

/* A subgraph keeps its memory for the next run, unless many would together hold too much. */
static void account_for_bodies(const step *s, run_context *context, size_t bytes) {
    enum { ALWAYS_KEPT = 64 << 10, KEPT_TOGETHER = 32 << 20 };
    if (bytes > ALWAYS_KEPT &&
        context->body_bytes > (call_scope_has_limit() ? ALWAYS_KEPT : KEPT_TOGETHER))
        bodies_trim(s->node, s->state);
    else
        context->body_bytes += bytes;
}

static linnet_status *make_outputs(const step *s, run_context *context, planned_step *ps) {
    /* A collection must not follow what the last run left there. */
    for (size_t i = 0; i < s->node->output_count; i++)
        if (ps->call.out[i])
            ps->call.out[i]->data = NULL;
    region_reset(&context->run.temporary);
    /* The step may have added roots of its own. */
    whole_run *whole = whole_run_of(&context->run);
    const object_root *roots = whole->objects.roots;
    whole->body_bytes = 0;
    linnet_status *status = step_run(s, ps);
    whole->objects.roots = roots;
    TRY(status);
    TRY(check_running(whole));
    account_for_bodies(s, context, whole->body_bytes);
    for (size_t i = 0; i < s->node->output_count; i++)
        context->made[s->first_held + i] = ps->call.out[i] ? ps->call.out[i]->data : NULL;
    ps->run = NULL;
    return NULL;
}

static linnet_status *infer_again(const step *s, run_context *context, planned_step *ps,
                                  bool *same) {
    tensor **out = ps->call.out;
    for (size_t i = 0; i < s->node->output_count; i++)
        if (out[i])
            context->earlier_shapes[i] = *out[i];
    step_needs earlier_needs = ps->needs;
    bool was_idle = !ps->run;
    TRY(infer_step(ps, true));
    TRY(prepare_kernel(s, ps));
    if (makes_outputs(s))
        TRY(make_outputs(s, context, ps));
    *same &= same_needs(&earlier_needs, &ps->needs);
    for (size_t i = 0; i < s->node->output_count; i++)
        *same &= !out[i] || tensor_same_shape(out[i], &context->earlier_shapes[i]);
    if (*same && was_idle)
        ps->run = NULL;
    return NULL;
}

linnet_status *plan_resume(const program *p, run_context *context, plan *pl, size_t index) {
    const step *s = &p->steps[index];
    bool same = index < pl->planned;
    pl->is_valid = false;
    if (!same)
        pl->steps[index].bytes_in_use = pl->block.layout.in_use;
    TRY(node_failure(s->node, infer_again(s, context, &pl->steps[index], &same)));
    pl->is_valid = same;
    if (same)
        return NULL;
    /* Placement never looks ahead, so doing the earlier steps again leaves their tensors in place.
     */
    if (index < pl->planned) {
        offsets_reset(&pl->block.layout);
        pl->planned = pl->own_stride = 0;
    }
    while (pl->planned <= index)
        TRY(place_step(p, context, pl, pl->planned));
    return plan_stretch(p, context, pl);
}
