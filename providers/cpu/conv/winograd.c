/* FusedConv for 3x3 kernels at stride 1, with 2.25 or 4 times fewer multiplies. The image is cut
 * into tiles; after a transform, each position in a tile is one matrix product over the channels.
 *
 * The transforms mix a tile's pixels, so a NaN, an infinity or a huge number would spoil results
 * whose windows do not hold it. Such a tile is convolved directly. */
#include "cpu/conv/conv.h"
#include "cpu/conv/winograd_tiles.h"
#include "cpu/registry.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { TAPS = 9, CROSS_TAPS = 5 };

typedef struct {
    const cpu_target *target;
    const gemm_config *gemm;
    const winograd_config *transforms;
    size_t size, positions; /* an output tile's side, and the positions of its square */
    size_t channels, filters;
    float *weights; /* [panel][position][channel][filter of the panel] */
    /* The same for the taps that are not corners. Those are among the positions, unchanged. */
    float *cross;
} winograd_state;

typedef struct {
    tile_grid grid;
    size_t channel_stride, input_stride, output_stride; /* of a tile, and of a position */
} winograd_plan;

static linnet_status *plan_winograd(const op_call *c, step_needs *needs) {
    const winograd_state *s = c->state;
    const gemm_config *gemm = s->gemm;
    winograd_plan *p = c->plan;
    p->channel_stride = round_up(s->channels, gemm->column_unit);
    /* A block's transformed input should stay in L2, but each block streams all the weights. */
    size_t fitting =
        s->target->processor.l2_bytes / 2 / (s->positions * p->channel_stride * sizeof(float));
    TRY(plan_tiles(c, s->size,
                   min_size(max_size(fitting, SHORTEST_BLOCK * gemm->mr), TALLEST_BLOCK * gemm->mr),
                   divide_up(s->filters, gemm->nr), &p->grid));
    size_t block = divide_up(p->grid.count, p->grid.tile_parts);
    p->input_stride = position_stride(block * p->channel_stride);
    p->output_stride = position_stride(block * gemm->nr);
    needs->own_scratch =
        size_product(s->positions * sizeof(float), p->input_stride + p->output_stride) +
        block * sizeof(bool);
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->takes_out_stride = !c->in[LINEAR_RESIDUAL];
    needs->flops = conv_flops(c);
    return NULL;
}

static void multiply_positions(const op_call *c, size_t tiles, size_t filter, const float *inputs,
                               float *outputs) {
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const gemm_config *gemm = s->gemm;
    size_t width = panel_width_at(gemm, filter, s->filters), count = s->channels * width;
    gemm_strip strip = {tiles,
                        width,
                        s->channels,
                        inputs,
                        p->channel_stride,
                        s->weights + filter * s->positions * s->channels,
                        outputs,
                        gemm->nr,
                        .upcoming_count = count};
    for (size_t position = 0; position < s->positions; position++) {
        strip.upcoming = strip.b + count;
        gemm->gemm(&strip);
        strip.a += p->input_stride;
        strip.b += count;
        strip.c += p->output_stride;
    }
}

/* Whether no pixel is so much larger than some result's window that its rounding errors would show
 * there. Each window holds the whole 2 x 2 block that its centre is in. */
static bool is_even(const op_call *c, const winograd_tile *t, size_t tile) {
    const winograd_state *s = c->state;
    tile_place results = output_tile(&((const winograd_plan *)c->plan)->grid, tile, 0);
    float energies[TAPS], least = FLT_MAX / WIDEST_RATIO;
    size_t side = s->size / 2 + 1;
    s->transforms->energies(t, energies);
    for (size_t y = 0; y <= results.rows.end / 2; y++)
        for (size_t x = 0; x <= results.columns.end / 2; x++)
            least = energies[y * side + x] < least ? energies[y * side + x] : least;
    bool even = true;
    for (size_t i = 0; i < side * side; i++)
        even &= energies[i] <= WIDEST_RATIO * least;
    return even;
}

/* Puts a tile's pixels, and zeros for its padding, where their transforms would go. */
static void copy_pixels(const winograd_tile *t) {
    size_t side = t->size + 2, bytes = t->channels * sizeof(float);
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x++) {
            float *to = t->positions + (y * side + x) * t->stride;
            size_t at = t->place.corner + y * t->place.row_stride + x * t->place.pixel_stride;
            if (has_pixel(&t->place, y, x))
                memcpy(to, t->pixels + at, bytes);
            else
                memset(to, 0, bytes);
        }
}

