/* Operators that describe themselves as an attention_layer, and rotary embeddings. One kernel puts
 * the queries and the cache in place, and another attends. Lengths stay on the device. */
#include "attention/launch.h"
#include "claim.h"
#include "ops/attention/attention.h"

#include <math.h>

enum { QUERIES = 2 }; /* the stream after KEYS and VALUES */
#define NOT_IN_SCRATCH SIZE_MAX

typedef struct {
    attention_layer l;
    attention_args attention; /* these two are without addresses */
    place_args place;
    size_t offsets[HEAD_STREAMS], mask_offset, states_offset; /* in the scratch */
} layer_plan;

/* A call's tensors are the first members of its slots. */
static void *address_of(const call *c, const tensor *t) {
    return slot_address(c->e, (const slot *)t);
}

static head_tensor strides_of(const head_view *v) {
    const size_t *s = v->strides;
    return (head_tensor){NULL, (int32_t)s[AXIS_BATCH], (int32_t)s[AXIS_HEAD],
                         (int32_t)s[AXIS_POSITION], (int32_t)s[AXIS_WIDTH]};
}

static void *start_of(const call *c, const head_view *v) {
    return v->t ? (char *)address_of(c, v->t) + v->first * linnet_type_size(v->t->type) : NULL;
}

static head_tensor dense_heads(dim heads, dim positions, dim width) {
    return (head_tensor){NULL, (int32_t)(heads * positions * width), (int32_t)(positions * width),
                         (int32_t)width, 1};
}

static size_t take_scratch(call *c, size_t bytes) {
    size_t offset = round_up(c->scratch, PLACEMENT_UNIT);
    c->scratch = offset + bytes;
    return offset;
}

static void describe_rotation(const rotation *r, place_args *a) {
    if (!r->cos)
        return;
    a->position_type = r->positions ? (int)r->positions->type : 0;
    a->counts_on = r->counts_on;
    a->interleaved = r->interleaved;
    a->pairs = (uint32_t)r->pairs;
    a->table_rows = (uint32_t)tensor_span(r->cos, 0, r->cos->rank - 1);
}

static linnet_status *launch_placing(const call *c, const rotation *r, place_args *a) {
    a->cosines = address_of(c, r->cos);
    a->sines = address_of(c, r->sin);
    a->positions = address_of(c, r->positions);
    a->site = site_of(c);
    return launch_each(c, KERNEL_place_heads, a->streams[HEAD_STREAMS - 1].end, a);
}

/* ---- Attention ---- */

static const tensor *lengths_of(const attention_layer *l) {
    return l->key_counts ? l->key_counts : l->last_keys;
}

static span_args spans_of(const attention_layer *l) {
    int kind = l->key_counts ? LENGTHS_COUNT_KEYS : l->last_keys ? LENGTHS_GIVE_LAST_KEY : 0;
    return (span_args){NULL,
                       kind,
                       kind ? (int)lengths_of(l)->type : 0,
                       (int32_t)l->past,
                       (int32_t)l->fresh,
                       (int32_t)l->keys,
                       (int32_t)l->queries};
}

static attention_memory memory_of(const attention_layer *l, size_t stream) {
    return stream == QUERIES ? (attention_memory){.fresh = l->q,
                                                  .bias = l->q_bias,
                                                  .width = l->memory[KEYS].width}
                             : l->memory[stream];
}

/* Gives where attention reads the stream: as it is given, in the present, or in the scratch. */
static linnet_status *describe_stream(call *c, layer_plan *p, size_t i, head_tensor *read) {
    const attention_layer *l = &p->l;
    const attention_memory m = memory_of(l, i);
    head_stream *s = &p->place.streams[i];
    dim heads = i == QUERIES ? l->heads : l->key_heads,
        rows = i == QUERIES ? l->queries : l->capacity;
    size_t size = linnet_type_size(c->op.out[0]->type), row = (size_t)m.width * size,
           count = size_product((size_t)(l->batch * heads),
                                size_product((size_t)rows, (size_t)m.width));
    s->is_rotated = l->rotation.cos && i != VALUES;
    p->offsets[i] = NOT_IN_SCRATCH;
    *read = s->fresh = strides_of(&m.fresh);
    /* Placing is also what checks the lengths. */
    bool has_lengths = l->last_keys && (i != QUERIES || !l->fresh);
    if (!m.present.t && !m.past.t && !m.bias.t && !s->is_rotated && !has_lengths &&
        m.fresh.first * size % PIECE_BYTES == 0)
        return NULL;
    if (count > INT32_MAX / HEAD_STREAMS)
        return UNSUPPORTED("its cache has too many elements");
    *read = s->to = dense_heads(heads, rows, m.width);
    s->bias = strides_of(&m.bias);
    s->past = strides_of(&m.past);
    s->heads = divisor_of((size_t)heads);
    s->width = divisor_of((size_t)m.width);
    s->unit = (uint32_t)widest_unit(row);
    s->units = divisor_of(row / s->unit);
    s->is_cache = i != QUERIES;
    dim tokens = i == QUERIES ? l->queries : l->fresh;
    p->place.tokens[i] = divisor_of((size_t)tokens);
    /* Counts for now. The launch makes ends of them. */
    s->fresh_end = (uint32_t)(l->batch * heads * tokens * m.width);
    s->end = s->is_cache ? (uint32_t)(count * size / s->unit) : 0;
    p->offsets[i] = m.present.t ? NOT_IN_SCRATCH : take_scratch(c, count * size);
    return NULL;
}

