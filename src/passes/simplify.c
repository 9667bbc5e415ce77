#include "passes/elementwise/old_broadcast.h"
#include "passes/infer.h"
#include "passes/passes.h"

#include <string.h>

/* Exporters write a constant anew for each use. Larger ones are not worth reading to compare. */
enum { SHARED_CONSTANT_BYTES = 128 };

typedef struct {
    graph *g;
    map seen; /* what a node or a small constant consists of -> the first such */
    region keys;
    char *key;
    size_t key_size;
} simplifier;

static void drop_unread(graph *g) {
    for (size_t i = 0; i < g->value_count; i++)
        graph_prune(g, g->values[i]);
}

/* With no key allocated yet, this only measures. */
static void put(simplifier *s, const void *bytes, size_t size) {
    if (s->key && size)
        memcpy(s->key + s->key_size, bytes, size);
    s->key_size += size;
}

static void describe_constant(simplifier *s, const void *item) {
    const tensor *t = &((const value *)item)->t;
    put(s, (int[]){0, (int)t->type, t->rank}, 3 * sizeof(int));
    put(s, t->dims, (size_t)t->rank * sizeof(dim));
    put(s, t->data, tensor_bytes(t));
}

static void describe_node(simplifier *s, const void *item) {
    const node *n = item;
    put(s, (size_t[]){1, (uintptr_t)n->op, (size_t)n->opset, n->input_count, n->output_count},
        5 * sizeof(size_t));
    put(s, n->inputs, n->input_count * sizeof(value *));
    for (size_t i = 0; i < n->output_count; i++)
        put(s, &(bool){n->outputs[i] != NULL}, sizeof(bool));
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        put(s, a->name, strlen(a->name) + 1);
        put(s, (size_t[]){a->type, a->count}, 2 * sizeof(size_t));
        /* A long list is not worth reading to compare. */
        put(s, a->memory ? &a->items : a->items,
            a->memory ? sizeof a->items : type_bytes(a->type, a->count));
    }
}

static linnet_status *make_key(simplifier *s, void (*describe)(simplifier *, const void *),
                               const void *item) {
    s->key = NULL;
    s->key_size = 0;
    describe(s, item);
    NEED(s->key = region_alloc(&s->keys, s->key_size, 1));
    s->key_size = 0;
    describe(s, item);
    return NULL;
}

static linnet_status *share_constant(simplifier *s, value *v) {
    if (!v || !v->t.known || v->t.type == LINNET_STRING ||
        tensor_bytes(&v->t) > SHARED_CONSTANT_BYTES)
        return NULL;
    TRY(make_key(s, describe_constant, v));
    value *first = map_get(&s->seen, s->key, s->key_size);
    /* The first may have been dropped since. */
    if (!first || !first->t.known)
        NEED(map_put(&s->seen, s->key, s->key_size, v));
    else if (first != v)
        graph_replace(s->g, v, first);
    return NULL;
}

static linnet_status *share_node(simplifier *s, node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        TRY(share_constant(s, n->inputs[i]));
    TRY(make_key(s, describe_node, n));
    const node *first = map_get(&s->seen, s->key, s->key_size);
    if (!first || !first->outputs[0]) {
        NEED(map_put(&s->seen, s->key, s->key_size, n));
        return NULL;
    }
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i])
            graph_replace(s->g, n->outputs[i], first->outputs[i]);
    return NULL;
}

static bool is_idle(const graph *g, const node *n) {
    if (!n->input_count || !n->inputs[0])
        return false;
    const tensor *x = &n->inputs[0]->t, *y = &n->outputs[0]->t;
    if (node_is(n, "Cast"))
        return x->type == y->type;
    if (node_is(n, "Dropout")) {
        const value *mask = n->outputs[1], *training = n->inputs[2];
        return (!mask || !mask->uses) &&
               (!training ||
                (training->t.known && tensor_count(&training->t) == 1 && !int_at(&training->t, 0)));
    }
    bool reshapes = (n->op->flags & OP_VIEW) || node_is(n, "Tile") || node_is(n, "Concat") ||
                    (node_is(n, "Expand") && !g->keeps_expands && expand_cannot_fail(n));
    return node_is(n, "Identity") || (reshapes && x->type == y->type && tensor_same_shape(x, y));
}

/* As a Cast it no longer needs its second input, so a constant can fold. */
static linnet_status *settle_cast_like(graph *g, node *n) {
    value *like = n->inputs[1];
    int64_t type = like->t.type;
    attribute *attributes = REGION_NEW(&g->memory, attribute, n->attribute_count + 1);
    NEED(attributes);
    memcpy(attributes + 1, n->attributes, n->attribute_count * sizeof *attributes);
    NEED(attribute_copy(&g->memory, attributes,
                        &(attribute){"to", ATTRIBUTE_INT, LINNET_INT64, 1, &type}));
    n->attributes = attributes;
    n->attribute_count++;
    node_set_input(n, 1, NULL);
    graph_prune(g, like);
    n->input_count = 1;
    n->op_type = "Cast";
    n->op = NULL;
    return infer_node(g, n);
}

static linnet_status *simplify_node(simplifier *s, node *n, node *following) {
    bool replaced;
    TRY(status_blame_model(node_failure(n, bind_node(s->g, n))));
    TRY(inline_flow(s->g, n, following, &replaced));
    if (replaced)
        return NULL;
    TRY(capture_loop_invariants(s->g, n));
    TRY(align_old_broadcast(s->g, n));
    TRY(infer_node(s->g, n));
    if (node_is(n, "CastLike"))
        TRY(settle_cast_like(s->g, n));
    if (is_idle(s->g, n)) {
        graph_replace(s->g, n->outputs[0], n->inputs[0]);
        return NULL;
    }
    bool folded;
    TRY(fold_node(s->g, n, &folded));
    return folded || (n->op->flags & (OP_RANDOM | OP_BODIES | OP_USERS)) ? NULL : share_node(s, n);
}

linnet_status *simplify(graph *g) {
    simplifier s = {g};
    linnet_status *status = NULL;
    drop_unread(g);
    /* A marker after the node at hand keeps the place, whatever is removed or added. */
    for (node *n = g->first, marker; n && !status; n = marker.next) {
        graph_insert(g, &marker, n->next);
        status = simplify_node(&s, n, marker.next);
        graph_unlink(g, &marker);
    }
    drop_unread(g);
    map_free(&s.seen);
    region_free(&s.keys);
    return status;
}
