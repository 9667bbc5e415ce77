/* Reductions, searches and running sums of types other than float32, a tile of lanes at a time.
 * Searches of float32 come here too if their axis is short. */
#include "cpu/reduce/typed.h"

#include "cpu/registry.h"
#include "ops/common.h"
#include "ops/rows.h"

enum { TILE_BYTES = 1 << 14, LONGEST_RUN = 1 << 14, SHORT_AXIS = 16 };

typedef enum {
    KEEPS,
    AVERAGES,
    TAKES_ROOT,
    TAKES_LOG,
    SUMS_EXPONENTIALS,
    SEARCHES,
    MARKS,
    SCANS
} ending;

typedef struct {
    const char *op_type;
    ending ending;
    typed_fold_kind kind;
} typed_op;

typedef struct {
    const typed_op *op;
    const typed_folds *loops;
    const double_map_config *doubles;
    instruction_set isa;
} typed_state;

typedef struct {
    walk folded, kept;
    size_t size, tile_lanes, tasks;
} typed_plan;

static linnet_status *folded_axes(const op_call *c, ending role, unsigned *bits) {
    int axis;
    *bits = 0;
    if (role < SEARCHES)
        return reduced_axes(c, bits);
    if (role == SCANS && !c->in[1]->known)
        return NULL;
    TRY(op_axis(c, role == SCANS ? int_at(c->in[1], 0) : ((const axis_params *)c->params)->axis,
                c->in[0]->rank, &axis));
    *bits = role == MARKS && c->node->op->since < 13 ? -(1u << axis) : 1u << axis;
    return NULL;
}

static linnet_status *plan_typed(const op_call *c, step_needs *needs) {
    ending role = ((const typed_state *)c->state)->op->ending;
    typed_plan *p = c->plan;
    size_t count = tensor_count(c->in[0]);
    unsigned bits;
    TRY(folded_axes(c, role, &bits));
    walk_split(c->in[0], bits, &p->folded, &p->kept);
    p->size = walk_count(&p->folded);
    needs->declined = !count || p->size == 1 || (role >= SEARCHES && p->size > LONGEST_LANE);
    if (needs->declined)
        return NULL;
    bool columns = walk_step(&p->kept, 0) == 1;
    size_t row_bytes = walk_row(&p->folded) * linnet_type_size(c->in[0]->type);
    p->tile_lanes = min_size(columns ? MOST_LANES : divide_up(TILE_BYTES, row_bytes), MOST_LANES);
    if (role == SCANS && columns && p->size <= SHORT_ROW)
        p->tile_lanes = TILE_BYTES / 2 / linnet_type_size(c->in[0]->type);
    if (role >= SEARCHES)
        p->tile_lanes = min_size(p->tile_lanes, divide_up(LONGEST_LANE, p->size));
    p->tasks = long_task_count(c->team, divide_up(count / p->size, columns ? CACHE_LINE : 1), count,
                               ELEMENTS_PER_TASK);
    return NULL;
}

static typed_block block_at(const op_call *c, const walk_cursor *tile, size_t offset,
                            size_t length) {
    const typed_plan *p = c->plan;
    size_t lane_step = (size_t)walk_step(&p->kept, 0);
    return (typed_block){(const char *)c->in[0]->data +
                             (tile->offset[0] + offset) * linnet_type_size(c->in[0]->type),
                         length,
                         (size_t)walk_step(&p->folded, 0),
                         tile->count,
                         lane_step,
                         lane_step == 1};
}

/* Gives how many bytes further on the lanes now start. */
static size_t reverse(typed_block *b, linnet_type type) {
    size_t distance = (b->length - 1) * b->step * linnet_type_size(type);
    b->x = (const char *)b->x + distance;
    b->step = -b->step;
    return distance;
}

typedef union {
    double reals[MOST_LANES];
    int64_t integers[MOST_LANES];
} lane_totals;

// NOLINTBEGIN(clang-analyzer-core.*): a lane is never empty, so its total has been written
/* The totals come as each lane's largest element. */
static void add_log_sums(const op_call *c, const walk_cursor *tile, double *totals) {
    const typed_plan *p = c->plan;
    double sums[MOST_LANES];
    for (size_t i = 0; i < tile->count; i++)
        sums[i] = -1;
    walk_cursor at;
    for (walk_seek(&p->folded, (range){0, p->size}, &at);
         walk_next(&p->folded, &at, LONGEST_RUN);) {
        typed_block b = block_at(c, tile, at.offset[0], at.count);
        ((const typed_state *)c->state)->doubles->sum_exponentials(&b, totals, sums);
    }
    for (size_t i = 0; i < tile->count; i++)
        totals[i] += isfinite(totals[i]) ? log1p(sums[i]) : 0;
}

