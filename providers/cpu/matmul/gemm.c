#include "cpu/matmul/gemm.h"

#include "cpu/matmul/paired.h"
#include "ops/built.h"
#include "ops/walk.h"

#include <string.h>

enum {
    /* With weights that stay in the cache, short blocks keep A and C there as well. */
    SHORT_BLOCK_TILES = 8,
    SHORT_BLOCK_FLOATS = 4096, /* of A, for a shallow product */
    /* A number of A that another core wrote costs about this many weights to fetch. */
    SHARED_ROW_COST = 3
};

/* A copied block's rows get a spare line, which also spreads them over the cache's sets. */
static size_t copied_stride(size_t depth_block) {
    return round_up(depth_block, LINE_FLOATS) + LINE_FLOATS;
}

/* A deep block spares reading and writing C again, and often a copy of A. It is as deep as lets two
 * panels, the one in use and the next, lie in L2 beside A. */
static size_t deepest_block(const cpu_target *target, const gemm_config *gemm) {
    size_t fits = target->processor.l2_bytes / 16 * 3 / sizeof(float) / gemm->nr;
    return min_size(max_size(fits, 384), 1536);
}

/* A block is whole taps, or lies within one. */
static size_t choose_depth_block(const gemm_shape *s, size_t deepest) {
    size_t piece = s->depth / max_size(s->taps, 1);
    if ((s->rows <= s->gemm->mr && !s->taps) || s->depth <= deepest)
        return min_size(max_size(s->depth, 1), LONGEST_PIECE);
    if (s->taps && piece <= deepest)
        return piece * divide_up(s->taps, divide_up(s->taps, deepest / piece));
    return round_up(divide_up(piece, divide_up(piece, deepest)), LINE_FLOATS);
}

static range depth_from(const gemm_shape *s, size_t k) {
    size_t piece = s->taps ? s->depth / s->taps : s->depth,
           limit = piece > s->depth_block ? (k / piece + 1) * piece : s->depth;
    return (range){k, min_size(k + s->depth_block, limit)};
}

/* Padding is read from a row of zeros, which comes before the table. */
static size_t zero_floats(const gemm_shape *s) {
    return round_up(s->batches * (s->depth / s->taps), LINE_FLOATS);
}

static size_t tile_rows(const gemm_shape *s) {
    return s->paired ? PAIRED_ROWS : s->gemm->mr;
}

/* Lays the threads out as the grid in which each fetches least of A and B together. */
static void share_among_threads(size_t threads, gemm_shape *s) {
    size_t panels = divide_up(s->columns, s->gemm->nr), tiles = divide_up(s->rows, tile_rows(s));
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
    /* Two parts each, where they stay wide, let a fast core help a slow one. Each sorts its own
     * paired rows, which takes more columns to repay. */
    size_t narrowest = (size_t)COLUMNS_WORTH_A_COPY << s->paired;
    if (s->column_parts > 1 && !s->gathers && s->columns >= 2 * s->column_parts * narrowest)
        s->column_parts *= 2;
}

void gemm_plan(const cpu_target *target, size_t threads, gemm_shape *s) {
    s->paired &= s->rows >= FEWEST_PAIRED_ROWS && !s->taps;
    size_t mr = tile_rows(s);
    s->depth_block = s->paired ? paired_block_depth(s->depth)
                               : choose_depth_block(s, deepest_block(target, s->gemm));
    /* A block of A stays in L2 while every panel passes over it. */
    size_t budget = target->processor.l2_bytes / 2 / sizeof(float), rows = budget / s->depth_block;
    if (s->depth * s->columns <= budget / 2)
        rows = min_size(rows, max_size(SHORT_BLOCK_TILES * mr,
                                       SHORT_BLOCK_FLOATS / max_size(s->depth_block, s->columns)));
    s->row_parts = divide_up(divide_up(s->rows, mr), max_size(rows / mr, 1));
    s->column_parts = 1;
    /* Reading a weight costs as much as using it on a few rows. */
    double work =
        (double)s->batches * (double)max_size(s->rows, mr) * (double)s->columns * (double)s->depth;
    size_t busy =
        work < (double)threads * PRODUCTS_PER_TASK ? (size_t)work / PRODUCTS_PER_TASK : threads;
    s->parallel = busy > 1;
    if (s->parallel)
        share_among_threads(busy, s);
    bool copies = s->gathers || s->gemm->pack_a ||
                  (!s->paired && s->depth_block < s->depth &&
                   s->columns / s->column_parts >= COLUMNS_WORTH_A_COPY);
    size_t block_rows = min_size(s->rows, divide_up(divide_up(s->rows, mr), s->row_parts) * mr);
    s->a_scratch = copies ? size_product(block_rows, copied_stride(s->depth_block)) : 0;
    s->sorted_scratch = s->paired ? sorted_rows_floats(block_rows, s->depth_block) : 0;
    s->batch_parts = s->batches;
    if (!s->taps)
        return;
    size_t table = size_product(block_rows * sizeof(float *) / sizeof(float), s->taps);
    s->a_scratch = zero_floats(s) + round_up(table, LINE_FLOATS);
    s->batch_parts = min_size(s->batches, s->parallel ? divide_up(4 * busy, s->row_parts) : 1);
}

