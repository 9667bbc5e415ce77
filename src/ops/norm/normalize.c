/* Softmax and the normalisations. */
#include "ops/common.h"

/* Before opset 13 the axis and all after it count as one. */
enum { SINGLE_AXIS_OPSET = 13 };

linnet_status *softmax_lanes(const op_call *c, lanes *l) {
    const tensor *x = c->in[0];
    int axis;
    TRY(op_axis(c, ((const axis_params *)c->params)->axis, x->rank, &axis));
    *l = lanes_of(x, axis, c->node->op->since < SINGLE_AXIS_OPSET ? x->rank : axis + 1);
    return NULL;
}

linnet_status *infer_along_axis(op_call *c) {
    int axis;
    TRY(op_axis(c, ((const axis_params *)c->params)->axis, c->in[0]->rank, &axis));
    return infer_same_shape(c);
}

log_sum log_sum_of(const tensor *x, lanes l, size_t start) {
    size_t end = start + l.size * l.inner;
    double top = -INFINITY, ones = 0, others = 0;
    for (size_t at = start; at < end && !stop_due_at(end - at, 1); at += l.inner) {
        double next = number_at(x, at);
        top = next > top ? next : top;
    }
    /* Adding the small terms to the largest one's 1 would round them away. */
    for (size_t at = start; at < end && !stop_due_at(end - at, 1); at += l.inner) {
        double term = exp(number_at(x, at) - top);
        *(term == 1 ? &ones : &others) += term;
    }
    return (log_sum){top, log1p(ones - 1 + others)};
}

static linnet_status *softmax(const op_call *c, bool logarithm) {
    const tensor *x = c->in[0];
    lanes l;
    TRY(softmax_lanes(c, &l));
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, 8 * l.size); lane++) {
        size_t start = lane_start(l, lane), end = start + l.size * l.inner;
        log_sum sum = log_sum_of(x, l, start);
        for (size_t at = start; at < end && !stop_due_at(end - at, 1); at += l.inner) {
            double y = number_at(x, at) - sum.top - sum.rest;
            set_number(c->out[0], at, logarithm ? y : exp(y));
        }
    }
    return NULL;
}

static linnet_status *run_softmax(const op_call *c) {
    return softmax(c, false);
}
static linnet_status *run_log_softmax(const op_call *c) {
    return softmax(c, true);
}

static linnet_status *run_hardmax(const op_call *c) {
    const tensor x = *c->in[0];
    lanes l;
    TRY(softmax_lanes(c, &l));
    clear_until_stop(c->out[0]->data, tensor_bytes(&x));
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++) {
        size_t place = lane_start(l, lane), end = place + l.size * l.inner;
        double best = -INFINITY;
        for (size_t at = place; at < end && !isnan(best) && !stop_due_at(end - at, 1);
             at += l.inner) {
            double next = number_at(&x, at);
            if (next <= best)
                continue;
            best = next;
            place = at;
        }
        set_number(c->out[0], place, 1);
    }
    return NULL;
}

typedef struct {
    double mean, scale; /* scale is 1 / deviation */
} moments;

static moments moments_of(const tensor *x, size_t start, size_t count, bool centred,
                          double epsilon) {
    double mean = 0, squares = 0;
    for (size_t i = 0; centred && i < count && !stop_due_at(i, 1); i++)
        mean += number_at(x, start + i);
    mean /= (double)count;
    for (size_t i = 0; i < count && !stop_due_at(i, 1); i++) {
        double distance = number_at(x, start + i) - mean;
        squares += distance * distance;
    }
    return (moments){mean, 1 / sqrt(squares / (double)count + epsilon)};
}

static linnet_status *infer_layer_norm(op_call *c) {
    const tensor *x = c->in[0];
    int first;
    TRY(op_axis(c, ((const norm_params *)c->params)->axis, x->rank, &first));
    for (size_t i = 1; i < c->node->input_count; i++)
        TRY(op_expect_broadcast(c->in[i], x));
    for (size_t i = 0; i < c->node->output_count; i++) {
        if (!c->out[i])
            continue;
        tensor_copy_shape(c->out[i], x);
        for (int axis = first; i && axis < x->rank; axis++)
            c->out[i]->dims[axis] = 1;
    }
    return NULL;
}

