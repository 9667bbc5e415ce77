/* NodeProto. A call of a local function is replaced with the function's body as it is read. */
#include "onnx/reader.h"

#include <limits.h>
#include <string.h>

enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
    GRAPH_NODE = 1,
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,
    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2
};

/* Functions that call functions can grow exponentially. */
enum { MAX_NESTING = 64, MAX_NODES = 1000000, MAX_EXPANDED_BYTES = 1 << 28 };

typedef struct {
    size_t nodes, bytes;
} extent;

typedef struct local_function {
    span message;
    extent expanded; /* of one call; 0 until it is measured */
    map opsets;
    struct local_function *next;
} local_function;

/* A placeholder for a function input that the caller omitted. */
static value omitted;

static span domain_at(span message, uint32_t number) {
    span domain = wire_get(message, BYTES_TAG(number)).bytes;
    return span_is(domain, "ai.onnx") ? (span){0} : domain;
}

linnet_status *scope_value(reader *r, scope *s, span name, value **out) {
    value *v = name.size ? map_get(&s->values, name.at, name.size) : &omitted;
    if (!v) {
        const char *text;
        TRY(span_text(&r->g->memory, name, &text));
        NEED(v = graph_add_value(r->g, text));
        NEED(map_put(&s->values, name.at, name.size, v));
    }
    *out = v == &omitted ? NULL : v;
    return NULL;
}

linnet_status *check_undefined(const value *v) {
    return value_is_defined(v) ? BAD_MODEL("'%s' is defined twice", v->name) : NULL;
}

linnet_status *read_constant(reader *r, span message, bool sparse, value *v) {
    TRY(check_undefined(v));
    r->source->may_defer = !sparse && !r->g->depth;
    linnet_status *status =
        (sparse ? read_sparse_tensor : read_tensor)(r->source, message, &v->t, &v->memory);
    r->source->may_defer = false;
    return status ? status_within(status, "tensor '%s'", v->name) : NULL;
}

linnet_status *read_opsets(reader *r, span message, uint32_t number, map *opsets) {
    for (field f; wire_find(&message, BYTES_TAG(number), &f);) {
        TRY(wire_check(f.bytes));
        span domain = domain_at(f.bytes, OPSET_DOMAIN);
        int *version = REGION_NEW(&r->scratch, int, 1);
        NEED(version && map_put(opsets, domain.at, domain.size, version));
        *version = (int)clamp_int(wire_get(f.bytes, NUMBER_TAG(OPSET_VERSION)).number, 0, INT_MAX);
    }
    return NULL;
}

static int opset_of(const reader *r, const scope *s, span domain) {
    const int *version = s->opsets ? map_get(s->opsets, domain.at, domain.size) : NULL;
    if (!version)
        version = map_get(&r->opsets, domain.at, domain.size);
    return version ? *version : 0;
}

static const char *function_key(reader *r, span message, uint32_t domain, uint32_t name,
                                uint32_t overload) {
    span parts[] = {domain_at(message, domain), wire_get(message, BYTES_TAG(name)).bytes,
                    wire_get(message, BYTES_TAG(overload)).bytes};
    const char *key = "";
    for (size_t i = 0; key && i < COUNT_OF(parts); i++)
        key = region_format(&r->scratch, "%s%zu:%.*s", key, parts[i].size,
                            (int)min_size(parts[i].size, INT_MAX),
                            parts[i].size ? (const char *)parts[i].at : "");
    return key;
}

linnet_status *index_function(reader *r, span message) {
    TRY(wire_check(message));
    const char *key = function_key(r, message, FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD);
    local_function *f = REGION_NEW(&r->scratch, local_function, 1);
    NEED(key && f && map_put(&r->functions, key, strlen(key), f));
    *f = (local_function){.message = message, .next = r->function_list};
    r->function_list = f;
    return read_opsets(r, message, FUNCTION_OPSET, &f->opsets);
}

void free_functions(reader *r) {
    for (local_function *f = r->function_list; f; f = f->next)
        map_free(&f->opsets);
    map_free(&r->functions);
}

/* Takes the node's next attribute, skipping references to arguments that were not given. */
static linnet_status *next_attribute(const scope *s, span *rest, attribute_source *out) {
    for (field f; wire_find(rest, BYTES_TAG(NODE_ATTRIBUTE), &f);) {
        TRY(wire_check(f.bytes));
        *out = attribute_of(f.bytes);
        if (!out->name.size)
            return BAD_MODEL("an attribute has no name");
        span reference = out->reference;
        if (!reference.size)
            return NULL;
        for (size_t i = 0; i < s->argument_count; i++) {
            if (!span_equal(s->arguments[i].name, reference))
                continue;
            out->message = s->arguments[i].message;
            out->kind = s->arguments[i].kind;
            return NULL;
        }
    }
    *out = (attribute_source){0};
    return NULL;
}

