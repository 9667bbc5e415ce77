/* Follows sizes through an exporter's Shape, Gather, Concat and arithmetic, as symbolic elements.
 */
#include "ops/params.h"
#include "passes/infer.h"

enum { MAX_ELEMENTS = 4 * MAX_RANK, MAX_OPERANDS = 2 * MAX_RANK };

static bool can_have_contents(const tensor *t) {
    return t && type_in(t->type, TYPES_INDEX | TYPES_BOOL) && has_fixed_shape(t) &&
           tensor_count(t) <= MAX_ELEMENTS;
}

/* Sets `twin` to the value's elements as dims, with null data if they are not all known. */
static linnet_status *as_dims(graph *g, const value *v, tensor *twin) {
    *twin = v->t;
    twin->type = LINNET_INT64;
    twin->data = (void *)v->contents;
    if (v->contents || !v->t.known || !can_have_contents(&v->t))
        return NULL;
    size_t count = tensor_count(&v->t);
    dim *numbers = REGION_NEW(&g->memory, dim, count);
    NEED(numbers);
    load_ints(numbers, v->t.type, v->t.data, 0, 1, count);
    for (size_t i = 0; i < count; i++)
        if (dim_is_symbolic(numbers[i]))
            return NULL;
    twin->data = numbers;
    return NULL;
}

/* Sizes are never negative, which settles an exporter's "is it -1?". */
static bool compare_equal(dim_pool *dims, dim a, dim b, dim *y) {
    *y = a == b;
    dim number = dim_is_symbolic(a) ? b : a, other = dim_is_symbolic(a) ? a : b;
    return a == b || dims_conflict(a, b) ||
           (!dim_is_symbolic(number) && number < 0 && dim_is_size(dims, other));
}

static bool compute(dim_pool *dims, const node *n, const dim *x, dim *y) {
    if (node_is(n, "Add"))
        *y = dim_add(dims, x[0], x[1]);
    else if (node_is(n, "Sub"))
        *y = dim_sub(dims, x[0], x[1]);
    else if (node_is(n, "Mul"))
        *y = dim_mul(dims, x[0], x[1]);
    else if (node_is(n, "Neg"))
        *y = dim_sub(dims, 0, x[0]);
    else if (node_is(n, "Div") && dim_is_size(dims, x[0]) && x[1] > 0)
        *y = dim_div(dims, x[0], x[1]);
    else if (node_is(n, "Min") && n->input_count == 2)
        *y = dim_min(dims, x[0], x[1]);
    else if (node_is(n, "Max") && n->input_count == 2)
        *y = dim_max(dims, x[0], x[1]);
    else if (node_is(n, "Where"))
        *y = x[0] ? x[1] : x[2];
    else if (node_is(n, "Cast") && n->outputs[0]->t.type != LINNET_BOOL)
        *y = x[0];
    else
        return node_is(n, "Equal") && compare_equal(dims, x[0], x[1], y);
    return true;
}

static linnet_status *elementwise_contents(graph *g, const node *n, dim *contents, bool *found) {
    tensor twins[WALK_OPERANDS];
    const tensor *operands[WALK_OPERANDS], *y = &n->outputs[0]->t;
    if (n->input_count > WALK_OPERANDS)
        return NULL;
    for (size_t i = 0; i < n->input_count; i++) {
        TRY(as_dims(g, n->inputs[i], &twins[i]));
        if (!twins[i].data)
            return NULL;
        operands[i] = &twins[i];
    }
    walk w;
    walk_cursor at;
    walk_broadcast(&w, y, y->rank, operands, n->input_count, 0);
    for (walk_seek(&w, (range){0, tensor_count(y)}, &at); walk_next(&w, &at, 1);) {
        dim x[WALK_OPERANDS] = {0}, *result = &contents[at.position];
        for (size_t i = 0; i < n->input_count; i++)
            x[i] = int_at(operands[i], at.offset[i]);
        if (!compute(&g->dims, n, x, result))
            return NULL;
        /* What would wrap is left to the real kernel. */
        if (!dim_is_symbolic(*result) && (*result < INT32_MIN || *result > INT32_MAX))
            return NULL;
    }
    *found = true;
    return NULL;
}

/* An operator that only moves elements can move symbols with its own kernel. */
static linnet_status *moved_contents(graph *g, const op_call *c, dim *contents, bool *found) {
    const node *n = c->node;
    tensor twins[MAX_OPERANDS], *in[MAX_OPERANDS], result = *c->out[0], *out = &result;
    if (n->input_count > MAX_OPERANDS)
        return NULL;
    for (size_t i = 0; i < n->input_count; i++) {
        in[i] = c->in[i];
        if (i == 0 || node_is(n, "Concat"))
            TRY(as_dims(g, n->inputs[i], in[i] = &twins[i]));
        if (in[i] && !in[i]->data)
            return NULL;
    }
    result.type = LINNET_INT64;
    result.data = contents;
    *found = true;
    return tensor_count(out) ? n->op->run(&(op_call){n, n->params, in, &out, .running = true})
                             : NULL;
}

static bool measured_contents(graph *g, const op_call *c, dim *contents) {
    const tensor *x = c->in[0];
    if (node_is(c->node, "Size")) {
        contents[0] = dim_product(&g->dims, x->dims, 0, x->rank);
    } else if (node_is(c->node, "Shape")) {
        range axes = shape_axes(c->node, x->rank);
        for (size_t axis = axes.begin; axis < axes.end; axis++)
            contents[axis - axes.begin] = x->dims[axis];
    } else if (node_is(c->node, "ReduceProd") && c->node->inputs[0]->contents &&
               tensor_count(c->out[0]) == 1) {
        contents[0] = dim_product(&g->dims, c->node->inputs[0]->contents, 0, (int)tensor_count(x));
    } else {
        return false;
    }
    return true;
}

linnet_status *infer_contents(graph *g, const op_call *c) {
    const node *n = c->node;
    if (n->output_count != 1 || !can_have_contents(c->out[0]))
        return NULL;
    dim *contents = REGION_NEW(&g->memory, dim, tensor_count(c->out[0]));
    NEED(contents);
    bool found = measured_contents(g, c, contents);
    if (n->op->flags & OP_ELEMENTWISE)
        TRY(elementwise_contents(g, n, contents, &found));
    else if (n->op->flags & OP_MOVES)
        TRY(moved_contents(g, c, contents, &found));
    n->outputs[0]->contents = found ? contents : NULL;
    return NULL;
}
