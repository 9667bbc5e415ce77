/* float32 RNN, GRU and LSTM. One GEMM multiplies the inputs of all steps, and then each step
 * multiplies only its state. */
#include "cpu/matmul/gemm.h"
#include "cpu/recurrent/recurrence.h"
#include "cpu/registry.h"

/* A GRU that resets first multiplies by its third gate apart, so that is packed apart. */
enum { INPUT_WEIGHTS, FIRST_GATES, LAST_GATE, MATRICES };

typedef struct {
    const cpu_target *target;
    packed_weights weights[MATRICES]; /* all for one config */
} recurrent_state;

typedef struct {
    recurrence_plan steps;
    gemm_shape inputs;
    size_t steps_at, packed_at[MATRICES]; /* in the scratch */
} recurrent_plan;

typedef struct {
    recurrence steps; /* first, so that the two convert */
    const gemm_config *gemm;
    const float *packed[MATRICES];
} recurrent_job;

typedef struct {
    gemm_job gemm; /* first, so that the two convert */
    const recurrence *steps;
} input_job;

static size_t slot_of(size_t matrix) {
    return matrix == INPUT_WEIGHTS ? RECURRENT_WEIGHTS : RECURRENT_FEEDBACK;
}

static weight_source describe(const recurrent_params *p, size_t matrix, const tensor *t) {
    size_t all = (size_t)t->dims[1], depth = (size_t)t->dims[2];
    bool splits = matrix != INPUT_WEIGHTS && p->cell == CELL_GRU && !p->linear_before_reset;
    size_t split = splits ? all / 3 * 2 : all, first = matrix == LAST_GATE ? split : 0;
    return (weight_source){t->data ? (const char *)t->data + first * depth * sizeof(float) : NULL,
                           (size_t)t->dims[0],
                           1,
                           depth,
                           matrix == LAST_GATE ? all - split : split,
                           all * depth,
                           1,
                           depth};
}

static linnet_status *plan_recurrent(const op_call *c, step_needs *needs) {
    const recurrent_state *state = c->state;
    recurrent_plan *p = c->plan;
    const recurrent_sizes *s = &p->steps.sizes;
    const gemm_config *gemm = state->weights[INPUT_WEIGHTS].gemm;
    plan_recurrence(c, gemm->mr, false, &p->steps);
    p->inputs = (gemm_shape){gemm, s->directions, s->steps * s->batch, s->columns, s->inputs};
    if (s->steps)
        gemm_plan(state->target, c->team->size, &p->inputs);
    p->steps_at = round_up(size_product(c->team->size, p->inputs.a_scratch), LINE_FLOATS);
    size_t floats = p->steps_at + p->steps.floats;
    for (size_t i = 0; i < MATRICES; i++) {
        weight_source source = describe(c->params, i, c->in[slot_of(i)]);
        p->packed_at[i] = round_up(floats, LINE_FLOATS);
        if (!state->weights[i].data)
            floats = p->packed_at[i] + packed_total(gemm, &source);
    }
    needs->scratch = size_product(floats, sizeof(float));
    needs->flops = 2.0 * (double)(s->directions * p->inputs.rows) * (double)s->columns *
                   (double)(s->inputs + s->hidden);
    return NULL;
}

static void locate_inputs(const gemm_job *job, size_t direction, gemm_operands *o) {
    const recurrence *r = ((const input_job *)job)->steps;
    const gemm_shape *s = job->shape;
    *o = (gemm_operands){.a = job->call->in[RECURRENT_INPUT]->data,
                         .packed_b =
                             job->packed_b + direction * packed_size(s->gemm, s->depth, s->columns),
                         .bias = input_bias(r, direction),
                         .c = input_products(r, direction),
                         .a_stride = s->depth,
                         .c_stride = s->columns};
}

/* A few rows times a whole packed matrix, shared by bands of columns. */
typedef struct {
    const gemm_config *gemm;
    gemm_strip whole;
    bool backwards;
    size_t band, bands, tasks;
} step_product;

static void multiply_band(const step_product *p, size_t first) {
    const gemm_strip *whole = &p->whole;
    size_t end = min_size(first + p->band, whole->columns), panel = p->gemm->nr;
    gemm_strip strip = *whole;
    for (size_t column = first; column < end; column += panel) {
        strip.columns = min_size(panel, end - column);
        strip.b = whole->b + column * whole->depth;
        strip.c = whole->c + column;
        strip.bias = whole->bias ? whole->bias + column : NULL;
        if (strip.rows == 1 && end - column == p->band) {
            p->gemm->multiply_row(strip.c, strip.a, strip.b, strip.bias, strip.depth);
            return;
        }
        p->gemm->gemm(&strip);
    }
}

