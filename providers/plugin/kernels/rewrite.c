/* Gives a plugin's kernels the fused forms and the layout that ONNX Runtime would give them. No
 * rewrite is kept unless the plugin has a kernel for each node that it makes. */
#include "passes/rewrite.h"
#include "kit/graph_view.h"
#include "plugin/kernels/program.h"

#include <math.h>
#include <string.h>

/* The oldest Transpose that plugins still register. */
enum { TRANSPOSE_OPSET = 13 };

/* ONNX Runtime had these under other names first. */
static const struct {
    const char *standard, *domain, *op_type;
} SYNONYMS[] = {{"Swish", CONTRIB_DOMAIN, "QuickGelu"},
                {"RMSNormalization", "", "SimplifiedLayerNormalization"}};

linnet_status *find_kernel(const plugin_instance *instance, region *memory, const node *n,
                           linnet_node *shown, const registered_kernel **kernel) {
    const linnet_node *view;
    TRY(node_view(n, memory, &view));
    *shown = *view;
    shown->input_count = without_omitted(view->inputs, view->input_count);
    shown->output_count = without_omitted(view->outputs, view->output_count);
    *kernel = registry_find(instance->registry, shown);
    for (size_t i = 0; !*kernel && i < COUNT_OF(SYNONYMS); i++) {
        if (!node_is(n, SYNONYMS[i].standard))
            continue;
        shown->domain = SYNONYMS[i].domain;
        shown->op_type = SYNONYMS[i].op_type;
        *kernel = registry_find(instance->registry, shown);
    }
    return NULL;
}

/* A lack of memory counts as no kernel, which only loses a rewrite. */
static bool has_kernel(const plugin_instance *instance, const node *n) {
    region memory = {0};
    linnet_node shown;
    const registered_kernel *kernel = NULL;
    linnet_status_free(find_kernel(instance, &memory, n, &shown, &kernel));
    region_free(&memory);
    return kernel;
}

static bool is_webgpu(const plugin_instance *instance) {
    return strcmp(instance->device->name, "WebGpuExecutionProvider") == 0;
}

static linnet_status *add_attribute(graph *g, node *n, attribute a) {
    attribute *all = REGION_NEW(&g->memory, attribute, n->attribute_count + 1);
    NEED(all && attribute_copy(&g->memory, &all[n->attribute_count], &a));
    for (size_t i = 0; i < n->attribute_count; i++)
        all[i] = n->attributes[i];
    n->attributes = all;
    n->attribute_count++;
    return NULL;
}

static linnet_status *add_real(graph *g, node *n, const char *name, float x) {
    return add_attribute(g, n, (attribute){name, ATTRIBUTE_FLOAT, LINNET_FLOAT32, 1, &x});
}

static linnet_status *add_text(graph *g, node *n, const char *name, const char *text) {
    return add_attribute(
        g, n, (attribute){name, ATTRIBUTE_STRING, LINNET_UINT8, strlen(text) + 1, (char *)text});
}

/* ---- Shared rewrites. They set only params, and a kernel reads attributes. ---- */

static linnet_status *add_unit_scale(graph *g, node *n, int axis) {
    const tensor *x = &n->inputs[0]->t;
    tensor row = {LINNET_FLOAT32};
    value *ones;
    TRY(op_append_dims(&row, x, axis, x->rank));
    if (!has_fixed_shape(&row))
        return UNSUPPORTED("a normalisation with free sizes has no scale");
    TRY(graph_add_constant(g, &row, NULL, &ones));
    for (size_t i = 0; i < tensor_count(&row); i++)
        set_real(&ones->t, i, 1);
    node_set_input(n, 1, ones);
    return NULL;
}

