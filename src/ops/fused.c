#include "ops/fused.h"

#include "ops/params.h"

#include <math.h>

static bool clip_activation(const node *n, activation *a) {
    const tensor *bounds[2];
    for (size_t i = 0; i < 2; i++) {
        bounds[i] = n->inputs[i + 1] ? &n->inputs[i + 1]->t : NULL;
        if (bounds[i] && (!bounds[i]->known || tensor_count(bounds[i]) != 1))
            return false;
    }
    double limits[2];
    clip_limits(n, bounds[0], bounds[1], limits);
    *a = (activation){ACTIVATION_CLAMP, (float)limits[0], (float)limits[1]};
    return true;
}

bool activation_of(const node *n, activation *a) {
    static const struct {
        const char *op_type;
        activation_kind kind;
    } kinds[] = {
        {"Relu", ACTIVATION_CLAMP},
        {"LeakyRelu", ACTIVATION_LEAKY_RELU},
        {"HardSigmoid", ACTIVATION_HARD_SIGMOID},
        {"HardSwish", ACTIVATION_HARD_SWISH},
        {"Sigmoid", ACTIVATION_SIGMOID},
        {"Swish", ACTIVATION_SWISH},
        {"Tanh", ACTIVATION_TANH},
        {"Gelu", ACTIVATION_GELU},
        {"Erf", ACTIVATION_ERF},
        {"Exp", ACTIVATION_EXP},
        {"Sqrt", ACTIVATION_SQRT},
        {"Reciprocal", ACTIVATION_RECIPROCAL},
        {"Abs", ACTIVATION_ABS},
        {"Neg", ACTIVATION_NEGATE},
    };
    if (n->outputs[0]->t.type != LINNET_FLOAT32)
        return false;
    if (node_is(n, "Clip"))
        return clip_activation(n, a);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!node_is(n, kinds[i].op_type))
            continue;
        *a = (activation){kinds[i].kind, 0, INFINITY};
        const unary_params *p = n->params;
        if (n->op->params_size)
            *a = (activation){p->approximate ? ACTIVATION_GELU_TANH : a->kind, p->alpha, p->beta};
        return true;
    }
    return false;
}

/* A rewrite proved this for all inputs that are not empty. Kernels must not depend on a proof. */
static linnet_status *check_epilogue(const op_call *c) {
    const tensor *residual = c->in[LINEAR_RESIDUAL], *y = c->out[0];
    if (c->dims || !residual || tensor_same_shape(residual, y))
        return NULL;
    return INVALID("shapes %s and %s cannot be added", shape_text(y).text,
                   shape_text(residual).text);
}

static linnet_status *infer_fused_conv(op_call *c) {
    TRY(infer_conv(c));
    return check_epilogue(c);
}

static linnet_status *infer_block(op_call *c) {
    const tensor *first = c->in[BLOCK_WEIGHTS];
    window w;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &w));
    if (dims_conflict(w.channels, first->dims[1]))
        return INVALID("its input's channels do not fit weights of shape %s",
                       shape_text(first).text);
    window_result(c, &w, first->dims[0], c->out[0]);
    return NULL;
}

static linnet_status *infer_fused_matmul(op_call *c) {
    tensor *y = c->out[0];
    TRY(matmul_shape(c->dims, c->in[LINEAR_INPUT], c->in[LINEAR_WEIGHTS],
                     ((const linear_params *)c->params)->transposed, y));
    return check_epilogue(c);
}

linnet_status *spread_window(const op_call *c, window *w) {
    return window_of_transposed(c, &((const spread_params *)c->params)->weights, w);
}

static linnet_status *infer_spread(op_call *c) {
    window w;
    TRY(spread_window(c, &w));
    window_result_transposed(c, w, ((const spread_params *)c->params)->weights.dims[1], c->out[0]);
    return NULL;
}

static linnet_status *infer_group_moments(op_call *c) {
    const tensor *x = c->in[0];
    int channels;
    TRY(op_axis(c, 1, x->rank, &channels));
    if (dims_conflict(x->dims[channels], c->in[1]->dims[0]))
        return INVALID("shape %s has other channels than its scale", shape_text(x).text);
    for (size_t i = 0; i < 2; i++) {
        tensor_copy_shape(c->out[i], x);
        for (int axis = 1; axis < x->rank; axis++)
            c->out[i]->dims[axis] = axis == channels ? x->dims[axis] : 1;
    }
    return NULL;
}

tensor attention_view(const fused_attention_params *p, int slot, const tensor *t) {
    tensor view = {t->type, ATTENTION_AXES, .data = t->data};
    for (int axis = 0; axis < ATTENTION_AXES; axis++)
        view.dims[axis] = p->axes[slot][axis] < 0 ? 1 : t->dims[p->axes[slot][axis]];
    return view;
}

static bool fits_operator_rules(const tensor *scores, const tensor *k, const tensor *v) {
    dim heads = k->dims[AXIS_HEAD];
    return !dims_conflict(scores->dims[AXIS_BATCH], k->dims[AXIS_BATCH]) &&
           !dims_conflict(k->dims[AXIS_BATCH], v->dims[AXIS_BATCH]) &&
           !dims_conflict(heads, v->dims[AXIS_HEAD]) &&
           (!dims_conflict(scores->dims[AXIS_HEAD], heads) ||
            (heads && scores->dims[AXIS_HEAD] % heads == 0));
}

