/* GraphProto: the model's own, and the subgraphs of its nodes. */
#include "onnx/reader.h"

#include <string.h>

enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE_INITIALIZER = 15
};

/* Before this, every initializer had to be listed among the inputs. */
enum { FIRST_IR_WITH_DEFAULTS = 4 };

static linnet_status *read_initializer(reader *r, scope *s, span message, bool sparse) {
    TRY(wire_check(message));
    value *v;
    TRY(scope_value(r, s, sparse ? sparse_tensor_name(message) : tensor_proto_name(message), &v));
    return v ? read_constant(r, message, sparse, v) : BAD_MODEL("an initializer has no name");
}

static linnet_status *read_declared(reader *r, span message, tensor *t) {
    linnet_port *port;
    TRY(read_port(r, message, &port));
    *t = (tensor){port->type, port->rank};
    for (int axis = 0; axis < t->rank; axis++)
        t->dims[axis] = port->dims[axis];
    return NULL;
}

static linnet_status *read_inputs(reader *r, scope *s, span body) {
    for (field f; wire_find(&body, BYTES_TAG(GRAPH_INPUT), &f);) {
        value *v;
        TRY(scope_value(r, s, port_name(f.bytes), &v));
        if (!v)
            return BAD_MODEL("an input of the graph has no name");
        if (v->t.known)
            continue;
        TRY(check_undefined(v));
        NEED(graph_add_input(r->g, v));
        tensor t;
        TRY(read_declared(r, f.bytes, &t));
        v->t.type = t.type;
        if (!r->g->depth)
            continue;
        /* A subgraph's declared shapes are only for its operator, and Loop needs to know of a [1].
         */
        NEED(v->declared = region_copy(&r->g->memory, &t, 1, sizeof t));
        if (t.rank == 1 && t.dims[0] == 1)
            v->t = t;
    }
    return NULL;
}

static linnet_status *read_outputs(reader *r, scope *s, span body) {
    size_t count = wire_count(body, BYTES_TAG(GRAPH_OUTPUT)), index = 0;
    if (!count)
        return BAD_MODEL("the graph has no outputs");
    NEED(r->g->results = graph_new_node(r->g, count, 0));
    tensor *declared = NULL;
    if (r->g->depth)
        NEED(r->g->declared_results = declared = REGION_NEW(&r->g->memory, tensor, count));
    for (field f; wire_find(&body, BYTES_TAG(GRAPH_OUTPUT), &f);) {
        value *v;
        TRY(scope_value(r, s, port_name(f.bytes), &v));
        if (!v)
            return BAD_MODEL("an output of the graph has no name");
        if (declared)
            TRY(read_declared(r, f.bytes, &declared[index]));
        node_set_input(r->g->results, index++, v);
    }
    return NULL;
}

static linnet_status *read_declarations(reader *r, const scope *s, span body) {
    bool is_strict = r->source->given && r->source->given->strict_shapes;
    for (field f; wire_next(&body, &f);) {
        if (f.tag != BYTES_TAG(GRAPH_OUTPUT) && f.tag != BYTES_TAG(GRAPH_VALUE_INFO))
            continue;
        span name = port_name(f.bytes);
        value *v = map_get(&s->values, name.at, name.size);
        if (!v || !v->producer || !(is_strict || *v->producer->domain))
            continue;
        tensor t;
        TRY(read_declared(r, f.bytes, &t));
        if (!type_in(t.type, TYPES_TENSOR))
            continue;
        NEED(v->declared = region_copy(&r->g->memory, &t, 1, sizeof t));
        v->checks_declared = is_strict;
    }
    return NULL;
}

static linnet_status *read_contents(reader *r, scope *s, span body) {
    TRY(wire_check(body));
    span rest = body;
    for (field f; wire_next(&rest, &f);)
        if (f.tag == BYTES_TAG(GRAPH_INITIALIZER) || f.tag == BYTES_TAG(GRAPH_SPARSE_INITIALIZER))
            TRY(read_initializer(r, s, f.bytes, f.tag != BYTES_TAG(GRAPH_INITIALIZER)));
    TRY(read_inputs(r, s, body));
    rest = body;
    for (field f; wire_find(&rest, BYTES_TAG(GRAPH_NODE), &f);)
        TRY(read_node(r, s, f.bytes));
    TRY(read_declarations(r, s, body));
    return read_outputs(r, s, body);
}

