/* Tree ensembles. A group of trees takes a whole block of rows before the next group does, and each
 * row adds up its leaves in the trees' order, as the plain kernel does. */
#include "cpu/classical/trees.h"

#include <math.h>

enum { BLOCK_BYTES = 1 << 17, MOST_BLOCK_ROWS = 256, FEWEST_BLOCK_ROWS = 8 };

#define EACH_LANE(lane) _Pragma("GCC unroll 8") for (size_t lane = 0; lane < TREE_LANES; lane++)

static inline uint64_t key_of(double x, key_column column) {
    return isnan(x) ? (uint64_t)(int64_t)column.nan_key : order_key(x);
}

static void make_keys(const op_call *c, size_t row, uint64_t *keys) {
    const tree_layout *l = c->state;
    const tensor *x = c->in[0];
    size_t first = row * row_width(c), count = l->column_count;
    keys[0] = 0;
    if (x->type == LINNET_FLOAT32)
        for (size_t i = 1; i < count; i++)
            keys[i] = key_of(floats_of(x)[first + l->columns[i].feature], l->columns[i]);
    else if (x->type == LINNET_FLOAT64)
        for (size_t i = 1; i < count; i++)
            keys[i] =
                key_of(((const double *)x->data)[first + l->columns[i].feature], l->columns[i]);
    else
        for (size_t i = 1; i < count; i++)
            keys[i] = key_of((float)real_at(x, first + l->columns[i].feature), l->columns[i]);
}

/* Apart from its callers, so that all lanes fit in registers. */
static __attribute__((noinline)) void find_leaves(const tree_word *words, const tree_group *g,
                                                  const uint64_t *keys, tree_word *leaves) {
    size_t at[TREE_LANES];
    EACH_LANE(lane) at[lane] = g->roots[lane];
    for (uint32_t left = g->depth, busy = 1; left && busy; left--) {
        busy = 0;
        EACH_LANE(lane) {
            const tree_word *n = words + at[lane];
            uint32_t column = n[TO_ROUTE].route.column;
            at[lane] = (size_t)n[TO_ROUTE].route.children + (keys[column] > n->limit);
            busy |= column;
        }
    }
    EACH_LANE(lane) leaves[lane] = words[at[lane]];
}

static void add_dense(const tree_layout *l, const tree_word *leaves, size_t count, float *sums) {
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    for (size_t target = 0; target < l->padded_targets; target += 4) {
        quad sum = *(quad *)(sums + target);
        for (size_t i = 0; i < count; i++)
            sum += *(const quad *)(l->weights + leaves[i].leaf.index + target);
        *(quad *)(sums + target) = sum;
    }
}

static void add_leaves(const op_call *c, const tree_word *leaves, size_t count, void *sums) {
    const tree_layout *l = c->state;
    const predictor *p = c->params;
    float *narrow = sums;
    if (l->form == LEAVES_DENSE) {
        add_dense(l, leaves, count, narrow);
    } else if (l->form == LEAVES_LISTED) {
        for (size_t i = 0; i < count; i++)
            forest_add_leaf(p->forest, leaves[i].leaf.index, c->in[0]->type == LINNET_FLOAT64,
                            sums);
    } else if (p->scores > 1) {
        for (size_t i = 0; i < count; i++)
            narrow[leaves[i].leaf.index] += leaves[i].leaf.weight;
    } else {
        float sum = *narrow;
        for (size_t i = 0; i < count; i++)
            sum += leaves[i].leaf.weight;
        *narrow = sum;
    }
}

/* A row's keys, and then its sums. */
static size_t row_words(const tree_layout *l) {
    return l->column_count + l->padded_targets / (l->form == LEAVES_LISTED ? 1 : 2);
}

static void walk_in_lanes(const op_call *c, range rows, void *scratch) {
    const tree_layout *l = c->state;
    const predictor *p = c->params;
    double *scores = scratch;
    size_t stride = row_words(l), row = rows.begin;
    uint64_t *first = (uint64_t *)(scores + score_room(p)),
             *end = first + (rows.end - rows.begin) * stride;
    for (uint64_t *keys = first; keys < end; keys += stride) {
        make_keys(c, row++, keys);
        if (l->form == LEAVES_LISTED)
            forest_begin(p, (double *)(keys + l->column_count));
        else
            memset(keys + l->column_count, 0, l->padded_targets * sizeof(float));
    }
    for (const tree_group *g = l->groups; g < l->groups + l->group_count; g++)
        for (uint64_t *keys = first; keys < end; keys += stride) {
            tree_word leaves[TREE_LANES];
            find_leaves(l->words, g, keys, leaves);
            add_leaves(c, leaves, g->count, keys + l->column_count);
        }
    row = rows.begin;
    for (uint64_t *keys = first; keys < end; keys += stride) {
        load_reals(scores, l->form == LEAVES_LISTED ? LINNET_FLOAT64 : LINNET_FLOAT32,
                   keys + l->column_count, 0, 1, p->scores);
        forest_end(c, row++, scores);
    }
}

static void walk_one_by_one(const op_call *c, range rows, void *scratch) {
    for (size_t row = rows.begin; row < rows.end; row++)
        forest_predict(c, row, scratch);
}

/* With few trees most lanes are idle, and most keys are never read. */
static bool suits_lanes(const forest *f, const tree_layout *l) {
    return f->tree_count > 2 && l->column_count <= 4 * l->total_depth + 1;
}

static linnet_status *plan_trees(const op_call *c, step_needs *needs) {
    const tree_layout *l = c->state;
    const predictor *p = c->params;
    block_plan blocks = {walk_one_by_one, SIZE_MAX, score_room(p) * sizeof(double), 0,
                         16 * (l->total_depth + l->column_count + 32)};
    if (suits_lanes(p->forest, l)) {
        blocks.function = walk_in_lanes;
        blocks.row_bytes = row_words(l) * sizeof(uint64_t);
        blocks.rows =
            max_size(min_size(BLOCK_BYTES / blocks.row_bytes, MOST_BLOCK_ROWS), FEWEST_BLOCK_ROWS);
    }
    return plan_blocks(c, blocks, needs);
}

linnet_status *choose_trees(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel in_lanes = {"lanes", sizeof(block_plan), plan_trees, run_blocks},
                        one_by_one = {"rows", sizeof(block_plan), plan_trees, run_blocks};
    const predictor *p = n->params;
    tree_layout *layout = REGION_NEW(&cc->g->memory, tree_layout, 1);
    NEED(*state = layout);
    TRY(lay_out_trees(&cc->g->memory, p, n->inputs[0]->t.type == LINNET_FLOAT64, layout));
    *chosen = suits_lanes(p->forest, layout) ? &in_lanes : &one_by_one;
    return NULL;
}
