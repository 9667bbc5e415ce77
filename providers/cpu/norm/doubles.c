/* float64 Softmax and normalisations, as folds and maps over a tile of lanes. */
#include "cpu/reduce/typed.h"
#include "cpu/registry.h"
#include "ops/built.h"
#include "ops/common.h"

enum { TILE_ELEMENTS = 1 << 11 };

typedef struct {
    const op_call *call;
    lanes lanes;
    size_t first; /* the number of its first lane */
    typed_block in, out;
    double shifts[MOST_LANES], totals[MOST_LANES];
} tile;

typedef void tile_function(tile *t);

typedef struct {
    lanes lanes;
    tile_function *run;
    size_t tasks;
} doubles_plan;

static void fold(tile *t, const typed_block *b, typed_fold_kind kind, double *totals) {
    const typed_folds *row = typed_folds_for(isa_of(t->call));
    while (row->type != LINNET_FLOAT64)
        row++;
    row->folds[kind].fold(b, true, totals);
}

static void map_lanes(tile *t, const typed_block *b, const double *shifts, const double *divisors) {
    double_map_config_for(isa_of(t->call))->map(b, shifts, divisors, (double *)t->out.x);
}

static void fill(const tile *t, double *each, double number) {
    for (size_t i = 0; i < t->in.lanes; i++)
        each[i] = number;
}

static void softmax(tile *t) {
    fold(t, &t->in, FOLD_OF_MAX, t->shifts);
    map_lanes(t, &t->in, t->shifts, NULL);
    fold(t, &t->out, FOLD_OF_SUM, t->totals);
    fill(t, t->shifts, 0);
    map_lanes(t, &t->out, t->shifts, t->totals);
}

/* The logarithm of a lane's sum of exponentials is its shift plus its total. */
static void find_log_sums(tile *t) {
    uint64_t turned[SHORTEST_ROW * MOST_LANES];
    const typed_block b = as_columns(isa_of(t->call), t->in, sizeof(double), turned);
    fold(t, &b, FOLD_OF_MAX, t->shifts);
    fill(t, t->totals, -1);
    double_map_config_for(isa_of(t->call))->sum_exponentials(&b, t->shifts, t->totals);
    for (size_t i = 0; i < t->in.lanes; i++)
        t->totals[i] = log1p(t->totals[i]);
}

static void keep_log_sums(tile *t) {
    find_log_sums(t);
    for (size_t i = 0; i < t->in.lanes; i++)
        ((log_sum *)t->call->scratch)[t->first + i] = (log_sum){t->shifts[i], t->totals[i]};
}

static void log_softmax(tile *t) {
    double ones[MOST_LANES];
    find_log_sums(t);
    for (size_t i = 0; !t->in.columns && i < t->in.lanes; i++)
        double_map_config_for(isa_of(t->call))
            ->scale_row((double *)t->out.x + i * t->in.length,
                        (const double *)t->in.x + i * t->in.length, t->in.length, t->shifts[i], 1,
                        -t->totals[i]);
    if (!t->in.columns)
        return;
    fill(t, ones, 1);
    map_lanes(t, &t->in, t->shifts, ones);
    map_lanes(t, &t->out, t->totals, ones);
}

static void divide_by_norm(tile *t) {
    bool squares = ((const lp_params *)t->call->params)->p == 2;
    fold(t, &t->in, squares ? FOLD_OF_SQUARES : FOLD_OF_SIZES, t->totals);
    double_map_config_for(isa_of(t->call))->finish(t->totals, t->in.lanes, 1, squares);
    for (size_t i = 0; i < t->in.lanes; i++)
        t->totals[i] = t->totals[i] == 0 ? INFINITY : t->totals[i];
    fill(t, t->shifts, 0);
    map_lanes(t, &t->in, t->shifts, t->totals);
}

static void standardize(tile *t, bool centred) {
    double size = (double)t->in.length, epsilon = ((const norm_params *)t->call->params)->epsilon;
    const typed_block *b = &t->in;
    if (centred) {
        fold(t, b, FOLD_OF_SUM, t->shifts);
        for (size_t i = 0; i < b->lanes; i++)
            t->shifts[i] /= size;
        fill(t, t->totals, 1);
        map_lanes(t, b, t->shifts, t->totals);
        b = &t->out;
    }
    fold(t, b, FOLD_OF_SQUARES, t->totals);
    for (size_t i = 0; i < b->lanes; i++)
        t->totals[i] = sqrt(t->totals[i] / size + epsilon);
    fill(t, t->shifts, 0);
    map_lanes(t, b, t->shifts, t->totals);
}

static void layer_norm(tile *t) {
    bool centred = node_is(t->call->node, "LayerNormalization");
    const tensor *scale = t->call->in[1], *bias = centred ? t->call->in[2] : NULL;
    double *y = (double *)t->out.x;
    standardize(t, centred);
    for (size_t row = 0, size = t->in.length; row < t->in.lanes; row++, y += size) {
        for (size_t i = 0; scale && i < size; i++)
            y[i] *= number_at(scale, i);
        for (size_t i = 0; bias && i < size; i++)
            y[i] += number_at(bias, i);
    }
}

static void group_norm(tile *t) {
    const op_call *c = t->call;
    size_t weights = tensor_count(c->in[1]),
           stretch = tensor_span(c->in[0], 1, c->in[0]->rank) / weights;
    double *y = c->out[0]->data;
    standardize(t, true);
    for (size_t at = t->first * t->in.length, end = at + t->in.lanes * t->in.length; at < end;
         at += stretch)
        double_map_config_for(isa_of(c))->scale_row(y + at, y + at, stretch, 0,
                                                    number_at(c->in[1], at / stretch % weights),
                                                    number_at(c->in[2], at / stretch % weights));
}

