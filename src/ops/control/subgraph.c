/* What the operators with subgraphs share. */
#include "ops/control/subgraph.h"

linnet_status *expect_body(const attribute *a, size_t inputs, size_t outputs) {
    if (graph_own_inputs(a->body) == inputs && a->body->results->input_count == outputs)
        return NULL;
    return BAD_MODEL("'%s' has %zu inputs and %zu outputs, and %zu and %zu were expected", a->name,
                     graph_own_inputs(a->body), a->body->results->input_count, inputs, outputs);
}

linnet_status *run_body(const op_call *c, const attribute *a, const tensor *inputs,
                        result_sink *place, void *context) {
    const compiled_body *body = ((const compiled_body *const *)c->state)[a - c->node->attributes];
    linnet_status *status = body->run(body, c, inputs, place, context);
    return status ? status_within(status, "%s", a->name) : NULL;
}

linnet_status *describe_body_input(const op_call *c, const attribute *a, size_t input, tensor *t) {
    size_t own = graph_own_inputs(a->body);
    if (input < own)
        return ((const flow_detail *)c->node->op->detail)->describe(c, input, t);
    *t = *c->in[a->first_captured + input - own];
    return NULL;
}

linnet_status *append_inner_dims(const op_call *c, tensor *t, const tensor *inner) {
    if (inner->rank == UNKNOWN_RANK)
        t->rank = UNKNOWN_RANK;
    for (int axis = 0; axis < inner->rank; axis++)
        TRY(op_append_dim(t, dim_is_symbolic(inner->dims[axis]) ? dim_symbol(c->dims)
                                                                : inner->dims[axis]));
    return NULL;
}

static range carried_of(const node *n) {
    return ((const flow_detail *)n->op->detail)->carried(n);
}

linnet_status *set_round_types(const node *n, const attribute *body, size_t first) {
    range carried = carried_of(n);
    for (size_t i = 0; i < body->body->results->input_count; i++) {
        linnet_type type = body_result(body, i)->type;
        bool is_carried = i < carried.end - carried.begin;
        linnet_type fed = is_carried ? body->body->inputs[carried.begin + i]->t.type : type;
        /* A value that starts as an optional may come back without the wrapper. */
        if (type && fed != type && fed != LINNET_OPTIONAL_OF(type))
            return BAD_MODEL("'%s' takes %s, but carries on %s", body->name, type_text(fed).text,
                             type_text(type).text);
        if (type && !is_carried && !type_in(type, TYPES_UNPACKED))
            return UNSUPPORTED("results of type %s cannot be stacked", type_text(type).text);
        if (i >= first)
            n->outputs[i - first]->t.type = type;
    }
    return NULL;
}

linnet_status *infer_rounds(op_call *c, const attribute *body, size_t first) {
    range carried = carried_of(c->node);
    for (size_t i = first; c->dims && i < body->body->results->input_count; i++) {
        /* A carried input's shape has been widened until it covers every round. */
        bool is_carried = i < carried.end - carried.begin;
        tensor *y = c->out[i - first];
        bool unwraps = is_carried && y->type != body->body->inputs[carried.begin + i]->t.type;
        TRY(op_unknown_dims(c, y, unwraps ? UNKNOWN_RANK : !is_carried));
        if (!unwraps)
            TRY(append_inner_dims(c, y,
                                  is_carried ? &body->body->inputs[carried.begin + i]->t
                                             : body_result(body, i)));
    }
    return NULL;
}

/* What the round under way has given is the body's to mark. */
static size_t mark_rounds(const object_root *self, object_marker *m) {
    const rounds *r = (const rounds *)self;
    size_t carried = r->carried.end - r->carried.begin,
           results = r->body->body->results->input_count;
    for (size_t i = 0; i < carried; i++)
        mark_tensor(m, &r->inputs[r->carried.begin + i]);
    for (size_t i = 0; r->count && i < results; i++) {
        tensor given = i < carried ? r->spare[i].t : r->results[i].t;
        if (i >= carried)
            given = (tensor){
                given.type, 1, .data = given.data, {(dim)(r->count * tensor_count(&given))}};
        mark_tensor(m, &given);
    }
    return results;
}

