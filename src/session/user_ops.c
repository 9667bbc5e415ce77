#include "session/user_ops.h"

#include "kit/graph_view.h"
#include "ops/table.h"

#include <limits.h>
#include <linnet/operator.h>
#include <string.h>

struct linnet_call {
    const op_call *c;
    linnet_tensor *inputs, *outputs;
};

static const linnet_operator *definition_of(const node *n) {
    return n->op->detail;
}

/* Asks the user, with answers in `memory`. */
static linnet_status *ask_shapes(const node *n, region *memory, linnet_output_shape **shapes) {
    const linnet_operator *theirs = definition_of(n);
    NEED(*shapes = REGION_NEW(memory, linnet_output_shape, n->output_count));
    linnet_type usual = n->input_count && n->inputs[0] ? n->inputs[0]->t.type : LINNET_UNDEFINED;
    for (size_t i = 0; i < n->output_count; i++) {
        const tensor *declared = n->outputs[i] ? n->outputs[i]->declared : NULL;
        (*shapes)[i] = (linnet_output_shape){declared ? declared->type : usual, UNKNOWN_RANK};
    }
    const linnet_node *shown;
    TRY(node_view(n, memory, &shown));
    return theirs->infer ? theirs->infer(theirs->context, shown, *shapes) : NULL;
}

static bool is_size_of_input(const node *n, dim size) {
    for (size_t i = 0; i < n->input_count; i++)
        for (int axis = 0; n->inputs[i] && axis < n->inputs[i]->t.rank; axis++)
            if (n->inputs[i]->t.dims[axis] == size)
                return true;
    return false;
}

static linnet_status *take_shapes(op_call *c, const linnet_output_shape *shapes) {
    for (size_t i = 0; i < c->node->output_count; i++) {
        tensor *y = c->out[i];
        if (!y)
            continue;
        y->type = shapes[i].type;
        if (!type_in(y->type, TYPES_TENSOR))
            return INVALID("output %zu was given the type %s", i, linnet_type_name(y->type));
        TRY(op_unknown_dims(c, y, shapes[i].rank));
        for (int axis = 0; axis < y->rank; axis++)
            if (shapes[i].dims[axis] >= 0 || is_size_of_input(c->node, shapes[i].dims[axis]))
                y->dims[axis] = shapes[i].dims[axis];
    }
    return NULL;
}

static linnet_status *infer_theirs(op_call *c) {
    if (!c->dims)
        return NULL;
    region memory = {0};
    linnet_output_shape *shapes;
    linnet_status *status = ask_shapes(c->node, &memory, &shapes);
    if (!status)
        status = take_shapes(c, shapes);
    region_free(&memory);
    return status;
}

static linnet_status *compile_theirs(graph *g, const node *n, const void **state) {
    const linnet_operator *theirs = definition_of(n);
    void *made = theirs->context;
    if (theirs->create) {
        const linnet_node *shown;
        TRY(node_view(n, &g->memory, &shown));
        TRY(theirs->create(theirs->context, shown, &made));
        NEED(!theirs->destroy || graph_own(g, theirs->destroy, made));
    }
    *state = made;
    return NULL;
}

const linnet_tensor *linnet_call_input(const linnet_call *call, size_t index) {
    return index < call->c->node->input_count && call->c->in[index] ? &call->inputs[index] : NULL;
}

/* Later nodes were compiled for what `infer` promised. */
static bool keeps_promise(const op_call *c, const tensor *promised, const tensor *t) {
    for (int axis = 0; t->rank == promised->rank && axis < t->rank; axis++) {
        if (dims_conflict(t->dims[axis], promised->dims[axis]))
            return false;
        for (size_t i = 0; i < c->node->input_count; i++)
            for (int at = 0; c->in[i] && at < c->node->inputs[i]->t.rank; at++)
                if (c->node->inputs[i]->t.dims[at] == promised->dims[axis] &&
                    c->in[i]->dims[at] != t->dims[axis])
                    return false;
    }
    return promised->rank == UNKNOWN_RANK || promised->rank == t->rank;
}

