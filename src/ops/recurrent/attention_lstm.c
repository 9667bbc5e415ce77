/* AttnLSTM: an LSTM that attends to a memory, in Bahdanau's way. What it finds with one step's
 * hidden state joins the next step's input, so it is added to the product of that state. */
#include "ops/common.h"
#include "ops/expect_shape.h"
#include "ops/recurrent/recurrent.h"

enum {
    QUERY_WEIGHTS = RECURRENT_PEEPHOLES + 1,
    KEY_WEIGHTS,
    SCORE_WEIGHTS,
    MEMORY,
    MEMORY_LENGTHS,
    LAYER_WEIGHTS /* of a last layer over the hidden state and the context */
};

static linnet_status *check_attention_lstm(const node *n) {
    for (size_t i = QUERY_WEIGHTS; i <= MEMORY; i++)
        if (!n->inputs[i])
            return BAD_MODEL("it needs QW, MW, V and M");
    return check_recurrent(n);
}

/* How much the attention adds to each step's input. */
static dim attention_width(const op_call *c) {
    return (c->in[LAYER_WEIGHTS] ? c->in[LAYER_WEIGHTS] : c->in[MEMORY])->dims[2];
}

static linnet_status *infer_attention_lstm(op_call *c) {
    const recurrent_params *p = c->params;
    TRY(op_expect_rank(c->in[RECURRENT_FEEDBACK], 3, 3));
    TRY(op_expect_rank(c->in[MEMORY], 3, 3));
    TRY(op_expect_rank(c->in[SCORE_WEIGHTS], 2, 2));
    TRY(c->in[LAYER_WEIGHTS] ? op_expect_rank(c->in[LAYER_WEIGHTS], 3, 3) : NULL);
    const dim *x = c->in[RECURRENT_INPUT]->dims, *memory = c->in[MEMORY]->dims;
    dim hidden = p->hidden_size < 0 ? c->in[RECURRENT_FEEDBACK]->dims[2] : p->hidden_size,
        columns = dim_mul(c->dims, CELL_LSTM, hidden), ways = 1 + (p->direction == RUNS_BOTH_WAYS),
        keys = c->in[SCORE_WEIGHTS]->dims[1], added = attention_width(c);
    TRY(require_shape(c->in[RECURRENT_FEEDBACK], "R", SHAPE(ways, columns, hidden)));
    TRY(infer_recurrent_states(c, hidden));
    TRY(require_shape(c->in[RECURRENT_WEIGHTS], "W",
                      SHAPE(ways, columns, dim_add(c->dims, x[2], added))));
    TRY(require_shape(c->in[QUERY_WEIGHTS], "QW", SHAPE(ways, hidden, keys)));
    TRY(require_shape(c->in[KEY_WEIGHTS], "MW", SHAPE(ways, memory[2], keys)));
    TRY(require_shape(c->in[SCORE_WEIGHTS], "V", SHAPE(ways, keys)));
    TRY(require_shape(c->in[MEMORY], "M", SHAPE(x[1], memory[1], memory[2])));
    TRY(require_shape(c->in[MEMORY_LENGTHS], "memory_seq_lens", SHAPE(x[1])));
    return require_shape(c->in[LAYER_WEIGHTS], "AW",
                         SHAPE(ways, dim_add(c->dims, hidden, memory[2]), added));
}

/* It starts the scratch. The arrays follow the LSTM's own. */
typedef struct {
    const op_call *call;
    size_t batch, hidden, steps, depth, key_width, width;
    bool has_stepped;
    double *keys, *query, *scores;
    double *joined; /* the hidden state, and then the context */
    double *found;
} attention;

static attention attention_of(const op_call *c) {
    const dim *memory = c->in[MEMORY]->dims;
    return (attention){c,
                       (size_t)memory[0],
                       recurrent_sizes_of(c).hidden,
                       (size_t)memory[1],
                       (size_t)memory[2],
                       (size_t)c->in[SCORE_WEIGHTS]->dims[1],
                       (size_t)attention_width(c)};
}

static size_t key_count(const attention *a) {
    return size_product(size_product(a->batch, a->steps), a->key_width);
}

static size_t attention_lstm_scratch(const op_call *c) {
    attention a = attention_of(c);
    size_t numbers = key_count(&a) + a.key_width + a.steps + a.hidden + a.depth + a.width;
    return sizeof a + recurrent_scratch(c) + size_product(numbers, sizeof(double));
}

static double dot(const double *x, size_t count, const tensor *t, size_t first, size_t step) {
    return dot_lines((matrix_line){&(tensor){LINNET_FLOAT64, .data = (void *)x}, 0, 1},
                     (matrix_line){t, first, step}, count);
}

/* y = x times matrix `index` of a stack. */
static void transform(double *y, const double *x, const tensor *stack, size_t index) {
    size_t rows = (size_t)stack->dims[1], columns = (size_t)stack->dims[2];
    for (size_t i = 0; i < columns && !stop_due_at(i, rows); i++)
        y[i] = dot(x, rows, stack, index * rows * columns + i, columns);
}

