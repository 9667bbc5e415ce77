#include "cpu/gemm.h"

#include <string.h>

enum {
    /* Deep enough that reading and writing C again costs little. Speed is flat from 256 to 768. */
    DEEPEST_BLOCK = 384,
    /* With weights that stay in the cache, short blocks keep A and C there as well. */
    SHORT_BLOCK_ROWS = 8 * TILE_ROWS,
    /* Copying a block of A pays once this many columns read it. */
    COLUMNS_WORTH_A_COPY = 128,
    /* A number of A that another core wrote costs about this many weights to fetch. */
    SHARED_ROW_COST = 3
};

/* A copied block's rows get a spare line, which also spreads them over the cache's sets. */
static size_t copied_stride(size_t depth_block) {
    return round_up(depth_block, LINE_FLOATS) + LINE_FLOATS;
}

static size_t choose_depth_block(const gemm_shape *s) {
    if (s->rows <= TILE_ROWS || s->depth <= DEEPEST_BLOCK)
        return max_size(s->depth, 1);
    return round_up(divide_up(s->depth, divide_up(s->depth, DEEPEST_BLOCK)), LINE_FLOATS);
}

/* Lays the threads out as the grid in which each fetches least of A and B together. */
static void share_among_threads(const cpu_target *target, size_t threads, gemm_shape *s) {
    size_t panels = divide_up(s->columns, target->kernels->panel_width),
           tiles = divide_up(s->rows, TILE_ROWS);
    size_t wanted = divide_up(threads, s->batches), least = SIZE_MAX, down = 1;
    if (s->batches * s->row_parts >= 4 * threads)
        return;
    for (size_t across = 1; across <= min_size(wanted, panels); across++) {
        size_t rest = max_size(min_size(wanted / across, tiles), 1),
               fetched = SHARED_ROW_COST * s->rows / rest + s->columns / across;
        bool busier = rest * across > down * s->column_parts;
        if (!busier && (rest * across < down * s->column_parts || fetched > least))
            continue;
        least = fetched;
        down = rest;
        s->column_parts = across;
    }
    s->row_parts = min_size(tiles, round_up(s->row_parts, down));
    /* Two parts each, where they stay wide, let a fast core help a slow one. */
    if (s->column_parts > 1 && !s->gathers &&
        s->columns >= 2 * s->column_parts * COLUMNS_WORTH_A_COPY)
        s->column_parts *= 2;
}

void gemm_plan(const cpu_target *target, size_t threads, gemm_shape *s) {
    s->depth_block = choose_depth_block(s);
    /* A block of A stays in L2 while every panel passes over it. */
    size_t budget = target->processor.l2_bytes / 2 / sizeof(float), rows = budget / s->depth_block;
    if (s->depth * s->columns <= budget / 2)
        rows = min_size(rows, SHORT_BLOCK_ROWS);
    s->row_parts = divide_up(divide_up(s->rows, TILE_ROWS), max_size(rows / TILE_ROWS, 1));
    s->column_parts = 1;
    /* Reading a weight costs as much as using it on a few rows. */
    double work = (double)s->batches * (double)max_size(s->rows, TILE_ROWS) * (double)s->columns *
                  (double)s->depth;
    size_t busy =
        work < (double)threads * PRODUCTS_PER_TASK ? (size_t)work / PRODUCTS_PER_TASK : threads;
    s->parallel = busy > 1;
    if (s->parallel)
        share_among_threads(target, busy, s);
    bool copies = s->gathers || (s->depth_block < s->depth &&
                                 s->columns / s->column_parts >= COLUMNS_WORTH_A_COPY);
    size_t block_rows =
        min_size(s->rows, divide_up(divide_up(s->rows, TILE_ROWS), s->row_parts) * TILE_ROWS);
    s->a_scratch = copies ? size_product(block_rows, copied_stride(s->depth_block)) : 0;
}

/* A share of `total` in whole units, but for the last. */
static range share_in_units(size_t total, size_t unit, size_t parts, size_t index) {
    if (parts == 1)
        return (range){0, total};
    range units = share_of(divide_up(total, unit), parts, index);
    return (range){units.begin * unit, min_size(units.end * unit, total)};
}

static void take_a(const gemm_job *job, const gemm_operands *o, range rows, range depth,
                   size_t thread, gemm_strip *strip) {
    const gemm_shape *s = job->shape;
    strip->a = o->a + rows.begin * o->a_stride + depth.begin;
    strip->a_stride = o->a_stride;
    if (!s->a_scratch)
        return;
    float *copy = job->a_scratch + thread * s->a_scratch;
    size_t stride = copied_stride(s->depth_block);
    if (s->gathers)
        job->gather(job, o->a, rows, depth, copy, stride);
    else
        for (size_t row = 0; row < strip->rows; row++)
            memcpy(copy + row * stride, strip->a + row * o->a_stride, strip->depth * sizeof(float));
    strip->a = copy;
    strip->a_stride = stride;
}

