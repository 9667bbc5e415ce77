/* Runs a schedule's parts in order, and moves each tensor to the memories that need it. */
#include "session/schedule.h"

#include "base/build_id.h"
#include "base/lock.h"
#include "device/objects.h"
#include "device/transfer.h"
#include "exec/whole_run.h"
#include "platform/clock.h"
#include "session/watch.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    location at; /* the data is null while there is no copy here */
    buffer *held;
} tensor_copy;

typedef struct {
    linnet_view shape;
    int64_t dims[MAX_RANK];
    size_t bytes;
    location origin;
    tensor_copy *copies; /* by device, for those with memory of their own */
} live_slot;

struct schedule_run_state {
    linnet_execution execution; /* first, so that the callbacks can find the rest */
    schedule_run_state *next;
    region memory;
    whole_run whole;
    const linnet_run_options *options;
    schedule *s;
    live_slot *slots;
    const scheduled_part *part;
    linnet_tensor **outputs;
    linnet_allocator *const *output_allocators;
    strbuf *overflow;
    bool *made; /* the outputs that this run allocated */
};

static void free_state(schedule_run_state *r) {
    region_free(&r->memory);
    collector_free(&r->whole.objects);
    free(r);
}

void schedule_free_spare_states(schedule *s) {
    lock_take(&s->lock);
    for (schedule_run_state *next; s->spare; s->spare = next) {
        next = s->spare->next;
        free_state(s->spare);
    }
    lock_drop(&s->lock);
}

static schedule_run_state *new_state(schedule *s) {
    schedule_run_state *r = calloc(1, sizeof *r);
    if (!r)
        return NULL;
    r->s = s;
    collector_init(&r->whole.objects);
    r->slots = REGION_NEW(&r->memory, live_slot, s->slot_count);
    r->made = REGION_NEW(&r->memory, bool, s->info->output_count);
    tensor_copy *copies = REGION_NEW(&r->memory, tensor_copy, s->slot_count * s->device_count);
    if (!r->slots || !r->made || !copies) {
        free_state(r);
        return NULL;
    }
    for (size_t i = 0; i < s->slot_count; i++)
        r->slots[i].copies = copies + i * s->device_count;
    return r;
}

/* The index of the device whose memory this is, or the count of devices for a device that has none
 * here. */
static size_t memory_of(const schedule *s, location at) {
    size_t index = 0;
    while (location_device(at) && index < s->device_count && s->devices[index].device != at.device)
        index++;
    return index;
}

static void set_origin(const schedule *s, live_slot *slot, location at) {
    size_t memory = memory_of(s, at);
    slot->origin = at;
    if (memory < s->device_count)
        slot->copies[memory].at = at;
}

static void set_shape(live_slot *slot, const tensor *t) {
    for (int axis = 0; axis < t->rank; axis++)
        slot->dims[axis] = t->dims[axis];
    slot->shape = (linnet_view){t->type, (size_t)t->rank, slot->dims};
    slot->bytes = tensor_bytes(t);
}

static linnet_status *make_room(const schedule *s, live_slot *slot, size_t memory) {
    linnet_allocator *home =
        s->devices[memory].allocators[memory ? LINNET_DEVICE_MEMORY : LINNET_HOST_MEMORY];
    tensor_copy *copy = &slot->copies[memory];
    TRY(allocator_allocate(home, slot->bytes, &copy->held));
    copy->at = location_in(home, copy->held->data);
    return NULL;
}

/* Copies from the same memory if the tensor is there already, and else from the host's if there. */
static linnet_status *copy_slot(const schedule *s, const live_slot *slot, location to) {
    size_t target = memory_of(s, to);
    location from = slot->copies[0].at.data && slot->copies[0].at.data != to.data
                        ? slot->copies[0].at
                        : slot->origin;
    if (target < s->device_count && slot->copies[target].at.data &&
        slot->copies[target].at.data != to.data)
        from = slot->copies[target].at;
    size_t mover = target ? target : memory_of(s, from);
    return transfer(to, from, slot->bytes,
                    mover < s->device_count ? s->devices[mover].allocators[LINNET_PINNED_MEMORY]
                                            : NULL);
}

static void drop_slot(const schedule *s, live_slot *slot) {
    for (size_t i = 0; i < s->device_count; i++) {
        if (slot->copies[i].held)
            buffer_release(slot->copies[i].held);
        slot->copies[i] = (tensor_copy){0};
    }
    slot->origin.data = NULL;
}

static linnet_allocator *output_home(const schedule_run_state *r, size_t index) {
    if (r->outputs[index])
        return r->outputs[index]->home;
    linnet_allocator *chosen = r->output_allocators ? r->output_allocators[index] : NULL;
    return chosen ? chosen : r->s->devices[0].allocators[LINNET_HOST_MEMORY];
}

