/* IntegerConv with one channel in and out of each group. Its sums are short enough to be exact in
 * float32. */
#include "cpu/quantize/gemm.h"
#include "cpu/registry.h"

#include <string.h>

/* Narrow images requantize several rows together, up to about this many pixels. */
enum { PIXELS_PER_REQUANTIZE = 32 };

typedef struct {
    integer_weights shared;
    const float *weights; /* [tap][channel] */
    const int32_t *totals;
} depthwise_state;

typedef struct {
    window window;
    integer_windows shape;
    size_t rows, tasks, rows_per_requantize;
    size_t padding_at, sums_at; /* in each thread's scratch, after the table of pixels */
} depthwise_plan;

static linnet_status *plan_depthwise(const op_call *c, step_needs *needs) {
    depthwise_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    const window_axis *h = &p->window.axes[1], *w = &p->window.axes[2];
    size_t taps = (size_t)(h->kernel * w->kernel), channels = (size_t)p->window.channels,
           out = (size_t)w->out;
    bool shares = w->dilation == 1 && shares_loads((size_t)w->kernel, (size_t)w->stride);
    size_t width = shares ? (size_t)w->kernel : 1, stride = shares ? (size_t)w->stride : 1;
    p->shape = (integer_windows){taps / width,
                                 width,
                                 stride,
                                 channels,
                                 c->in[LINEAR_INPUT]->type == LINNET_INT8,
                                 .weights = ((const depthwise_state *)c->state)->weights};
    p->rows = (size_t)(p->window.batch * h->out);
    p->tasks = task_count(c->team, p->rows, tensor_count(c->out[0]), ELEMENTS_PER_TASK / 2);
    p->rows_per_requantize = max_size(PIXELS_PER_REQUANTIZE / max_size(out, 1), 1);
    p->padding_at =
        round_up(p->shape.lines * line_length(width, stride) * sizeof(uint8_t *), CACHE_LINE);
    p->sums_at = p->padding_at + round_up(channels, CACHE_LINE);
    size_t sums =
        size_product(p->rows_per_requantize * out + WINDOWS_AT_ONCE, channels * sizeof(int32_t));
    product_needs(c, p->sums_at + sums + CACHE_LINE, taps, needs);
    return NULL;
}

/* Points at the pixels of the windows from `first` on, in one output row. */
static void point_at_pixels(const op_call *c, size_t row, size_t first, const uint8_t *padding,
                            const uint8_t **table) {
    const depthwise_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1], *w = &p->window.axes[2];
    const size_t length = line_length(p->shape.width, p->shape.stride),
                 channels = p->shape.channels, step = (size_t)w->stride / p->shape.stride;
    const uint8_t *input = c->in[LINEAR_INPUT]->data;
    int64_t image = (int64_t)row / h->out, y = (int64_t)row % h->out * h->stride - h->before;
    for (int64_t i = 0; i < h->kernel; i++, y += h->dilation) {
        size_t inside = y >= 0 && y < h->in ? (size_t)w->in : 0,
               start = (size_t)(image * h->in + y) * (size_t)w->in;
        for (int64_t tap = 0; tap < w->kernel; tap += (int64_t)p->shape.width) {
            size_t x = (size_t)((int64_t)first * w->stride - w->before + tap * w->dilation);
            for (size_t left = length; left; left--, x += step)
                *table++ = x < inside ? input + (start + x) * channels : padding;
        }
    }
}

/* A vector would read past the input's end from its last pixels, so those are read from a copy. */
static void copy_last_pixels(const tensor *x, const integer_windows *d, uint8_t *copy) {
    size_t size = min_size(tensor_count(x), WIDEST_VECTOR);
    const uint8_t *last = (const uint8_t *)x->data + tensor_count(x) - size;
    for (size_t i = 0; i < d->lines * line_length(d->width, d->stride); i++) {
        size_t at = (uintptr_t)d->pixels[i] - (uintptr_t)last;
        if (at < size)
            d->pixels[i] = memcpy(copy + at, last + at, d->channels);
    }
}

static void depthwise_rows(const op_call *c, range rows, size_t thread) {
    const depthwise_state *state = c->state;
    const depthwise_plan *p = c->plan;
    const integer_depthwise_config *kernels =
        integer_depthwise_config_for(state->shared.target->isa);
    size_t out = (size_t)p->window.axes[2].out;
    void *scratch = scratch_of(c, thread);
    uint8_t *padding = (uint8_t *)scratch + p->padding_at;
    int32_t *sums = (int32_t *)((char *)scratch + p->sums_at);
    integer_windows d = p->shape;
    requantization f = requantization_for(c);
    f.input_zero_point -= d.is_signed ? 0x80 : 0;
    f.totals = state->totals;
    f.sums = sums;
    f.columns = f.sums_stride = d.channels;
    d.pixels = scratch;
    memset(padding, f.input_zero_point, d.channels);
    for (size_t row = rows.begin; row < rows.end && !stop_due(); row += p->rows_per_requantize) {
        size_t count = min_size(p->rows_per_requantize, rows.end - row);
        for (size_t i = 0; i < count; i++)
            for (size_t x = 0; x < out && !stop_due_at(x, 1024); x += WINDOWS_AT_ONCE) {
                point_at_pixels(c, row + i, x, padding, d.pixels);
                if (d.channels < kernels->channel_tile)
                    copy_last_pixels(c->in[LINEAR_INPUT], &d, padding + WIDEST_VECTOR);
                d.sums = sums + (i * out + x) * d.channels;
                kernels->sum_windows(&d);
            }
        f.rows = count * out;
        requantize_part(&state->shared, f, &((const linear_params *)c->params)->activation,
                        row * out * d.channels, 0);
    }
}

static linnet_status *run_depthwise(const op_call *c) {
    const depthwise_plan *p = c->plan;
    run_in_parts(c, p->rows, p->tasks, depthwise_rows);
    return NULL;
}

static bool accepts_integer_depthwise(const cpu_target *target, const node *n) {
    (void)target;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return has_exact_float_sums(n) && w->rank <= 4 && w->dims[0] > 1 &&
           w->dims[0] == ((const window_params *)n->params)->group && w->dims[1] == 1;
}

static linnet_status *prepare_integer_depthwise(compiler *cc, node *n, const kernel **chosen,
                                                const void **state) {
    static const kernel depthwise = {"integer depthwise", sizeof(depthwise_plan), plan_depthwise,
                                     run_depthwise};
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    depthwise_state *s = REGION_NEW(&cc->g->memory, depthwise_state, 1);
    float *packed;
    NEED(*state = s);
    TRY(prepack_integers(cc, NULL, &s->shared));
    TRY(store_weights(cc, tensor_count(w) + max_size((size_t)w->dims[0], WIDEST_VECTOR), &packed));
    int32_t *totals = (int32_t *)packed + tensor_count(w);
    if (must_pack(cc))
        pack_as_floats(n, packed, memset(totals, 0, WIDEST_VECTOR * sizeof *totals));
    release_packed(cc, n, LINEAR_WEIGHTS);
    s->weights = packed;
    s->totals = totals;
    *chosen = &depthwise;
    return NULL;
}

const kernel_candidate integer_depthwise_candidate = {
    "integer_depthwise", "constant weights, one filter for each channel", accepts_integer_depthwise,
    prepare_integer_depthwise};
