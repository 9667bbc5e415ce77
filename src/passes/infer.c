#include "passes/infer.h"

#include "ops/window.h"
#include "passes/passes.h"

static tensor **tensors_of(graph *g, value *const *values, size_t count) {
    tensor **tensors = REGION_NEW(&g->memory, tensor *, count);
    for (size_t i = 0; tensors && i < count; i++)
        tensors[i] = values[i] ? &values[i]->t : NULL;
    return tensors;
}

linnet_status *call_in_graph(graph *g, const node *n, op_call *c) {
    *c = (op_call){n, n->params, tensors_of(g, n->inputs, n->input_count),
                   tensors_of(g, n->outputs, n->output_count), &g->dims};
    NEED(c->in && c->out);
    return NULL;
}

bool has_fixed_shape(const tensor *t) {
    for (int axis = 0; axis < t->rank; axis++)
        if (dim_is_symbolic(t->dims[axis]))
            return false;
    return t->rank != UNKNOWN_RANK;
}

bool expand_cannot_fail(const node *n) {
    const tensor *x = &n->inputs[0]->t;
    const value *target = n->inputs[1];
    if (x->rank == UNKNOWN_RANK || !(target->contents || target->t.known))
        return false;
    size_t count = tensor_count(&target->t);
    for (size_t back = 1; back <= min_size(count, (size_t)x->rank); back++) {
        dim size = x->dims[(size_t)x->rank - back], wanted = target->contents
                                                                 ? target->contents[count - back]
                                                                 : int_at(&target->t, count - back);
        if (size != 1 && wanted != 1 && size != wanted)
            return false;
    }
    return true;
}

static bool knows_ranks(const node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i] && n->inputs[i]->t.rank == UNKNOWN_RANK)
            return false;
    return true;
}

/* The rank that the node's first input must have for any run to succeed. */
static int required_rank(const node *n) {
    if (node_is(n, "Conv") || node_is(n, "ConvTranspose"))
        return n->inputs[1]->t.rank;
    if (node_is(n, "MaxPool") || node_is(n, "AveragePool"))
        return 2 +
               (int)min_size(((const window_params *)n->params)->kernel_shape.count, WINDOW_AXES);
    if (node_is(n, "LSTM") || node_is(n, "GRU") || node_is(n, "RNN"))
        return 3;
    return node_is(n, "Gemm") ? 2 : UNKNOWN_RANK;
}

/* After a branch or a sequence has hidden a rank, this lets what follows be fused again. */
static linnet_status *assume_rank(graph *g, const node *n) {
    value *x = n->input_count ? n->inputs[0] : NULL;
    if (!x || x->t.rank != UNKNOWN_RANK)
        return NULL;
    return op_unknown_dims(&(op_call){.dims = &g->dims}, &x->t, required_rank(n));
}

static linnet_status *accept_shape(graph *g, const tensor *t) {
    tensor numbers = *t;
    for (int axis = 0; axis < t->rank; axis++) {
        dim_mark_size(&g->dims, t->dims[axis]);
        if (dim_is_symbolic(t->dims[axis]))
            numbers.dims[axis] = 1;
    }
    return tensor_check_size(&numbers);
}

linnet_status *bind_node(graph *g, node *n) {
    if (n->op)
        return NULL;
    const op *definition = op_for(g, n);
    return definition ? op_bind(g, n, definition) : UNSUPPORTED("the operator is not supported");
}

static linnet_status *infer_outputs(graph *g, node *n) {
    TRY(bind_node(g, n));
    if (n->op->flags & OP_BODIES)
        TRY(infer_bodies(g, n));
    TRY(op_infer_types(n));
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && type_in(n->outputs[i]->t.type, TYPES_CONTAINER))
            n->outputs[i]->t.rank = 0;
    TRY(assume_rank(g, n));
    if (!knows_ranks(n) && !(n->op->flags & OP_ANY_RANK))
        return NULL;
    op_call c;
    TRY(call_in_graph(g, n, &c));
    TRY(n->op->infer(&c));
    for (size_t i = 0; i < n->output_count; i++)
        if (c.out[i])
            TRY(accept_shape(g, c.out[i]));
    return infer_contents(g, &c);
}

static bool contradicts(const tensor *declared, const tensor *t) {
    bool has_ranks = declared->rank != UNKNOWN_RANK && t->rank != UNKNOWN_RANK,
         differs = declared->type != t->type || (has_ranks && declared->rank != t->rank);
    for (int axis = 0; has_ranks && !differs && axis < t->rank; axis++)
        differs = declared->dims[axis] >= 0 && !dim_is_symbolic(t->dims[axis]) &&
                  declared->dims[axis] != t->dims[axis];
    return differs;
}

/* Its messages would take a kilobyte of stack at each level of nested graphs. */
__attribute__((noinline)) static linnet_status *check_declarations(const node *n) {
    for (size_t i = 0; i < n->output_count; i++) {
        value *y = n->outputs[i];
        if (!y || !y->checks_declared)
            continue;
        y->checks_declared = false;
        if (contradicts(y->declared, &y->t))
            return BAD_MODEL("'%s' is declared as %s %s, but computed as %s %s", y->name,
                             type_text(y->declared->type).text, shape_text(y->declared).text,
                             type_text(y->t.type).text, shape_text(&y->t).text);
    }
    return NULL;
}

linnet_status *infer_node(graph *g, node *n) {
    linnet_status *status = infer_outputs(g, n);
    if (!status)
        status = check_declarations(n);
    if (!g->dims.out_of_memory)
        return status_blame_model(node_failure(n, status));
    linnet_status_free(status);
    return status_no_memory();
}

linnet_status *infer_graph(graph *g) {
    FOR_EACH_NODE (n, g)
        TRY(infer_node(g, n));
    return NULL;
}