linnet_status *rounds_begin(rounds *r, const op_call *c, const attribute *body) {
    region *memory = &c->run->temporary;
    size_t results = body->body->results->input_count;
    *r = (rounds){{c->run->collector->roots, mark_rounds},
                  c,
                  body,
                  carried_of(c->node),
                  REGION_NEW(memory, tensor, graph_own_inputs(body->body)),
                  REGION_NEW(memory, growing_tensor, results),
                  REGION_NEW(memory, growing_tensor, results)};
    NEED(r->inputs && r->results && r->spare);
    for (size_t i = 0; i < results; i++) {
        r->results[i].memory = c->held + c->node->output_count + 2 * i;
        r->spare[i].memory = r->results[i].memory + 1;
    }
    c->run->collector->roots = &r->root;
    return NULL;
}

static linnet_status *place_result(void *context, size_t index, tensor *result) {
    rounds *r = context;
    growing_tensor *g = &r->results[index];
    size_t before = index < r->carried.end - r->carried.begin ? 0 : r->count,
           bytes = tensor_bytes(result);
    if (before && !tensor_same_shape(&g->t, result))
        return INVALID("output %zu has shape %s in round %zu, but had %s before", index,
                       shape_text(result).text, before, shape_text(&g->t).text);
    TRY(op_reserve(g->memory, before * bytes, bytes));
    g->t.data = (*g->memory)->data;
    g->t.type = result->type;
    tensor_copy_shape(&g->t, result);
    result->data = (char *)g->t.data + before * bytes;
    return NULL;
}

linnet_status *rounds_step(rounds *r) {
    TRY(run_body(r->c, r->body, r->inputs, place_result, r));
    r->count++;
    for (size_t i = 0; i < r->carried.end - r->carried.begin; i++) {
        growing_tensor latest = r->results[i];
        r->results[i] = r->spare[i];
        r->spare[i] = latest;
    }
    /* Only now that all results are marked may objects be made. */
    for (size_t i = 0; i < r->carried.end - r->carried.begin; i++) {
        tensor *input = &r->inputs[r->carried.begin + i], *latest = &r->spare[i].t;
        if (input->type == latest->type) {
            *input = *latest;
            continue;
        }
        r->spare[i].wrapper = NULL;
        input->data = &r->spare[i].wrapper;
        TRY(contain(r->c, &latest, 1, input));
    }
    return NULL;
}

linnet_status *rounds_give_carried(const rounds *r, size_t index, size_t output) {
    const tensor *x = &r->inputs[r->carried.begin + index];
    tensor *y = r->c->out[output];
    if (x->type != y->type && !container_of(x)->count)
        return INVALID("there were no rounds, and the optional for output %zu is empty", output);
    if (x->type != y->type)
        x = container_of(x)->items[0];
    tensor_copy_shape(y, x);
    TRY(op_make_output(r->c, output));
    copy_until_stop(y->data, x->data, tensor_bytes(y));
    return NULL;
}

typedef struct {
    const rounds *r;
    bool is_known;
} size_search;

/* The size that one of the body's symbols would have had in a first round. */
static int64_t find_size(void *context, dim symbol) {
    size_search *search = context;
    const op_call *c = search->r->c;
    const attribute *a = search->r->body;
    for (size_t i = 0; i < a->body->input_count; i++) {
        const tensor *inner = &a->body->inputs[i]->t;
        tensor given = {0};
        linnet_status_free(describe_body_input(c, a, i, &given));
        for (int axis = 0; inner->rank == given.rank && axis < inner->rank; axis++)
            if (inner->dims[axis] == symbol)
                return given.dims[axis];
    }
    search->is_known = false;
    return 0;
}

/* A size follows from the inputs if it can, or else is as the body declares it, or else is 0. */
static tensor shape_without_rounds(const rounds *r, size_t result) {
    const graph *body = r->body->body;
    tensor t = *body_result(r->body, result),
           declared = body->declared_results ? body->declared_results[result] : (tensor){0};
    bool is_inferred = t.rank != UNKNOWN_RANK;
    if (!is_inferred)
        t.rank = (int)max_int(declared.rank, 0);
    for (int axis = 0; axis < t.rank; axis++) {
        size_search search = {r, is_inferred};
        dim size = is_inferred ? dim_evaluate(&body->dims, t.dims[axis], find_size, &search) : 0;
        if (!search.is_known)
            size = declared.rank == t.rank ? declared.dims[axis] : 0;
        t.dims[axis] = max_int(size, 0);
    }
    return t;
}

tensor rounds_stacked(const rounds *r, size_t result) {
    return r->count ? r->results[result].t : shape_without_rounds(r, result);
}
