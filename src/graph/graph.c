#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

graph *graph_create(void) {
    graph *g = calloc(1, sizeof *g);
    if (g)
        atomic_init(&g->references, 1);
    return g;
}

void graph_destroy(graph *g) {
    if (!g || !ref_release(&g->references))
        return;
    for (size_t i = g->cleanup_count; i--;)
        g->cleanups[i].release(g->cleanups[i].object);
    for (size_t i = 0; i < g->value_count; i++)
        buffer_release(g->values[i]->memory);
    dim_pool_free(&g->dims);
    region_free(&g->memory);
    free(g);
}

bool graph_own(graph *g, void (*release)(void *object), void *object) {
    if (!region_grow(&g->memory, &g->cleanups, g->cleanup_count, sizeof(cleanup))) {
        release(object);
        return false;
    }
    g->cleanups[g->cleanup_count++] = (cleanup){release, object};
    return true;
}

static void release_buffer(void *b) {
    buffer_release(b);
}

bool graph_own_buffer(graph *g, buffer *b) {
    return graph_own(g, release_buffer, b);
}

static void release_body(void *body) {
    graph_destroy(body);
}

bool graph_set_body(graph *g, attribute *a, graph *body) {
    ref_retain(&body->references);
    if (!graph_own(g, release_body, body))
        return false;
    a->body = body;
    return true;
}

value *graph_add_value(graph *g, const char *name) {
    value *v = REGION_NEW(&g->memory, value, 1);
    if (!v || !name || !region_grow(&g->memory, &g->values, g->value_count, sizeof(value *)))
        return NULL;
    v->name = name;
    v->t.rank = UNKNOWN_RANK;
    v->id = g->value_count++;
    return g->values[v->id] = v;
}

bool graph_add_input(graph *g, value *v) {
    if (!region_grow(&g->memory, &g->inputs, g->input_count, sizeof(value *)))
        return false;
    g->inputs[g->input_count++] = v;
    v->is_input = true;
    return true;
}

linnet_status *value_allocate(value *v) {
    TRY(buffer_create_persistent(tensor_bytes(&v->t), &v->memory));
    v->t.data = v->memory->data;
    v->t.known = true;
    return NULL;
}

linnet_status *graph_add_constant(graph *g, const tensor *like, const void *elements, value **out) {
    value *v = *out = graph_add_value(g, "constant");
    NEED(v);
    v->t.type = like->type;
    tensor_copy_shape(&v->t, like);
    TRY(value_allocate(v));
    if (elements)
        memcpy(v->t.data, elements, tensor_bytes(&v->t));
    return NULL;
}

void value_drop_elements(value *v) {
    buffer_release(v->memory);
    v->memory = NULL;
    v->t.data = NULL;
    v->t.known = false;
}

bool value_is_large_weight(const value *v) {
    return v->t.known && v->memory && v->memory->kind != BUFFER_FILE &&
           !type_in(v->t.type, TYPES_OBJECT) && tensor_bytes(&v->t) >= LARGE_WEIGHT;
}

/* Reading one page of a file maps its neighbours too, so the whole file is evicted. */
void graph_evict_files(const graph *g) {
    const buffer *latest = NULL;
    for (size_t i = 0; i < g->value_count; i++) {
        const buffer *b = g->values[i]->memory;
        if (!b || b == latest || b->kind != BUFFER_FILE)
            continue;
        buffer_evict(b, b->data, b->size);
        latest = b;
    }
}

static bool is_result(const graph *g, const value *v) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader == g->results)
            return true;
    return false;
}

void graph_release_weights(graph *g) {
    if (g->keeps_weights || g->weights_released)
        return;
    g->weights_released = true;
    for (size_t i = 0; i < g->value_count; i++) {
        value *v = g->values[i];
        if (!value_is_large_weight(v) || is_result(g, v))
            continue;
        value_drop_elements(v);
        v->t.known = true;
    }
    for (const cleanup *c = g->cleanups; c && c < g->cleanups + g->cleanup_count; c++)
        if (c->release == release_body)
            graph_release_weights(c->object);
}

node *graph_new_node(graph *g, size_t input_count, size_t output_count) {
    node *n = REGION_NEW(&g->memory, node, 1);
    void *none = region_alloc(&g->memory, 0, 1);
    if (!n || !none)
        return NULL;
    *n = (node){"", "", "", .inputs = none, .outputs = none, .attributes = none};
    return node_widen(g, n, input_count, output_count) ? n : NULL;
}

