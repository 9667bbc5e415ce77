/* FusedConv for 3x3 kernels at stride 1, with 2.25 or 4 times fewer multiplies. The image is cut
 * into tiles; after a transform, each position in a tile is one matrix product over a group's
 * channels.
 *
 * The transforms mix a tile's pixels, so a NaN, an infinity or a huge number would spoil results
 * whose windows do not hold it. Such a tile is convolved directly. */
#include "cpu/conv/winograd_tiles.h"
#include "cpu/conv/winograd_weights.h"
#include "cpu/registry.h"
#include "ops/rows.h"

#include <float.h>
#include <string.h>

/* Transformed inputs are [slice][position][tile][channel of the slice], so that each panel reads
 * them from first to last. */
typedef struct {
    tile_grid grid;
    size_t input_stride, paired_stride, output_stride; /* between positions */
    /* Floats into a thread's scratch, which starts with the room for a slice of weights. */
    size_t pixels_at, outputs_at, inputs_at, paired_at, sorted_at, sites_at;
} winograd_plan;

/* Finding a tile takes divisions, so a task does it once for all its panels. */
typedef struct {
    tile_place input, output;
} tile_site;

/* Each block of tiles transforms or fetches all the weights, and each share of the panels
 * transforms or fetches all its block's pixels. This gives the count of blocks with which threads
 * repeat least. */
static size_t best_tile_parts(const winograd_state *s, size_t tiles, size_t threads) {
    size_t best = 1, least = SIZE_MAX;
    for (size_t parts = 1; parts <= threads; parts++) {
        size_t cost =
            WEIGHT_COST * s->groups * s->filters * parts + PIXEL_COST * tiles * (threads / parts);
        if (threads % parts == 0 && cost < least) {
            best = parts;
            least = cost;
        }
    }
    return best;
}

static void plan_scratch(const winograd_state *s, winograd_plan *p) {
    size_t block = divide_up(p->grid.count, p->grid.tile_parts),
           products = size_product(s->slices, s->positions), paired = s->facts ? products : 0;
    p->input_stride = position_stride(block * s->slice_depth);
    p->paired_stride = sorted_rows_floats(block, s->slice_depth);
    p->output_stride = position_stride(block * s->gemm->nr);
    p->pixels_at = slice_room(s);
    p->outputs_at = p->pixels_at + s->positions * s->slice_depth;
    p->inputs_at = p->outputs_at + s->positions * p->output_stride;
    p->paired_at = size_sum(p->inputs_at, size_product(products, p->input_stride));
    p->sorted_at = size_sum(p->paired_at, size_product(paired, p->paired_stride));
    p->sites_at = size_sum(p->sorted_at, size_product(paired, sizeof(sorted_rows) / sizeof(float)));
}

/* A block's transformed input should stay in L2, unless its tiles share the making of weights. */
static size_t tallest_block(const winograd_state *s) {
    size_t fitting =
               s->target->processor.l2_bytes / 2 / (s->positions * s->channels * sizeof(float)),
           most = TALLEST_BLOCK * s->gemm->mr,
           fewest = s->facts ? most / 2 + PAIRED_ROWS : SHORTEST_BLOCK * s->gemm->mr;
    return s->transformed ? min_size(max_size(fitting, fewest), most) : most;
}

static linnet_status *plan_winograd(const op_call *c, step_needs *needs) {
    const winograd_state *s = c->state;
    winograd_plan *p = c->plan;
    size_t tallest = tallest_block(s);
    TRY(plan_tiles(c, s->size, tallest, s->panels, &p->grid));
    size_t share = divide_up(p->grid.count, best_tile_parts(s, p->grid.count, c->team->size));
    if (share && share < tallest)
        TRY(plan_tiles(c, s->size, share, s->panels, &p->grid));
    plan_scratch(s, p);
    needs->own_scratch =
        size_sum(size_product(p->sites_at, sizeof(float)), tallest * sizeof(tile_site));
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->takes_out_stride = !c->in[LINEAR_RESIDUAL];
    needs->flops = conv_flops(c);
    return NULL;
}

/* One task's tiles, at one slice of the weights. */
typedef struct {
    const op_call *call;
    const winograd_plan *plan;
    weight_slice slice;
    size_t tiles;
    tile_site *sites;
    float *scratch;
    /* In the slice's group. They come first, and the rest are convolved directly. */
    size_t even_tiles;
} tile_block;

