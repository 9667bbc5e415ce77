/* What RNN, GRU and LSTM share with their tuned kernel, and with layers whose weights are held in
 * another form. */
#ifndef LINNET_OPS_RECURRENT_RECURRENT_H
#define LINNET_OPS_RECURRENT_RECURRENT_H

#include "ops/op.h"

enum {
    RECURRENT_INPUT,
    RECURRENT_WEIGHTS,
    RECURRENT_FEEDBACK, /* the weights of the hidden state */
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_HIDDEN,
    RECURRENT_CELL,
    RECURRENT_PEEPHOLES
};
enum { RECURRENT_SEQUENCE, RECURRENT_LAST_HIDDEN, RECURRENT_LAST_CELL };

/* Each is also its number of gates. */
typedef enum { CELL_RNN = 1, CELL_GRU = 3, CELL_LSTM = 4 } cell_kind;

typedef enum {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_RELU,
    GATE_HARD_SIGMOID,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS
} gate_kind;

typedef struct {
    gate_kind kind;
    float alpha, beta;
} gate_function;

double gate_apply(const gate_function *f, double x);

enum { RUNS_FORWARD, RUNS_IN_REVERSE, RUNS_BOTH_WAYS };

typedef struct {
    int64_t hidden_size, layout, input_forget, linear_before_reset;
    int direction;
    float clip;
    string_list activations;
    float_list activation_alpha, activation_beta;
    /* From check_recurrent. */
    cell_kind cell;
    gate_function functions[2][3]; /* f, g and h of each direction */
} recurrent_params;

#define RECURRENT_ATTRIBUTES                                                                       \
    INT_OR(recurrent_params, hidden_size, -1), INT_OR(recurrent_params, layout, 0),                \
        CHOICE(recurrent_params, direction, "forward|reverse|bidirectional"),                      \
        FLOAT_OR(recurrent_params, clip, INFINITY), STRINGS(recurrent_params, activations),        \
        FLOATS(recurrent_params, activation_alpha), FLOATS(recurrent_params, activation_beta)

/* The kind of cell is the end of the operator's name. */
linnet_status *check_recurrent(const node *n);
/* Checks all inputs but the two matrices of weights, and sets the outputs' shapes. */
linnet_status *infer_recurrent_states(op_call *c, dim hidden);

typedef struct {
    size_t steps, batch, inputs, hidden, directions;
    size_t columns; /* of all gates together */
    bool batch_first;
} recurrent_sizes;

recurrent_sizes recurrent_sizes_of(const op_call *c);
/* Refuses lengths that the input does not have. */
linnet_status *check_sequence_lengths(const op_call *c, const recurrent_sizes *s);

static inline size_t sequence_length(const op_call *c, const recurrent_sizes *s, size_t item) {
    const tensor *lengths = c->in[RECURRENT_LENGTHS];
    return lengths ? (size_t)int_at(lengths, item) : s->steps;
}

/* The time that an item of this length reads at a step. Past its end, that is the step itself. */
static inline size_t time_of_step(const recurrent_params *p, size_t direction, size_t length,
                                  size_t step) {
    return step < length && (direction || p->direction == RUNS_IN_REVERSE) ? length - 1 - step
                                                                           : step;
}

/* Rows of the input, of a first or last state, and of the output sequence. */
static inline size_t input_row(const recurrent_sizes *s, size_t time, size_t item) {
    return s->batch_first ? item * s->steps + time : time * s->batch + item;
}
static inline size_t state_row(const recurrent_sizes *s, size_t direction, size_t item) {
    return s->batch_first ? item * s->directions + direction : direction * s->batch + item;
}
static inline size_t sequence_row(const recurrent_sizes *s, size_t time, size_t direction,
                                  size_t item) {
    return s->batch_first ? (item * s->steps + time) * s->directions + direction
                          : (time * s->directions + direction) * s->batch + item;
}

/* A slot that only an LSTM has. */
static inline const tensor *lstm_only(const op_call *c, tensor *const *slots, size_t slot) {
    return ((const recurrent_params *)c->params)->cell == CELL_LSTM ? slots[slot] : NULL;
}

/* One product of the plain kernel: the whole input, or the whole batch's hidden state, times some
 * columns of one direction's weights. It sets those columns of `y`, whose rows hold all gates. */
typedef struct {
    size_t slot, direction;
    const double *x;
    size_t rows, depth;
    range columns;
    double *y;
    size_t y_stride;
} plain_product;

size_t recurrent_scratch(const op_call *c);
linnet_status *run_plain_recurrent(const op_call *c,
                                   void (*multiply)(const op_call *c, const plain_product *p));

#endif
