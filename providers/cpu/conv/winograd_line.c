/* FusedConv for a kernel that lies along one axis, at stride 1, with about half the multiplies.
 *
 * The pixels that a dilation connects are a line, which is cut into tiles of four results. A kernel
 * of more than five taps is cut into pieces of four, so piece p of tile t reads what tile t + p
 * transformed, and all the pieces are one product. Each line therefore ends with spare tiles.
 * As in winograd.c, a tile whose pixels differ widely in size is convolved directly. */
#include "cpu/conv/conv.h"
#include "cpu/conv/winograd_tiles.h"
#include "cpu/registry.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TAPS = 32, MOST_PIECE_TAPS = 5 };

typedef struct {
    const void *direct; /* the linear_state of the plain taps */
    const gemm_config *gemm;
    const winograd_line_config *transforms;
    size_t taps, piece_taps, pieces, points;
    size_t channels, filters;
    float *weights; /* [panel][point][piece][channel][filter of the panel] */
} line_state;

typedef struct {
    conv_plan direct; /* first, so that the direct method finds it */
    bool is_direct;
    window_axis axis;
    size_t inner;             /* pixels between neighbours along the axis */
    size_t line_tiles, tiles; /* with the spare ones */
    size_t block, tile_parts, column_parts;
    /* A stretch is one line, or all the tiles. Tasks take a part of `abreast` stretches in turn. */
    size_t stretch, stretch_parts, abreast;
    size_t input_stride, output_stride; /* of a point */
} line_plan;

static line_state cut_kernel(const tensor *w) {
    size_t taps = tensor_span(w, 2, w->rank),
           piece_taps = taps <= MOST_PIECE_TAPS ? taps : LINE_TILE;
    return (line_state){.taps = taps,
                        .piece_taps = piece_taps,
                        .pieces = divide_up(taps, piece_taps),
                        .points = piece_taps + LINE_TILE - 1,
                        .channels = (size_t)w->dims[1],
                        .filters = (size_t)w->dims[0]};
}

static size_t tiles_in_line(const line_state *s, size_t results) {
    return divide_up(results, LINE_TILE) + s->pieces;
}

/* In multiply-adds of the GEMM kernel, as winograd.c's estimate. */
static bool is_quicker(const line_state *s, size_t lines, size_t results) {
    double fetch = 12, transform = 10, tiles = (double)lines * (double)tiles_in_line(s, results),
           pairs = (double)(s->channels * s->filters);
    double tiled = (double)s->points * ((double)s->pieces * pairs * (tiles + fetch) +
                                        transform * tiles * (double)(s->channels + s->filters));
    return tiled < 0.9 * (double)s->taps * pairs * ((double)lines * (double)results + fetch);
}

/* ---- Planning ---- */

/* The number of lines, or 0 if another axis is padded. */
static size_t find_lines(const window *w, line_plan *p) {
    size_t pixels = (size_t)w->batch;
    p->inner = 1;
    for (const window_axis *a = w->axes; a < w->axes + WINDOW_AXES; a++) {
        if (a->kernel > 1) {
            p->axis = *a;
            p->inner = 1;
        } else if (a->in == a->out && !a->before) {
            p->inner *= (size_t)a->in;
            pixels *= (size_t)a->in;
        } else {
            return 0;
        }
    }
    return p->axis.dilation < p->axis.out ? pixels * (size_t)p->axis.dilation : 0;
}

static void share_tiles(const op_call *c, line_plan *p) {
    const line_state *s = c->state;
    size_t threads = c->team->size, mr = s->gemm->mr;
    /* A block's transformed input should stay in L2, but each block streams all the weights. */
    size_t fitting = ((const linear_state *)s->direct)->target->processor.l2_bytes / 2 /
                     (s->points * s->channels * sizeof(float));
    size_t block = min_size(max_size(fitting / mr, SHORTEST_BLOCK), TALLEST_BLOCK);
    p->stretch = p->tiles;
    p->abreast = p->column_parts = 1;
    /* Long lines that interleave advance together, so that a thread keeps to the pixels that it
     * has in other steps. Whole lines would send half of them between cores. */
    if (p->line_tiles >= threads * block * mr) {
        p->stretch = p->line_tiles;
        p->abreast = p->inner * (size_t)p->axis.dilation;
    }
    size_t units = divide_up(p->stretch, mr);
    p->stretch_parts = divide_up(units, block);
    if (p->stretch_parts >= threads)
        p->stretch_parts = min_size(round_up(p->stretch_parts, threads), units);
    else
        p->column_parts =
            min_size(divide_up(threads, p->stretch_parts), divide_up(s->filters, s->gemm->nr));
    p->tile_parts = p->tiles / p->stretch * p->stretch_parts;
    p->block = divide_up(units, p->stretch_parts) * mr;
}

