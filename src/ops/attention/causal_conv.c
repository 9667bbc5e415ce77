/* CausalConvWithState, ONNX's and com.microsoft's, and VarlenCausalConvWithState. */
#include "ops/attention/causal_conv.h"

#include "ops/common.h"
#include "ops/elementwise/logistic.h"
#include "ops/expect_shape.h"

enum { INPUT, WEIGHTS, BIAS, PAST };
enum { VARLEN_STARTS = 2, VARLEN_BIAS, VARLEN_PAST, VARLEN_COUNTS };
enum { RESULT, PRESENT, CAPTURED };

typedef struct {
    int64_t dilation, channels_last, state_update_capacity;
    int activation; /* Swish, unless it is 0 */
    /* ONNX Runtime's CPU takes only the defaults of these. */
    int64_t ndim, state_window, state_channels_last, state_length, input_channel_offset,
        input_channels;
} causal_conv_params;

static linnet_status *check_contrib_conv(const node *n) {
    const causal_conv_params *p = n->params;
    if (p->ndim != 1)
        return UNSUPPORTED("an ndim other than 1 is not supported");
    if (p->state_window || p->state_update_capacity || p->state_channels_last != -1 ||
        p->state_length || p->input_channel_offset || p->input_channels)
        return UNSUPPORTED("state_window, and the other attributes that are for CUDA alone, are "
                           "not supported");
    return NULL;
}

static linnet_status *check_varlen_conv(const node *n) {
    if (!n->inputs[VARLEN_PAST])
        return BAD_MODEL("initial_state is missing");
    return check_capture(((const causal_conv_params *)n->params)->state_update_capacity,
                         n->inputs[VARLEN_COUNTS]);
}

static linnet_status *describe_batch(const op_call *c, causal_conv_layer *l, tensor *state) {
    const tensor *x = l->x;
    l->bias = c->in[BIAS];
    l->past = c->in[PAST];
    l->channels_last = l->state_channels_last =
        ((const causal_conv_params *)c->params)->channels_last;
    TRY(op_expect_rank(x, 3, l->channels_last ? MAX_RANK : 3));
    int time = l->channels_last ? 1 : 2;
    l->sequences = equal_sequences(c, x->dims[0], x->dims[time]);
    l->channels = l->channels_last ? dim_product(c->dims, x->dims, 2, x->rank) : x->dims[1];
    *state = *x;
    state->dims[time] = l->history;
    return NULL;
}

static linnet_status *describe_ragged(const op_call *c, causal_conv_layer *l, tensor *state) {
    l->bias = c->in[VARLEN_BIAS];
    l->past = c->in[VARLEN_PAST];
    l->capture_counts = c->in[VARLEN_COUNTS];
    l->captured = c->out[CAPTURED];
    l->channels_last = true;
    TRY(op_expect_rank(l->x, 2, 2));
    TRY(describe_ragged_sequences(c, c->in[VARLEN_STARTS], l->x->dims[0], &l->sequences));
    dim batch = l->sequences.count;
    l->channels = l->x->dims[1];
    *state = SHAPE(batch, l->channels, l->history);
    give_shape(
        c->out[CAPTURED],
        SHAPE(batch, ((const causal_conv_params *)c->params)->state_update_capacity, l->channels));
    return require_shape(l->capture_counts, "capture_count", SHAPE(batch));
}

linnet_status *describe_causal_conv(const op_call *c, causal_conv_layer *l) {
    const causal_conv_params *p = c->params;
    *l = (causal_conv_layer){.dilation = p->dilation,
                             .x = c->in[INPUT],
                             .weights = c->in[WEIGHTS],
                             .y = c->out[RESULT],
                             .present = c->out[PRESENT],
                             .activates = p->activation};
    TRY(op_expect_rank(l->weights, 3, 3));
    l->taps = l->weights->dims[2];
    if (l->dilation < 1 || l->taps == 0)
        return INVALID("the dilation and the kernel's size must be above 0");
    l->history = dim_mul(c->dims, dim_sub(c->dims, l->taps, 1), l->dilation);
    tensor state;
    bool is_ragged = c->node->op->check == check_varlen_conv;
    TRY((is_ragged ? describe_ragged : describe_batch)(c, l, &state));
    TRY(require_shape(l->weights, "weight", SHAPE(l->channels, 1, l->taps)));
    TRY(require_shape(l->bias, "bias", SHAPE(l->channels)));
    TRY(require_shape(l->past, "past_state", state));
    give_shape(c->out[RESULT], *l->x);
    give_shape(c->out[PRESENT], state);
    return NULL;
}