static void finish_reals(const op_call *c, const walk_cursor *tile, double *totals) {
    const typed_state *s = c->state;
    ending role = s->op->ending;
    double size = (double)((const typed_plan *)c->plan)->size;
    if (role == SUMS_EXPONENTIALS)
        add_log_sums(c, tile, totals);
    if (role == AVERAGES || role == TAKES_ROOT)
        s->doubles->finish(totals, tile->count, role == AVERAGES ? size : 1, role == TAKES_ROOT);
    for (size_t i = 0; role == TAKES_LOG && i < tile->count; i++)
        totals[i] = log(totals[i]);
}

/* Half more than a small total is too far from any multiple of the size for rounding to matter. */
static void average_integers(int64_t *totals, size_t count, int64_t size) {
    double share = 1 / (double)size;
    int shift = __builtin_ctzll((uint64_t)size);
    for (size_t i = 0; size >> shift == 1 && i < count; i++)
        totals[i] = (totals[i] + (totals[i] >> 63 & (size - 1))) >> shift;
    for (size_t i = 0; size >> shift != 1 && i < count; i++) {
        double total = (double)totals[i];
        totals[i] = fabs(total) < 0x1p48 ? (int64_t)((total + copysign(0.5, total)) * share)
                                         : totals[i] / size;
    }
}

typed_block as_columns(instruction_set isa, typed_block b, size_t size,
                       uint64_t turned[SHORTEST_ROW * MOST_LANES]) {
    if (b.columns || b.length > SHORTEST_ROW || b.lanes <= b.length)
        return b;
    if (size < sizeof *turned && !interleave_config_for(isa)->transpose(
                                     turned, MOST_LANES, b.x, b.lane_step, b.lanes, b.length, size))
        return b;
    for (size_t i = 0; size == sizeof *turned && i < b.length; i++)
        copy_rows((row_set){turned + i * MOST_LANES, size, b.lanes},
                  (const char *)b.x + i * b.step * size, b.lane_step * size, size);
    return (typed_block){turned, b.length, MOST_LANES, b.lanes, 1, true};
}

static void reduce_tile(const op_call *c, const walk_cursor *tile) {
    const typed_state *s = c->state;
    const typed_plan *p = c->plan;
    const typed_fold *fold = &s->loops->folds[s->op->kind];
    const tensor *y = c->out[0];
    char *results = (char *)y->data + tile->position * linnet_type_size(y->type);
    size_t size = linnet_type_size(c->in[0]->type);
    lane_totals totals;
    void *sums = fold->total_type == y->type && s->op->ending == KEEPS ? (void *)results : &totals;
    walk_cursor at;
    for (walk_seek(&p->folded, (range){0, p->size}, &at);
         walk_next(&p->folded, &at, LONGEST_RUN);) {
        uint64_t turned[SHORTEST_ROW * MOST_LANES];
        const typed_block b =
            as_columns(s->isa, block_at(c, tile, at.offset[0], at.count), size, turned);
        fold->fold(&b, !at.position, sums);
    }
    if (sums == results)
        return;
    if (fold->total_type == LINNET_FLOAT64) {
        finish_reals(c, tile, totals.reals);
        store_reals(y->type, results, 0, totals.reals, tile->count);
        return;
    }
    if (s->op->ending == AVERAGES)
        average_integers(totals.integers, tile->count, (int64_t)p->size);
    store_ints(y->type, results, 0, totals.integers, tile->count);
}

// NOLINTEND(clang-analyzer-core.*)

static void search_tile(const op_call *c, const walk_cursor *tile) {
    const typed_state *s = c->state;
    typed_block b = block_at(c, tile, 0, ((const typed_plan *)c->plan)->size);
    int64_t *places = (int64_t *)c->out[0]->data + tile->position;
    bool last = ((const search_params *)c->params)->select_last_index;
    if (last)
        reverse(&b, c->in[0]->type);
    s->loops->search(&b, s->op->kind == FOLD_OF_MIN, places);
    for (size_t i = 0; last && i < b.lanes; i++)
        places[i] = (int64_t)b.length - 1 - places[i];
}

static void mark_tile(const op_call *c, const walk_cursor *tile) {
    typed_block b = block_at(c, tile, 0, ((const typed_plan *)c->plan)->size);
    int64_t places[MOST_LANES];
    ((const typed_state *)c->state)->loops->search(&b, false, places);
    for (size_t i = 0; i < b.lanes; i++)
        set_number(c->out[0], tile->offset[0] + i * b.lane_step + (size_t)places[i] * b.step, 1);
}