/* The product at one position, without its weights. */
static gemm_strip product_at(const tile_block *b, size_t position) {
    const winograd_state *s = b->slice.state;
    const winograd_plan *p = b->plan;
    return (gemm_strip){b->even_tiles,
                        slice_width(b->slice),
                        slice_depth(b->slice),
                        b->scratch + p->inputs_at +
                            (b->slice.index * s->positions + position) * p->input_stride,
                        s->slice_depth,
                        .c = b->scratch + p->outputs_at + position * p->output_stride,
                        .c_stride = s->gemm->nr};
}

/* For each of the slice's positions, if products are paired. */
static sorted_rows *sorted_inputs(const tile_block *b) {
    return (sorted_rows *)(b->scratch + b->plan->sorted_at) +
           b->slice.index * b->slice.state->positions;
}

/* After the last slice of all comes the first, for the next task. */
static weight_slice next_slice(weight_slice at) {
    const winograd_state *s = at.state;
    if (at.index + 1 < s->slices)
        return (weight_slice){s, at.group, at.filter, at.index + 1};
    if (at.filter + s->gemm->nr < s->filters)
        return (weight_slice){s, at.group, at.filter + s->gemm->nr};
    return (weight_slice){s, (at.group + 1) % s->groups};
}

/* Meanwhile, each position fetches a part of the weights that come next. */
static void multiply_positions(const tile_block *b, const winograd_weights *w) {
    const winograd_state *s = b->slice.state;
    const sorted_rows *sorted = s->facts ? sorted_inputs(b) : NULL;
    gemm_strip strip = product_at(b, 0);
    size_t side = s->size + 2, stride = w->stride;
    if (s->transformed) {
        strip.b = transformed_slice(b->slice);
        stride = strip.upcoming_count = strip.depth * strip.columns;
        strip.upcoming = strip.b + stride;
    } else {
        strip.upcoming = stored_slice(next_slice(b->slice), &strip.upcoming_count);
        strip.upcoming_count /= s->positions;
    }
    for (size_t y = 0; y < side; y++) {
        if (!s->transformed) {
            s->transforms->transform_weights(w, y);
            strip.b = w->positions;
        }
        for (size_t x = 0; x < side; x++) {
            strip.addend = b->slice.index ? strip.c : NULL;
            if (!sorted || !multiply_paired(s->gemm, &strip, sorted++, b->slice.filter))
                s->gemm->gemm(&strip);
            strip.a += b->plan->input_stride;
            strip.b += stride;
            strip.c += b->plan->output_stride;
            strip.upcoming += strip.upcoming_count;
        }
    }
}

/* Whether no pixel is so much larger than some result's window that its rounding errors would show
 * there. Each window holds the whole 2 x 2 block that its centre is in. */
static bool is_even(const winograd_state *s, winograd_tile t, const tile_place *results) {
    t.channels = s->channels;
    float energies[TAPS], least = FLT_MAX / WIDEST_RATIO;
    size_t side = s->size / 2 + 1;
    s->transforms->energies(&t, energies);
    for (size_t y = 0; y <= results->rows.end / 2; y++)
        for (size_t x = 0; x <= results->columns.end / 2; x++)
            least = energies[y * side + x] < least ? energies[y * side + x] : least;
    bool even = true;
    for (size_t i = 0; i < side * side; i++)
        even &= energies[i] <= WIDEST_RATIO * least;
    return even;
}

/* Puts a tile's pixels, and zeros for its padding, at its positions. */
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

/* The slice's channels of a tile, which go to `positions`. */
static winograd_tile inputs_of(const tile_block *b, size_t tile, float *positions, size_t stride) {
    const winograd_state *s = b->slice.state;
    return (winograd_tile){s->size,
                           positions,
                           stride,
                           slice_depth(b->slice),
                           (float *)b->call->in[LINEAR_INPUT]->data + b->slice.group * s->channels +
                               b->slice.index * s->slice_depth,
                           b->sites[tile].input};
}

static void sort_inputs(const tile_block *b) {
    const winograd_state *s = b->slice.state;
    const winograd_plan *p = b->plan;
    float *room = b->scratch + p->paired_at + b->slice.index * s->positions * p->paired_stride;
    for (size_t i = 0; i < s->positions; i++, room += p->paired_stride) {
        const gemm_strip strip = product_at(b, i);
        sorted_inputs(b)[i] =
            sort_rows(s->gemm, &strip, slice_facts(s, b->slice.index, i), (paired_tile *)room);
    }
}

