/* Makes IntegerMatMul and IntegerConv, and gives them the scales and biases that follow them. */
#include "passes/quantize/fuse.h"

#include <math.h>

/* No sum of this many products of bytes overflows. */
enum { LARGEST_PRODUCT = UINT8_MAX * UINT8_MAX, SAFE_DEPTH = INT32_MAX / LARGEST_PRODUCT };

typedef struct {
    value *of[ROLES];
    const window_params *window; /* null for a matrix product */
    bool transposed;             /* B is */
} product;

static dim channels_of(const tensor *weights, bool conv, bool transposed) {
    return weights->dims[conv ? 0 : weights->rank - 1 - transposed];
}

static dim depth_of(graph *g, const tensor *weights, bool conv, bool transposed) {
    return conv ? dim_product(&g->dims, weights->dims, 1, weights->rank)
                : weights->dims[weights->rank - 2 + transposed];
}

static bool is_safe_depth(dim depth) {
    return !dim_is_symbolic(depth) && depth <= SAFE_DEPTH;
}

static bool is_row(const value *v, dim length) {
    return has_fixed_shape(&v->t) && v->t.rank > 0 && v->t.dims[v->t.rank - 1] == length &&
           tensor_count(&v->t) == (size_t)length;
}

static bool can_fuse(const product *p) {
    value *const *of = p->of;
    const tensor *b = &of[ROLE_B]->t;
    if (!type_in(of[ROLE_A]->t.type, TYPES_BYTE | TYPE_BIT(LINNET_FLOAT32)) ||
        !type_in(b->type, TYPES_BYTE) || b->rank < 2 ||
        (p->window && (!has_fixed_shape(b) || !tensor_count(b))))
        return false;
    dim channels = channels_of(b, p->window, p->transposed);
    return is_single(of[ROLE_A_SCALE]) && is_single(of[ROLE_A_ZERO_POINT]) &&
           is_single(of[ROLE_Y_SCALE]) && is_single(of[ROLE_Y_ZERO_POINT]) &&
           (!of[ROLE_Y_ZERO_POINT] || type_in(of[ROLE_Y_ZERO_POINT]->t.type, TYPES_BYTE)) &&
           (is_single(of[ROLE_B_SCALE]) ||
            (of[ROLE_B_SCALE]->t.known && is_row(of[ROLE_B_SCALE], channels))) &&
           (is_single(of[ROLE_B_ZERO_POINT]) || is_row(of[ROLE_B_ZERO_POINT], channels)) &&
           (!of[ROLE_BIAS] || is_row(of[ROLE_BIAS], channels));
}

/* Not yet finished. Its result is float32, or int32 if there are no scales. */
static linnet_status *add_product(graph *g, node *at, const product *p, node **out) {
    value *const *of = p->of, *bias = of[ROLE_BIAS];
    value *in[INTEGER_SLOTS] = {of[ROLE_A],
                                of[ROLE_B], [INTEGER_INPUT_ZERO_POINT] = of[ROLE_A_ZERO_POINT],
                                [INTEGER_WEIGHT_ZERO_POINT] = of[ROLE_B_ZERO_POINT]};
    TRY(add_float32(g, at, of[ROLE_A_SCALE], &in[INTEGER_INPUT_SCALE]));
    TRY(add_float32(g, at, of[ROLE_B_SCALE], &in[LINEAR_SCALE]));
    if (in[LINEAR_SCALE] && is_single(in[LINEAR_SCALE])) {
        TRY(add_binary(g, at, "Mul", in[INTEGER_INPUT_SCALE], in[LINEAR_SCALE],
                       &in[INTEGER_INPUT_SCALE]));
        in[LINEAR_SCALE] = NULL;
    }
    if (bias && bias->t.type == LINNET_INT32)
        in[INTEGER_BIAS] = bias;
    else
        TRY(add_float32(g, at, bias, &in[LINEAR_BIAS]));
    TRY(add_node(g, at, p->window ? &integer_conv_op : &integer_matmul_op, in, INTEGER_SLOTS, out));
    integer_params *params = (*out)->params;
    if (p->window)
        params->linear.window = *p->window;
    params->linear.transposed = p->transposed;
    params->result.type = of[ROLE_A_SCALE] ? LINNET_FLOAT32 : LINNET_INT32;
    (*out)->summary = at->op_type;
    return NULL;
}

