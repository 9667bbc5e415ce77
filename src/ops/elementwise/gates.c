/* com.microsoft's GatedAdd, LinearAttentionGate and ScaledSiLU. */
#include "ops/common.h"
#include "ops/elementwise/logistic.h"
#include "ops/expect_shape.h"

static linnet_status *infer_gated_add(op_call *c) {
    tensor gates = *c->in[0];
    TRY(op_expect_rank(&gates, 1, MAX_RANK));
    gates.dims[gates.rank - 1] = 1;
    TRY(require_shape(c->in[1], "Y", *c->in[0]));
    TRY(require_shape(c->in[2], "gate", gates));
    return infer_same_shape(c);
}

static linnet_status *run_gated_add(const op_call *c) {
    const tensor *y = c->out[0];
    size_t count = tensor_count(y), width = (size_t)y->dims[y->rank - 1];
    for (size_t i = 0; i < count && !stop_due_at(i, 8); i++)
        set_number(
            y, i, number_at(c->in[0], i) + number_at(c->in[1], i) * number_at(c->in[2], i / width));
    return NULL;
}

enum { RAW_DECAY, DECAY_BIAS, DECAY_SCALE, RAW_RATE };

static linnet_status *check_attention_gate(const node *n) {
    return n->outputs[1] && !n->inputs[RAW_RATE] ? BAD_MODEL("the output beta needs the input b")
                                                 : NULL;
}

static linnet_status *infer_attention_gate(op_call *c) {
    const tensor *x = c->in[RAW_DECAY];
    TRY(op_expect_rank(x, 1, MAX_RANK));
    for (size_t i = DECAY_BIAS; i <= DECAY_SCALE; i++)
        if (op_length(c, i) >= 0 && dims_conflict(op_length(c, i), x->dims[x->rank - 1]))
            return require_shape(c->in[i], i == DECAY_BIAS ? "dt_bias" : "decay_scale",
                                 SHAPE(x->dims[x->rank - 1]));
    TRY(c->out[1] ? require_shape(c->in[RAW_RATE], "b", *x) : NULL);
    give_shape(c->out[1], *x);
    return infer_same_shape(c);
}

static linnet_status *run_attention_gate(const op_call *c) {
    size_t count = tensor_count(c->out[0]), heads = tensor_count(c->in[DECAY_BIAS]);
    for (size_t i = 0; i < count && !stop_due_at(i, 16); i++) {
        double x = number_at(c->in[RAW_DECAY], i) + float_at(c->in[DECAY_BIAS], i % heads);
        set_number(c->out[0], i, float_at(c->in[DECAY_SCALE], i % heads) * softplus(x));
        if (c->out[1])
            set_number(c->out[1], i, sigmoid(number_at(c->in[RAW_RATE], i)));
    }
    return NULL;
}

static linnet_status *infer_scaled_silu(op_call *c) {
    TRY(op_expect_scalar(c, 1));
    return infer_same_shape(c);
}

static linnet_status *run_scaled_silu(const op_call *c) {
    double scale = c->in[1] ? real_at(c->in[1], 0) : ((const unary_params *)c->params)->alpha;
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count && !stop_due_at(i, 8); i++)
        set_number(c->out[0], i, silu(scale * number_at(c->in[0], i)));
    return NULL;
}

const op *const gate_ops[] = {
    OP(GatedAdd, 1, "TTT>T", TYPES_FLOAT, infer_gated_add, run_gated_add, MICROSOFT),
    OP(LinearAttentionGate, 1, "TFF?T>T?T", TYPES_FLOAT, infer_attention_gate, run_attention_gate,
       MICROSOFT, .check = check_attention_gate),
    OP(ScaledSiLU, 1, "T?f>T", TYPES_FLOAT, infer_scaled_silu, run_scaled_silu, MICROSOFT,
       PARAMS(unary_params, FLOAT_OR(unary_params, alpha, 1))),
    NULL,
};
