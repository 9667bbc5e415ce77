/* Decides which nodes the GPU takes. Every shape of a part must follow from its inputs before any
 * kernel has run, so a node whose shape would depend on the GPU's own results is declined. */
#include "claim.h"

#include "kernels/args.h"

#include <stdlib.h>
#include <string.h>

const linnet_value *input_of(const linnet_node *n, size_t index) {
    return index < n->input_count ? n->inputs[index] : NULL;
}

const void *attribute_of(const linnet_node *n, const char *name) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i]->name, name) == 0)
            return n->attributes[i]->items;
    return NULL;
}

int64_t int_of(const linnet_node *n, const char *name, int64_t fallback) {
    const void *given = attribute_of(n, name);
    if (given)
        memcpy(&fallback, given, sizeof fallback);
    return fallback;
}

float float_of(const linnet_node *n, const char *name, float fallback) {
    const void *given = attribute_of(n, name);
    if (given)
        memcpy(&fallback, given, sizeof fallback);
    return fallback;
}

bool text_is(const linnet_node *n, const char *name, const char *usual) {
    const char *given = attribute_of(n, name);
    return !given || strcmp(given, usual) == 0;
}

bool has_output(const linnet_node *n, size_t index) {
    return index < n->output_count && n->outputs[index];
}

const char *one_output(const linnet_node *n) {
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i])
            return "only its first output is supported";
    return NULL;
}

tensor constant_of(const linnet_value *v) {
    tensor t = {v->type, v->rank, true, (void *)v->data};
    for (int axis = 0; axis < v->rank; axis++)
        t.dims[axis] = v->dims[axis];
    return t;
}

/* An input with more elements than this is data, and not a list of sizes. */
enum { LONGEST_LIST = 64 };

static bool is_short(const linnet_value *v) {
    size_t count = 1;
    for (int axis = 0; axis < v->rank; axis++)
        count = size_product(count, v->dims[axis] < 0 ? SIZE_CEILING : (size_t)v->dims[axis]);
    return count <= LONGEST_LIST;
}

typedef enum {
    ENTERS,  /* a constant, an input, or the result of a node that was declined */
    PLANNED, /* the host can compute it while planning */
    COMPUTED
} origin;

static bool host_can_have(const origin *origins, const linnet_value *v) {
    return !v || v->data || origins[v->index] == PLANNED ||
           (origins[v->index] == ENTERS && is_short(v));
}

static bool objects_to_values(const linnet_value *const *values, size_t count, strbuf *why) {
    for (size_t i = 0; !why->length && i < count; i++) {
        const linnet_value *v = values[i];
        if (v && !type_in(v->type, GPU_TYPES))
            strbuf_printf(why, "element type %s is not supported", linnet_type_name(v->type));
        else if (v && (v->rank < 0 || v->rank > BOX_RANK))
            strbuf_printf(why, "a rank is not known, or is above %d", BOX_RANK);
    }
    return why->length;
}

static const char *objection_to(const linnet_node *n, const gpu_operator *o, const origin *origins,
                                strbuf *why) {
    if (!o || !o->types)
        return "the operator is not supported";
    if (objects_to_values(n->inputs, n->input_count, why) ||
        objects_to_values(n->outputs, n->output_count, why))
        return why->text;
    if (!type_in(n->inputs[0]->type, o->types))
        return "it is not supported for this element type";
    for (size_t i = 0; i < n->input_count; i++)
        if (is_host_input(o, i) && !host_can_have(origins, n->inputs[i]))
            return "its shape depends on computed data";
    return o->objection ? o->objection(n) : NULL;
}

static origin origin_of_results(const linnet_node *n, const gpu_operator *o,
                                const origin *origins) {
    if (strcmp(n->op_type, "Shape") == 0 || strcmp(n->op_type, "Size") == 0)
        return PLANNED;
    for (size_t i = 0; i < n->input_count; i++)
        if (!host_can_have(origins, n->inputs[i]))
            return COMPUTED;
    return o->is_shape_arithmetic ? PLANNED : COMPUTED;
}

linnet_status *claim_nodes(const linnet_graph *g, linnet_claim_sink *answer, void *context) {
    origin *origins = calloc(g->value_count + 1, sizeof *origins);
    NEED(origins);
    for (size_t index = 0; index < g->node_count; index++) {
        const linnet_node *n = g->nodes[index];
        const gpu_operator *o = gpu_operator_named(n->domain, n->op_type);
        strbuf why = {0};
        const char *reason = objection_to(n, o, origins, &why);
        answer(context, index, reason);
        for (size_t i = 0; o && !reason && i < n->output_count; i++)
            if (n->outputs[i])
                origins[n->outputs[i]->index] = origin_of_results(n, o, origins);
    }
    free(origins);
    return NULL;
}
