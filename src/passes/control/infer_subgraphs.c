/* Infers a node's subgraphs. Each gets a copy of its own that is simplified for what is known at
 * the node: the shapes of its inputs, and outer values that are constants. */
#include "ops/control/subgraph.h"
#include "passes/infer.h"
#include "passes/passes.h"

/* Every try simplifies all that is nested, so only the outer levels get more than one. */
enum { DEEPEST_GUESS = 4, MOST_GUESSES = 4 };

/* A size that may change from round to round. */
enum { ANY_SIZE = -1 };

typedef struct {
    graph *outer;
    const op_call *call;
    const attribute *attribute;
    range carried;
    tensor *inputs; /* of the subgraph, in the outer graph's symbols */
    bool takes_constants;
} request;

linnet_status *describe_body(const op_call *c, const attribute *a, tensor *inputs) {
    const flow_detail *detail = c->node->op->detail;
    TRY(detail->describe_all ? detail->describe_all(c, a, inputs) : NULL);
    for (size_t i = 0; i < a->body->input_count; i++) {
        if (!detail->describe_all || i >= graph_own_inputs(a->body))
            TRY(describe_body_input(c, a, i, &inputs[i]));
        inputs[i].known = false;
        inputs[i].data = NULL;
    }
    return NULL;
}

/* `symbols` maps the outer graph's to the subgraph's, so that equal sizes stay equal. */
static linnet_status *declare_input(const request *r, graph *body, size_t index, map *symbols) {
    value *v = body->inputs[index];
    size_t own = graph_own_inputs(body);
    const value *outer =
        index < own ? NULL : r->call->node->inputs[r->attribute->first_captured + index - own];
    if (outer && outer->t.known && r->takes_constants) {
        v->t = outer->t;
        v->memory = buffer_retain(outer->memory);
        v->is_input = false;
        return NULL;
    }
    v->t = r->inputs[index];
    for (int axis = 0; axis < v->t.rank; axis++) {
        const dim *size = &r->inputs[index].dims[axis],
                  *same = map_get(symbols, size, sizeof *size);
        if (*size < 0)
            v->t.dims[axis] = same ? *same : dim_symbol(&body->dims);
        if (!same && dim_is_symbolic(*size))
            NEED(map_put(symbols, size, sizeof *size, &v->t.dims[axis]));
    }
    return NULL;
}

static linnet_status *try_body(const request *r, graph **out) {
    TRY(graph_clone(r->attribute->body, out));
    (*out)->own_ops = r->outer->own_ops;
    map symbols = {0};
    linnet_status *status = NULL;
    for (size_t i = 0; !status && i < (*out)->input_count; i++)
        status = declare_input(r, *out, i, &symbols);
    map_free(&symbols);
    TRY(status);
    TRY(simplify(*out));
    /* A saved subgraph may need its outputs' names. */
    for (size_t i = 0; i < (*out)->results->input_count; i++) {
        value *y = (*out)->results->inputs[i];
        if (y->producer)
            NEED(y->name =
                     region_text(&(*out)->memory, r->attribute->body->results->inputs[i]->name));
    }
    return NULL;
}

/* Widens the shapes of carried inputs to cover what a round gives. False if they already do. */
static bool widen_carried(const request *r, const graph *body, bool to_unknown) {
    bool widened = false;
    for (size_t i = r->carried.begin; i < r->carried.end; i++) {
        const tensor *fed = &body->inputs[i]->t,
                     *given = &body->results->inputs[i - r->carried.begin]->t;
        tensor *t = &r->inputs[i];
        if (t->rank == UNKNOWN_RANK || type_in(t->type, TYPES_CONTAINER))
            continue;
        if (to_unknown || given->rank != t->rank) {
            t->rank = UNKNOWN_RANK;
            widened = true;
        }
        for (int axis = 0; axis < t->rank; axis++) {
            if (t->dims[axis] == ANY_SIZE || given->dims[axis] == fed->dims[axis])
                continue;
            t->dims[axis] = ANY_SIZE;
            widened = true;
        }
    }
    return widened;
}

static void forget_shapes(request *r) {
    r->takes_constants = false;
    for (size_t i = r->carried.begin; i < r->attribute->body->input_count; i++)
        if (!type_in(r->inputs[i].type, TYPES_CONTAINER))
            r->inputs[i].rank = UNKNOWN_RANK;
}

static bool is_strict(const graph *body) {
    for (size_t i = 0; i < body->value_count; i++)
        if (body->values[i]->checks_declared)
            return true;
    return false;
}

static linnet_status *specialise(request *r, graph **body) {
    bool guesses = r->attribute->body->depth <= DEEPEST_GUESS;
    for (int round = 1; guesses; round++) {
        linnet_status *status = try_body(r, body);
        if (!status && !widen_carried(r, *body, round == MOST_GUESSES))
            return NULL;
        if (linnet_status_code(status) == LINNET_OUT_OF_MEMORY ||
            (status && is_strict(r->attribute->body)))
            return status;
        /* A branch that does not fit these inputs is an error only if it is taken. */
        guesses = !status;
        linnet_status_free(status);
        graph_destroy(*body);
        *body = NULL;
    }
    forget_shapes(r);
    return try_body(r, body);
}

/* Drops the captured inputs that are no longer read, from the subgraph and from the node. */
static void drop_unread_captures(graph *g, node *n, attribute *a, size_t *kept) {
    graph *body = a->body;
    size_t own = graph_own_inputs(body), count = body->input_count, first = a->first_captured;
    a->first_captured = *kept;
    body->input_count = own;
    for (size_t i = own; i < count; i++) {
        value *inner = body->inputs[i], *outer = n->inputs[first + i - own];
        node_set_input(n, first + i - own, NULL);
        inner->is_input &= inner->uses != NULL;
        if (inner->is_input) {
            body->inputs[body->input_count++] = inner;
            node_set_input(n, (*kept)++, outer);
        }
        graph_prune(g, outer);
    }
    body->captured_count = body->input_count - own;
}

static linnet_status *infer_body(graph *g, const op_call *c, attribute *a) {
    const flow_detail *detail = c->node->op->detail;
    request r = {g,
                 c,
                 a,
                 detail->carried ? detail->carried(c->node) : (range){0},
                 REGION_NEW(&g->memory, tensor, a->body->input_count),
                 true};
    NEED(r.inputs);
    TRY(describe_body(c, a, r.inputs));
    graph *body = NULL;
    linnet_status *status = specialise(&r, &body);
    if (!status && !graph_set_body(g, a, body))
        status = status_no_memory();
    graph_destroy(body);
    return status ? status_within(status, "%s", a->name) : NULL;
}

linnet_status *infer_bodies(graph *g, node *n) {
    op_call c;
    TRY(call_in_graph(g, n, &c));
    for (size_t i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].body)
            TRY(infer_body(g, &c, &n->attributes[i]));
    size_t own = node_own_inputs(n), kept = own;
    for (size_t i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].body)
            drop_unread_captures(g, n, &n->attributes[i], &kept);
    n->input_count = kept;
    n->captured_count = kept - own;
    return NULL;
}
