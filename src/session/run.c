/* One call of a session: checks the arguments, and hands them to the executable. */
#include "session/session.h"

typedef struct {
    linnet_execution execution; /* first, so that the callbacks can find the rest */
    const linnet_info *info;
    linnet_tensor *const *inputs;
    linnet_tensor **outputs;
    linnet_tensor *made; /* the outputs that this call allocated, linked to undo it */
} session_call;

static void give_input(const linnet_execution *execution, size_t index, linnet_view *view) {
    const tensor *t = &((const session_call *)execution)->inputs[index]->view;
    *view = (linnet_view){t->type, (size_t)t->rank, t->dims, t->data};
}

static linnet_status *give_output(const linnet_execution *execution, size_t index,
                                  linnet_view *view) {
    session_call *call = (session_call *)execution;
    linnet_tensor **output = &call->outputs[index];
    tensor wanted;
    TRY(tensor_describe(&wanted, view->type, view->dims, view->rank));
    if (!*output) {
        TRY(tensor_allocate(&wanted, "", output));
        (*output)->made_before = call->made;
        call->made = *output;
    }
    const tensor *t = &(*output)->view;
    view->data = t->data;
    if (t->type == wanted.type && tensor_same_shape(t, &wanted))
        return NULL;
    return INVALID("output '%s' is %s %s, but the tensor given for it is %s %s",
                   call->info->outputs[index]->name, linnet_type_name(wanted.type),
                   shape_text(&wanted).text, linnet_type_name(t->type), shape_text(t).text);
}

static void take_back_outputs(session_call *call) {
    while (call->made) {
        linnet_tensor *t = call->made;
        call->made = t->made_before;
        for (size_t i = 0; i < call->info->output_count; i++)
            if (call->outputs[i] == t)
                call->outputs[i] = NULL;
        linnet_tensor_release(t);
    }
}

static bool overlap(const linnet_tensor *a, const linnet_tensor *b) {
    if (!a || !b)
        return false;
    if ((uintptr_t)a->view.data > (uintptr_t)b->view.data)
        return overlap(b, a);
    return (uintptr_t)b->view.data - (uintptr_t)a->view.data < tensor_bytes(&a->view) &&
           tensor_count(&b->view);
}

static linnet_status *check_outputs(const session_call *call, size_t count) {
    const linnet_info *info = call->info;
    if (count != info->output_count || !call->outputs)
        return INVALID("there is room for %zu outputs, but the model has %zu",
                       call->outputs ? count : 0, info->output_count);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; call->outputs[i] && j < info->input_count + i; j++) {
            bool input = j < info->input_count;
            size_t other = input ? j : j - info->input_count;
            if (overlap(call->outputs[i], input ? call->inputs[other] : call->outputs[other]))
                return INVALID("output '%s' shares memory with %s '%s'", info->outputs[i]->name,
                               input ? "input" : "output",
                               (input ? info->inputs : info->outputs)[other]->name);
        }
    }
    return NULL;
}

linnet_status *linnet_session_run_with(linnet_session *session, const linnet_run_options *given,
                                       linnet_tensor *const *inputs, size_t input_count,
                                       linnet_tensor **outputs, size_t output_count) {
    if (!session)
        return INVALID("the session is null");
    linnet_run_options options = {0};
    if (given)
        TRY(read_sized(&options, sizeof options, given));
    session_call call = {
        {sizeof call.execution, give_input, give_output, options.on_step, options.context},
        &session->facts->info,
        inputs,
        outputs};
    TRY(check_inputs(session, inputs, input_count));
    TRY(check_outputs(&call, output_count));
    linnet_status *status = session->executable->execute(session->executable, &call.execution);
    if (status)
        take_back_outputs(&call);
    return status;
}

linnet_status *linnet_session_run(linnet_session *session, linnet_tensor *const *inputs,
                                  size_t input_count, linnet_tensor **outputs,
                                  size_t output_count) {
    return linnet_session_run_with(session, NULL, inputs, input_count, outputs, output_count);
}