/* Makes or checks the caller's tensor for an output. */
static linnet_status *prepare_output(schedule_run_state *r, size_t index, const tensor *wanted,
                                     location *at) {
    if (!r->outputs[index]) {
        TRY(tensor_allocate(output_home(r, index), wanted, "", &r->outputs[index]));
        r->made[index] = true;
    }
    const tensor *t = &r->outputs[index]->view;
    *at = location_in(r->outputs[index]->home, t->data);
    if (t->type == wanted->type && tensor_same_shape(t, wanted))
        return NULL;
    return INVALID("output '%s' is %s %s, but the tensor given for it is %s %s",
                   r->s->info->outputs[index]->name, linnet_type_name(wanted->type),
                   shape_text(wanted).text, linnet_type_name(t->type), shape_text(t).text);
}

static void give_input(const linnet_execution *execution, size_t index, linnet_view *view) {
    const schedule_run_state *r = (const schedule_run_state *)execution;
    const live_slot *slot = &r->slots[r->part->inputs[index]];
    *view = slot->shape;
    view->data = slot->copies[r->s->devices[r->part->device_index].memory].at.data;
}

static linnet_status *fetch_input(const linnet_execution *execution, size_t index, int on_host,
                                  linnet_view *view) {
    const schedule_run_state *r = (const schedule_run_state *)execution;
    live_slot *slot = &r->slots[r->part->inputs[index]];
    size_t memory = on_host ? 0 : r->s->devices[r->part->device_index].memory;
    if (!slot->copies[memory].at.data) {
        TRY(make_room(r->s, slot, memory));
        TRY(copy_slot(r->s, slot, slot->copies[memory].at));
    }
    *view = slot->shape;
    view->data = slot->copies[memory].at.data;
    return NULL;
}

/* Whether a result agrees with all that inference knew of it, which later parts rely on. */
static bool is_as_inferred(const tensor *t, const tensor *inferred) {
    for (int axis = 0; t->rank == inferred->rank && axis < t->rank; axis++)
        if (tensor_count(t) && dims_conflict(t->dims[axis], inferred->dims[axis]))
            return false;
    return t->type == inferred->type &&
           (inferred->rank == UNKNOWN_RANK || t->rank == inferred->rank);
}

static linnet_status *place_output(schedule_run_state *r, size_t index, size_t memory,
                                   linnet_view *view) {
    const schedule *s = r->s;
    if (index >= r->part->output_count || r->slots[r->part->outputs[index]].origin.data)
        return status_new(LINNET_DEVICE_ERROR,
                          "the provider asked for output %zu twice, or for one that does not exist",
                          index);
    const scheduled_slot *planned = &s->slots[r->part->outputs[index]];
    live_slot *slot = &r->slots[r->part->outputs[index]];
    tensor wanted;
    TRY(tensor_describe(&wanted, view->type, view->dims, view->rank));
    if (!is_as_inferred(&wanted, &planned->t))
        return status_new(LINNET_DEVICE_ERROR, "the provider gave %s %s where %s %s was expected",
                          linnet_type_name(wanted.type), shape_text(&wanted).text,
                          linnet_type_name(planned->t.type), shape_text(&planned->t).text);
    set_shape(slot, &wanted);
    if (planned->output != NO_OUTPUT &&
        memory_of(s, location_in(output_home(r, planned->output), NULL)) == memory)
        TRY(prepare_output(r, planned->output, &wanted, &slot->copies[memory].at));
    else
        TRY(make_room(s, slot, memory));
    slot->origin = slot->copies[memory].at;
    view->data = slot->origin.data;
    return NULL;
}

static linnet_status *give_output(const linnet_execution *execution, size_t index,
                                  linnet_view *view) {
    schedule_run_state *r = (schedule_run_state *)execution;
    return place_output(r, index, r->s->devices[r->part->device_index].memory, view);
}

static linnet_status *give_host_output(const linnet_execution *execution, size_t index,
                                       linnet_view *view) {
    return place_output((schedule_run_state *)execution, index, 0, view);
}

static linnet_status *report_overflow(const linnet_execution *execution, const char *name) {
    const schedule_run_state *r = (const schedule_run_state *)execution;
    strbuf_printf(r->overflow, "'%.100s' left the range of float16 on %s", name,
                  r->s->devices[r->part->device_index].device->info.name);
    return status_new(LINNET_DEVICE_ERROR, "%s", r->overflow->text);
}

static linnet_status *execute_watched(schedule_run_state *r, size_t index) {
    step_watch watch = {r->options, r->s, index};
    for (size_t i = 0; i < r->s->slot_count; i++)
        watch.waiting_bytes += r->slots[i].copies[0].held ? r->slots[i].bytes : 0;
    r->execution.step_context = &watch;
    watch.start = os_seconds();
    linnet_status *status = r->part->executable->execute(r->part->executable, &r->execution);
    r->execution.step_context = NULL;
    return status
               ? status
               : watch_part_end(&watch, r->part->output_count ? &r->slots[r->part->outputs[0]].shape
                                                              : &(linnet_view){0});
}