/* The last of the even tiles takes its place. */
static void set_aside(tile_block *b, size_t tile) {
    tile_site uneven = b->sites[tile];
    b->sites[tile] = b->sites[--b->even_tiles];
    b->sites[b->even_tiles] = uneven;
}

static void transform_slice(tile_block *b) {
    const winograd_state *s = b->slice.state;
    float *inputs = (float *)product_at(b, 0).a;
    for (size_t tile = 0; tile < b->even_tiles;) {
        winograd_tile t = inputs_of(b, tile, inputs + tile * s->slice_depth, b->plan->input_stride);
        if (!b->slice.index && !is_even(s, t, &b->sites[tile].output)) {
            set_aside(b, tile);
            continue;
        }
        s->transforms->transform_input(&t);
        tile++;
    }
    if (s->facts && b->even_tiles)
        sort_inputs(b);
}

static winograd_tile results_of(const tile_block *b, size_t tile) {
    const op_call *c = b->call;
    const winograd_state *s = b->slice.state;
    size_t filter = b->slice.group * s->filters + b->slice.filter;
    return (winograd_tile){s->size,
                           b->scratch + b->plan->outputs_at + tile * s->gemm->nr,
                           b->plan->output_stride,
                           min_size(s->gemm->nr, s->filters - b->slice.filter),
                           (float *)c->out[0]->data + filter,
                           b->sites[tile].output,
                           c->in[LINEAR_BIAS] ? floats_of(c->in[LINEAR_BIAS]) + filter : NULL,
                           c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + filter
                                                  : NULL,
                           clamp_of(&((const linear_params *)c->params)->activation)};
}

/* Adds the slice's part of what transform_output would write. Pixels and taps are dense, so a row
 * of the kernel is one product. */
static void convolve_tile(const tile_block *b, const winograd_weights *w, size_t tile) {
    const winograd_state *s = b->slice.state;
    const winograd_tile in = inputs_of(b, tile, b->scratch + b->plan->pixels_at, w->channels),
                        out = results_of(b, tile);
    gemm_strip strip = {out.place.columns.end, out.channels, 3 * in.channels, .a_stride = in.stride,
                        .c_stride = out.place.pixel_stride};
    copy_pixels(&in);
    for (size_t y = 0; y < out.place.rows.end; y++) {
        size_t at = out.place.corner + y * out.place.row_stride;
        strip.c = out.pixels + at;
        strip.bias = b->slice.index ? NULL : out.bias;
        strip.addend = b->slice.index ? strip.c : out.addend ? out.addend + at : NULL;
        for (size_t tap = 0; tap < TAPS; tap += 3, strip.bias = NULL, strip.addend = strip.c) {
            strip.a = in.positions + (y + tap / 3) * (s->size + 2) * in.stride;
            strip.b = w->positions + tap * w->channels * w->width;
            strip.clamp = b->slice.index + 1 == s->slices && tap + 3 == TAPS ? out.clamp : NULL;
            s->gemm->gemm(&strip);
        }
    }
}

static void convolve_directly(const tile_block *b, const winograd_weights *w) {
    size_t bytes = w->width * sizeof(float);
    for (size_t tap = 0; tap < TAPS; tap++)
        copy_rows((row_set){w->positions + tap * w->channels * w->width, bytes, w->channels},
                  w->taps + tap * w->width, TAPS * bytes, bytes);
    for (size_t tile = b->even_tiles; tile < b->tiles; tile++)
        convolve_tile(b, w, tile);
}

static void write_tiles(const tile_block *b) {
    const winograd_state *s = b->slice.state;
    const activation *a = &((const linear_params *)b->call->params)->activation;
    for (size_t tile = 0; tile < b->tiles; tile++) {
        const winograd_tile t = results_of(b, tile);
        if (tile < b->even_tiles)
            s->transforms->transform_output(&t);
        for (size_t y = 0; y < t.place.rows.end; y++)
            activate_rest(s->gemm->isa, a, t.pixels + t.place.corner + y * t.place.row_stride,
                          t.place.columns.end, t.channels, t.place.pixel_stride);
    }
}

static void transform_group(tile_block *b) {
    b->even_tiles = b->tiles;
    for (; b->slice.index < b->slice.state->slices && !stop_due(); b->slice.index++)
        transform_slice(b);
    b->slice.index = 0;
}

