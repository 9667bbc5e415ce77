/* Operators that scale or sum along axes, beyond the common normalisations. */
#include "ops/common.h"
#include "ops/norm/contrib_norms.h"

static linnet_status *axis_lanes(const op_call *c, lanes *l) {
    int axis;
    TRY(op_axis(c, ((const axis_params *)c->params)->axis, c->in[0]->rank, &axis));
    *l = lanes_of(c->in[0], axis, axis + 1);
    return NULL;
}

static linnet_status *check_lp(const node *n) {
    int64_t p = ((const lp_params *)n->params)->p;
    return p == 1 || p == 2 ? NULL : BAD_MODEL("p must be 1 or 2");
}

static linnet_status *run_lp(const op_call *c) {
    int64_t p = ((const lp_params *)c->params)->p;
    lanes l;
    TRY(axis_lanes(c, &l));
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++) {
        size_t start = lane_start(l, lane), end = start + l.size * l.inner;
        double total = 0;
        for (size_t at = start; at < end && !stop_due_at(end - at, 1); at += l.inner)
            total += norm_term(number_at(c->in[0], at), p);
        double norm = norm_root(total, p);
        for (size_t at = start; at < end && !stop_due_at(end - at, 1); at += l.inner)
            set_number(c->out[0], at, norm == 0 ? 0 : number_at(c->in[0], at) / norm);
    }
    return NULL;
}

static double add_logarithms(double a, double b) {
    if (a == b)
        return a + M_LN2;
    return a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

static linnet_status *run_running_log_sum(const op_call *c) {
    lanes l;
    TRY(axis_lanes(c, &l));
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++) {
        double total = -INFINITY;
        for (size_t i = 0, at = lane_start(l, lane); i < l.size && !stop_due_at(i, 1);
             i++, at += l.inner)
            set_number(c->out[0], at, total = add_logarithms(total, number_at(c->in[0], at)));
    }
    return NULL;
}

linnet_status *standardized_axes(const op_call *c, unsigned *bits) {
    static const int64_t usual[] = {0, 2, 3};
    int_list given = ((const standardize_params *)c->params)->axes;
    short_list axes;
    TRY(op_list(c, SIZE_MAX, given.at ? given : (int_list){usual, COUNT_OF(usual)}, &axes));
    axes.count = axes.count ? axes.count : -1;
    TRY(op_axes(c, &axes, c->in[0]->rank, c->in[0]->rank));
    *bits = 0;
    for (int i = 0; i < axes.count; i++)
        *bits |= 1u << axes.at[i];
    return NULL;
}

static linnet_status *infer_standardize(op_call *c) {
    unsigned bits;
    TRY(standardized_axes(c, &bits));
    return infer_same_shape(c);
}

/* The mean of x - centre, or of its square. */
static inline double mean_around(const tensor *x, const walk *w, size_t first, double centre,
                                 bool squared) {
    size_t step = (size_t)walk_step(w, 0);
    double total = 0;
    walk_cursor at;
    for (walk_seek(w, (range){0, walk_count(w)}, &at); walk_next(w, &at, LONGEST_PIECE);) {
        for (size_t i = 0; i < at.count; i++) {
            double distance = number_at(x, first + at.offset[0] + i * step) - centre;
            total += squared ? distance * distance : distance;
        }
    }
    return total / (double)walk_count(w);
}

static linnet_status *run_standardize(const op_call *c) {
    const old_standardize_params *p = c->params;
    const tensor x = *c->in[0], y = *c->out[0];
    bool scales = c->node->op->since >= 9 || p->normalize_variance;
    unsigned bits;
    walk w, groups;
    walk_cursor group, at;
    TRY(standardized_axes(c, &bits));
    walk_split(&x, bits, &w, &groups);
    for (walk_seek(&groups, (range){0, walk_count(&groups)}, &group);
         walk_next(&groups, &group, 1) && !stop_due();) {
        size_t first = group.offset[0], step = (size_t)walk_step(&w, 0);
        double mean = mean_around(&x, &w, first, 0, false),
               scale =
                   scales ? 1 / (sqrt(mean_around(&x, &w, first, mean, true)) + p->standard.epsilon)
                          : 1;
        for (walk_seek(&w, (range){0, walk_count(&w)}, &at); walk_next(&w, &at, LONGEST_PIECE);)
            for (size_t i = 0, place = first + at.offset[0]; i < at.count; i++, place += step)
                set_number(&y, place, (number_at(&x, place) - mean) * scale);
    }
    return NULL;
}

static linnet_status *choose_old_axes(const node *n) {
    static const int64_t axes[] = {1, 0, 2, 3};
    old_standardize_params *p = n->params;
    p->standard.axes = p->across_channels ? (int_list){axes, 4} : (int_list){axes + 1, 3};
    return NULL;
}

static linnet_status *infer_image_scaler(op_call *c) {
    size_t count = ((const image_scaler_params *)c->params)->bias.count;
    TRY(op_expect_rank(c->in[0], 4, 4));
    if (count && dims_conflict(c->in[0]->dims[1], (dim)count))
        return INVALID("it has %zu biases, but its input has shape %s", count,
                       shape_text(c->in[0]).text);
    return infer_same_shape(c);
}

static linnet_status *run_image_scaler(const op_call *c) {
    const image_scaler_params *p = c->params;
    lanes l = lanes_of(c->in[0], 1, 2);
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due_at(i, 1); i++)
        set_number(c->out[0], i,
                   number_at(c->in[0], i) * p->scale +
                       (p->bias.count ? p->bias.at[i / l.inner % l.size] : 0));
    return NULL;
}

const op *const statistics_ops[] = {
    OP(ImageScaler, 1, "T>T", TYPES_FLOAT, infer_image_scaler, run_image_scaler,
       PARAMS(image_scaler_params, FLOAT_OR(image_scaler_params, scale, 1),
              FLOATS(image_scaler_params, bias))),
    OP(LogCumSumExp, 29, "T>T", TYPES_FLOAT, infer_along_axis, run_running_log_sum,
       PARAMS(axis_params, INT_OR(axis_params, axis, 0))),
    OP(LpNormalization, 1, "T>T", TYPES_FLOAT, infer_along_axis, run_lp, .check = check_lp,
       PARAMS(lp_params, INT_OR(lp_params, axis, -1), INT_OR(lp_params, p, 2))),
    OP(MeanVarianceNormalization, 1, "T>T", TYPES_FLOAT, infer_standardize, run_standardize,
       .check = choose_old_axes,
       PARAMS(old_standardize_params, INT_OR(old_standardize_params, across_channels, 0),
              INT_OR(old_standardize_params, normalize_variance, 1),
              FLOAT_OR(standardize_params, epsilon, 1e-9))),
    OP(MeanVarianceNormalization, 9, "T>T", TYPES_FLOAT, infer_standardize, run_standardize,
       PARAMS(old_standardize_params, INTS(standardize_params, axes),
              FLOAT_OR(standardize_params, epsilon, 1e-9))),
    NULL,
};