static linnet_status *gather_attributes(reader *r, const scope *s, span message, size_t spare,
                                        attribute_source **list, size_t *count) {
    *count = 0;
    NEED(*list = REGION_NEW(&r->scratch, attribute_source,
                            wire_count(message, BYTES_TAG(NODE_ATTRIBUTE)) + spare + 1));
    for (;; ++*count) {
        TRY(next_attribute(s, &message, &(*list)[*count]));
        if (!(*list)[*count].name.size)
            return NULL;
    }
}

static linnet_status *check_extent(extent e) {
    if (e.nodes > MAX_NODES)
        return UNSUPPORTED("the model has more than the limit of %d nodes", MAX_NODES);
    return e.bytes > MAX_EXPANDED_BYTES
               ? UNSUPPORTED("local functions expand to more than the limit of %d bytes",
                             MAX_EXPANDED_BYTES)
               : NULL;
}

static linnet_status *find_function(reader *r, span call, local_function **out) {
    const char *key =
        r->functions.count ? function_key(r, call, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD) : "";
    NEED(key);
    *out = map_get(&r->functions, key, strlen(key));
    return NULL;
}

static linnet_status *measure_call(reader *r, local_function *f, int depth, extent *total);

static linnet_status *measure_nodes(reader *r, span holder, uint32_t number, int depth,
                                    extent *total) {
    TRY(check_nesting(depth));
    for (field n; wire_find(&holder, BYTES_TAG(number), &n);) {
        local_function *f;
        total->nodes++;
        TRY(find_function(r, n.bytes, &f));
        TRY(f ? measure_call(r, f, depth + 1, total) : NULL);
        for (field a; !f && wire_find(&n.bytes, BYTES_TAG(NODE_ATTRIBUTE), &a);)
            if (attribute_graph(a.bytes).size)
                TRY(measure_nodes(r, attribute_graph(a.bytes), GRAPH_NODE, depth + 1, total));
    }
    return NULL;
}

/* Refuses a call whose expansion is too large, before building any of it. This misses graphs that
 * are passed as attributes, so reading counts too. */
static linnet_status *measure_call(reader *r, local_function *f, int depth, extent *total) {
    if (!f->expanded.bytes) {
        extent own = {0, f->message.size};
        TRY(measure_nodes(r, f->message, FUNCTION_NODE, depth, &own));
        f->expanded = own;
    }
    total->nodes += f->expanded.nodes;
    total->bytes += f->expanded.bytes;
    return check_extent(*total);
}

static linnet_status *name_node(reader *r, const scope *s, span message, node *n) {
    TRY(check_extent((extent){++r->node_count, r->expanded_bytes}));
    TRY(wire_check(message));
    span domain = domain_at(message, NODE_DOMAIN);
    n->opset = opset_of(r, s, domain);
    TRY(span_text(&r->g->memory, domain, &n->domain));
    TRY(span_text(&r->g->memory, wire_get(message, BYTES_TAG(NODE_NAME)).bytes, &n->name));
    return span_text(&r->g->memory, wire_get(message, BYTES_TAG(NODE_OP)).bytes, &n->op_type);
}

linnet_status *check_nesting(int depth) {
    return depth <= MAX_NESTING
               ? NULL
               : UNSUPPORTED(
                     "functions or subgraphs are recursive, or nested deeper than the limit of %d",
                     MAX_NESTING);
}

static linnet_status *connect(reader *r, scope *s, span message, node *n) {
    NEED(node_widen(r->g, n, wire_count(message, BYTES_TAG(NODE_INPUT)),
                    wire_count(message, BYTES_TAG(NODE_OUTPUT))));
    size_t inputs = 0, outputs = 0;
    for (field f; wire_next(&message, &f);) {
        if (f.tag != BYTES_TAG(NODE_INPUT) && f.tag != BYTES_TAG(NODE_OUTPUT))
            continue;
        value *v = NULL;
        TRY(scope_value(r, s, f.bytes, &v));
        if (f.tag == BYTES_TAG(NODE_INPUT)) {
            node_set_input(n, inputs++, v);
            continue;
        }
        if (v)
            TRY(check_undefined(v));
        node_set_output(n, outputs++, v);
    }
    return NULL;
}