static range tiles_of_part(const line_plan *p, size_t part, size_t mr) {
    size_t turn = part / p->abreast,
           first = (turn / p->stretch_parts * p->abreast + part % p->abreast) * p->stretch;
    range units = share_of(divide_up(p->stretch, mr), p->stretch_parts, turn % p->stretch_parts);
    return (range){first + units.begin * mr, first + min_size(units.end * mr, p->stretch)};
}

static op_call direct_call(const op_call *c) {
    op_call direct = *c;
    direct.state = ((const line_state *)c->state)->direct;
    return direct;
}

static linnet_status *plan_line(const op_call *c, step_needs *needs) {
    const line_state *s = c->state;
    line_plan *p = c->plan;
    window w;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &w));
    size_t lines = find_lines(&w, p),
           results = lines ? divide_up((size_t)p->axis.out, (size_t)p->axis.dilation) : 0;
    p->is_direct = !lines || !is_quicker(s, lines, results);
    if (p->is_direct) {
        op_call direct = direct_call(c);
        return igemm_kernel.plan(&direct, needs);
    }
    p->line_tiles = tiles_in_line(s, results);
    p->tiles = lines * p->line_tiles;
    share_tiles(c, p);
    p->input_stride = position_stride((p->block + s->pieces) * s->channels);
    p->output_stride = position_stride(p->block * s->gemm->nr);
    needs->own_scratch = sizeof(float) * (s->points * (p->input_stride + p->output_stride) +
                                          (p->block + s->pieces) * LINE_TILE + s->channels) +
                         p->block * sizeof(bool);
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = conv_flops(c);
    return NULL;
}

/* ---- Running ---- */

/* A thread's scratch, for some consecutive tiles. */
typedef struct {
    range tiles;
    float *inputs, *outputs, *energies, *zeros;
    bool *is_even;
} tile_block;

/* The input or the results of the tiles from `tile` to the end of its line, or to `end`. */
static winograd_line place_tiles(const op_call *c, size_t tile, size_t end, bool is_input) {
    const line_state *s = c->state;
    const line_plan *p = c->plan;
    size_t line = tile / p->line_tiles, place = tile % p->line_tiles,
           step = (size_t)p->axis.dilation, channels = is_input ? s->channels : s->filters;
    int64_t size = is_input ? p->axis.in : p->axis.out,
            first = (int64_t)(line / p->inner % step + place * LINE_TILE * step) -
                    (is_input ? p->axis.before : 0);
    size_t pixel = line / p->inner / step * (size_t)size + (size_t)first;
    return (winograd_line){s->piece_taps,
                           min_size(p->line_tiles - place, end - tile),
                           channels,
                           .pixels = is_input ? c->in[LINEAR_INPUT]->data : c->out[0]->data,
                           .start = (pixel * p->inner + line % p->inner) * channels,
                           .pixel_stride = step * p->inner * channels,
                           .inside = {divide_up((size_t)max_int(-first, 0), step),
                                      divide_up((size_t)max_int(size - first, 0), step)}};
}

/* Whether no pixel is so much larger than some result's window that its rounding errors would show
 * there. The first two windows hold both their centres, as do the last two. */
static bool is_even(const line_state *s, const float *energies) {
    const float *centres = energies + s->taps / 2;
    float first = centres[0] + centres[1], last = centres[2] + centres[3],
          limit = WIDEST_RATIO * (first < last ? first : last);
    bool even = limit <= FLT_MAX;
    for (size_t i = 0; i < (s->pieces + 1) * LINE_TILE; i++)
        even &= energies[i] <= limit;
    return even;
}

static void read_tiles(const op_call *c, const tile_block *b) {
    const line_state *s = c->state;
    const line_plan *p = c->plan;
    size_t count = b->tiles.end - b->tiles.begin;
    for (size_t done = 0; done < count + s->pieces;) {
        winograd_line l = place_tiles(c, b->tiles.begin + done, b->tiles.end + s->pieces, true);
        l.points = b->inputs + done * s->channels;
        l.point_stride = p->input_stride;
        l.tile_stride = s->channels;
        if (b->tiles.begin + done >= p->tiles)
            l.inside = (range){0};
        s->transforms->transform_input(&l, b->energies + done * LINE_TILE);
        done += l.tiles;
    }
    for (size_t i = 0; i < count; i++)
        b->is_even[i] = is_even(s, b->energies + i * LINE_TILE);
}

