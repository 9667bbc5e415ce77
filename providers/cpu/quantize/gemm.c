#include "cpu/quantize/gemm.h"

#include <string.h>

enum {
    /* A block's sums stay in the first cache until they are requantized. */
    MOST_BLOCK_TILES = 24,
    /* With this many tiles, a thread's arithmetic hides the time to read all the weights. */
    FEWEST_SHARED_TILES = 8,
    TASKS_A_THREAD = 16,
    SHORT_ROW = 4 * CACHE_LINE,
    /* Planning runs costs about as much as one more row. */
    FEWEST_ROWS_IN_RUNS = 4,
    /* Lowering A costs about as much as one more panel and two more rows, and may be in vain. */
    FEWEST_ROWS_TO_LOWER = 24,
    FEWEST_COLUMNS_TO_LOWER = 128,
    /* Bytes multiply faster than floats, so a task needs more of them. */
    BYTE_PRODUCTS_PER_TASK = 2 * PRODUCTS_PER_TASK
};

/* Threads take rows, or columns if then each reads less. */
static void share_among_threads(size_t threads, size_t tiles, size_t panels, product_shape *s) {
    size_t wanted = divide_up(threads, s->batches);
    if (s->batches * s->row_parts >= 4 * threads)
        return;
    if ((s->columns > 2 * s->rows && tiles < FEWEST_SHARED_TILES * wanted) || tiles < wanted)
        s->column_parts = min_size(panels, wanted);
    s->row_parts = min_size(tiles, round_up(s->row_parts, divide_up(wanted, s->column_parts)));
}

/* Cuts a block's columns into several tasks, so that a quick thread can relieve a slow one. */
static size_t pieces_for(size_t threads, size_t blocks, size_t columns, size_t most_tasks) {
    size_t wanted = min_size(TASKS_A_THREAD * threads, most_tasks) / blocks;
    return max_size(min_size(wanted, columns / CACHE_LINE), 1);
}

void plan_product(const integer_weights *w, const integer_source *source, size_t threads,
                  product_shape *s) {
    size_t width = w->gemm->nr, mr = w->gemm->mr, tiles = divide_up(s->rows, mr);
    bool words = w->gemm->method == MULTIPLY_WORDS;
    s->steps = divide_up(s->depth, w->gemm->kr);
    /* An odd number of lines spreads the rows over the cache's sets. */
    size_t stride = (divide_up(4 * s->steps + GATHER_SLACK, CACHE_LINE) | 1) * CACHE_LINE,
           rows = min_size(w->target->processor.l2_bytes / (w->has_corrections ? 3 : 2) / stride,
                           MOST_BLOCK_TILES * mr);
    s->a_stride = s->gathers || s->is_signed || words || s->depth % 4 ? stride : 0;
    /* Short rows are quicker to copy all at once. */
    if (s->a_stride && !s->gathers && s->depth && s->depth < SHORT_ROW)
        s->a_stride = 4 * s->steps;
    s->row_parts = divide_up(tiles, max_size(rows / mr, 1));
    s->column_parts = s->pieces = 1;
    size_t work = size_product(size_product(s->batches, max_size(s->rows, mr)),
                               size_product(s->columns, s->depth + 16)),
           busy = min_size(threads, work / BYTE_PRODUCTS_PER_TASK);
    s->parallel = busy > 1;
    if (s->parallel) {
        share_among_threads(busy, tiles, divide_up(s->columns, width), s);
        size_t blocks = s->batches * s->row_parts * s->column_parts;
        s->pieces =
            pieces_for(busy, blocks, s->columns / s->column_parts, work / BYTE_PRODUCTS_PER_TASK);
    }
    rows = divide_up(s->rows, s->row_parts);
    size_t lanes = round_up(rows, width / 2);
    s->corrected_at = round_up((lanes + 1) * (width + 1) * sizeof(int32_t), CACHE_LINE);
    s->a_at = 2 * s->corrected_at;
    s->transposed_at = s->a_at + round_up(size_product(rows, s->a_stride), CACHE_LINE);
    s->gathered_at = s->transposed_at + (w->has_corrections ? size_product(lanes, stride) : 0);
    s->runs_at = size_sum(s->gathered_at, s->gathers && words ? size_product(rows, stride) : 0);
    size_t strays = w->limits ? size_product(rows, s->steps / SHORTEST_RUN) / RUNS_A_STRAY : 0;
    s->floors_at = s->runs_at + round_up(sizeof(run_plan) + strays * sizeof(stray_run), CACHE_LINE);
    s->row_room = stride;
    s->panel_at = s->floors_at + (w->limits ? stride : 0);
    s->scratch = s->panel_at + (w->panels ? 0 : 2 * panel_room(w->gemm, source));
}

void product_needs(const op_call *c, size_t scratch, size_t depth, step_needs *needs) {
    needs->own_scratch = scratch;
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = 2.0 * (double)tensor_count(c->out[0]) * (double)depth;
}