static bool is_corner(size_t tap) {
    return tap % 2 == 0 && tap != TAPS / 2;
}

/* One tap's weights, for the panel that starts at `filter`. */
static float *tap_weights(const winograd_state *s, size_t filter, size_t tap) {
    static const size_t cross_places[TAPS] = {[3] = 1, [4] = 2, [5] = 3, [7] = 4};
    size_t count = s->channels * panel_width_at(s->gemm, filter, s->filters),
           corner = (tap / 6 * (s->size + 2) + tap % 3 / 2) * (s->size + 1);
    return is_corner(tap)
               ? s->weights + filter * s->positions * s->channels + corner * count
               : s->cross + filter * CROSS_TAPS * s->channels + cross_places[tap] * count;
}

/* What transform_output would write, from the pixels that copy_pixels laid out. */
static void convolve_directly(const op_call *c, const winograd_tile *t, size_t filter,
                              const float *pixels) {
    const winograd_state *s = c->state;
    size_t stride = ((const winograd_plan *)c->plan)->input_stride;
    gemm_strip strip = {t->place.columns.end, t->channels, s->channels, .a_stride = stride,
                        .c_stride = t->place.pixel_stride};
    for (size_t y = 0; y < t->place.rows.end; y++) {
        size_t at = t->place.corner + y * t->place.row_stride;
        strip.c = t->pixels + at;
        strip.bias = t->bias;
        strip.addend = t->addend ? t->addend + at : NULL;
        for (size_t tap = 0; tap < TAPS; tap++, strip.bias = NULL, strip.addend = strip.c) {
            strip.a = pixels + ((y + tap / 3) * (s->size + 2) + tap % 3) * stride;
            strip.b = tap_weights(s, filter, tap);
            strip.clamp = tap + 1 == TAPS ? t->clamp : NULL;
            s->gemm->gemm(&strip);
        }
    }
}

/* A thread's scratch. */
typedef struct {
    float *inputs, *outputs;
    bool *is_direct; /* for each tile */
} tile_block;

static void write_tiles(const op_call *c, range tiles, size_t filter, const tile_block *block) {
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const gemm_config *gemm = s->gemm;
    const activation *a = &((const linear_params *)c->params)->activation;
    winograd_tile t = {s->size,
                       block->outputs,
                       p->output_stride,
                       min_size(gemm->nr, s->filters - filter),
                       (float *)c->out[0]->data + filter,
                       .clamp = clamp_of(a)};
    t.bias = c->in[LINEAR_BIAS] ? floats_of(c->in[LINEAR_BIAS]) + filter : NULL;
    t.addend = c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + filter : NULL;
    for (size_t tile = tiles.begin; tile < tiles.end; tile++, t.positions += gemm->nr) {
        t.place = output_tile(&p->grid, tile, output_pixel_stride(c));
        if (block->is_direct[tile - tiles.begin])
            convolve_directly(c, &t, filter,
                              block->inputs + (tile - tiles.begin) * p->channel_stride);
        else
            s->transforms->transform_output(&t);
        for (size_t y = 0; y < t.place.rows.end; y++)
            activate_rest(gemm->isa, a, t.pixels + t.place.corner + y * t.place.row_stride,
                          t.place.columns.end, t.channels, t.place.pixel_stride);
    }
}