linnet_status *linnet_call_output(linnet_call *call, size_t index, const int64_t *dims, size_t rank,
                                  linnet_tensor **out) {
    if (!call || !out)
        return INVALID("the call or the place for the output is null");
    const op_call *c = call->c;
    *out = NULL;
    if (index >= c->node->output_count || !c->out[index] || call->outputs[index].name)
        return INVALID("output %zu does not exist, or was made already", index);
    tensor shape;
    const tensor *promised = &c->node->outputs[index]->t;
    TRY(tensor_describe(&shape, promised->type, dims, rank));
    if (!keeps_promise(c, promised, &shape))
        return INVALID("output %zu has shape %s, which is not what was inferred", index,
                       shape_text(&shape).text);
    tensor_copy_shape(c->out[index], &shape);
    TRY(op_make_output(c, index));
    if (shape.type == LINNET_STRING)
        memset(c->out[index]->data, 0, tensor_bytes(&shape));
    *out = &call->outputs[index];
    **out = (linnet_tensor){*c->out[index], .name = ""};
    return NULL;
}

static linnet_status *collect_output(const linnet_call *call, size_t index) {
    const tensor *y = call->c->out[index];
    if (y && !call->outputs[index].name)
        return INVALID("it did not make output %zu", index);
    NEED(!y || copy_objects(call->c->run->objects, y));
    return NULL;
}

static linnet_status *run_theirs(const op_call *c) {
    const node *n = c->node;
    linnet_call call = {c, REGION_NEW(&c->run->temporary, linnet_tensor, n->input_count),
                        REGION_NEW(&c->run->temporary, linnet_tensor, n->output_count)};
    NEED(call.inputs && call.outputs);
    for (size_t i = 0; i < n->input_count; i++) {
        if (!c->in[i])
            continue;
        call.inputs[i] = (linnet_tensor){*c->in[i], .name = n->inputs[i]->name};
        /* Without the optimiser, a constant lies wherever the file has it. */
        if ((uintptr_t)c->in[i]->data % max_size(linnet_type_size(c->in[i]->type), 1))
            NEED(call.inputs[i].view.data =
                     region_copy(&c->run->temporary, c->in[i]->data, tensor_bytes(c->in[i]), 1));
    }
    linnet_status *status = definition_of(n)->run((void *)c->state, &call);
    for (size_t i = 0; i < n->output_count; i++) {
        if (!status)
            status = collect_output(&call, i);
        region_free(&call.outputs[i].objects);
    }
    return status;
}

static linnet_status *make_row(region *memory, const linnet_operator *given, op *row) {
    linnet_operator *theirs = REGION_NEW(memory, linnet_operator, 1);
    NEED(theirs);
    TRY(read_sized(theirs, sizeof *theirs, given));
    if (!theirs->name || !*theirs->name || !theirs->run)
        return INVALID("an operator needs a name and a function to run");
    const char *domain =
        theirs->domain && strcmp(theirs->domain, "ai.onnx") != 0 ? theirs->domain : "";
    /* Rewrites know Linnet's operators by name. */
    if (op_find(domain, theirs->name, INT_MAX) || op_is_left_out(domain, theirs->name))
        return INVALID("Linnet has the operator '%s' already; use a domain of your own",
                       theirs->name);
    *row = (op){region_text(memory, theirs->name),
                theirs->since,
                "?@+>?X+",
                0,
                infer_theirs,
                run_theirs,
                OP_USERS | OP_MAKES_OUTPUTS | OP_ANY_RANK,
                theirs,
                .compile = compile_theirs,
                .domain = region_text(memory, domain)};
    NEED(row->name && row->domain);
    return NULL;
}

linnet_status *user_ops_create(region *memory, const linnet_options *options, const op **family) {
    if (!options->operator_count)
        return NULL;
    op *rows = REGION_NEW(memory, op, options->operator_count + 1);
    NEED(*family = rows);
    for (size_t i = 0; i < options->operator_count; i++)
        TRY(make_row(memory, options->operators ? options->operators[i] : NULL, &rows[i]));
    return NULL;
}
