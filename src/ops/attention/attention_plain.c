/* The plain kernel of every attention layer. */
#include "ops/attention/attention.h"

#include <math.h>
#include <string.h>

/* One query head of one item, with its keys and values gathered. */
typedef struct {
    const attention_layer *l;
    size_t item, head;
    attention_span span;
    double *memory[2], *query, *result, *weights;
} head_state;

size_t attention_scratch(const op_call *c) {
    attention_layer l;
    /* The shape rule has passed. */
    linnet_status_free(describe_attention(c, &l));
    size_t row = (size_t)l.memory[KEYS].width + (size_t)l.memory[VALUES].width + 1;
    return size_product(size_product((size_t)l.capacity + 1, row), sizeof(double));
}

static void add_row(const head_view *v, size_t item, size_t head, size_t position, dim width,
                    double *row) {
    for (size_t i = 0; v->t && i < (size_t)width; i++)
        row[i] += real_at(v->t, view_row(v, item, head, position) + i * v->strides[AXIS_WIDTH]);
}

static void store_row(const head_view *v, const head_state *h, size_t head, size_t position,
                      const double *row, dim width) {
    if (v->t)
        store_reals(v->t->type, v->t->data, view_row(v, h->item, head, position), row,
                    (size_t)width);
}

static void rotate(const head_state *h, size_t token, double *row) {
    const rotation *r = &h->l->rotation;
    if (r->cos && token < h->span.queries)
        rotate_head(r, rotation_row(r, h->item, token, (size_t)h->span.start), row);
}

static void gather_memory(const head_state *h, size_t which, size_t key_head) {
    const attention_memory *m = &h->l->memory[which];
    for (size_t key = 0;
         m->width && key < (size_t)h->l->capacity && !stop_due_at(key, 8 * (size_t)m->width);
         key++) {
        double *row = h->memory[which] + key * (size_t)m->width;
        size_t token = key - h->span.past;
        memset(row, 0, (size_t)m->width * sizeof(double));
        if (key < h->span.past || (h->l->shares_buffer && token >= h->span.fresh)) {
            add_row(&m->past, h->item, key_head, key, m->width, row);
        } else if (token < h->span.fresh) {
            add_row(&m->fresh, h->item, key_head, token, m->width, row);
            add_row(&m->bias, h->item, key_head, token, m->width, row);
            if (which == KEYS)
                rotate(h, token, row);
        }
        store_row(&m->present, h, key_head, key, row, m->width);
        if (h->l->beam_sources && key < h->span.past) {
            memset(row, 0, (size_t)m->width * sizeof(double));
            add_row(&m->past, item_with_key(h->l, h->item, key), key_head, key, m->width, row);
        }
    }
}

static bool is_padding(const attention_layer *l, size_t item, size_t query, size_t key) {
    if (l->padding->rank > 1)
        return int_at(l->padding, padding_row(l, item, query) + key) <= 0;
    range real = keys_between_padding(l, item);
    return key < real.begin || key >= real.end;
}

static double mask_at(const head_state *h, size_t query, size_t key) {
    const attention_layer *l = h->l;
    if (l->block_rows)
        return sees_block(l, h->head, (size_t)h->span.start + query, key / l->block_size)
                   ? 0
                   : -INFINITY;
    double padding = l->padding && is_padding(l, h->item, query, key) ? l->padding_score : 0;
    if (!l->mask.t)
        return padding;
    double x = real_at(l->mask.t, view_row(&l->mask, h->item, h->head, query) +
                                      key * l->mask.strides[AXIS_WIDTH]);
    if (l->mask.t->type != LINNET_BOOL)
        return x + padding;
    return x != 0 ? padding : -INFINITY;
}

static void report(const head_state *h, score_stage stage, size_t query) {
    if (stage == h->l->score_stage)
        store_row(&h->l->scores, h, h->head, query, h->weights, h->l->keys);
}