static void scan_tile(const op_call *c, const walk_cursor *tile) {
    const running_params *given = c->params;
    typed_block b = block_at(c, tile, 0, ((const typed_plan *)c->plan)->size);
    char *y = (char *)c->out[0]->data + tile->offset[0] * linnet_type_size(c->out[0]->type);
    if (given->reverse)
        y += reverse(&b, c->in[0]->type);
    ((const typed_state *)c->state)->loops->accumulate(&b, given->exclusive, y);
}

static void typed_part(const op_call *c, range part, size_t thread) {
    const typed_plan *p = c->plan;
    ending role = ((const typed_state *)c->state)->op->ending;
    void (*run)(const op_call *, const walk_cursor *) = role == SEARCHES ? search_tile
                                                        : role == MARKS  ? mark_tile
                                                        : role == SCANS  ? scan_tile
                                                                         : reduce_tile;
    walk_cursor tile;
    for (walk_seek(&p->kept, part, &tile);
         walk_next(&p->kept, &tile, p->tile_lanes) && !stop_due();)
        run(c, &tile);
    (void)thread;
}

static linnet_status *run_typed(const op_call *c) {
    const typed_plan *p = c->plan;
    if (((const typed_state *)c->state)->op->ending == MARKS)
        clear_until_stop(c->out[0]->data, tensor_bytes(c->out[0]));
    run_in_parts(c, walk_count(&p->kept), p->tasks, typed_part);
    return NULL;
}

static bool has_short_axis(const node *n) {
    const tensor *x = &n->inputs[0]->t;
    int axis = 0;
    return x->rank > 0 &&
           status_ignore(
               op_axis(&(op_call){n}, ((const axis_params *)n->params)->axis, x->rank, &axis)) &&
           !dim_is_symbolic(x->dims[axis]) && x->dims[axis] <= SHORT_AXIS && !n->channels_last;
}

static bool has_loop(const typed_state *s, const node *n) {
    if ((s->op->ending == SEARCHES || s->op->ending == MARKS) && s->loops->type == LINNET_FLOAT32)
        return has_short_axis(n);
    if (s->op->ending >= SEARCHES)
        return s->op->ending == SCANS ? s->loops->accumulate != NULL : s->loops->search != NULL;
    return s->loops->folds[s->op->kind].fold &&
           (s->op->ending != SUMS_EXPONENTIALS || s->loops->type == LINNET_FLOAT64);
}

static bool find_loops(const cpu_target *target, const node *n, typed_state *s) {
    static const typed_op ops[] = {
        {"ArgMax", SEARCHES, FOLD_OF_MAX},
        {"ArgMin", SEARCHES, FOLD_OF_MIN},
        {"CumSum", SCANS},
        {"Hardmax", MARKS},
        {"ReduceL1", KEEPS, FOLD_OF_SIZES},
        {"ReduceL2", TAKES_ROOT, FOLD_OF_REAL_SQUARES},
        {"ReduceLogSum", TAKES_LOG, FOLD_OF_REAL_SUM},
        {"ReduceLogSumExp", SUMS_EXPONENTIALS, FOLD_OF_MAX},
        {"ReduceMax", KEEPS, FOLD_OF_MAX},
        {"ReduceMean", AVERAGES, FOLD_OF_WIDE_SUM},
        {"ReduceMin", KEEPS, FOLD_OF_MIN},
        {"ReduceProd", KEEPS, FOLD_OF_PRODUCT},
        {"ReduceSum", KEEPS, FOLD_OF_SUM},
        {"ReduceSumSquare", KEEPS, FOLD_OF_SQUARES},
    };
    for (s->loops = typed_folds_for(target->isa); s->loops->type; s->loops++)
        for (s->op = ops; s->loops->type == n->inputs[0]->t.type && s->op < ops + COUNT_OF(ops);
             s->op++)
            if (node_is(n, s->op->op_type))
                return has_loop(s, n);
    return false;
}

static bool accepts_typed_fold(const cpu_target *target, const node *n) {
    typed_state s;
    return find_loops(target, n, &s);
}

static linnet_status *prepare_typed_fold(compiler *cc, node *n, const kernel **chosen,
                                         const void **state) {
    static const kernel folds = {NULL, sizeof(typed_plan), plan_typed, run_typed};
    typed_state s;
    find_loops(&cc->target, n, &s);
    s.isa = cc->target.isa;
    s.doubles = double_map_config_for(cc->target.isa);
    *chosen = &folds;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate typed_fold_candidate = {
    "typed_fold", "a type other than float32 that has a vector loop, or a search of a short axis",
    accepts_typed_fold, prepare_typed_fold};
