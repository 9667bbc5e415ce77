/* If. */
#include "ops/control/subgraph.h"

typedef struct {
    const attribute *then_branch, *else_branch;
} if_params;

static linnet_status *check_if(const node *n) {
    const if_params *p = n->params;
    TRY(expect_body(p->then_branch, 0, n->output_count));
    return expect_body(p->else_branch, 0, n->output_count);
}

static linnet_status *set_if_types(const node *n) {
    const if_params *p = n->params;
    for (size_t i = 0; i < n->output_count; i++) {
        linnet_type a = body_result(p->then_branch, i)->type,
                    b = body_result(p->else_branch, i)->type;
        if (a && b && a != b)
            return BAD_MODEL("output %zu is %s in one branch and %s in the other", i,
                             type_text(a).text, type_text(b).text);
        n->outputs[i]->t.type = a ? a : b;
    }
    return NULL;
}

/* A branch's size in the terms of the outer graph, or -1 if it has none there. */
static dim outer_size(const op_call *c, const attribute *branch, dim size) {
    for (size_t i = 0; dim_is_symbolic(size) && i < branch->body->input_count; i++) {
        const tensor *inner = &branch->body->inputs[i]->t;
        for (int axis = 0; axis < inner->rank; axis++)
            if (inner->dims[axis] == size)
                return c->in[branch->first_captured + i]->dims[axis];
    }
    return max_int(size, -1);
}

static linnet_status *infer_if(op_call *c) {
    const if_params *p = c->params;
    TRY(op_expect_scalar(c, 0));
    for (size_t i = 0; c->dims && i < c->node->output_count; i++) {
        const tensor *a = body_result(p->then_branch, i), *b = body_result(p->else_branch, i);
        tensor *y = c->out[i];
        y->rank = a->rank == b->rank ? a->rank : UNKNOWN_RANK;
        for (int axis = 0; axis < y->rank; axis++) {
            dim size = outer_size(c, p->then_branch, a->dims[axis]);
            bool agreed = size != -1 && size == outer_size(c, p->else_branch, b->dims[axis]);
            y->dims[axis] = agreed ? size : dim_symbol(c->dims);
        }
    }
    return NULL;
}

static linnet_status *place_output(void *context, size_t index, tensor *result) {
    const op_call *c = context;
    tensor_copy_shape(c->out[index], result);
    TRY(op_make_output(c, index));
    result->data = c->out[index]->data;
    return NULL;
}

static linnet_status *run_if(const op_call *c) {
    const if_params *p = c->params;
    return run_body(c, int_at(c->in[0], 0) ? p->then_branch : p->else_branch, NULL, place_output,
                    (void *)c);
}

const op *const branch_ops[] = {
    OP(If, 1, "b>X+", 0, infer_if, run_if, FLOW(NULL), .check = check_if, .set_types = set_if_types,
       PARAMS(if_params, BODY(if_params, then_branch), BODY(if_params, else_branch))),
    NULL,
};
