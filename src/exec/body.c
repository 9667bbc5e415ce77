#include "exec/body.h"

#include "exec/plan.h"

typedef struct {
    compiled_body interface; /* first, so that the two convert */
    program *program;
    size_t own_count, first_captured;
} program_body;

typedef struct {
    linnet_execution execution; /* first, so that the callbacks can find the rest */
    const program_body *body;
    const tensor *inputs;
    tensor *const *captured;
    result_sink *place;
    void *context;
} body_call;

static void give_input(const linnet_execution *execution, size_t index, linnet_view *view) {
    const body_call *call = (const body_call *)execution;
    size_t own = call->body->own_count;
    const tensor *t = index < own ? &call->inputs[index] : call->captured[index - own];
    *view = (linnet_view){t->type, (size_t)t->rank, t->dims, t->data};
}

static linnet_status *give_output(const linnet_execution *execution, size_t index,
                                  linnet_view *view) {
    const body_call *call = (const body_call *)execution;
    tensor result;
    TRY(tensor_describe(&result, view->type, view->dims, view->rank));
    TRY(call->place(call->context, index, &result));
    view->data = result.data;
    return NULL;
}

static linnet_status *run(const compiled_body *self, const op_call *outer, const tensor *inputs,
                          result_sink *place, void *context) {
    const program_body *body = (const program_body *)self;
    body_call call = {*outer->run->execution,           body,  inputs,
                      outer->in + body->first_captured, place, context};
    call.execution.input = give_input;
    call.execution.output = give_output;
    return program_run_within(body->program, &call.execution, outer);
}

const compiled_body *body_create(region *memory, program *p, const attribute *a) {
    return region_copy(memory,
                       &(program_body){{run}, p, graph_own_inputs(a->body), a->first_captured}, 1,
                       sizeof(program_body));
}

void bodies_trim(const node *n, const void *state) {
    for (size_t i = 0; (n->op->flags & OP_BODIES) && i < n->attribute_count; i++) {
        if (!n->attributes[i].body)
            continue;
        program *p = ((const program_body *const *)state)[i]->program;
        program_trim(p);
        for (const step *s = p->steps; s < p->steps + p->step_count; s++)
            bodies_trim(s->node, s->state);
    }
}
