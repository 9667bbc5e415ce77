/* FusedConv where each group has one channel in and out, or a few. */
#include "cpu/conv/conv.h"
#include "cpu/registry.h"
#include "ops/walk.h"

#include <math.h>
#include <string.h>

typedef struct {
    window window;
    size_t rows, tasks;
} depthwise_plan;

static linnet_status *plan_depthwise(const op_call *c, step_needs *needs) {
    const depthwise_state *state = c->state;
    depthwise_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    p->rows = (size_t)(p->window.batch * p->window.axes[0].out * p->window.axes[1].out);
    p->tasks = task_count(c->team, p->rows, (size_t)fmin(conv_flops(c) / 2, (double)SIZE_CEILING),
                          PRODUCTS_PER_TASK / 4);
    /* Groups that mix have no other way to do their last channels than to overlap. */
    size_t channels = (size_t)p->window.channels;
    if (state->members == 1 || channels % state->span == 0)
        needs->overwrite = 1u << LINEAR_RESIDUAL;
    if (p->window.axes[0].kernel > 1)
        needs->own_scratch = size_product((size_t)p->window.axes[2].out, channels * sizeof(float));
    needs->flops = conv_flops(c);
    return NULL;
}

/* The floats that each row of the kernel takes. */
static size_t weight_row(const depthwise_state *state, const window *w) {
    return (size_t)w->axes[2].kernel * (state->members > 1
                                            ? state->members * state->config->channel_tile
                                            : (size_t)w->channels);
}

/* Aims at the taps of one output row that lie in the image. Gives how many planes they are in.
 * If each plane has one row of them, those count as rows of one plane. */
static size_t aim_at_taps(const depthwise_state *state, const window *w, int64_t row,
                          const float *input, int64_t first_row, depthwise_row *d) {
    const window_axis *depth = &w->axes[0], *height = &w->axes[1];
    int64_t plane = row / height->out, in_row = w->axes[2].in * w->channels;
    window_taps z = window_taps_at(depth, plane % depth->out),
                y = window_taps_at(height, row % height->out);
    bool is_flat = height->kernel == 1, is_outside = z.begin == z.end || y.begin == y.end;
    d->kernel_rows = (size_t)(is_outside ? 0 : is_flat ? z.end - z.begin : y.end - y.begin);
    d->input_row_stride = (size_t)in_row * (is_flat ? (size_t)height->in * (size_t)depth->dilation
                                                    : (size_t)height->dilation);
    d->input = input;
    d->weights = state->weights;
    if (is_outside)
        return 1;
    plane = plane / depth->out * depth->in + z.origin + z.begin * depth->dilation;
    d->input += (plane * height->in + y.origin + y.begin * height->dilation - first_row) * in_row;
    d->weights += (size_t)(z.begin * height->kernel + y.begin) * weight_row(state, w);
    return is_flat ? 1 : (size_t)(z.end - z.begin);
}

/* Each plane adds to the sums of those before. Those alternate between the output and `spare`,
 * because vectors of channels may overlap. */
static void add_planes(const depthwise_state *state, const window *w, depthwise_row d,
                       size_t planes, float *spare) {
    const activation *clamp = d.clamp;
    float *output = d.output;
    for (size_t left = planes; left; left--) {
        d.clamp = left == 1 ? clamp : NULL;
        d.output = left % 2 ? output : spare;
        state->config->convolve(&d);
        if (left == 1)
            return;
        d.addend = d.output;
        d.bias = state->zeros;
        d.input += w->axes[0].dilation * w->axes[1].in * w->axes[2].in * w->channels;
        d.weights += (size_t)w->axes[1].kernel * weight_row(state, w);
    }
}

/* Of a row, in pixels, between two looks for a stop. */
static int64_t longest_piece(const depthwise_state *state, const window *w) {
    size_t products = size_product((size_t)(w->axes[0].kernel * w->axes[1].kernel),
                                   (size_t)w->axes[2].kernel * state->members *
                                       max_size((size_t)w->channels, LINE_FLOATS));
    return (int64_t)round_up(divide_up((size_t)8 * LONGEST_LANE, max_size(products, 1)), 32);
}

void convolve_rows(const op_call *c, const window *w, range rows, const float *input,
                   int64_t first_row, float *spare) {
    const depthwise_state *state = c->state;
    const activation *a = &((const linear_params *)c->params)->activation;
    const window_axis *width = &w->axes[2];
    window_axis piece = *width;
    int64_t longest = longest_piece(state, w);
    depthwise_row d = {.channels = (size_t)w->channels,
                       .axis = &piece,
                       .bias = c->in[LINEAR_BIAS] ? c->in[LINEAR_BIAS]->data : state->zeros,
                       .clamp = clamp_of(a),
                       .members = state->members,
                       .span = state->span,
                       .vector_stride =
                           (size_t)(w->axes[0].kernel * w->axes[1].kernel) * weight_row(state, w)};
    for (size_t row = rows.begin; row < rows.end && !stop_due(); row++) {
        size_t planes = aim_at_taps(state, w, (int64_t)row, input, first_row, &d);
        for (int64_t first = 0; first < width->out && (!first || !stop_due()); first += longest) {
            size_t at = (row * (size_t)width->out + (size_t)first) * d.channels;
            piece.out = min_int(longest, width->out - first);
            piece.before = width->before - first * width->stride;
            d.addend = c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + at : NULL;
            d.output = (float *)c->out[0]->data + at;
            if (planes == 1)
                state->config->convolve(&d);
            else
                add_planes(state, w, d, planes, spare);
            activate_rest(state->isa, a, d.output, 1, (size_t)piece.out * d.channels, 0);
        }
    }
}

