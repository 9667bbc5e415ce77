/* Runs a program's steps in order. A tensor is copied only when a step wants it on the other side.
 */
#include "base/stop.h"
#include "ort_abi/stream.h"
#include "passes/conv/layout.h"
#include "platform/clock.h"
#include "plugin/kernels/program.h"

#include <string.h>

typedef struct {
    kernel_program *p;
    const linnet_execution *execution;
} run;

static value_slot *slot_of(const run *r, const value *v) {
    return &r->p->slots[v->id];
}

static linnet_view view_of(const value_slot *slot, memory_side side) {
    return (linnet_view){slot->t.type, (size_t)slot->t.rank, slot->t.dims, slot->data[side]};
}

/* ---- Memory ---- */

static void settle(value_slot *slot, memory_side side, void *data) {
    slot->data[side] = data;
    slot->is_there[side] = true;
}

static void drop(value_slot *slot) {
    for (size_t side = 0; side < 2; side++) {
        pool_release(slot->held[side]);
        slot->held[side] = NULL;
        slot->is_there[side] = false;
    }
}

static linnet_status *take_block(const run *r, value_slot *slot, memory_side side) {
    size_t size = tensor_bytes(&slot->t);
    TRY(size ? pool_take(&r->p->instance->pools[side], size, &slot->held[side]) : NULL);
    settle(slot, side, size ? slot->held[side]->data : NULL);
    return NULL;
}

static linnet_status *copy(const run *r, const value_slot *slot, memory_side from, memory_side to,
                           void *target) {
    const plugin_instance *instance = r->p->instance;
    size_t size = tensor_bytes(&slot->t);
    if (size && from == ON_HOST && to == ON_HOST)
        memcpy(target, slot->data[from], size);
    if (!size || (from == ON_HOST && to == ON_HOST))
        return NULL;
    linnet_direction direction = from == to      ? LINNET_WITHIN_DEVICE
                                 : to == ON_HOST ? LINNET_TO_HOST
                                                 : LINNET_TO_DEVICE;
    return to_engine(
        device_copy(instance->device, instance->stream, direction, target, slot->data[from], size));
}

/* Makes the elements readable on this side. */
static linnet_status *bring(const run *r, const value *v, memory_side side) {
    value_slot *slot = slot_of(r, v);
    if (slot->is_constant)
        settle(slot, ON_HOST, slot->constant[ON_HOST]->data);
    if (slot->is_there[side])
        return NULL;
    if (slot->input != LINNET_NONE) {
        linnet_view view;
        TRY(r->execution->fetch(r->execution, slot->input, side == ON_HOST, &view));
        settle(slot, side, view.data);
        return NULL;
    }
    memory_side other = side == ON_HOST ? ON_DEVICE : ON_HOST;
    if (!slot->is_there[other])
        return status_new(LINNET_DEVICE_ERROR, "no kernel made '%s'", v->name);
    TRY(take_block(r, slot, side));
    return copy(r, slot, other, side, slot->data[side]);
}

static linnet_status *ask_for_output(const run *r, size_t index, memory_side side,
                                     linnet_view *view) {
    return (side == ON_HOST ? r->execution->host_output : r->execution->output)(r->execution, index,
                                                                                view);
}

/* Gives memory to a value whose shape is set. A result is written where its reader wants it. */
static linnet_status *allocate(const run *r, value_slot *slot, memory_side side) {
    if (slot->output == LINNET_NONE)
        return take_block(r, slot, side);
    linnet_view view = view_of(slot, side);
    TRY(ask_for_output(r, slot->output, side, &view));
    settle(slot, side, view.data);
    return NULL;
}

/* ---- A plugin's kernel ---- */

typedef struct {
    OrtKernelContext context; /* first, so that the two convert */
    const run *r;
    const kernel_step *step;
    OrtValue *outputs; /* one that is not made yet has no type */
} kernel_call;

static bool may_overwrite(const kernel_call *c, const value *x, memory_side side) {
    const value_slot *slot = slot_of(c->r, x);
    size_t readings = 0;
    for (size_t i = 0; i < c->context.input_count; i++)
        readings += c->step->node->inputs[i] == x;
    return readings == 1 && slot->last_step == (size_t)(c->step - c->r->p->steps) &&
           slot->held[side] && slot->held[side]->references == 1;
}