static linnet_type statistics_type(const node *n) {
    return ((const norm_params *)n->params)->stash_type == LINNET_BFLOAT16 ? LINNET_BFLOAT16
                                                                           : LINNET_FLOAT32;
}

static linnet_type scale_type(const node *n) {
    return n->inputs[n->inputs[1] != NULL]->t.type;
}

static void scale_piece(const op_call *c, const tensor *const *weights, moments m, const walk *w,
                        const walk_cursor *at) {
    double y[CHUNK], other[CHUNK];
    load_reals(y, c->in[0]->type, c->in[0]->data, at->position, 1, at->count);
    for (size_t i = 0; i < at->count; i++)
        y[i] = (y[i] - m.mean) * m.scale;
    for (size_t which = 0; which < 2; which++) {
        if (!weights[which])
            continue;
        load_reals(other, weights[which]->type, weights[which]->data, at->offset[which],
                   walk_step(w, which), at->count);
        for (size_t i = 0; i < at->count; i++)
            y[i] = which ? y[i] + other[i] : y[i] * other[i];
    }
    store_reals(c->out[0]->type, c->out[0]->data, at->position, y, at->count);
}

static linnet_status *normalize_rows(const op_call *c, bool centred) {
    const norm_params *p = c->params;
    const tensor *x = c->in[0], *weights[] = {c->in[1], centred ? c->in[2] : NULL};
    int axis;
    TRY(op_axis(c, p->axis, x->rank, &axis));
    lanes l = lanes_of(x, axis, x->rank);
    walk w;
    walk_broadcast(&w, x, x->rank, weights, 2, 0);
    for (size_t row = 0; row < l.outer && !stop_due_at(row, 8 * l.size); row++) {
        moments m = moments_of(x, row * l.size, l.size, centred, p->epsilon);
        if (centred && c->out[1])
            set_number(c->out[1], row, m.mean);
        if (centred && c->out[2])
            set_number(c->out[2], row, m.scale);
        walk_cursor at;
        for (walk_seek(&w, (range){row * l.size, (row + 1) * l.size}, &at);
             walk_next(&w, &at, CHUNK);)
            scale_piece(c, weights, m, &w, &at);
    }
    return NULL;
}

static linnet_status *run_layer_norm(const op_call *c) {
    return normalize_rows(c, true);
}
static linnet_status *run_rms_norm(const op_call *c) {
    return normalize_rows(c, false);
}

enum { BATCH_MEAN = 3, BATCH_VARIANCE };

/* Before opset 14, asking for the statistics is what turns training on. */
static linnet_status *check_batch_norm(const node *n) {
    norm_params *p = n->params;
    bool gives_statistics = false;
    for (size_t i = 1; i < n->output_count; i++)
        gives_statistics |= n->outputs[i] != NULL;
    if (n->opset >= 14 && gives_statistics && !p->training_mode)
        return BAD_MODEL("it gives statistics only in training mode");
    p->training_mode |= gives_statistics || (n->opset < 7 && !p->is_test);
    return NULL;
}

static linnet_type running_type(const node *n) {
    return n->inputs[BATCH_MEAN]->t.type;
}

static linnet_status *infer_per_channel(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, MAX_RANK));
    for (size_t i = 1; i < c->node->input_count; i++)
        TRY(op_expect_vector(c, i, c->in[0]->dims[1]));
    return infer_same_shape(c);
}

static void normalize_plane(const op_call *c, size_t plane, size_t size, moments m, size_t weight) {
    double scale = m.scale * number_at(c->in[1], weight), bias = number_at(c->in[2], weight);
    const tensor x = *c->in[0], y = *c->out[0];
    for (size_t at = plane * size, end = at + size; at < end && !stop_due_at(at, 1); at++)
        set_number(&y, at, (number_at(&x, at) - m.mean) * scale + bias);
}