static linnet_status *read_operator(reader *r, scope *s, span message, node *n) {
    attribute_source *sources;
    TRY(gather_attributes(r, s, message, 0, &sources, &n->attribute_count));
    if (!*n->domain && node_is(n, "Constant")) {
        value *v;
        TRY(scope_value(r, s, wire_get(message, BYTES_TAG(NODE_OUTPUT)).bytes, &v));
        if (!v || n->attribute_count != 1)
            return BAD_MODEL("expected one output and one attribute");
        return read_constant_attribute(r, sources[0], v);
    }
    TRY(connect(r, s, message, n));
    graph_insert(r->g, n, NULL);
    NEED(n->attributes = REGION_NEW(&r->g->memory, attribute, n->attribute_count));
    for (size_t i = 0; i < n->attribute_count; i++) {
        TRY(read_attribute(r, sources[i], &n->attributes[i]));
        if (n->attributes[i].kind == ATTRIBUTE_GRAPH)
            TRY(read_subgraph(r, s, attribute_graph(sources[i].message), n, &n->attributes[i]));
    }
    return NULL;
}

static linnet_status *add_identity(reader *r, const scope *s, value *from, value *to) {
    if (from == &omitted)
        return BAD_MODEL("the function returns an input that was omitted");
    TRY(check_undefined(to));
    node *n = graph_new_node(r->g, 1, 1);
    NEED(n);
    n->op_type = "Identity";
    n->opset = opset_of(r, s, (span){0});
    node_set_input(n, 0, from);
    node_set_output(n, 0, to);
    graph_insert(r->g, n, NULL);
    return NULL;
}

/* Gives the function's formal inputs or outputs the caller's values. */
static linnet_status *pass_values(reader *r, scope *caller, span call, scope *body, span definition,
                                  bool outputs) {
    uint32_t actual_tag = BYTES_TAG(outputs ? NODE_OUTPUT : NODE_INPUT);
    field actual, formal;
    while (wire_find(&definition, BYTES_TAG(outputs ? FUNCTION_OUTPUT : FUNCTION_INPUT), &formal)) {
        value *v = NULL, *bound = map_get(&body->values, formal.bytes.at, formal.bytes.size);
        if (wire_find(&call, actual_tag, &actual))
            TRY(scope_value(r, caller, actual.bytes, &v));
        if (outputs && v && bound)
            TRY(add_identity(r, caller, bound, v));
        else if (v || !outputs)
            NEED(map_put(&body->values, formal.bytes.at, formal.bytes.size, v ? v : &omitted));
    }
    if (wire_find(&call, actual_tag, &actual))
        return BAD_MODEL("it has more %s than its function", outputs ? "outputs" : "inputs");
    return NULL;
}

static linnet_status *expand(reader *r, scope *caller, span call, scope *body, span definition) {
    TRY(check_nesting(body->depth));
    r->expanded_bytes += definition.size;
    attribute_source *arguments;
    TRY(gather_attributes(r, caller, call, wire_count(definition, BYTES_TAG(FUNCTION_DEFAULT)),
                          &arguments, &body->argument_count));
    /* Defaults come last, and a reference takes the first match. */
    span rest = definition;
    for (field f; wire_find(&rest, BYTES_TAG(FUNCTION_DEFAULT), &f);)
        arguments[body->argument_count++] = attribute_of(f.bytes);
    body->arguments = arguments;
    TRY(pass_values(r, caller, call, body, definition, false));
    TRY(pass_values(r, caller, call, body, definition, true));
    for (field f; wire_find(&definition, BYTES_TAG(FUNCTION_NODE), &f);)
        TRY(read_node(r, body, f.bytes));
    return NULL;
}

linnet_status *read_node(reader *r, scope *s, span message) {
    node *n = graph_new_node(r->g, 0, 0);
    NEED(n);
    TRY(name_node(r, s, message, n));
    local_function *f;
    TRY(find_function(r, message, &f));
    if (!f)
        return node_failure(n, read_operator(r, s, message, n));
    scope body = {.opsets = &f->opsets, .depth = s->depth + 1};
    linnet_status *status =
        measure_call(r, f, body.depth, &(extent){r->node_count, r->expanded_bytes});
    if (!status)
        status = expand(r, s, message, &body, f->message);
    map_free(&body.values);
    return s->opsets ? status : node_failure(n, status);
}
