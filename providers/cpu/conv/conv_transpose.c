/* FusedSpread, the second half of a ConvTranspose. A product has already given, for each input
 * pixel, what every tap adds to the output. This sums those shares, each output row on its own so
 * that threads need no order. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/registry.h"

#include <string.h>

typedef struct {
    window window; /* slides over the output */
    size_t rows, tasks;
} spread_plan;

static linnet_status *plan_spread(const op_call *c, step_needs *needs) {
    spread_plan *p = c->plan;
    TRY(spread_window(c, &p->window));
    p->rows = (size_t)(p->window.batch * p->window.axes[0].in * p->window.axes[1].in);
    size_t shares = size_product(tensor_count(c->in[0]), c->in[1] ? (size_t)c->in[1]->dims[0] : 1);
    p->tasks = task_count(c->team, p->rows, shares, ELEMENTS_PER_TASK);
    needs->flops = (c->in[1] ? 2 : 1) * (double)shares;
    return NULL;
}

/* The input position whose tap lands on this output position, or -1. */
static int64_t source_of(const window_axis *a, int64_t position, int64_t tap) {
    int64_t distance = position + a->before - tap * a->dilation;
    return distance >= 0 && distance % a->stride == 0 && distance / a->stride < a->out
               ? distance / a->stride
               : -1;
}

/* The input positions from which a tap lands in the output. */
static range sources_of(const window_axis *a, int64_t tap) {
    int64_t offset = tap * a->dilation - a->before,
            begin = offset < 0 ? (a->stride - 1 - offset) / a->stride : 0;
    return (range){
        (size_t)begin,
        (size_t)max_int(min_int((a->in - offset + a->stride - 1) / a->stride, a->out), begin)};
}

/* Adds `count` taps, which are side by side in the output, from some input positions. */
static void add_taps(const op_call *c, float *y, const float *shares, int64_t tap, int64_t count,
                     range x) {
    const window *w = &((const spread_plan *)c->plan)->window;
    const window_axis *a = &w->axes[2];
    int64_t filters = c->out[0]->dims[c->out[0]->rank - 1];
    /* Pixels whose taps overlap go in separate passes, so that no sum waits for the one before. */
    size_t passes = divide_up((size_t)count, (size_t)a->stride);
    for (size_t first = x.begin; first < min_size(x.begin + passes, x.end); first++)
        conv_transpose_config_for(isa_of(c))->add_short(
            y + ((int64_t)first * a->stride + tap * a->dilation - a->before) * filters,
            passes * (size_t)(a->stride * filters),
            shares + (int64_t)first * w->channels + tap * filters, passes * (size_t)w->channels,
            divide_up(x.end - first, passes), (size_t)(count * filters));
}

/* With few filters, taps go along the whole row. */
static void add_short_taps(const op_call *c, float *y, const float *shares) {
    const window_axis *a = &((const spread_plan *)c->plan)->window.axes[2];
    for (int64_t tap = 0, count; tap < a->kernel && !stop_due(); tap += count) {
        count = a->dilation == 1 ? min_int(2 * a->stride, a->kernel - tap) : 1;
        range all = {sources_of(a, tap).begin, sources_of(a, tap + count - 1).end};
        all.end = max_size(all.begin, all.end);
        add_taps(c, y, shares, tap, count, all);
        for (int64_t own = tap; count > 1 && own < tap + count; own++) {
            range x = sources_of(a, own);
            add_taps(c, y, shares, own, 1, (range){x.begin, min_size(x.end, all.begin)});
            add_taps(c, y, shares, own, 1, (range){max_size(x.begin, all.end), x.end});
        }
    }
}

/* `shares` is one kernel row's, at the first pixel of an input row. */
static void add_row(const op_call *c, float *y, const float *shares, size_t filters) {
    instruction_set isa = isa_of(c);
    const window *w = &((const spread_plan *)c->plan)->window;
    const window_axis *a = &w->axes[2];
    for (int64_t x = 0; x < a->out && !stop_due_at((size_t)x, (size_t)w->channels);
         x++, shares += w->channels) {
        window_taps taps = window_taps_at(a, x);
        int64_t adjacent = a->dilation == 1 ? taps.end - taps.begin : 1;
        for (int64_t tap = taps.begin; tap < taps.end; tap += adjacent) {
            float *to = y + (size_t)(taps.origin + tap * a->dilation) * filters;
            const float *from = shares + (size_t)tap * filters;
            apply_binary(isa, BINARY_ADD, to, to, 1, from, 1, (size_t)adjacent * filters);
        }
    }
}

/* The same from an input row and one kernel row of depthwise weights. */
static void add_weighted_row(const op_call *c, float *y, const float *x, const float *weights) {
    const window *w = &((const spread_plan *)c->plan)->window;
    const window_axis *a = &w->axes[2];
    for (int64_t tap = 0;
         tap < a->kernel && !stop_due_at((size_t)tap, (size_t)(a->out * w->channels)); tap++) {
        range inside = sources_of(a, tap);
        int64_t offset = tap * a->dilation - a->before, first = (int64_t)inside.begin;
        if (inside.begin < inside.end)
            conv_transpose_config_for(isa_of(c))->add_weighted(
                y + (first * a->stride + offset) * w->channels, (size_t)(a->stride * w->channels),
                x + first * w->channels, weights + tap * w->channels, inside.end - inside.begin,
                (size_t)w->channels);
    }
}

static void spread_rows(const op_call *c, range rows, size_t thread) {
    const window *w = &((const spread_plan *)c->plan)->window;
    const window_axis *d = &w->axes[0], *h = &w->axes[1], *a = &w->axes[2];
    int64_t filters = c->out[0]->dims[c->out[0]->rank - 1];
    for (int64_t row = (int64_t)rows.begin; row < (int64_t)rows.end && !stop_due(); row++) {
        float *y = clear_until_stop((float *)c->out[0]->data + row * a->in * filters,
                                    (size_t)(a->in * filters) * sizeof(float));
        for (int64_t tap = 0; tap < d->kernel * h->kernel &&
                              !stop_due_at((size_t)tap, (size_t)(a->out * a->kernel * filters));
             tap++) {
            int64_t z = source_of(d, row / h->in % d->in, tap / h->kernel),
                    line = source_of(h, row % h->in, tap % h->kernel);
            if (z < 0 || line < 0)
                continue;
            const float *x =
                floats_of(c->in[0]) +
                ((row / h->in / d->in * d->out + z) * h->out + line) * a->out * w->channels;
            if (c->in[1])
                add_weighted_row(c, y, x, floats_of(c->in[1]) + tap * a->kernel * filters);
            else if (filters <= LINE_FLOATS)
                add_short_taps(c, y, x + tap * a->kernel * filters);
            else
                add_row(c, y, x + tap * a->kernel * filters, (size_t)filters);
        }
    }
    (void)thread;
}

static linnet_status *run_spread(const op_call *c) {
    const spread_plan *p = c->plan;
    run_in_parts(c, p->rows, p->tasks, spread_rows);
    return NULL;
}

const kernel_candidate conv_transpose_candidate = {
    "conv_transpose", "", NULL,
    .kernel = &(const kernel){"sums", sizeof(spread_plan), plan_spread, run_spread}};
