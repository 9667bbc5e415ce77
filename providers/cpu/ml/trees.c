/* Tree ensembles. A tree takes a whole block of rows before later ones do, and each row adds up its
 * leaves in the trees' order, as the plain kernel does. */
#include "cpu/ml/trees.h"
#include "cpu/registry.h"

#include <math.h>

enum { BLOCK_BYTES = 1 << 17, MOST_BLOCK_ROWS = 256, FEWEST_BLOCK_ROWS = 8 };

#define FOR_EACH_LANE _Pragma("GCC unroll 8") for (size_t lane = 0; lane < TREE_LANES; lane++)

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
    FOR_EACH_LANE at[lane] = g->roots[lane];
    for (uint32_t left = g->depth, busy = 1; left && busy; left--) {
        busy = 0;
        FOR_EACH_LANE {
            const tree_word *n = words + at[lane];
            uint32_t column = n[TO_ROUTE].route.column;
            at[lane] = (size_t)n[TO_ROUTE].route.children + (keys[column] > n->limit);
            busy |= column;
        }
    }
    FOR_EACH_LANE leaves[lane] = words[at[lane]];
}

/* The same for lanes with rows of their own, whose features become keys only as they are read. */
static inline __attribute__((always_inline)) void
find_leaves_lazily(const tree_layout *l, const void *x, bool wide, const size_t *rows, size_t *at) {
    for (uint32_t left = l->deepest, busy = 1; left && busy; left--) {
        busy = 0;
        FOR_EACH_LANE {
            const tree_word *n = l->words + at[lane];
            uint32_t column = n[TO_ROUTE].route.column;
            size_t place = rows[lane] + l->columns[column].feature;
            uint64_t key = key_of(wide ? ((const double *)x)[place] : ((const float *)x)[place],
                                  l->columns[column]);
            at[lane] = (size_t)n[TO_ROUTE].route.children + ((key > n->limit) & (column != 0));
            busy |= column;
        }
    }
}

static inline void add_dense(const tree_layout *l, const tree_word *leaves, size_t count,
                             float *sums) {
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    for (size_t target = 0; target < l->padded_targets; target += 4) {
        quad sum = *(quad *)(sums + target);
        for (size_t i = 0; i < count; i++)
            sum += *(const quad *)(l->weights + leaves[i].leaf.index + target);
        *(quad *)(sums + target) = sum;
    }
}

