#include "passes/rewrite.h"

#include <limits.h>
#include <math.h>
#include <string.h>

node *made_by(const value *v, const char *op_type) {
    return v && node_is(v->producer, op_type) && v->producer->outputs[0] == v ? v->producer : NULL;
}

bool is_finite_constant(const value *v) {
    if (!is_float32(v) || !v->t.known)
        return false;
    for (size_t i = 0, count = tensor_count(&v->t); i < count; i++) {
        float x;
        memcpy(&x, (const char *)v->t.data + i * sizeof x, sizeof x);
        if (!isfinite(x))
            return false;
    }
    return true;
}

bool is_scalar_for(const value *v, const value *partner, double *number) {
    if (!v || !v->t.known || tensor_count(&v->t) != 1 || v->t.rank > max_int(partner->t.rank, 0))
        return false;
    *number = real_at(&v->t, 0);
    return true;
}

value *scalar_operand(const value *v, const char *op_type, double *number) {
    const node *n = made_by(v, op_type);
    if (!n)
        return NULL;
    if (is_scalar_for(n->inputs[1], n->inputs[0], number))
        return n->inputs[0];
    bool commutes = node_is(n, "Add") || node_is(n, "Mul");
    return commutes && is_scalar_for(n->inputs[0], n->inputs[1], number) ? n->inputs[1] : NULL;
}

value *operand_with(const value *v, const char *op_type, double expected) {
    double number;
    value *x = scalar_operand(v, op_type, &number);
    return x && number == expected ? x : NULL;
}

value *unscaled(const value *v, double *scale) {
    double number = 0;
    value *x = scalar_operand(v, "Div", &number);
    if (x)
        number = 1 / number;
    else
        x = scalar_operand(v, "Mul", &number);
    if (!x || !isnormal((float)(*scale * number)))
        return NULL;
    *scale *= number;
    return x;
}

bool read_order(const node *transpose, int *order) {
    if (!transpose || transpose->inputs[0]->t.rank == UNKNOWN_RANK)
        return false;
    linnet_status *status = transpose_order(transpose, transpose->inputs[0]->t.rank, order);
    linnet_status_free(status);
    return !status;
}

bool is_close(double a, double b) {
    return fabs(a - b) <= 4e-6 * fabs(b);
}

unsigned fixed_reduced_axes(const node *n) {
    const value *axes = n->input_count > 1 ? n->inputs[1] : NULL;
    if (n->inputs[0]->t.rank == UNKNOWN_RANK || (axes && !axes->t.known))
        return 0;
    tensor *in[] = {&n->inputs[0]->t, axes ? &n->inputs[1]->t : NULL};
    unsigned bits = 0;
    linnet_status_free(reduced_axes(&(op_call){n, n->params, in}, &bits));
    return bits;
}

const op *standard_op(const char *name) {
    return op_find("", name, INT_MAX);
}

linnet_status *add_node(graph *g, node *at, const op *definition, value *const *inputs,
                        size_t count, node **out) {
    NEED(*out = graph_new_node(g, count, 1));
    for (size_t i = 0; i < count; i++)
        node_set_input(*out, i, inputs[i]);
    return place_node(g, at, definition, *out);
}

linnet_status *detach_output(graph *g, node *n, size_t slot, const tensor *like, value **fresh) {
    NEED(*fresh = graph_add_value(g, n->outputs[slot]->name));
    (*fresh)->t = *like;
    node_set_output(n, slot, *fresh);
    return NULL;
}

void reattach_output(graph *g, node *n, value *old, value *converted) {
    graph_unlink(g, converted->producer);
    graph_insert(g, converted->producer, n->next);
    graph_replace(g, old, converted);
}

linnet_status *place_node(graph *g, node *at, const op *definition, node *n) {
    if (!definition)
        return UNSUPPORTED("rewriting %s takes an operator that LINNET_OPERATORS left out",
                           at->op_type);
    value *result = graph_add_value(g, node_label(at));
    NEED(result);
    n->name = result->name;
    n->op_type = definition->name;
    n->domain = op_domain(definition);
    n->opset = definition->since;

    node_set_output(n, 0, result);
    graph_insert(g, n, at);
    return op_bind(g, n, definition);
}

linnet_status *finish_node(graph *g, node *n, value **result) {
    bool folded;
    *result = n->outputs[0];
    TRY(infer_node(g, n));
    return fold_node(g, n, &folded);
}

void replace_result(graph *g, node *old, value *result) {
    /* Later shapes are written in the old symbols. */
    if (!result->uses && !result->t.known && old->outputs[0]->t.rank != UNKNOWN_RANK)
        tensor_copy_shape(&result->t, &old->outputs[0]->t);
    graph_replace(g, old->outputs[0], result);
}

linnet_status *replace_with(graph *g, node *old, node *n) {
    value *result;
    TRY(finish_node(g, n, &result));
    replace_result(g, old, result);
    return NULL;
}

linnet_status *add_binary(graph *g, node *at, const char *op_type, value *a, value *b,
                          value **result) {
    node *n;
    TRY(add_node(g, at, standard_op(op_type), (value *[]){a, b}, 2, &n));
    return finish_node(g, n, result);
}

linnet_status *add_transpose(graph *g, node *at, value *x, int rank, const int *order,
                             value **result) {
    node *n;
    int64_t *perm = REGION_NEW(&g->memory, int64_t, (size_t)rank);
    NEED(perm);
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = order[axis];
    TRY(add_node(g, at, standard_op("Transpose"), &x, 1, &n));
    ((transpose_params *)n->params)->perm = (int_list){perm, (size_t)rank};
    return finish_node(g, n, result);
}

linnet_status *add_view(graph *g, node *at, const char *op_type, value *x, const int64_t *list,
                        int count, value **result) {
    value *constant;
    TRY(graph_add_constant(g, &(tensor){LINNET_INT64, 1, .dims = {count}}, list, &constant));
    return add_binary(g, at, op_type, x, constant, result);
}

linnet_status *add_scalar(graph *g, float number, value **result) {
    return graph_add_constant(g, &(tensor){.type = LINNET_FLOAT32}, &number, result);
}
