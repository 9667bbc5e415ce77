#include "cpu/matmul/paired.h"

#include <string.h>

enum { FEWEST_COLUMNS = 128, SHALLOWEST = 64 };

/* How far a column's size may be from that of its block. The error grows in proportion. */
enum { MOST_RATIO = 8 };

bool is_worth_pairing(const cpu_target *target, const gemm_config *gemm, const weight_source *s) {
    return target->pairs_products && !gemm->pack_a && s->matrices == 1 &&
           s->columns >= FEWEST_COLUMNS && s->taps * s->depth >= SHALLOWEST;
}

static size_t panel_floats(const gemm_config *gemm) {
    return sizeof(panel_facts) / sizeof(float) + gemm->nr;
}

static size_t block_floats(const gemm_config *gemm, size_t columns) {
    return sizeof(block_facts) / sizeof(float) + columns / gemm->nr * panel_floats(gemm);
}

size_t facts_size(const gemm_config *gemm, size_t depth, size_t columns) {
    return divide_up(depth, paired_block_depth(depth)) * block_floats(gemm, columns);
}

const block_facts *facts_at(const gemm_config *gemm, const float *packed, size_t depth,
                            size_t columns, size_t k) {
    return (const block_facts *)(packed + packed_size(gemm, depth, columns) +
                                 k / paired_block_depth(depth) * block_floats(gemm, columns));
}

static panel_facts *panel_at(const gemm_config *gemm, const block_facts *block, size_t panel) {
    return (panel_facts *)((const float *)(block + 1) + panel * panel_floats(gemm));
}

/* A column with many zeros or tiny weights has a low geometric mean. Of a normal distribution, that
 * is two thirds of the mean size. */
static bool can_pair(const panel_facts *panel, float size) {
    return 1.5f * MOST_RATIO * panel->least > size && panel->most < MOST_RATIO * size;
}

static void finish_block(const gemm_config *gemm, block_facts *block, const float *row_sums,
                         size_t depth, size_t panels) {
    float total = 0;
    memset(block, 0, sizeof *block);
    for (size_t k = 0; k < depth; total += block->row_sizes[k++])
        for (size_t i = 0; i < gemm->column_unit; i++)
            block->row_sizes[k] += *row_sums++;
    float size = total / (float)(depth * panels * gemm->nr);
    size_t usable = 0;
    for (size_t panel = 0; panel < panels; panel++)
        usable += can_pair(panel_at(gemm, block, panel), size);
    if (2 * usable < panels || !(size > 0x1p-30f && size < 0x1p30f))
        return;
    block->size = size;
    for (size_t k = 0; k < depth; k++)
        block->row_sizes[k] *= (float)depth / total;
}

void measure_block(const gemm_config *gemm, block_facts *block, const float *first,
                   size_t panel_words, size_t depth, size_t columns) {
    float row_sums[PAIRED_DEPTH * WIDEST_VECTOR] = {0};
    size_t panels = columns / gemm->nr;
    for (size_t i = 0; i < panels && !stop_due_at(i, depth * gemm->nr); i++)
        paired_config_for(gemm->isa)->measure(first + i * panel_words, gemm->weight_type, depth,
                                              row_sums, panel_at(gemm, block, i));
    finish_block(gemm, block, row_sums, depth, panels);
}

typedef struct {
    const gemm_config *gemm;
    size_t depth, columns;
    float *packed;
} measure_job;

static void measure_task(void *context, size_t task, size_t thread) {
    const measure_job *job = context;
    const gemm_config *gemm = job->gemm;
    size_t step = paired_block_depth(job->depth), k = task * step;
    measure_block(gemm, (block_facts *)facts_at(gemm, job->packed, job->depth, job->columns, k),
                  job->packed + packed_words(gemm, k, gemm->nr),
                  packed_words(gemm, job->depth, gemm->nr), min_size(step, job->depth - k),
                  job->columns);
    (void)thread;
}

void measure_weights(const gemm_config *gemm, team *threads, const weight_source *s,
                     float *packed) {
    size_t depth = s->taps * s->depth;
    team_run(threads, divide_up(depth, paired_block_depth(depth)), measure_task,
             &(measure_job){gemm, depth, s->columns, packed});
}

/* Tiles that fill up, forwards or backwards from `tile`. */
typedef struct {
    paired_tile *tile;
    ptrdiff_t step;
    const block_facts *weights;
    size_t count, last_row;
} tile_list;

static bool append_row(const gemm_config *gemm, const gemm_strip *strip, tile_list *list,
                       size_t row) {
    size_t slot = list->count % PAIRED_ROWS;
    paired_tile *tile = list->tile + (ptrdiff_t)(list->count / PAIRED_ROWS) * list->step;
    if (!paired_config_for(gemm->isa)->pack_row(tile, slot, strip->a + row * strip->a_stride,
                                                strip->depth, list->weights))
        return false;
    tile->offsets[slot] = row * strip->c_stride;
    list->last_row = row;
    list->count++;
    return true;
}

/* The last row repeats. */
static void fill_last_tile(const gemm_config *gemm, const gemm_strip *strip, tile_list *list) {
    while (list->count % PAIRED_ROWS)
        if (!append_row(gemm, strip, list, list->last_row))
            list->weights = NULL; /* the input has changed during the run */
}

sorted_rows sort_rows(const gemm_config *gemm, const gemm_strip *strip, const block_facts *weights,
                      paired_tile *room) {
    if (weights->size == 0)
        return (sorted_rows){0};
    size_t stride = tile_stride(strip->depth);
    paired_tile *end = room + (divide_up(strip->rows, PAIRED_ROWS) + 1) * stride;
    tile_list paired = {room, (ptrdiff_t)stride, weights}, others = {end - stride, -paired.step};
    for (size_t row = 0; row < strip->rows; row++)
        if (!append_row(gemm, strip, &paired, row))
            append_row(gemm, strip, &others, row);
    fill_last_tile(gemm, strip, &paired);
    fill_last_tile(gemm, strip, &others);
    return (sorted_rows){weights, room, end - others.count / PAIRED_ROWS * stride, paired.count,
                         others.count};
}

bool multiply_paired(const gemm_config *gemm, const gemm_strip *strip, const sorted_rows *rows,
                     size_t column) {
    if (!rows->weights || strip->columns < gemm->nr)
        return false;
    const panel_facts *panel = panel_at(gemm, rows->weights, column / gemm->nr);
    if (!can_pair(panel, rows->weights->size))
        return false;
    gemm_strip part = *strip;
    part.rows = rows->paired_count;
    paired_config_for(gemm->isa)->gemm(&part, rows->paired, panel->pairs);
    part.rows = rows->other_count;
    if (part.rows)
        paired_config_for(gemm->isa)->gemm(&part, rows->others, NULL);
    return true;
}
