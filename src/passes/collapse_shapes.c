#include "passes/rewrite.h"

#include <stdlib.h>

enum { MAX_SYMBOLS = 16 };

/* The first tensor axis that has a symbol as its size. */
typedef struct {
    value *v;
    int axis;
} origin;

typedef struct {
    const origin *origins;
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

static int64_t note_symbol(void *context, dim symbol) {
    symbol_list *list = context;
    for (size_t i = 0; i < list->count; i++)
        if (list->symbols[i] == symbol)
            return 1;
    origin o = list->origins[dim_index(symbol)];
    list->complete &= o.v && list->count < MAX_SYMBOLS;
    if (!list->complete)
        return 1;
    list->symbols[list->count] = symbol;
    list->inputs[list->count] = o.v;
    list->axes[list->count++] = o.axis;
    return 1;
}

static linnet_status *collapse(graph *g, node *n, const origin *origins) {
    value *y = n->outputs[0];
    symbol_list list = {origins, true};
    for (size_t i = 0; i < tensor_count(&y->t); i++)
        dim_evaluate(&g->dims, y->contents[i], note_symbol, &list);
    if (!list.complete || !list.count)
        return NULL;
    node *sizes;
    TRY(add_node(g, n, &sizes_op, list.inputs, list.count, &sizes));
    sizes_params *p = sizes->params;
    *p = (sizes_params){&g->dims, y->t, y->contents,
                        region_copy(&g->memory, list.symbols, list.count, sizeof(dim)),
                        region_copy(&g->memory, list.axes, list.count, sizeof(int))};
    NEED(p->symbols && p->axes);
    sizes->outputs[0]->t = y->t;
    sizes->outputs[0]->contents = y->contents;
    graph_replace(g, y, sizes->outputs[0]);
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
