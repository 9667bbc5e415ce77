/* com.microsoft's RMS normalisations with a gate: GatedRMSNorm and EngramGate. */
#include "ops/norm/gated_norms.h"

#include "ops/common.h"
#include "ops/elementwise/logistic.h"
#include "ops/expect_shape.h"

double inverse_rms(const tensor *x, size_t first, size_t count, double factor, float epsilon) {
    double squares = 0;
    for (size_t i = first; i < first + count; i++)
        squares += number_at(x, i) * number_at(x, i);
    return 1 / sqrt(squares * factor * factor / (double)count + epsilon);
}

static linnet_status *infer_gated_norm(op_call *c) {
    const tensor *x = c->in[GATED_INPUT];
    int64_t size = op_length(c, GATED_SCALE);
    dim heads;
    TRY(op_expect_rank(x, 1, MAX_RANK));
    TRY(size < 0 ? NULL : split_into_heads(c, x, "the length of scale", size, &heads));
    TRY(require_shape(c->in[GATED_GATE], "gate", *x));
    return infer_same_shape(c);
}

static linnet_status *run_gated_norm(const op_call *c) {
    const gated_norm_params *p = c->params;
    const tensor *x = c->in[GATED_INPUT];
    size_t size = tensor_count(c->in[GATED_SCALE]), rows = tensor_count(x) / size;
    for (size_t row = 0; row < rows && !stop_due_at(row, 8 * size); row++) {
        double factor = inverse_rms(x, row * size, size, 1, p->epsilon);
        for (size_t i = 0, at = row * size; i < size; i++, at++) {
            double gate = number_at(c->in[GATED_GATE], at);
            set_number(c->out[0], at,
                       number_at(x, at) * factor * number_at(c->in[GATED_SCALE], i) *
                           (p->activation == GATE_SIGMOID ? sigmoid(gate) : silu(gate)));
        }
    }
    return NULL;
}

enum { ENGRAM_KEY, ENGRAM_QUERY, ENGRAM_VALUE, KEY_SCALE, QUERY_SCALE, VALUE_SCALE };

static linnet_status *check_engram(const node *n) {
    return n->outputs[1] && !n->inputs[VALUE_SCALE]
               ? BAD_MODEL("gated_value_normed needs conv_norm_scale")
               : NULL;
}

static linnet_status *infer_engram(op_call *c) {
    const tensor *key = c->in[ENGRAM_KEY];
    TRY(op_expect_rank(key, 4, 4));
    TRY(require_shape(c->in[ENGRAM_QUERY], "query", *key));
    TRY(require_shape(c->in[ENGRAM_VALUE], "value",
                      SHAPE(key->dims[0], key->dims[1], key->dims[3])));
    for (size_t i = KEY_SCALE; i <= VALUE_SCALE; i++)
        TRY(require_shape(c->in[i], "a norm's scale", SHAPE(key->dims[2], key->dims[3])));
    give_shape(c->out[1], *key);
    return infer_same_shape(c);
}

static double engram_gate(const op_call *c, size_t first, size_t first_scale, size_t size) {
    float epsilon = ((const gated_norm_params *)c->params)->epsilon;
    double dot = 0;
    for (size_t i = 0; i < size; i++)
        dot += number_at(c->in[ENGRAM_KEY], first + i) *
               number_at(c->in[KEY_SCALE], first_scale + i) *
               number_at(c->in[ENGRAM_QUERY], first + i) *
               number_at(c->in[QUERY_SCALE], first_scale + i);
    dot *= inverse_rms(c->in[ENGRAM_KEY], first, size, 1, epsilon) *
           inverse_rms(c->in[ENGRAM_QUERY], first, size, 1, epsilon) / sqrt((double)size);
    return sigmoid(dot == 0 ? 0 : copysign(sqrt(fabs(dot) < 1e-6 ? 1e-6 : fabs(dot)), dot));
}

static linnet_status *run_engram(const op_call *c) {
    const tensor *values = c->in[ENGRAM_VALUE];
    float epsilon = ((const gated_norm_params *)c->params)->epsilon;
    lanes l = lanes_of(c->out[0], 2, 3);
    size_t size = l.inner;
    for (size_t row = 0; row < l.outer * l.size && !stop_due_at(row, 8 * size); row++) {
        size_t first_value = row / l.size * size, first_scale = row % l.size * size;
        double gate = engram_gate(c, row * size, first_scale, size),
               factor = c->out[1] ? inverse_rms(values, first_value, size, gate, epsilon) : 0;
        for (size_t i = 0; i < size; i++) {
            double y = gate * number_at(values, first_value + i);
            set_number(c->out[0], row * size + i, y);
            if (c->out[1])
                set_number(c->out[1], row * size + i,
                           y * factor * number_at(c->in[VALUE_SCALE], first_scale + i));
        }
    }
    return NULL;
}

const op *const gated_norm_ops[] = {
    OP(EngramGate, 1, "TTTTT?T>T?T", TYPES_FLOAT, infer_engram, run_engram, MICROSOFT,
       .check = check_engram,
       PARAMS(gated_norm_params, FLOAT_OR(gated_norm_params, epsilon, 1e-5f))),
    OP(GatedRMSNorm, 1, "TTT>T", TYPES_FLOAT, infer_gated_norm, run_gated_norm, MICROSOFT,
       PARAMS(gated_norm_params, FLOAT_OR(gated_norm_params, epsilon, 1e-5f),
              CHOICE(gated_norm_params, activation, "silu|swish|sigmoid"))),
    NULL,
};