static inline void add_leaves(const op_call *c, const tree_word *leaves, size_t count, void *sums) {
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

/* A row's sums take this many words. They are doubles for listed leaves, and else floats. */
static size_t sum_words(const tree_layout *l) {
    return l->padded_targets / (l->form == LEAVES_LISTED ? 1 : 2);
}

/* A block's scratch holds room for one row's prediction, all rows' sums, and then their keys or
 * floats. */
static double *begin_sums(const op_call *c, size_t rows, void *scratch) {
    const tree_layout *l = c->state;
    double *sums =
        memset((double *)scratch + score_room(c->params), 0, rows * sum_words(l) * sizeof *sums);
    for (size_t row = 0; l->form == LEAVES_LISTED && row < rows; row++)
        forest_begin(c->params, sums + row * sum_words(l));
    return sums;
}

static void end_sums(const op_call *c, range rows, void *sums, double *room) {
    const tree_layout *l = c->state;
    const predictor *p = c->params;
    const forest *f = p->forest;
    size_t count = rows.end - rows.begin, stride = l->padded_targets;
    if (l->form == LEAVES_LISTED) {
        for (size_t row = 0; row < count; row++)
            forest_end(c, rows.begin + row, (double *)sums + row * stride);
        return;
    }
    float *scores = sums;
    for (size_t at = 0; f->combine == COMBINE_AVERAGE && f->tree_count && at < count * stride; at++)
        scores[at] = (float)(scores[at] / (double)f->tree_count);
    for (size_t i = 0; i < p->scores; i++)
        for (size_t at = i; f->base[i] != 0 && at < count * stride; at += stride)
            scores[at] = (float)(scores[at] + f->base[i]);
    write_predictions(l->isa, c, rows, scores, stride, room);
}

static void walk_with_keys(const op_call *c, range rows, void *scratch) {
    const tree_layout *l = c->state;
    size_t count = rows.end - rows.begin, stride = sum_words(l);
    double *sums = begin_sums(c, count, scratch);
    uint64_t *keys = (uint64_t *)(sums + count * stride);
    for (size_t row = 0; row < count; row++)
        make_keys(c, rows.begin + row, keys + row * l->column_count);
    for (const tree_group *g = l->groups;
         g < l->groups + l->group_count && !stop_due_at((size_t)(g - l->groups), 64 * count); g++)
        for (size_t row = 0; row < count; row++) {
            tree_word leaves[TREE_LANES];
            find_leaves(l->words, g, keys + row * l->column_count, leaves);
            add_leaves(c, leaves, g->count, sums + row * stride);
        }
    end_sums(c, rows, sums, scratch);
}

static void walk_lazily(const op_call *c, range rows, void *scratch) {
    const tree_layout *l = c->state;
    size_t count = rows.end - rows.begin, stride = sum_words(l), width = row_width(c),
           trees = ((const predictor *)c->params)->forest->tree_count;
    double *sums = begin_sums(c, count, scratch);
    bool wide = c->in[0]->type == LINNET_FLOAT64;
    const void *x = wide ? (const void *)((const double *)c->in[0]->data + rows.begin * width)
                         : float_rows(c, rows, (float *)(sums + count * stride));
    for (size_t tree = 0, row = 0; tree < trees;) {
        size_t at[TREE_LANES], starts[TREE_LANES] = {0}, owners[TREE_LANES], lanes = 0;
        for (; lanes < TREE_LANES && tree < trees; lanes++) {
            at[lanes] = l->groups[tree / TREE_LANES].roots[tree % TREE_LANES];
            starts[lanes] = row * width;
            owners[lanes] = row;
            row = row + 1 < count ? row + 1 : 0;
            tree += !row;
        }
        for (size_t spare = lanes; spare < TREE_LANES; spare++)
            at[spare] = at[0];
        if (wide)
            find_leaves_lazily(l, x, true, starts, at);
        else
            find_leaves_lazily(l, x, false, starts, at);
        for (size_t lane = 0; lane < lanes; lane++)
            add_leaves(c, &l->words[at[lane]], 1, sums + owners[lane] * stride);
    }
    end_sums(c, rows, sums, scratch);
}

/* With few trees, most lanes of a row would be idle, and most of its keys would never be read. */
static bool suits_keys(const forest *f, const tree_layout *l) {
    return f->tree_count > 3 && l->column_count <= 2 * l->total_depth + 1;
}

static linnet_status *plan_trees(const op_call *c, step_needs *needs) {
    const tree_layout *l = c->state;
    const predictor *p = c->params;
    bool keyed = suits_keys(p->forest, l),
         converts = !type_in(c->in[0]->type, TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT64));
    size_t words = sum_words(l) + (keyed      ? l->column_count
                                   : converts ? row_width(c)
                                              : 0),
           bytes = size_product(words, sizeof(uint64_t)),
           rows = max_size(min_size(BLOCK_BYTES / bytes, MOST_BLOCK_ROWS), FEWEST_BLOCK_ROWS);
    return plan_blocks(c,
                       (block_plan){keyed ? walk_with_keys : walk_lazily, rows,
                                    score_room(p) * sizeof(double), bytes,
                                    16 * (l->total_depth + 32)},
                       needs);
}

static linnet_status *prepare_trees(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    static const kernel keyed = {"keys", sizeof(block_plan), plan_trees, run_blocks},
                        lazy = {"lazy", sizeof(block_plan), plan_trees, run_blocks};
    const predictor *p = n->params;
    tree_layout *layout = REGION_NEW(&cc->g->memory, tree_layout, 1);
    NEED(*state = layout);
    layout->isa = cc->target.isa;
    TRY(lay_out_trees(&cc->g->memory, p, n->inputs[0]->t.type == LINNET_FLOAT64, layout));
    *chosen = suits_keys(p->forest, layout) ? &keyed : &lazy;
    return NULL;
}

const kernel_candidate trees_candidate = {"trees", "", NULL, prepare_trees};
