#include "cpu/matmul/expert_products.h"

#include "cpu/matmul/gemm.h"

typedef struct {
    const expert_matrices *source;
    const packed_experts *packed;
} pack_job;

static size_t panel_count(const packed_experts *w) {
    return divide_up(w->columns, w->panel);
}

/* One block of a column, as store_block takes it. */
static void read_words(const expert_matrices *m, const block_layout *l, size_t expert,
                       size_t column, size_t k, uint32_t *words) {
    size_t count = min_size(l->depth, (size_t)m->depth - k), bits = l->bits;
    memset(words, 0, l->depth * bits / 8);
    if (m->coding == CODES_INTEGER && m->bits == bits) {
        size_t first = (expert * (size_t)m->columns + column) * (size_t)m->depth + k;
        memcpy(words, (const char *)m->weights->data + first * bits / 8, count * bits / 8);
        return;
    }
    uint8_t codes[DEEPEST_BLOCK];
    read_expert_codes(m, expert, column, (range){k, k + count}, codes);
    for (size_t i = 0; i < count; i++)
        words[i * bits / 32] |= (uint32_t)codes[i] << i * bits % 32;
}

static void pack_panel(void *context, size_t task, size_t thread) {
    const pack_job *job = context;
    const expert_matrices *m = job->source;
    const block_weights *w = &job->packed->blocks;
    size_t panels = panel_count(job->packed), width = job->packed->panel, expert = task / panels,
           first = task % panels * width, count = min_size(width, job->packed->columns - first);
    uint32_t *out = w->panels + task * w->panel_size, words[DEEPEST_BLOCK / 4];
    if (count < width)
        memset(out, 0, w->panel_size * sizeof *out);
    for (size_t k = 0; k < job->packed->depth;
         k += w->layout.depth, out += block_words(&w->layout, width))
        for (size_t i = 0; i < count; i++) {
            read_words(m, &w->layout, expert, first + i, k, words);
            store_block(w, (float)expert_scale(m, expert, first + i, k),
                        expert_zero_point(m, expert, first + i, k), words, out, i);
        }
    (void)thread;
}

/* Where ONNX Runtime does, which for blocks of 2 and 8 bits is at every accuracy level. */
static bool rounds_rows(const experts_params *p, const expert_matrices *m) {
    if (!m->block || (size_t)m->depth % m->block || m->coding != CODES_INTEGER)
        return false;
    return m->bits == 8 || (m->bits == 2 && m->block > 16) ||
           (m->bits == 4 && p->accuracy_level == ROUNDING_LEVEL);
}

linnet_status *pack_experts(compiler *cc, const node *n, size_t layer, const experts_layer *l,
                            packed_experts *w) {
    const expert_matrices *m = &l->layers[layer];
    *w = (packed_experts){&cc->target, (size_t)m->columns, (size_t)m->depth};
    if (!m->bits) {
        weight_source source = {m->weights->data, (size_t)l->experts,    1, w->depth,
                                w->columns,       w->depth * w->columns, 1, w->depth};
        w->floats.gemm = f32_gemm(cc->target.isa);
        w->panel = w->floats.gemm->nr;
        TRY(prepack(cc, &source, &w->floats));
        if (is_trial(cc))
            return NULL;
        return offer_unpacking(cc, n->inputs[expert_slots_of(n->params, layer).weights]->memory,
                               &source, &w->floats);
    }
    nbits_params shape = {m->depth, m->columns, m->coding == CODES_FP4 ? 8 : (int64_t)m->bits,
                          m->block ? (int64_t)m->block : m->depth};
    lay_out_blocks(&cc->target, &shape, m->zero_points, expert_zero_point(m, 0, 0, 0), &w->blocks);
    w->panel = w->blocks.kernels->nr;
    w->rounded = rounds_rows(n->params, m);
    return store_panels(cc, &w->blocks, size_product((size_t)l->experts, panel_count(w)),
                        pack_panel, &(pack_job){m, w});
}

