#include "ops/quantize/qlinear.h"

#include <limits.h>

typedef struct {
    const char *standard;
    size_t plain, quantized; /* inputs, in that order. Concat has any number, after its result's. */
} wrapper;

static linnet_status *run_wrapper(const op_call *c);

const op *wrapped_op(const node *n) {
    if (n->op->run != run_wrapper)
        return NULL;
    int64_t opset = ((const wrapper_params *)n->params)->opset;
    return op_find("", ((const wrapper *)n->op->detail)->standard,
                   opset > 0 && opset < INT_MAX ? (int)opset : INT_MAX);
}

size_t wrapped_input_count(const node *n) {
    const wrapper *w = n->op->detail;
    return w->quantized ? w->plain + w->quantized : (n->input_count - 2) / 3;
}

size_t wrapped_input_slot(const node *n, size_t input) {
    const wrapper *w = n->op->detail;
    if (!w->quantized)
        return 2 + 3 * input;
    return input < w->plain ? input : w->plain + 3 * (input - w->plain);
}

size_t wrapped_scale_slot(const node *n) {
    const wrapper *w = n->op->detail;
    return w->quantized ? w->plain + 3 * w->quantized : 0;
}

/* Zero points are optional in mid-list, which a signature cannot say. */
static linnet_status *check_wrapper(const node *n) {
    for (size_t slot = 0; slot <= wrapped_scale_slot(n); slot++)
        if (!n->inputs[slot] && slot % 3 != 2)
            return BAD_MODEL("input %zu is missing", slot);
    return ((const wrapper_params *)n->params)->channels_last
               ? UNSUPPORTED(
                     "channels_last needs a declared rank, and in a small build ort_layouts")
               : NULL;
}

static linnet_status *check_pool(const node *n) {
    TRY(check_wrapper(n));
    return window_check(n);
}

static linnet_status *check_concat_types(const node *n) {
    bool fits = n->input_count % 3 == 2;
    for (size_t i = 2; fits && i < n->input_count; i++)
        fits = n->inputs[i]->t.type == (i % 3 ? n->outputs[0]->t.type : LINNET_FLOAT32);
    return fits ? NULL
                : BAD_MODEL("each input must have the result's type, a scale and a zero point");
}

/* The standard operator's call, on float32 tensors of the same shapes. */
typedef struct {
    node node;
    op_call call;
} inner_call;

static size_t arguments_size(const node *n) {
    return (wrapped_input_count(n) + 1) * (sizeof(tensor) + sizeof(tensor *));
}

/* `memory` has arguments_size bytes. */
static void prepare(const op_call *c, void *memory, inner_call *inner) {
    size_t count = wrapped_input_count(c->node);
    tensor *tensors = memory, **pointers = (tensor **)(tensors + count + 1);
    for (size_t i = 0; i <= count; i++) {
        tensors[i] = i < count ? *c->in[wrapped_input_slot(c->node, i)] : *c->out[0];
        tensors[i].known = false;
        if (tensors[i].type != LINNET_BOOL)
            tensors[i].type = LINNET_FLOAT32;
        pointers[i] = &tensors[i];
    }
    const op *standard = wrapped_op(c->node);
    inner->node = (node){c->node->name,
                         standard->name,
                         "",
                         .opset = standard->since,
                         .op = standard,
                         .params = c->node->params,
                         .input_count = count,
                         .output_count = 1};
    inner->call = (op_call){&inner->node, c->params, pointers, pointers + count, c->dims};
}

static linnet_status *infer_inner(op_call *c, void *memory) {
    inner_call inner;
    prepare(c, memory, &inner);
    TRY(inner.node.op->infer(&inner.call));
    tensor_copy_shape(c->out[0], inner.call.out[0]);
    return NULL;
}

static linnet_status *infer_wrapper(op_call *c) {
    for (size_t i = 0, count = wrapped_input_count(c->node); i <= count; i++) {
        size_t scale = i < count ? wrapped_input_slot(c->node, i) + 1 : wrapped_scale_slot(c->node);
        if (c->in[scale]->type != LINNET_FLOAT32)
            continue;
        TRY(op_expect_scalar(c, scale));
        TRY(op_expect_scalar(c, scale + 1));
    }
    region memory = {0};
    void *arguments = region_alloc(&memory, arguments_size(c->node), 1);
    linnet_status *status = arguments ? infer_inner(c, arguments) : status_no_memory();
    region_free(&memory);
    return status;
}

