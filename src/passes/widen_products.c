/* A product of 16-bit floats is summed in float32 and rounded once, so casting around it changes
 * nothing, and lets the float32 kernels take it. Constant weights are cast at load. */
#include "passes/rewrite.h"

static linnet_status *add_cast(graph *g, node *at, value *x, linnet_type type, value **result) {
    node *n = graph_new_node(g, 1, 1);
    int64_t to = type;
    NEED(n && (n->attributes = REGION_NEW(&g->memory, attribute, 1)));
    NEED(attribute_copy(&g->memory, n->attributes,
                        &(attribute){"to", ATTRIBUTE_INT, LINNET_INT64, 1, &to}));
    n->attribute_count = 1;
    node_set_input(n, 0, x);
    TRY(place_node(g, at, standard_op("Cast"), n));
    return finish_node(g, n, result);
}

static linnet_status *widen(graph *g, node *n) {
    for (size_t i = 0; i < n->input_count; i++) {
        value *narrow = n->inputs[i], *wide;
        if (!narrow)
            continue;
        TRY(add_cast(g, n, narrow, LINNET_FLOAT32, &wide));
        node_set_input(n, i, wide);
        graph_prune(g, narrow);
    }
    value *old = n->outputs[0], *sums, *rounded;
    tensor like = old->t;
    like.type = LINNET_FLOAT32;
    TRY(detach_output(g, n, 0, &like, &sums));
    TRY(add_cast(g, n, sums, old->t.type, &rounded));
    reattach_output(g, n, old, rounded);
    return NULL;
}

linnet_status *widen_products(graph *g) {
    FOR_EACH_NODE (n, g) {
        bool is_product = node_is(n, "MatMul") || node_is(n, "Gemm") || node_is(n, "Conv") ||
                          node_is(n, "ConvTranspose");
        if (is_product &&
            type_in(n->outputs[0]->t.type, TYPE_BIT(LINNET_FLOAT16) | TYPE_BIT(LINNET_BFLOAT16)))
            TRY(widen(g, n));
    }
    return NULL;
}
