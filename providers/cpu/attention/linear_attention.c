/* float32 linear attention. A task takes whole heads, and each head its tokens a run at a time. */
#include "ops/attention/linear_attention.h"

#include "cpu/microkernels/attention/attention.h"
#include "cpu/microkernels/attention/stateful.h"
#include "cpu/registry.h"

#include <math.h>
#include <string.h>

enum {
    LONGEST_RUN = 32,
    /* For more tokens than this, it pays to turn a transposed state round, and back at the end. */
    MOST_TRANSPOSED_TOKENS = 4
};

typedef struct {
    linear_attention_layer layer;
    size_t heads, tasks; /* of all items */
    float scale;
    /* In a thread's scratch, after the strip. */
    size_t factors_at, updates_at, state_at;
} recall_plan;

/* One head of one item, on one thread. */
typedef struct {
    const recall_plan *p;
    instruction_set isa;
    const linear_attention_config *kernels;
    size_t item, head, depth, width;
    float *scratch;
} recall_head;

static bool is_float32_or_absent(const tensor *t) {
    return !t || t->type == LINNET_FLOAT32;
}

static linnet_status *plan_linear_attention(const op_call *c, step_needs *needs) {
    recall_plan *p = c->plan;
    const linear_attention_layer *l = &p->layer;
    TRY(describe_linear_attention(c, &p->layer));
    size_t depth = (size_t)l->depth, width = (size_t)l->width;
    needs->declined =
        !is_float32_or_absent(l->past) || !is_float32_or_absent(l->decay) || depth > LONGEST_SUM;
    needs->flops = (double)l->sequences.tokens * (double)l->values.heads * (double)width *
                   (double)depth * (double)(5 + 2 * readers_of(l));
    p->heads = (size_t)(l->sequences.count * l->values.heads);
    p->tasks = task_count(c->team, p->heads, (size_t)fmin(needs->flops, (double)SIZE_CEILING),
                          PRODUCTS_PER_TASK);
    p->scale = (float)result_scale(l);
    p->factors_at =
        round_up(depth * linear_attention_config_for(isa_of(c))->strip_columns, LINE_FLOATS);
    p->updates_at = p->factors_at + depth * FACTOR_ROWS * LONGEST_RUN;
    p->state_at = p->updates_at + round_up(size_product(width, (size_t)l->capacity), LINE_FLOATS);
    needs->own_scratch = size_product(p->state_at + size_product(depth, width), sizeof(float));
    return NULL;
}

static void take_direction(const recall_head *h, float *y, const float *x, float factor) {
    if (h->p->layer.unit_epsilon != 0)
        h->kernels->to_length(y, x, h->depth, factor, h->p->layer.unit_epsilon);
    else
        apply_binary(h->isa, BINARY_MULTIPLY, y, x, 1, &factor, 0, h->depth);
}

/* As log_decay_at does, for a whole row. */
static void bound_decays(const recall_head *h, const float *given, float *logs) {
    static const activation logistic = {ACTIVATION_SIGMOID};
    const linear_attention_layer *l = &h->p->layer;
    size_t step = tensor_count(l->gate_biases) != (size_t)l->values.heads;
    float speed = expf(floats_of(l->gate_logs)[h->head]);
    apply_binary(h->isa, BINARY_ADD, logs, given, 1,
                 floats_of(l->gate_biases) + h->head * (step ? h->depth : 1), step, h->depth);
    apply_binary(h->isa, BINARY_MULTIPLY, logs, logs, 1, &speed, 0, h->depth);
    maths_config_for(h->isa)->sigmoid(&logistic, logs, logs, 1, h->depth, 0);
    apply_binary(h->isa, BINARY_MULTIPLY, logs, logs, 1, &l->lowest_decay, 0, h->depth);
}

static void take_decays(const recall_head *h, size_t token, float *decays) {
    static const activation exponential = {ACTIVATION_EXP};
    const linear_attention_layer *l = &h->p->layer;
    if (!l->decays_by_row) {
        h->kernels->fill(decays, expf((float)log_decay_at(l, token, h->head, 0)), h->depth);
        return;
    }
    const float *given =
        floats_of(l->decay) + (token * (size_t)l->values.heads + h->head) * h->depth;
    if (l->gate == DECAY_SIGMOID)
        bound_decays(h, given, decays);
    for (size_t i = 0; l->gate == DECAY_SOFTPLUS && i < h->depth; i++)
        decays[i] = (float)log_decay_at(l, token, h->head, i);
    maths_config_for(h->isa)->exp(&exponential, decays, l->gate == DECAY_AS_GIVEN ? given : decays,
                                  1, h->depth, 0);
}

static void take_factors(const recall_head *h, range tokens, token_places at, float *rates) {
    const linear_attention_layer *l = &h->p->layer;
    float *factors = h->scratch + h->p->factors_at;
    for (size_t token = tokens.begin; token < tokens.end; token++) {
        take_decays(h, token, factors + FACTOR_DECAY * h->depth);
        take_direction(h, factors + FACTOR_KEY * h->depth, floats_of(l->keys.t) + at.key, 1);
        take_direction(h, factors + FACTOR_QUERY * h->depth, floats_of(l->queries.t) + at.query,
                       h->p->scale);
        if (l->rate)
            *rates++ = (float)rate_at(l, token, h->head);
        factors += FACTOR_ROWS * h->depth;
        at.key += l->keys.stride;
        at.query += l->queries.stride;
    }
}

