#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    graph *copy;
    value **values; /* by the source's ids */
    dim *symbols;   /* by the source's dim indices */
} cloner;

static const char *copy_text(cloner *c, const char *text) {
    return *text ? region_string(&c->copy->memory, text, strlen(text)) : "";
}

static linnet_status *copy_value(cloner *c, const value *v, value **out) {
    *out = v ? c->values[v->id] : NULL;
    if (!v || *out)
        return NULL;
    NEED(*out = c->values[v->id] = graph_add_value(c->copy, copy_text(c, v->name)));
    if (v->t.known)
        (*out)->t = v->t;
    (*out)->memory = buffer_retain(v->memory);
    (*out)->checks_declared = v->checks_declared;
    if (v->declared)
        NEED((*out)->declared = region_copy(&c->copy->memory, v->declared, 1, sizeof(tensor)));
    return NULL;
}

/* Each symbolic size maps to one new symbol, so axes that were equal stay equal. */
static linnet_status *copy_input(cloner *c, const value *v) {
    value *input;
    TRY(copy_value(c, v, &input));
    NEED(input && graph_add_input(c->copy, input));
    input->t = v->t;
    for (int axis = 0; axis < v->t.rank; axis++) {
        if (!dim_is_symbolic(v->t.dims[axis]))
            continue;
        dim *symbol = &c->symbols[dim_index(v->t.dims[axis])];
        if (!*symbol)
            *symbol = dim_symbol(&c->copy->dims);
        input->t.dims[axis] = *symbol;
    }
    NEED(!c->copy->dims.out_of_memory);
    return NULL;
}

static linnet_status *copy_node(cloner *c, const node *from, node **out) {
    node *n = *out = graph_new_node(c->copy, from->input_count, from->output_count);
    NEED(n);
    NEED(n->name = copy_text(c, from->name));
    NEED(n->op_type = copy_text(c, from->op_type));
    NEED(n->domain = copy_text(c, from->domain));
    n->opset = from->opset;
    n->captured_count = from->captured_count;
    NEED(n->attributes = REGION_NEW(&c->copy->memory, attribute, from->attribute_count));
    for (; n->attribute_count < from->attribute_count; n->attribute_count++) {
        attribute *a = &n->attributes[n->attribute_count];
        NEED(attribute_copy(&c->copy->memory, a, &from->attributes[n->attribute_count]));
        NEED(!a->memory || graph_own_buffer(c->copy, buffer_retain(a->memory)));
        NEED(!a->body || graph_set_body(c->copy, a, a->body));
    }
    value *v;
    for (size_t i = 0; i < from->input_count; i++) {
        TRY(copy_value(c, from->inputs[i], &v));
        node_set_input(n, i, v);
    }
    for (size_t i = 0; i < from->output_count; i++) {
        TRY(copy_value(c, from->outputs[i], &v));
        node_set_output(n, i, v);
    }
    return NULL;
}

static linnet_status *copy_part(cloner *c, const graph_part *part) {
    NEED(c->copy && c->values && c->symbols);
    c->copy->captured_count = part->whole->captured_count;
    c->copy->depth = part->whole->depth;
    c->copy->own_ops = part->whole->own_ops;
    c->copy->pool = part->whole->pool;
    for (size_t i = 0; i < part->input_count; i++)
        TRY(copy_input(c, part->inputs[i]));
    for (size_t i = 0; i < part->node_count; i++) {
        node *n;
        TRY(copy_node(c, part->nodes[i], &n));
        graph_insert(c->copy, n, NULL);
    }
    if (part->whole->declared_results && part->outputs == part->whole->results->inputs)
        NEED(c->copy->declared_results =
                 region_copy(&c->copy->memory, part->whole->declared_results, part->output_count,
                             sizeof(tensor)));
    node results = {"", "", "", .inputs = (value **)part->outputs,
                    .input_count = part->output_count};
    return copy_node(c, &results, &c->copy->results);
}

linnet_status *graph_clone_part(const graph_part *part, graph **out) {
    cloner c = {graph_create(), calloc(part->whole->value_count + 1, sizeof(value *)),
                calloc(part->whole->dims.count + 1, sizeof(dim))};
    linnet_status *status = copy_part(&c, part);
    free(c.values);
    free(c.symbols);
    if (status)
        graph_destroy(c.copy);
    *out = status ? NULL : c.copy;
    return status;
}

linnet_status *graph_clone(const graph *source, graph **out) {
    region memory = {0};
    graph_part all;
    linnet_status *status = graph_as_part(source, &memory, &all);
    if (!status)
        status = graph_clone_part(&all, out);
    region_free(&memory);
    return status;
}

static linnet_status *splice(cloner *c, node *position, const graph *source, value *const *inputs,
                             value **results) {
    NEED(c->values);
    for (size_t i = 0; i < source->input_count; i++)
        c->values[source->inputs[i]->id] = inputs[i];
    FOR_EACH_NODE (from, source) {
        node *n;
        TRY(copy_node(c, from, &n));
        graph_insert(c->copy, n, position);
    }
    for (size_t i = 0; i < source->results->input_count; i++)
        TRY(copy_value(c, source->results->inputs[i], &results[i]));
    return NULL;
}

linnet_status *graph_splice(graph *g, node *position, const graph *source, value *const *inputs,
                            value **results) {
    cloner c = {g, calloc(source->value_count + 1, sizeof(value *))};
    linnet_status *status = splice(&c, position, source, inputs, results);
    free(c.values);
    return status;
}

linnet_status *graph_as_part(const graph *g, region *memory, graph_part *part) {
    size_t count = 0;
    FOR_EACH_NODE (n, g)
        count++;
    node **nodes = REGION_NEW(memory, node *, count);
    NEED(nodes);
    *part = (graph_part){
        g, nodes, g->inputs, g->results->inputs, count, g->input_count, g->results->input_count};
    FOR_EACH_NODE (n, g)
        *nodes++ = n;
    return NULL;
}
