/* DynamicQuantizeLSTM with constant weights. The input is quantised once, and the state on every
 * step. */
#include "cpu/quantize/gemm.h"
#include "cpu/recurrent/recurrence.h"
#include "cpu/registry.h"
#include "ops/quantize/contrib_layers.h"

enum { OF_INPUT, OF_STATE, MATRICES };

typedef struct {
    integer_weights weights[MATRICES];
    const float *scales[MATRICES]; /* [direction][column] */
} lstm_state;

typedef struct {
    recurrence_plan steps;
    product_shape shapes[MATRICES];
    /* Bytes of scratch. Each direction has room for the quantised A and for its product's threads.
     */
    size_t rooms_at, a_bytes, room;
} lstm_plan;

static linnet_status *plan_lstm(const op_call *c, step_needs *needs) {
    const lstm_state *state = c->state;
    lstm_plan *p = c->plan;
    const recurrent_sizes *s = &p->steps.sizes;
    plan_recurrence(c, state->weights[OF_STATE].gemm->mr, true, &p->steps);
    p->shapes[OF_INPUT] = (product_shape){1, s->steps * s->batch, s->columns, s->inputs};
    p->shapes[OF_STATE] = (product_shape){1, s->batch, s->columns, s->hidden};
    if (s->steps)
        plan_product(&state->weights[OF_INPUT], NULL, c->team->size, &p->shapes[OF_INPUT]);
    plan_product(&state->weights[OF_STATE], NULL, p->steps.side_by_side ? 1 : c->team->size,
                 &p->shapes[OF_STATE]);
    p->rooms_at = round_up(size_product(p->steps.floats, sizeof(float)), CACHE_LINE);
    p->a_bytes = round_up(max_size(tensor_count(c->in[0]), s->batch * s->hidden), CACHE_LINE);
    p->room = p->a_bytes + size_product(c->team->size, max_size(p->shapes[OF_INPUT].scratch,
                                                                p->shapes[OF_STATE].scratch));
    needs->scratch = p->rooms_at + s->directions * p->room;
    needs->flops = 2.0 * (double)(s->directions * s->steps * s->batch) * (double)s->columns *
                   (double)(s->inputs + s->hidden);
    return NULL;
}

typedef struct {
    product_job job; /* first, so that the two convert */
    product_operands operands;
} lstm_job;

static void locate_direction(const product_job *job, size_t batch, product_operands *operands) {
    *operands = ((const lstm_job *)job)->operands;
    (void)batch;
}

static void multiply(const op_call *c, size_t matrix, const feedback_product *f) {
    const lstm_state *state = c->state;
    const lstm_plan *p = c->plan;
    const product_shape *s = &p->shapes[matrix];
    const quantize_config *kernels = quantize_config_for(state->weights[matrix].target->isa);
    uint8_t *quantized = (uint8_t *)c->scratch + p->rooms_at + f->direction * p->room;
    float limits[2] = {0};
    kernels->extend_limits(limits, f->x, s->rows * s->depth);
    quantization q = quantization_for(limits[0], limits[1]);
    quantized_range to = quantized_range_of(LINNET_UINT8, q.zero_point);
    kernels->quantize(quantized, &to, q.scale, f->x, s->rows * s->depth);
    lstm_job job = {{c, &state->weights[matrix], NULL, s, locate_direction,
                     .whole = {.scales = state->scales[matrix] + f->direction * s->columns,
                               .bias = f->bias,
                               .input_zero_point = q.zero_point,
                               .input_scale = q.scale,
                               .result = {LINNET_FLOAT32},
                               .y = f->y,
                               .stride = s->columns},
                     .scratch = (char *)quantized + p->a_bytes, .scratch_stride = s->scratch,
                     .threads = f->threads},
                    {quantized, s->depth, f->direction}};
    run_product_job(&job.job);
}

static void feed_back(const recurrence *r, const feedback_product *f) {
    multiply(r->call, OF_STATE, f);
}

static linnet_status *run_lstm(const op_call *c) {
    const lstm_plan *p = c->plan;
    recurrence r = {((const lstm_state *)c->state)->weights[OF_STATE].target->isa, c, &p->steps,
                    c->scratch, feed_back};
    for (size_t i = 0; p->steps.sizes.steps && i < p->steps.sizes.directions; i++)
        multiply(c, OF_INPUT,
                 &(feedback_product){i, .x = c->in[RECURRENT_INPUT]->data,
                                     .bias = input_bias(&r, i), .y = input_products(&r, i),
                                     .threads = c->team});
    return run_recurrence(&r);
}

static linnet_status *pack_matrix(compiler *cc, node *n, size_t matrix, lstm_state *state) {
    size_t slot = RECURRENT_WEIGHTS + matrix;
    const tensor *w = &n->inputs[slot]->t, *scales = &n->inputs[lstm_scale_slot(slot)]->t,
                 *zero_points = &n->inputs[lstm_scale_slot(slot) + 1]->t;
    size_t ways = (size_t)w->dims[0], depth = (size_t)w->dims[1], columns = (size_t)w->dims[2];
    float *all_scales = REGION_NEW(&cc->g->memory, float, ways *columns);
    tensor all_zero_points = {zero_points->type,
                              1,
                              true,
                              REGION_NEW(&cc->g->memory, uint8_t, ways * columns),
                              {(int64_t)(ways * columns)}};
    NEED((state->scales[matrix] = all_scales) && all_zero_points.data);
    for (size_t i = 0; i < ways * columns; i++) {
        all_scales[i] = (float)real_at(scales, lstm_place(scales, i / columns, i % columns));
        set_int(&all_zero_points, i,
                int_at(zero_points, lstm_place(zero_points, i / columns, i % columns)));
    }
    return prepack_integers(cc,
                            &(integer_source){w, &all_zero_points, ways, 1, 1, depth, columns,
                                              depth * columns, columns, 1, columns},
                            &state->weights[matrix]);
}

/* The shapes of the constants have been checked if those of the outputs are known. */
static bool has_constant_weights(const node *n) {
    for (size_t slot = RECURRENT_WEIGHTS; slot <= lstm_scale_slot(RECURRENT_FEEDBACK) + 1; slot++)
        if ((slot <= RECURRENT_FEEDBACK || slot > RECURRENT_PEEPHOLES) &&
            (!n->inputs[slot]->t.known || !tensor_count(&n->inputs[slot]->t)))
            return false;
    return n->outputs[0]->t.rank != UNKNOWN_RANK;
}

static bool accepts_integer_lstm(const cpu_target *target, const node *n) {
    (void)target;
    return has_constant_weights(n);
}

static linnet_status *prepare_integer_lstm(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel lstm = {"integer", sizeof(lstm_plan), plan_lstm, run_lstm};
    lstm_state *s = REGION_NEW(&cc->g->memory, lstm_state, 1);
    NEED(*state = s);
    *chosen = &lstm;
    for (size_t i = 0; i < MATRICES; i++)
        TRY(pack_matrix(cc, n, i, s));
    release_packed(cc, n, RECURRENT_WEIGHTS);
    release_packed(cc, n, RECURRENT_FEEDBACK);
    return NULL;
}

const kernel_candidate integer_lstm_candidate = {"integer_lstm", "constant weights",
                                                 accepts_integer_lstm, prepare_integer_lstm};
