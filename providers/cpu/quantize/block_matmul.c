/* BlocksMatMul. Rows of A are rounded to bytes only if the model asks for accuracy level 4. */
#include "cpu/quantize/block_matmul.h"
#include "cpu/registry.h"

#include "cpu/matmul/pack.h"

#include <math.h>

typedef struct {
    size_t rows, depth, columns, panels;
    bool rounded, expands;
    size_t row_unit, row_parts, column_parts, preparing_tasks;
    size_t row_bytes, summaries_at; /* of prepared rows */
} blocks_plan;

/* Blocks of rows are whole tiles of both kernels, so the threads change no sum's order. */
static size_t row_unit(const block_weights *w) {
    size_t unit = w->kernels->mr;
    while (unit % f32_gemm(w->target->isa)->mr)
        unit += w->kernels->mr;
    return unit;
}

static linnet_status *plan_blocks(const op_call *c, step_needs *needs) {
    const nbits_params *shape = &((const blocks_params *)c->params)->shape;
    const block_weights *w = c->state;
    blocks_plan *p = c->plan;
    *p = (blocks_plan){tensor_count(c->out[0]) / (size_t)shape->N, (size_t)shape->K,
                       (size_t)shape->N, divide_up((size_t)shape->N, w->kernels->nr),
                       shape->accuracy_level == ROUNDING_LEVEL &&
                           !w->target->keeps_float_activations};
    p->row_unit = row_unit(w);
    p->expands = !p->rounded && p->rows >= ROWS_WORTH_EXPANDING;
    p->row_bytes = w->layout.blocks * w->layout.depth *
                   (p->rounded ? rounded_size(&w->layout) : sizeof(float));
    size_t in_cache =
               p->expands ? min_size(p->row_bytes, EXPANDED_DEPTH * sizeof(float)) : p->row_bytes,
           units = max_size(w->target->processor.l2_bytes / 2 / in_cache / p->row_unit, 1),
           work = size_product(max_size(p->rows, 2), p->depth * p->columns);
    p->row_parts = divide_up(divide_up(p->rows, p->row_unit), units);
    p->column_parts =
        divide_up(long_task_count(c->team, p->panels, work, PRODUCTS_PER_TASK), p->row_parts);
    p->preparing_tasks =
        task_count(c->team, divide_up(p->rows, p->row_unit), p->rows * p->depth, ELEMENTS_PER_TASK);
    p->summaries_at = size_product(p->rows, p->row_bytes);
    if (!p->expands)
        needs->scratch =
            p->summaries_at + size_product(p->rows, w->layout.blocks * sizeof(block_summary));
    needs->own_scratch = EXPANDED_DEPTH * w->kernels->nr * sizeof(float);
    needs->overwrite = 1u << LINEAR_RESIDUAL;
    needs->flops = 2.0 * (double)tensor_count(c->out[0]) * (double)p->depth;
    return NULL;
}

static block_summary *summaries_of(const op_call *c, size_t row) {
    return (block_summary *)((char *)c->scratch + ((const blocks_plan *)c->plan)->summaries_at) +
           row * ((const block_weights *)c->state)->layout.blocks;
}

static void prepare_rows(const op_call *c, range units, size_t thread) {
    const block_weights *w = c->state;
    const blocks_plan *p = c->plan;
    size_t first = units.begin * p->row_unit;
    w->kernels->prepare_rows(&w->layout, p->rounded, (char *)c->scratch + first * p->row_bytes,
                             summaries_of(c, first), floats_of(c->in[0]) + first * p->depth,
                             p->depth, min_size(units.end * p->row_unit, p->rows) - first);
    (void)thread;
}

/* All but A. */
static block_strip strip_at(const op_call *c, range rows, size_t panel) {
    const block_weights *w = c->state;
    const blocks_plan *p = c->plan;
    const float *bias = floats_of(c->in[LINEAR_BIAS]),
                *residual = floats_of(c->in[LINEAR_RESIDUAL]);
    size_t column = panel * w->kernels->nr, at = rows.begin * p->columns + column;
    return (block_strip){&w->layout,
                         p->rounded,
                         rows.end - rows.begin,
                         min_size(w->kernels->nr, p->columns - column),
                         .panel = w->panels + panel * w->panel_size,
                         .bias = bias ? bias + column : NULL,
                         .residual = residual ? residual + at : NULL,
                         .y = (float *)c->out[0]->data + at,
                         .stride = p->columns};
}

static void activate(const op_call *c, const block_strip *s, size_t columns) {
    const activation *a = &((const linear_params *)c->params)->activation;
    if (a->kind != ACTIVATION_NONE)
        apply_activation(((const block_weights *)c->state)->target->isa, a, s->y, s->y, s->rows,
                         columns, s->stride);
}

