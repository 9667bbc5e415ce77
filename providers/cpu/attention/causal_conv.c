/* float32 causal convolutions. The lanes of a vector follow the input's last axis, and a few tokens
 * go through the state where it lies. */
#include "ops/attention/causal_conv.h"

#include "cpu/microkernels/attention/stateful.h"
#include "cpu/registry.h"

#include <string.h>

enum { BLOCK_CHANNELS = 256, MOST_STEPS = 4 };

typedef struct {
    causal_conv_layer layer;
    size_t blocks, tasks; /* the blocks are of each item */
} conv_plan;

/* Some channels of one item. */
typedef struct {
    const causal_conv_layer *l;
    instruction_set isa;
    const causal_conv_config *kernels;
    size_t channels, length, taps, history;
    const float *x, *weights, *bias, *past;
    float *y, *present, *scratch;
} conv_block;

static linnet_status *plan_causal_conv(const op_call *c, step_needs *needs) {
    conv_plan *p = c->plan;
    const causal_conv_layer *l = &p->layer;
    TRY(describe_causal_conv(c, &p->layer));
    size_t taps = (size_t)l->taps, history = (size_t)l->history,
           work = size_product(tensor_count(l->y) + tensor_count(l->present), 2 * taps);
    needs->flops = 2.0 * (double)tensor_count(l->y) * (double)taps;
    p->blocks = divide_up((size_t)l->channels, BLOCK_CHANNELS);
    p->tasks = task_count(c->team, p->blocks * (size_t)l->sequences.count, work, PRODUCTS_PER_TASK);
    size_t floats = l->channels_last ? size_product(taps + history,
                                                    min_size((size_t)l->channels, BLOCK_CHANNELS))
                                     : history + (size_t)l->x->dims[2];
    needs->own_scratch = size_product(taps, sizeof(float *)) + size_product(floats, sizeof(float));
    return NULL;
}

static void activate(const conv_block *b, float *y, size_t rows, size_t columns, size_t stride) {
    static const activation swish = {ACTIVATION_SWISH, 1};
    if (b->l->activates)
        maths_config_for(b->isa)->swish(&swish, y, y, rows, columns, stride);
}

static void copy_or_clear(float *to, const float *from, size_t first, size_t count) {
    if (from)
        memcpy(to, from + first, count * sizeof(float));
    else
        memset(to, 0, count * sizeof(float));
}

static void convolve_in_steps(const conv_block *b) {
    bool channels_last = b->l->channels_last;
    size_t token_stride = channels_last ? (size_t)b->l->channels : 1;
    if (!b->past)
        memset(b->present, 0, b->channels * b->history * sizeof(float));
    for (size_t token = 0; token < b->length; token++)
        b->kernels->step(&(conv_step){b->channels, b->taps, b->weights, b->bias,
                                      b->x + token * token_stride, b->y + token * token_stride,
                                      channels_last ? 1 : b->length,
                                      token || !b->past ? b->present : b->past, b->present});
    if (channels_last)
        activate(b, b->y, b->length, b->channels, token_stride);
    else
        activate(b, b->y, 1, b->channels * b->length, 0);
}

static void convolve_along(const conv_block *b) {
    float *samples = b->scratch;
    for (size_t i = 0; i < b->channels && !stop_due_at(i, b->length * b->taps); i++) {
        float *y = b->y + i * b->length;
        copy_or_clear(samples, b->past, i * b->history, b->history);
        copy_or_clear(samples + b->history, b->x, i * b->length, b->length);
        b->kernels->along(y, samples, b->weights + i * b->taps, b->taps, (size_t)b->l->dilation,
                          b->bias ? b->bias[i] : 0, b->length);
        memcpy(b->present + i * b->history, samples + b->length, b->history * sizeof(float));
    }
    activate(b, b->y, 1, b->channels * b->length, 0);
}

/* A row of the past, which has been copied to `state`, or of the input after it. */
static const float *row_at(const conv_block *b, const float *state, size_t at) {
    return at < b->history ? state + at * b->channels
                           : b->x + (at - b->history) * (size_t)b->l->channels;
}