static size_t padding_rows(const attention_layer *l) {
    return l->padding->rank == 3 ? (size_t)l->queries : 1;
}

static linnet_status *describe_mask(call *c, layer_plan *p) {
    const attention_layer *l = &p->l;
    attention_args *a = &p->attention;
    if (l->mask.t) {
        a->mask = strides_of(&l->mask);
        a->mask_type = (int)l->mask.t->type;
        a->keys = (uint32_t)min_int(l->keys, l->mask_length);
    } else if (l->padding) {
        size_t rows = padding_rows(l),
               count = size_product((size_t)l->batch * rows, (size_t)l->keys);
        if (count > INT32_MAX)
            return UNSUPPORTED("its mask has too many elements");
        a->mask = (head_tensor){NULL, (int32_t)rows * (int32_t)l->keys, 0,
                                rows > 1 ? (int32_t)l->keys : 0, 1};
        a->mask_type = LINNET_FLOAT32;
        p->mask_offset = take_scratch(c, count * sizeof(float));
    }
    a->zero_if_hidden = l->nan_rule != KEEP_NAN || !a->mask_type || !l->keys;
    return NULL;
}

/* Any more than the keys and the queries together is no limit. */
static int32_t reach_of(const attention_layer *l, int64_t distance) {
    return distance < 0 || distance > l->keys + l->queries ? -1 : (int32_t)distance;
}

static linnet_status *prepare_layer(call *c) {
    layer_plan *p = c->state = REGION_NEW(&c->plan->memory, layer_plan, 1);
    NEED(p);
    const attention_layer *l = &p->l;
    attention_args *a = &p->attention;
    TRY(describe_attention(&c->op, &p->l));
    if (l->keys + l->queries > INT32_MAX / 4)
        return UNSUPPORTED("it has too many keys");
    *a = (attention_args){.y = strides_of(&l->y),
                          .spans = spans_of(l),
                          .before = reach_of(l, l->before),
                          .after = reach_of(l, l->after),
                          .type = (int)c->op.out[0]->type,
                          .count = (uint32_t)(l->batch * l->heads * l->queries),
                          .heads = (uint32_t)l->heads,
                          .heads_per_key = (uint32_t)(l->heads / max_int(l->key_heads, 1)),
                          .queries = (uint32_t)l->queries,
                          .keys = (uint32_t)l->keys,
                          .depth = (uint32_t)l->memory[KEYS].width,
                          .width = (uint32_t)l->memory[VALUES].width,
                          .scale = (float)attention_scale(l),
                          .softcap = l->softcap};
    p->place = (place_args){.spans = a->spans,
                            .capacity = divisor_of((size_t)l->capacity),
                            .type = a->type,
                            .keeps_rest = l->shares_buffer};
    describe_rotation(&l->rotation, &p->place);
    head_tensor *read[] = {[KEYS] = &a->k, [VALUES] = &a->v, [QUERIES] = &a->q};
    for (size_t i = 0; i < HEAD_STREAMS; i++)
        TRY(describe_stream(c, p, i, read[i]));
    TRY(describe_mask(c, p));
    p->states_offset = take_scratch(c, prepare_attention_kernel(c, a));
    c->flops = 2.0 * a->count * a->keys * (a->depth + a->width);
    return NULL;
}

/* A present that is the past itself gets only the fresh keys. Gives where attention reads. */
static void *address_stream(const call *c, const layer_plan *p, size_t i, place_args *a) {
    const attention_memory m = memory_of(&p->l, i);
    head_stream *s = &a->streams[i];
    s->fresh.data = start_of(c, &m.fresh);
    s->bias.data = start_of(c, &m.bias);
    s->past.data = start_of(c, &m.past);
    s->to.data =
        p->offsets[i] == NOT_IN_SCRATCH ? start_of(c, &m.present) : scratch_at(c) + p->offsets[i];
    bool is_in_place =
        s->to.data == s->past.data && (p->l.shares_buffer || p->l.past == p->l.capacity);
    s->fresh_end += i ? a->streams[i - 1].end : 0;
    s->end = s->fresh_end + (is_in_place ? 0 : s->end);
    return s->to.width ? s->to.data : s->fresh.data;
}