/* False if the output needs memory of its own. */
static bool share_input(const kernel_call *c, size_t index, value_slot *slot, memory_side side) {
    const kernel_alias *alias = kernel_alias_of(c->step->def, index);
    const value *x = alias && (size_t)alias->input < c->context.input_count
                         ? c->step->node->inputs[alias->input]
                         : NULL;
    if (!x || slot->output != LINNET_NONE)
        return false;
    const value_slot *from = slot_of(c->r, x);
    if (from->is_constant || !from->is_there[side] ||
        tensor_bytes(&from->t) != tensor_bytes(&slot->t) ||
        (alias->is_mutable &&
         !(tensor_same_shape(&from->t, &slot->t) && may_overwrite(c, x, side))))
        return false;
    if ((slot->held[side] = from->held[side]))
        slot->held[side]->references++;
    settle(slot, side, from->data[side]);
    return true;
}

static OrtStatus *show(const run *r, const value_slot *slot, memory_side side, OrtValue *out) {
    return value_view(out, slot->t.type, slot->t.dims, (size_t)slot->t.rank, slot->data[side],
                      side == ON_HOST ? &CPU_MEMORY : r->p->instance->device->memories);
}

static OrtStatus *make_output(OrtKernelContext *self, size_t index, const int64_t *dims,
                              size_t rank, OrtValue **out) {
    const kernel_call *c = (kernel_call *)self;
    const value *y = c->step->node->outputs[index];
    if (y && !c->outputs[index].type) {
        value_slot *slot = slot_of(c->r, y);
        memory_side side =
            side_for(c->r->p->instance, kernel_wants_host(c->step->def, true, index));
        ORT_TRY(from_engine(tensor_describe(&slot->t, y->t.type, dims, rank)));
        if (!share_input(c, index, slot, side))
            ORT_TRY(from_engine(allocate(c->r, slot, side)));
        ORT_TRY(show(c->r, slot, side, &c->outputs[index]));
    }
    *out = y ? &c->outputs[index] : NULL;
    return NULL;
}

/* The shapes of the node's outputs by Linnet's own rule, if those of its inputs are enough. */
static bool infer_outputs(const run *r, const node *n) {
    node plain = *n;
    plain.channels_last = false;
    op_call c = {&plain, n->params, r->p->tensors, r->p->tensors + n->input_count};
    for (size_t i = 0; i < n->input_count + n->output_count; i++) {
        const value *v = i < n->input_count ? n->inputs[i] : n->outputs[i - n->input_count];
        c.in[i] = v ? &r->p->shapes[i] : NULL;
        if (!v)
            continue;
        const value_slot *slot = slot_of(r, v);
        *c.in[i] = slot->t;
        c.in[i]->known = false;
        if (n->channels_last && slot->t.rank > 2 && (!i || !*n->domain) && !slot->is_constant)
            layout_transpose_shape(c.in[i], &slot->t, false);
    }
    return status_ignore(n->op->infer(&c)) && !c.needs_data;
}

/* Plugins' kernels often fail or crash when they have nothing to write, so they are not called. */
static linnet_status *skip_if_empty(const run *r, const kernel_step *step, bool *is_skipped) {
    const node *n = step->node;
    bool is_empty = false;
    for (size_t i = 0; i < n->input_count; i++)
        is_empty |= n->inputs[i] && !tensor_count(&slot_of(r, n->inputs[i])->t);
    is_empty = is_empty && n->op && !(n->op->flags & OP_MAKES_OUTPUTS) && infer_outputs(r, n);
    const tensor *shapes = r->p->shapes + n->input_count;
    for (size_t i = 0; is_empty && i < n->output_count; i++)
        is_empty = !n->outputs[i] || !tensor_count(&shapes[i]);
    for (size_t i = 0; is_empty && i < n->output_count; i++) {
        if (!n->outputs[i])
            continue;
        value_slot *slot = slot_of(r, n->outputs[i]);
        slot->t = shapes[i];
        if (n->channels_last)
            layout_transpose_shape(&slot->t, &shapes[i], true);
        TRY(allocate(r, slot, ON_HOST));
    }
    *is_skipped = is_empty;
    return NULL;
}

