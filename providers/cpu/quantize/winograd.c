/* IntegerConv for 3x3 kernels at stride 1, exactly, with a quarter of the multiplications. They are
 * of words, which take twice as long. Filters stay bytes and are transformed as they are needed:
 * that is quicker than fetching eight times the memory. */
#include "cpu/conv/winograd_tiles.h"
#include "cpu/quantize/gemm.h"
#include "cpu/registry.h"

#include <math.h>
#include <stdlib.h>

/* A block's tiles are counted in units of the GEMM's mr. */
enum { SHORTEST_INTEGER_BLOCK = 9, TILES_PER_REQUANTIZE = 8 };

typedef struct {
    integer_weights shared;
    const integer_winograd_config *transforms;
    size_t channels, filters, steps, panel_count, panel_bytes;
    char *panels;
} winograd_state;

/* Sizes are in 4-byte numbers. Each thread has inputs, and a panel's filters, sums and pixels. */
typedef struct {
    tile_grid grid;
    size_t tile_stride, input_stride, filter_stride, sum_stride;
    size_t filters_at, sums_at, pixels_at;
} winograd_plan;

static filter_panel *panel_at(const winograd_state *s, size_t panel) {
    return (filter_panel *)(s->panels + panel * s->panel_bytes);
}

/* A block's inputs and sums should stay in L2, but each block transforms all the filters. */
static size_t block_size(const winograd_state *s) {
    size_t mr = s->shared.gemm->mr,
           tile = TILE_POSITIONS * (s->steps + s->shared.gemm->nr) * sizeof(uint32_t);
    return min_size(
        max_size(s->shared.target->processor.l2_bytes / 2 / tile, SHORTEST_INTEGER_BLOCK * mr),
        TALLEST_BLOCK * mr);
}

static linnet_status *plan_winograd(const op_call *c, step_needs *needs) {
    const winograd_state *s = c->state;
    winograd_plan *p = c->plan;
    TRY(plan_tiles(c, TILE_SIDE, block_size(s), s->panel_count, &p->grid));
    size_t width = s->shared.gemm->nr, block = divide_up(p->grid.count, p->grid.tile_parts);
    p->tile_stride = round_up(s->steps, LINE_FLOATS);
    p->input_stride = position_stride(block * p->tile_stride);
    p->filter_stride = position_stride(s->steps * width);
    p->sum_stride = position_stride(block * width);
    p->filters_at = TILE_POSITIONS * p->input_stride;
    p->sums_at = p->filters_at + TILE_SPAN * p->filter_stride;
    p->pixels_at = p->sums_at + TILE_POSITIONS * p->sum_stride;
    size_t scratch = p->pixels_at + width * TILES_PER_REQUANTIZE * TILE_SIDE * TILE_SIDE;
    product_needs(c, scratch * sizeof(uint32_t), TILE_TAPS * s->channels, needs);
    return NULL;
}

static void multiply_positions(const op_call *c, size_t tiles, size_t panel, size_t next,
                               uint32_t *scratch) {
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const char *upcoming = (const char *)panel_at(s, next);
    integer_panel filters = {0};
    integer_strip strip = {s->shared.gemm->method,
                           tiles,
                           s->steps,
                           .a_stride = p->tile_stride * sizeof *scratch,
                           .panel = &filters,
                           .is_fresh = true};
    for (size_t at = 0; at < TILE_POSITIONS; at++) {
        if (at % TILE_SPAN == 0)
            s->transforms->transform_filters(panel_at(s, panel), at / TILE_SPAN, s->steps,
                                             scratch + p->filters_at, p->filter_stride);
        filters.steps = scratch + p->filters_at + at % TILE_SPAN * p->filter_stride;
        strip.a = (const uint8_t *)(scratch + at * p->input_stride);
        strip.sums = (int32_t *)scratch + p->sums_at + at * p->sum_stride;
        strip.upcoming = upcoming + at * (s->panel_bytes / TILE_POSITIONS);
        s->shared.gemm->multiply(&strip);
    }
}