static linnet_status *write_attributes(graph *g, node *n) {
    if (node_is(n, "Swish"))
        return add_real(g, n, "alpha", ((const unary_params *)n->params)->alpha);
    if (node_is(n, "Gelu") && ((const unary_params *)n->params)->approximate)
        return add_text(g, n, "approximate", "tanh");
    if (!node_is(n, "LayerNormalization") && !node_is(n, "RMSNormalization"))
        return NULL;
    norm_params p = *(const norm_params *)n->params;
    n->opset = n->opset < 17 ? 17 : n->opset; /* where ONNX has it, and not only ONNX Runtime */
    TRY(add_attribute(g, n, (attribute){"axis", ATTRIBUTE_INT, LINNET_INT64, 1, &p.axis}));
    TRY(add_real(g, n, "epsilon", p.epsilon));
    return n->inputs[1] ? NULL : add_unit_scale(g, n, (int)p.axis);
}

typedef linnet_status *graph_pass(graph *g);

static linnet_status *apply_checked(const plugin_instance *instance, graph *g, graph_pass *pass) {
    TRY(infer_graph(g));
    FOR_EACH_NODE (n, g)
        n->mark = 1;
    TRY(pass(g));
    FOR_EACH_NODE (n, g) {
        if (n->mark)
            continue;
        TRY(write_attributes(g, n));
        if (!has_kernel(instance, n))
            return UNSUPPORTED("it has no %s", n->op_type);
    }
    return NULL;
}

static void try_pass(const plugin_instance *instance, graph **g, graph_pass *pass) {
    graph *copy = NULL;
    if (status_ignore(graph_clone(*g, &copy)) &&
        status_ignore(apply_checked(instance, copy, pass))) {
        graph_destroy(*g);
        *g = copy;
    } else {
        graph_destroy(copy);
    }
}

/* ---- BatchNormalization after a Conv ---- */

enum { SCALE = 1, OFFSET, MEAN, VARIANCE };

static bool can_fold_norm(const node *norm, const node *conv) {
    const norm_params *p = norm->params;
    if (!conv || !value_has_one_use(norm->inputs[0]) || p->training_mode || !p->spatial ||
        !is_finite_constant(conv->inputs[1]) || !tensor_count(&conv->inputs[1]->t) ||
        (conv->inputs[2] && !is_finite_constant(conv->inputs[2])))
        return false;
    for (size_t i = SCALE; i <= VARIANCE; i++)
        if (!is_finite_constant(norm->inputs[i]))
            return false;
    for (size_t i = 0; i < tensor_count(&norm->inputs[VARIANCE]->t); i++)
        if (real_at(&norm->inputs[VARIANCE]->t, i) + p->epsilon <= 0)
            return false;
    return true;
}

static linnet_status *fold_norm(graph *g, node *norm, node *conv) {
    value *const *in = norm->inputs, *old_weights = conv->inputs[1], *old_bias = conv->inputs[2],
                 *weights, *bias;
    TRY(graph_add_constant(g, &old_weights->t, old_weights->t.data, &weights));
    TRY(graph_add_constant(g, &in[OFFSET]->t, NULL, &bias));
    size_t depth = tensor_span(&weights->t, 1, weights->t.rank);
    for (size_t c = 0; c < tensor_count(&bias->t); c++) {
        double factor =
            real_at(&in[SCALE]->t, c) /
            sqrt(real_at(&in[VARIANCE]->t, c) + ((const norm_params *)norm->params)->epsilon);
        double shift = (old_bias ? real_at(&old_bias->t, c) : 0) - real_at(&in[MEAN]->t, c);
        set_real(&bias->t, c, shift * factor + real_at(&in[OFFSET]->t, c));
        for (float *w = (float *)weights->t.data + c * depth, *end = w + depth; w < end; w++)
            *w *= (float)factor;
    }
    node_set_input(conv, 1, weights);
    node_set_input(conv, 2, bias);
    graph_prune(g, old_weights);
    graph_prune(g, old_bias);
    graph_replace(g, norm->outputs[0], in[0]);
    return NULL;
}

static linnet_status *fold_batch_norms(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "BatchNormalization") && can_fold_norm(n, made_by(n->inputs[0], "Conv")))
            TRY(fold_norm(g, n, n->inputs[0]->producer));
    return NULL;
}

/* ---- Layout ---- */

