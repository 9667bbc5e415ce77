/* Keeps tensors quantised between a DequantizeLinear and the next QuantizeLinear. */
#include "passes/quantize/fuse.h"

#include <math.h>
#include <string.h>

/* ---- Functions of one tensor of bytes become a table ---- */

enum { MOST_TABULATED_NODES = 32, MOST_INPUTS = 3 };

typedef struct {
    region memory;
    value *source;
    size_t nodes;
    uint8_t inputs[256];
} tabulation;

static bool can_tabulate(const node *n) {
    return n &&
           ((n->op->flags & OP_ELEMENTWISE) || is_quantize(n) || is_dequantize(n) ||
            node_is(n, "Clip")) &&
           op_can_run_early(n) && !n->op->scratch_size && n->input_count <= MOST_INPUTS &&
           n->output_count == 1;
}

static bool tabulate_node(tabulation *t, const node *n, tensor *out);

/* What `v` holds for each of the source's 256 values. If memory runs out, no table is made. */
static bool tabulate(tabulation *t, value *v, tensor *out) {
    if (v->t.known) {
        *out = (tensor){v->t.type, 0, true, v->t.data};
        return is_single(v);
    }
    if (!type_in(v->t.type, TYPES_BYTE) || (v->producer && v->producer->op == &lookup_op))
        return tabulate_node(t, v->producer, out);
    bool same = !t->source || t->source == v;
    t->source = v;
    *out = (tensor){v->t.type, 1, true, t->inputs, {COUNT_OF(t->inputs)}};
    return same;
}

static bool tabulate_node(tabulation *t, const node *n, tensor *out) {
    tensor given[MOST_INPUTS], *in[MOST_INPUTS] = {0};
    if (!can_tabulate(n) || ++t->nodes > MOST_TABULATED_NODES)
        return false;
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !tabulate(t, n->inputs[i], in[i] = &given[i]))
            return false;
    *out = (tensor){n->outputs[0]->t.type, .known = true,
                    .data = REGION_NEW(&t->memory, double, COUNT_OF(t->inputs))};
    op_call c = {n, n->params, in, &out};
    linnet_status *status = out->data ? n->op->infer(&c) : status_no_memory();
    if (!status)
        status = op_run(&c);
    linnet_status_free(status);
    return !status;
}

static linnet_status *fuse_table(graph *g, node *n, bool *fused) {
    lookup_params p = {n->outputs[0]->t.type};
    tabulation t = {0};
    tensor results;
    for (size_t i = 0; i < COUNT_OF(t.inputs); i++)
        t.inputs[i] = (uint8_t)i;
    *fused = type_in(p.type, TYPES_BYTE) && tabulate_node(&t, n, &results) && t.source &&
             t.source->t.rank != UNKNOWN_RANK && t.source->t.rank == n->outputs[0]->t.rank;
    if (*fused)
        memcpy(p.table, results.data, sizeof p.table);
    region_free(&t.memory);
    if (!*fused)
        return NULL;
    if (p.type == t.source->t.type && memcmp(p.table, t.inputs, sizeof p.table) == 0) {
        graph_replace(g, n->outputs[0], t.source);
        return NULL;
    }
    node *lookup;
    TRY(add_node(g, n, &lookup_op, &t.source, 1, &lookup));
    *(lookup_params *)lookup->params = p;
    return replace_with(g, n, lookup);
}

/* ---- Arithmetic ---- */

static bool match_combine(const value *v, combine_params *p, value **operands) {
    static const char *const names[] = {"Add", "Sub", "Mul"};
    const node *n = NULL;
    for (size_t i = 0; !n && i < COUNT_OF(names); i++) {
        n = made_by(v, names[i]);
        p->kind = (combine_kind)i;
    }
    for (size_t i = 0; n && i < 2; i++) {
        const node *source = dequantizer_of(n->inputs[i]);
        if (!source || !fixed_quantization(source, &p->operands[i]))
            return false;
        operands[i] = source->inputs[0];
    }
    return n && value_has_one_use(v);
}

static int32_t quantize_limit(float x, float scale, quantized_range r) {
    return (int32_t)fminf(fmaxf(rintf(x / scale) + (float)r.zero_point, (float)r.low),
                          (float)r.high);
}

/* Rounding keeps order, so a clamp before it is a narrower range of quantised values. */
static value *before_clamp(value *v, float scale, quantized_range *r) {
    activation a;
    if (!v->producer || !value_has_one_use(v) || !activation_of(v->producer, &a) ||
        a.kind != ACTIVATION_CLAMP || !(a.alpha <= a.beta))
        return v;
    *r = (quantized_range){r->type, r->zero_point, quantize_limit(a.alpha, scale, *r),
                           quantize_limit(a.beta, scale, *r)};
    return v->producer->inputs[0];
}

