#include "passes/build.h"

#include <stdlib.h>

enum { MAX_SYMBOLS = 16, MOST_INPUTS_SEARCHED = 32 };

/* The first tensor axis that has a symbol as its size. */
typedef struct {
    value *v;
    int axis;
} origin;

typedef struct {
    const graph *g;
    const origin *origins; /* if null, only the graph's inputs serve */
    bool complete;
    size_t count;
    dim symbols[MAX_SYMBOLS];
    value *inputs[MAX_SYMBOLS];
    int axes[MAX_SYMBOLS];
} symbol_list;

static void note_origins(origin *origins, node *keeper, value *v) {
    for (int axis = 0; v && axis < v->t.rank; axis++) {
        if (!dim_is_symbolic(v->t.dims[axis]))
            continue;
        size_t index = dim_index(v->t.dims[axis]);
        if (origins[index].v)
            continue;
        origins[index] = (origin){v, axis};
        node_set_input(keeper, index, v);
    }
}

static origin origin_in_inputs(const graph *g, dim symbol) {
    for (size_t i = 0; i < min_size(g->input_count, MOST_INPUTS_SEARCHED); i++)
        for (int axis = 0; axis < g->inputs[i]->t.rank; axis++)
            if (g->inputs[i]->t.dims[axis] == symbol)
                return (origin){g->inputs[i], axis};
    return (origin){0};
}

static int64_t note_symbol(void *context, dim symbol) {
    symbol_list *list = context;
    for (size_t i = 0; i < list->count; i++)
        if (list->symbols[i] == symbol)
            return 1;
    origin o = list->origins ? list->origins[dim_index(symbol)] : origin_in_inputs(list->g, symbol);
    list->complete &= o.v && list->count < MAX_SYMBOLS;
    if (!list->complete)
        return 1;
    list->symbols[list->count] = symbol;
    list->inputs[list->count] = o.v;
    list->axes[list->count++] = o.axis;
    return 1;
}

static symbol_list symbols_in(const graph *g, const origin *origins, const dim *sizes,
                              size_t count) {
    symbol_list list = {g, origins, true};
    for (size_t i = 0; i < count; i++)
        dim_evaluate(&g->dims, sizes[i], note_symbol, &list);
    return list;
}

static linnet_status *add_sizes(graph *g, node *at, const symbol_list *list, const tensor *shape,
                                const dim *contents, value **result) {
    node *sizes;
    TRY(add_node(g, at, &sizes_op, list->inputs, list->count, &sizes));
    sizes_params *p = sizes->params;
    *p = (sizes_params){&g->dims, *shape, contents,
                        region_copy(&g->memory, list->symbols, list->count, sizeof(dim)),
                        region_copy(&g->memory, list->axes, list->count, sizeof(int))};
    NEED(contents && p->symbols && p->axes);
    *result = sizes->outputs[0];
    (*result)->t = *shape;
    (*result)->contents = contents;
    return NULL;
}

bool follows_from_inputs(const graph *g, const tensor *shape) {
    return symbols_in(g, NULL, shape->dims, (size_t)shape->rank).complete;
}

static linnet_status *add_size_list(graph *g, node *at, const tensor *shape, value **result) {
    size_t rank = (size_t)shape->rank;
    symbol_list list = symbols_in(g, NULL, shape->dims, rank);
    tensor vector = {LINNET_INT64, 1, .dims = {shape->rank}};
    return list.count ? add_sizes(g, at, &list, &vector,
                                  region_copy(&g->memory, shape->dims, rank, sizeof(dim)), result)
                      : graph_add_constant(g, &vector, shape->dims, result);
}

linnet_status *add_shape(graph *g, node *at, value *x, value **result) {
    return x->t.rank != UNKNOWN_RANK && follows_from_inputs(g, &x->t)
               ? add_size_list(g, at, &x->t, result)
               : add_with_settings(g, at, "Shape", &x, 1, (setting[]){{0}}, result);
}

linnet_status *add_reshape(graph *g, node *at, value *x, const tensor *shape, value **result) {
    *result = x;
    if (tensor_same_shape(&x->t, shape))
        return NULL;
    value *inputs[] = {x, NULL};
    for (int axis = 0; axis < shape->rank; axis++)
        dim_mark_size(&g->dims, shape->dims[axis]);
    TRY(add_size_list(g, at, shape, &inputs[1]));
    return add_with_settings(g, at, "Reshape", inputs, 2, (setting[]){{"allowzero", 1}, {0}},
                             result);
}

static linnet_status *collapse(graph *g, node *n, const origin *origins) {
    value *y = n->outputs[0], *sizes;
    symbol_list list = symbols_in(g, origins, y->contents, tensor_count(&y->t));
    if (!list.complete || !list.count)
        return NULL;
    TRY(add_sizes(g, n, &list, &y->t, y->contents, &sizes));
    graph_replace(g, y, sizes);
    return NULL;
}

static linnet_status *collapse_all(graph *g, origin *origins) {
    /* Reads every origin, so that none is pruned while a later node may still want it. */
    node *keeper = graph_new_node(g, g->dims.count, 0);
    NEED(origins && keeper);
    for (size_t i = 0; i < g->input_count; i++)
        note_origins(origins, keeper, g->inputs[i]);
    FOR_EACH_NODE (n, g) {
        for (size_t i = 0; i < n->output_count; i++)
            note_origins(origins, keeper, n->outputs[i]);
        if (n->outputs[0]->contents)
            TRY(collapse(g, n, origins));
    }
    graph_insert(g, keeper, NULL);
    graph_remove(g, keeper);
    return NULL;
}

linnet_status *collapse_shape_arithmetic(graph *g) {
    origin *origins = calloc(g->dims.count + 1, sizeof *origins);
    linnet_status *status = collapse_all(g, origins);
    free(origins);
    return status;
}
