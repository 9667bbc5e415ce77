/* DepthwiseBlock. Each thread widens a band of rows, convolves it, and keeps the rows that its next
 * band shares. Where the threads' caches hold the whole wide image, all widen it first. */
#include "cpu/conv/conv.h"
#include "cpu/registry.h"

#include <string.h>

typedef struct {
    depthwise_state depthwise; /* first, for convolve_rows */
    packed_weights widening;
    size_t cache_floats;
} block_state;

typedef struct {
    window window; /* over the wide image */
    size_t rows, wide_row, tasks;
    size_t band; /* output rows; 0 if it is not cut */
} block_plan;

enum { TILES_AT_ONCE = 8 };

static linnet_status *plan_block(const op_call *c, step_needs *needs) {
    const block_state *state = c->state;
    block_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    const window_axis *h = &p->window.axes[1];
    p->window.channels = c->in[BLOCK_WEIGHTS]->dims[0];
    p->rows = (size_t)(p->window.batch * h->out);
    p->wide_row = size_product((size_t)p->window.axes[2].in, (size_t)p->window.channels);
    size_t whole = size_product((size_t)(p->window.batch * h->in), p->wide_row),
           threads = c->team->size, reach = (size_t)((h->kernel - 1) * h->dilation + 1),
           stride = (size_t)h->stride;
    p->band = 0;
    if (whole / threads > state->cache_floats / 2 && p->rows / threads * stride >= 3 * reach) {
        size_t fitting = max_size(state->cache_floats / 3 / p->wide_row, 2 * reach);
        p->band = (fitting - reach) / stride + 1;
        needs->own_scratch =
            size_product(min_size(fitting, (size_t)h->in) * sizeof(float), p->wide_row);
    }
    p->tasks = long_task_count(c->team, p->rows, whole, ELEMENTS_PER_TASK / 2);
    /* Each task widens the rows at its edge again. */
    if (p->band)
        p->tasks =
            min_size(p->tasks, max_size(p->rows / threads * stride / (8 * reach), 1) * threads);
    needs->scratch = p->band ? 0 : size_product(whole + 1, sizeof(float));
    needs->flops = conv_flops(c) + 2.0 * (double)whole * (double)c->in[BLOCK_WEIGHTS]->dims[1];
    return NULL;
}

static void widen(const op_call *c, range pixels, float *out) {
    const block_state *state = c->state;
    const gemm_config *gemm = state->widening.gemm;
    const activation *a = &((const block_params *)c->params)->between;
    size_t columns = (size_t)c->in[BLOCK_WEIGHTS]->dims[0],
           depth = (size_t)c->in[BLOCK_WEIGHTS]->dims[1];
    gemm_strip s = {.depth = depth, .a_stride = depth, .c_stride = columns, .clamp = clamp_of(a)};
    for (size_t pixel = pixels.begin; pixel < pixels.end && !stop_due();
         pixel += s.rows, out += s.rows * columns) {
        s.rows = min_size(TILES_AT_ONCE * gemm->mr, pixels.end - pixel);
        s.a = floats_of(c->in[LINEAR_INPUT]) + pixel * depth;
        for (size_t column = 0; column < columns; column += s.columns) {
            s.columns = min_size(gemm->nr, columns - column);
            s.b = state->widening.data + column * depth;
            s.c = out + column;
            s.bias = c->in[BLOCK_BIAS] ? floats_of(c->in[BLOCK_BIAS]) + column : NULL;
            gemm->gemm(&s);
        }
        activate_rest(gemm->isa, a, out, 1, s.rows * columns, 0);
    }
}

/* The wide rows under some output rows of one image. */
static range rows_under(const window_axis *h, range rows) {
    int64_t image = (int64_t)rows.begin / h->out,
            top = (int64_t)rows.begin % h->out * h->stride - h->before,
            bottom = top + (int64_t)(rows.end - rows.begin - 1) * h->stride +
                     (h->kernel - 1) * h->dilation;
    return (range){(size_t)(image * h->in + clamp_int(top, 0, h->in)),
                   (size_t)(image * h->in + clamp_int(bottom + 1, 0, h->in))};
}

static void run_bands(const op_call *c, range part, size_t thread) {
    const block_plan *p = c->plan;
    size_t height = (size_t)p->window.axes[1].out, width = (size_t)p->window.axes[2].in;
    float *wide = scratch_of(c, thread);
    range held = {0};
    for (range rows = {part.begin}; rows.begin < part.end && !stop_due(); rows.begin = rows.end) {
        rows.end = min_size(rows.begin + min_size(p->band, height - rows.begin % height), part.end);
        range needed = rows_under(&p->window.axes[1], rows);
        size_t kept = held.end > needed.begin ? held.end - needed.begin : 0;
        if (kept)
            memmove(wide, wide + (needed.begin - held.begin) * p->wide_row,
                    kept * p->wide_row * sizeof(float));
        widen(c, (range){(needed.begin + kept) * width, needed.end * width},
              wide + kept * p->wide_row);
        convolve_rows(c, &p->window, rows, wide, (int64_t)needed.begin, NULL);
        held = needed;
    }
}

static void widen_part(const op_call *c, range pixels, size_t thread) {
    widen(c, pixels, (float *)c->scratch + pixels.begin * (size_t)c->in[BLOCK_WEIGHTS]->dims[0]);
    (void)thread;
}

static void convolve_part(const op_call *c, range rows, size_t thread) {
    convolve_rows(c, &((const block_plan *)c->plan)->window, rows, c->scratch, 0, NULL);
    (void)thread;
}

static linnet_status *run_block(const op_call *c) {
    const block_plan *p = c->plan;
    size_t pixels = tensor_span(c->in[LINEAR_INPUT], 0, 3);
    if (!p->band && pixels)
        run_in_parts(c, pixels, min_size(p->tasks, pixels), widen_part);
    run_in_parts(c, p->rows, p->tasks, p->band ? run_bands : convolve_part);
    return NULL;
}

static linnet_status *prepare_depthwise_block(compiler *cc, node *n, const kernel **chosen,
                                              const void **state) {
    static const kernel block = {"depthwise", sizeof(block_plan), plan_block, run_block};
    const tensor *w = &n->inputs[BLOCK_WEIGHTS]->t;
    const value *scale = n->inputs[BLOCK_SCALE];
    weight_source source = {w->data,
                            1,
                            1,
                            (size_t)w->dims[1],
                            (size_t)w->dims[0],
                            .row_stride = 1,
                            .column_stride = (size_t)w->dims[1],
                            .scale = scale ? scale->t.data : NULL};
    block_state *s = REGION_NEW(&cc->g->memory, block_state, 1);
    NEED(*state = s);
    *chosen = &block;
    s->cache_floats = cc->target.processor.l2_bytes / sizeof(float);
    s->widening.gemm = f32_gemm(cc->target.isa);
    TRY(prepack(cc, &source, &s->widening));
    release_packed(cc, n, BLOCK_WEIGHTS);
    return pack_depthwise(cc, n, depthwise_config_for(cc->target.isa), &s->depthwise);
}

const kernel_candidate depthwise_block_candidate = {"depthwise_block", "", NULL,
                                                    prepare_depthwise_block};