/* ---- Concat ---- */

static bool joins_dequantized(const value *v) {
    const node *n = made_by(v, "Concat");
    for (size_t i = 0; n && value_has_one_use(v) && i < n->input_count; i++)
        if (dequantizer_of(n->inputs[i]))
            return true;
    return false;
}

/* Quantises each part before they are joined. */
static linnet_status *hoist_over_concat(graph *g, node *n) {
    node *concat = n->inputs[0]->producer;
    linnet_type type = n->outputs[0]->t.type;
    for (size_t i = 0; i < concat->input_count; i++) {
        node *quantize;
        TRY(add_quantize(g, concat, concat->inputs[i], n->inputs[1], n->inputs[2], type,
                         &quantize));
        TRY(infer_node(g, quantize));
        node_set_input(concat, i, quantize->outputs[0]);
        if (!made_by(quantize->inputs[0], "Concat"))
            TRY(fuse_quantize(g, quantize));
    }
    concat->outputs[0]->t.type = type;
    replace_result(g, n, concat->outputs[0]);
    return NULL;
}

linnet_status *fuse_quantize(graph *g, node *n) {
    bool fused;
    quantization q;
    TRY(fuse_table(g, n, &fused));
    if (fused || !fixed_quantization(n, &q))
        return NULL;
    if (joins_dequantized(n->inputs[0]))
        return hoist_over_concat(g, n);
    combine_params p = {.scale = q.scale,
                        .result = quantized_range_of(n->outputs[0]->t.type, q.zero_point)};
    value *x = before_clamp(n->inputs[0], q.scale, &p.result), *operands[2];
    if (!match_combine(x, &p, operands))
        return fuse_rounding(g, n, x, q.scale, p.result);
    node *combine;
    TRY(add_node(g, n, &combine_op, operands, 2, &combine));
    *(combine_params *)combine->params = p;
    combine->summary = x->producer->op_type;
    return replace_with(g, n, combine);
}

/* ---- Nodes that pick among elements ---- */

static bool takes_quantized(const use *u) {
    const node *n = u->reader;
    bool transposed;
    return is_quantize(n) || (node_is(n, "MatMul") && u == n->input_uses &&
                              weights_dequantizer(n->inputs[1], &transposed));
}

static bool is_only_quantized(const node *n) {
    for (size_t i = 0; i < n->output_count; i++)
        for (const use *u = n->outputs[i] ? n->outputs[i]->uses : NULL; u; u = u->next)
            if (!takes_quantized(u))
                return false;
    return true;
}

static bool is_better_quantized(const node *n, const node *dequantize) {
    static const char *const copies[] = {"Transpose", "Slice",        "Split",       "Expand",
                                         "Tile",      "DepthToSpace", "SpaceToDepth"};
    quantization q;
    if (node_is(n, "MaxPool"))
        return fixed_quantization(dequantize, &q) && !n->outputs[1];
    if (node_is(n, "Gather") ||
        ((n->op->flags & OP_VIEW) && n->outputs[0]->t.type == n->inputs[0]->t.type))
        return true;
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        if (node_is(n, copies[i]))
            return is_only_quantized(n);
    return false;
}

linnet_status *sink_dequantize(graph *g, node *n) {
    node *source = n->input_count ? dequantizer_of(n->inputs[0]) : NULL, *moved;
    if (!source || !is_single(source->inputs[1]) || !is_single(source->inputs[2]) ||
        type_in(source->inputs[0]->t.type, TYPES_PACKED) || !is_better_quantized(n, source))
        return NULL;
    for (size_t i = 0; i < n->output_count; i++) {
        value *old = n->outputs[i], *quantized, *result;
        if (!old)
            continue;
        tensor like = old->t;
        like.type = source->inputs[0]->t.type;
        TRY(detach_output(g, n, i, &like, &quantized));
        if (!old->uses)
            continue;
        TRY(add_node(g, n, source->op, (value *[]){quantized, source->inputs[1], source->inputs[2]},
                     3, &moved));
        *(quantize_params *)moved->params = *(const quantize_params *)source->params;
        TRY(finish_node(g, moved, &result));
        reattach_output(g, n, old, result);
    }
    node_set_input(n, 0, source->inputs[0]);
    graph_prune(g, source->outputs[0]);
    bool folded;
    return fold_node(g, n, &folded);
}