/* A share of `total` in whole units, but for the last. */
static range share_in_units(size_t total, size_t unit, size_t parts, size_t index) {
    if (parts == 1)
        return (range){0, total};
    range units = share_of(divide_up(total, unit), parts, index);
    return (range){units.begin * unit, min_size(units.end * unit, total)};
}

static const float **table_of(const gemm_job *job, size_t thread) {
    const gemm_shape *s = job->shape;
    return (const float **)(job->a_scratch + thread * s->a_scratch + zero_floats(s));
}

static void fill_table(const gemm_job *job, range rows, size_t thread) {
    float *zeros = job->a_scratch + thread * job->shape->a_scratch;
    memset(zeros, 0, zero_floats(job->shape) * sizeof(float));
    job->point(job, rows, zeros, table_of(job, thread));
}

static bool has_groups(const gemm_shape *s) {
    return IS_BUILT(Conv_grouped) && s->taps && s->batches > 1;
}

/* A group reads a little of every pixel, in an order that the processor does not foresee. */
static void fetch_pieces(const gemm_job *job, size_t rows, size_t batch, size_t thread) {
    const gemm_shape *s = job->shape;
    size_t piece = s->depth / s->taps;
    for (size_t at = 0; at < min_size(piece, (size_t)2 * LINE_FLOATS); at += LINE_FLOATS)
        for (size_t tap = job->tap_period / 2; tap < s->taps; tap += job->tap_period)
            for (const float **x = table_of(job, thread) + tap * rows, **end = x + rows; x < end;
                 x++)
                __builtin_prefetch(*x + batch * piece + at, 0, 2);
}

static void take_a(const gemm_job *job, const gemm_operands *o, range rows, range depth,
                   size_t thread, gemm_strip *strip) {
    const gemm_shape *s = job->shape;
    if (s->taps) {
        size_t piece = s->depth / s->taps;
        strip->taps = table_of(job, thread) + depth.begin / piece * strip->rows;
        strip->zeros = job->skips_padding ? job->a_scratch + thread * s->a_scratch : NULL;
        strip->a_stride = strip->rows;
        strip->tap_count = divide_up(strip->depth, piece);
        strip->tap_offset =
            (size_t)(o->a - floats_of(job->call->in[LINEAR_INPUT])) + depth.begin % piece;
        strip->depth = min_size(strip->depth, piece);
        return;
    }
    strip->a = o->a + rows.begin * o->a_stride + depth.begin;
    strip->a_stride = o->a_stride;
    if (!s->a_scratch)
        return;
    float *copy = job->a_scratch + thread * s->a_scratch;
    size_t stride = copied_stride(s->depth_block);
    if (s->gathers)
        job->gather(job, o->a, rows, depth, copy, stride);
    for (size_t row = 0; row < strip->rows; row++) {
        const float *from = s->gathers ? copy + row * stride : strip->a + row * o->a_stride;
        if (s->gemm->pack_a)
            s->gemm->pack_a(copy + row * stride, from, strip->depth);
        else if (!s->gathers)
            memcpy(copy + row * stride, from, strip->depth * sizeof(float));
    }
    strip->depth = packed_rows(s->gemm, strip->depth);
    strip->a = copy;
    strip->a_stride = stride;
}

static const float *weights_at(const gemm_job *job, const gemm_operands *o, size_t column,
                               size_t k) {
    const gemm_shape *s = job->shape;
    return o->packed_b + packed_words(s->gemm, s->depth, column) +
           packed_words(s->gemm, k, panel_width_at(s->gemm, column, s->columns));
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
    if (has_groups(s) && next == columns.begin && !k &&
        o->packed_b < job->packed_b + (s->batches - 1) * packed_size(s->gemm, s->depth, s->columns))
        strip->upcoming += packed_size(s->gemm, s->depth, s->columns);
    strip->upcoming_count = packed_words(s->gemm, min_size(s->depth_block, s->depth - k),
                                         panel_width_at(s->gemm, next, s->columns));
}