static linnet_status *infer_causal_conv(op_call *c) {
    causal_conv_layer l;
    return describe_causal_conv(c, &l);
}

void capture_inputs(const causal_conv_layer *l) {
    if (!l->captured || !tensor_count(l->captured))
        return;
    size_t row = type_bytes(l->x->type, (size_t)l->channels);
    dim capacity = l->captured->dims[1];
    memset(l->captured->data, 0, tensor_bytes(l->captured));
    for (size_t item = 0; item < (size_t)l->sequences.count; item++)
        for (size_t i = captured_tokens(&l->sequences, l->capture_counts, capacity, item); i--;)
            copy_block(l->captured, item * (size_t)capacity + i, l->x,
                       sequence_at(&l->sequences, item).begin + i, row);
}

/* One channel of one item, in a tensor. */
typedef struct {
    size_t first, step;
} series;

static series series_of(const causal_conv_layer *l, range positions, size_t channel,
                        bool channels_last) {
    size_t first = positions.begin * (size_t)l->channels;
    return channels_last ? (series){first + channel, (size_t)l->channels}
                         : (series){first + channel * (positions.end - positions.begin), 1};
}

/* Of the past followed by the input. */
static double sample_at(const causal_conv_layer *l, series state, series input, size_t at) {
    if (at >= (size_t)l->history)
        return real_at(l->x, input.first + (at - (size_t)l->history) * input.step);
    return l->past ? real_at(l->past, state.first + at * state.step) : 0;
}

static void convolve_channel(const causal_conv_layer *l, size_t item, size_t channel) {
    range tokens = sequence_at(&l->sequences, item);
    size_t taps = (size_t)l->taps, history = (size_t)l->history, length = tokens.end - tokens.begin;
    series input = series_of(l, tokens, channel, l->channels_last),
           state = series_of(l, (range){item * history, (item + 1) * history}, channel,
                             l->state_channels_last);
    for (size_t at = 0; at < length && !stop_due_at(at, 8 * taps); at++) {
        double sum = l->bias ? real_at(l->bias, channel) : 0;
        for (size_t tap = 0; tap < taps; tap++)
            sum += real_at(l->weights, channel * taps + tap) *
                   sample_at(l, state, input, at + tap * (size_t)l->dilation);
        set_real(l->y, input.first + at * input.step, l->activates ? silu(sum) : sum);
    }
    for (size_t at = 0; at < history && !stop_due_at(at, 8); at++)
        set_real(l->present, state.first + at * state.step,
                 sample_at(l, state, input, length + at));
}

static linnet_status *run_causal_conv(const op_call *c) {
    causal_conv_layer l;
    TRY(describe_causal_conv(c, &l));
    TRY(check_sequences(&l.sequences));
    capture_inputs(&l);
    size_t channels = (size_t)l.channels;
    for (size_t plane = 0; plane < (size_t)l.sequences.count * channels && !stop_due(); plane++)
        convolve_channel(&l, plane / channels, plane % channels);
    return NULL;
}

#define CAUSAL_CONV TYPES_FLOAT, infer_causal_conv, run_causal_conv
#define OPTION(field, value) INT_OR(causal_conv_params, field, value)
#define CONV_ATTRIBUTES                                                                            \
    OPTION(dilation, 1), CHOICE(causal_conv_params, activation, "none|silu|swish")

const op *const causal_conv_ops[] = {
    OP(CausalConvWithState, 27, "TT?TT>TT", CAUSAL_CONV,
       PARAMS(causal_conv_params, CONV_ATTRIBUTES)),
    OP(CausalConvWithState, 1, "TT?TT>TT", CAUSAL_CONV, MICROSOFT, .check = check_contrib_conv,
       PARAMS(causal_conv_params, CONV_ATTRIBUTES, OPTION(channels_last, 0), OPTION(ndim, 1),
              OPTION(state_window, 0), OPTION(state_update_capacity, 0),
              OPTION(state_channels_last, -1), OPTION(state_length, 0),
              OPTION(input_channel_offset, 0), OPTION(input_channels, 0))),
    /* The ignored two are for the inputs that only CUDA takes. */
    OP(VarlenCausalConvWithState, 1, "TTI?TTI>TT?T", CAUSAL_CONV, MICROSOFT,
       .check = check_varlen_conv,
       PARAMS(causal_conv_params, CONV_ATTRIBUTES, OPTION(state_update_capacity, 0),
              IGNORED(delta_offset), IGNORED(group_size))),
    NULL,
};