static linnet_status *add_dynamic_quantize(graph *g, node *at, product *p) {
    node *n = graph_new_node(g, 1, 3);
    NEED(n);
    node_set_input(n, 0, p->of[ROLE_A]);
    for (size_t i = 1; i < 3; i++) {
        NEED(p->of[ROLE_A + i] = graph_add_value(g, node_label(at)));
        node_set_output(n, i, p->of[ROLE_A + i]);
    }
    TRY(place_node(g, at, standard_op("DynamicQuantizeLinear"), n));
    p->of[ROLE_A] = n->outputs[0];
    return infer_node(g, n);
}

/* QGemm's attributes. */
static linnet_status *apply_gemm(graph *g, node *n, product *p) {
    const gemm_params *gemm = n->params;
    value *alpha;
    if (gemm->transA)
        TRY(add_transpose(g, n, p->of[ROLE_A], 2, (int[]){1, 0}, &p->of[ROLE_A]));
    TRY(add_scalar(g, gemm->alpha, &alpha));
    return add_binary(g, n, "Mul", p->of[ROLE_A_SCALE], alpha, &p->of[ROLE_A_SCALE]);
}

linnet_status *lower_integer_product(graph *g, node *n) {
    const int8_t *slots = product_slots(n->op);
    bool conv = n->op->check == window_check, gemm = !conv && n->op->params_size;
    product p = {.window = conv ? n->params : NULL,
                 .transposed = gemm && ((const gemm_params *)n->params)->transB};
    for (size_t role = 0; role < ROLES; role++)
        p.of[role] = slots[role] < 0 ? NULL : n->inputs[slots[role]];
    if (!can_fuse(&p) || (gemm && n->outputs[0]->t.rank != 2))
        return NULL;
    if (gemm)
        TRY(apply_gemm(g, n, &p));
    if (is_float32(p.of[ROLE_A]))
        TRY(add_dynamic_quantize(g, n, &p));
    linnet_type type = n->outputs[0]->t.type;
    node *last;
    value *result, *scale;
    TRY(add_product(g, n, &p, &last));
    TRY(finish_node(g, last, &result));
    if (p.of[ROLE_Y_SCALE]) {
        TRY(add_float32(g, n, p.of[ROLE_Y_SCALE], &scale));
        TRY(add_quantize(g, n, result, scale, p.of[ROLE_Y_ZERO_POINT], type, &last));
        TRY(finish_node(g, last, &result));
    } else if (type != result->t.type) {
        TRY(add_cast(g, n, result, type, &result));
    }
    replace_result(g, n, result);
    return NULL;
}

static bool is_integer_product(const node *n) {
    return n && (n->op == &integer_conv_op || n->op == &integer_matmul_op);
}

/* Its scale for one output channel, or NaN if that is not a constant. */
static float sum_scale(const node *n, size_t channel) {
    const value *all = n->inputs[INTEGER_INPUT_SCALE], *each = n->inputs[LINEAR_SCALE];
    if (!is_absent_or_constant(all))
        return NAN;
    return (all ? (float)real_at(&all->t, 0) : 1) * (each ? (float)real_at(&each->t, channel) : 1);
}

/* Whether a dequantised bias has the scale of the sums, and can join them without overflow. */
static bool joins_sums(graph *g, const node *linear, const node *bias) {
    const value *quantized = bias->inputs[0], *scales = bias->inputs[1],
                *zero_points = bias->inputs[2];
    dim depth = depth_of(g, &linear->inputs[LINEAR_WEIGHTS]->t, linear->op == &integer_conv_op,
                         ((const linear_params *)linear->params)->transposed);
    if (quantized->t.type != LINNET_INT32 || linear->inputs[INTEGER_BIAS] ||
        dim_is_symbolic(depth) || ((const quantize_params *)bias->params)->block_size)
        return false;
    for (size_t i = 0; i < tensor_count(&quantized->t); i++) {
        size_t place = i % tensor_count(&scales->t);
        if ((zero_points && int_at(&zero_points->t, place)) ||
            !is_close(real_at(&scales->t, place), sum_scale(linear, i)) ||
            fabs(real_at(&quantized->t, i)) + (double)depth * LARGEST_PRODUCT > INT32_MAX)
            return false;
    }
    return true;
}

