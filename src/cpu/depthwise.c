/* FusedConv over one or two axes, where each group has one channel in and out, or a few. */
#include "cpu/conv.h"

#include <string.h>

typedef struct {
    window window;
    size_t rows, tasks;
} depthwise_plan;

static linnet_status *plan_depthwise(const op_call *c, step_needs *needs) {
    const depthwise_state *state = c->state;
    depthwise_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    p->rows = (size_t)(p->window.batch * p->window.axes[1].out);
    p->tasks = task_count(c->team, p->rows, size_product(tensor_count(c->out[0]), state->members),
                          ELEMENTS_PER_TASK / 2);
    /* Groups that mix have no other way to do their last channels than to overlap. */
    if (state->members == 1 || (size_t)p->window.channels % state->kernels->vector_width == 0)
        needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = conv_flops(c);
    return NULL;
}

void convolve_rows(const op_call *c, const window *w, range rows, const float *input,
                   int64_t first_row) {
    const depthwise_state *state = c->state;
    const window_axis *height = &w->axes[1], *width = &w->axes[2];
    const activation *a = &((const linear_params *)c->params)->activation;
    int64_t in_row = width->in * w->channels,
            weight_row =
                width->kernel * (state->members > 1
                                     ? (int64_t)(state->members * state->kernels->vector_width)
                                     : w->channels);
    size_t out_row = (size_t)(width->out * w->channels);
    depthwise_row d = {.input_row_stride = (size_t)in_row * (size_t)height->dilation,
                       .channels = (size_t)w->channels,
                       .axis = width,
                       .bias = c->in[LINEAR_BIAS] ? c->in[LINEAR_BIAS]->data : state->zeros,
                       .clamp = clamp_of(a),
                       .members = state->members,
                       .vector_stride = (size_t)(height->kernel * weight_row)};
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
}

static void pack_groups(size_t lanes, const weight_source *s, float *packed) {
    size_t channels = s->matrices * s->depth;
    for (size_t first = 0; first < channels; first += lanes, packed += s->taps * s->depth * lanes)
        for (size_t lane = 0; lane < lanes; lane++) {
            size_t filter = min_size(first, channels - lanes) + lane;
            const float *w = (const float *)s->data + filter * s->column_stride;
            float scale = s->scale ? s->scale[filter] : 1;
            for (size_t member = 0; member < s->depth; member++)
                for (size_t tap = 0; tap < s->taps; tap++, w++) {
                    size_t row = tap / MIXING_COLUMNS * s->depth + member;
                    packed[(row * MIXING_COLUMNS + tap % MIXING_COLUMNS) * lanes + lane] =
                        *w * scale;
                }
        }
}

linnet_status *pack_depthwise(compiler *cc, node *n, depthwise_state *state) {
    const kernel_set *kernels = cc->target.kernels;
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    size_t channels = s.matrices * s.depth,
           count = s.taps * s.depth *
                   (s.depth > 1 ? round_up(channels, kernels->vector_width) : channels);
    float *packed;
    TRY(store_weights(cc, count + channels, &packed));
    if (must_pack(cc)) {
        if (s.depth > 1)
            pack_groups(kernels->vector_width, &s, packed);
        else
            pack_taps(kernels, &s, packed);
        memset(packed + count, 0, channels * sizeof(float));
    }
    release_packed(cc, n, LINEAR_WEIGHTS);
    *state = (depthwise_state){kernels, packed, packed + count, s.depth};
    return NULL;
}

static int64_t last_or_one(int_list list) {
    return list.count ? list.at[list.count - 1] : 1;
}

/* A product for each such group would leave lanes or registers empty. */
static bool can_mix(size_t lanes, const node *n, const weight_source *s) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return s->depth >= FEWEST_MEMBERS && lanes % s->depth == 0 && s->matrices * s->depth >= lanes &&
           w->dims[w->rank - 1] == MIXING_COLUMNS && last_or_one(p->strides) <= 2 &&
           last_or_one(p->dilations) == 1;
}

linnet_status *choose_depthwise(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel depthwise = {"depthwise", sizeof(depthwise_plan), plan_depthwise,
                                     run_depthwise};
    static const kernel groups = {"narrow groups", sizeof(depthwise_plan), plan_depthwise,
                                  run_depthwise};
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    weight_source s = conv_weights(n, w);
    if (s.depth != s.columns || s.matrices == 1 || w->rank > 4 ||
        (s.depth != 1 && !can_mix(cc->target.kernels->vector_width, n, &s)))
        return NULL;
    depthwise_state *made = REGION_NEW(&cc->g->memory, depthwise_state, 1);
    NEED(*state = made);
    *chosen = s.depth == 1 ? &depthwise : &groups;
    return pack_depthwise(cc, n, made);
}