static const float *weights_at(const gemm_job *job, const gemm_operands *o, size_t column,
                               size_t k) {
    return o->packed_b + column * job->shape->depth +
           k * panel_width_at(job->kernels, column, job->shape->columns);
}

static void aim_ahead(const gemm_job *job, const gemm_operands *o, range columns, size_t column,
                      range depth, gemm_strip *strip) {
    const gemm_shape *s = job->shape;
    size_t next = column + strip->columns, k = depth.begin;
    if (next == columns.end) {
        next = columns.begin;
        k = depth.end == s->depth ? 0 : depth.end;
    }
    strip->upcoming = weights_at(job, o, next, k);
    strip->upcoming_count =
        min_size(s->depth_block, s->depth - k) * panel_width_at(job->kernels, next, s->columns);
}

static void multiply_block(const gemm_job *job, const gemm_operands *o, range rows, range columns,
                           range depth, size_t thread) {
    bool first = depth.begin == 0, last = depth.end == job->shape->depth;
    gemm_strip strip = {.rows = rows.end - rows.begin,
                        .depth = depth.end - depth.begin,
                        .c_stride = o->c_stride,
                        .clamp = last ? clamp_of(job->activation) : NULL};
    take_a(job, o, rows, depth, thread, &strip);
    for (size_t column = columns.begin; column < columns.end; column += strip.columns) {
        size_t at = rows.begin * o->c_stride + column;
        strip.columns = min_size(job->kernels->panel_width, columns.end - column);
        strip.b = weights_at(job, o, column, depth.begin);
        strip.c = o->c + at;
        strip.bias = first && o->bias ? o->bias + column : NULL;
        if (first)
            strip.addend = o->residual ? o->residual + at : NULL;
        else
            strip.addend = strip.c;
        if (strip.rows > TILE_ROWS)
            aim_ahead(job, o, columns, column, depth, &strip);
        job->kernels->gemm(&strip);
        if (last)
            activate_rest(job->kernels, job->activation, strip.c, strip.rows, strip.columns,
                          strip.c_stride);
    }
}

static void gemm_task(void *context, size_t task, size_t thread) {
    const gemm_job *job = context;
    const gemm_shape *s = job->shape;
    /* Groups lie side by side in each pixel, so all of them take a block of pixels in turn. */
    size_t blocks = s->row_parts * s->column_parts,
           batch = s->gathers ? task % s->batches : task / blocks,
           block = s->gathers ? task / s->batches : task % blocks;
    range rows = share_in_units(s->rows, TILE_ROWS, s->row_parts, block % s->row_parts);
    range columns = share_in_units(s->columns, job->kernels->panel_width, s->column_parts,
                                   block / s->row_parts);
    gemm_operands operands;
    job->locate(job, batch, &operands);
    /* With no depth, one empty block still writes the bias. */
    for (size_t k = 0; k == 0 || k < s->depth; k += s->depth_block)
        multiply_block(job, &operands, rows, columns,
                       (range){k, min_size(k + s->depth_block, s->depth)}, thread);
}

void gemm_needs(const kernel_set *kernels, const op_call *c, const gemm_shape *shape,
                const weight_source *unpacked, step_needs *needs) {
    size_t floats = size_product(c->team->size, shape->a_scratch) +
                    (unpacked ? packed_total(kernels, unpacked) + 1 : 0);
    needs->scratch = size_product(floats, sizeof(float));
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = 2.0 * (double)tensor_count(c->out[0]) * (double)shape->depth;
}

void gemm_run(gemm_job *job, const weight_source *source) {
    const op_call *c = job->call;
    const gemm_shape *s = job->shape;
    job->a_scratch = c->scratch;
    if (!job->packed_b) {
        weight_source unpacked = *source;
        float *packed = job->a_scratch + c->team->size * s->a_scratch;
        unpacked.data = c->in[LINEAR_WEIGHTS]->data;
        pack_all(job->kernels, c->team, &unpacked, packed);
        job->packed_b = packed;
    }
    team alone = {.size = 1};
    team_run(s->parallel ? c->team : &alone, s->batches * s->row_parts * s->column_parts, gemm_task,
             job);
}

linnet_status *make_linear_state(compiler *cc, node *n,
                                 weight_source (*describe)(const node *n, const tensor *weights),
                                 const void **state) {
    linear_state *s = REGION_NEW(&cc->g->memory, linear_state, 1);
    NEED(*state = s);
    s->target = &cc->target;
    const tensor *weights = &n->inputs[LINEAR_WEIGHTS]->t;
    if (!weights->known || weights->rank == 0)
        return NULL;
    weight_source source = describe(n, weights);
    float *packed;
    TRY(store_weights(cc, packed_total(cc->target.kernels, &source), &packed));
    pack_all(cc->target.kernels, &cc->threads, &source, packed);
    release_packed(n, LINEAR_WEIGHTS);
    s->packed = packed;
    return NULL;
}