static bool can_transpose(const plugin_instance *instance, value *v) {
    return v && has_kernel(instance, &(node){"", "Transpose", "", .opset = TRANSPOSE_OPSET,
                                             .inputs = &v, &v, 1, 1});
}

/* WebGPU's NHWC Conv, as of 0.5.0, gives wrong results where it reads several triples of channels.
 */
static bool is_wrong_in_nhwc(const plugin_instance *instance, const node *n) {
    if (!is_webgpu(instance) || !node_is(n, "Conv"))
        return false;
    const tensor *w = &n->inputs[1]->t;
    return w->rank < 2 || dim_is_symbolic(w->dims[1]) ||
           (w->dims[1] > 3 && w->dims[1] % 3 == 0 && w->dims[1] % 4 != 0);
}

static linnet_status *should_move(const plugin_instance *instance, region *memory, const node *n,
                                  bool *out) {
    const linnet_node *view;
    node moved = *n;
    moved.domain = NHWC_DOMAIN;
    TRY(node_view(n, memory, &view));
    TRY(to_engine(instance_wants_channels_last(instance, view, out)));
    *out = *out && can_move_channels(view) && has_kernel(instance, &moved) &&
           !is_wrong_in_nhwc(instance, n);
    return NULL;
}

static linnet_status *move_layout(const plugin_instance *instance, region *memory, graph *g) {
    graph_part all;
    TRY(graph_as_part(g, memory, &all));
    size_t *groups = REGION_NEW(memory, size_t, all.node_count);
    bool *moved = REGION_NEW(memory, bool, all.node_count);
    NEED(groups && moved);
    for (size_t i = 0; i < all.node_count; i++) {
        const node *n = all.nodes[i];
        if (*n->domain || !n->input_count || !can_transpose(instance, n->inputs[0]) ||
            !can_transpose(instance, n->outputs[0]) || !has_kernel(instance, n))
            groups[i] = NO_GROUP;
        else
            TRY(should_move(instance, memory, n, &moved[i]));
    }
    TRY(move_groups_last(g, groups, moved));
    FOR_EACH_NODE (n, g)
        n->opset = n->op ? n->opset : TRANSPOSE_OPSET;
    return NULL;
}

/* ---- Fused kernels ---- */

/* How many parameters the activation has, or -1 if a Conv cannot take it. */
static int activation_parameters(const node *n, activation *a) {
    if (node_is(n, "Relu") || node_is(n, "Sigmoid") || node_is(n, "Tanh"))
        return 0;
    int count = node_is(n, "LeakyRelu")                           ? 1
                : node_is(n, "Clip") || node_is(n, "HardSigmoid") ? 2
                                                                  : -1;
    return count > 0 && activation_of(n, a) && isfinite(a->alpha) && isfinite(a->beta) ? count : -1;
}

static linnet_status *fuse_conv_activation(graph *g, node *n) {
    activation a = {0};
    int count = activation_parameters(n, &a);
    node *conv = count < 0 ? NULL : n->inputs[0]->producer;
    if (!conv || !node_is_in(conv, NHWC_DOMAIN, "Conv") || conv->summary ||
        conv->outputs[0]->t.rank != 4 || !value_has_one_use(conv->outputs[0]))
        return NULL;
    conv->summary = n->op_type;
    TRY(add_text(g, conv, "activation", n->op_type));
    if (count)
        TRY(add_attribute(g, conv,
                          (attribute){"activation_params", ATTRIBUTE_FLOATS, LINNET_FLOAT32,
                                      (size_t)count, (float[]){a.alpha, a.beta}}));
    graph_replace(g, n->outputs[0], conv->outputs[0]);
    return NULL;
}

