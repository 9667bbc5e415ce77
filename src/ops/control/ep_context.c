/* EPContext stands for a part that a plugin compiled earlier. Only that plugin can run it. */
#include "ops/op.h"

typedef struct {
    const string *source;
} context_params;

static linnet_status *take_declared_types(const node *n) {
    for (size_t i = 0; i < n->output_count; i++) {
        value *y = n->outputs[i];
        if (y && !y->declared)
            return BAD_MODEL("the file does not declare the type of output %zu", i);
        if (y)
            y->t.type = y->declared->type;
    }
    return NULL;
}

static linnet_status *take_declared_shapes(op_call *c) {
    for (size_t i = 0; c->dims && i < c->node->output_count; i++) {
        if (!c->out[i])
            continue;
        const tensor *declared = c->node->outputs[i]->declared;
        TRY(op_unknown_dims(c, c->out[i], declared->rank));
        for (int axis = 0; axis < declared->rank; axis++)
            if (declared->dims[axis] >= 0)
                c->out[i]->dims[axis] = declared->dims[axis];
    }
    return NULL;
}

static linnet_status *refusal(const node *n) {
    const string *source = ((const context_params *)n->params)->source;
    return UNSUPPORTED("it was compiled by the plugin '%s', and no chosen device took it",
                       source ? source->bytes : "");
}

static linnet_status *refuse_to_run(const op_call *c) {
    return refusal(c->node);
}

static linnet_status *refuse_to_compile(graph *g, const node *n, const void **state) {
    (void)g;
    (void)state;
    return refusal(n);
}

const op *const context_ops[] = {
    OP(EPContext, 1, "?*+>?X+", 0, take_declared_shapes, refuse_to_run,
       OP_RANDOM | OP_MAKES_OUTPUTS | OP_ANY_RANK,
       PARAMS(context_params, TEXT(context_params, source), IGNORED(*)),
       .set_types = take_declared_types, .compile = refuse_to_compile, MICROSOFT),
    NULL,
};
