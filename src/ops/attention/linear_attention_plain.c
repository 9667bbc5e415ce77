/* What a linear attention layer's description means, and its plain kernel. */
#include "ops/attention/linear_attention.h"
#include "ops/common.h"
#include "ops/elementwise/logistic.h"

double result_scale(const linear_attention_layer *l) {
    return l->scale != 0 ? l->scale : 1 / sqrt((double)l->depth);
}

static size_t place_of(const token_heads *h, size_t token, size_t head, dim size) {
    return h->first + token * h->stride + head * (size_t)size;
}

token_places token_places_of(const linear_attention_layer *l, size_t token, size_t head) {
    size_t heads = (size_t)l->values.heads;
    return (token_places){
        place_of(&l->queries, token, head * (size_t)l->queries.heads / heads, l->depth),
        place_of(&l->keys, token, head * (size_t)l->keys.heads / heads, l->depth),
        place_of(&l->values, token, head, l->width),
        (token * heads + head) * readers_of(l) * (size_t)l->width};
}

double log_decay_at(const linear_attention_layer *l, size_t token, size_t head, size_t row) {
    size_t heads = (size_t)l->values.heads, rows = l->decays_by_row ? (size_t)l->depth : 1;
    if (!l->decay)
        return 0;
    size_t own = head * rows + (l->decays_by_row ? row : 0);
    double x = number_at(l->decay, token * heads * rows + own);
    if (l->gate == DECAY_AS_GIVEN)
        return x;
    double speed = exp((double)float_at(l->gate_logs, head));
    x += float_at(l->gate_biases, tensor_count(l->gate_biases) == heads ? head : own);
    return l->gate == DECAY_SOFTPLUS ? -speed * softplus(x) : l->lowest_decay * sigmoid(speed * x);
}

double rate_at(const linear_attention_layer *l, size_t token, size_t head) {
    double x = number_at(l->rate, l->shares_rate ? token : token * (size_t)l->values.heads + head);
    return l->squashes_rate ? sigmoid(x) : x;
}

size_t tokens_to_capture(const linear_attention_layer *l, size_t item) {
    if (!l->captured || (l->capture_switch && !index_at(l->capture_switch, 0)))
        return 0;
    return captured_tokens(&l->sequences, l->capture_counts, l->capacity, item);
}

capture_places capture_places_of(const linear_attention_layer *l, size_t item, size_t step,
                                 size_t head) {
    size_t heads = (size_t)l->values.heads, key_heads = (size_t)l->keys.heads,
           sharing = heads / key_heads, depth = (size_t)l->depth,
           rows = l->decays_by_row ? depth : 1, capacity = (size_t)l->capacity;
    float *decays = (float *)l->captured->data + item * (size_t)l->captured->dims[1],
          *keys = decays + capacity * heads * rows, *updates = keys + capacity * key_heads * depth;
    return (capture_places){
        decays + (step * heads + head) * rows, updates + (step * heads + head) * (size_t)l->width,
        head % sharing ? NULL : keys + (step * key_heads + head / sharing) * depth};
}

/* One head of one item. Its state is [depth, width]. */
typedef struct {
    const linear_attention_layer *l;
    size_t item, head, depth, width;
    double *state, *decay, *key, *query, *update;
} head_state;

size_t linear_attention_scratch(const op_call *c) {
    linear_attention_layer l;
    /* The shape rule has passed. */
    linnet_status_free(describe_linear_attention(c, &l));
    return size_product(size_product((size_t)l.depth + 1, (size_t)l.width + 3), sizeof(double));
}

static void load_direction(const head_state *h, const tensor *t, size_t first, double *out) {
    double squares = h->l->unit_epsilon;
    load_reals(out, t->type, t->data, first, 1, h->depth);
    for (size_t i = 0; i < h->depth; i++)
        squares += out[i] * out[i];
    for (size_t i = 0; h->l->unit_epsilon != 0 && i < h->depth; i++)
        out[i] /= sqrt(squares);
}