static void step_task(void *context, size_t task, size_t thread) {
    const step_product *p = context;
    range bands = share_of(p->bands, p->tasks, task);
    for (size_t i = 0;
         i < bands.end - bands.begin && !stop_due_at(i, p->whole.rows * p->whole.depth); i++)
        multiply_band(p, (p->backwards ? bands.end - 1 - i : bands.begin + i) * p->band);
    (void)thread;
}

static void multiply_step(team *threads, step_product *p) {
    size_t work = max_size(p->whole.rows, p->gemm->mr) * p->whole.columns * p->whole.depth;
    p->band = p->gemm->row_columns;
    p->bands = divide_up(p->whole.columns, p->band);
    /* One share each, so that a thread's weights stay in its own cache. */
    p->tasks =
        max_size(min_size(min_size(threads->size, p->bands), work / PRODUCTS_PER_TASK / 2), 1);
    if (p->tasks > 1)
        team_run(threads, p->tasks, step_task, p);
    else
        step_task(p, 0, 0);
}

static void feed_back(const recurrence *r, const feedback_product *p) {
    const recurrent_sizes *s = &r->plan->sizes;
    size_t first = p->columns.begin, columns = p->columns.end - first;
    const recurrent_job *job = (const recurrent_job *)r;
    const float *packed = job->packed[first ? LAST_GATE : FIRST_GATES];
    gemm_strip whole = {.rows = p->rows,
                        .columns = columns,
                        .depth = s->hidden,
                        .a = p->x,
                        .a_stride = s->hidden,
                        .b = packed + p->direction * packed_size(job->gemm, s->hidden, columns),
                        .c = p->y + first,
                        .c_stride = s->columns,
                        .bias = p->bias ? p->bias + first : NULL};
    /* To and fro, so that a step starts on the weights that are still in the cache. */
    multiply_step(p->threads, &(step_product){job->gemm, whole, p->step % 2});
}

static void multiply_inputs(const recurrent_job *job) {
    static const activation none = {ACTIVATION_NONE};
    const recurrence *r = &job->steps;
    const gemm_shape *s = &((const recurrent_plan *)r->call->plan)->inputs;
    input_job inputs = {{s, r->call, &none, job->packed[INPUT_WEIGHTS], .locate = locate_inputs},
                        r};
    if (s->rows > 1)
        gemm_run(&inputs.gemm, NULL);
    for (size_t direction = 0; s->rows == 1 && direction < s->batches; direction++) {
        gemm_operands o;
        locate_inputs(&inputs.gemm, direction, &o);
        gemm_strip whole = {1,        s->columns,    s->depth, o.a, .b = o.packed_b,
                            .c = o.c, .bias = o.bias};
        multiply_step(r->call->team, &(step_product){job->gemm, whole});
    }
}

static linnet_status *run_recurrent(const op_call *c) {
    const recurrent_state *state = c->state;
    const recurrent_plan *p = c->plan;
    const gemm_config *gemm = state->weights[INPUT_WEIGHTS].gemm;
    float *scratch = c->scratch;
    recurrent_job job = {{gemm->isa, c, &p->steps, scratch + p->steps_at, feed_back}, gemm};
    for (size_t i = 0; i < MATRICES; i++) {
        job.packed[i] = state->weights[i].data ? state->weights[i].data : scratch + p->packed_at[i];
        if (state->weights[i].data)
            continue;
        weight_source source = describe(c->params, i, c->in[slot_of(i)]);
        pack_all(gemm, c->team, &source, scratch + p->packed_at[i]);
    }
    multiply_inputs(&job);
    return run_recurrence(&job.steps);
}

static linnet_status *pack_constants(compiler *cc, node *n, recurrent_state *s) {
    for (size_t i = 0; i < MATRICES; i++) {
        const tensor *t = &n->inputs[slot_of(i)]->t;
        s->weights[i].gemm = f32_gemm(cc->target.isa);
        if (!t->known || t->rank != 3)
            continue;
        weight_source source = describe(n->params, i, t);
        TRY(prepack(cc, &source, &s->weights[i]));
    }
    if (s->weights[INPUT_WEIGHTS].data)
        release_packed(cc, n, RECURRENT_WEIGHTS);
    if (s->weights[FIRST_GATES].data)
        release_packed(cc, n, RECURRENT_FEEDBACK);
    return NULL;
}

static linnet_status *prepare_recurrent(compiler *cc, node *n, const kernel **chosen,
                                        const void **state) {
    static const kernel recurrent = {"packed", sizeof(recurrent_plan), plan_recurrent,
                                     run_recurrent};
    recurrent_state *s = REGION_NEW(&cc->g->memory, recurrent_state, 1);
    NEED(*state = s);
    s->target = &cc->target;
    *chosen = &recurrent;
    return pack_constants(cc, n, s);
}

const kernel_candidate recurrent_candidate = {"recurrent", "float32", accepts_float32,
                                              prepare_recurrent};