static void load_state(const conv_block *b, float *state) {
    if (b->past && !b->l->state_channels_last) {
        transpose_floats(b->isa, state, b->channels, b->past, b->history, b->channels, b->history);
        return;
    }
    for (size_t at = 0; at < b->history; at++)
        copy_or_clear(state + at * b->channels, b->past, at * (size_t)b->l->channels, b->channels);
}

static void store_state(const conv_block *b, float *state) {
    bool is_direct = b->l->state_channels_last;
    for (size_t at = 0; at < b->history; at++)
        memmove(is_direct ? b->present + at * (size_t)b->l->channels : state + at * b->channels,
                row_at(b, state, b->length + at), b->channels * sizeof(float));
    if (!is_direct)
        transpose_floats(b->isa, b->present, b->history, state, b->channels, b->history,
                         b->channels);
}

static void convolve_across(const conv_block *b) {
    const float **rows = (const float **)b->scratch;
    float *weights = (float *)(rows + b->taps), *state = weights + b->taps * b->channels;
    transpose_floats(b->isa, weights, b->channels, b->weights, b->taps, b->channels, b->taps);
    load_state(b, state);
    for (size_t token = 0; token < b->length && !stop_due_at(token, b->channels * b->taps);
         token++) {
        float *y = b->y + token * (size_t)b->l->channels;
        for (size_t tap = 0; tap < b->taps; tap++)
            rows[tap] = row_at(b, state, token + tap * (size_t)b->l->dilation);
        b->kernels->across(y, rows, weights, b->taps, b->bias, b->channels);
        activate(b, y, 1, b->channels, 0);
    }
    store_state(b, state);
}

static conv_block block_at(const op_call *c, size_t item, size_t channel, size_t thread) {
    const causal_conv_layer *l = &((const conv_plan *)c->plan)->layer;
    range tokens = sequence_at(&l->sequences, item);
    size_t all = (size_t)l->channels, length = tokens.end - tokens.begin, taps = (size_t)l->taps,
           history = (size_t)l->history,
           input = tokens.begin * all + channel * (l->channels_last ? 1 : length),
           state = item * history * all +
                   (l->state_channels_last && history ? channel : channel * history);
    return (conv_block){l,
                        isa_of(c),
                        causal_conv_config_for(isa_of(c)),
                        min_size(BLOCK_CHANNELS, all - channel),
                        length,
                        taps,
                        history,
                        floats_of(l->x) + input,
                        floats_of(l->weights) + channel * taps,
                        l->bias ? floats_of(l->bias) + channel : NULL,
                        l->past ? floats_of(l->past) + state : NULL,
                        (float *)l->y->data + input,
                        (float *)l->present->data + state,
                        scratch_of(c, thread)};
}

static void conv_part(const op_call *c, range blocks, size_t thread) {
    const conv_plan *p = c->plan;
    const causal_conv_layer *l = &p->layer;
    bool can_step = !l->state_channels_last && l->dilation == 1 && l->taps >= FEWEST_STEP_TAPS &&
                    l->taps <= MOST_STEP_TAPS;
    for (size_t i = blocks.begin; i < blocks.end && !stop_due(); i++) {
        conv_block b = block_at(c, i / p->blocks, i % p->blocks * BLOCK_CHANNELS, thread);
        if (can_step && b.length && b.length <= MOST_STEPS)
            convolve_in_steps(&b);
        else if (l->channels_last)
            convolve_across(&b);
        else
            convolve_along(&b);
    }
}

static linnet_status *run_causal_conv(const op_call *c) {
    const conv_plan *p = c->plan;
    TRY(check_sequences(&p->layer.sequences));
    capture_inputs(&p->layer);
    run_in_parts(c, p->blocks * (size_t)p->layer.sequences.count, p->tasks, conv_part);
    return NULL;
}

const kernel_candidate causal_conv_candidate = {
    "causal_conv", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", sizeof(conv_plan), plan_causal_conv, run_causal_conv}};