/* Unless it is spatial, each element of an image has statistics of its own. */
static int feature_end(const op_call *c) {
    return ((const norm_params *)c->params)->spatial ? 2 : c->in[0]->rank;
}

static linnet_status *infer_batch_norm(op_call *c) {
    const tensor *x = c->in[0];
    tensor features = {.rank = 1, .dims = {1}};
    TRY(op_expect_rank(x, 1, MAX_RANK));
    if (x->rank > 1)
        set_shape(&features, feature_end(c) - 1, x->dims + 1);
    for (size_t i = 1; i <= BATCH_VARIANCE; i++) {
        TRY(expect_shape(c->in[i], &features, "a scale, bias or statistic"));
        if (c->out[i])
            tensor_copy_shape(c->out[i], &features);
    }
    return infer_same_shape(c);
}

/* Gives the batch's mean and variance, and writes the outputs that follow from them. */
static void train_feature(const op_call *c, lanes l, size_t feature, double found[2]) {
    double momentum = ((const norm_params *)c->params)->momentum;
    for (size_t which = 0; which < 2; which++) {
        double total = 0;
        for (size_t plane = feature;
             plane < l.outer * l.size && !stop_due_at(plane / l.size, l.inner); plane += l.size) {
            for (size_t at = plane * l.inner; at < (plane + 1) * l.inner; at++) {
                double x = number_at(c->in[0], at);
                total += which ? (x - found[0]) * (x - found[0]) : x;
            }
        }
        found[which] = total / (double)(l.outer * l.inner);
        if (c->out[1 + which])
            set_number(c->out[1 + which], feature,
                       number_at(c->in[BATCH_MEAN + which], feature) * momentum +
                           found[which] * (1 - momentum));
        if (c->out[3 + which])
            set_number(c->out[3 + which], feature, found[which]);
    }
}

static linnet_status *run_batch_norm(const op_call *c) {
    const norm_params *p = c->params;
    lanes l = lanes_of(c->in[0], 1, c->in[0]->rank > 1 ? feature_end(c) : 1);
    for (size_t feature = 0; feature < l.size && !stop_due_at(feature, l.outer * l.inner);
         feature++) {
        double found[] = {number_at(c->in[BATCH_MEAN], feature),
                          number_at(c->in[BATCH_VARIANCE], feature)};
        if (p->training_mode)
            train_feature(c, l, feature, found);
        moments m = {found[0], 1 / sqrt(found[1] + p->epsilon)};
        for (size_t plane = feature;
             plane < l.outer * l.size && !stop_due_at(plane / l.size, l.inner); plane += l.size)
            normalize_plane(c, plane, l.inner, m, feature);
    }
    return NULL;
}

/* Opset 18 has one scale and bias for each group, and opset 21 one for each channel. */
static linnet_status *infer_group_norm(op_call *c) {
    int64_t groups = ((const norm_params *)c->params)->num_groups;
    TRY(op_expect_rank(c->in[0], 2, MAX_RANK));
    dim channels = c->in[0]->dims[1];
    if (groups < 1 || (!dim_is_symbolic(channels) && channels % groups))
        return INVALID("the channels of shape %s do not divide into %" PRId64 " groups",
                       shape_text(c->in[0]).text, groups);
    for (size_t i = 1; i < 3; i++)
        TRY(op_expect_vector(c, i, c->node->opset < 21 ? groups : channels));
    return infer_same_shape(c);
}

static linnet_status *run_group_norm(const op_call *c) {
    const norm_params *p = c->params;
    lanes l = lanes_of(c->in[0], 1, 2);
    size_t group = p->num_groups ? l.size / (size_t)p->num_groups : 1,
           sharing = l.size / tensor_count(c->in[1]);
    moments m = {0};
    for (size_t plane = 0; plane < l.outer * l.size && !stop_due_at(plane, l.inner); plane++) {
        if (plane % group == 0)
            m = moments_of(c->in[0], plane * l.inner, group * l.inner, true, p->epsilon);
        normalize_plane(c, plane, l.inner, m, plane % l.size / sharing);
    }
    return NULL;
}

