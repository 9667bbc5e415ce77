/* One call of a session: checks the arguments, and hands them to the schedule. */
#include "session/session.h"

#include "device/transfer.h"

static bool overlap(const linnet_tensor *a, const linnet_tensor *b) {
    if (!a || !b ||
        location_device(location_in(a->home, NULL)) != location_device(location_in(b->home, NULL)))
        return false;
    if ((uintptr_t)a->view.data > (uintptr_t)b->view.data)
        return overlap(b, a);
    return (uintptr_t)b->view.data - (uintptr_t)a->view.data < tensor_bytes(&a->view) &&
           tensor_count(&b->view);
}

static linnet_status *check_outputs(const linnet_info *info, linnet_tensor *const *inputs,
                                    linnet_tensor *const *outputs, size_t count) {
    if (count != info->output_count || !outputs)
        return INVALID("there is room for %zu outputs, but the model has %zu", outputs ? count : 0,
                       info->output_count);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; outputs[i] && j < info->input_count + i; j++) {
            bool input = j < info->input_count;
            size_t other = input ? j : j - info->input_count;
            if (overlap(outputs[i], input ? inputs[other] : outputs[other]))
                return INVALID("output '%s' shares memory with %s '%s'", info->outputs[i]->name,
                               input ? "input" : "output",
                               (input ? info->inputs : info->outputs)[other]->name);
        }
    }
    return NULL;
}

linnet_status *session_run(linnet_session *session, const linnet_run_options *options,
                           linnet_tensor *const *inputs, size_t input_count,
                           linnet_tensor **outputs, size_t output_count) {
    TRY(check_inputs(session, inputs, input_count));
    TRY(check_outputs(session->info, inputs, outputs, output_count));
    linnet_status *status = schedule_run(session->schedule, options, inputs, outputs);
    idle_touch(&session->idle);
    return status;
}

linnet_status *linnet_session_run_with(linnet_session *session, const linnet_run_options *given,
                                       linnet_tensor *const *inputs, size_t input_count,
                                       linnet_tensor **outputs, size_t output_count) {
    if (!session)
        return INVALID("the session is null");
    linnet_run_options options = {0};
    if (given)
        TRY(read_sized(&options, sizeof options, given));
    const linnet_info *info = session->info;
    if (!inputs || input_count != info->input_count + info->overridable_count)
        return session_run(session, &options, inputs, input_count, outputs, output_count);
    for (size_t i = info->input_count; i < input_count; i++)
        if (inputs[i])
            return overrides_run(session, &options, inputs, outputs, output_count);
    return session_run(session, &options, inputs, info->input_count, outputs, output_count);
}

linnet_status *linnet_session_run(linnet_session *session, linnet_tensor *const *inputs,
                                  size_t input_count, linnet_tensor **outputs,
                                  size_t output_count) {
    return linnet_session_run_with(session, NULL, inputs, input_count, outputs, output_count);
}