static double read_state(const head_state *h, const double *direction, size_t column) {
    double sum = 0;
    for (size_t i = 0; i < h->depth; i++)
        sum += h->state[i * h->width + column] * direction[i];
    return sum;
}

static void take_token(const head_state *h, size_t token) {
    const linear_attention_layer *l = h->l;
    token_places at = token_places_of(l, token, h->head);
    load_direction(h, l->keys.t, at.key, h->key);
    for (size_t i = 0; i < h->depth; i++) {
        h->decay[i] = exp(log_decay_at(l, token, h->head, i));
        for (size_t j = 0; j < h->width; j++)
            h->state[i * h->width + j] *= h->decay[i];
    }
    for (size_t j = 0; j < h->width; j++) {
        h->update[j] = real_at(l->values.t, at.value + j);
        if (l->rate)
            h->update[j] = rate_at(l, token, h->head) * (h->update[j] - read_state(h, h->key, j));
        for (size_t i = 0; i < h->depth; i++)
            h->state[i * h->width + j] += h->key[i] * h->update[j];
    }
    for (size_t reader = 0; reader < readers_of(l) && !stop_due(); reader++) {
        load_direction(h, l->queries.t, at.query + reader * h->depth, h->query);
        for (size_t j = 0; j < h->width; j++)
            set_real(l->y, at.result + reader * h->width + j,
                     result_scale(l) * read_state(h, h->query, j));
    }
}

static void capture_token(const head_state *h, size_t step) {
    capture_places to = capture_places_of(h->l, h->item, step, h->head);
    store_reals(LINNET_FLOAT32, to.decay, 0, h->decay, h->l->decays_by_row ? h->depth : 1);
    store_reals(LINNET_FLOAT32, to.update, 0, h->update, h->width);
    if (to.key)
        store_reals(LINNET_FLOAT32, to.key, 0, h->key, h->depth);
}

/* Where the past and the present keep an element of the state. */
static size_t stored_place(const head_state *h, size_t i) {
    return (h->item * (size_t)h->l->values.heads + h->head) * h->depth * h->width +
           (h->l->is_transposed ? i % h->width * h->depth + i / h->width : i);
}

static void run_head(const head_state *h) {
    const linear_attention_layer *l = h->l;
    size_t size = h->depth * h->width, captured = tokens_to_capture(l, h->item);
    range tokens = sequence_at(&l->sequences, h->item);
    for (size_t i = 0; i < size; i++)
        h->state[i] = l->past ? real_at(l->past, stored_place(h, i)) : 0;
    for (size_t token = tokens.begin; token < tokens.end && !stop_due(); token++) {
        take_token(h, token);
        if (token - tokens.begin < captured)
            capture_token(h, token - tokens.begin);
        if (l->states)
            store_reals(l->states->type, l->states->data,
                        (token * (size_t)l->values.heads + h->head) * size, h->state, size);
    }
    for (size_t i = 0; l->present && i < size; i++)
        set_real(l->present, stored_place(h, i), h->state[i]);
}

linnet_status *run_plain_linear_attention(const op_call *c) {
    linear_attention_layer l;
    TRY(describe_linear_attention(c, &l));
    TRY(check_sequences(&l.sequences));
    if (l.captured)
        clear_until_stop(l.captured->data, tensor_bytes(l.captured));
    head_state h = {&l, .depth = (size_t)l.depth, (size_t)l.width, c->scratch};
    h.decay = h.state + h.depth * h.width;
    h.key = h.decay + h.depth;
    h.query = h.key + h.depth;
    h.update = h.query + h.depth;
    for (h.item = 0; h.item < (size_t)l.sequences.count && !stop_due(); h.item++)
        for (h.head = 0; h.head < (size_t)l.values.heads && !stop_due(); h.head++)
            run_head(&h);
    return NULL;
}
