/* RNN, GRU and LSTM: attributes and shapes. */
#include "ops/recurrent/recurrent.h"

#include "base/text.h"
#include "ops/expect_shape.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int parameters;
    float alpha, beta;
} gate_functions[] = {
    [GATE_SIGMOID] = {"Sigmoid"},
    [GATE_TANH] = {"Tanh"},
    [GATE_RELU] = {"Relu"},
    [GATE_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2f, 0.5f},
    [GATE_AFFINE] = {"Affine", 2, 1, 0},
    [GATE_LEAKY_RELU] = {"LeakyRelu", 1, 0.01f},
    [GATE_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [GATE_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [GATE_ELU] = {"Elu", 1, 1},
    [GATE_SOFTSIGN] = {"Softsign"},
    [GATE_SOFTPLUS] = {"Softplus"},
};

static float take_number(float_list *list, float fallback) {
    if (!list->count)
        return fallback;
    list->count--;
    return *list->at++;
}

/* Only a function that has an alpha or a beta takes one from the lists. */
static linnet_status *read_function(const char *name, float_list *alphas, float_list *betas,
                                    gate_function *f) {
    for (size_t i = 0; i < COUNT_OF(gate_functions); i++) {
        if (!text_same_ignoring_case(name, gate_functions[i].name))
            continue;
        f->kind = (gate_kind)i;
        if (gate_functions[i].parameters > 0)
            f->alpha = take_number(alphas, gate_functions[i].alpha);
        if (gate_functions[i].parameters > 1)
            f->beta = take_number(betas, gate_functions[i].beta);
        return NULL;
    }
    return UNSUPPORTED("activation '%s' is not supported", name);
}

static size_t direction_count(const recurrent_params *p) {
    return p->direction == RUNS_BOTH_WAYS ? 2 : 1;
}

linnet_status *check_recurrent(const node *n) {
    recurrent_params *p = n->params;
    const char *name = n->op->name;
    p->cell = strstr(name, "LSTM") ? CELL_LSTM : strstr(name, "GRU") ? CELL_GRU : CELL_RNN;
    size_t each = p->cell == CELL_RNN ? 1 : (size_t)p->cell - 1, wanted = each * direction_count(p),
           given = p->activations.count;
    /* RNN's default names two, whatever the direction. */
    if (given && given != wanted && !(p->cell == CELL_RNN && given == 2))
        return BAD_MODEL("it has %zu activations, but needs %zu", given, wanted);
    if (p->layout != 0 && p->layout != 1)
        return BAD_MODEL("layout is %" PRId64 ", but must be 0 or 1", p->layout);
    if (!(p->clip > 0))
        return BAD_MODEL("clip must be above 0");
    float_list alphas = p->activation_alpha, betas = p->activation_beta;
    for (size_t i = 0; i < wanted; i++) {
        const char *usual = i % each == 0 && p->cell != CELL_RNN ? "Sigmoid" : "Tanh";
        TRY(read_function(given ? p->activations.at[i]->bytes : usual, &alphas, &betas,
                          &p->functions[i / each][i % each]));
    }
    return NULL;
}

linnet_status *infer_recurrent_states(op_call *c, dim hidden) {
    const recurrent_params *p = c->params;
    const tensor *x = c->in[RECURRENT_INPUT];
    TRY(op_expect_rank(x, 3, 3));
    dim steps = x->dims[p->layout], batch = x->dims[1 - p->layout], ways = (dim)direction_count(p);
    tensor state = p->layout ? SHAPE(batch, ways, hidden) : SHAPE(ways, batch, hidden);
    TRY(require_shape(c->in[RECURRENT_BIAS], "B",
                      SHAPE(ways, dim_mul(c->dims, 2 * (dim)p->cell, hidden))));
    TRY(require_shape(c->in[RECURRENT_LENGTHS], "sequence_lens", SHAPE(batch)));
    TRY(require_shape(c->in[RECURRENT_HIDDEN], "initial_h", state));
    TRY(require_shape(lstm_only(c, c->in, RECURRENT_CELL), "initial_c", state));
    TRY(require_shape(lstm_only(c, c->in, RECURRENT_PEEPHOLES), "P",
                      SHAPE(ways, dim_mul(c->dims, 3, hidden))));
    give_shape(c->out[RECURRENT_SEQUENCE],
               p->layout ? SHAPE(batch, steps, ways, hidden) : SHAPE(steps, ways, batch, hidden));
    for (size_t i = RECURRENT_LAST_HIDDEN; i < c->node->output_count; i++)
        give_shape(c->out[i], state);
    return NULL;
}

static linnet_status *infer_recurrent(op_call *c) {
    const recurrent_params *p = c->params;
    const tensor *feedback = c->in[RECURRENT_FEEDBACK];
    TRY(op_expect_rank(feedback, 3, 3));
    dim hidden = p->hidden_size < 0 ? feedback->dims[2] : p->hidden_size,
        columns = dim_mul(c->dims, p->cell, hidden), ways = (dim)direction_count(p);
    TRY(require_shape(feedback, "R", SHAPE(ways, columns, hidden)));
    TRY(infer_recurrent_states(c, hidden));
    return require_shape(c->in[RECURRENT_WEIGHTS], "W",
                         SHAPE(ways, columns, c->in[RECURRENT_INPUT]->dims[2]));
}

recurrent_sizes recurrent_sizes_of(const op_call *c) {
    const recurrent_params *p = c->params;
    const int64_t *x = c->in[RECURRENT_INPUT]->dims;
    size_t hidden = (size_t)c->out[RECURRENT_SEQUENCE]->dims[3];
    return (recurrent_sizes){(size_t)x[p->layout], (size_t)x[1 - p->layout], (size_t)x[2],  hidden,
                             direction_count(p),   hidden * p->cell,         p->layout != 0};
}

linnet_status *check_sequence_lengths(const op_call *c, const recurrent_sizes *s) {
    for (size_t item = 0; item < s->batch; item++)
        if (sequence_length(c, s, item) > s->steps)
            return INVALID("sequence_lens holds %" PRId64 ", but the input has %zu steps",
                           int_at(c->in[RECURRENT_LENGTHS], item), s->steps);
    return NULL;
}

static void multiply(const op_call *c, const plain_product *p) {
    const tensor *weights = c->in[p->slot];
    for (size_t row = 0; row < p->rows && !stop_due(); row++) {
        for (size_t column = p->columns.begin;
             column < p->columns.end && !stop_due_at(column, p->depth); column++) {
            size_t first = (p->direction * p->y_stride + column) * p->depth;
            double sum = 0;
            for (size_t k = 0; k < p->depth; k++)
                sum += p->x[row * p->depth + k] * real_at(weights, first + k);
            p->y[row * p->y_stride + column] = sum;
        }
    }
}

static linnet_status *run_recurrent(const op_call *c) {
    return run_plain_recurrent(c, multiply);
}

#define RECURRENT(name, signature, ...)                                                            \
    OP(name, 7, signature, TYPES_FLOAT, infer_recurrent, run_recurrent, .check = check_recurrent,  \
       .scratch_size = recurrent_scratch, PARAMS(recurrent_params, __VA_ARGS__))

const op *const recurrent_ops[] = {
    RECURRENT(RNN, "TTT?TIT>?TT", RECURRENT_ATTRIBUTES),
    RECURRENT(GRU, "TTT?TIT>?TT", RECURRENT_ATTRIBUTES,
              INT_OR(recurrent_params, linear_before_reset, 0)),
    RECURRENT(LSTM, "TTT?TITTT>?TTT", RECURRENT_ATTRIBUTES,
              INT_OR(recurrent_params, input_forget, 0)),
    NULL,
};