static void depthwise_rows(const op_call *c, range rows, size_t thread) {
    const window *w = &((const depthwise_plan *)c->plan)->window;
    convolve_rows(c, w, rows, c->in[LINEAR_INPUT]->data, 0,
                  w->axes[0].kernel > 1 ? scratch_of(c, thread) : NULL);
}

static linnet_status *run_depthwise(const op_call *c) {
    const depthwise_plan *p = c->plan;
    run_in_parts(c, p->rows, p->tasks, depthwise_rows);
    return NULL;
}

static void pack_taps(instruction_set isa, const weight_source *s, float *packed) {
    size_t channels = s->matrices;
    transpose_floats(isa, packed, channels, s->data, s->taps, channels, s->taps);
    for (float *tap = packed; s->scale && tap < packed + s->taps * channels; tap += channels)
        apply_binary(isa, BINARY_MULTIPLY, tap, tap, 1, s->scale, 1, channels);
}

static size_t mixed_span(size_t lanes, size_t members, size_t channels) {
    return min_size(lanes / members * members, channels);
}

static void pack_groups(size_t lanes, size_t width, const weight_source *s, float *packed) {
    size_t channels = s->matrices * s->depth, span = mixed_span(lanes, s->depth, channels);
    for (size_t first = 0; first < channels; first += span, packed += s->taps * s->depth * lanes)
        for (size_t lane = 0; lane < lanes; lane++) {
            size_t filter = min_size(first, channels - span) + min_size(lane, span - 1);
            const char *at = (const char *)s->data + filter * s->column_stride * sizeof(float);
            float w, scale = s->scale ? s->scale[filter] : 1;
            for (size_t member = 0; member < s->depth; member++)
                for (size_t tap = 0; tap < s->taps; tap++, at += sizeof w) {
                    memcpy(&w, at, sizeof w); /* it may be unaligned */
                    size_t row = tap / width * s->depth + member;
                    packed[(row * width + tap % width) * lanes + lane] = w * scale;
                }
        }
}

linnet_status *pack_depthwise(compiler *cc, node *n, const depthwise_config *config,
                              depthwise_state *state) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    weight_source s = conv_weights(n, w);
    size_t channels = s.matrices * s.depth, lanes = config->channel_tile,
           count = s.taps * s.depth *
                   (s.depth > 1 ? divide_up(channels, mixed_span(lanes, s.depth, channels)) * lanes
                                : channels);
    float *packed;
    TRY(store_weights(cc, count + channels, &packed));
    if (must_pack(cc)) {
        if (s.depth > 1)
            pack_groups(lanes, (size_t)w->dims[w->rank - 1], &s, packed);
        else
            pack_taps(cc->target.isa, &s, packed);
        memset(packed + count, 0, channels * sizeof(float));
    }
    release_packed(cc, n, LINEAR_WEIGHTS);
    *state = (depthwise_state){cc->target.isa, config,  packed,
                               packed + count, s.depth, mixed_span(lanes, s.depth, channels)};
    return NULL;
}

static int64_t last_or_one(int_list list) {
    return list.count ? list.at[list.count - 1] : 1;
}

/* A product for each such group would leave lanes or registers empty. */
static bool can_mix(size_t lanes, const node *n, const weight_source *s) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return 2 * s->depth <= lanes ||
           (s->depth == lanes && w->dims[w->rank - 1] == MIXING_COLUMNS &&
            last_or_one(p->strides) <= 2 && last_or_one(p->dilations) == 1);
}

static bool has_square_groups(const weight_source *s) {
    return s->depth == s->columns && s->matrices != 1 && s->taps * s->depth <= LONGEST_WINDOW;
}

static linnet_status *make_state(compiler *cc, node *n, const depthwise_config *config,
                                 const void **state) {
    depthwise_state *made = REGION_NEW(&cc->g->memory, depthwise_state, 1);
    NEED(*state = made);
    return pack_depthwise(cc, n, config, made);
}

static bool accepts_depthwise(const cpu_target *target, const node *n) {
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    (void)target;
    return has_square_groups(&s) && s.depth == 1;
}

static linnet_status *prepare_depthwise(compiler *cc, node *n, const kernel **chosen,
                                        const void **state) {
    static const kernel tuned = {"depthwise", sizeof(depthwise_plan), plan_depthwise,
                                 run_depthwise};
    *chosen = &tuned;
    return make_state(cc, n, depthwise_config_for(cc->target.isa), state);
}

const kernel_candidate depthwise_candidate = {
    "depthwise", "one channel and one filter in each group", accepts_depthwise, prepare_depthwise};

static bool accepts_narrow_groups(const cpu_target *target, const node *n) {
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    return has_square_groups(&s) && s.depth > 1 &&
           can_mix(narrow_groups_config_for(target->isa)->channel_tile, n, &s);
}

static linnet_status *prepare_narrow_groups(compiler *cc, node *n, const kernel **chosen,
                                            const void **state) {
    static const kernel tuned = {"narrow groups", sizeof(depthwise_plan), plan_depthwise,
                                 run_depthwise};
    *chosen = &tuned;
    return make_state(cc, n, narrow_groups_config_for(cc->target.isa), state);
}

const kernel_candidate narrow_groups_candidate = {"narrow_groups", "groups that fit in a vector",
                                                  accepts_narrow_groups, prepare_narrow_groups};
