#include "cpu/conv/planar.h"

#include "cpu/registry.h"

#include <string.h>

enum {
    MOST_CHANNELS = 16,
    MOST_DEPTH = 512,
    LONGEST_REACH = 64,
    TILE_FLOATS = 6144,
    WIDEST_TILE = 256
};

/* A tile's rows lie `pitch` apart in the planes of both its input and its output. */
typedef struct {
    window window;
    size_t filters, height, width, down, across, tiles, tasks;
    size_t pitch, in_plane, out_plane, depth;
    size_t row_at; /* in a thread's scratch, after those planes: one row, as it is converted */
    uint32_t offsets[MOST_DEPTH];
} planar_plan;

static void plan_tiles(planar_plan *p, size_t unit) {
    const window_axis *h = &p->window.axes[1], *a = &p->window.axes[2];
    size_t channels = (size_t)p->window.channels,
           pixels = TILE_FLOATS / max_size(channels, p->filters);
    p->across = divide_up((size_t)a->out, h->out == 1 ? pixels : WIDEST_TILE);
    p->width = divide_up((size_t)a->out, p->across);
    p->pitch = p->width + window_reach(a);
    p->down = divide_up((size_t)h->out, max_size(pixels / p->pitch, 4 * window_reach(h) + 1));
    p->height = divide_up((size_t)h->out, p->down);
    /* An odd number of cache lines keeps the planes in different sets. */
    p->out_plane = round_up(round_up(p->height * p->pitch, unit), LINE_FLOATS) | LINE_FLOATS;
    p->in_plane =
        round_up(p->out_plane + window_reach(h) * p->pitch + window_reach(a), LINE_FLOATS) |
        LINE_FLOATS;
    p->depth = 0;
    for (size_t channel = 0; channel < channels; channel++)
        for (int64_t y = 0; y < h->kernel; y++)
            for (int64_t x = 0; x < a->kernel; x++)
                p->offsets[p->depth++] =
                    (uint32_t)(channel * p->in_plane + (size_t)(y * h->dilation) * p->pitch +
                               (size_t)(x * a->dilation));
}

static linnet_status *plan_planar(const op_call *c, step_needs *needs) {
    planar_plan *p = c->plan;
    const tensor *w = c->in[LINEAR_WEIGHTS];
    TRY(window_of(c, w, &p->window));
    p->filters = (size_t)w->dims[0];
    plan_tiles(p, planar_config_for(((const planar_state *)c->state)->isa)->pixel_tile);
    p->tiles = (size_t)p->window.batch * p->down * p->across;
    p->tasks = task_count(c->team, p->tiles, size_product(tensor_count(c->out[0]), p->depth),
                          PRODUCTS_PER_TASK);
    p->row_at = (size_t)p->window.channels * p->in_plane + p->filters * p->out_plane;
    needs->own_scratch =
        (p->row_at + LINE_FLOATS + p->pitch * max_size((size_t)p->window.channels, p->filters)) *
        sizeof(float);
    needs->flops = conv_flops(c);
    return NULL;
}

typedef struct {
    int64_t image, top, left;
    size_t height, width;
    float *row;
} tile;

static void load_planes(const op_call *c, const tile *t, float *planes) {
    const planar_state *s = c->state;
    const planar_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1], *a = &p->window.axes[2];
    size_t channels = (size_t)p->window.channels;
    int64_t left = t->left - a->before, begin = max_int(left, 0),
            end = min_int(left + (int64_t)p->pitch, a->in);
    memset(planes, 0, channels * p->in_plane * sizeof(float));
    for (size_t row = 0; begin < end && row < t->height + window_reach(h); row++) {
        int64_t y = t->top - h->before + (int64_t)row;
        if (y < 0 || y >= h->in)
            continue;
        size_t first = (size_t)((t->image * h->in + y) * a->in + begin) * channels,
               pixels = (size_t)(end - begin);
        if (s->read)
            s->read(c, t->row, first, pixels * channels);
        transpose_floats(s->isa, planes + row * p->pitch + (begin - left), p->in_plane,
                         s->read ? t->row : floats_of(c->in[LINEAR_INPUT]) + first, channels,
                         pixels, channels);
    }
}

