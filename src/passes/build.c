#include "passes/lower_composites.h"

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
