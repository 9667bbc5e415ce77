/* One call of a session: checks the arguments, and hands them to the schedule. */
#include "session/session.h"

#include "base/call_scope.h"
#include "base/stop.h"
#include "device/transfer.h"
#include "ops/built.h"
#include "platform/float_mode.h"

static bool overlap(const linnet_tensor *a, const linnet_tensor *b) {
    if (!a || !b ||
        location_device(location_in(a->home, NULL)) != location_device(location_in(b->home, NULL)))
        return false;
    /* Handles may lie closer together than their tensors are long. */
    const device *d = location_device(location_in(a->home, NULL));
    if (d && d->provider->api.opaque_memory && a->view.data != b->view.data)
        return false;
    if ((uintptr_t)a->view.data > (uintptr_t)b->view.data)
        return overlap(b, a);
    return (uintptr_t)b->view.data - (uintptr_t)a->view.data < tensor_bytes(&a->view) &&
           tensor_count(&b->view);
}

/* Whether the output is a cache that may be updated in place, and the two tensors are that one. */
static bool session_updates(const linnet_session *session, size_t input, const tensor *from,
                            size_t output, const tensor *to) {
    return session->schedule->updated_inputs[output] == input + 1 && from->data == to->data &&
           tensor_same_shape(from, to);
}

linnet_status *session_check_outputs(const linnet_session *session, const run_request *r) {
    linnet_tensor *const *inputs = r->inputs, *const *outputs = r->outputs;
    size_t count = r->output_count;
    const linnet_info *info = session->info;
    if (count != info->output_count || !outputs)
        return INVALID("there is room for %zu outputs, but the model has %zu", outputs ? count : 0,
                       info->output_count);
    for (size_t i = 0; i < count; i++) {
        if (!outputs[i])
            continue;
        for (size_t j = 0; inputs && j < info->input_count; j++)
            if (overlap(outputs[i], inputs[j]) &&
                !session_updates(session, j, &inputs[j]->view, i, &outputs[i]->view))
                return INVALID("output '%s' shares memory with input '%s'", info->outputs[i]->name,
                               info->inputs[j]->name);
        for (size_t j = 0; j < i; j++)
            if (overlap(outputs[i], outputs[j]))
                return INVALID("output '%s' shares memory with output '%s'", info->outputs[i]->name,
                               info->outputs[j]->name);
    }
    return NULL;
}

linnet_status *session_run(linnet_session *session, const run_request *r) {
    TRY(session_check_outputs(session, r));
    if (session->flushes_denormals)
        float_mode_set(FLOAT_MODE_FLUSHING);
    linnet_status *status =
        schedule_run(session->schedule, r->options, r->inputs, r->outputs, r->overflow);
    if (session->flushes_denormals)
        float_mode_set(FLOAT_MODE_DEFAULT);
    idle_touch(&session->idle);
    return status;
}

static bool is_wholly_on_cpu(const linnet_session *session) {
    return session->schedule->device_count == 1;
}

/* To the session's own schedule, or to the variant that these inputs need. */
static linnet_status *dispatch(linnet_session *session, const run_request *r,
                               linnet_tensor *const *fed, bool on_cpu) {
    linnet_status *unequal = check_linked_axes(session, r->inputs);
    if (fed || unequal || has_shaped_scalar(session, r->inputs) ||
        (on_cpu && !is_wholly_on_cpu(session)))
        return variants_run(session, r, fed, unequal, on_cpu);
    bool is_done = false;
    if (COMPILES_FOR_SIZES && session->sized && !on_cpu)
        TRY(sized_run(session, r, &is_done));
    return is_done ? NULL : session_run(session, r);
}

static void note_overflow(linnet_session *session, const char *what) {
    enum { MOST_DOUBLINGS = 10 };
    overflow_guard *guard = session->overflows;
    guard->runs_to_skip = (1 << min_int(guard->in_a_row++, MOST_DOUBLINGS)) - 1;
    if (!atomic_exchange(&guard->is_noted, true))
        later_report_note(session->report, "%s, so such runs are done again on the CPU", what);
}

static linnet_status *run_guarded(linnet_session *session, run_request r,
                                  linnet_tensor *const *fed) {
    overflow_guard *guard = session->overflows;
    if (guard->runs_to_skip > 0) {
        guard->runs_to_skip--;
        return dispatch(session, &r, fed, true);
    }
    strbuf overflow = {0};
    r.overflow = &overflow;
    linnet_status *status = dispatch(session, &r, fed, false);
    if (!overflow.length) {
        guard->in_a_row = 0;
        return status;
    }
    linnet_status_free(status);
    note_overflow(session, overflow.text);
    r.overflow = NULL;
    return dispatch(session, &r, fed, true);
}

linnet_status *linnet_session_run_with(linnet_session *session, const linnet_run_options *given,
                                       linnet_tensor *const *inputs, size_t input_count,
                                       linnet_tensor **outputs, size_t output_count) {
    if (!session)
        return INVALID("the session is null");
    linnet_run_options options = {0};
    if (given)
        TRY(read_sized(&options, sizeof options, given));
    size_t required = session->info->input_count;
    bool lists_defaults = inputs && input_count == required + session->info->overridable_count,
         overrides = false;
    for (size_t i = required; lists_defaults && i < input_count; i++)
        overrides |= inputs[i] != NULL;
    TRY(check_inputs(session, inputs, lists_defaults ? required : input_count));
    run_request request = {&options, inputs, outputs, output_count};
    linnet_tensor *const *fed = overrides ? inputs + required : NULL;
    call_scope call;
    call_scope_begin(&call, session->memory_limit);
    stop_scope stop;
    stop_begin(&stop, options.stop, options.time_limit, "the run");
    linnet_status *status = session->overflows ? run_guarded(session, request, fed)
                                               : dispatch(session, &request, fed, false);
    return call_scope_end(&call, stop_end(&stop, status));
}

linnet_status *linnet_session_run(linnet_session *session, linnet_tensor *const *inputs,
                                  size_t input_count, linnet_tensor **outputs,
                                  size_t output_count) {
    return linnet_session_run_with(session, NULL, inputs, input_count, outputs, output_count);
}
