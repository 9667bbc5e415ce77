/* Convolutions. */
#include "ops/window.h"

#include <inttypes.h>

static linnet_status *check_channels(const op_call *c, dim channels, dim expected) {
    int64_t groups = ((const window_params *)c->params)->group;
    dim first = c->in[1]->dims[0];
    if (groups > 0 && (dim_is_symbolic(first) || first % groups == 0) &&
        !dims_conflict(channels, expected))
        return NULL;
    return INVALID("weights of shape %s in %" PRId64 " groups do not fit an input of %" PRId64
                   " channels",
                   shape_text(c->in[1]).text, groups, max_int(channels, -1));
}

linnet_status *infer_conv(op_call *c) {
    const tensor *weights = c->in[1];
    if (weights->rank == UNKNOWN_RANK)
        return NULL;
    window w;
    TRY(window_of(c, weights, &w));
    TRY(check_channels(
        c, w.channels,
        dim_mul(c->dims, weights->dims[1], ((const window_params *)c->params)->group)));
    TRY(op_expect_vector(c, 2, weights->dims[0]));
    window_result(c, &w, weights->dims[0], c->out[0]);
    return NULL;
}

/* The sum over `count` channels of input times weight. */
static double dot_channels(const op_call *c, size_t input, size_t input_step, size_t weight,
                           size_t weight_step, size_t count) {
    double total = 0, x[CHUNK], w[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t n = min_size(CHUNK, count - at);
        load_reals(x, c->in[0]->type, c->in[0]->data, input + at * input_step,
                   (ptrdiff_t)input_step, n);
        load_reals(w, c->in[1]->type, c->in[1]->data, weight + at * weight_step,
                   (ptrdiff_t)weight_step, n);
        for (size_t i = 0; i < n; i++)
            total += x[i] * w[i];
    }
    return total;
}

/* What the taps in the padding add: zeros times weights, which is NaN if one is not finite. */
static double padding_sum(const op_call *c, const window *w, size_t filter, size_t position) {
    size_t taps = window_volumes_of(w).kernel, depth = (size_t)c->in[1]->dims[1];
    double total = 0;
    window_cursor at;
    window_seek(w, position, &at);
    if (at.count == taps)
        return 0;
    bool more = window_next(w, &at);
    for (size_t tap = 0; tap < taps; tap++) {
        if (more && tap == at.tap) {
            more = window_next(w, &at);
            continue;
        }
        for (size_t i = 0; i < depth; i++)
            total += 0 * real_at(c->in[1], (filter * depth + i) * taps + tap);
    }
    return total;
}

static linnet_status *run_conv(const op_call *c) {
    window w;
    TRY(window_of(c, c->in[1], &w));
    window_volumes v = window_volumes_of(&w);
    size_t groups = (size_t)((const window_params *)c->params)->group,
           filters = (size_t)c->in[1]->dims[0], depth = (size_t)c->in[1]->dims[1];
    for (size_t plane = 0; plane < (size_t)w.batch * filters && !stop_due(); plane++) {
        size_t filter = plane % filters, first_channel = plane / (filters / groups) * depth;
        for (size_t position = 0; position < v.out && !stop_due(); position++) {
            double total = c->in[2] ? real_at(c->in[2], filter) : 0;
            window_cursor at;
            for (window_seek(&w, position, &at); window_next(&w, &at);)
                total += dot_channels(c, first_channel * v.in + at.input, v.in,
                                      filter * depth * v.kernel + at.tap, v.kernel, depth);
            set_real(c->out[0], plane * v.out + position,
                     total + padding_sum(c, &w, filter, position));
        }
    }
    return NULL;
}

static linnet_status *infer_conv_transpose(op_call *c) {
    const tensor *weights = c->in[1];
    window w;
    TRY(window_of_transposed(c, c->in[1], &w));
    TRY(check_channels(c, w.channels, weights->dims[0]));
    dim filters = dim_mul(c->dims, weights->dims[1], ((const window_params *)c->params)->group);
    TRY(op_expect_vector(c, 2, filters));
    window_result_transposed(c, w, filters, c->out[0]);
    return NULL;
}

static size_t conv_transpose_scratch(const op_call *c) {
    return tensor_span(c->out[0], 2, c->out[0]->rank) * sizeof(double);
}

static linnet_status *run_conv_transpose(const op_call *c) {
    window w;
    TRY(window_of_transposed(c, c->in[1], &w));
    window_volumes v = window_volumes_of(&w);
    size_t groups = (size_t)((const window_params *)c->params)->group,
           per_group = (size_t)c->in[1]->dims[1], depth = (size_t)w.channels / groups;
    double *sums = c->scratch;
    for (size_t plane = 0; plane < (size_t)w.batch * groups * per_group && !stop_due(); plane++) {
        size_t filter = plane % (groups * per_group), input = plane / per_group * depth * v.out;
        size_t weight = (filter / per_group * depth * per_group + filter % per_group) * v.kernel;
        for (size_t i = 0; i < v.in; i++)
            sums[i] = c->in[2] ? real_at(c->in[2], filter) : 0;
        for (size_t position = 0; position < v.out && !stop_due(); position++) {
            window_cursor at;
            for (window_seek(&w, position, &at); window_next(&w, &at);)
                sums[at.input] += dot_channels(c, input + position, v.out, weight + at.tap,
                                               per_group * v.kernel, depth);
        }
        store_reals(c->out[0]->type, c->out[0]->data, plane * v.in, sums, v.in);
    }
    return NULL;
}

const op *const conv_ops[] = {
    OP(Conv, 1, "TT?T>T", TYPES_FLOAT, infer_conv, run_conv, OP_ANY_RANK, .check = window_check,
       PARAMS(window_params, WINDOW_ATTRIBUTES, INT_OR(window_params, group, 1))),
    OP(ConvTranspose, 1, "TT?T>T", TYPES_FLOAT, infer_conv_transpose, run_conv_transpose,
       .check = window_check, .scratch_size = conv_transpose_scratch,
       PARAMS(window_params, WINDOW_ATTRIBUTES, INT_OR(window_params, group, 1),
              INTS(window_params, output_padding), INTS(window_params, output_shape))),
    NULL,
};