/* One row takes several panels at once, which gives the processor several streams to fetch and
 * enough sums to overlap. Gives the first column that is left. */
static size_t multiply_row(const gemm_job *job, const gemm_operands *o, size_t row, const float *a,
                           range columns) {
    const gemm_config *gemm = job->shape->gemm;
    size_t width = gemm->row_columns, at = columns.begin;
    for (size_t runs = 0; at + width <= columns.end && !stop_due_at(runs++, job->shape->depth);
         at += width) {
        float sums[WIDEST_ROW], *y = o->c + row * o->c_stride + at;
        gemm->multiply_row(o->residual ? sums : y, a, weights_at(job, o, at, 0),
                           o->bias ? o->bias + at : NULL, job->shape->depth);
        if (o->residual)
            apply_binary(gemm->isa, BINARY_ADD, y, sums, 1, o->residual + row * o->c_stride + at, 1,
                         width);
        if (job->activation->kind)
            apply_activation(gemm->isa, job->activation, y, y, 1, width, 0);
    }
    return at;
}

static void multiply_strip(const gemm_job *job, gemm_strip *strip, const sorted_rows *sorted,
                           size_t column, size_t thread) {
    const gemm_config *gemm = job->shape->gemm;
    if (IS_BUILT(pass_keep_half_weights) && gemm->widens &&
        (strip->rows > gemm->mr || strip->columns < gemm->nr || strip->tap_count ||
         sorted->weights)) {
        float *wide = (float *)scratch_of(job->call, thread) + job->shape->sorted_scratch;
        half_config_for(gemm->isa)->widen(gemm->weight_type, wide, strip->b,
                                          strip->depth * max_size(strip->tap_count, 1) *
                                              round_up(strip->columns, gemm->column_unit));
        strip->b = wide;
        gemm = f32_gemm(gemm->isa);
    }
    if (!multiply_paired(gemm, strip, sorted, column))
        gemm->gemm(strip);
}

static void multiply_block(const gemm_job *job, const gemm_operands *o, range rows, range columns,
                           range depth, size_t thread) {
    const gemm_shape *s = job->shape;
    const gemm_config *gemm = s->gemm;
    bool first = depth.begin == 0, last = depth.end == s->depth;
    gemm_strip strip = {.rows = rows.end - rows.begin,
                        .depth = depth.end - depth.begin,
                        .c_stride = o->c_stride,
                        .clamp = last ? clamp_of(job->activation) : NULL};
    take_a(job, o, rows, depth, thread, &strip);
    sorted_rows sorted = {0};
    if (s->paired)
        sorted =
            sort_rows(gemm, &strip, facts_at(gemm, o->packed_b, s->depth, s->columns, depth.begin),
                      scratch_of(job->call, thread));
    else if (strip.rows == 1 && first && last && !strip.tap_count && gemm->multiply_row)
        columns.begin = multiply_row(job, o, rows.begin, strip.a, columns);
    for (size_t column = columns.begin, panels = 0;
         column < columns.end && !stop_due_at(panels++, strip.rows * strip.depth);
         column += strip.columns) {
        size_t at = rows.begin * o->c_stride + column;
        strip.columns = min_size(gemm->nr, columns.end - column);
        strip.b = weights_at(job, o, column, depth.begin);
        strip.c = o->c + at;
        strip.bias = first && o->bias ? o->bias + column : NULL;
        if (first)
            strip.addend = o->residual ? o->residual + at : NULL;
        else
            strip.addend = strip.c;
        if (strip.rows > gemm->mr)
            aim_ahead(job, o, columns, column, depth, &strip);
        multiply_strip(job, &strip, &sorted, column, thread);
        if (last)
            activate_rest(gemm->isa, job->activation, strip.c, strip.rows, strip.columns,
                          strip.c_stride);
    }
}