static bool dequantizes_constant(const node *n) {
    return n && n->inputs[0]->t.known && n->inputs[1]->t.known &&
           is_absent_or_constant(n->inputs[2]);
}

/* For a product that has no float bias yet. */
static linnet_status *set_bias(graph *g, node *linear, value *bias) {
    node *source = dequantizer_of(bias);
    if (dequantizes_constant(source) && joins_sums(g, linear, source)) {
        node_set_input(linear, INTEGER_BIAS, source->inputs[0]);
        return NULL;
    }
    node_set_input(linear, LINEAR_BIAS, bias);
    return dequantizes_constant(source) ? force_fold(g, source) : NULL;
}

linnet_status *fuse_dequantized_product(graph *g, node *n, bool *fused) {
    bool conv = node_is(n, "Conv");
    product p = {.window = conv ? n->params : NULL};
    const node *a = dequantizer_of(n->inputs[0]),
               *b = weights_dequantizer(n->inputs[1], &p.transposed);
    value *bias = conv ? n->inputs[2] : NULL;
    if (!a || !b || !is_float32(n->outputs[0]))
        return NULL;
    for (size_t i = 0; i < 3; i++) {
        p.of[ROLE_A + i] = a->inputs[i];
        p.of[ROLE_B + i] = b->inputs[i];
    }
    const tensor *weights = &p.of[ROLE_B]->t;
    bool by_channel = !((const quantize_params *)b->params)->block_size &&
                      scaled_axis(b) == (conv ? 0 : weights->rank - 1 - p.transposed);
    if (!can_fuse(&p) || !(by_channel || is_single(p.of[ROLE_B_SCALE])) ||
        !is_safe_depth(depth_of(g, weights, conv, p.transposed)) ||
        (bias && !is_row(bias, weights->dims[0])))
        return NULL;
    node *linear;
    *fused = true;
    TRY(add_product(g, n, &p, &linear));
    if (bias)
        TRY(set_bias(g, linear, bias));
    return replace_with(g, n, linear);
}

/* The integer product that makes `v`, if nothing else reads that. */
static node *open_product(const value *v) {
    return is_integer_product(v->producer) && value_has_one_use(v) ? v->producer : NULL;
}

/* Lets `linear` stand for itself and `n`, in the place of `n`, where its new inputs are ready. */
static linnet_status *extend_over(graph *g, node *linear, const node *n) {
    NEED(linear->summary = region_format(&g->memory, "%.60s+%s", linear->summary,
                                         n->summary ? n->summary : n->op_type));
    graph_unlink(g, linear);
    graph_insert(g, linear, (node *)n);
    return NULL;
}

static linnet_status *give_result(graph *g, node *linear, node *n, quantized_range result) {
    ((integer_params *)linear->params)->result = result;
    linear->outputs[0]->t.type = result.type;
    TRY(extend_over(g, linear, n));
    replace_result(g, n, linear->outputs[0]);
    return NULL;
}

static bool keeps_shape(const value *single, const value *partner) {
    return is_single(single) && single->t.rank <= max_int(partner->t.rank, 0);
}

/* Dynamic quantisation multiplies by the input's scale times constant scales of the weights. The
 * constant goes to a Mul of its own, which is absorbed with the other epilogues. */
static linnet_status *fuse_scale(graph *g, node *n, node *linear, value *scale) {
    value *result = linear->outputs[0], *constant = NULL;
    const node *both = made_by(scale, "Mul");
    for (size_t side = 0; both && !constant && side < 2; side++) {
        if (!both->inputs[side]->t.known || !keeps_shape(both->inputs[1 - side], result))
            continue;
        constant = both->inputs[side];
        scale = both->inputs[1 - side];
    }
    if (linear->inputs[INTEGER_INPUT_SCALE] || linear->inputs[LINEAR_BIAS] ||
        !keeps_shape(scale, result))
        return NULL;
    node_set_input(linear, INTEGER_INPUT_SCALE, scale);
    TRY(extend_over(g, linear, n));
    if (constant)
        TRY(add_binary(g, n, "Mul", result, constant, &result));
    replace_result(g, n, result);
    return NULL;
}

