/* float32 GroupedMatMul. The rows are sorted by group, so that each group is one GEMM. */
#include "ops/matmul/grouped.h"
#include "cpu/matmul/gemm.h"
#include "cpu/registry.h"
#include "ops/params.h"

#include <string.h>

enum { BLOCK_TILES = 16 };

/* The scratch holds the threads' floats, then the sorted rows, then where each group's start. */
typedef struct {
    weight_source weights;
    size_t rows, block_rows, parts; /* the parts are of each group's columns */
    size_t results_at, panel_at, thread_floats;
    bool parallel;
} grouped_plan;

static weight_source describe_groups(const node *n, const tensor *t) {
    size_t groups = (size_t)t->dims[0], outer = (size_t)t->dims[1], inner = (size_t)t->dims[2];
    if (((const gemm_params *)n->params)->transB)
        return (weight_source){t->data, groups, 1, inner, outer, outer * inner, 1, inner};
    return (weight_source){t->data, groups, 1, outer, inner, outer * inner, inner, 1};
}

static linnet_status *plan_grouped(const op_call *c, step_needs *needs) {
    const linear_state *state = c->state;
    grouped_plan *p = c->plan;
    const weight_source *w = &p->weights;
    size_t panel = state->weights.gemm->nr, threads = c->team->size;
    p->weights = describe_groups(c->node, c->in[GROUPED_WEIGHTS]);
    p->block_rows = BLOCK_TILES * state->weights.gemm->mr;
    p->rows = tensor_count(c->in[GROUPED_INDICES]);
    needs->flops = 2.0 * (double)tensor_count(c->out[0]) * (double)w->depth;
    p->parallel = needs->flops > 2.0 * PRODUCTS_PER_TASK;
    p->parts = p->parallel ? min_size(threads, divide_up(w->columns, panel)) : 1;
    p->results_at = round_up(size_product(min_size(p->rows, p->block_rows), w->depth), LINE_FLOATS);
    p->panel_at = p->results_at + p->block_rows * panel;
    p->thread_floats = round_up(
        p->panel_at + (state->weights.data ? 0 : size_product(w->depth, panel)), LINE_FLOATS);
    needs->scratch = size_product(threads * sizeof(float), p->thread_floats) +
                     size_product(p->rows + w->matrices + 2, sizeof(size_t));
    return NULL;
}

static size_t *sorted_rows(const op_call *c) {
    return (size_t *)((float *)c->scratch +
                      c->team->size * ((const grouped_plan *)c->plan)->thread_floats);
}

static void sort_rows(const op_call *c) {
    const grouped_plan *p = c->plan;
    const tensor *indices = c->in[GROUPED_INDICES];
    size_t *rows = sorted_rows(c), *starts = rows + p->rows;
    memset(starts, 0, (p->weights.matrices + 2) * sizeof *starts);
    for (size_t row = 0; row < p->rows; row++)
        starts[int_at(indices, row) + 2]++;
    for (size_t group = 0; group < p->weights.matrices; group++)
        starts[group + 2] += starts[group + 1];
    for (size_t row = 0; row < p->rows; row++)
        rows[starts[int_at(indices, row) + 1]++] = row;
}

/* Weights that are not constant are packed a panel at a time, so idle groups cost nothing. */
static const float *panel_of(const op_call *c, size_t group, range columns, float *room) {
    const linear_state *state = c->state;
    const gemm_config *gemm = state->weights.gemm;
    weight_source w = ((const grouped_plan *)c->plan)->weights;
    if (state->weights.data)
        return state->weights.data + group * packed_size(gemm, w.depth, w.columns) +
               columns.begin * w.depth;
    w.data = c->in[GROUPED_WEIGHTS]->data;
    gemm->pack(gemm, &w, group, columns, room);
    return room;
}

static void multiply_rows(const op_call *c, size_t group, const size_t *rows, size_t count,
                          range panels, float *scratch) {
    const grouped_plan *p = c->plan;
    const gemm_config *gemm = ((const linear_state *)c->state)->weights.gemm;
    const float *bias = floats_of(c->in[GROUPED_BIAS]);
    size_t depth = p->weights.depth, columns = p->weights.columns, panel = gemm->nr;
    for (size_t i = 0; i < count; i++)
        memcpy(scratch + i * depth,
               floats_of(c->in[GROUPED_INPUT]) + rows[i] / (size_t)c->out[0]->dims[1] * depth,
               depth * sizeof(float));
    gemm_strip strip = {.rows = count,
                        .depth = depth,
                        .a = scratch,
                        .a_stride = depth,
                        .c = scratch + p->results_at,
                        .c_stride = panel};
    for (size_t column = panels.begin * panel; column < panels.end * panel && !stop_due();
         column += panel) {
        strip.columns = min_size(panel, columns - column);
        strip.b =
            panel_of(c, group, (range){column, column + strip.columns}, scratch + p->panel_at);
        strip.bias = bias ? bias + group * columns + column : NULL;
        gemm->gemm(&strip);
        for (size_t i = 0; i < count; i++)
            memcpy((float *)c->out[0]->data + rows[i] * columns + column, strip.c + i * panel,
                   strip.columns * sizeof(float));
    }
}

static void grouped_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const grouped_plan *p = c->plan;
    const size_t *rows = sorted_rows(c), *starts = rows + p->rows;
    size_t group = task / p->parts, end = starts[group + 1],
           panel = ((const linear_state *)c->state)->weights.gemm->nr;
    for (size_t first = starts[group]; first < end && !stop_due(); first += p->block_rows)
        multiply_rows(c, group, rows + first, min_size(p->block_rows, end - first),
                      share_of(divide_up(p->weights.columns, panel), p->parts, task % p->parts),
                      (float *)c->scratch + thread * p->thread_floats);
}

static linnet_status *run_grouped(const op_call *c) {
    const grouped_plan *p = c->plan;
    TRY(check_group_indices(c));
    sort_rows(c);
    team alone = {.size = 1};
    team_run(p->parallel ? c->team : &alone, p->weights.matrices * p->parts, grouped_task,
             (void *)c);
    return NULL;
}

static bool accepts_grouped_matmul(const cpu_target *target, const node *n) {
    const tensor *weights = &n->inputs[GROUPED_WEIGHTS]->t;
    return accepts_float32(target, n) && (!weights->known || weights->rank == 3);
}

static linnet_status *prepare_grouped_matmul(compiler *cc, node *n, const kernel **chosen,
                                             const void **state) {
    static const kernel grouped = {"packed", sizeof(grouped_plan), plan_grouped, run_grouped};
    _Static_assert((int)GROUPED_WEIGHTS == (int)LINEAR_WEIGHTS,
                   "make_linear_state packs that slot");
    *chosen = &grouped;
    return make_linear_state(cc, n, describe_groups, state);
}

const kernel_candidate grouped_matmul_candidate = {"grouped_matmul", "float32",
                                                   accepts_grouped_matmul, prepare_grouped_matmul};
