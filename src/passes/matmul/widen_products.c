/* A product of 16-bit floats is summed in float32 and rounded once, so casting around it changes
 * nothing, and lets the float32 kernels take it. Constant weights are cast at load. */
#include "ops/attention/attention.h"
#include "passes/build.h"

linnet_status *add_cast(graph *g, node *at, value *x, linnet_type type, value **result) {
    return add_with_settings(g, at, "Cast", &x, 1, (setting[]){{"to", type}, {0}}, result);
}

static bool is_narrow(const value *v) {
    return v && type_in(v->t.type, TYPES_HALF);
}

static linnet_status *widen_output(graph *g, node *n, size_t slot) {
    value *old = n->outputs[slot], *sums, *rounded;
    tensor like = old->t;
    like.type = LINNET_FLOAT32;
    TRY(detach_output(g, n, slot, &like, &sums));
    if (!old->uses)
        return NULL;
    TRY(add_cast(g, n, sums, old->t.type, &rounded));
    reattach_output(g, n, old, rounded);
    return NULL;
}

/* The limits that a Clip was not given are those of the model's type. */
static void pin_limits(node *n) {
    unary_params *p = n->params;
    double limits[2];
    clip_limits(n, NULL, NULL, limits);
    p->alpha = (float)limits[0];
    p->beta = (float)limits[1];
}

/* The readers of a constant, such as every layer of a table of rotations, share one wide copy. */
static linnet_status *widen_input(graph *g, node *n, value *narrow, value **wide) {
    *wide = narrow->widened;
    if (*wide && (*wide)->t.known && (*wide)->uses && is_float32(*wide))
        return NULL;
    TRY(add_cast(g, n, narrow, LINNET_FLOAT32, wide));
    if (!(*wide)->t.known)
        return NULL;
    (*wide)->widened_from = narrow->t.type;
    narrow->widened = *wide;
    return NULL;
}

linnet_status *widen_node(graph *g, node *n) {
    if (node_is(n, "Clip") && is_narrow(n->inputs[0]))
        pin_limits(n);
    for (size_t i = 0; i < n->input_count; i++) {
        value *narrow = n->inputs[i], *wide;
        if (!is_narrow(narrow))
            continue;
        TRY(widen_input(g, n, narrow, &wide));
        node_set_input(n, i, wide);
        graph_prune(g, narrow);
    }
    for (size_t i = 0; i < n->output_count; i++)
        if (is_narrow(n->outputs[i]))
            TRY(widen_output(g, n, i));
    return NULL;
}

/* com.microsoft's operators whose tuned kernels take the nodes as they are. */
static bool is_contrib_layer(const node *n) {
#define LAYER(name) IF_BUILT(name, #name)
    static const char *const names[] = {LAYER(CausalConvWithState),
                                        LAYER(GatedAdd),
                                        LAYER(GatedDeltaNet),
                                        LAYER(GatedRMSNorm),
                                        LAYER(LinearAttention),
                                        LAYER(MoE),
                                        LAYER(MRotaryEmbedding),
                                        LAYER(QMoE),
                                        LAYER(RotaryEmbedding),
                                        LAYER(ScaledSiLU),
                                        LAYER(VarlenCausalConvWithState)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && node_is_contrib(n, names[i]))
            return true;
    return false;
}

static bool is_product(const node *n) {
    static const char *const names[] = {"MatMul",
                                        "Gemm",
                                        "Conv",
                                        "ConvTranspose",
                                        "LSTM",
                                        "GRU",
                                        "RNN",
                                        "GroupedMatMul",
                                        "LinearAttention",
                                        "CausalConvWithState",
                                        "RotaryEmbedding"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (node_is(n, names[i]))
            return true;
    return n->op->infer == infer_attention || is_contrib_layer(n);
}

linnet_status *widen_products(graph *g) {
    FOR_EACH_NODE (n, g)
        if (is_product(n))
            TRY(widen_node(g, n));
    return NULL;
}
