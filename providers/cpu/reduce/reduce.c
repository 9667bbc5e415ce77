/* float32 operators that fold some axes: reductions, searches, running sums, and the operators that
 * then scale by what they found. Each works on a tile of lanes at a time. */

#include "cpu/microkernels/reduce/reduce.h"
#include "cpu/registry.h"
#include "ops/built.h"
#include "ops/common.h"
#include "ops/rows.h"

/* A tile of rows this large is still in the cache for a second pass. */
enum { TILE_ELEMENTS = 1 << 13, LONGEST_SEARCH = 1 << 24 };

typedef struct tile tile;

typedef enum { REDUCES, SEARCHES, SCANS, TAKES_LOSS } fold_role;

typedef struct {
    const char *name;
    void (*run)(tile *t); /* null if a small build lacks the operator */
    linnet_status *(*axes)(const op_call *c, unsigned *bits);
    fold_getter *fold;
    fold_role role;
} fold_op;

typedef struct {
    instruction_set isa;
    const fold_op *op;
} fold_state;

typedef struct {
    walk folded, kept;
    size_t size, tile_lanes, tasks;
    bool columns;
} fold_plan;

struct tile {
    const op_call *call;
    const fold_plan *plan;
    fold_state state;
    size_t first, offset, lanes; /* the first lane's number, and where it starts */
    double totals[MOST_LANES];
    lane_map map;
};

static lane_block block_at(const tile *t, size_t offset, size_t length) {
    return (lane_block){floats_of(t->call->in[0]) + t->offset + offset, length,
                        (size_t)walk_step(&t->plan->folded, 0),         t->lanes,
                        (size_t)walk_step(&t->plan->kept, 0),           t->plan->columns};
}

static float *output_for(const tile *t, const lane_block *b) {
    return (float *)t->call->out[0]->data + (b->x - floats_of(t->call->in[0]));
}

/* Along the folded axes, between two looks for a stop. A search counts places from a row's start.
 */
enum { LONGEST_RUN = 1 << 16 };

static void fold_pieces(tile *t, fold_getter *fold_for, size_t longest) {
    const fold_config *config = fold_for(t->state.isa);
    fill_rows((row_set){t->totals, 0, 1}, &config->start, sizeof config->start, t->lanes);
    walk_cursor at;
    for (walk_seek(&t->plan->folded, (range){0, t->plan->size}, &at);
         walk_next(&t->plan->folded, &at, longest);) {
        lane_block b = block_at(t, at.offset[0], at.count);
        config->fold(&b, t->map.shifts, t->totals);
    }
}

static void fold_tile(tile *t, fold_getter *fold_for) {
    fold_pieces(t, fold_for, LONGEST_RUN);
}

static void map_tile(const tile *t) {
    walk_cursor at;
    for (walk_seek(&t->plan->folded, (range){0, t->plan->size}, &at);
         walk_next(&t->plan->folded, &at, LONGEST_RUN);) {
        lane_block b = block_at(t, at.offset[0], at.count);
        lane_config_for(t->state.isa)->map(&b, &t->map, output_for(t, &b));
    }
}

static void fold_into(tile *t, fold_getter *fold_for, double divisor, float *y) {
    fold_tile(t, fold_for);
    totals_config_for(t->state.isa)->finish(y, t->totals, t->lanes, 1 / divisor, false);
}

static float *results_of(const tile *t) {
    return (float *)t->call->out[0]->data + t->first;
}

static void reduce(tile *t) {
    fold_into(t, t->state.op->fold, 1, results_of(t));
}

static void average(tile *t) {
    fold_into(t, sum_fold_for, (double)t->plan->size, results_of(t));
}

static void root_sum(tile *t) {
    fold_tile(t, squares_fold_for);
    totals_config_for(t->state.isa)->finish(results_of(t), t->totals, t->lanes, 1, true);
}

static void take_logarithms(unary_loop *loop, float *y, size_t count) {
    loop(&(activation){ACTIVATION_NONE}, y, y, 1, count, 0);
}

static void log_of_sum(tile *t) {
    fold_into(t, sum_fold_for, 1, results_of(t));
    take_logarithms(logarithm_config_for(t->state.isa)->log, results_of(t), t->lanes);
}

/* The logarithm of a lane's sum of exponentials is its shift plus its rest. */
static void find_log_sums(tile *t, float *rests) {
    fold_into(t, max_fold_for, 1, t->map.shifts);
    fold_into(t, exp_fold_for, 1, rests);
    take_logarithms(logarithm_config_for(t->state.isa)->log1p, rests, t->lanes);
}

static void log_sum_exp(tile *t) {
    float *y = results_of(t);
    find_log_sums(t, y);
    for (size_t i = 0; i < t->lanes; i++)
        y[i] = isfinite(t->map.shifts[i]) ? t->map.shifts[i] + y[i] : t->map.shifts[i];
}

