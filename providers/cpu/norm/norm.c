/* float32 Softmax and normalisations, which work along the middle of [outer, size, inner]. */

#include "cpu/microkernels/norm/norm.h"
#include "cpu/microkernels/reduce/reduce.h"
#include "cpu/registry.h"
#include "ops/params.h"

#include <math.h>

enum { PIECE_LENGTH = 1 << 13, BATCH_FLOATS = 2048 };

typedef struct {
    lanes lanes;
    size_t tasks;
} rows_plan;

static void plan_lanes(const op_call *c, lanes l) {
    rows_plan *p = c->plan;
    p->lanes = l;
    size_t count = tensor_count(c->in[0]), all = l.outer * l.inner;
    /* Only sharing is worth splitting the columns of one cache line. */
    p->tasks = max_size(
        long_task_count(c->team, all, count, ELEMENTS_PER_TASK / 4),
        task_count(c->team, all / min_size(l.inner, LINE_FLOATS), count, ELEMENTS_PER_TASK));
}

static linnet_status *run_lanes(const op_call *c, range_function *function) {
    const rows_plan *p = c->plan;
    run_in_parts(c, p->lanes.outer * p->lanes.inner, p->tasks, function);
    return NULL;
}

/* How many lanes from `lane` on lie side by side. */
static size_t adjacent_lanes(lanes l, size_t lane, size_t end) {
    return min_size(l.inner - lane % l.inner, end - lane);
}

static linnet_status *plan_softmax(const op_call *c, step_needs *needs) {
    lanes l;
    TRY(softmax_lanes(c, &l));
    plan_lanes(c, l);
    needs->overwrite = 1;
    return NULL;
}

static void fold_in_pieces(const fold_config *config, lane_block whole, const float *shifts,
                           double *totals) {
    lane_block b = whole;
    for (size_t at = 0; at < whole.length && !stop_due(); at += b.length) {
        b.x = whole.x + at * b.step;
        b.length = min_size(PIECE_LENGTH, whole.length - at);
        config->fold(&b, shifts, totals);
    }
}

/* For lanes so long that one call of a kernel would delay a stop. */
static void softmax_in_pieces(instruction_set isa, float *y, lane_block whole) {
    lane_map before = {0}, after = {0};
    double tops[MOST_LANES], sums[MOST_LANES] = {0};
    for (size_t i = 0; i < whole.lanes; i++)
        tops[i] = -INFINITY;
    fold_in_pieces(max_fold_for(isa), whole, before.shifts, tops);
    for (size_t i = 0; i < whole.lanes; i++)
        before.shifts[i] = (float)tops[i];
    fold_in_pieces(exp_fold_for(isa), whole, before.shifts, sums);
    for (size_t i = 0; i < whole.lanes; i++) {
        before.scales[i] = 1;
        after.scales[i] = isfinite(tops[i]) ? (float)(1 / sums[i]) : NAN;
    }
    lane_block b = whole;
    for (size_t at = 0; at < whole.length && !stop_due(); at += b.length) {
        float *out = y + at * b.step;
        b.x = whole.x + at * b.step;
        b.length = min_size(PIECE_LENGTH, whole.length - at);
        lane_config_for(isa)->map(&b, &before, out);
        maths_config_for(isa)->exp(&(activation){ACTIVATION_EXP}, out, out,
                                   b.columns ? b.length : 1, b.columns ? b.lanes : b.length,
                                   b.step);
        b.x = out;
        lane_config_for(isa)->map(&b, &after, out);
    }
}

static void softmax_short_rows(instruction_set isa, float *y, const float *x, size_t rows,
                               size_t length) {
    float turned[SHORT_ROW * MOST_LANES];
    for (size_t row = 0; row < rows; row += MOST_LANES) {
        size_t count = min_size(MOST_LANES, rows - row);
        transpose_floats(isa, turned, MOST_LANES, x + row * length, length, count, length);
        softmax_config_for(isa)->softmax_columns(turned, turned, length, count, MOST_LANES);
        transpose_floats(isa, y + row * length, length, turned, MOST_LANES, length, count);
    }
}

static void softmax_part(const op_call *c, range part, size_t thread) {
    instruction_set isa = isa_of(c);
    lanes l = ((const rows_plan *)c->plan)->lanes;
    if (l.inner == 1 && l.size <= SHORT_ROW) {
        softmax_short_rows(isa, (float *)c->out[0]->data + part.begin * l.size,
                           floats_of(c->in[0]) + part.begin * l.size, part.end - part.begin,
                           l.size);
        return;
    }
    for (size_t lane = part.begin, count; lane < part.end; lane += count) {
        float *y = (float *)c->out[0]->data + lane_start(l, lane);
        const float *x = floats_of(c->in[0]) + lane_start(l, lane);
        bool is_long = l.size * min_size(l.inner, LINE_FLOATS) > LONGEST_LANE / 2;
        count = min_size(adjacent_lanes(l, lane, part.end), is_long ? MOST_LANES : SIZE_MAX);
        if (is_long)
            softmax_in_pieces(isa, y, (lane_block){x, l.size, l.inner, count, 1, l.inner > 1});
        else if (l.inner == 1)
            softmax_config_for(isa)->softmax(y, x, 1, NULL, l.size);
        else
            softmax_config_for(isa)->softmax_columns(y, x, l.size, count, l.inner);
    }
    (void)thread;
}