static bool broadcast_scores(dim_pool *dims, tensor *scores, const tensor *k, const tensor *v,
                             const tensor *mask) {
    return broadcast_shape(dims, scores, &(tensor){.dims = {k->dims[0], k->dims[1], 1, 1}},
                           ATTENTION_AXES) &&
           broadcast_shape(dims, scores, &(tensor){.dims = {v->dims[0], v->dims[1], 1, 1}},
                           ATTENTION_AXES) &&
           (!mask || broadcast_shape(dims, scores, mask, mask->rank));
}

static linnet_status *infer_fused_attention(op_call *c) {
    const fused_attention_params *p = c->params;
    const tensor *mask = c->in[ATTENTION_MASK];
    for (int slot = 0; slot < ATTENTION_MASK; slot++)
        TRY(op_expect_rank(c->in[slot], p->rank, p->rank));
    if (mask)
        TRY(op_expect_rank(mask, 0, p->rank));
    tensor q = attention_view(p, ATTENTION_QUERY, c->in[0]),
           k = attention_view(p, ATTENTION_KEY, c->in[1]);
    tensor v = attention_view(p, ATTENTION_VALUE, c->in[2]), scores = q;
    scores.dims[AXIS_WIDTH] = k.dims[AXIS_POSITION];
    if (p->operator_rules)
        TRY(expect_attention_mask(mask, &scores));
    bool fits = p->operator_rules ? fits_operator_rules(&scores, &k, &v)
                                  : broadcast_scores(c->dims, &scores, &k, &v, mask);
    if (!fits || dims_conflict(q.dims[AXIS_WIDTH], k.dims[AXIS_WIDTH]) ||
        dims_conflict(scores.dims[AXIS_WIDTH], v.dims[AXIS_POSITION]))
        return INVALID("queries %s, keys %s, values %s and mask %s do not fit together",
                       shape_text(&q).text, shape_text(&k).text, shape_text(&v).text,
                       mask ? shape_text(mask).text : "[]");
    scores.dims[AXIS_WIDTH] = v.dims[AXIS_WIDTH];
    c->out[0]->rank = p->rank;
    for (int axis = ATTENTION_AXES - p->rank; axis < ATTENTION_AXES; axis++)
        c->out[0]->dims[p->axes[ATTENTION_RESULT][axis]] = scores.dims[axis];
    return NULL;
}

static linnet_status *infer_sizes(op_call *c) {
    tensor_copy_shape(c->out[0], &((const sizes_params *)c->params)->shape);
    return NULL;
}

static int64_t symbol_size(void *context, dim symbol) {
    const op_call *c = context;
    const sizes_params *p = c->params;
    size_t input = 0;
    while (p->symbols[input] != symbol)
        input++;
    return c->in[input]->dims[p->axes[input]];
}

static linnet_status *run_sizes(const op_call *c) {
    const sizes_params *p = c->params;
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count; i++)
        set_int(c->out[0], i, dim_evaluate(p->pool, p->contents[i], symbol_size, (void *)c));
    return NULL;
}

#define FLOAT32 TYPE_BIT(LINNET_FLOAT32)

const op fused_conv_op = {"FusedConv",
                          1,
                          "TT?TTT>T",
                          FLOAT32,
                          infer_fused_conv,
                          .flags = OP_ANY_RANK | OP_LINEAR,
                          .params_size = sizeof(linear_params)};
const op depthwise_block_op = {"DepthwiseBlock", 1,           "TT?TTTTTT>T",
                               FLOAT32,          infer_block, .params_size = sizeof(block_params)};
const op fused_matmul_op = {"FusedMatMul",
                            1,
                            "TT?TTT>T",
                            FLOAT32,
                            infer_fused_matmul,
                            .flags = OP_LINEAR,
                            .params_size = sizeof(linear_params)};
const op fused_max_pool_op = {"FusedMaxPool",
                              1,
                              "T>T",
                              FLOAT32,
                              infer_pool,
                              .flags = OP_ANY_RANK,
                              .params_size = sizeof(window_params)};
const op fused_average_pool_op = {"FusedAveragePool",
                                  1,
                                  "T>T",
                                  FLOAT32,
                                  infer_pool,
                                  .flags = OP_ANY_RANK,
                                  .params_size = sizeof(window_params)};
const op fused_spread_op = {
    "FusedSpread", 1, "T?T>T", FLOAT32, infer_spread, .params_size = sizeof(spread_params)};
const op group_moments_op = {"GroupMoments",
                             1,
                             "TT>TT",
                             FLOAT32,
                             infer_group_moments,
                             .flags = OP_ANY_LAYOUT,
                             .params_size = sizeof(norm_params)};
const op fused_attention_op = {"FusedAttention",
                               1,
                               "TTT?*>T",
                               FLOAT32,
                               infer_fused_attention,
                               .params_size = sizeof(fused_attention_params)};
const op sizes_op = {"Sizes",     1,         "*+>i",        TYPES_TENSOR,
                     infer_sizes, run_sizes, OP_SHAPE_ONLY, .params_size = sizeof(sizes_params)};