/* Tiles that lie side by side are requantized together, a row of pixels at a time. */
static void write_tiles(const op_call *c, requantization f, range tiles, size_t panel,
                        uint32_t *scratch) {
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    size_t width = s->shared.gemm->nr, filter = panel * width,
           row_stride = width * TILES_PER_REQUANTIZE * TILE_SIDE;
    int32_t *sums = (int32_t *)scratch + p->sums_at, *pixels = (int32_t *)scratch + p->pixels_at;
    f.totals = panel_at(s, panel)->totals;
    f.input_zero_point -= CENTRE;
    f.columns = min_size(width, s->filters - filter);
    f.sums_stride = width;
    for (size_t tile = tiles.begin, count; tile < tiles.end; tile += count) {
        size_t x = tile % p->grid.across;
        count = min_size(min_size(p->grid.across - x, tiles.end - tile), TILES_PER_REQUANTIZE);
        for (size_t i = 0; i < count; i++, sums += width)
            s->transforms->transform_sums(pixels + i * TILE_SIDE * width, row_stride, sums,
                                          p->sum_stride);
        tile_place place = output_tile(&p->grid, tile, s->filters);
        f.rows = min_size(count * TILE_SIDE, (size_t)p->grid.window.axes[2].out - x * TILE_SIDE);
        for (size_t y = 0; y < place.rows.end; y++) {
            f.sums = pixels + y * row_stride;
            requantize_part(&s->shared, f, &((const linear_params *)c->params)->activation,
                            place.corner + y * place.row_stride + filter, filter);
        }
    }
}

static void winograd_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    const tile_grid *g = &p->grid;
    range tiles = share_of(g->count, g->tile_parts, task % g->tile_parts),
          panels = share_of(s->panel_count, g->column_parts, task / g->tile_parts);
    uint32_t *scratch = scratch_of(c, thread);
    requantization f = requantization_for(c);
    integer_tile t = {c->in[LINEAR_INPUT]->data, .padding = (uint8_t)f.input_zero_point,
                      c->in[LINEAR_INPUT]->type == LINNET_INT8, scratch, p->input_stride};
    for (size_t tile = tiles.begin; tile < tiles.end; tile++, t.positions += p->tile_stride) {
        t.place = input_tile(g, tile);
        s->transforms->transform_input(&t);
    }
    for (size_t i = panels.begin; i < panels.end && !stop_due(); i++) {
        multiply_positions(c, tiles.end - tiles.begin, i, i + 1 < panels.end ? i + 1 : i, scratch);
        write_tiles(c, f, tiles, i, scratch);
    }
}

static linnet_status *run_winograd(const op_call *c) {
    const winograd_plan *p = c->plan;
    team_run(c->team, p->grid.tile_parts * p->grid.column_parts, winograd_task, (void *)c);
    return NULL;
}

typedef struct {
    const winograd_state *state;
    integer_source source;
    char *scratch; /* a panel's room for each thread */
    uint32_t *are_light;
} pack_job;

static void pack_task(void *context, size_t panel, size_t thread) {
    const pack_job *job = context;
    const integer_gemm_config *gemm = job->state->shared.gemm;
    int16_t *weights = (int16_t *)(job->scratch + thread * panel_room(gemm, &job->source));
    read_panel(gemm, &job->source, 0, panel * gemm->nr, weights);
    job->are_light[panel] = job->state->transforms->pack_filters(panel_at(job->state, panel),
                                                                 weights, job->state->channels);
}