static void log_softmax(tile *t) {
    find_log_sums(t, t->map.offsets);
    for (size_t i = 0; i < t->lanes; i++) {
        t->map.scales[i] = 1;
        t->map.offsets[i] = -t->map.offsets[i];
    }
    map_tile(t);
}

static void normalize(tile *t) {
    bool squares = ((const lp_params *)t->call->params)->p == 2;
    fold_tile(t, squares ? squares_fold_for : abs_sum_fold_for);
    inverse_config_for(t->state.isa)->invert(t->map.scales, t->totals, t->lanes, squares);
    map_tile(t);
}

static void keep_log_sums(tile *t) {
    find_log_sums(t, t->map.offsets);
    for (size_t i = 0; i < t->lanes; i++)
        ((log_sum *)t->call->scratch)[t->first + i] =
            (log_sum){t->map.shifts[i], t->map.offsets[i]};
}

static void standardize(tile *t) {
    float epsilon = ((const standardize_params *)t->call->params)->epsilon;
    fold_into(t, sum_fold_for, (double)t->plan->size, t->map.shifts);
    fold_into(t, squares_fold_for, (double)t->plan->size, t->map.scales);
    for (size_t i = 0; i < t->lanes; i++)
        t->map.scales[i] = 1 / (sqrtf(t->map.scales[i]) + epsilon);
    map_tile(t);
}

/* Only an input that changes during the run could leave nothing found. */
static size_t place_found(const tile *t, size_t lane) {
    return isfinite(t->totals[lane]) ? (size_t)(int64_t)t->totals[lane] : 0;
}

static void search(tile *t) {
    int64_t *y = (int64_t *)t->call->out[0]->data + t->first;
    bool last = ((const search_params *)t->call->params)->select_last_index;
    fold_into(t, t->state.op->fold, 1, t->map.shifts);
    fold_pieces(t, last ? last_fold_for : first_fold_for, SIZE_MAX);
    for (size_t i = 0; i < t->lanes; i++)
        y[i] = (int64_t)place_found(t, i);
}

static void mark_largest(tile *t) {
    lane_block b = block_at(t, 0, t->plan->size);
    float *y = output_for(t, &b);
    fold_into(t, max_fold_for, 1, t->map.shifts);
    fold_pieces(t, first_fold_for, SIZE_MAX);
    size_t run = (b.columns ? b.lanes : b.length) * sizeof *y;
    for (size_t i = 0; i < (b.columns ? b.length : b.lanes); i++)
        memset(y + i * (b.columns ? b.step : b.lane_step), 0, run);
    for (size_t i = 0; i < b.lanes; i++)
        y[i * b.lane_step + place_found(t, i) * b.step] = 1;
}

static void running_sum(tile *t) {
    const running_params *p = t->call->params;
    lane_block b = block_at(t, 0, t->plan->size);
    if (p->reverse) {
        b.x += (b.length - 1) * b.step;
        b.step = -b.step;
    }
    lane_config_for(t->state.isa)->accumulate(&b, p->exclusive, output_for(t, &b));
}

static linnet_status *given_axis(const op_call *c, int64_t given, unsigned *bits) {
    int axis;
    TRY(op_axis(c, given, c->in[0]->rank, &axis));
    *bits = 1u << axis;
    return NULL;
}

static linnet_status *own_axis(const op_call *c, unsigned *bits) {
    return given_axis(c, ((const axis_params *)c->params)->axis, bits);
}

static linnet_status *softmax_axes(const op_call *c, unsigned *bits) {
    TRY(own_axis(c, bits));
    *bits = c->node->op->since < 13 ? -*bits : *bits;
    return NULL;
}

/* No axes, which declines, if only the run will tell. */
static linnet_status *input_axis(const op_call *c, unsigned *bits) {
    *bits = 0;
    return c->in[1]->known ? given_axis(c, int_at(c->in[1], 0), bits) : NULL;
}

/* No axes either if the log-probabilities are wanted. */
static linnet_status *class_axis(const op_call *c, unsigned *bits) {
    *bits = c->out[1] ? 0 : 2;
    return NULL;
}

static linnet_status *plan_folds(const op_call *c, step_needs *needs) {
    const fold_op *own = ((const fold_state *)c->state)->op;
    fold_plan *p = c->plan;
    size_t count = tensor_count(c->in[0]);
    unsigned bits;
    TRY(own->axes(c, &bits));
    walk_split(c->in[0], bits, &p->folded, &p->kept);
    p->size = walk_count(&p->folded);
    needs->declined = !count || !bits || (own->role == SEARCHES && p->size > LONGEST_SEARCH) ||
                      (own->role == SCANS && p->size > LONGEST_LANE);
    if (needs->declined)
        return NULL;
    needs->scratch = own->role == TAKES_LOSS ? count / p->size * sizeof(log_sum) : 0;
    /* A folded axis of size 1 has no step yet. */
    if (p->size == 1)
        p->folded.axes[0].stride[0] = (ptrdiff_t)count;
    p->columns = walk_step(&p->kept, 0) == 1;
    p->tile_lanes = p->columns
                        ? MOST_LANES
                        : min_size(divide_up(TILE_ELEMENTS, walk_row(&p->folded)), MOST_LANES);
    if (own->role == SCANS && p->columns && p->size <= SHORT_ROW)
        p->tile_lanes = TILE_ELEMENTS / p->size;
    if (own->role == SEARCHES || own->role == SCANS)
        p->tile_lanes = min_size(p->tile_lanes, divide_up(LONGEST_LANE, p->size));
    p->tasks = long_task_count(c->team, divide_up(count / p->size, p->columns ? LINE_FLOATS : 1),
                               count, ELEMENTS_PER_TASK);
    return NULL;
}