requantization requantization_for(const op_call *c) {
    const tensor *scale = c->in[INTEGER_INPUT_SCALE], *zero_point = c->in[INTEGER_INPUT_ZERO_POINT],
                 *offsets = c->in[INTEGER_BIAS], *residual = c->in[LINEAR_RESIDUAL], *y = c->out[0];
    const integer_params *p = c->params;
    uint8_t flip = c->in[LINEAR_INPUT]->type == LINNET_INT8 ? 0x80 : 0;
    return (requantization){.offsets = offsets ? offsets->data : NULL,
                            .scales = floats_of(c->in[LINEAR_SCALE]),
                            .bias = floats_of(c->in[LINEAR_BIAS]),
                            .residual = residual ? residual->data : NULL,
                            .residual_type = residual ? residual->type : y->type,
                            .addition = &p->addition,
                            .input_zero_point =
                                (zero_point ? *(const uint8_t *)zero_point->data : 0) ^ flip,
                            .input_scale = scale ? *floats_of(scale) : 1,
                            .result = p->result,
                            .y = y->data,
                            .stride = (size_t)y->dims[y->rank - 1]};
}

static requantization part_of(requantization f, size_t result, size_t channel) {
    f.offsets = f.offsets ? f.offsets + channel : NULL;
    f.scales = f.scales ? f.scales + channel : NULL;
    f.bias = f.bias ? f.bias + channel : NULL;
    size_t offset = result * (type_in(f.result.type, TYPES_BYTE) ? 1 : sizeof(float));
    f.residual = f.residual ? (const char *)f.residual + offset : NULL;
    f.y = (char *)f.y + offset;
    return f;
}

static void activate_part(const integer_weights *w, const requantization *f, const activation *a) {
    if (a && a->kind != ACTIVATION_NONE)
        apply_activation(w->target->isa, a, f->y, f->y, f->rows, f->columns, f->stride);
}

void requantize_part(const integer_weights *w, requantization f, const activation *a, size_t result,
                     size_t channel) {
    f = part_of(f, result, channel);
    requantize_config_for(w->target->isa)->requantize(&f);
    activate_part(w, &f, a);
}

static void copy_a(const product_job *job, const product_operands *o, range rows, char *scratch) {
    const product_shape *s = job->shape;
    bool words = job->weights->gemm->method == MULTIPLY_WORDS;
    uint8_t *copy = (uint8_t *)scratch + s->a_at,
            *gathered = words ? (uint8_t *)scratch + s->gathered_at : copy;
    if (s->gathers)
        job->gather(job, o->a, rows, gathered, s->a_stride);
    if (s->gathers && !words && !s->is_signed)
        return;
    if (!s->gathers && o->a_stride == s->depth && s->a_stride == (words ? 2 : 1) * s->depth) {
        job->weights->gemm->pack_a(copy, o->a + rows.begin * s->depth,
                                   (rows.end - rows.begin) * s->depth, s->is_signed, words);
        return;
    }
    /* Gathered rows have slack, which spares each a loop over its last bytes. */
    size_t count = s->gathers ? round_up(s->depth, GATHER_SLACK / 2) : s->depth;
    for (size_t row = rows.begin, at = 0; row < rows.end; row++, at += s->a_stride)
        job->weights->gemm->pack_a(copy + at, s->gathers ? gathered + at : o->a + row * o->a_stride,
                                   count, s->is_signed, words);
}

/* Weights that change are packed as they are needed, a panel at a time. */
static void pack_now(const product_job *job, size_t matrix, size_t column, char *room,
                     integer_panel *panel, int32_t *totals) {
    const integer_gemm_config *gemm = job->weights->gemm;
    *panel = (integer_panel){(uint32_t *)(room + panel_room(gemm, job->source))};
    read_panel(gemm, job->source, matrix, column, (int16_t *)room);
    gemm->pack_panel(MULTIPLY_WORDS, (int16_t *)room, job->shape->steps, panel, totals);
}

/* A correction is one column against all rows, so it works on transposed copies. */
static void start_sums(const product_job *job, integer_strip *strip, char *scratch) {
    const integer_weights *w = job->weights;
    size_t width = w->gemm->nr, lanes = round_up(strip->rows, width / 2);
    int32_t *sums = (int32_t *)(scratch + job->shape->corrected_at);
    strip->is_fresh = strip->steps && !strip->panel->correction_count;
    if (!strip->steps)
        memset(strip->sums, 0, lanes * width * sizeof(int32_t));
    if (!strip->panel->correction_count)
        return;
    w->gemm->correct(w->gemm->method, strip->panel,
                     (uint32_t *)(scratch + job->shape->transposed_at), lanes, sums);
    transpose_floats(w->target->isa, (float *)strip->sums, width, sums, lanes, width, lanes);
}