static linnet_status *run_kernel(const run *r, const kernel_step *step) {
    kernel_program *p = r->p;
    plugin_instance *instance = p->instance;
    const OrtKernelInfo *info = step->info;
    bool is_skipped;
    TRY(skip_if_empty(r, step, &is_skipped));
    if (is_skipped)
        return NULL;
    for (size_t i = 0; i < info->input_count; i++) {
        const value *x = step->node->inputs[i];
        p->arguments[i] = info->constants[i];
        if (!x || slot_of(r, x)->is_constant)
            continue;
        memory_side side = side_for(instance, kernel_wants_host(step->def, false, i));
        TRY(bring(r, x, side));
        TRY(to_engine(show(r, slot_of(r, x), side, &p->values[i])));
        p->arguments[i] = &p->values[i];
    }
    kernel_call c = {{info->input_count, info->output_count, p->arguments, make_output,
                      &instance->logger, &instance->services, instance->stream},
                     r,
                     step,
                     p->values + info->input_count};
    for (size_t i = 0; i < info->output_count; i++)
        c.outputs[i].type = LINNET_UNDEFINED;
    return to_engine(step->kernel->Compute(step->kernel, &c.context));
}

/* ---- A plain kernel, on the host ---- */

static linnet_status *compute_plain(op_call *c) {
    buffer *scratch = NULL;
    if (!op_has_work(c))
        return NULL;
    if (c->node->op->scratch_size)
        TRY(buffer_create(c->node->op->scratch_size(c), &scratch));
    c->scratch = scratch ? scratch->data : NULL;
    linnet_status *status = op_run(c);
    buffer_release(scratch);
    return status;
}

static linnet_status *run_on_host(const run *r, const node *n) {
    op_call c = {n, n->params, r->p->tensors, r->p->tensors + n->input_count, .running = true};
    for (size_t i = 0; i < n->input_count; i++) {
        c.in[i] = n->inputs[i] ? &slot_of(r, n->inputs[i])->t : NULL;
        if (!c.in[i] || (n->op->flags & OP_SHAPE_ONLY))
            continue;
        TRY(bring(r, n->inputs[i], ON_HOST));
        c.in[i]->data = slot_of(r, n->inputs[i])->data[ON_HOST];
    }
    for (size_t i = 0; i < n->output_count; i++)
        c.out[i] = n->outputs[i] ? &slot_of(r, n->outputs[i])->t : NULL;
    TRY(n->op->infer(&c));
    for (size_t i = 0; i < n->output_count; i++) {
        if (!c.out[i])
            continue;
        TRY(tensor_check_size(c.out[i]));
        TRY(allocate(r, slot_of(r, n->outputs[i]), ON_HOST));
        c.out[i]->data = slot_of(r, n->outputs[i])->data[ON_HOST];
    }
    return compute_plain(&c);
}

/* ---- An If. Its branch sees it as a part sees the engine. ---- */

typedef struct {
    linnet_execution execution; /* first, so that the two convert */
    const run *outer;
    value *const *inputs, *const *outputs;
} branch_call;

static void describe_captured(const linnet_execution *self, size_t index, linnet_view *view) {
    const branch_call *c = (const branch_call *)self;
    *view = view_of(slot_of(c->outer, c->inputs[index]), ON_DEVICE);
}

static linnet_status *fetch_captured(const linnet_execution *self, size_t index, int on_host,
                                     linnet_view *view) {
    const branch_call *c = (const branch_call *)self;
    memory_side side = on_host ? ON_HOST : ON_DEVICE;
    TRY(bring(c->outer, c->inputs[index], side));
    *view = view_of(slot_of(c->outer, c->inputs[index]), side);
    return NULL;
}