static void gemm_task(void *context, size_t task, size_t thread) {
    const gemm_job *job = context;
    const gemm_shape *s = job->shape;
    /* Groups lie side by side in each pixel, so all of them take a block of pixels in turn. With
     * few pixels, a thread keeps to some channels, as it does in the products around this one. */
    size_t blocks = s->row_parts * s->column_parts;
    bool by_pixels =
        (s->gathers || s->taps) && SHARED_ROW_COST * s->rows >= s->batches * s->columns;
    range batches =
        share_of(s->batches, s->batch_parts, by_pixels ? task % s->batch_parts : task / blocks);
    size_t block = by_pixels ? task / s->batch_parts : task % blocks;
    range rows = share_in_units(s->rows, tile_rows(s), s->row_parts, block % s->row_parts);
    range columns = share_in_units(s->columns, s->gemm->nr, s->column_parts, block / s->row_parts);
    if (s->taps)
        fill_table(job, rows, thread);
    for (size_t batch = batches.begin;
         batch < batches.end &&
         !stop_due_at(batch - batches.begin, s->rows * s->depth * s->columns);
         batch++) {
        gemm_operands operands;
        job->locate(job, batch, &operands);
        /* This product's pieces too, if it is the first. */
        for (size_t ahead = batch + (batch != batches.begin);
             has_groups(s) && ahead < min_size(batch + 2, batches.end); ahead++)
            fetch_pieces(job, rows.end - rows.begin, ahead, thread);
        /* With no depth, one empty block still writes the bias. */
        range depth = {0};
        do {
            depth = depth_from(s, depth.end);
            multiply_block(job, &operands, rows, columns, depth, thread);
        } while (depth.end < s->depth && !stop_due());
    }
}

void gemm_needs(const op_call *c, const gemm_shape *shape, const weight_source *unpacked,
                step_needs *needs) {
    size_t floats = size_product(c->team->size, shape->a_scratch) +
                    (unpacked ? packed_total(shape->gemm, unpacked) + 1 : 0);
    needs->scratch = size_product(floats, sizeof(float));
    size_t widened = shape->gemm->widens ? shape->depth_block * shape->gemm->nr : 0;
    needs->own_scratch = (shape->sorted_scratch + widened) * sizeof(float);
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
        pack_all(s->gemm, c->team, &unpacked, packed);
        job->packed_b = packed;
    }
    team alone = {.size = 1};
    team_run(s->parallel ? c->team : &alone, s->batch_parts * s->row_parts * s->column_parts,
             gemm_task, job);
}

/* Layers that share weights, as in ALBERT or a tied decoder, share their packing too. */
static linnet_status *pack_once(compiler *cc, const node *n, const weight_source *w,
                                packed_weights *packed) {
    const size_t facts[] = {n->inputs[LINEAR_WEIGHTS]->id,
                            w->scale ? n->inputs[LINEAR_SCALE]->id : SIZE_MAX,
                            packed->gemm->weight_type,
                            packed->paired,
                            w->matrices,
                            w->taps,
                            w->depth,
                            w->columns,
                            w->matrix_stride,
                            w->row_stride,
                            w->column_stride,
                            w->scale_stride};
    if ((packed->data = map_get(&cc->packed, facts, sizeof facts)))
        return NULL;
    TRY(prepack(cc, w, packed));
    if (is_trial(cc))
        return NULL;
    TRY(offer_unpacking(cc, n->inputs[LINEAR_WEIGHTS]->memory, w, packed));
    void *key = region_copy(&cc->g->memory, facts, 1, sizeof facts);
    NEED(key && map_put(&cc->packed, key, sizeof facts, (void *)packed->data));
    return NULL;
}

linnet_status *pack_linear_weights(compiler *cc, node *n, const weight_source *source,
                                   packed_weights *packed) {
    TRY(pack_once(cc, n, source, packed));
    release_packed(cc, n, LINEAR_WEIGHTS);
    return NULL;
}

const gemm_config *lossless_gemm(instruction_set isa, const node *n) {
    linnet_type type = n->inputs[LINEAR_WEIGHTS]->t.type;
    return IS_BUILT(pass_keep_half_weights) && type != LINNET_FLOAT32
               ? half_weights_config_for(isa, type)
               : f32_gemm(isa);
}

linnet_status *make_linear_state(compiler *cc, node *n,
                                 weight_source (*describe)(const node *n, const tensor *weights),
                                 const void **state) {
    linear_state *s = REGION_NEW(&cc->g->memory, linear_state, 1);
    NEED(*state = s);
    *s = (linear_state){&cc->target, {lossless_gemm(cc->target.isa, n)}};
    const tensor *weights = &n->inputs[LINEAR_WEIGHTS]->t;
    if (!weights->known || weights->rank == 0)
        return NULL;
    weight_source source = describe(n, weights);
    bool is_fused = n->op == &fused_matmul_op || n->op == &fused_conv_op;
    /* A short row is not worth its conversion. */
    if (cc->target.rounds_to_bf16 && is_fused && source.taps * source.depth >= 2 * LINE_FLOATS)
        s->weights.gemm = gemm_config_for(cc->target.isa, LINNET_BFLOAT16);
    s->weights.paired = is_fused && is_worth_pairing(&cc->target, s->weights.gemm, &source);
    return pack_linear_weights(cc, n, &source, &s->weights);
}
