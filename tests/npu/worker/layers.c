#include "layers.h"

#include <expat.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PADS "strides pads_begin pads_end auto_pad "

/* Exactly the attributes that these types have. Any other type has none. */
static const struct {
    const char *types, *attributes;
} schemas[] = {
    {"Parameter", "shape element_type"},
    {"Const", "shape element_type offset size"},
    {"Add Subtract Multiply Maximum Minimum Power Mod FloorMod Equal NotEqual Less LessEqual "
     "Greater GreaterEqual LogicalAnd LogicalOr LogicalXor Select",
     "auto_broadcast"},
    {"Divide", "auto_broadcast m_pythondiv"},
    {"Convolution GroupConvolution", PADS "dilations"},
    {"ConvolutionBackpropData GroupConvolutionBackpropData", PADS "dilations output_padding"},
    {"MaxPool", PADS "kernel rounding_type"},
    {"AvgPool", PADS "kernel rounding_type exclude-pad"},
    {"Interpolate", "mode shape_calculation_mode coordinate_transformation_mode nearest_mode "
                    "antialias pads_begin pads_end cube_coeff"},
    {"ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", "keep_dims"},
    {"Concat SoftMax LogSoftmax GatherElements", "axis"},
    {"Gather GatherND", "batch_dims"},
    {"StridedSlice", "begin_mask end_mask new_axis_mask shrink_axis_mask ellipsis_mask"},
    {"TopK", "axis mode sort index_element_type stable"},
    {"DepthToSpace SpaceToDepth", "block_size mode"},
    {"Broadcast Round", "mode"},
    {"BatchNormInference", "epsilon"},
    {"Clamp", "min max"},
    {"Convert", "destination_type"},
    {"CumSum", "exclusive reverse"},
    {"Elu", "alpha"},
    {"FakeQuantize", "levels auto_broadcast"},
    {"Gelu", "approximation_mode"},
    {"LRN", "alpha beta bias size"},
    {"MVN", "eps normalize_variance eps_mode"},
    {"MatMul", "transpose_a transpose_b"},
    {"Pad", "pad_mode"},
    {"Reshape", "special_zero"},
};

typedef struct {
    network *n;
    size_t weights_size, constant_size;
    unsigned newest_opset;
    int marks, attributes_left;
    const char *attributes; /* that the open layer must have */
    bool in_output;
    char text[32];
} reader;

bool complain(network *n, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!*n->problem)
        vsnprintf(n->problem, sizeof n->problem, format, args);
    va_end(args);
    return false;
}

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

size_t port_size(const port *p) {
    if (!has_word("FP32 FP16 I64 I32 I16 U16 I8 U8 I4 U4 BOOL", p->precision))
        return 0;
    const char *digits = strpbrk(p->precision, "13468");
    size_t bits = digits ? strtoul(digits, NULL, 10) : 8;
    for (int axis = 0; axis < p->rank; axis++)
        bits *= (size_t)p->dims[axis];
    return (bits + 7) / 8;
}

static const char *text_of(const char **pairs, const char *key) {
    for (; *pairs; pairs += 2)
        if (strcmp(*pairs, key) == 0)
            return pairs[1];
    return "";
}

static size_t number_of(const char **pairs, const char *key) {
    char *end;
    const char *text = text_of(pairs, key);
    size_t number = strtoull(text, &end, 10);
    return *text && !*end ? number : SIZE_MAX;
}

static void *append(void *items, size_t count, size_t size) {
    size_t total = (count + 1) * size;
    char *longer = total ? realloc(items, total) : NULL;
    if (!longer)
        abort();
    memset(longer + count * size, 0, size);
    return longer;
}

static void open_layer(reader *r, const char **pairs) {
    network *n = r->n;
    const char *name = text_of(pairs, "name"), *version = text_of(pairs, "version");
    if (number_of(pairs, "id") != n->count || !*name || strpbrk(name, "<> "))
        complain(n, "layer %zu has a wrong id or name", n->count);
    for (size_t i = 0; i < n->count; i++)
        if (strcmp(n->layers[i].name, name) == 0)
            complain(n, "two layers are named %s", name);
    if (strncmp(version, "opset", 5) != 0 || strtoul(version + 5, NULL, 10) > r->newest_opset)
        complain(n, "%s has the unknown version %s", name, version);
    n->layers = append(n->layers, n->count, sizeof(layer));
    layer *l = &n->layers[n->count++];
    snprintf(l->name, sizeof l->name, "%s", name);
    snprintf(l->type, sizeof l->type, "%s", text_of(pairs, "type"));
    r->attributes = "";
    for (size_t i = 0; i < sizeof schemas / sizeof *schemas; i++)
        if (has_word(schemas[i].types, l->type))
            r->attributes = schemas[i].attributes;
    r->attributes_left = *r->attributes != 0;
    for (const char *at = r->attributes; *at; at++)
        r->attributes_left += *at == ' ';
}

static void read_data(reader *r, const layer *l, const char **pairs) {
    for (const char **pair = pairs; *pair; pair += 2, r->attributes_left--)
        if (!has_word(r->attributes, *pair))
            complain(r->n, "%s has the unknown attribute %s", l->name, *pair);
    size_t offset = number_of(pairs, "offset");
    r->constant_size = number_of(pairs, "size");
    if (strcmp(l->type, "Const") == 0 &&
        (offset > r->weights_size || r->constant_size > r->weights_size - offset))
        complain(r->n, "%s lies outside the weights", l->name);
}