static bool widen_inputs(graph *g, node *n, size_t count) {
    value **inputs = REGION_NEW(&g->memory, value *, count),
          **old = REGION_NEW(&g->memory, value *, n->input_count);
    use *uses = REGION_NEW(&g->memory, use, count);
    if (!inputs || !old || !uses)
        return false;
    for (size_t i = 0; i < n->input_count; i++) {
        old[i] = n->inputs[i];
        node_set_input(n, i, NULL);
    }
    n->inputs = inputs;
    n->input_uses = uses;
    for (size_t i = 0; i < n->input_count; i++)
        node_set_input(n, i, old[i]);
    n->input_count = count;
    return true;
}

bool node_widen(graph *g, node *n, size_t input_count, size_t output_count) {
    if (input_count > n->input_count && !widen_inputs(g, n, input_count))
        return false;
    if (output_count <= n->output_count)
        return true;
    value **outputs = REGION_NEW(&g->memory, value *, output_count);
    if (!outputs)
        return false;
    for (size_t i = 0; i < n->output_count; i++)
        outputs[i] = n->outputs[i];
    n->outputs = outputs;
    n->output_count = output_count;
    return true;
}

void node_set_input(node *n, size_t slot, value *v) {
    use *u = &n->input_uses[slot];
    if (n->inputs[slot]) {
        *(u->previous ? &u->previous->next : &n->inputs[slot]->uses) = u->next;
        if (u->next)
            u->next->previous = u->previous;
    }
    n->inputs[slot] = v;
    if (!v)
        return;
    *u = (use){n, NULL, v->uses};
    if (v->uses)
        v->uses->previous = u;
    v->uses = u;
}

void node_set_output(node *n, size_t slot, value *v) {
    if (n->outputs[slot])
        n->outputs[slot]->producer = NULL;
    n->outputs[slot] = v;
    if (v)
        v->producer = n;
}

void graph_insert(graph *g, node *n, node *position) {
    n->next = position;
    n->previous = position ? position->previous : g->last;
    *(n->previous ? &n->previous->next : &g->first) = n;
    *(position ? &position->previous : &g->last) = n;
}

void graph_unlink(graph *g, node *n) {
    *(n->previous ? &n->previous->next : &g->first) = n->next;
    *(n->next ? &n->next->previous : &g->last) = n->previous;
}

/* Moves a node from the graph to a stack of dead nodes, linked through `next`. */
static void push_dead(graph *g, node *n, node **dead) {
    graph_unlink(g, n);
    for (size_t i = 0; i < n->output_count; i++)
        node_set_output(n, i, NULL);
    n->next = *dead;
    *dead = n;
}

static void push_if_unused(graph *g, value *v, node **dead) {
    if (!v || v->uses)
        return;
    if (v->t.known)
        value_drop_elements(v);
    node *n = v->producer;
    for (size_t i = 0; n && i < n->output_count; i++)
        if (n->outputs[i] && n->outputs[i]->uses)
            return;
    if (n)
        push_dead(g, n, dead);
}

static void remove_dead(graph *g, node *dead) {
    while (dead) {
        node *n = dead;
        dead = n->next;
        for (size_t i = 0; i < n->input_count; i++) {
            value *v = n->inputs[i];
            node_set_input(n, i, NULL);
            push_if_unused(g, v, &dead);
        }
    }
}

void graph_remove(graph *g, node *n) {
    node *dead = NULL;
    push_dead(g, n, &dead);
    remove_dead(g, dead);
}

void graph_prune(graph *g, value *v) {
    node *dead = NULL;
    push_if_unused(g, v, &dead);
    remove_dead(g, dead);
}

void graph_replace(graph *g, value *old, value *replacement) {
    while (old->uses) {
        node *reader = old->uses->reader;
        node_set_input(reader, (size_t)(old->uses - reader->input_uses), replacement);
    }
    graph_prune(g, old);
}

bool node_is(const node *n, const char *op_type) {
    return n && n->op_type[0] == op_type[0] && node_is_in(n, "", op_type);
}

bool node_is_in(const node *n, const char *domain, const char *op_type) {
    return n && strcmp(n->op_type, op_type) == 0 && strcmp(n->domain, domain) == 0;
}

const char *node_label(const node *n) {
    return !*n->name && n->output_count && n->outputs[0] ? n->outputs[0]->name : n->name;
}

linnet_status *node_failure(const node *n, linnet_status *status) {
    return status ? status_within(status, "node '%s' (%s)", node_label(n), n->op_type) : NULL;
}
