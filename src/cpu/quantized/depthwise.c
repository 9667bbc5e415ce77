/* IntegerConv with one channel in and out of each group. Its sums are short enough to be exact in
 * float32, so the float kernel computes them, from a ring of converted input rows. */
#include "cpu/quantized/product.h"

#include <string.h>

/* 255 * 255 * 256 is below 2^24. */
enum { EXACT_TAPS = 256 };

typedef struct {
    code_weights shared;
    /* [tap][channel] twice over, so that the rows can start anywhere, and then a bias of zeros. */
    const float *weights;
} depthwise_state;

typedef struct {
    window window;
    size_t rows, tasks;
    size_t in_row, ring, floats; /* the last is each thread's scratch */
} depthwise_plan;

static linnet_status *plan_depthwise(const op_call *c, step_needs *needs) {
    const tensor *weights = c->in[LINEAR_WEIGHTS];
    depthwise_plan *p = c->plan;
    const window *w = &p->window;
    TRY(window_of(c, weights, &p->window));
    p->rows = (size_t)(w->batch * w->axes[1].out);
    p->tasks = min_size(c->team->size, task_count(c->team, p->rows, tensor_count(c->out[0]),
                                                  ELEMENTS_PER_TASK / 2));
    p->in_row = (size_t)(w->axes[2].in * w->channels);
    p->ring = size_product(round_up(p->in_row, LINE_FLOATS), (size_t)w->axes[1].kernel);
    p->floats = p->ring + round_up((size_t)(w->axes[2].out * w->channels), LINE_FLOATS);
    product_needs(c, size_product(p->floats, sizeof(float)), tensor_span(weights, 1, weights->rank),
                  needs);
    return NULL;
}

/* Brings the ring up to date for an output row, and gives the place in it of the first tap. */
static size_t turn_ring(const op_call *c, size_t row, bool fresh, float *ring) {
    const depthwise_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1];
    const tensor *x = c->in[LINEAR_INPUT], *zero = c->in[INTEGER_INPUT_ZERO];
    int64_t image = (int64_t)row / h->out, top = (int64_t)row % h->out * h->stride,
            turn = h->dilation == 1 ? top % h->kernel : 0,
            kept = fresh || !top || h->dilation > 1 ? 0 : max_int(h->kernel - h->stride, 0);
    code_operand codes = {NULL, x->type, {1, zero ? (int32_t)int_at(zero, 0) : 0}};
    for (int64_t tap = kept; tap < h->kernel; tap++) {
        int64_t y = top - h->before + tap * h->dilation;
        float *slot = ring + (size_t)((turn + tap) % h->kernel) * round_up(p->in_row, LINE_FLOATS);
        if (y < 0 || y >= h->in) {
            memset(slot, 0, p->in_row * sizeof(float));
            continue;
        }
        codes.data = (const uint8_t *)x->data + (size_t)(image * h->in + y) * p->in_row;
        ((const code_weights *)c->state)->kernels->dequantize(slot, &codes, p->in_row);
    }
    return (size_t)turn;
}

static void depthwise_rows(const op_call *c, range rows, size_t thread) {
    const depthwise_state *state = c->state;
    const depthwise_plan *p = c->plan;
    const window_axis *width = &p->window.axes[2];
    size_t channels = (size_t)p->window.channels, height = (size_t)p->window.axes[1].kernel,
           weight_row = (size_t)width->kernel * channels;
    float *ring = scratch_of(c, thread);
    depthwise_row d = {ring,
                       round_up(p->in_row, LINE_FLOATS),
                       channels,
                       width,
                       height,
                       .bias = state->weights + 2 * height * weight_row,
                       .output = ring + p->ring};
    integer_finish f = finish_for(c);
    f.sums = d.output;
    f.float_sums = true;
    f.rows = (size_t)width->out;
    f.columns = f.sums_stride = channels;
    for (size_t row = rows.begin; row < rows.end; row++) {
        d.weights =
            state->weights + (height - turn_ring(c, row, row == rows.begin, ring)) * weight_row;
        state->shared.target->kernels->depthwise(&d);
        finish_part(&state->shared, f, &((const linear_params *)c->params)->activation,
                    row * f.rows * channels, 0);
    }
}

static linnet_status *run_depthwise(const op_call *c) {
    const depthwise_plan *p = c->plan;
    run_in_parts(c, p->rows, p->tasks, depthwise_rows);
    return NULL;
}

static bool is_depthwise(const node *n) {
    if (n->op != &integer_conv_op)
        return false;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    const value *zeros = n->inputs[INTEGER_WEIGHT_ZERO];
    return w->known && (!zeros || zeros->t.known) && w->rank <= 4 && w->dims[0] > 1 &&
           w->dims[0] == ((const window_params *)n->params)->group && w->dims[1] == 1 &&
           tensor_span(w, 2, w->rank) <= EXACT_TAPS;
}

static void pack_taps(const tensor *w, const value *zeros, float *packed) {
    size_t channels = (size_t)w->dims[0], taps = tensor_span(w, 2, w->rank),
           count = taps * channels;
    for (size_t channel = 0; channel < channels; channel++) {
        int64_t zero = zeros ? int_at(&zeros->t, channel % tensor_count(&zeros->t)) : 0;
        for (size_t tap = 0; tap < taps; tap++)
            packed[tap * channels + channel] = (float)(int_at(w, channel * taps + tap) - zero);
    }
    memcpy(packed + count, packed, count * sizeof(float));
    memset(packed + 2 * count, 0, channels * sizeof(float));
}

linnet_status *choose_integer_depthwise(compiler *cc, node *n, const kernel **chosen,
                                        const void **state) {
    static const kernel depthwise = {"integer depthwise", sizeof(depthwise_plan), plan_depthwise,
                                     run_depthwise};
    if (!is_depthwise(n))
        return NULL;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    depthwise_state *s = REGION_NEW(&cc->g->memory, depthwise_state, 1);
    float *packed;
    NEED(*state = s);
    TRY(pack_codes(cc, NULL, &s->shared));
    TRY(store_weights(cc, 2 * tensor_count(w) + (size_t)w->dims[0], &packed));
    if (must_pack(cc))
        pack_taps(w, n->inputs[INTEGER_WEIGHT_ZERO], packed);
    release_packed(cc, n, LINEAR_WEIGHTS);
    s->weights = packed;
    *chosen = &depthwise;
    return NULL;
}