static linnet_status *place_result(const linnet_execution *self, size_t index, memory_side side,
                                   linnet_view *view) {
    const branch_call *c = (const branch_call *)self;
    value_slot *slot = slot_of(c->outer, c->outputs[index]);
    TRY(tensor_describe(&slot->t, view->type, view->dims, view->rank));
    TRY(allocate(c->outer, slot, side));
    view->data = slot->data[side];
    return NULL;
}

static linnet_status *place_on_device(const linnet_execution *self, size_t index,
                                      linnet_view *view) {
    return place_result(self, index, ON_DEVICE, view);
}

static linnet_status *place_on_host(const linnet_execution *self, size_t index, linnet_view *view) {
    return place_result(self, index, ON_HOST, view);
}

static linnet_status *run_branch(const run *r, const kernel_step *step) {
    const node *n = step->node;
    const value_slot *condition = slot_of(r, n->inputs[0]);
    TRY(bring(r, n->inputs[0], ON_HOST));
    const uint8_t *is_true = condition->data[ON_HOST];
    if (!is_true || tensor_count(&condition->t) != 1)
        return INVALID("the condition is %s, and not one element", shape_text(&condition->t).text);
    const struct branch *taken = &step->branches[*is_true != 0];
    branch_call c = {{sizeof c.execution, describe_captured, place_on_device,
                      .fetch = fetch_captured, place_on_host},
                     r,
                     n->inputs + taken->first_captured,
                     n->outputs};
    return kernel_program_run(taken->program, &c.execution);
}

/* ---- The program ---- */

static linnet_status *report_step(const run *r, const kernel_step *step, double start) {
    const node *n = step->node;
    const tensor *y = &slot_of(r, n->outputs[0])->t;
    TRY(to_engine(stream_wait(r->p->instance->stream)));
    r->execution->on_step(
        r->execution->step_context,
        &(linnet_step){node_label(n), step->info ? step->info->op_type : n->op_type,
                       (size_t)max_int(y->rank, 0), y->dims, os_seconds() - start});
    return NULL;
}

static void drop_dead(const run *r, value *const *values, size_t count, size_t step) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && slot_of(r, values[i])->last_step == step)
            drop(slot_of(r, values[i]));
}

static linnet_status *run_step(const run *r, size_t index) {
    const kernel_step *step = &r->p->steps[index];
    const node *n = step->node;
    double start = r->execution->on_step ? os_seconds() : 0;
    TRY(check_stop());
    TRY(node_failure(n, step->kernel              ? run_kernel(r, step)
                        : step->branches->program ? run_branch(r, step)
                                                  : run_on_host(r, n)));
    drop_dead(r, n->inputs, n->input_count, index);
    drop_dead(r, n->outputs, n->output_count, index);
    return r->execution->on_step ? report_step(r, step, start) : NULL;
}

/* A result that no step wrote in place: an input, a constant, or one that is listed twice. */
static linnet_status *deliver(const run *r, const value *v, size_t index) {
    const value_slot *slot = slot_of(r, v);
    memory_side side = side_for(r->p->instance, slot->is_constant || slot->is_there[ON_HOST]);
    if (v->producer && slot->output == index && (slot->is_there[0] || slot->is_there[1]))
        return NULL;
    TRY(bring(r, v, side));
    linnet_view view = view_of(slot, side);
    TRY(ask_for_output(r, index, side, &view));
    return copy(r, slot, side, side, view.data);
}

static linnet_status *run_all(const run *r) {
    const graph *g = r->p->g;
    for (size_t i = 0; i < g->input_count; i++) {
        linnet_view view;
        r->execution->input(r->execution, i, &view);
        TRY(tensor_describe(&slot_of(r, g->inputs[i])->t, view.type, view.dims, view.rank));
    }
    for (size_t i = 0; i < r->p->step_count; i++)
        TRY(run_step(r, i));
    for (size_t i = 0; i < g->results->input_count; i++)
        TRY(deliver(r, g->results->inputs[i], i));
    return NULL;
}

linnet_status *kernel_program_run(kernel_program *p, const linnet_execution *execution) {
    linnet_status *status = run_all(&(run){p, execution});
    for (size_t i = 0; i < p->g->value_count; i++)
        drop(&p->slots[i]);
    return status;
}
