/* float32 RNN, GRU and LSTM. One GEMM multiplies the inputs of all steps, and then each step
 * multiplies only its state. */
#include "cpu/gemm.h"
#include "cpu/layers/choose.h"
#include "cpu/layers/recurrence.h"

/* A GRU that resets first multiplies by its third gate apart, so that is packed apart. */
enum { INPUT_WEIGHTS, FIRST_GATES, LAST_GATE, MATRICES };

typedef struct {
    const cpu_target *target;
    const float *packed[MATRICES]; /* null unless constant */
} recurrent_state;

typedef struct {
    recurrence_plan steps;
    gemm_shape inputs;
    size_t steps_at, packed_at[MATRICES]; /* in the scratch */
} recurrent_plan;

typedef struct {
    recurrence steps; /* first, so that the two convert */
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
    plan_recurrence(c, false, &p->steps);
    p->inputs = (gemm_shape){s->directions, s->steps * s->batch, s->columns, s->inputs};
    if (s->steps)
        gemm_plan(state->target, c->team->size, &p->inputs);
    p->steps_at = round_up(size_product(c->team->size, p->inputs.a_scratch), LINE_FLOATS);
    size_t floats = p->steps_at + p->steps.floats;
    for (size_t i = 0; i < MATRICES; i++) {
        weight_source source = describe(c->params, i, c->in[slot_of(i)]);
        p->packed_at[i] = round_up(floats, LINE_FLOATS);
        if (!state->packed[i])
            floats = p->packed_at[i] + packed_total(state->target->kernels, &source);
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
                         .packed_b = job->packed_b +
                                     direction * packed_size(job->kernels, s->depth, s->columns),
                         .bias = input_bias(r, direction),
                         .c = input_products(r, direction),
                         .a_stride = s->depth,
                         .c_stride = s->columns};
}

typedef struct {
    const recurrent_job *job;
    const feedback_product *product;
    size_t panels, tasks;
} feedback_job;

static void feedback_task(void *context, size_t task, size_t thread) {
    const feedback_job *f = context;
    const feedback_product *p = f->product;
    const kernel_set *kernels = f->job->steps.kernels;
    const recurrent_sizes *s = &f->job->steps.plan->sizes;
    size_t columns = p->columns.end - p->columns.begin;
    const float *packed = f->job->packed[p->columns.begin ? LAST_GATE : FIRST_GATES] +
                          p->direction * packed_size(kernels, s->hidden, columns);
    gemm_strip strip = {.rows = p->rows,
                        .depth = s->hidden,
                        .a = p->x,
                        .a_stride = s->hidden,
                        .c_stride = s->columns};
    range panels = share_of(f->panels, f->tasks, task);
    for (size_t i = panels.begin; i < panels.end; i++) {
        /* To and fro, so that a step starts on the weights that are still in the cache. */
        size_t panel = p->step % 2 ? panels.end - 1 - (i - panels.begin) : i,
               column = panel * kernels->panel_width;
        strip.columns = min_size(kernels->panel_width, columns - column);
        strip.b = packed + column * s->hidden;
        strip.c = p->y + p->columns.begin + column;
        strip.bias = p->bias ? p->bias + p->columns.begin + column : NULL;
        kernels->gemm(&strip);
    }
    (void)thread;
}

static void feed_back(const recurrence *r, const feedback_product *p) {
    size_t columns = p->columns.end - p->columns.begin,
           work = max_size(p->rows, TILE_ROWS) * columns * r->plan->sizes.hidden;
    feedback_job f = {(const recurrent_job *)r, p, divide_up(columns, r->kernels->panel_width)};
    /* One share each, so that a thread's weights stay in its own cache. */
    f.tasks = min_size(min_size(p->threads->size, f.panels), work / PRODUCTS_PER_TASK / 2);
    if (f.tasks > 1) {
        team_run(p->threads, f.tasks, feedback_task, &f);
        return;
    }
    f.tasks = 1;
    feedback_task(&f, 0, 0);
}

static linnet_status *run_recurrent(const op_call *c) {
    static const activation none = {ACTIVATION_NONE};
    const recurrent_state *state = c->state;
    const recurrent_plan *p = c->plan;
    const kernel_set *kernels = state->target->kernels;
    float *scratch = c->scratch;
    recurrent_job job = {{kernels, c, &p->steps, scratch + p->steps_at, feed_back}};
    for (size_t i = 0; i < MATRICES; i++) {
        job.packed[i] = state->packed[i] ? state->packed[i] : scratch + p->packed_at[i];
        if (state->packed[i])
            continue;
        weight_source source = describe(c->params, i, c->in[slot_of(i)]);
        pack_all(kernels, c->team, &source, scratch + p->packed_at[i]);
    }
    input_job inputs = {
        {kernels, &p->inputs, c, &none, job.packed[INPUT_WEIGHTS], .locate = locate_inputs},
        &job.steps};
    if (p->inputs.rows)
        gemm_run(&inputs.gemm, NULL);
    return run_recurrence(&job.steps);
}

static linnet_status *pack_constants(compiler *cc, node *n, recurrent_state *s) {
    for (size_t i = 0; i < MATRICES; i++) {
        const tensor *t = &n->inputs[slot_of(i)]->t;
        if (!t->known || t->rank != 3)
            continue;
        weight_source source = describe(n->params, i, t);
        float *packed;
        TRY(store_weights(cc, packed_total(cc->target.kernels, &source), &packed));
        pack_all(cc->target.kernels, &cc->threads, &source, packed);
        s->packed[i] = packed;
    }
    if (s->packed[INPUT_WEIGHTS])
        release_packed(n, RECURRENT_WEIGHTS);
    if (s->packed[FIRST_GATES])
        release_packed(n, RECURRENT_FEEDBACK);
    return NULL;
}

linnet_status *choose_recurrent(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel recurrent = {"packed", sizeof(recurrent_plan), plan_recurrent,
                                     run_recurrent};
    if (!is_float_layer(n, "LSTM") && !is_float_layer(n, "GRU") && !is_float_layer(n, "RNN"))
        return NULL;
    recurrent_state *s = REGION_NEW(&cc->g->memory, recurrent_state, 1);
    NEED(*state = s);
    s->target = &cc->target;
    *chosen = &recurrent;
    return pack_constants(cc, n, s);
}