static void winograd_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const gemm_config *gemm = s->gemm;
    range tiles = share_of(p->grid.count, p->grid.tile_parts, task % p->grid.tile_parts);
    range panels =
        share_of(divide_up(s->filters, gemm->nr), p->grid.column_parts, task / p->grid.tile_parts);
    float *inputs = scratch_of(c, thread), *outputs = inputs + s->positions * p->input_stride;
    tile_block block = {inputs, outputs, (bool *)(outputs + s->positions * p->output_stride)};
    winograd_tile t = {s->size, inputs, p->input_stride, s->channels, c->in[LINEAR_INPUT]->data};
    for (size_t tile = tiles.begin; tile < tiles.end; tile++, t.positions += p->channel_stride) {
        t.place = input_tile(&p->grid, tile);
        bool direct = block.is_direct[tile - tiles.begin] = !is_even(c, &t, tile);
        (direct ? copy_pixels : s->transforms->transform_input)(&t);
    }
    for (size_t panel = panels.begin; panel < panels.end && !stop_due(); panel++) {
        multiply_positions(c, tiles.end - tiles.begin, panel * gemm->nr, inputs, outputs);
        write_tiles(c, tiles, panel * gemm->nr, &block);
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
    const gemm_config *gemm = s->gemm;
    size_t filter = panel * gemm->nr,
           count = s->channels * panel_width_at(gemm, filter, s->filters);
    float *packed = job->scratch + thread * TAPS * s->channels * gemm->nr;
    gemm->pack(gemm, job->source, 0, (range){filter, min_size(filter + gemm->nr, s->filters)},
               packed);
    s->transforms->transform_weights(s->size, s->weights + filter * s->positions * s->channels,
                                     count, packed, count, count);
    for (size_t tap = 0; tap < TAPS; tap++)
        if (!is_corner(tap))
            memcpy(tap_weights(s, filter, tap), packed + tap * count, count * sizeof(float));
}

static linnet_status *transform_weights(compiler *cc, winograd_state *s,
                                        const weight_source *source) {
    const gemm_config *gemm = s->gemm;
    TRY(store_weights(cc, packed_size(gemm, s->positions * s->channels, s->filters), &s->weights));
    TRY(store_weights(cc, packed_size(gemm, CROSS_TAPS * s->channels, s->filters), &s->cross));
    if (!must_pack(cc))
        return NULL;
    transform_job job = {
        s, source,
        malloc(size_product(cc->threads.size * TAPS * sizeof(float) * gemm->nr, s->channels))};
    NEED(job.scratch);
    team_run(&cc->threads, divide_up(s->filters, gemm->nr), transform_panel, &job);
    free(job.scratch);
    return NULL;
}

/* The time for one image, in multiply-adds of the GEMM kernel. A size of 1 is the direct method. */
static double estimate(const gemm_config *gemm, const weight_source *w, size_t size, size_t height,
                       size_t width) {
    /* Fetching one weight from memory and transforming one number, in those units. */
    double fetch = 1.5 * (double)gemm->column_unit, transform = 20;
    double positions = size == 1 ? 9 : (double)((size + 2) * (size + 2)),
           tiles = (double)(divide_up(height, size) * divide_up(width, size));
    double weights = positions * (double)w->depth * (double)w->columns;
    return weights * (tiles + fetch) +
           (size == 1 ? 0 : transform * tiles * positions * (double)(w->depth + w->columns));
}

static size_t best_size(const gemm_config *gemm, const node *n, const weight_source *w) {
    if (!can_tile(n))
        return 1;
    size_t height = likely_side(n, 1), width = likely_side(n, 2), best = 1;
    /* Larger tiles cost memory and accuracy, so they have to win clearly. */
    for (size_t size = 2; size <= 4; size += 2)
        if (estimate(gemm, w, size, height, width) < 0.9 * estimate(gemm, w, best, height, width))
            best = size;
    return best;
}

static bool accepts_winograd(const cpu_target *target, const node *n) {
    weight_source source = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    return best_size(f32_gemm(target->isa), n, &source) > 1;
}

static linnet_status *prepare_winograd(compiler *cc, node *n, const kernel **chosen,
                                       const void **state) {
    static const kernel small = {"winograd 2x2", sizeof(winograd_plan), plan_winograd,
                                 run_winograd};
    static const kernel large = {"winograd 4x4", sizeof(winograd_plan), plan_winograd,
                                 run_winograd};
    weight_source source = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    size_t size = best_size(f32_gemm(cc->target.isa), n, &source);
    winograd_state *s = REGION_NEW(&cc->g->memory, winograd_state, 1);
    NEED(*state = s);
    *s = (winograd_state){
        &cc->target,   f32_gemm(cc->target.isa), winograd_config_for(cc->target.isa),
        size,          (size + 2) * (size + 2),  source.depth,
        source.columns};
    TRY(transform_weights(cc, s, &source));
    release_packed(cc, n, LINEAR_WEIGHTS);
    *chosen = size == 2 ? &small : &large;
    return NULL;
}

const kernel_candidate winograd_candidate = {"winograd", "3x3 at stride 1, where it is quicker",
                                             accepts_winograd, prepare_winograd};