static linnet_status *check_lrn(const node *n) {
    return ((const lrn_params *)n->params)->size > 0 ? NULL
                                                     : BAD_MODEL("its size must be positive");
}

static linnet_status *run_lrn(const op_call *c) {
    const lrn_params *p = c->params;
    int axis;
    TRY(op_axis(c, 1, c->in[0]->rank, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    size_t before = (size_t)(p->size - 1) / 2, after = (size_t)p->size / 2;
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due(); lane++) {
        for (size_t i = 0, start = lane_start(l, lane);
             i < l.size && !stop_due_at(i, before + after + 8); i++) {
            double squares = 0;
            for (size_t j = i - min_size(i, before); j <= min_size(i + after, l.size - 1); j++) {
                double x = number_at(c->in[0], start + j * l.inner);
                squares += x * x;
            }
            size_t at = start + i * l.inner;
            set_number(c->out[0], at,
                       number_at(c->in[0], at) /
                           pow(p->bias + p->alpha / (double)p->size * squares, p->beta));
        }
    }
    return NULL;
}

#define SOFTMAX(run, usual_axis)                                                                   \
    "T>T", TYPES_FLOAT, infer_along_axis, run,                                                     \
        PARAMS(axis_params, INT_OR(axis_params, axis, usual_axis))
#define EPSILON FLOAT_OR(norm_params, epsilon, 1e-5)
#define ROW_PARAMS                                                                                 \
    PARAMS(norm_params, INT_OR(norm_params, axis, -1), EPSILON, INT_OR(norm_params, stash_type, 1))

const op *const normalize_ops[] = {
    OP(BatchNormalization, 1, "Tffff>T?RRRR", TYPES_FLOAT, infer_batch_norm, run_batch_norm,
       .check = check_batch_norm, .result_type = running_type,
       PARAMS(norm_params, EPSILON, INT_OR(norm_params, spatial, 1),
              INT_OR(norm_params, is_test, 0), INT_OR(norm_params, training_mode, 0),
              FLOAT_OR(norm_params, momentum, 0.9), OLD_HINT)),
    OP(GroupNormalization, 18, "TTT>T", TYPES_FLOAT, infer_group_norm, run_group_norm,
       PARAMS(norm_params, EPSILON, INT_REQUIRED(norm_params, num_groups), IGNORED(stash_type))),
    OP(Hardmax, 1, SOFTMAX(run_hardmax, 1)),
    OP(Hardmax, SINGLE_AXIS_OPSET, SOFTMAX(run_hardmax, -1)),
    OP(InstanceNormalization, 1, "TTT>T", TYPES_FLOAT, infer_per_channel, run_group_norm,
       PARAMS(norm_params, EPSILON, OLD_HINT)),
    OP(LRN, 1, "T>T", TYPES_FLOAT, infer_per_channel, run_lrn, OP_ANY_LAYOUT, .check = check_lrn,
       PARAMS(lrn_params, INT_REQUIRED(lrn_params, size), FLOAT_OR(lrn_params, alpha, 1e-4),
              FLOAT_OR(lrn_params, beta, 0.75), FLOAT_OR(lrn_params, bias, 1))),
    OP(LayerNormalization, 1, "T?TT>T?RR", TYPES_FLOAT, infer_layer_norm, run_layer_norm,
       .result_type = statistics_type, ROW_PARAMS),
    OP(LogSoftmax, 1, SOFTMAX(run_log_softmax, 1)),
    OP(LogSoftmax, SINGLE_AXIS_OPSET, SOFTMAX(run_log_softmax, -1)),
    OP(RMSNormalization, 23, "T?f>R", TYPES_FLOAT, infer_layer_norm, run_rms_norm,
       .result_type = scale_type, ROW_PARAMS),
    OP(Softmax, 1, SOFTMAX(run_softmax, 1)),
    OP(Softmax, SINGLE_AXIS_OPSET, SOFTMAX(run_softmax, -1)),
    NULL,
};