static void multiply_points(const op_call *c, const tile_block *b, size_t filter) {
    const line_state *s = c->state;
    const line_plan *p = c->plan;
    size_t width = panel_width_at(s->gemm, filter, s->filters), depth = s->pieces * s->channels;
    gemm_strip strip = {b->tiles.end - b->tiles.begin,
                        width,
                        depth,
                        b->inputs,
                        s->channels,
                        s->weights + filter * s->points * depth,
                        b->outputs,
                        s->gemm->nr,
                        .upcoming_count = depth * width};
    for (size_t point = 0; point < s->points; point++) {
        strip.upcoming = strip.b + depth * width;
        s->gemm->gemm(&strip);
        strip.a += p->input_stride;
        strip.b += depth * width;
        strip.c += p->output_stride;
    }
}

/* What transform_output would write for the first tile of `out`. */
static void convolve_directly(const op_call *c, const winograd_line *out, size_t tile,
                              size_t filter, const float *zeros) {
    const line_state *s = c->state;
    winograd_line in = place_tiles(c, tile, tile + 1, true);
    const float *pixels[MOST_TAPS + LINE_TILE];
    for (size_t i = 0; i < s->taps + LINE_TILE - 1; i++)
        pixels[i] = i >= in.inside.begin && i < in.inside.end
                        ? in.pixels + (in.start + i * in.pixel_stride)
                        : zeros;
    s->gemm->gemm(&(gemm_strip){
        min_size(LINE_TILE, out->inside.end), out->channels, s->channels, .a_stride = 1,
        .b = ((const linear_state *)s->direct)->weights.data + filter * s->taps * s->channels,
        .c = out->pixels + out->start, .c_stride = out->pixel_stride, .bias = out->bias,
        .addend = out->addend ? out->addend + out->start : NULL, .clamp = out->clamp,
        .taps = pixels, .tap_count = s->taps});
}

/* Writes the tiles from `tile` on that one method serves, and returns their number. */
static size_t write_tiles(const op_call *c, const tile_block *b, size_t tile, size_t filter) {
    const line_state *s = c->state;
    const activation *a = &((const linear_params *)c->params)->activation;
    winograd_line l = place_tiles(c, tile, b->tiles.end, false);
    if (!l.inside.end)
        return l.tiles;
    const bool *is_even = b->is_even + (tile - b->tiles.begin);
    size_t most = min_size(l.tiles, divide_up(l.inside.end, LINE_TILE));
    for (l.tiles = 1; is_even[0] && l.tiles < most && is_even[l.tiles];)
        l.tiles++;
    l.channels = min_size(s->gemm->nr, s->filters - filter);
    l.points = b->outputs + (tile - b->tiles.begin) * s->gemm->nr;
    l.point_stride = ((const line_plan *)c->plan)->output_stride;
    l.tile_stride = s->gemm->nr;
    l.start += filter;
    l.bias = c->in[LINEAR_BIAS] ? floats_of(c->in[LINEAR_BIAS]) + filter : NULL;
    l.addend = floats_of(c->in[LINEAR_RESIDUAL]);
    l.clamp = clamp_of(a);
    if (is_even[0])
        s->transforms->transform_output(&l);
    else
        convolve_directly(c, &l, tile, filter, b->zeros);
    activate_rest(s->gemm->isa, a, l.pixels + l.start, min_size(l.tiles * LINE_TILE, l.inside.end),
                  l.channels, l.pixel_stride);
    return l.tiles;
}

static void line_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const line_state *s = c->state;
    const line_plan *p = c->plan;
    size_t nr = s->gemm->nr;
    range panels = share_of(divide_up(s->filters, nr), p->column_parts, task / p->tile_parts);
    tile_block b = {tiles_of_part(p, task % p->tile_parts, s->gemm->mr), scratch_of(c, thread)};
    b.outputs = b.inputs + s->points * p->input_stride;
    b.energies = b.outputs + s->points * p->output_stride;
    b.zeros =
        memset(b.energies + (p->block + s->pieces) * LINE_TILE, 0, s->channels * sizeof(float));
    b.is_even = (bool *)(b.zeros + s->channels);
    read_tiles(c, &b);
    for (size_t panel = panels.begin; panel < panels.end && !stop_due(); panel++) {
        multiply_points(c, &b, panel * nr);
        for (size_t tile = b.tiles.begin; tile < b.tiles.end;)
            tile += write_tiles(c, &b, tile, panel * nr);
    }
}