static size_t float_room(const tensor *t) {
    return round_up(size_product(tensor_count(t), sizeof(float)), sizeof(double));
}

static size_t wrapper_scratch(const op_call *c) {
    size_t size = arguments_size(c->node) + float_room(c->out[0]);
    for (size_t i = 0; i < wrapped_input_count(c->node); i++)
        size = min_size(size + float_room(c->in[wrapped_input_slot(c->node, i)]), SIZE_CEILING);
    return size;
}

static linnet_status *run_wrapper(const op_call *c) {
    inner_call inner;
    prepare(c, c->scratch, &inner);
    char *spare = (char *)c->scratch + arguments_size(c->node);
    for (size_t i = 0; i < inner.node.input_count; i++) {
        tensor *const *given = c->in + wrapped_input_slot(c->node, i), *x = inner.call.in[i];
        if (x->type == LINNET_BOOL)
            continue;
        quantization q = quantization_of(given[1], given[2]);
        x->data = spare;
        spare += float_room(x);
        for (size_t at = 0, count = tensor_count(x); at < count && !stop_due_at(at, 1); at++)
            set_real(x, at, (double)(int_at(given[0], at) - q.zero_point) * q.scale);
    }
    tensor *y = inner.call.out[0], *const *given = c->in + wrapped_scale_slot(c->node);
    y->data = spare;
    TRY(inner.node.op->run(&inner.call));
    quantization q = quantization_of(given[0], given[1]);
    for (size_t at = 0, count = tensor_count(y); at < count && !stop_due_at(at, 1); at++)
        set_quantized(c->out[0], at, (float)real_at(y, at) / q.scale, q.zero_point, true);
    return NULL;
}

#define WRAPS(...)                                                                                 \
    TYPES_BYTE, infer_wrapper, run_wrapper, .detail = &(const wrapper){__VA_ARGS__},               \
                                            .scratch_size = wrapper_scratch, MICROSOFT
#define NO_ATTRIBUTES .params_size = sizeof(wrapper_params)
#define LAYOUT INT_OR(wrapper_params, channels_last, 0)

const op *const wrapper_ops[] = {
    OP(QLinearAdd, 1, "TF?TTFTFT>T", WRAPS("Add", 0, 2), NO_ATTRIBUTES, .check = check_wrapper),
    OP(QLinearAveragePool, 1, "TF?TFT>T", WRAPS("AveragePool", 0, 1), .check = check_pool,
       PARAMS(wrapper_params, WINDOW_ATTRIBUTES, INT_OR(window_params, ceil_mode, 0),
              INT_OR(window_params, count_include_pad, 0), LAYOUT)),
    OP(QLinearConcat, 1, "FTTF*+>T", WRAPS("Concat", 0, 0), .set_types = check_concat_types,
       PARAMS(wrapper_params, INT_REQUIRED(axis_params, axis))),
    OP(QLinearGlobalAveragePool, 1, "TF?TFT>T", WRAPS("GlobalAveragePool", 0, 1),
       .check = check_wrapper, PARAMS(wrapper_params, LAYOUT)),
    OP(QLinearLeakyRelu, 1, "TF?TFT>T", WRAPS("LeakyRelu", 0, 1), .check = check_wrapper,
       PARAMS(wrapper_params, FLOAT_OR(unary_params, alpha, 0.01))),
    OP(QLinearMul, 1, "TF?TTFTFT>T", WRAPS("Mul", 0, 2), NO_ATTRIBUTES, .check = check_wrapper),
    OP(QLinearSigmoid, 1, "TF?TFT>T", WRAPS("Sigmoid", 0, 1), NO_ATTRIBUTES,
       .check = check_wrapper),
    OP(QLinearSoftmax, 1, "TF?TFT>T", WRAPS("Softmax", 0, 1), .check = check_wrapper,
       PARAMS(wrapper_params, INT_OR(axis_params, axis, -1), INT_REQUIRED(wrapper_params, opset))),
    OP(QLinearWhere, 1, "bTFTTFTFT>T", WRAPS("Where", 1, 2), NO_ATTRIBUTES),
    NULL,
};
