/* Gives each float its storage type. A node takes the widest type among its variable inputs, and
 * its other floats are converted to that. Kernels compute in float32 whatever they store. */
#include "lower.h"

#include "executable.h"

enum { KINDS = 3 };

typedef struct {
    graph *g;
    recipe_book *book;
    const map *origins;
    bool fp16;
    value *(*converted)[KINDS]; /* by value id and type: the same numbers, converted */
} settler;

static bool is_real(const value *v) {
    return v && type_in(v->t.type, TYPES_FLOAT);
}

static bool is_among(const node *n, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (node_is(n, names[i]))
            return true;
    return false;
}

/* Whether an input must have the node's type. Positions and masks are read in any type. */
static bool shares_type(const node *n, size_t slot) {
    static const char *const resizes[] = {"Resize", "Upsample"};
    if (!is_real(n->inputs[slot]) || node_is(n, "Range") || (n->op->flags & OP_SHAPE_ONLY))
        return false;
    if (n->op == &fused_attention_op || n->op == &packed_attention_op || node_is(n, "Attention"))
        return slot != ATTENTION_MASK;
    return slot == 0 || !is_among(n, resizes, COUNT_OF(resizes));
}

static linnet_type declared_type(const settler *s, const node *n) {
    const linnet_node *origin = map_get(s->origins, &n, sizeof(node *));
    return origin && type_in(origin->outputs[0]->type, TYPES_FLOAT) ? origin->outputs[0]->type
                                                                    : LINNET_FLOAT32;
}

/* With the fp16 option, products go down to it, and what is likely to overflow goes back up. */
static linnet_type with_option(const node *n, linnet_type type) {
    static const char *const products[] = {"BlocksMatMul", "FusedConv", "FusedMatMul",
                                           "FusedAttention", "PackedAttention"};
    static const char *const growing[] = {"CumSum",   "Exp",        "Pow",       "ReduceL1",
                                          "ReduceL2", "ReduceProd", "ReduceSum", "ReduceSumSquare"};
    if (is_among(n, products, COUNT_OF(products)))
        return type == LINNET_FLOAT32 ? LINNET_FLOAT16 : type;
    return is_among(n, growing, COUNT_OF(growing)) ? LINNET_FLOAT32 : type;
}

static linnet_type type_for(const settler *s, const node *n) {
    linnet_type type = LINNET_UNDEFINED;
    for (size_t i = 0; i < n->input_count; i++)
        if (shares_type(n, i) && !is_constant(s->book, n->inputs[i]))
            type = !type || type == n->inputs[i]->t.type ? n->inputs[i]->t.type : LINNET_FLOAT32;
    if (!type)
        return declared_type(s, n);
    type = s->fp16 ? with_option(n, type) : type;
    for (size_t i = 0; type == LINNET_FLOAT16 && i < n->input_count; i++)
        if (shares_type(n, i) && is_constant(s->book, n->inputs[i]) &&
            !constant_fits_half(s->book, n->inputs[i]))
            type = LINNET_FLOAT32;
    return type;
}

static bool may_be_read_by_host(const value *x) {
    return x->t.known && tensor_bytes(&x->t) <= (size_t)2 * PLANNED_BYTES;
}

static linnet_status *convert_input(const settler *s, node *n, size_t slot, linnet_type type) {
    value *x = n->inputs[slot];
    if (x->t.type == type)
        return NULL;
    value **copy = &s->converted[x->id][type == LINNET_FLOAT32 ? 0 : 1 + (type == LINNET_FLOAT16)];
    tensor like = x->t;
    like.type = type;
    if (!*copy && is_constant(s->book, x) && !may_be_read_by_host(x)) {
        recipe *r;
        TRY(derive_constant(s->g, s->book, x, &like, &r));
        *copy = r->result;
    } else if (!*copy && x->t.known) {
        TRY(graph_add_constant(s->g, &like, NULL, copy));
        convert_elements(type, (*copy)->t.data, x->t.type, x->t.data, tensor_count(&like));
    } else if (!*copy) {
        TRY(insert_step(s->g, n == s->g->results ? NULL : n, standard_op("Cast"), NULL, &x, 1,
                        &like, copy));
    }
    replace_input(s->g, n, slot, *copy);
    return NULL;
}

/* Converts a ConstantOfShape's value in place, since the new type is no wider. */
static void convert_filler(const node *n, linnet_type type) {
    attribute *filler = (attribute *)attribute_named(n, "value");
    float number;
    if (!filler || filler->type != LINNET_FLOAT32)
        return;
    memcpy(&number, filler->items, sizeof number);
    convert_elements(type, filler->items, LINNET_FLOAT32, &number, 1);
    filler->type = type;
}

static linnet_status *settle_node(const settler *s, node *n) {
    bool casts = node_is(n, "Cast");
    linnet_type type = casts ? declared_type(s, n) : type_for(s, n);
    for (size_t i = 0; !casts && i < n->input_count; i++)
        if (shares_type(n, i))
            TRY(convert_input(s, n, i, type));
    for (size_t i = 0; i < n->output_count; i++)
        if (is_real(n->outputs[i]))
            n->outputs[i]->t.type = type;
    if (node_is(n, "ConstantOfShape"))
        convert_filler(n, type);
    return NULL;
}

linnet_status *settle_precision(graph *g, const linnet_graph *source, recipe_book *book,
                                const map *origins, bool fp16) {
    settler s = {g, book, origins, fp16,
                 region_alloc(&g->memory, g->value_count, sizeof *s.converted)};
    NEED(s.converted);
    for (size_t i = 0; i < g->input_count; i++)
        g->inputs[i]->t.type = source->inputs[i]->type;
    FOR_EACH_NODE (n, g)
        TRY(settle_node(&s, n));
    for (size_t i = 0; i < source->output_count; i++)
        TRY(convert_input(&s, g->results, i, source->outputs[i]->type));
    return NULL;
}