static linnet_status *run_line(const op_call *c) {
    const line_plan *p = c->plan;
    if (p->is_direct) {
        op_call direct = direct_call(c);
        return igemm_kernel.run(&direct);
    }
    team_run(c->team, p->tile_parts * p->column_parts, line_task, (void *)c);
    return NULL;
}

/* ---- The weights ---- */

/* A piece's taps are a polynomial. This gives its value at a point, divided by that of the input's
 * rule there. */
static void factors_of(size_t taps, size_t point, float *factors) {
    size_t pairs = point_pairs(taps), pair = (point - 1) / 2;
    if (point > 2 * pairs) {
        for (size_t tap = 0; tap < taps; tap++)
            factors[tap] = tap + 1 == taps ? 1.0f : 0.0f;
        return;
    }
    double x = point ? (point % 2 ? 1 : -1) * (double)paired_point(taps, pair) : 0,
           rule = point ? 2 * x * x : 1, power = 1;
    for (size_t other = 0; other < pairs; other++)
        if (!point || other != pair)
            rule *= x * x - (double)paired_point(taps, other) * paired_point(taps, other);
    for (size_t tap = 0; tap < taps; tap++, power *= x)
        factors[tap] = (float)(power / rule);
}

typedef struct {
    const line_state *state;
    const weight_source *source;
    float *scratch; /* one packed panel for each thread */
} transform_job;

static void transform_panel(void *context, size_t panel, size_t thread) {
    const transform_job *job = context;
    const line_state *s = job->state;
    const gemm_config *gemm = s->gemm;
    size_t filter = panel * gemm->nr,
           count = s->channels * panel_width_at(gemm, filter, s->filters);
    float *packed = job->scratch + thread * s->taps * s->channels * gemm->nr,
          *out = s->weights + filter * s->points * s->pieces * s->channels;
    gemm->pack(gemm, job->source, 0, (range){filter, min_size(filter + gemm->nr, s->filters)},
               packed);
    for (size_t point = 0; point < s->points; point++) {
        float factors[MOST_PIECE_TAPS];
        factors_of(s->piece_taps, point, factors);
        for (size_t tap = 0; tap < s->taps; tap += s->piece_taps, out += count)
            s->transforms->combine_weights(out, packed + tap * count, factors,
                                           min_size(s->piece_taps, s->taps - tap), count);
    }
}

static linnet_status *transform_weights(compiler *cc, line_state *s, const weight_source *source) {
    const gemm_config *gemm = s->gemm;
    TRY(store_weights(cc, packed_size(gemm, s->points * s->pieces * s->channels, s->filters),
                      &s->weights));
    if (!must_pack(cc))
        return NULL;
    transform_job job = {
        s, source, malloc(cc->threads.size * s->taps * s->channels * gemm->nr * sizeof(float))};
    NEED(job.scratch);
    team_run(&cc->threads, divide_up(s->filters, gemm->nr), transform_panel, &job);
    free(job.scratch);
    return NULL;
}

/* The weights are kept in both forms, which large ones do not repay: their lines are short. */
static bool accepts_line(const cpu_target *target, const node *n) {
    enum { MOST_WEIGHTS = 1 << 20, LIKELY_LENGTH = 1024 };
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t, *y = &n->outputs[0]->t;
    int axis = line_axis(n);
    if (axis < 0 || target->rounds_to_bf16 || tensor_count(w) > MOST_WEIGHTS)
        return false;
    line_state s = cut_kernel(w);
    size_t lines = 1, results = LIKELY_LENGTH;
    for (int i = 0; i + 1 < y->rank; i++) {
        if (dim_is_symbolic(y->dims[i]))
            continue;
        if (i == axis + 1)
            results = (size_t)y->dims[i];
        else
            lines = size_product(lines, (size_t)y->dims[i]);
    }
    return s.taps <= MOST_TAPS && s.taps * s.channels <= LONGEST_WINDOW &&
           is_quicker(&s, lines, results);
}

static linnet_status *prepare_line(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    static const kernel line = {"winograd 1-D", sizeof(line_plan), plan_line, run_line};
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    weight_source source = conv_weights(n, w);
    line_state *s = REGION_NEW(&cc->g->memory, line_state, 1);
    NEED(*state = s);
    *s = cut_kernel(w);
    s->gemm = f32_gemm(cc->target.isa);
    s->transforms = winograd_line_config_for(cc->target.isa);
    TRY(transform_weights(cc, s, &source));
    *chosen = &line;
    return make_linear_state(cc, n, conv_weights, &s->direct);
}

const kernel_candidate winograd_line_candidate = {
    "winograd_line", "3 to 32 taps along one axis at stride 1, where it is quicker", accepts_line,
    prepare_line};