static linnet_status *run_softmax(const op_call *c) {
    return run_lanes(c, softmax_part);
}

static linnet_status *plan_norm(const op_call *c, step_needs *needs) {
    const tensor *x = c->in[0];
    int axis;
    TRY(op_axis(c, ((const norm_params *)c->params)->axis, x->rank, &axis));
    lanes l = lanes_of(x, axis, x->rank);
    plan_lanes(c, l);
    needs->overwrite = 1;
    needs->declined = l.size > LONGEST_LANE;
    for (size_t i = 1; i < c->node->input_count; i++) {
        const tensor *w = c->in[i];
        if (w)
            needs->declined |= w->type != LINNET_FLOAT32 || tensor_count(w) != l.size ||
                               tensor_span(w, 0, w->rank - (x->rank - axis)) != 1;
    }
    for (size_t i = 1; i < c->node->output_count; i++)
        needs->declined |= c->out[i] && c->node->outputs[i]->uses;
    return NULL;
}

static void norm_part(const op_call *c, range part, size_t thread) {
    instruction_set isa = isa_of(c);
    size_t size = ((const rows_plan *)c->plan)->lanes.size;
    bool centred = node_is(c->node, "LayerNormalization");
    row_norm norm = {floats_of(c->in[1]), centred ? floats_of(c->in[2]) : NULL,
                     ((const norm_params *)c->params)->epsilon, centred};
    norm_config_for(isa)->normalize(&norm, (float *)c->out[0]->data + part.begin * size,
                                    floats_of(c->in[0]) + part.begin * size, part.end - part.begin,
                                    size);
    (void)thread;
}

static linnet_status *run_norm(const op_call *c) {
    return run_lanes(c, norm_part);
}

/* The lanes are an image's groups. InstanceNormalization has one for each channel. */
static linnet_status *plan_group_norm(const op_call *c, step_needs *needs) {
    int64_t groups = ((const norm_params *)c->params)->num_groups;
    size_t count = (size_t)(c->in[0]->dims[0] * (groups ? groups : c->in[0]->dims[1]));
    plan_lanes(c, (lanes){count, tensor_count(c->in[0]) / count, 1});
    needs->declined = tensor_count(c->in[0]) / count > LONGEST_LANE;
    needs->overwrite = 1;
    return NULL;
}

static void group_norm_part(const op_call *c, range part, size_t thread) {
    instruction_set isa = isa_of(c);
    size_t size = ((const rows_plan *)c->plan)->lanes.size, weights = tensor_count(c->in[1]);
    size_t stretch = tensor_span(c->in[0], 1, c->in[0]->rank) / weights;
    row_norm norm = {.epsilon = ((const norm_params *)c->params)->epsilon, .centred = true};
    size_t most = BATCH_FLOATS / size + 1;
    for (size_t group = part.begin, count; group < part.end; group += count) {
        float *y = (float *)c->out[0]->data + group * size;
        count = min_size(most, part.end - group);
        norm_config_for(isa)->normalize(&norm, y, floats_of(c->in[0]) + group * size, count, size);
        for (size_t row = group * size / stretch, end = row + count * size / stretch, rows;
             row < end; row += rows, y += rows * stretch) {
            rows = min_size(end - row, weights - row % weights);
            affine_config_for(isa)->scale_rows(y, y, NULL, floats_of(c->in[1]) + row % weights,
                                               floats_of(c->in[2]) + row % weights, rows, stretch);
        }
    }
    (void)thread;
}

static linnet_status *run_group_norm(const op_call *c) {
    return run_lanes(c, group_norm_part);
}

const kernel_candidate softmax_candidate = {
    "softmax", "float32", accepts_float32,
    .kernel = &(const kernel){NULL, sizeof(rows_plan), plan_softmax, run_softmax}};

const kernel_candidate layer_norm_candidate = {
    "layer_norm", "float32", accepts_float32,
    .kernel = &(const kernel){NULL, sizeof(rows_plan), plan_norm, run_norm}};

const kernel_candidate group_norm_candidate = {
    "group_norm", "float32", accepts_float32,
    .kernel = &(const kernel){NULL, sizeof(rows_plan), plan_group_norm, run_group_norm}};