static linnet_status *run_part(schedule_run_state *r, size_t index) {
    const schedule *s = r->s;
    const scheduled_part *part = r->part = &s->parts[index];
    const session_device *at = &s->devices[part->device_index];
    TRY(check_running(&r->whole));
    bool fetches = part->executable->size > offsetof(linnet_executable, fetches_inputs) &&
                   part->executable->fetches_inputs;
    linnet_view view;
    for (size_t i = 0; !fetches && i < part->input_count; i++)
        TRY(fetch_input(&r->execution, i, false, &view));
    if (part->device_index)
        idle_touch(&at->device->idle);
    linnet_status *status = r->execution.on_step
                                ? execute_watched(r, index)
                                : part->executable->execute(part->executable, &r->execution);
    if (status)
        return device_failure(at->device, status);
    /* Host memory can be reused at once, so a device that computes in it must finish first. */
    if (part->device_index && !at->memory)
        TRY(device_finish(at->device));
    for (size_t i = 0; i < part->output_count; i++)
        if (!r->slots[part->outputs[i]].origin.data)
            return device_failure(
                at->device, status_new(LINNET_DEVICE_ERROR, "the provider left out output %zu", i));
    for (size_t i = 0; i < part->input_count; i++)
        if (s->slots[part->inputs[i]].last_part == index)
            drop_slot(s, &r->slots[part->inputs[i]]);
    return NULL;
}

static linnet_status *deliver_output(schedule_run_state *r, size_t index) {
    const schedule *s = r->s;
    const scheduled_slot *planned = &s->slots[s->output_slots[index]];
    live_slot *slot = &r->slots[s->output_slots[index]];
    if (planned->t.known) {
        set_shape(slot, &planned->t);
        set_origin(s, slot, location_in(NULL, planned->t.data));
    }
    bool is_computed = !planned->t.known && s->output_slots[index] >= s->info->input_count;
    if (is_computed && planned->output == index && r->outputs[index] &&
        r->outputs[index]->view.data == slot->origin.data)
        return NULL;
    tensor wanted;
    location to;
    TRY(tensor_describe(&wanted, slot->shape.type, slot->dims, slot->shape.rank));
    TRY(prepare_output(r, index, &wanted, &to));
    TRY(copy_slot(s, slot, to));
    return memory_of(s, to) < s->device_count ? NULL : device_finish(to.device);
}

static linnet_status *run_parts(schedule_run_state *r, linnet_tensor *const *inputs) {
    const schedule *s = r->s;
    for (size_t i = 0; i < s->info->input_count; i++) {
        set_shape(&r->slots[i], &inputs[i]->view);
        set_origin(s, &r->slots[i], location_in(inputs[i]->home, inputs[i]->view.data));
    }
    for (size_t i = 0; i < s->part_count; i++)
        TRY(run_part(r, i));
    for (size_t i = 0; i < s->info->output_count; i++)
        TRY(deliver_output(r, i));
    for (size_t i = 0; i < s->info->output_count; i++)
        TRY(tensor_own_objects(r->outputs[i]));
    return NULL;
}

/* Even after a failure, no device may still be using the caller's memory. */
static linnet_status *end_run(schedule_run_state *r, linnet_status *status) {
    const schedule *s = r->s;
    for (size_t i = 1; i < s->device_count; i++) {
        linnet_status *late = device_finish(s->devices[i].device);
        if (status)
            linnet_status_free(late);
        else
            status = late;
    }
    if (!status)
        status = check_running(&r->whole);
    for (size_t i = 0; i < s->slot_count; i++)
        drop_slot(s, &r->slots[i]);
    for (size_t i = 0; i < s->info->output_count; i++) {
        if (status && r->made[i]) {
            linnet_tensor_release(r->outputs[i]);
            r->outputs[i] = NULL;
        }
        /* The caller's tensors must not keep pointers to this run's objects, which are freed. */
        if (status && r->outputs[i] && type_in(r->outputs[i]->view.type, TYPES_OBJECT))
            memset(r->outputs[i]->view.data, 0, tensor_bytes(&r->outputs[i]->view));
        r->made[i] = false;
    }
    collector_reset(&r->whole.objects);
    return status;
}

linnet_status *schedule_run(schedule *s, const linnet_run_options *options,
                            linnet_tensor *const *inputs, linnet_tensor **outputs,
                            strbuf *overflow) {
    lock_take(&s->lock);
    schedule_run_state *r = s->spare;
    if (r)
        s->spare = r->next;
    lock_drop(&s->lock);
    if (!r)
        NEED(r = new_state(s));

    r->execution = (linnet_execution){sizeof r->execution,
                                      give_input,
                                      give_output,
                                      options->on_step ? watch_step : NULL,
                                      NULL,
                                      &r->whole,
                                      SOURCE_DIGEST,
                                      overflow ? report_overflow : NULL,
                                      fetch_input,
                                      give_host_output};
    r->overflow = overflow;
    r->options = options;
    r->whole.stop = stop_current();
    r->whole.call = call_scope_current();
    r->outputs = outputs;
    r->output_allocators = options->output_allocators;
    linnet_status *status = end_run(r, run_parts(r, inputs));

    lock_take(&s->lock);
    r->next = s->spare;
    s->spare = r;
    lock_drop(&s->lock);
    return status;
}
