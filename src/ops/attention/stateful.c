/* TensorScatter and CausalConvWithState. */
#include "ops/attention/stateful.h"

#include "ops/expect_shape.h"
#include "ops/params.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    int64_t axis;
    int mode; /* circular, unless it is 0 */
} scatter_params;

static linnet_status *infer_tensor_scatter(op_call *c) {
    const tensor *cache = c->in[0], *update = c->in[1];
    int axis;
    TRY(op_axis(c, ((const scatter_params *)c->params)->axis, cache->rank, &axis));
    if (axis == 0)
        return INVALID("its axis cannot be the first, which is the batch");
    TRY(op_expect_rank(update, cache->rank, cache->rank));
    tensor like = *cache;
    if (!dims_conflict(update->dims[axis], like.dims[axis]) || update->dims[axis] < like.dims[axis])
        like.dims[axis] = update->dims[axis];
    TRY(require_shape(update, "update", like));
    TRY(op_expect_vector(c, 2, cache->dims[0]));
    return infer_same_shape(c);
}

static linnet_status *run_tensor_scatter(const op_call *c) {
    const scatter_params *p = c->params;
    const tensor *y = c->out[0];
    int axis;
    TRY(op_axis(c, p->axis, y->rank, &axis));
    lanes l = lanes_of(y, axis, axis + 1);
    int64_t room = (int64_t)l.size, count = c->in[1]->dims[axis];
    size_t bytes = l.inner * linnet_type_size(y->type), each = l.outer / (size_t)y->dims[0];
    TRY(y->data == c->in[0]->data ? NULL : run_copy(c));
    for (size_t lane = 0; count && lane < l.outer; lane++) {
        int64_t start = c->in[2] ? int_at(c->in[2], lane / each) : 0;
        if (p->mode)
            start = (start % room + room) % room;
        else if (start < 0 || start > room - count)
            return INVALID("%" PRId64 " rows from index %" PRId64 " do not fit a cache of %" PRId64,
                           count, start, room);
        size_t first = (size_t)min_int(count, room - start) * bytes;
        char *to = (char *)y->data + lane * l.size * bytes;
        const char *from = (const char *)c->in[1]->data + lane * (size_t)count * bytes;
        memcpy(to + (size_t)start * bytes, from, first);
        memcpy(to, from + first, (size_t)count * bytes - first);
    }
    return NULL;
}

static linnet_status *infer_causal_conv(op_call *c) {
    const tensor *x = c->in[CAUSAL_INPUT], *weights = c->in[CAUSAL_WEIGHTS];
    int64_t dilation = ((const causal_conv_params *)c->params)->dilation;
    TRY(op_expect_rank(x, 3, 3));
    TRY(op_expect_rank(weights, 3, 3));
    if (dilation < 1 || weights->dims[2] == 0)
        return INVALID("the dilation and the kernel's size must be above 0");
    tensor state = SHAPE(x->dims[0], x->dims[1],
                         dim_mul(c->dims, dim_sub(c->dims, weights->dims[2], 1), dilation));
    TRY(require_shape(weights, "weight", SHAPE(x->dims[1], 1, weights->dims[2])));
    TRY(require_shape(c->in[CAUSAL_BIAS], "bias", SHAPE(x->dims[1])));
    TRY(require_shape(c->in[CAUSAL_PAST], "past_state", state));
    give_shape(c->out[1], state);
    return infer_same_shape(c);
}

/* An element of one channel's past followed by its input. */
static double sample_at(const op_call *c, size_t plane, size_t at) {
    size_t history = (size_t)c->out[1]->dims[2], length = (size_t)c->out[0]->dims[2];
    if (at >= history)
        return real_at(c->in[CAUSAL_INPUT], plane * length + at - history);
    return c->in[CAUSAL_PAST] ? real_at(c->in[CAUSAL_PAST], plane * history + at) : 0;
}

static linnet_status *run_causal_conv(const op_call *c) {
    const causal_conv_params *p = c->params;
    const tensor *weights = c->in[CAUSAL_WEIGHTS], *bias = c->in[CAUSAL_BIAS];
    lanes l = lanes_of(c->out[0], 1, 2);
    size_t taps = (size_t)weights->dims[2], history = (size_t)c->out[1]->dims[2];
    for (size_t plane = 0; plane < l.outer * l.size && !stop_due(); plane++) {
        for (size_t at = 0, channel = plane % l.size; at < l.inner && !stop_due_at(at, 8 * taps);
             at++) {
            double sum = bias ? real_at(bias, channel) : 0;
            for (size_t tap = 0; tap < taps; tap++)
                sum += real_at(weights, channel * taps + tap) *
                       sample_at(c, plane, at + tap * (size_t)p->dilation);
            set_real(c->out[0], plane * l.inner + at, p->activation ? sum / (1 + exp(-sum)) : sum);
        }
        for (size_t at = 0; at < history; at++)
            set_real(c->out[1], plane * history + at, sample_at(c, plane, l.inner + at));
    }
    return NULL;
}

const op *const stateful_ops[] = {
    OP(CausalConvWithState, 27, "TT?TT>TT", TYPES_FLOAT, infer_causal_conv, run_causal_conv,
       PARAMS(causal_conv_params, INT_OR(causal_conv_params, dilation, 1),
              CHOICE(causal_conv_params, activation, "none|silu|swish"))),
    OP(TensorScatter, 24, "TT?i>T", TYPES_TENSOR, infer_tensor_scatter, run_tensor_scatter,
       OP_MOVES,
       PARAMS(scatter_params, INT_OR(scatter_params, axis, -2),
              CHOICE(scatter_params, mode, "linear|circular"))),
    NULL,
};