static void convolve_panel(tile_block b) {
    for (; b.slice.index < b.slice.state->slices; b.slice.index++) {
        if (stop_due())
            return;
        const winograd_weights w = take_slice(b.slice, b.scratch);
        if (b.even_tiles)
            multiply_positions(&b, &w);
        if (b.even_tiles < b.tiles)
            convolve_directly(&b, &w);
    }
    write_tiles(&b);
}

static void winograd_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const winograd_state *s = c->state;
    const winograd_plan *p = c->plan;
    range panels = share_of(s->panels, p->grid.column_parts, task / p->grid.tile_parts);
    range tiles = share_of(p->grid.count, p->grid.tile_parts, task % p->grid.tile_parts);
    float *scratch = scratch_of(c, thread);
    tile_block b = {c,      p, {s}, tiles.end - tiles.begin, (tile_site *)(scratch + p->sites_at),
                    scratch};
    for (size_t i = 0; i < b.tiles; i++)
        b.sites[i] = (tile_site){input_tile(&p->grid, tiles.begin + i),
                                 output_tile(&p->grid, tiles.begin + i, output_pixel_stride(c))};
    for (size_t panel = panels.begin; panel < panels.end && !stop_due(); panel++) {
        b.slice = first_slice(s, panel);
        if (panel == panels.begin || !b.slice.filter)
            transform_group(&b);
        convolve_panel(b);
    }
}

static linnet_status *run_winograd(const op_call *c) {
    const winograd_plan *p = c->plan;
    team_run(c->team, p->grid.tile_parts * p->grid.column_parts, winograd_task, (void *)c);
    return NULL;
}

static size_t likely_tiles(const node *n, size_t size) {
    return size_product(divide_up(likely_side(n, 1), size), divide_up(likely_side(n, 2), size));
}

/* The time for one group of one image, in multiply-adds of the GEMM kernel. A size of 1 is the
 * direct method, whose weights arrive during its arithmetic. For the others, fetching a weight is
 * taken to cost as much as making it. */
static double estimate(const cpu_target *target, const node *n, size_t size) {
    weight_source w = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    size_t lanes = f32_gemm(target->isa)->column_unit;
    double filters = (double)round_up(w.columns, lanes), products = (double)w.depth * filters,
           channels = (double)round_up(w.depth, lanes), tiles = (double)likely_tiles(n, size);
    if (size == 1)
        return tiles * (TAPS * products + PIXEL_COST * filters);
    return (double)((size + 2) * (size + 2)) *
           (products * (tiles + WEIGHT_COST) + PIXEL_COST * tiles * (channels + filters));
}

/* A shallow group is bound by writing its results, which tiles do in a worse order. One with few
 * channels on a small map gains too little to pay for the tiles that ReLU leaves uneven. */
static bool is_too_small(const node *n) {
    enum { FEWEST_CHANNELS = 8, FEWEST_INPUTS = 2048 };
    size_t channels = (size_t)n->inputs[LINEAR_WEIGHTS]->t.dims[1];
    return channels < FEWEST_CHANNELS || size_product(channels, likely_tiles(n, 1)) < FEWEST_INPUTS;
}

static size_t best_size(const cpu_target *target, const node *n) {
    size_t best = 1;
    if (!can_tile(n) || is_too_small(n))
        return best;
    /* Larger tiles cost accuracy, so they have to win clearly. */
    for (size_t size = 2; size <= 4; size += 2)
        if (estimate(target, n, size) < 0.92 * estimate(target, n, best))
            best = size;
    return best;
}

static bool accepts_winograd(const cpu_target *target, const node *n) {
    return best_size(target, n) > 1;
}

static linnet_status *prepare_winograd(compiler *cc, node *n, const kernel **chosen,
                                       const void **state) {
    static const kernel small = {"winograd 2x2", sizeof(winograd_plan), plan_winograd,
                                 run_winograd};
    static const kernel large = {"winograd 4x4", sizeof(winograd_plan), plan_winograd,
                                 run_winograd};
    size_t size = best_size(&cc->target, n);
    *chosen = size == 2 ? &small : &large;
    return make_winograd_state(cc, n, size, likely_tiles(n, size), state);
}

const kernel_candidate winograd_candidate = {"winograd", "3x3 at stride 1, where it is quicker",
                                             accepts_winograd, prepare_winograd};
