#include "claim.h"

#include "compiler.h"
#include "ir/translate.h"

typedef struct {
    const linnet_graph *g;
    uint32_t newest_opset;
    refusal_list *refusals;
    region memory;
    const char **reasons; /* by node; null for one that is taken */
    npu_context *context;
} claim;

static bool takes_any(const claim *c) {
    for (size_t i = 0; i < c->g->node_count; i++)
        if (!c->reasons[i])
            return true;
    return false;
}

/* Nodes that only prepare constants, such as a DequantizeLinear of weights, follow their readers.
 * Alone they would send the weights across on every run. */
static linnet_status *keep_constants_with_readers(claim *c) {
    const linnet_graph *g = c->g;
    bool *is_fixed = REGION_NEW(&c->memory, bool, g->value_count + 1);
    bool *leaves = REGION_NEW(&c->memory, bool, g->value_count + 1);
    NEED(is_fixed && leaves);
    for (const linnet_node *const *n = g->nodes; n < g->nodes + g->node_count; n++) {
        bool fixed = true;
        for (const linnet_value *const *v = (*n)->inputs; v < (*n)->inputs + (*n)->input_count; v++)
            fixed &= !*v || (*v)->data || is_fixed[(*v)->index];
        for (size_t i = 0; i < (*n)->output_count; i++)
            if ((*n)->outputs[i])
                is_fixed[(*n)->outputs[i]->index] = fixed;
    }
    for (size_t i = 0; i < g->output_count; i++)
        leaves[g->outputs[i]->index] = true;
    for (size_t index = g->node_count; index--;) {
        const linnet_node *n = g->nodes[index];
        for (const linnet_value *const *v = n->outputs; v < n->outputs + n->output_count; v++)
            if (*v && is_fixed[(*v)->index] && leaves[(*v)->index] && !c->reasons[index])
                c->reasons[index] = "it prepares a constant that is read elsewhere";
        for (size_t i = 0; c->reasons[index] && i < n->input_count; i++)
            if (n->inputs[i])
                leaves[n->inputs[i]->index] = true;
    }
    return NULL;
}

static linnet_status *ask_compiler(claim *c, ir_model *m) {
    TRY(translate_graph(c->g, c->reasons, m));
    bool *supported = REGION_NEW(&c->memory, bool, m->layer_count);
    NEED(supported);
    TRY(context_acquire(&c->context));
    linnet_status *status = compiler_query(c->context, m, supported);
    if (status && (c->context->is_lost || linnet_status_code(status) == LINNET_OUT_OF_MEMORY))
        return status;
    /* If the query fails the nodes are taken anyway, since a failed compile has a log that says
     * why. */
    if (status) {
        linnet_status_free(status);
        return NULL;
    }
    for (size_t i = 0; i < m->layer_count; i++) {
        const ir_layer *layer = &m->layers[i];
        if (!supported[i] && layer->node != IR_NO_NODE && !c->reasons[layer->node])
            NEED(c->reasons[layer->node] = region_format(
                     &c->memory, "the driver's compiler does not support %s here", layer->type));
    }
    return keep_constants_with_readers(c);
}

static linnet_status *decide(claim *c) {
    NEED(c->reasons = REGION_NEW(&c->memory, const char *, c->g->node_count + 1));
    digest *forms = NULL;
    if (c->refusals && *c->refusals)
        NEED(forms = REGION_NEW(&c->memory, digest, c->g->node_count + 1));
    TRY(find_objections(c->g, c->newest_opset, &c->memory, c->reasons, forms));
    TRY(find_large_constants(c->g, &c->memory, c->reasons));
    if (forms)
        refusals_apply(c->refusals, c->g, forms, c->reasons);
    TRY(keep_constants_with_readers(c));
    if (!takes_any(c) || !c->refusals)
        return NULL;
    ir_model m = {.newest_opset = c->newest_opset};
    linnet_status *status = ask_compiler(c, &m);
    ir_free(&m);
    return status;
}

linnet_status *claim_nodes(const linnet_graph *g, uint32_t newest_opset, refusal_list *refusals,
                           linnet_claim_sink *answer, void *context, npu_context **used) {
    claim c = {g, newest_opset, refusals};
    linnet_status *status = decide(&c);
    for (size_t i = 0; !status && i < g->node_count; i++)
        answer(context, i, c.reasons[i]);
    *used = !status && takes_any(&c) ? c.context : NULL;
    if (!*used)
        context_release(c.context);
    region_free(&c.memory);
    return status;
}