static void score_keys(const head_state *h, size_t query, range seen) {
    const attention_layer *l = h->l;
    size_t keys = (size_t)l->keys, depth = (size_t)l->memory[KEYS].width;
    for (size_t key = 0; key < keys; key++) {
        double x = 0;
        for (size_t i = 0; i < depth; i++)
            x += h->query[i] * h->memory[KEYS][key * depth + i];
        h->weights[key] = x * attention_scale(l);
    }
    report(h, AFTER_PRODUCT, query);
    for (size_t key = 0; l->softcap > 0 && key < keys; key++)
        h->weights[key] = l->softcap * tanh(h->weights[key] / l->softcap);
    report(h, AFTER_SOFTCAP, query);
    for (size_t key = 0; key < keys; key++)
        h->weights[key] = key >= seen.begin && key < seen.end
                              ? h->weights[key] + mask_at(h, query, key)
                              : l->hidden_score;
    report(h, AFTER_MASK, query);
}

static void weigh_keys(const head_state *h, size_t query, range seen) {
    const attention_layer *l = h->l;
    double sink = !l->has_sink ? -INFINITY : l->sinks ? real_at(l->sinks, h->head) : 0, top = sink;
    for (size_t key = seen.begin; key < seen.end; key++)
        top = fmax(top, h->weights[key]);
    if (top == -INFINITY)
        top = 0;
    double total = exp(sink - top);
    for (size_t key = seen.begin; key < seen.end; key++)
        total += h->weights[key] = exp(h->weights[key] - top);
    if (total == 0 && l->nan_rule != KEEP_NAN)
        total = 1;
    for (size_t key = 0; key < (size_t)l->keys; key++)
        h->weights[key] = key >= seen.begin && key < seen.end ? h->weights[key] / total : 0;
    report(h, AFTER_SOFTMAX, query);
}

static void attend(const head_state *h, size_t query) {
    const attention_layer *l = h->l;
    dim depth = l->memory[KEYS].width, width = l->memory[VALUES].width;
    range seen = keys_in_sight(l, &h->span, query);
    memset(h->query, 0, (size_t)depth * sizeof(double));
    add_row(&l->q, h->item, h->head, query, depth, h->query);
    add_row(&l->q_bias, h->item, h->head, query, depth, h->query);
    rotate(h, query, h->query);
    score_keys(h, query, seen);
    weigh_keys(h, query, seen);
    for (size_t i = 0; i < (size_t)width; i++) {
        h->result[i] = 0;
        for (size_t key = seen.begin; key < seen.end; key++)
            h->result[i] += h->weights[key] * h->memory[VALUES][key * (size_t)width + i];
    }
    store_row(&l->y, h, h->head, query, h->result, width);
}

linnet_status *run_plain_attention(const op_call *c) {
    attention_layer l;
    TRY(describe_attention(c, &l));
    TRY(check_attention_lengths(&l));
    head_state h = {&l, .memory = {c->scratch}};
    h.query = h.memory[KEYS] + l.capacity * l.memory[KEYS].width;
    h.memory[VALUES] = h.query + l.memory[KEYS].width;
    h.result = h.memory[VALUES] + l.capacity * l.memory[VALUES].width;
    h.weights = h.result + l.memory[VALUES].width;
    for (size_t plane = 0; plane < (size_t)(l.batch * l.key_heads) && !stop_due(); plane++) {
        size_t key_head = plane % (size_t)l.key_heads, group = (size_t)(l.heads / l.key_heads);
        h.item = plane / (size_t)l.key_heads;
        h.span = span_of_item(&l, h.item);
        gather_memory(&h, KEYS, key_head);
        gather_memory(&h, VALUES, key_head);
        for (size_t row = 0; row < group * (size_t)l.queries && !stop_due(); row++) {
            h.head = key_head * group + row % group;
            attend(&h, row / group);
        }
    }
    return NULL;
}
