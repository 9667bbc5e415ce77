/* Optionals. From opset 18, the two that read one also take a value that is simply there. */
#include "ops/control/subgraph.h"

typedef struct {
    int64_t type;
} optional_params;

linnet_status *infer_scalar(op_call *c) {
    for (size_t i = 0; i < c->node->output_count; i++)
        c->out[i]->rank = 0;
    return NULL;
}

linnet_status *contain(const op_call *c, tensor *const *items, size_t count, const tensor *out) {
    container *made = container_create(c->run->objects, count);
    NEED(made);
    for (size_t i = 0; i < count; i++)
        NEED(made->items[i] = item_create(c->run->objects, items[i], items[i]->data));
    set_object(out, 0, made);
    return NULL;
}

static linnet_status *set_optional_type(const node *n) {
    linnet_type type = n->inputs[0] ? n->inputs[0]->t.type
                                    : (linnet_type)((const optional_params *)n->params)->type;
    if (!linnet_type_bits(type) || (type & LINNET_OPTIONAL))
        return BAD_MODEL("it needs an input or a type that is not itself optional");
    n->outputs[0]->t.type = LINNET_OPTIONAL_OF(type);
    return NULL;
}

static linnet_status *run_optional(const op_call *c) {
    return contain(c, c->in, c->in[0] != NULL, c->out[0]);
}

static linnet_status *run_has_element(const op_call *c) {
    const tensor *x = c->in[0];
    set_int(c->out[0], 0, x && (!(x->type & LINNET_OPTIONAL) || container_of(x)->count));
    return NULL;
}

static linnet_status *set_element_type(const node *n) {
    n->outputs[0]->t.type = (linnet_type)(n->inputs[0]->t.type & ~(unsigned)LINNET_OPTIONAL);
    return NULL;
}

static linnet_status *infer_element(op_call *c) {
    return c->in[0]->type & LINNET_OPTIONAL ? NULL : infer_same_shape(c);
}

static linnet_status *run_get_element(const op_call *c) {
    tensor *y = c->out[0];
    if (!(c->in[0]->type & LINNET_OPTIONAL)) {
        TRY(op_make_output(c, 0));
        return run_copy(c);
    }
    const container *x = container_of(c->in[0]);
    if (!x->count)
        return INVALID("the optional is empty");
    tensor_copy_shape(y, x->items[0]);
    y->data = x->items[0]->data;
    return NULL;
}

const op *const optional_ops[] = {
    OP(Optional, 15, "?@>X", 0, infer_scalar, run_optional, OP_ANY_RANK,
       .set_types = set_optional_type,
       PARAMS(optional_params, {ATTRIBUTE(optional_params, type, ATTRIBUTE_TYPE)})),
    OP(OptionalGetElement, 15, "@>X", 0, infer_element, run_get_element,
       OP_ANY_RANK | OP_MAKES_OUTPUTS, .set_types = set_element_type),
    OP(OptionalHasElement, 15, "?@>b", 0, infer_scalar, run_has_element, OP_ANY_RANK),
    NULL,
};