/* Makes the node, with no attributes yet, one of com.microsoft's, if there is a kernel for that. */
static linnet_status *become(const plugin_instance *instance, graph *g, node *n,
                             const char *op_type, value **inputs, size_t count) {
    node fused = {"", op_type, CONTRIB_DOMAIN, .opset = 1, .inputs = inputs, n->outputs, count, 1};
    if (!has_kernel(instance, &fused))
        return NULL;
    value *sum = n->inputs[0];
    NEED(node_widen(g, n, count, 1));
    for (size_t i = 0; i < count; i++)
        node_set_input(n, i, inputs[i]);
    graph_prune(g, sum);
    n->op_type = op_type;
    n->domain = CONTRIB_DOMAIN;
    n->opset = 1;
    n->attribute_count = 0;
    n->op = NULL;
    return NULL;
}

static bool is_row_of(const value *v, const value *x) {
    return v->t.known && v->t.rank == 1 && x->t.rank > 0 &&
           v->t.dims[0] == x->t.dims[x->t.rank - 1];
}

/* For v = x + bias, which nothing else reads, gives x. */
static value *without_bias(const value *v, value **bias) {
    const node *sum = value_has_one_use(v) ? made_by(v, "Add") : NULL;
    for (size_t i = 0; sum && i < 2; i++) {
        if (sum->inputs[i]->t.known || !is_row_of(sum->inputs[1 - i], sum->inputs[i]))
            continue;
        *bias = sum->inputs[1 - i];
        return sum->inputs[i];
    }
    return NULL;
}

static linnet_status *fuse_bias_gelu(const plugin_instance *instance, graph *g, node *n) {
    value *in[2];
    if (!(in[0] = without_bias(n->inputs[0], &in[1])))
        return NULL;
    bool is_rough = ((const unary_params *)n->params)->approximate;
    return become(instance, g, n, is_rough ? "FastGelu" : "BiasGelu", in, 2);
}

static linnet_status *fuse_skip_norm(const plugin_instance *instance, graph *g, node *n) {
    enum { INPUT, SKIP, GAMMA, BETA, BIAS, SLOTS };
    const value *x = n->inputs[0];
    const node *sum = value_has_one_use(x) ? made_by(x, "Add") : NULL;
    norm_params p = *(const norm_params *)n->params;
    if (!sum || x->t.rank != 3 || (p.axis != -1 && p.axis != 2) || n->outputs[1] || n->outputs[2] ||
        !n->inputs[1] || !is_row_of(n->inputs[1], x) ||
        (n->inputs[2] && !is_row_of(n->inputs[2], x)) ||
        !tensor_same_shape(&sum->inputs[0]->t, &sum->inputs[1]->t))
        return NULL;
    value *in[SLOTS] = {sum->inputs[0], sum->inputs[1], n->inputs[1], n->inputs[2]};
    for (size_t i = INPUT; !in[BIAS] && i <= SKIP; i++) {
        value *unbiased = without_bias(in[i], &in[BIAS]);
        in[i] = unbiased ? unbiased : in[i];
    }
    TRY(become(instance, g, n, "SkipLayerNormalization", in, SLOTS));
    return n->op ? NULL : add_real(g, n, "epsilon", p.epsilon);
}

static linnet_status *fuse_kernels(const plugin_instance *instance, graph *g) {
    /* No schema has these attributes, so another plugin would silently drop the activation. */
    bool conv_has_activation = is_webgpu(instance);
    FOR_EACH_NODE (n, g) {
        if (node_is(n, "Gelu"))
            TRY(fuse_bias_gelu(instance, g, n));
        else if (node_is(n, "LayerNormalization"))
            TRY(fuse_skip_norm(instance, g, n));
        else if (conv_has_activation)
            TRY(fuse_conv_activation(g, n));
    }
    return NULL;
}

linnet_status *rewrite_for_kernels(const plugin_instance *instance, graph **g) {
    TRY(fold_batch_norms(*g));
    try_pass(instance, g, fuse_normalizations);
    try_pass(instance, g, fuse_gated_activations);
    OrtEpDataLayout layout;
    TRY(to_engine(instance_preferred_layout(instance, &layout)));
    region memory = {0};
    linnet_status *status =
        layout == OrtEpDataLayout_NHWC ? move_layout(instance, &memory, *g) : NULL;
    region_free(&memory);
    TRY(status);
    return fuse_kernels(instance, *g);
}
