/* float32 LinearAttention and CausalConvWithState. */
#include "ops/attention/stateful.h"

#include "cpu/microkernels/attention/attention.h"
#include "cpu/registry.h"

#include <math.h>
#include <string.h>

typedef struct {
    linear_attention_sizes sizes;
    size_t planes, tasks, thread_floats;
} sequence_plan;

static void share_planes(const op_call *c, size_t planes, size_t thread_floats, step_needs *needs) {
    sequence_plan *p = c->plan;
    p->planes = planes;
    p->tasks = task_count(c->team, planes, (size_t)fmin(needs->flops, (double)SIZE_CEILING),
                          PRODUCTS_PER_TASK);
    p->thread_floats = round_up(thread_floats, LINE_FLOATS);
    needs->scratch = size_product(c->team->size * sizeof(float), p->thread_floats);
}

static linnet_status *run_planes(const op_call *c, range_function *function) {
    const sequence_plan *p = c->plan;
    run_in_parts(c, p->planes, p->tasks, function);
    return NULL;
}

static float *own_scratch(const op_call *c, size_t thread) {
    return (float *)c->scratch + thread * ((const sequence_plan *)c->plan)->thread_floats;
}

static linnet_status *plan_linear_attention(const op_call *c, step_needs *needs) {
    linear_attention_sizes s = ((sequence_plan *)c->plan)->sizes = linear_attention_sizes_of(c);
    needs->declined = c->in[RECALL_PAST] && c->in[RECALL_PAST]->type != LINNET_FLOAT32;
    needs->flops =
        (double)tensor_count(c->in[RECALL_VALUE]) * (double)s.depth * (double)(5 + 2 * s.readers);
    share_planes(c, s.batch * s.state_heads, size_product(s.depth + 1, s.width + 2), needs);
    return NULL;
}

/* y = x * state, for rows of x that lie side by side. */
static void read_state(instruction_set isa, const linear_attention_sizes *s, const float *state,
                       const float *x, size_t rows, float *y) {
    attention_config_for(isa)->multiply(
        &(thin_product){rows, s->width, s->depth, x, s->depth, state, s->width, 1, y, s->width});
}

static void take_token(const op_call *c, linear_attention_places at, float *state) {
    static const activation exponential = {ACTIVATION_EXP};
    instruction_set isa = isa_of(c);
    const linear_attention_sizes *s = &((const sequence_plan *)c->plan)->sizes;
    const float *key = floats_of(c->in[RECALL_KEY]) + at.key,
                *logs = floats_of(c->in[RECALL_DECAY]),
                *update = floats_of(c->in[RECALL_VALUE]) + at.value;
    float *decay = state + s->depth * s->width, *decayed_key = decay + s->depth,
          *correction = decayed_key + s->depth, *y = (float *)c->out[0]->data + at.result;
    for (size_t i = 0; i < s->depth; i++)
        decay[i] = logs ? logs[at.decay + i * at.decay_step] : 0;
    maths_config_for(isa)->exp(&exponential, decay, decay, 1, s->depth, 0);
    if (c->in[RECALL_RATE]) {
        apply_binary(isa, BINARY_MULTIPLY, decayed_key, key, 1, decay, 1, s->depth);
        read_state(isa, s, state, decayed_key, 1, correction);
        apply_binary(isa, BINARY_SUBTRACT, correction, update, 1, correction, 1, s->width);
        apply_binary(isa, BINARY_MULTIPLY, correction, correction, 1,
                     floats_of(c->in[RECALL_RATE]) + at.rate, 0, s->width);
        update = correction;
    }
    stateful_config_for(isa)->remember(state, decay, key, update, s->depth, s->width);
    read_state(isa, s, state, floats_of(c->in[RECALL_QUERY]) + at.query, s->readers, y);
    apply_binary(isa, BINARY_MULTIPLY, y, y, 1, &s->scale, 0, s->readers * s->width);
}

static void copy_or_clear(float *to, const tensor *from, size_t index, size_t count) {
    if (from)
        memcpy(to, floats_of(from) + index * count, count * sizeof(float));
    else
        memset(to, 0, count * sizeof(float));
}

static void linear_attention_part(const op_call *c, range planes, size_t thread) {
    const linear_attention_sizes *s = &((const sequence_plan *)c->plan)->sizes;
    const tensor *present = c->out[RECALL_PRESENT], *states = c->out[RECALL_STATES];
    size_t size = s->depth * s->width;
    float *state = own_scratch(c, thread);
    for (size_t plane = planes.begin; plane < planes.end && !stop_due(); plane++) {
        copy_or_clear(state, c->in[RECALL_PAST], plane, size);
        for (size_t token = 0; token < s->length && !stop_due_at(token, size); token++) {
            linear_attention_places at = linear_attention_places_of(c, s, plane, token);
            take_token(c, at, state);
            if (states)
                memcpy((float *)states->data + at.state, state, size * sizeof(float));
        }
        if (present)
            memcpy((float *)present->data + plane * size, state, size * sizeof(float));
    }
}

static linnet_status *run_linear_attention(const op_call *c) {
    return run_planes(c, linear_attention_part);
}

static linnet_status *plan_causal_conv(const op_call *c, step_needs *needs) {
    needs->flops = 2.0 * (double)tensor_count(c->out[0]) * (double)c->in[CAUSAL_WEIGHTS]->dims[2];
    share_planes(c, tensor_span(c->out[0], 0, 2),
                 (size_t)c->out[0]->dims[2] + (size_t)c->out[1]->dims[2], needs);
    return NULL;
}

static void causal_conv_part(const op_call *c, range planes, size_t thread) {
    static const activation swish = {ACTIVATION_SWISH, 1};
    const causal_conv_params *p = c->params;
    instruction_set isa = isa_of(c);
    const float *bias = floats_of(c->in[CAUSAL_BIAS]);
    size_t channels = (size_t)c->out[0]->dims[1], length = (size_t)c->out[0]->dims[2],
           history = (size_t)c->out[1]->dims[2], taps = (size_t)c->in[CAUSAL_WEIGHTS]->dims[2];
    float *samples = own_scratch(c, thread), *y = c->out[0]->data;
    for (size_t plane = planes.begin; plane < planes.end; plane++) {
        size_t channel = plane % channels;
        copy_or_clear(samples, c->in[CAUSAL_PAST], plane, history);
        copy_or_clear(samples + history, c->in[CAUSAL_INPUT], plane, length);
        stateful_config_for(isa)->filter(y + plane * length, samples,
                                         floats_of(c->in[CAUSAL_WEIGHTS]) + channel * taps, taps,
                                         (size_t)p->dilation, bias ? bias[channel] : 0, length);
        memcpy((float *)c->out[1]->data + plane * history, samples + length,
               history * sizeof(float));
    }
    y += planes.begin * length;
    if (p->activation)
        maths_config_for(isa)->swish(&swish, y, y, 1, (planes.end - planes.begin) * length, 0);
}

static linnet_status *run_causal_conv(const op_call *c) {
    return run_planes(c, causal_conv_part);
}

const kernel_candidate linear_attention_candidate = {
    "linear_attention", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", sizeof(sequence_plan), plan_linear_attention,
                              run_linear_attention}};

const kernel_candidate causal_conv_candidate = {
    "causal_conv", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", sizeof(sequence_plan), plan_causal_conv, run_causal_conv}};