static linnet_status *fuse_bias(graph *g, node *n, node *linear, value *bias) {
    const tensor *y = &linear->outputs[0]->t;
    if (linear->op != &integer_matmul_op || linear->inputs[LINEAR_BIAS] || bias->t.rank > y->rank ||
        !(bias->t.known || dequantizes_constant(dequantizer_of(bias))) ||
        !is_row(bias, y->dims[y->rank - 1]))
        return NULL;
    TRY(set_bias(g, linear, bias));
    return give_result(g, linear, n, (quantized_range){LINNET_FLOAT32});
}

linnet_status *fuse_after_product(graph *g, node *n) {
    for (size_t side = 0; is_float32(n->outputs[0]) && side < n->input_count; side++) {
        node *linear = open_product(n->inputs[side]);
        if (linear && node_is(n, "Cast"))
            return n->inputs[0]->t.type == LINNET_INT32
                       ? give_result(g, linear, n, (quantized_range){LINNET_FLOAT32})
                       : NULL;
        if (linear)
            return (node_is(n, "Mul") ? fuse_scale : fuse_bias)(g, n, linear, n->inputs[1 - side]);
    }
    return NULL;
}

static linnet_status *fuse_addition(graph *g, node *n) {
    const combine_params *p = n->params;
    for (size_t side = 0; side < 2; side++) {
        node *linear = open_product(n->inputs[side]);
        value *other = n->inputs[1 - side];
        if (!linear || linear->inputs[LINEAR_RESIDUAL] ||
            !tensor_same_shape(&other->t, &linear->outputs[0]->t))
            continue;
        ((integer_params *)linear->params)->addition = (combine_params){
            p->kind, {p->operands[side], p->operands[1 - side]}, p->scale, p->result};
        node_set_input(linear, LINEAR_RESIDUAL, other);
        linear->outputs[0]->t.type = p->result.type;
        TRY(extend_over(g, linear, n));
        replace_result(g, n, linear->outputs[0]);
        break;
    }
    return NULL;
}

linnet_status *fuse_byte_residuals(graph *g) {
    FOR_EACH_NODE (n, g)
        if (n->op == &combine_op && ((const combine_params *)n->params)->kind == COMBINE_ADD)
            TRY(fuse_addition(g, n));
    return NULL;
}

static void change_input(graph *g, node *n, size_t slot, value *v) {
    value *old = n->inputs[slot];
    node_set_input(n, slot, v);
    graph_prune(g, old);
}

linnet_status *fuse_rounding(graph *g, node *quantize, value *x, float scale, quantized_range to) {
    node *linear = open_product(x);
    if (!linear || !is_absent_or_constant(linear->inputs[INTEGER_INPUT_SCALE]) ||
        !is_absent_or_constant(linear->inputs[LINEAR_BIAS]))
        return NULL;
    const value *each = linear->inputs[LINEAR_SCALE], *bias = linear->inputs[LINEAR_BIAS];
    value *divided;
    TRY(graph_add_constant(g, each ? &each->t : &(tensor){LINNET_FLOAT32}, NULL, &divided));
    for (size_t i = 0; i < tensor_count(&divided->t); i++)
        set_real(&divided->t, i, sum_scale(linear, i) / scale);
    change_input(g, linear, INTEGER_INPUT_SCALE, each ? NULL : divided);
    change_input(g, linear, LINEAR_SCALE, each ? divided : NULL);
    if (bias) {
        TRY(graph_add_constant(g, &bias->t, NULL, &divided));
        for (size_t i = 0; i < tensor_count(&divided->t); i++)
            set_real(&divided->t, i, real_at(&bias->t, i) / scale);
        change_input(g, linear, LINEAR_BIAS, divided);
    }
    return give_result(g, linear, quantize, to);
}
