#include "passes/build.h"

#include <string.h>

linnet_status *add_with_settings(graph *g, node *at, const char *op_type, value *const *inputs,
                                 size_t count, const setting *settings, value **result) {
    node *n = graph_new_node(g, count, 1);
    NEED(n);
    while (settings[n->attribute_count].name)
        n->attribute_count++;
    NEED(n->attributes = REGION_NEW(&g->memory, attribute, n->attribute_count));
    for (size_t i = 0; i < n->attribute_count; i++) {
        int64_t number = settings[i].number;
        NEED(attribute_copy(
            &g->memory, &n->attributes[i],
            &(attribute){settings[i].name, ATTRIBUTE_INT, LINNET_INT64, 1, &number}));
    }
    for (size_t i = 0; i < count; i++)
        node_set_input(n, i, inputs[i]);
    TRY(place_node(g, at, standard_op(op_type), n));
    return finish_node(g, n, result);
}

linnet_status *add_with_params(graph *g, node *at, const op *definition, value *const *inputs,
                               size_t count, const void *params, value **result) {
    node *n;
    TRY(add_node(g, at, definition, inputs, count, &n));
    if (definition->params_size)
        memcpy(n->params, params, definition->params_size);
    return finish_node(g, n, result);
}

linnet_status *add_reordered(graph *g, node *at, value *x, const int *order, value **result) {
    *result = x;
    for (int axis = 0; axis < x->t.rank; axis++)
        if (order[axis] != axis)
            return add_transpose(g, at, x, x->t.rank, order, result);
    return NULL;
}

linnet_status *add_addend(graph *g, node *at, value **x, value *addend) {
    return addend ? add_binary(g, at, "Add", *x, addend, x) : NULL;
}

linnet_status *add_activation(graph *g, node *at, value **x, const element_function *f) {
    return f->definition ? add_with_params(g, at, f->definition, x, 1, &f->params, x) : NULL;
}

static linnet_status *add_number(graph *g, double number, linnet_type type, value **result) {
    TRY(graph_add_constant(g, &(tensor){.type = type}, NULL, result));
    set_real(&(*result)->t, 0, number);
    return NULL;
}

linnet_status *add_with_number(graph *g, node *at, const char *op_type, value *x, double number,
                               value **result) {
    value *constant;
    *result = x;
    if (number == 1)
        return NULL;
    TRY(add_number(g, number, x->t.type, &constant));
    return add_binary(g, at, op_type, x, constant, result);
}

linnet_status *add_with_second_output(graph *g, node *at, const op *definition,
                                      value *const *inputs, size_t count, value **results) {
    node *n;
    TRY(add_node(g, at, definition, inputs, count, &n));
    if (definition->params_size)
        memcpy(n->params, at->params, definition->params_size);
    if (output_is_read(at, 1)) {
        NEED(results[1] = graph_add_value(g, at->outputs[1]->name));
        node_set_output(n, 1, results[1]);
    }
    return finish_node(g, n, &results[0]);
}

void replace_outputs(graph *g, node *n, value *const *results, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!output_is_read(n, i))
            continue;
        /* Later shapes are written in the old symbols. */
        if (!results[i]->t.known && n->outputs[i]->t.rank != UNKNOWN_RANK)
            tensor_copy_shape(&results[i]->t, &n->outputs[i]->t);
        graph_replace(g, n->outputs[i], results[i]);
    }
    for (size_t i = 0; i < count; i++)
        graph_prune(g, results[i]);
}

linnet_status *lower_in_float32(graph *g, node *n, lowering *lower) {
    TRY(widen_node(g, n));
    return is_float32(n->outputs[0]) ? lower(g, n) : NULL;
}