/* The lanes are planes. */
static void batch_norm(tile *t) {
    enum { SCALE = 1, BIAS, MEAN, VARIANCE };
    const op_call *c = t->call;
    double epsilon = ((const norm_params *)c->params)->epsilon;
    size_t channels = (size_t)c->in[0]->dims[1], size = t->in.length, channel = t->first % channels;
    for (size_t lane = 0; lane < t->in.lanes;
         lane++, channel = channel + 1 < channels ? channel + 1 : 0)
        double_map_config_for(isa_of(c))->scale_row(
            (double *)t->out.x + lane * size, (const double *)t->in.x + lane * size, size,
            number_at(c->in[MEAN], channel),
            number_at(c->in[SCALE], channel) / sqrt(number_at(c->in[VARIANCE], channel) + epsilon),
            number_at(c->in[BIAS], channel));
}

static bool has_row_weights(const op_call *c, int axis, size_t size) {
    for (size_t i = 1; i < c->node->input_count; i++) {
        const tensor *w = c->in[i];
        if (w &&
            (tensor_count(w) != size || tensor_span(w, 0, w->rank - (c->in[0]->rank - axis)) != 1))
            return false;
    }
    for (size_t i = 1; i < c->node->output_count; i++)
        if (c->out[i] && c->node->outputs[i]->uses)
            return false;
    return true;
}

/* Leaves `run` null for what only the plain kernel does. */
static linnet_status *find_lanes(const op_call *c, doubles_plan *p) {
    const tensor *x = c->in[0];
    int axis;
    if (node_is(c->node, "Softmax") || node_is(c->node, "LogSoftmax")) {
        p->run = node_is(c->node, "Softmax") ? softmax : log_softmax;
        return softmax_lanes(c, &p->lanes);
    }
    if (node_is(c->node, "SoftmaxCrossEntropyLoss")) {
        *p = (doubles_plan){lanes_of(x, 1, 2), c->out[1] ? NULL : keep_log_sums};
        return NULL;
    }
    if (node_is(c->node, "LpNormalization")) {
        TRY(op_axis(c, ((const axis_params *)c->params)->axis, x->rank, &axis));
        *p = (doubles_plan){lanes_of(x, axis, axis + 1), divide_by_norm};
        return NULL;
    }
    const norm_params *given = c->params;
    if (node_is(c->node, "BatchNormalization")) {
        bool is_affine = x->rank > 2 && given->spatial && !given->training_mode;
        *p = (doubles_plan){lanes_of(x, is_affine ? 2 : 0, x->rank), is_affine ? batch_norm : NULL};
        return NULL;
    }
    if (node_is(c->node, "GroupNormalization") || node_is(c->node, "InstanceNormalization")) {
        size_t count = (size_t)(x->dims[0] * (given->num_groups ? given->num_groups : x->dims[1]));
        *p = (doubles_plan){{count, tensor_count(x) / count, 1}, group_norm};
        return NULL;
    }
    TRY(op_axis(c, given->axis, x->rank, &axis));
    p->lanes = lanes_of(x, axis, x->rank);
    p->run = has_row_weights(c, axis, p->lanes.size) ? layer_norm : NULL;
    return NULL;
}

static linnet_status *plan_doubles(const op_call *c, step_needs *needs) {
    doubles_plan *p = c->plan;
    size_t count = tensor_count(c->in[0]);
    needs->declined = !count;
    if (!count)
        return NULL;
    TRY(find_lanes(c, p));
    needs->declined = !p->run || p->lanes.size > LONGEST_LANE / LINE_FLOATS;
    needs->scratch = p->run == keep_log_sums ? count / p->lanes.size * sizeof(log_sum) : 0;
    p->tasks = long_task_count(c->team, count / p->lanes.size, count, ELEMENTS_PER_TASK / 4);
    return NULL;
}

static void doubles_part(const op_call *c, range part, size_t thread) {
    const doubles_plan *p = c->plan;
    lanes l = p->lanes;
    size_t most =
        min_size(divide_up(TILE_ELEMENTS, l.size) + (l.inner > 1 ? LINE_FLOATS : 0), MOST_LANES);
    tile t = {c, l};
    for (t.first = part.begin; t.first < part.end && !stop_due(); t.first += t.in.lanes) {
        size_t start = lane_start(l, t.first), count = min_size(most, part.end - t.first);
        t.in =
            (typed_block){(const double *)c->in[0]->data + start, l.size, l.inner, count, l.size};
        if (l.inner > 1)
            t.in = (typed_block){
                t.in.x, l.size, l.inner, min_size(count, l.inner - t.first % l.inner), 1, true};
        t.out = t.in;
        t.out.x = p->run == keep_log_sums ? NULL : (double *)c->out[0]->data + start;
        p->run(&t);
    }
    (void)thread;
}

static linnet_status *run_doubles(const op_call *c) {
    const doubles_plan *p = c->plan;
    run_in_parts(c, p->lanes.outer * p->lanes.inner, p->tasks, doubles_part);
    return p->run == keep_log_sums ? IF_BUILT(SoftmaxCrossEntropyLoss, run_loss_with(c, c->scratch))
                                   : NULL;
}

const kernel_candidate double_norm_candidate = {
    "double_norm", "float64", accepts_float64,
    .kernel = &(const kernel){NULL, sizeof(doubles_plan), plan_doubles, run_doubles}};
