/* Loop, and SequenceMap. */
#include "ops/control/subgraph.h"

typedef struct {
    const attribute *body;
} loop_params;

/* The inputs of both the node and its body. The condition is carried like the values after it. */
enum { LOOP_COUNT, LOOP_CONDITION, LOOP_VALUES };

static const attribute *body_of(const node *n) {
    return ((const loop_params *)n->params)->body;
}

static linnet_status *check_loop(const node *n) {
    size_t inputs = max_size(node_own_inputs(n), LOOP_VALUES);
    for (size_t i = LOOP_VALUES; i < inputs; i++)
        if (!n->inputs[i])
            return BAD_MODEL("input %zu is missing", i);
    if (n->output_count < inputs - LOOP_VALUES)
        return BAD_MODEL("it carries %zu values, but has %zu outputs", inputs - LOOP_VALUES,
                         n->output_count);
    return expect_body(body_of(n), inputs, n->output_count + 1);
}

static range loop_carried(const node *n) {
    return (range){LOOP_CONDITION, graph_own_inputs(body_of(n)->body)};
}

static const tensor *loop_input(const op_call *c, size_t input) {
    return input < node_own_inputs(c->node) ? c->in[input] : NULL;
}

/* Some exporters declare the body's count and condition as vectors of one, and rely on it. */
static linnet_status *describe_loop(const op_call *c, size_t input, tensor *t) {
    const tensor *declared = &body_of(c->node)->body->inputs[input]->t;
    if (input >= LOOP_VALUES)
        *t = *c->in[input];
    else
        *t = (tensor){input == LOOP_COUNT ? LINNET_INT64 : LINNET_BOOL, declared->rank == 1,
                      .dims = {1}};
    return NULL;
}

static linnet_status *set_loop_types(const node *n) {
    return set_round_types(n, body_of(n), 1);
}

static linnet_status *infer_loop(op_call *c) {
    for (size_t i = 0; i < min_size(node_own_inputs(c->node), LOOP_VALUES); i++)
        TRY(op_expect_scalar(c, i));
    return infer_rounds(c, body_of(c->node), 1);
}

static linnet_status *give_stacked(const rounds *r, size_t result, size_t output) {
    tensor item = rounds_stacked(r, result), *y = r->c->out[output];
    y->rank = 1;
    y->dims[0] = (dim)r->count;
    TRY(op_append_dims(y, &item, 0, item.rank));
    if (!r->count)
        return op_make_output(r->c, output);
    y->data = item.data;
    return tensor_check_size(y);
}

static linnet_status *run_loop(const op_call *c) {
    const tensor *limit = loop_input(c, LOOP_COUNT), *condition = loop_input(c, LOOP_CONDITION);
    int64_t round = 0, most = limit ? int_at(limit, 0) : INT64_MAX;
    bool starts = !condition || int_at(condition, 0);
    rounds r;
    TRY(rounds_begin(&r, c, body_of(c->node)));
    for (size_t i = 0; i < r.carried.end; i++)
        TRY(describe_loop(c, i, &r.inputs[i]));
    /* Results are stacked right in the outputs' memory. */
    for (size_t i = r.carried.end - LOOP_VALUES; i < c->node->output_count; i++)
        r.results[i + 1].memory = &c->held[i];
    r.inputs[LOOP_COUNT].data = &round;
    r.inputs[LOOP_CONDITION].data = &starts;
    for (; round < most && int_at(&r.inputs[LOOP_CONDITION], 0); round++) {
        TRY(rounds_step(&r));
        if (tensor_count(&r.inputs[LOOP_CONDITION]) != 1)
            return INVALID("its body gave a condition of shape %s",
                           shape_text(&r.inputs[LOOP_CONDITION]).text);
    }
    for (size_t i = 0; i < c->node->output_count; i++)
        TRY(i + LOOP_VALUES < r.carried.end ? rounds_give_carried(&r, i + 1, i)
                                            : give_stacked(&r, i + 1, i));
    return NULL;
}

static linnet_status *check_map(const node *n) {
    return expect_body(body_of(n), node_own_inputs(n), n->output_count);
}

static linnet_status *describe_map(const op_call *c, size_t input, tensor *t) {
    const tensor *x = c->in[input];
    *t = is_sequence(x->type) ? (tensor){item_type(x->type), UNKNOWN_RANK} : *x;
    return NULL;
}

static linnet_status *set_map_types(const node *n) {
    if (!is_sequence(n->inputs[0]->t.type))
        return BAD_MODEL("its first input is not a sequence");
    for (size_t i = 0; i < n->output_count; i++) {
        linnet_type type = body_result(body_of(n), i)->type;
        if (type & (LINNET_SEQUENCE | LINNET_OPTIONAL))
            return UNSUPPORTED("a sequence of %s is not supported", type_text(type).text);
        n->outputs[i]->t.type = type ? LINNET_SEQUENCE_OF(type) : type;
    }
    return NULL;
}

typedef struct {
    const op_call *c;
    size_t position;
} map_cursor;

static linnet_status *place_item(void *context, size_t index, tensor *result) {
    const map_cursor *at = context;
    const tensor *item = item_create(at->c->run->objects, result, NULL);
    NEED(container_of(at->c->out[index])->items[at->position] = item);
    result->data = item->data;
    return NULL;
}

static linnet_status *run_map(const op_call *c) {
    size_t length = container_of(c->in[0])->count, count = node_own_inputs(c->node);
    tensor *inputs = REGION_NEW(&c->run->temporary, tensor, count);
    NEED(inputs);
    for (size_t i = 0; i < count; i++)
        if (is_sequence(c->in[i]->type) && container_of(c->in[i])->count != length)
            return INVALID("input %zu has %zu items, and the first has %zu", i,
                           container_of(c->in[i])->count, length);
    for (size_t i = 0; i < c->node->output_count; i++) {
        const container *results = container_create(c->run->objects, length);
        NEED(results);
        TRY(op_make_output(c, i));
        set_object(c->out[i], 0, results);
    }
    for (map_cursor at = {c}; at.position < length; at.position++) {
        for (size_t i = 0; i < count; i++)
            inputs[i] = is_sequence(c->in[i]->type) ? *container_of(c->in[i])->items[at.position]
                                                    : *c->in[i];
        TRY(run_body(c, body_of(c->node), inputs, place_item, &at));
    }
    return NULL;
}

const op *const loop_ops[] = {
    OP(Loop, 1, "?ib@+>X+", 0, infer_loop, run_loop, FLOW(describe_loop, loop_carried),
       .check = check_loop, .set_types = set_loop_types,
       PARAMS(loop_params, BODY(loop_params, body))),
    OP(SequenceMap, 17, "@+>X+", 0, infer_scalar, run_map, FLOW(describe_map), .check = check_map,
       .set_types = set_map_types, PARAMS(loop_params, BODY(loop_params, body))),
    NULL,
};