/* The kernels give the first result of each state. This gives the others, for one token. */
static void read_for_others(const recall_head *h, token_places at, const float *state) {
    const linear_attention_layer *l = &h->p->layer;
    size_t others = readers_of(l) - 1;
    float *y = (float *)l->y->data + at.result + h->width;
    attention_config_for(h->isa)->multiply(
        &(thin_product){others, h->width, h->depth, floats_of(l->queries.t) + at.query + h->depth,
                        h->depth, state, h->width, 1, y, h->width});
    apply_binary(h->isa, BINARY_MULTIPLY, y, y, 1, &h->p->scale, 0, others * h->width);
}

static void capture_run(const recall_head *h, const delta_run *r, size_t first_step) {
    const linear_attention_layer *l = &h->p->layer;
    for (size_t i = 0; i < r->tokens; i++) {
        const float *factors = r->factors + i * FACTOR_ROWS * h->depth;
        capture_places to = capture_places_of(l, h->item, first_step + i, h->head);
        memcpy(to.decay, factors + FACTOR_DECAY * h->depth,
               (l->decays_by_row ? h->depth : 1) * sizeof(float));
        memcpy(to.update, r->updates + i * h->width, h->width * sizeof(float));
        if (to.key)
            memcpy(to.key, factors + FACTOR_KEY * h->depth, h->depth * sizeof(float));
    }
}

/* Takes the state in `past` through the tokens, of which there are some, into `state`. */
static void run_tokens(const recall_head *h, range tokens, const float *past, float *state,
                       bool is_transposed) {
    const linear_attention_layer *l = &h->p->layer;
    size_t readers = readers_of(l), heads = (size_t)l->values.heads, size = h->depth * h->width,
           captured_end = tokens.begin + tokens_to_capture(l, h->item),
           longest = is_transposed || readers > 1 || l->states ? 1 : LONGEST_RUN;
    float rates[LONGEST_RUN];
    delta_run r = {.depth = h->depth,
                   .width = h->width,
                   .factors = h->scratch + h->p->factors_at,
                   .rates = l->rate ? rates : NULL,
                   .value_stride = l->values.stride,
                   .result_stride = heads * readers * h->width,
                   .past = past,
                   .present = state,
                   .strip = h->scratch};
    for (size_t token = tokens.begin; token < tokens.end && !stop_due(); token += r.tokens) {
        token_places at = token_places_of(l, token, h->head);
        r.tokens = min_size(longest, (token < captured_end ? captured_end : tokens.end) - token);
        r.values = floats_of(l->values.t) + at.value;
        r.results = (float *)l->y->data + at.result;
        r.updates = token < captured_end ? h->scratch + h->p->updates_at : NULL;
        take_factors(h, (range){token, token + r.tokens}, at, rates);
        (is_transposed ? h->kernels->recall_transposed : h->kernels->recall)(&r);
        r.past = state;
        if (r.updates)
            capture_run(h, &r, token - tokens.begin);
        if (readers > 1)
            read_for_others(h, at, state);
        if (l->states)
            memcpy((float *)l->states->data + (token * heads + h->head) * size, state,
                   size * sizeof(float));
    }
}

static void run_head(const recall_head *h, size_t index) {
    const linear_attention_layer *l = &h->p->layer;
    range tokens = sequence_at(&l->sequences, h->item);
    size_t size = h->depth * h->width, length = tokens.end - tokens.begin;
    bool turns = l->is_transposed && length > MOST_TRANSPOSED_TOKENS;
    const float *past = l->past ? floats_of(l->past) + index * size : NULL;
    float *present = l->present ? (float *)l->present->data + index * size : NULL,
          *state = present && !turns ? present : h->scratch + h->p->state_at;
    if (!past)
        memset(state, 0, size * sizeof(float));
    else if (turns)
        transpose_floats(h->isa, state, h->width, past, h->depth, h->width, h->depth);
    else if (!length)
        memmove(state, past, size * sizeof(float));
    run_tokens(h, tokens, past && !turns ? past : state, state, l->is_transposed && !turns);
    if (present && turns)
        transpose_floats(h->isa, present, h->depth, state, h->width, h->depth, h->width);
}

static void linear_attention_part(const op_call *c, range part, size_t thread) {
    const recall_plan *p = c->plan;
    size_t heads = (size_t)p->layer.values.heads;
    for (size_t i = part.begin; i < part.end && !stop_due(); i++)
        run_head(&(recall_head){p, isa_of(c), linear_attention_config_for(isa_of(c)), i / heads,
                                i % heads, (size_t)p->layer.depth, (size_t)p->layer.width,
                                scratch_of(c, thread)},
                 i);
}

static linnet_status *run_linear_attention(const op_call *c) {
    const recall_plan *p = c->plan;
    TRY(check_sequences(&p->layer.sequences));
    if (p->layer.captured)
        clear_until_stop(p->layer.captured->data, tensor_bytes(p->layer.captured));
    run_in_parts(c, p->heads, p->tasks, linear_attention_part);
    return NULL;
}

const kernel_candidate linear_attention_candidate = {
    "linear_attention", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", sizeof(recall_plan), plan_linear_attention,
                              run_linear_attention}};