static void open_port(reader *r, layer *l, const char **pairs) {
    if (number_of(pairs, "id") != l->port_count)
        complain(r->n, "the ports of %s are not numbered in order", l->name);
    l->ports = append(l->ports, l->port_count, sizeof(port));
    port *p = &l->ports[l->port_count++];
    snprintf(p->precision, sizeof p->precision, "%s", text_of(pairs, "precision"));
    p->is_output = r->in_output;
}

static port *port_at(const network *n, size_t id, size_t index) {
    return id < n->count && index < n->layers[id].port_count ? &n->layers[id].ports[index] : NULL;
}

static void read_edge(network *n, const char **pairs) {
    size_t source = number_of(pairs, "from-layer"), target = number_of(pairs, "to-layer");
    port *from = port_at(n, source, number_of(pairs, "from-port"));
    port *to = port_at(n, target, number_of(pairs, "to-port"));
    if (!from || !to || !from->is_output || to->is_output || source >= target)
        complain(n, "the edge from %zu to %zu does not join an output to an input", source, target);
    else if (memcmp(from, to, offsetof(port, is_output)) != 0)
        complain(n, "the ends of the edge from %zu to %zu differ", source, target);
    else
        from->edges++, to->edges++;
}

static void on_open(void *context, const char *tag, const char **pairs) {
    reader *r = context;
    layer *l = r->n->count ? &r->n->layers[r->n->count - 1] : NULL;
    *r->text = 0;
    if (strcmp(tag, "net") == 0)
        r->marks += number_of(pairs, "version") == 11;
    else if (has_word("is_new_api use_indices_for_io_metadata", tag))
        r->marks += strcmp(text_of(pairs, "value"), "YES") == 0;
    else if (strcmp(tag, "layer") == 0)
        open_layer(r, pairs);
    else if (l && strcmp(tag, "data") == 0)
        read_data(r, l, pairs);
    else if (l && has_word("input output", tag))
        r->in_output = *tag == 'o';
    else if (l && strcmp(tag, "port") == 0)
        open_port(r, l, pairs);
    else if (strcmp(tag, "edge") == 0)
        read_edge(r->n, pairs);
    else if (!has_word("layers edges dim rt_info", tag))
        complain(r->n, "<%s> is out of place", tag);
}

static void on_text(void *context, const char *text, int length) {
    reader *r = context;
    size_t used = strlen(r->text);
    snprintf(r->text + used, sizeof r->text - used, "%.*s", length, text);
}

static void close_layer(reader *r, const layer *l, const port *last) {
    /* Only a quotient of integers depends on m_pythondiv. */
    bool is_real_quotient = strcmp(l->type, "Divide") == 0 && *last->precision == 'F';
    if (r->attributes_left > is_real_quotient)
        complain(r->n, "%s lacks one of: %s", l->name, r->attributes);
    if (strcmp(l->type, "Const") == 0 && r->constant_size != port_size(last))
        complain(r->n, "the size of %s is not that of its shape", l->name);
    if (has_word("Parameter Result", l->type) && (last->rank < 1 || last->rank > 5))
        complain(r->n, "the argument %s has %d axes", l->name, last->rank);
}

static void on_close(void *context, const char *tag) {
    reader *r = context;
    const layer *l = r->n->count ? &r->n->layers[r->n->count - 1] : NULL;
    port *last = l && l->port_count ? &l->ports[l->port_count - 1] : NULL;
    if (!has_word("dim port layer", tag))
        return;
    if (!last || last->rank == MOST_AXES)
        complain(r->n, "<%s> is out of place", tag);
    else if (strcmp(tag, "dim") == 0)
        last->dims[last->rank++] = strtoll(r->text, NULL, 10);
    else if (!port_size(last) || (last->rank && last->dims[last->rank - 1] < 1))
        complain(r->n, "a port of %s is empty, free or of no known type", l->name);
    else if (strcmp(tag, "layer") == 0)
        close_layer(r, l, last);
}

static void check_wiring(network *n) {
    for (const layer *l = n->layers; l < n->layers + n->count; l++) {
        bool is_read = strcmp(l->type, "Result") == 0;
        for (const port *p = l->ports; p < l->ports + l->port_count; p++) {
            is_read |= p->is_output && p->edges;
            if (!p->is_output && p->edges != 1)
                complain(n, "an input of %s has %d edges", l->name, p->edges);
        }
        /* The compiler would drop such an input, and number the rest differently. */
        if (!is_read && strcmp(l->type, "Parameter") == 0)
            complain(n, "nothing reads %s", l->name);
    }
}

bool read_network(network *n, const char *xml, size_t size, size_t weights_size, unsigned opset) {
    reader r = {n, weights_size, .newest_opset = opset};
    XML_Parser parser = XML_ParserCreate(NULL);
    XML_SetUserData(parser, &r);
    XML_SetElementHandler(parser, on_open, on_close);
    XML_SetCharacterDataHandler(parser, on_text);
    if (XML_Parse(parser, xml, (int)size, 1) != XML_STATUS_OK)
        complain(n, "the XML is not well formed: %s", XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    if (r.marks != 3)
        complain(n, "it is not version 11, with both of the marks in rt_info");
    check_wiring(n);
    return !*n->problem;
}

void free_network(network *n) {
    for (size_t i = 0; i < n->count; i++)
        free(n->layers[i].ports);
    free(n->layers);
}