/* Leaves in the scratch all that a block's panels share. */
static void take_a(const product_job *job, const product_operands *o, range rows,
                   const integer_strip *strip, char *scratch) {
    const integer_weights *w = job->weights;
    const product_shape *s = job->shape;
    if (s->a_stride)
        copy_a(job, o, rows, scratch);
    run_plan *runs = (run_plan *)(scratch + s->runs_at);
    /* A copy of A is either lowered or transposed. */
    *runs = (run_plan){.length = 1,
                       .floors = (uint8_t *)scratch + s->floors_at,
                       .lowered = (uint8_t *)scratch + s->transposed_at,
                       .lowered_stride = s->row_room,
                       .strays = (stray_run *)(runs + 1)};
    if (w->limits && strip->rows >= FEWEST_ROWS_IN_RUNS) {
        runs->rejoins = w->can_rejoin;
        runs->lowers = s->columns >= FEWEST_COLUMNS_TO_LOWER && strip->rows >= FEWEST_ROWS_TO_LOWER;
        integer_runs_config_for(w->target->isa)
            ->plan_runs(strip, w->limits + o->matrix * LIMITS_A_STEP * s->steps, runs);
    }
    if (w->has_corrections && !runs->rejoins)
        transpose_floats(w->target->isa, (float *)(scratch + s->transposed_at),
                         round_up(strip->rows, w->gemm->nr / 2), strip->a, strip->a_stride / 4,
                         strip->rows, s->steps);
}

static void multiply_panels(const product_job *job, const product_operands *o, range rows,
                            range panels, bool has_a, char *scratch) {
    const integer_weights *w = job->weights;
    const product_shape *s = job->shape;
    size_t width = w->gemm->nr, count = divide_up(s->columns, width), first = o->matrix * count;
    integer_panel own;
    requantization f = job->whole, part;
    integer_strip strip = {w->gemm->method,
                           rows.end - rows.begin,
                           s->steps,
                           .panel = &own,
                           .sums = (int32_t *)scratch + width,
                           .requantize = &part,
                           .uses_matrices = has_matrices(w->target)};
    f.sums = strip.sums;
    f.sums_stride = width;
    f.rows = strip.rows;
    f.totals = (int32_t *)scratch;
    strip.a = s->a_stride ? (uint8_t *)scratch + s->a_at : o->a + rows.begin * o->a_stride;
    strip.a_stride = s->a_stride ? s->a_stride : o->a_stride;
    if (!has_a)
        take_a(job, o, rows, &strip, scratch);
    const run_plan *runs = (const run_plan *)(scratch + s->runs_at);
    for (size_t i = panels.begin; i < panels.end && !stop_due_at(i, strip.rows * s->depth); i++) {
        if (w->panels) {
            strip.panel = &w->panels[first + i];
            strip.upcoming = w->panels[first + (i + 1) % count].steps;
            f.totals = w->totals + (first + i) * width;
        } else {
            pack_now(job, o->matrix, i * width, scratch + s->panel_at, &own, (int32_t *)scratch);
            strip.upcoming = own.steps;
        }
        strip.is_fresh = runs->rejoins;
        if (!runs->rejoins)
            start_sums(job, &strip, scratch);
        f.columns = min_size(width, s->columns - i * width);
        part = part_of(f, o->result + rows.begin * f.stride + i * width, o->channel + i * width);
        if (runs->length > 1)
            integer_runs_config_for(w->target->isa)->multiply_runs(&strip, runs);
        else
            w->gemm->multiply(&strip);
        activate_part(w, &part, job->activation);
    }
}

typedef struct {
    const product_job *job;
    size_t *held; /* for each thread, the block whose rows are in its scratch */
} product_run;

static void product_task(void *context, size_t task, size_t thread) {
    const product_run *run = context;
    const product_job *job = run->job;
    const product_shape *s = job->shape;
    size_t block = task / s->pieces, part = block / s->batches;
    bool has_a = run->held[thread] == block;
    if (!has_a)
        run->held[thread] = block;
    product_operands operands;
    job->locate(job, block % s->batches, &operands);
    multiply_panels(job, &operands, share_of(s->rows, s->row_parts, part % s->row_parts),
                    share_of(divide_up(s->columns, job->weights->gemm->nr),
                             s->column_parts * s->pieces,
                             part / s->row_parts * s->pieces + task % s->pieces),
                    has_a, job->scratch + thread * job->scratch_stride);
}

void set_job_outputs(product_job *job) {
    job->whole = requantization_for(job->call);
    job->activation = &((const linear_params *)job->call->params)->activation;
    job->scratch = job->call->own_scratch;
    job->scratch_stride = job->call->own_stride;
    job->threads = job->call->team;
}

void run_product_job(const product_job *job) {
    const product_shape *s = job->shape;
    team alone = {.size = 1}, *threads = s->parallel ? job->threads : &alone;
    size_t held[MAX_THREADS];
    for (size_t i = 0; i < threads->size; i++)
        held[i] = SIZE_MAX;
    team_run(threads, s->batches * s->row_parts * s->column_parts * s->pieces, product_task,
             &(product_run){job, held});
}