static linnet_status *pack_filters(compiler *cc, node *n, winograd_state *s, bool *is_exact) {
    const value *zero_points = n->inputs[INTEGER_WEIGHT_ZERO_POINT];
    float *memory;
    TRY(store_weights(cc, s->panel_count * (s->panel_bytes / sizeof(float) + 1), &memory));
    s->panels = (char *)memory;
    pack_job job = {s, describe_filters(n, &n->inputs[LINEAR_WEIGHTS]->t),
                    .are_light = (uint32_t *)panel_at(s, s->panel_count)};
    job.source.zero_points = zero_points ? &zero_points->t : NULL;
    if (must_pack(cc)) {
        NEED(job.scratch = malloc(cc->threads.size * panel_room(s->shared.gemm, &job.source)));
        team_run(&cc->threads, s->panel_count, pack_task, &job);
        free(job.scratch);
    }
    TRY(check_stop());
    *is_exact = true;
    for (size_t i = 0; i < s->panel_count; i++)
        *is_exact &= job.are_light[i] != 0;
    return NULL;
}

/* Times are for one image, in multiplications of a vector of words. */
static bool is_quicker(const node *n, const winograd_state *s) {
    /* Of a vector: of filters at one position, and of a tile's inputs and sums. */
    const double filter_transform = 5, input_transform = 200, output_transform = 200;
    /* Without VNNI, four bytes take longer than two words. */
    const double byte_step = s->shared.gemm->method == MULTIPLY_WORDS ? 1.9 : 1;
    double width = (double)s->shared.gemm->nr, steps = (double)s->steps,
           vectors = 2 * (double)s->panel_count;
    size_t down = likely_side(n, 1), across = likely_side(n, 2);
    double tiles = (double)divide_up(down, TILE_SIDE) * (double)divide_up(across, TILE_SIDE),
           blocks = ceil(tiles / (double)block_size(s));
    return TILE_POSITIONS * steps * vectors * (tiles + filter_transform * blocks) +
               tiles * (input_transform * 2 * steps / width + output_transform * vectors) <
           byte_step * TILE_TAPS * steps / 2 * vectors * (double)down * (double)across;
}

/* NEON's dot products of bytes are eight times as quick as its products of words. */
static bool accepts_integer_winograd(const cpu_target *target, const node *n) {
    return can_tile(n) && ((const window_params *)n->params)->group == 1 &&
           (target->isa != ISA_NEON || byte_method(target) != MULTIPLY_BYTES_DOT);
}

static linnet_status *prepare_integer_winograd(compiler *cc, node *n, const kernel **chosen,
                                               const void **state) {
    static const kernel winograd = {"integer winograd", sizeof(winograd_plan), plan_winograd,
                                    run_winograd};
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    const value *zero_points = n->inputs[INTEGER_WEIGHT_ZERO_POINT];
    winograd_state *s = REGION_NEW(&cc->g->memory, winograd_state, 1);
    NEED(s);
    *s = (winograd_state){.channels = (size_t)w->dims[1], (size_t)w->dims[0]};
    TRY(prepack_integers(cc, NULL, &s->shared));
    size_t width = s->shared.gemm->nr;
    s->shared.gemm = integer_gemm_config_for(cc->target.isa, word_method(&cc->target));
    s->transforms = integer_winograd_config_for(cc->target.isa);
    s->steps = divide_up(s->channels, 2);
    s->panel_count = divide_up(s->filters, width);
    s->panel_bytes = round_up(sizeof(filter_panel) + s->steps * TILE_TAPS * width * 2, CACHE_LINE);
    if (!w->known || (zero_points && !zero_points->t.known) || s->channels < width ||
        s->channels > HEAVIEST_FILTER / TILE_TAPS || !is_quicker(n, s))
        return NULL;
    bool is_exact;
    TRY(pack_filters(cc, n, s, &is_exact));
    if (!is_exact)
        return NULL;
    release_packed(cc, n, LINEAR_WEIGHTS);
    *chosen = &winograd;
    *state = s;
    return NULL;
}

const kernel_candidate integer_winograd_candidate = {
    "integer_winograd", "constant 3x3 weights at stride 1, where it is exact and quicker",
    accepts_integer_winograd, prepare_integer_winograd};
