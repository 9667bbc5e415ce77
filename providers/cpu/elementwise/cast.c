/* Cast between the basic types. */
#include "cpu/registry.h"

static linnet_status *plan_cast(const op_call *c, step_needs *needs) {
    size_t count = tensor_count(c->out[0]);
    *(size_t *)c->plan = task_count(c->team, count, count, (size_t)2 * ELEMENTS_PER_TASK);
    (void)needs;
    return NULL;
}

static void cast_part(const op_call *c, range part, size_t thread) {
    const cast_config *kernels = c->state;
    linnet_type from = c->in[0]->type, to = c->out[0]->type;
    size_t from_size = linnet_type_size(from), to_size = linnet_type_size(to);
    for (size_t at = part.begin; at < part.end; at += CAST_CHUNK) {
        size_t count = min_size(CAST_CHUNK, part.end - at);
        const char *x = (const char *)c->in[0]->data + at * from_size;
        char *y = (char *)c->out[0]->data + at * to_size;
        if (!kernels->cast(to, y, from, x, count))
            convert_elements(to, y, from, x, count);
    }
    (void)thread;
}

static linnet_status *run_cast(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), *(const size_t *)c->plan, cast_part);
    return NULL;
}

static bool accepts_cast(const cpu_target *target, const node *n) {
    (void)target;
    return type_in(n->outputs[0]->t.type, TYPES_BASIC) &&
           type_in(n->inputs[0]->t.type, TYPES_BASIC);
}

static linnet_status *prepare_cast(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    static const kernel tuned = {NULL, sizeof(size_t), plan_cast, run_cast};
    (void)n;
    *chosen = &tuned;
    *state = cast_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate cast_candidate = {"cast", "booleans, integers and floats of 8 bits or more",
                                         accepts_cast, prepare_cast};
