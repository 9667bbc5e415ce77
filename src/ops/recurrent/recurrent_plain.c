/* The plain kernel of RNN, GRU and LSTM. */
#include "ops/recurrent/recurrent.h"

#include <math.h>
#include <string.h>

double gate_apply(const gate_function *f, double x) {
    double line = f->alpha * x + f->beta;
    switch (f->kind) {
    case GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case GATE_TANH:
        return tanh(x);
    case GATE_RELU:
        return x < 0 ? 0 : x;
    case GATE_HARD_SIGMOID:
        return line < 0 ? 0 : line > 1 ? 1 : line;
    case GATE_AFFINE:
        return line;
    case GATE_LEAKY_RELU:
        return x < 0 ? f->alpha * x : x;
    case GATE_THRESHOLDED_RELU:
        return x < f->alpha ? 0 : x;
    case GATE_SCALED_TANH:
        return f->alpha * tanh(f->beta * x);
    case GATE_ELU:
        return x < 0 ? f->alpha * expm1(x) : x;
    case GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}

/* One direction at work. */
typedef struct {
    const op_call *c;
    const recurrent_params *p;
    void (*multiply)(const op_call *c, const plain_product *p);
    recurrent_sizes s;
    size_t direction;
    double *x, *from_input, *from_state, *hidden, *cell, *reset;
} layer;

size_t recurrent_scratch(const op_call *c) {
    recurrent_sizes s = recurrent_sizes_of(c);
    size_t each = size_product(s.steps, s.inputs + s.columns) + s.columns + 3 * s.hidden;
    return size_product(size_product(s.batch, each), sizeof(double));
}

static void project(const layer *l, size_t slot, const double *x, range columns) {
    const recurrent_sizes *s = &l->s;
    bool is_input = slot == RECURRENT_WEIGHTS;
    plain_product p = {slot,
                       l->direction,
                       x,
                       is_input ? s->steps * s->batch : s->batch,
                       is_input ? s->inputs : s->hidden,
                       columns,
                       is_input ? l->from_input : l->from_state,
                       s->columns};
    l->multiply(l->c, &p);
    const tensor *bias = l->c->in[RECURRENT_BIAS];
    size_t first = (2 * l->direction + !is_input) * s->columns;
    for (size_t row = 0; bias && row < p.rows && !stop_due_at(row, s->columns); row++)
        for (size_t column = columns.begin; column < columns.end; column++)
            p.y[row * s->columns + column] += real_at(bias, first + column);
}

static double gate(const layer *l, size_t function, double x) {
    double clip = l->p->clip;
    return gate_apply(&l->p->functions[l->direction][function], x < -clip  ? -clip
                                                                : x > clip ? clip
                                                                           : x);
}

static double peephole(const layer *l, size_t column, double cell) {
    const tensor *weights = l->c->in[RECURRENT_PEEPHOLES];
    return weights ? cell * real_at(weights, 3 * l->direction * l->s.hidden + column) : 0;
}

/* `a` and `b` are one item's gates, from its input and from its state. */
static double next_hidden(const layer *l, const double *a, const double *b, size_t item, size_t u) {
    size_t n = l->s.hidden, second = n + u, third = 2 * n + u, fourth = 3 * n + u;
    if (l->p->cell == CELL_RNN)
        return gate(l, 0, a[u] + b[u]);
    if (l->p->cell == CELL_GRU) {
        double update = gate(l, 0, a[u] + b[u]),
               reset = l->p->linear_before_reset ? gate(l, 0, a[second] + b[second]) : 1;
        return (1 - update) * gate(l, 1, a[third] + reset * b[third]) +
               update * l->hidden[item * n + u];
    }
    double *cell = &l->cell[item * n + u], input = gate(l, 0, a[u] + b[u] + peephole(l, u, *cell));
    double forget = l->p->input_forget
                        ? 1 - input
                        : gate(l, 0, a[third] + b[third] + peephole(l, third, *cell));
    *cell = forget * *cell + input * gate(l, 1, a[fourth] + b[fourth]);
    return gate(l, 0, a[second] + b[second] + peephole(l, second, *cell)) *
           gate_apply(&l->p->functions[l->direction][2], *cell);
}

static size_t time_of(const layer *l, size_t step, size_t item) {
    return time_of_step(l->p, l->direction, sequence_length(l->c, &l->s, item), step);
}

static const double *input_gates(const layer *l, size_t step, size_t item) {
    return l->from_input + input_row(&l->s, time_of(l, step, item), item) * l->s.columns;
}

static void reset_before_product(const layer *l, size_t step) {
    size_t n = l->s.hidden;
    for (size_t item = 0; item < l->s.batch && !stop_due_at(item, 16 * n); item++) {
        const double *a = input_gates(l, step, item), *b = l->from_state + item * l->s.columns;
        for (size_t u = 0; u < n; u++)
            l->reset[item * n + u] = gate(l, 0, a[n + u] + b[n + u]) * l->hidden[item * n + u];
    }
    project(l, RECURRENT_FEEDBACK, l->reset, (range){2 * n, 3 * n});
}

static void take_step(const layer *l, size_t step) {
    const recurrent_sizes *s = &l->s;
    project(l, RECURRENT_FEEDBACK, l->hidden, (range){0, s->columns});
    if (l->p->cell == CELL_GRU && !l->p->linear_before_reset)
        reset_before_product(l, step);
    for (size_t item = 0; item < s->batch && !stop_due_at(item, 16 * s->hidden); item++) {
        bool goes_on = step < sequence_length(l->c, s, item);
        size_t first = sequence_row(s, time_of(l, step, item), l->direction, item) * s->hidden;
        for (size_t u = 0; u < s->hidden; u++) {
            double *hidden = &l->hidden[item * s->hidden + u];
            if (goes_on)
                *hidden = next_hidden(l, input_gates(l, step, item),
                                      l->from_state + item * s->columns, item, u);
            set_real(l->c->out[RECURRENT_SEQUENCE], first + u, goes_on ? *hidden : 0);
        }
    }
}

/* An item of no steps ends with a state of zeros, as in ONNX Runtime. */
static void load_state(const layer *l, const tensor *t, double *state) {
    size_t n = l->s.hidden;
    clear_until_stop(state, l->s.batch * n * sizeof(double));
    for (size_t item = 0; t && item < l->s.batch && !stop_due_at(item, n); item++)
        if (sequence_length(l->c, &l->s, item))
            load_reals(state + item * n, t->type, t->data, state_row(&l->s, l->direction, item) * n,
                       1, n);
}

static void store_state(const layer *l, const tensor *t, const double *state) {
    size_t n = l->s.hidden;
    for (size_t item = 0; t && item < l->s.batch; item++)
        store_reals(t->type, t->data, state_row(&l->s, l->direction, item) * n, state + item * n,
                    n);
}

linnet_status *run_plain_recurrent(const op_call *c,
                                   void (*multiply)(const op_call *c, const plain_product *p)) {
    const tensor *x = c->in[RECURRENT_INPUT];
    layer l = {c, c->params, multiply, recurrent_sizes_of(c), .x = c->scratch};
    TRY(check_sequence_lengths(c, &l.s));
    l.from_input = l.x + tensor_count(x);
    l.from_state = l.from_input + l.s.steps * l.s.batch * l.s.columns;
    l.hidden = l.from_state + l.s.batch * l.s.columns;
    l.cell = l.hidden + l.s.batch * l.s.hidden;
    l.reset = l.cell + l.s.batch * l.s.hidden;
    for (size_t at = 0, count = tensor_count(x); at < count && !stop_due_at(at, 1); at += CHUNK)
        load_reals(l.x + at, x->type, x->data, at, 1, min_size(CHUNK, count - at));
    for (; l.direction < l.s.directions && !stop_due(); l.direction++) {
        project(&l, RECURRENT_WEIGHTS, l.x, (range){0, l.s.columns});
        load_state(&l, c->in[RECURRENT_HIDDEN], l.hidden);
        load_state(&l, lstm_only(c, c->in, RECURRENT_CELL), l.cell);
        for (size_t step = 0; step < l.s.steps && !stop_due(); step++)
            take_step(&l, step);
        store_state(&l, c->out[RECURRENT_LAST_HIDDEN], l.hidden);
        store_state(&l, lstm_only(c, c->out, RECURRENT_LAST_CELL), l.cell);
    }
    return NULL;
}