static void make_keys(const attention *a, size_t direction) {
    const tensor *memory = a->call->in[MEMORY];
    for (size_t row = 0; row < a->batch * a->steps && !stop_due(); row++) {
        load_reals(a->joined, memory->type, memory->data, row * a->depth, 1, a->depth);
        transform(a->keys + row * a->key_width, a->joined, a->call->in[KEY_WEIGHTS], direction);
    }
}

static int64_t memory_length(const op_call *c, size_t item) {
    return c->in[MEMORY_LENGTHS] ? index_at(c->in[MEMORY_LENGTHS], item) : c->in[MEMORY]->dims[1];
}

/* Leaves the softmax's numerators in `scores`, and gives their sum. */
static double score_memory(const attention *a, size_t direction, size_t item, size_t length) {
    const tensor *weights = a->call->in[SCORE_WEIGHTS];
    const double *key = a->keys + item * a->steps * a->key_width;
    double top = -INFINITY, total = 0;
    for (size_t step = 0; step < length && !stop_due_at(step, 16 * a->key_width); step++) {
        a->scores[step] = 0;
        for (size_t i = 0; i < a->key_width; i++)
            a->scores[step] +=
                number_at(weights, direction * a->key_width + i) * tanh(*key++ + a->query[i]);
        top = fmax(top, a->scores[step]);
    }
    for (size_t step = 0; step < length; step++)
        total += a->scores[step] = exp(a->scores[step] - top);
    return total;
}

static const double *attend(const attention *a, size_t direction, size_t item,
                            const double *hidden) {
    tensor *const *in = a->call->in;
    size_t length = (size_t)memory_length(a->call, item);
    double *context = a->joined + a->hidden;
    transform(a->query, hidden, in[QUERY_WEIGHTS], direction);
    double total = score_memory(a, direction, item, length);
    for (size_t i = 0; i < a->depth && !stop_due_at(i, length); i++)
        context[i] =
            dot(a->scores, length, in[MEMORY], item * a->steps * a->depth + i, a->depth) / total;
    if (!in[LAYER_WEIGHTS])
        return context;
    memcpy(a->joined, hidden, a->hidden * sizeof *hidden);
    transform(a->found, a->joined, in[LAYER_WEIGHTS], direction);
    return a->found;
}

/* Each direction starts with the product of the whole input. */
static void multiply(const op_call *c, const plain_product *p) {
    attention *a = (attention *)c->scratch - 1;
    const tensor *weights = c->in[p->slot], *input_weights = c->in[RECURRENT_WEIGHTS];
    size_t stride = (size_t)input_weights->dims[2];
    bool is_input = p->slot == RECURRENT_WEIGHTS, attends = !is_input && a->has_stepped;
    if (is_input)
        make_keys(a, p->direction);
    a->has_stepped = !is_input;
    for (size_t row = 0; row < p->rows && !stop_due(); row++) {
        const double *x = p->x + row * p->depth,
                     *found = attends ? attend(a, p->direction, row, x) : NULL;
        for (size_t i = p->columns.begin; i < p->columns.end && !stop_due_at(i, stride); i++) {
            size_t line = p->direction * p->y_stride + i;
            p->y[row * p->y_stride + i] =
                dot(x, p->depth, weights, line * (size_t)weights->dims[2], 1) +
                (found ? dot(found, a->width, input_weights, (line + 1) * stride - a->width, 1)
                       : 0);
        }
    }
}

static linnet_status *run_attention_lstm(const op_call *c) {
    attention *a = c->scratch;
    *a = attention_of(c);
    for (size_t item = 0; item < a->batch; item++)
        if (memory_length(c, item) < 1 || memory_length(c, item) > (int64_t)a->steps)
            return INVALID("a memory's length is %" PRId64 ", but must be from 1 to %zu",
                           memory_length(c, item), a->steps);
    op_call lstm = *c;
    lstm.scratch = a + 1;
    a->keys = (double *)((char *)lstm.scratch + recurrent_scratch(c));
    a->query = a->keys + key_count(a);
    a->scores = a->query + a->key_width;
    a->joined = a->scores + a->steps;
    a->found = a->joined + a->hidden + a->depth;
    return run_plain_recurrent(&lstm, multiply);
}

const op *const attention_lstm_ops[] = {
    OP(AttnLSTM, 1, "TTT?TITTTTTTTIT>?TTT", TYPES_FLOAT, infer_attention_lstm, run_attention_lstm,
       .check = check_attention_lstm, .scratch_size = attention_lstm_scratch, MICROSOFT,
       PARAMS(recurrent_params, INT_OR(recurrent_params, input_forget, 0),
              INT_OR(recurrent_params, hidden_size, -1),
              CHOICE(recurrent_params, direction, "forward|reverse|bidirectional"),
              FLOAT_OR(recurrent_params, clip, INFINITY), STRINGS(recurrent_params, activations),
              FLOATS(recurrent_params, activation_alpha),
              FLOATS(recurrent_params, activation_beta))),
    NULL,
};