static void finish_floats(const op_call *c, size_t first, size_t count) {
    instruction_set isa = ((const planar_state *)c->state)->isa;
    float *y = (float *)c->out[0]->data + first;
    if (c->in[LINEAR_RESIDUAL])
        apply_binary(isa, BINARY_ADD, y, y, 1, floats_of(c->in[LINEAR_RESIDUAL]) + first, 1, count);
    apply_activation(isa, &((const linear_params *)c->params)->activation, y, y, 1, count, 0);
}

static void store_planes(const op_call *c, const tile *t, const float *planes) {
    const planar_state *s = c->state;
    const planar_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1], *a = &p->window.axes[2];
    for (size_t row = 0; row < t->height; row++) {
        size_t at =
            (size_t)((t->image * h->out + t->top + (int64_t)row) * a->out + t->left) * p->filters;
        transpose_floats(s->isa, s->write ? t->row : (float *)c->out[0]->data + at, p->filters,
                         planes + row * p->pitch, p->out_plane, p->filters, t->width);
        if (s->write)
            s->write(c, t->row, at, t->width);
        else
            finish_floats(c, at, t->width * p->filters);
    }
}

static void convolve_tiles(const op_call *c, range tiles, size_t thread) {
    const planar_state *state = c->state;
    const planar_plan *p = c->plan;
    float *inputs = scratch_of(c, thread),
          *outputs = inputs + (size_t)p->window.channels * p->in_plane;
    for (size_t i = tiles.begin; i < tiles.end; i++) {
        size_t top = i / p->across % p->down * p->height, left = i % p->across * p->width;
        tile t = {(int64_t)(i / p->across / p->down),
                  (int64_t)top,
                  (int64_t)left,
                  min_size(p->height, (size_t)p->window.axes[1].out - top),
                  min_size(p->width, (size_t)p->window.axes[2].out - left),
                  inputs + p->row_at};
        load_planes(c, &t, inputs);
        planar_config_for(state->isa)
            ->convolve(&(planar_strip){
                t.height * p->pitch, p->filters, p->depth, inputs, p->offsets, state->weights,
                state->write ? NULL : floats_of(c->in[LINEAR_BIAS]), outputs, p->out_plane});
        store_planes(c, &t, outputs);
    }
}

static linnet_status *run_planar(const op_call *c) {
    const planar_plan *p = c->plan;
    run_in_parts(c, p->tiles, p->tasks, convolve_tiles);
    return NULL;
}

const kernel planar_kernel = {"planar", sizeof(planar_plan), plan_planar, run_planar};

bool suits_planes(const node *n) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    size_t taps = tensor_span(w, 2, w->rank), channels = (size_t)w->dims[1];
    for (size_t i = 0; i < p->strides.count; i++)
        if (p->strides.at[i] != 1)
            return false;
    for (size_t i = 0; i < p->dilations.count && 2 + i < (size_t)w->rank; i++)
        if (p->dilations.at[i] > LONGEST_REACH / w->dims[2 + i])
            return false;
    return p->group == 1 && w->rank <= 4 && taps > 1 && channels <= MOST_CHANNELS &&
           taps * channels <= MOST_DEPTH;
}

static bool accepts_planar(const cpu_target *target, const node *n) {
    return !target->rounds_to_bf16 && suits_planes(n) &&
           (size_t)n->inputs[LINEAR_WEIGHTS]->t.dims[0] <= planar_config_for(target->isa)->lanes;
}

static linnet_status *prepare_planar(compiler *cc, node *n, const kernel **chosen,
                                     const void **state) {
    instruction_set isa = cc->target.isa;
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    size_t depth = s.taps * s.depth;
    float *packed;
    TRY(store_weights(cc, depth * s.columns, &packed));
    if (must_pack(cc))
        transpose_floats(isa, packed, s.columns, s.data, depth, s.columns, depth);
    if (must_pack(cc) && s.scale)
        binary_functions_for(isa)[BINARY_MULTIPLY].loop_rows(packed, packed, s.scale, depth,
                                                             s.columns);
    release_packed(cc, n, LINEAR_WEIGHTS);
    *chosen = &planar_kernel;
    NEED(*state =
             region_copy(&cc->g->memory, &(planar_state){isa, packed}, 1, sizeof(planar_state)));
    return NULL;
}

const kernel_candidate planar_candidate = {
    "planar", "stride 1, few channels, and filters that fit in a vector", accepts_planar,
    prepare_planar};
