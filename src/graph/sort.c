#include "graph/graph.h"

#include <stdlib.h>

enum { WAITING, OPEN, PLACED };

typedef struct {
    node *n;
    size_t next_input;
} stack_frame;

/* Depth first, on a stack of our own because a chain may be longer than the thread's stack. */
static linnet_status *place(graph *g, node *root, stack_frame *stack) {
    size_t depth = 1;
    stack[0] = (stack_frame){root, 0};
    while (depth) {
        stack_frame *top = &stack[depth - 1];
        top->n->mark = OPEN;
        if (top->next_input == top->n->input_count) {
            top->n->mark = PLACED;
            graph_insert(g, top->n, NULL);
            depth--;
            continue;
        }
        const value *v = top->n->inputs[top->next_input++];
        if (v && !value_is_defined(v))
            return node_failure(top->n, BAD_MODEL("nothing defines its input '%s'", v->name));
        if (!v || !v->producer || v->producer->mark == PLACED)
            continue;
        if (v->producer->mark == OPEN)
            return node_failure(top->n, BAD_MODEL("its input '%s' is part of a cycle", v->name));
        stack[depth++] = (stack_frame){v->producer, 0};
    }
    return NULL;
}

static linnet_status *place_all(graph *g, node **nodes, stack_frame *stack) {
    NEED(nodes && stack);
    size_t count = 0;
    FOR_EACH_NODE (n, g) {
        n->mark = WAITING;
        nodes[count++] = n;
    }
    g->first = g->last = NULL;
    for (size_t i = 0; i < count; i++)
        if (nodes[i]->mark == WAITING)
            TRY(place(g, nodes[i], stack));
    return NULL;
}

linnet_status *graph_sort(graph *g) {
    for (size_t i = 0; i < g->results->input_count; i++)
        if (!value_is_defined(g->results->inputs[i]))
            return BAD_MODEL("nothing defines the output '%s'", g->results->inputs[i]->name);
    size_t count = 1;
    FOR_EACH_NODE (n, g)
        count++;
    node **nodes = calloc(count, sizeof(node *));
    stack_frame *stack = calloc(count, sizeof *stack);
    linnet_status *status = place_all(g, nodes, stack);
    free(nodes);
    free(stack);
    return status;
}
