/* FusedConv for 3x3 kernels at stride 1, with 2.25 or 4 times fewer multiplies. The image is cut
 * into tiles; after a transform, each position in a tile is one matrix product over the channels.
 */
#include "cpu/conv.h"
#include "cpu/tiles.h"

#include <stdlib.h>

/* Tiles in a block: enough to pay for streaming the weights, and few enough to share out. */
enum { FEWEST_TILES = 5 * TILE_ROWS, MOST_TILES = 16 * TILE_ROWS };

typedef struct {
    const cpu_target *target;
    size_t size, positions; /* an output tile's side, and the positions of its square */
    size_t channels, filters;
    float *weights; /* [panel][position][channel][filter of the panel] */
} winograd_state;

typedef struct {
    tile_grid grid;
    size_t channel_stride, input_stride, output_stride; /* of a tile, and of a position */
} winograd_plan;

static linnet_status *plan_winograd(const op_call *c, step_needs *needs) {
    const winograd_state *s = c->state;
    const kernel_set *kernels = s->target->kernels;
    winograd_plan *p = c->plan;
    p->channel_stride = round_up(s->channels, kernels->vector_width);
    /* A block's transformed input should stay in L2, but each block streams all the weights. */
    size_t fitting =
        s->target->processor.l2_bytes / 2 / (s->positions * p->channel_stride * sizeof(float));
    TRY(plan_tiles(c, s->size, min_size(max_size(fitting, FEWEST_TILES), MOST_TILES),
                   divide_up(s->filters, kernels->panel_width), &p->grid));
    size_t block = divide_up(p->grid.count, p->grid.tile_parts);
    p->input_stride = position_stride(block * p->channel_stride);
    p->output_stride = position_stride(block * kernels->panel_width);
    needs->own_scratch =
        size_product(s->positions * sizeof(float), p->input_stride + p->output_stride);
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = conv_flops(c);
    return NULL;
}

static void multiply_positions(const op_call *c, size_t tiles, size_t filter, const float *inputs,
                               float *outputs) {
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const kernel_set *kernels = s->target->kernels;
    size_t width = panel_width_at(kernels, filter, s->filters), count = s->channels * width;
    gemm_strip strip = {tiles,
                        width,
                        s->channels,
                        inputs,
                        p->channel_stride,
                        s->weights + filter * s->positions * s->channels,
                        outputs,
                        kernels->panel_width,
                        .upcoming_count = count};
    for (size_t position = 0; position < s->positions; position++) {
        strip.upcoming = strip.b + count;
        kernels->gemm(&strip);
        strip.a += p->input_stride;
        strip.b += count;
        strip.c += p->output_stride;
    }
}

static void write_tiles(const op_call *c, range tiles, size_t filter, float *outputs) {
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const kernel_set *kernels = s->target->kernels;
    const activation *a = &((const linear_params *)c->params)->activation;
    winograd_tile t = {s->size,
                       outputs,
                       p->output_stride,
                       min_size(kernels->panel_width, s->filters - filter),
                       (float *)c->out[0]->data + filter,
                       .clamp = clamp_of(a)};
    t.bias = c->in[LINEAR_BIAS] ? floats_of(c->in[LINEAR_BIAS]) + filter : NULL;
    t.addend = c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + filter : NULL;
    for (size_t tile = tiles.begin; tile < tiles.end; tile++, t.positions += kernels->panel_width) {
        t.place = output_tile(&p->grid, tile, s->filters);
        kernels->winograd_output(&t);
        for (size_t y = 0; y < t.place.rows.end; y++)
            activate_rest(kernels, a, t.pixels + t.place.corner + y * t.place.row_stride,
                          t.place.columns.end, t.channels, s->filters);
    }
}

