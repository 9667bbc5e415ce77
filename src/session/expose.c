/* Gives a graph the unique names and unshared nodes that plugins and the model writer need. */
#include "session/partition.h"

#include "passes/infer.h"

#include <string.h>

typedef struct {
    graph *g;
    map values, nodes; /* name -> its holder */
    size_t serial;
} namer;

static linnet_status *make_unique(namer *m, map *taken, const char **name, void *holder) {
    const char *stem = *name;
    for (const void *other;
         !**name || ((other = map_get(taken, *name, strlen(*name))) && other != holder);)
        NEED(*name = region_format(&m->g->memory, "%s#%zu", stem, ++m->serial));
    NEED(map_put(taken, *name, strlen(*name), holder));
    return NULL;
}

/* A value that is a model's output takes that output's name, and no other value may have it. */
static linnet_status *name_ports(namer *m, const linnet_info *info) {
    for (size_t i = 0; i < m->g->input_count; i++)
        TRY(make_unique(m, &m->values, &m->g->inputs[i]->name, m->g->inputs[i]));
    for (size_t i = 0; i < info->output_count; i++) {
        value *v = m->g->results->inputs[i];
        const char *name = region_text(&m->g->memory, info->outputs[i]->name);
        NEED(name);
        if (map_get(&m->values, name, strlen(name)))
            continue;
        bool is_free = v->producer && map_get(&m->values, v->name, strlen(v->name)) != v;
        NEED(map_put(&m->values, name, strlen(name), is_free ? (void *)v : m));
        if (is_free)
            v->name = name;
    }
    return NULL;
}

static linnet_status *name_values(namer *m, value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i])
            TRY(make_unique(m, &m->values, &values[i]->name, values[i]));
    return NULL;
}

static linnet_status *name_all(namer *m, const linnet_info *info) {
    TRY(name_ports(m, info));
    FOR_EACH_NODE (n, m->g) {
        TRY(name_values(m, n->inputs, n->input_count));
        TRY(name_values(m, n->outputs, n->output_count));
        if (*n->name)
            TRY(make_unique(m, &m->nodes, &n->name, n));
    }
    return name_values(m, m->g->results->inputs, m->g->results->input_count);
}

linnet_status *give_unique_names(graph *g, const linnet_info *info) {
    namer m = {g};
    linnet_status *status = name_all(&m, info);
    map_free(&m.values);
    map_free(&m.nodes);
    return status;
}

static linnet_status *copy_for_reader(graph *g, const node *original, node *reader, size_t slot) {
    node *n = graph_new_node(g, original->input_count, 1);
    value *y = graph_add_value(g, original->outputs[0]->name);
    NEED(n && y);
    n->name = original->name;
    n->op_type = original->op_type;
    n->domain = original->domain;
    n->opset = original->opset;
    n->attributes = original->attributes;
    n->attribute_count = original->attribute_count;
    for (size_t i = 0; i < n->input_count; i++)
        node_set_input(n, i, original->inputs[i]);
    node_set_output(n, 0, y);
    graph_insert(g, n, reader);
    node_set_input(reader, slot, y);
    return infer_node(g, n);
}

linnet_status *unshare_dequantizers(graph *g) {
    FOR_EACH_NODE (n, g) {
        for (size_t i = 0; i < node_own_inputs(n); i++) {
            const node *source = n->inputs[i] ? n->inputs[i]->producer : NULL;
            if (source && strcmp(source->op_type, "DequantizeLinear") == 0 &&
                !(source->op->flags & OP_USERS) && !value_has_one_use(n->inputs[i]))
                TRY(copy_for_reader(g, source, n, i));
        }
    }
    return NULL;
}