static linnet_status *add_port(reader *r, span message, const linnet_port *const **ports,
                               size_t *count) {
    NEED(region_grow(r->file->info_memory, ports, *count, sizeof(linnet_port *)));
    return read_port(r, message, (linnet_port **)&(*ports)[(*count)++]);
}

static linnet_status *list_ports(reader *r, scope *s, span body) {
    model_file *file = r->file;
    linnet_info *info = file->info;
    for (field f; wire_next(&body, &f);) {
        if (f.tag == BYTES_TAG(GRAPH_OUTPUT))
            TRY(add_port(r, f.bytes, &info->outputs, &info->output_count));
        if (f.tag != BYTES_TAG(GRAPH_INPUT))
            continue;
        value *v;
        TRY(scope_value(r, s, port_name(f.bytes), &v));
        if (v->is_input) {
            TRY(add_port(r, f.bytes, &info->inputs, &info->input_count));
            linnet_port *port = (linnet_port *)info->inputs[info->input_count - 1];
            port->is_unread = !v->uses;
            TRY(fix_denoted_axes(r, f.bytes, port));
        } else if (info->ir_version >= FIRST_IR_WITH_DEFAULTS) {
            NEED(region_grow(&r->g->memory, &file->overridable, info->overridable_count,
                             sizeof(value *)));
            file->overridable[info->overridable_count] = v;
            TRY(add_port(r, f.bytes, &info->overridables, &info->overridable_count));
        }
    }
    return NULL;
}

linnet_status *read_main_graph(reader *r, span message) {
    scope s = {0};
    linnet_status *status = read_contents(r, &s, message);
    if (!status)
        status = list_ports(r, &s, message);
    map_free(&s.values);
    return status ? status : graph_sort(r->g);
}

/* What the subgraph reads and does not define becomes its input. */
static linnet_status *find_free_values(graph *body, const scope *s) {
    for (size_t i = 0; i < body->value_count; i++) {
        value *v = body->values[i];
        if (value_is_defined(v) || map_get(&s->values, v->name, strlen(v->name)) != v)
            continue;
        NEED(graph_add_input(body, v));
        body->captured_count++;
    }
    return graph_sort(body);
}

static linnet_status *capture(reader *r, scope *outer, node *n, attribute *a) {
    const graph *body = a->body;
    a->first_captured = n->input_count;
    n->captured_count += body->captured_count;
    NEED(node_widen(r->g, n, n->input_count + body->captured_count, 0));
    for (size_t i = 0; i < body->captured_count; i++) {
        const char *name = body->inputs[graph_own_inputs(body) + i]->name;
        value *v;
        /* The scope borrows its keys, which is safe since the subgraph outlives it. */
        TRY(scope_value(r, outer, (span){(const uint8_t *)name, strlen(name)}, &v));
        if (!v)
            return BAD_MODEL("it reads '%s', an input that its function was not given", name);
        node_set_input(n, a->first_captured + i, v);
    }
    /* A subgraph computes all its results, so even an omitted output needs a value. */
    for (size_t i = 0; i < n->output_count; i++) {
        value *v = n->outputs[i] ? n->outputs[i] : graph_add_value(r->g, "");
        NEED(v);
        node_set_output(n, i, v);
    }
    return NULL;
}

linnet_status *read_subgraph(reader *r, scope *outer, span message, node *n, attribute *a) {
    scope s = {{0}, outer->opsets, outer->arguments, outer->argument_count, outer->depth + 1};
    TRY(check_nesting(s.depth));
    graph *parent = r->g, *body = graph_create();
    bool attached = body && graph_set_body(parent, a, body);
    graph_destroy(body);
    NEED(attached);
    r->g = a->body;
    r->g->depth = parent->depth + 1;
    linnet_status *status = read_contents(r, &s, message);
    if (!status)
        status = find_free_values(r->g, &s);
    map_free(&s.values);
    r->g = parent;
    if (!status)
        status = capture(r, outer, n, a);
    return status ? status_within(status, "%s", a->name) : NULL;
}