static linnet_status *launch_padding(const call *c, const attention_layer *l, float *mask) {
    const tensor *t = l->padding;
    padding_args a = {mask,
                      address_of(c, t),
                      (uint32_t)((size_t)(l->batch * l->keys) * padding_rows(l)),
                      t->rank == 1,
                      t->rank == 1 && t->dims[0] == 2 * l->batch ? (uint32_t)l->batch : 0,
                      divisor_of((size_t)l->keys),
                      l->padding_score};
    return launch_each(c, KERNEL_padding_mask, a.count, &a);
}

static linnet_status *launch_layer(const call *c) {
    const layer_plan *p = c->state;
    const attention_layer *l = &p->l;
    attention_args a = p->attention;
    place_args place = p->place;
    a.spans.lengths = place.spans.lengths = address_of(c, lengths_of(l));
    a.k.data = address_stream(c, p, KEYS, &place);
    a.v.data = address_stream(c, p, VALUES, &place);
    a.q.data = address_stream(c, p, QUERIES, &place);
    a.y.data = start_of(c, &l->y);
    a.mask.data = l->padding ? scratch_at(c) + p->mask_offset : start_of(c, &l->mask);
    TRY(l->padding ? launch_padding(c, l, a.mask.data) : NULL);
    TRY(launch_placing(c, &l->rotation, &place));
    return launch_attention_kernel(c, &a, scratch_at(c) + p->states_offset);
}

static bool checks_lengths(const node *n) {
    return node_is_in(n, "com.microsoft", "GroupQueryAttention");
}

const method layer_method = {launch_layer, prepare_layer, .checks_data = checks_lengths};

/* ---- Rotary embeddings on their own ---- */

static linnet_status *launch_rotary(const call *c) {
    rotary_layer l;
    TRY(describe_rotary(&c->op, &l));
    const rotation *r = &l.rotation;
    uint32_t count = (uint32_t)tensor_count(c->op.out[0]);
    head_tensor x = dense_heads(l.heads, r->length, l.width), y;
    if (!l.heads_first)
        x = (head_tensor){NULL, x.batch, (int32_t)l.width, (int32_t)(l.heads * l.width), 1};
    y = x;
    x.data = input_at(c, 0);
    y.data = output_at(c, 0);
    place_args a = {.type = (int)c->op.out[0]->type, .item_rows = (uint32_t)r->length};
    a.streams[QUERIES] = (head_stream){y,
                                       x,
                                       .heads = divisor_of((size_t)l.heads),
                                       .width = divisor_of((size_t)l.width),
                                       .is_rotated = true,
                                       .fresh_end = count,
                                       .end = count};
    a.tokens[QUERIES] = divisor_of((size_t)r->length);
    describe_rotation(r, &a);
    return launch_placing(c, r, &a);
}

const method rotary_method = {launch_rotary, .checks_data = always_checks};

/* ---- Claiming ---- */

static const char NO_SCORES[] = "its scores are not supported as an output",
                  TWO_MASKS[] = "it has both a mask of padding and a bias";

const char *attention_objection(const linnet_node *n) {
    const linnet_value *mask = input_of(n, 3);
    if (mask && !type_in(mask->type, GPU_REALS | TYPES_BOOL))
        return "its mask holds integers";
    if (n->inputs[2]->type != n->inputs[0]->type)
        return "its values have another type than its queries";
    return has_output(n, 3) ? NO_SCORES : NULL;
}

const char *group_query_objection(const linnet_node *n) {
    for (size_t i = 11; i < n->input_count; i++)
        if (n->inputs[i])
            return "it has sinks, a quantised cache, norms or query lengths";
    if (int_of(n, "smooth_softmax", -1) == 1)
        return "it has a smooth softmax";
    return has_output(n, 3) ? NO_SCORES : NULL;
}

const char *multi_head_objection(const linnet_node *n) {
    if (input_of(n, 9))
        return "it has cache_indirection";
    return has_output(n, 3) ? NO_SCORES : input_of(n, 4) && input_of(n, 5) ? TWO_MASKS : NULL;
}

const char *projection_objection(const linnet_node *n) {
    return input_of(n, 3) && input_of(n, 5) ? TWO_MASKS : NULL;
}