static void winograd_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const kernel_set *kernels = s->target->kernels;
    range tiles = share_of(p->grid.count, p->grid.tile_parts, task % p->grid.tile_parts);
    range panels = share_of(divide_up(s->filters, kernels->panel_width), p->grid.column_parts,
                            task / p->grid.tile_parts);
    float *inputs = scratch_of(c, thread), *outputs = inputs + s->positions * p->input_stride;
    winograd_tile t = {s->size, inputs, p->input_stride, s->channels, c->in[LINEAR_INPUT]->data};
    for (size_t tile = tiles.begin; tile < tiles.end; tile++, t.positions += p->channel_stride) {
        t.place = input_tile(&p->grid, tile);
        kernels->winograd_input(&t);
    }
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        multiply_positions(c, tiles.end - tiles.begin, panel * kernels->panel_width, inputs,
                           outputs);
        write_tiles(c, tiles, panel * kernels->panel_width, outputs);
    }
}

static linnet_status *run_winograd(const op_call *c) {
    const winograd_plan *p = c->plan;
    team_run(c->team, p->grid.tile_parts * p->grid.column_parts, winograd_task, (void *)c);
    return NULL;
}

typedef struct {
    const winograd_state *state;
    const weight_source *source;
    float *scratch; /* one packed panel for each thread */
} transform_job;

static void transform_panel(void *context, size_t panel, size_t thread) {
    const transform_job *job = context;
    const winograd_state *s = job->state;
    const kernel_set *kernels = s->target->kernels;
    size_t filter = panel * kernels->panel_width,
           count = s->channels * panel_width_at(kernels, filter, s->filters);
    float *packed = job->scratch + thread * 9 * s->channels * kernels->panel_width;
    pack_columns(kernels, job->source, 0,
                 (range){filter, min_size(filter + kernels->panel_width, s->filters)}, packed);
    kernels->winograd_weights(s->size, s->weights + filter * s->positions * s->channels, count,
                              packed, count, count);
}

static linnet_status *transform_weights(compiler *cc, winograd_state *s,
                                        const weight_source *source) {
    const kernel_set *kernels = cc->target.kernels;
    TRY(store_weights(cc, packed_size(kernels, s->positions * s->channels, s->filters),
                      &s->weights));
    if (!must_pack(cc))
        return NULL;
    transform_job job = {
        s, source,
        malloc(size_product(cc->threads.size * 9 * sizeof(float) * kernels->panel_width,
                            s->channels))};
    NEED(job.scratch);
    team_run(&cc->threads, divide_up(s->filters, kernels->panel_width), transform_panel, &job);
    free(job.scratch);
    return NULL;
}

/* The time for one image, in multiply-adds of the GEMM kernel. A size of 1 is the direct method. */
static double estimate(const kernel_set *kernels, const weight_source *w, size_t size,
                       size_t height, size_t width) {
    /* Fetching one weight from memory and transforming one number, in those units. */
    double fetch = 1.5 * (double)kernels->vector_width, transform = 20;
    double positions = size == 1 ? 9 : (double)((size + 2) * (size + 2)),
           tiles = (double)(divide_up(height, size) * divide_up(width, size));
    double weights = positions * (double)w->depth * (double)w->columns;
    return weights * (tiles + fetch) +
           (size == 1 ? 0 : transform * tiles * positions * (double)(w->depth + w->columns));
}

static size_t best_size(const kernel_set *kernels, const node *n, const weight_source *w) {
    if (!can_tile(n))
        return 1;
    size_t height = likely_side(n, 1), width = likely_side(n, 2), best = 1;
    /* Larger tiles cost memory and accuracy, so they have to win clearly. */
    for (size_t size = 2; size <= 4; size += 2)
        if (estimate(kernels, w, size, height, width) <
            0.9 * estimate(kernels, w, best, height, width))
            best = size;
    return best;
}

linnet_status *choose_winograd(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel small = {"winograd 2x2", sizeof(winograd_plan), plan_winograd,
                                 run_winograd};
    static const kernel large = {"winograd 4x4", sizeof(winograd_plan), plan_winograd,
                                 run_winograd};
    weight_source source = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    size_t size = best_size(cc->target.kernels, n, &source);
    if (size == 1)
        return NULL;
    winograd_state *s = REGION_NEW(&cc->g->memory, winograd_state, 1);
    NEED(*state = s);
    *s = (winograd_state){&cc->target, size, (size + 2) * (size + 2), source.depth, source.columns};
    TRY(transform_weights(cc, s, &source));
    release_packed(cc, n, LINEAR_WEIGHTS);
    *chosen = size == 2 ? &small : &large;
    return NULL;
}