static void multiply_quantized(const op_call *c, range rows, range panels) {
    for (size_t panel = panels.begin;
         panel < panels.end &&
         !stop_due_at(panel, (rows.end - rows.begin) * ((const blocks_plan *)c->plan)->depth);
         panel++) {
        block_strip s = strip_at(c, rows, panel);
        s.a = (const char *)c->scratch + rows.begin * ((const blocks_plan *)c->plan)->row_bytes;
        s.summaries = summaries_of(c, rows.begin);
        ((const block_weights *)c->state)->kernels->multiply_blocks(&s);
        activate(c, &s, s.columns);
    }
}

void multiply_expanded(const block_weights *w, const block_strip *s, size_t depth, range blocks,
                       bool has_next_panel, float *expanded) {
    const gemm_config *gemm = f32_gemm(w->target->isa);
    size_t k = blocks.begin * w->layout.depth, count = blocks.end - blocks.begin,
           block_size = w->panel_size / w->layout.blocks;
    const uint32_t *first = s->panel + blocks.begin * block_size;
    w->kernels->expand_blocks(&w->layout, expanded, round_up(s->columns, gemm->column_unit), first,
                              count);
    gemm->gemm(
        &(gemm_strip){.rows = s->rows,
                      .columns = s->columns,
                      .depth = min_size(count * w->layout.depth, depth - k),
                      .a = (const float *)s->a + k,
                      .a_stride = depth,
                      .b = expanded,
                      .c = s->y,
                      .c_stride = s->stride,
                      .bias = k ? NULL : s->bias,
                      .addend = k ? s->y : s->residual,
                      .upcoming = (const float *)first + (has_next_panel ? w->panel_size : 0),
                      .upcoming_count = count * block_size});
}

static void expand_panels(const op_call *c, range rows, range panels, range blocks,
                          float *expanded) {
    const block_weights *w = c->state;
    const blocks_plan *p = c->plan;
    for (size_t panel = panels.begin;
         panel < panels.end && !stop_due_at(panel, (rows.end - rows.begin) * EXPANDED_DEPTH);
         panel++) {
        block_strip s = strip_at(c, rows, panel);
        s.a = floats_of(c->in[0]) + rows.begin * p->depth;
        multiply_expanded(w, &s, p->depth, blocks, panel + 1 < panels.end, expanded);
        if (blocks.end == w->layout.blocks)
            activate(c, &s, s.columns);
    }
}

static void multiply_parts(const op_call *c, range parts, bool expands, size_t thread) {
    const block_weights *w = c->state;
    const blocks_plan *p = c->plan;
    size_t passes = expanding_passes(&w->layout);
    for (size_t part = parts.begin; part < parts.end; part++) {
        range units =
                  share_of(divide_up(p->rows, p->row_unit), p->row_parts, part / p->column_parts),
              rows = {units.begin * p->row_unit, min_size(units.end * p->row_unit, p->rows)},
              panels = share_of(p->panels, p->column_parts, part % p->column_parts);
        if (!expands)
            multiply_quantized(c, rows, panels);
        for (size_t i = 0; expands && i < passes && !stop_due(); i++)
            expand_panels(c, rows, panels, share_of(w->layout.blocks, passes, i),
                          scratch_of(c, thread));
    }
}

static void quantized_parts(const op_call *c, range parts, size_t thread) {
    multiply_parts(c, parts, false, thread);
}

static void expanded_parts(const op_call *c, range parts, size_t thread) {
    multiply_parts(c, parts, true, thread);
}

/* Quantised weights are multiplied as stored, and the zero point times a block's sum is taken off
 * afterwards. An infinity would then cancel itself, and a huge number the rest of its block. */
bool are_modest(const block_summary *summaries, size_t count) {
    bool modest = true;
    for (size_t i = 0; i < count; i++)
        modest &= fabsf(summaries[i].sum) < 0x1p20f;
    return modest;
}

static bool has_modest_sums(const op_call *c) {
    return are_modest(summaries_of(c, 0), ((const blocks_plan *)c->plan)->rows *
                                              ((const block_weights *)c->state)->layout.blocks);
}

static linnet_status *run_blocks(const op_call *c) {
    const blocks_plan *p = c->plan;
    size_t parts = p->row_parts * p->column_parts;
    if (!p->expands)
        run_in_parts(c, divide_up(p->rows, p->row_unit), p->preparing_tasks, prepare_rows);
    run_in_parts(c, parts, parts,
                 !p->expands && has_modest_sums(c) ? quantized_parts : expanded_parts);
    return NULL;
}

static linnet_status *prepare_block_matmul(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel blocks = {"blocks", sizeof(blocks_plan), plan_blocks, run_blocks};
    block_weights *w = REGION_NEW(&cc->g->memory, block_weights, 1);
    NEED(*state = w);
    *chosen = &blocks;
    return pack_blocks(cc, n, w);
}

const kernel_candidate block_matmul_candidate = {"block_matmul", "", NULL, prepare_block_matmul};