/* A scratch for blocks holds a panel that is expanded, then the summaries, then prepared rows. */
static size_t summaries_at(const packed_experts *w) {
    return EXPANDED_DEPTH * w->panel;
}

static size_t prepared_at(const packed_experts *w, size_t rows) {
    return summaries_at(w) + round_up(size_product(rows, w->blocks.layout.blocks) *
                                          (sizeof(block_summary) / sizeof(float)),
                                      LINE_FLOATS);
}

size_t expert_scratch_size(const packed_experts *w, size_t rows) {
    const block_layout *l = &w->blocks.layout;
    /* The GEMM may copy rows, and pads each. */
    if (w->floats.data)
        return size_product(rows, w->depth + 2 * (size_t)LINE_FLOATS);
    return prepared_at(w, rows) + size_product(rows, l->blocks * l->depth);
}

expert_rows take_expert_rows(const packed_experts *w, size_t expert, const float *rows,
                             size_t count, float *scratch) {
    expert_rows a = {w, expert, count, rows, scratch};
    if (w->floats.data || (!w->rounded && count >= ROWS_WORTH_EXPANDING))
        return a;
    const block_layout *l = &w->blocks.layout;
    block_summary *summaries = (block_summary *)(scratch + summaries_at(w));
    w->blocks.kernels->prepare_rows(l, w->rounded, scratch + prepared_at(w, count), summaries, rows,
                                    w->depth, count);
    a.prepared = are_modest(summaries, count * l->blocks);
    return a;
}

typedef struct {
    gemm_job job;
    gemm_operands operands;
} single_product;

static void locate_single(const gemm_job *job, size_t batch, gemm_operands *operands) {
    *operands = ((const single_product *)job)->operands;
    (void)batch;
}

static void multiply_floats(const expert_rows *a, range columns, const float *bias, float *y,
                            size_t stride) {
    static const activation none = {ACTIVATION_NONE};
    const packed_experts *w = a->weights;
    const float *b = w->floats.data +
                     a->expert * packed_size(w->floats.gemm, w->depth, w->columns) +
                     columns.begin * w->depth;
    gemm_shape shape = {w->floats.gemm, 1, a->count, columns.end - columns.begin, w->depth};
    gemm_plan(w->target, 1, &shape);
    op_call call = {.scratch = a->scratch};
    single_product product = {{&shape, &call, &none, b, .locate = locate_single},
                              {a->rows, b, bias, NULL, y, w->depth, stride}};
    gemm_run(&product.job, NULL);
}

static void multiply_blocks(const expert_rows *a, range columns, const float *bias, float *y,
                            size_t stride) {
    const packed_experts *w = a->weights;
    const block_weights *b = &w->blocks;
    size_t passes = a->prepared ? 1 : expanding_passes(&b->layout);
    for (size_t pass = 0; pass < passes; pass++)
        for (size_t at = columns.begin; at < columns.end && !stop_due(); at += w->panel) {
            block_strip s = {&b->layout,
                             w->rounded,
                             a->count,
                             min_size(w->panel, columns.end - at),
                             a->prepared ? a->scratch + prepared_at(w, a->count) : a->rows,
                             (const block_summary *)(a->scratch + summaries_at(w)),
                             b->panels +
                                 (a->expert * panel_count(w) + at / w->panel) * b->panel_size,
                             bias ? bias + (at - columns.begin) : NULL,
                             .y = y + (at - columns.begin),
                             .stride = stride};
            if (a->prepared)
                b->kernels->multiply_blocks(&s);
            else
                multiply_expanded(b, &s, w->depth, share_of(b->layout.blocks, passes, pass),
                                  at + w->panel < columns.end, a->scratch);
        }
}

void multiply_expert(const expert_rows *a, range columns, const float *bias, float *y,
                     size_t stride) {
    if (bias)
        bias += a->expert * a->weights->columns + columns.begin;
    (a->weights->floats.data ? multiply_floats : multiply_blocks)(a, columns, bias, y, stride);
}
