/* FusedConv with a few filters over one or two axes, as ends a model that makes images or sound. */
#include "cpu/conv/conv.h"
#include "cpu/registry.h"

typedef struct {
    instruction_set isa;
    const float *weights; /* [filter][tap][channel] */
} filters_state;

typedef struct {
    window window;
    size_t filters, pixels, tasks;
} filters_plan;

/* What summing a vector's lanes costs, in multiply-adds; and the most pixels for one call, whose
 * inputs stay in the cache for the next filters. */
enum { TOTAL_COST = 8, LONGEST_STRIP = 64 };

static linnet_status *plan_filters(const op_call *c, step_needs *needs) {
    filters_plan *p = c->plan;
    const tensor *w = c->in[LINEAR_WEIGHTS];
    TRY(window_of(c, w, &p->window));
    p->filters = (size_t)w->dims[0];
    p->pixels = tensor_count(c->out[0]) / p->filters;
    p->tasks =
        task_count(c->team, p->pixels, size_product(p->pixels, tensor_count(w)), PRODUCTS_PER_TASK);
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = conv_flops(c);
    return NULL;
}

/* Aims the strip at the pixels from `pixel` on whose windows have the same taps inside the image.
 */
static void aim(const op_call *c, size_t pixel, size_t most, dot_strip *s) {
    const window *w = &((const filters_plan *)c->plan)->window;
    const window_axis *h = &w->axes[1], *a = &w->axes[2];
    int64_t row = (int64_t)pixel / a->out, x = (int64_t)pixel % a->out;
    window_taps down = window_taps_at(h, row % h->out), across = window_taps_at(a, x);
    s->length = (size_t)((across.end - across.begin) * w->channels);
    s->rows = s->length ? (size_t)(down.end - down.begin) : 0;
    s->pixels = min_size(most, window_run_at(a, x));
    if (!s->rows)
        return;
    int64_t y = row / h->out * h->in + down.origin + down.begin * h->dilation;
    s->input =
        floats_of(c->in[LINEAR_INPUT]) + (y * a->in + across.origin + across.begin) * w->channels;
    s->weights = ((const filters_state *)c->state)->weights +
                 (down.begin * a->kernel + across.begin) * w->channels;
}

static void filter_pixels(const op_call *c, range pixels, size_t thread) {
    instruction_set isa = ((const filters_state *)c->state)->isa;
    const filters_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1], *a = &p->window.axes[2];
    const activation *after = &((const linear_params *)c->params)->activation;
    size_t channels = (size_t)p->window.channels;
    dot_strip s = {.filters = p->filters,
                   .pixel_stride = (size_t)a->stride * channels,
                   .input_row_stride = (size_t)h->dilation * (size_t)a->in * channels,
                   .filter_stride = (size_t)(h->kernel * a->kernel) * channels,
                   .weight_row_stride = (size_t)a->kernel * channels,
                   .bias = floats_of(c->in[LINEAR_BIAS])};
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += s.pixels) {
        aim(c, pixel, min_size(pixels.end - pixel, LONGEST_STRIP), &s);
        s.addend =
            c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + pixel * s.filters : NULL;
        s.output = (float *)c->out[0]->data + pixel * s.filters;
        dots_config_for(isa)->convolve(&s);
        if (after->kind)
            apply_activation(isa, after, s.output, s.output, 1, s.pixels * s.filters, 0);
    }
    (void)thread;
}

static linnet_status *run_filters(const op_call *c) {
    const filters_plan *p = c->plan;
    run_in_parts(c, p->pixels, p->tasks, filter_pixels);
    return NULL;
}

static bool has_few_filters(const dots_config *config, const node *n, const weight_source *s) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    const int_list *dilations = &((const window_params *)n->params)->dilations;
    if (s->matrices != 1 || w->rank > 4 ||
        (dilations->count && dilations->at[dilations->count - 1] != 1))
        return false;
    size_t width = (size_t)w->dims[w->rank - 1],
           vectors = s->taps / width * divide_up(width * s->depth, config->kr);
    return vectors <= LONGEST_WINDOW &&
           3 * s->columns * (vectors + TOTAL_COST) < 2 * s->taps * s->depth;
}

static bool accepts_few_filters(const cpu_target *target, const node *n) {
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    return !target->rounds_to_bf16 && has_few_filters(dots_config_for(target->isa), n, &s);
}

static linnet_status *prepare_few_filters(compiler *cc, node *n, const kernel **chosen,
                                          const void **state) {
    static const kernel dots = {"few filters", sizeof(filters_plan), plan_filters, run_filters};
    instruction_set isa = cc->target.isa;
    weight_source s = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    size_t size = s.taps * s.depth;
    float *packed;
    TRY(store_weights(cc, s.columns * size, &packed));
    for (size_t f = 0; must_pack(cc) && f < s.columns; f++) {
        float *out = packed + f * size;
        transpose_floats(isa, out, s.depth, (const char *)s.data + f * size * sizeof(float), s.taps,
                         s.depth, s.taps);
        if (s.scale)
            apply_binary(isa, BINARY_MULTIPLY, out, out, 1, s.scale + f, 0, size);
    }
    release_packed(cc, n, LINEAR_WEIGHTS);
    *chosen = &dots;
    NEED(*state =
             region_copy(&cc->g->memory, &(filters_state){isa, packed}, 1, sizeof(filters_state)));
    return NULL;
}

const kernel_candidate few_filters_candidate = {"few_filters", "too few filters to fill a vector",
                                                accepts_few_filters, prepare_few_filters};