static void fold_part(const op_call *c, range part, size_t thread) {
    tile t;
    t.call = c;
    t.plan = c->plan;
    t.state = *(const fold_state *)c->state;
    size_t most = min_size(t.plan->tile_lanes, part.end - part.begin);
    memset(t.map.shifts, 0, min_size(most, MOST_LANES) * sizeof(float));
    memset(t.map.offsets, 0, min_size(most, MOST_LANES) * sizeof(float));
    walk_cursor at;
    for (walk_seek(&t.plan->kept, part, &at); walk_next(&t.plan->kept, &at, most) && !stop_due();) {
        t.first = at.position;
        t.offset = at.offset[0];
        t.lanes = at.count;
        t.state.op->run(&t);
    }
    (void)thread;
}

static linnet_status *run_folds(const op_call *c) {
    const fold_plan *p = c->plan;
    run_in_parts(c, walk_count(&p->kept), p->tasks, fold_part);
    bool takes_loss = ((const fold_state *)c->state)->op->role == TAKES_LOSS;
    return takes_loss ? IF_BUILT(SoftmaxCrossEntropyLoss, run_loss_with(c, c->scratch)) : NULL;
}

/* For a `run` that names its own folds. */
#define NO_FOLD ((fold_getter *)NULL)
#define ROW(op_type, run, axes, fold, role)                                                        \
    { #op_type, IF_BUILT(op_type, run), IF_BUILT(op_type, axes), IF_BUILT(op_type, fold), role }

static linnet_status *prepare_reduce(compiler *cc, node *n, const kernel **chosen,
                                     const void **state) {
    static const kernel folds = {NULL, sizeof(fold_plan), plan_folds, run_folds};
    static const fold_op ops[] = {
        ROW(ArgMax, search, own_axis, max_fold_for, SEARCHES),
        ROW(ArgMin, search, own_axis, min_fold_for, SEARCHES),
        ROW(CumSum, running_sum, input_axis, NO_FOLD, SCANS),
        ROW(GlobalAveragePool, average, reduced_axes, NO_FOLD, REDUCES),
        ROW(GlobalMaxPool, reduce, reduced_axes, max_fold_for, REDUCES),
        ROW(Hardmax, mark_largest, softmax_axes, NO_FOLD, SEARCHES),
        ROW(LogSoftmax, log_softmax, softmax_axes, NO_FOLD, REDUCES),
        ROW(LpNormalization, normalize, own_axis, NO_FOLD, REDUCES),
        ROW(MeanVarianceNormalization, standardize, standardized_axes, NO_FOLD, REDUCES),
        ROW(ReduceL1, reduce, reduced_axes, abs_sum_fold_for, REDUCES),
        ROW(ReduceL2, root_sum, reduced_axes, NO_FOLD, REDUCES),
        ROW(ReduceLogSum, log_of_sum, reduced_axes, NO_FOLD, REDUCES),
        ROW(ReduceLogSumExp, log_sum_exp, reduced_axes, NO_FOLD, REDUCES),
        ROW(ReduceMax, reduce, reduced_axes, max_fold_for, REDUCES),
        ROW(ReduceMean, average, reduced_axes, NO_FOLD, REDUCES),
        ROW(ReduceMin, reduce, reduced_axes, min_fold_for, REDUCES),
        ROW(ReduceProd, reduce, reduced_axes, product_fold_for, REDUCES),
        ROW(ReduceSum, reduce, reduced_axes, sum_fold_for, REDUCES),
        ROW(ReduceSumSquare, reduce, reduced_axes, squares_fold_for, REDUCES),
        ROW(SoftmaxCrossEntropyLoss, keep_log_sums, class_axis, NO_FOLD, TAKES_LOSS),
    };
    for (const fold_op *own = ops; own < ops + COUNT_OF(ops); own++) {
        if (!own->run || !node_is(n, own->name))
            continue;
        *chosen = &folds;
        NEED(*state = region_copy(&cc->g->memory, &(fold_state){cc->target.isa, own}, 1,
                                  sizeof(fold_state)));
    }
    return NULL;
}

const kernel_candidate reduce_candidate = {"reduce", "float32", accepts_float32, prepare_reduce};
