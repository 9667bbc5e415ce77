/* FusedConv with one channel in and out of each group, over one or two axes. */
#include "cpu/conv.h"

#include <string.h>

typedef struct {
    window window;
    size_t rows, tasks;
} depthwise_plan;

static linnet_status *plan_depthwise(const op_call *c, step_needs *needs) {
    depthwise_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    p->rows = (size_t)(p->window.batch * p->window.axes[1].out);
    p->tasks = task_count(c->team, p->rows, tensor_count(c->out[0]), ELEMENTS_PER_TASK / 2);
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = conv_flops(c);
    return NULL;
}

void convolve_rows(const op_call *c, const window *w, range rows, const float *input,
                   int64_t first_row) {
    const depthwise_state *state = c->state;
    const window_axis *height = &w->axes[1], *width = &w->axes[2];
    const activation *a = &((const linear_params *)c->params)->activation;
    int64_t in_row = width->in * w->channels, weight_row = width->kernel * w->channels;
    size_t out_row = (size_t)(width->out * w->channels);
    depthwise_row d = {.input_row_stride = (size_t)in_row * (size_t)height->dilation,
                       .channels = (size_t)w->channels,
                       .axis = width,
                       .clamp = clamp_of(a)};
    d.bias = c->in[LINEAR_BIAS] ? c->in[LINEAR_BIAS]->data
                                : state->weights + height->kernel * weight_row;
    for (size_t row = rows.begin; row < rows.end; row++) {
        window_taps taps = window_taps_at(height, (int64_t)row % height->out);
        d.kernel_rows = (size_t)(taps.end - taps.begin);
        d.input = input;
        if (d.kernel_rows)
            d.input += ((int64_t)row / height->out * height->in + taps.origin +
                        taps.begin * height->dilation - first_row) *
                       in_row;
        d.weights = state->weights + taps.begin * weight_row;
        d.addend =
            c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + row * out_row : NULL;
        d.output = (float *)c->out[0]->data + row * out_row;
        state->kernels->depthwise(&d);
        activate_rest(state->kernels, a, d.output, 1, out_row, 0);
    }
}

static void depthwise_rows(const op_call *c, range rows, size_t thread) {
    convolve_rows(c, &((const depthwise_plan *)c->plan)->window, rows, c->in[LINEAR_INPUT]->data,
                  0);
    (void)thread;
}

static linnet_status *run_depthwise(const op_call *c) {
    const depthwise_plan *p = c->plan;
    run_in_parts(c, p->rows, p->tasks, depthwise_rows);
    return NULL;
}

static void pack_taps(const kernel_set *kernels, const weight_source *s, float *packed) {
    size_t channels = s->matrices;
    kernels->transpose(packed, channels, s->data, s->taps, channels, s->taps);
    for (float *tap = packed; s->scale && tap < packed + s->taps * channels; tap += channels)
        kernels->binary(BINARY_MULTIPLY, tap, tap, 1, s->scale, 1, channels);
    memset(packed + s->taps * channels, 0, channels * sizeof(float));
}

linnet_status *pack_depthwise(compiler *cc, node *n, depthwise_state *state) {
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    float *packed;
    TRY(store_weights(cc, (s.taps + 1) * s.matrices, &packed));
    if (must_pack(cc))
        pack_taps(cc->target.kernels, &s, packed);
    release_packed(n, LINEAR_WEIGHTS);
    *state = (depthwise_state){cc->target.kernels, packed};
    return NULL;
}

linnet_status *choose_depthwise(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel depthwise = {"depthwise", sizeof(depthwise_plan), plan_depthwise,
                                     run_depthwise};
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    weight_source s = conv_weights(n, w);
    if (s.depth != 1 || s.columns != 1 || s.matrices == 1 || w->rank > 4)
        return NULL;
    depthwise_state *made = REGION_NEW(&cc->g->memory, depthwise_state, 1);
    NEED(*state = made);
    *chosen = &depthwise;
    return pack_depthwise(cc, n, made);
}
