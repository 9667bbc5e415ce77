#include "cpu/attention/attention.h"
#include "cpu/microkernels/reduce/reduce.h"

#include "cpu/attention/rotary.h"

#include <math.h>
#include <string.h>

enum {
    MOST_BLOCK_ROWS = 48,
    /* Up to this many rows read the keys and values where they lie. */
    THIN_ROWS = 8,
    SHORTEST_STRETCH = 128,
    /* With this many tasks, no machine needs more. */
    MOST_STRETCHES = 64
};

static size_t tallest_block(const gemm_config *gemm) {
    return MOST_BLOCK_ROWS / gemm->mr * gemm->mr;
}

static bool suits_thin_product(const head_view *v, dim positions) {
    size_t stride = v->strides[AXIS_POSITION];
    return (v->strides[AXIS_WIDTH] <= 1 || stride <= 1) && (stride || positions <= 1);
}

static bool needs_packing(const attention_layer *l, size_t rows) {
    return rows > THIN_ROWS || !suits_thin_product(&l->memory[KEYS].fresh, l->fresh) ||
           !suits_thin_product(&l->memory[VALUES].fresh, l->fresh);
}

static size_t take_floats(size_t *used, size_t rows, size_t columns) {
    size_t at = *used;
    *used = min_size(at + round_up(size_product(rows, columns), LINE_FLOATS), SIZE_CEILING + 1);
    return at;
}

/* A stretch's partial sums, and then its rows of weighted values. */
static size_t partial_floats(const attention_plan *p) {
    return round_up(
        p->rows * (sizeof(partial_sum) / sizeof(float) + (size_t)p->layer.memory[VALUES].width),
        LINE_FLOATS);
}

static size_t stretch_count(const attention_plan *p, size_t heads) {
    const attention_layer *l = &p->layer;
    if (p->packs || p->is_packed || l->scores.t || l->has_sink || l->beam_sources || l->before >= 0)
        return 1;
    return max_size(
        min_size((size_t)l->keys / SHORTEST_STRETCH, MOST_STRETCHES / max_size(heads, 1)), 1);
}

static size_t plan_scratch(const gemm_config *gemm, size_t threads, attention_plan *p) {
    const attention_layer *l = &p->layer;
    size_t keys = (size_t)l->keys, depth = (size_t)l->memory[KEYS].width,
           width = (size_t)l->memory[VALUES].width, used = 0;
    /* Room for a sink and for padding, in an odd number of lines to spread rows over the cache. */
    p->score_stride = (round_up(keys, LINE_FLOATS) + 2 * (size_t)LINE_FLOATS) | LINE_FLOATS;
    p->packed_at[KEYS] = take_floats(&used, p->packs, packed_size(gemm, depth, keys));
    p->packed_at[VALUES] = take_floats(&used, p->packs, packed_size(gemm, keys, width));
    p->gathered_at[KEYS] = take_floats(&used, l->beam_sources ? keys : 0, depth);
    p->gathered_at[VALUES] = take_floats(&used, l->beam_sources ? keys : 0, width);
    p->queries_at = take_floats(&used, p->block_rows, depth);
    p->results_at = take_floats(&used, p->block_rows, width);
    p->scores_at = take_floats(&used, p->block_rows, p->score_stride);
    p->bias_at = take_floats(&used, 1, p->score_stride);
    p->thread_floats = used;
    used = 0;
    take_floats(&used, threads, p->thread_floats);
    for (size_t i = KEYS; i <= VALUES; i++) {
        const attention_memory *m = &l->memory[i];
        size_t heads = p->joins[i] && !m->present.t ? (size_t)(l->batch * l->key_heads) : 0;
        p->joined_at[i] =
            take_floats(&used, size_product(heads, (size_t)l->capacity), (size_t)m->width);
    }
    p->partials_at =
        take_floats(&used, p->stretches > 1 ? (size_t)(l->batch * l->key_heads) * p->stretches : 0,
                    partial_floats(p));
    return used;
}

void plan_attention_layer(const op_call *c, step_needs *needs) {
    attention_plan *p = c->plan;
    const attention_layer *l = &p->layer;
    size_t heads = (size_t)(l->batch * l->key_heads), threads = c->team->size;
    const gemm_config *gemm = f32_gemm(isa_of(c));
    p->scale = (float)attention_scale(l);
    p->group = (size_t)(l->heads / l->key_heads);
    p->rows = p->group * (size_t)l->queries;
    p->block_rows = min_size(p->rows, tallest_block(gemm));
    p->packs = needs_packing(l, p->rows);
    for (size_t i = KEYS; i <= VALUES; i++) {
        const attention_memory *m = &l->memory[i];
        p->joins[i] = m->past.t || m->present.t || m->bias.t || l->last_keys;
    }
    double each = (double)heads * (double)l->keys *
                  ((double)l->memory[KEYS].width + (double)l->memory[VALUES].width);
    needs->flops = 2 * each * (double)p->rows;
    /* Reading a key costs as much as using it on a few rows. */
    p->parallel = each * (double)max_size(p->rows, gemm->mr) > PRODUCTS_PER_TASK;
    p->parts = p->parallel && heads < 4 * threads && heads % threads
                   ? max_size(min_size(threads, divide_up(p->rows, tallest_block(gemm))), 1)
                   : 1;
    p->stretches = stretch_count(p, heads);
    needs->scratch = size_product(plan_scratch(gemm, threads, p), sizeof(float));
}

static float *row_of(const attention_head *h, const head_view *v, size_t head, size_t position) {
    return (float *)v->t->data + view_row(v, h->item, head, position);
}

/* Copies a query or a fresh key or value, with its bias and, if it `turns`, its rotation. */
static void prepare_row(const attention_head *h, float *y, const float *x, const float *bias,
                        size_t width, size_t token, bool turns) {
    const rotation *r = &h->p->layer.rotation;
    if (bias && width)
        apply_binary(h->isa, BINARY_ADD, y, x, 1, bias, 1, width);
    else
        memcpy(y, x, width * sizeof(float));
    if (turns && r->cos && token < h->span.queries)
        rotate_floats(rotary_config_for(h->isa), r,
                      rotation_row(r, h->item, token, (size_t)h->span.start), y, y);
}

static void join_memory(const attention_head *h, size_t which) {
    const attention_layer *l = &h->p->layer;
    const attention_memory *m = &l->memory[which];
    size_t width = (size_t)m->width, end = h->span.past + h->span.fresh;
    float *joined = (float *)h->memory[which].first;
    const float *past = m->past.t ? row_of(h, &m->past, h->key_head, 0) : NULL,
                *bias = m->bias.t ? row_of(h, &m->bias, h->key_head, 0) : NULL;
    /* A caller may give one buffer as both the past and the present. */
    if (past && past != joined)
        memcpy(joined, past,
               (l->shares_buffer ? (size_t)l->capacity : h->span.past) * width * sizeof(float));
    if (past != joined && !l->shares_buffer)
        memset(joined + end * width, 0, ((size_t)l->capacity - end) * width * sizeof(float));
    for (size_t token = 0; token < h->span.fresh; token++)
        prepare_row(h, joined + (h->span.past + token) * width,
                    row_of(h, &h->fresh[which], h->key_head, token), bias, width, token,
                    which == KEYS);
}

/* Aims a view at one item's tokens from `token` on. Without a row set, the tensor is dense. */
static void aim_at_tokens(head_view *v, const tensor *set, size_t item, size_t token) {
    if (set) {
        token += (size_t)(rows_of_item(set, item)->offset - rows_of_item(set, item)->begin);
        v->strides[AXIS_BATCH] = 0;
    }
    v->first += token * v->strides[AXIS_POSITION];
}

static void narrow_to_live_tokens(const op_call *c, attention_head *h) {
    const tensor *queries = packed_queries(c), *keys = packed_keys(c);
    bool lie_together = ((const packed_attention_params *)c->params)->queries_lie_with_keys;
    h->first_query = (size_t)rows_of_item(queries, h->item)->begin;
    h->span.queries = (size_t)rows_of_item(queries, h->item)->length;
    if (keys) {
        h->first_key = (size_t)rows_of_item(keys, h->item)->begin;
        h->span.valid = h->span.fresh = (size_t)rows_of_item(keys, h->item)->length;
    }
    h->span.start = (int64_t)h->first_query - (int64_t)h->first_key;
    h->rows = h->p->group * h->span.queries;
    h->packs = h->packs && needs_packing(&h->p->layer, h->rows);
    aim_at_tokens(&h->q, lie_together ? keys : queries, h->item, h->first_query);
    aim_at_tokens(&h->y, queries, h->item, h->first_query);
    for (size_t i = KEYS; i <= VALUES; i++)
        aim_at_tokens(&h->fresh[i], keys, h->item, h->first_key);
}

static attention_head find_head(const op_call *c, size_t index, size_t thread) {
    const attention_plan *p = c->plan;
    const attention_layer *l = &p->layer;
    attention_head h = {p,
                        isa_of(c),
                        f32_gemm(isa_of(c)),
                        attention_config_for(isa_of(c)),
                        index / (size_t)l->key_heads,
                        index % (size_t)l->key_heads,
                        .q = l->q,
                        .y = l->y,
                        .fresh = {l->memory[KEYS].fresh, l->memory[VALUES].fresh},
                        .rows = p->rows,
                        .packs = p->packs,
                        .stretch = {0, SIZE_MAX},
                        .scratch = (float *)c->scratch + thread * p->thread_floats,
                        .bias_of = {SIZE_MAX}};
    h.span = span_of_item(l, h.item);
    if (p->is_packed)
        narrow_to_live_tokens(c, &h);
    for (size_t i = KEYS; i <= VALUES; i++) {
        const attention_memory *m = &l->memory[i];
        float *joined = m->present.t ? row_of(&h, &m->present, h.key_head, 0)
                                     : (float *)c->scratch + p->joined_at[i];
        if (p->joins[i] && !m->present.t)
            joined += index * (size_t)l->capacity * (size_t)m->width;
        h.memory[i] = p->joins[i] ? (head_rows){joined, (size_t)m->width, 1}
                                  : (head_rows){row_of(&h, &h.fresh[i], h.key_head, 0),
                                                m->fresh.strides[AXIS_POSITION],
                                                m->fresh.strides[AXIS_WIDTH]};
    }
    return h;
}

static void join_head(const attention_head *h) {
    for (size_t i = KEYS; i <= VALUES; i++)
        if (h->p->joins[i] && h->p->layer.memory[i].width)
            join_memory(h, i);
}

/* Gathers each past position from the beam that has it, and then the fresh one. */
static void follow_beams(attention_head *h, size_t which) {
    const attention_layer *l = &h->p->layer;
    const head_view *past = &l->memory[which].past;
    size_t width = (size_t)l->memory[which].width;
    float *gathered = h->scratch + h->p->gathered_at[which];
    for (size_t key = 0; key < (size_t)l->keys; key++)
        memcpy(gathered + key * width,
               key < h->span.past
                   ? floats_of(past->t) +
                         view_row(past, item_with_key(l, h->item, key), h->key_head, key)
                   : h->memory[which].first + key * width,
               width * sizeof(float));
    h->memory[which].first = gathered;
}

/* All that any query may need. */
static size_t keys_to_read(const attention_head *h) {
    return h->p->layer.scores.t ? (size_t)h->p->layer.keys : h->span.valid;
}

/* The keys as [width, position], or the values as [position, width]. */
static weight_source matrix_of(const attention_head *h, size_t which) {
    const head_rows *m = &h->memory[which];
    size_t keys = keys_to_read(h), width = (size_t)h->p->layer.memory[which].width;
    if (which == KEYS)
        return (weight_source){m->first, 1, 1, width, keys, 0, m->width_stride, m->position_stride};
    return (weight_source){m->first, 1, 1, keys, width, 0, m->position_stride, m->width_stride};
}

/* Multiplies by some rows and columns of that matrix. The strip has A and C from their first
 * columns. It may write other columns of C as well. */
static void multiply(const attention_head *h, size_t which, gemm_strip strip, range depth,
                     range columns) {
    weight_source b = matrix_of(h, which);
    strip.a += depth.begin;
    strip.depth = depth.end - depth.begin;
    if (!h->packs) {
        /* A long cache comes from memory. These keys' values are next, and then the keys after
         * them. */
        const head_rows *other = &h->memory[which == KEYS ? VALUES : KEYS];
        const void *upcoming =
            (const void *)((uintptr_t)other->first + (which == KEYS ? columns.begin : depth.end) *
                                                         other->position_stride * sizeof(float));
        h->kernels->multiply(&(thin_product){
            strip.rows, columns.end - columns.begin, strip.depth, strip.a, strip.a_stride,
            (const float *)b.data + depth.begin * b.row_stride + columns.begin * b.column_stride,
            b.row_stride, b.column_stride, strip.c + columns.begin, strip.c_stride, upcoming});
        return;
    }
    size_t panel = h->gemm->nr;
    float *c = strip.c;
    for (size_t column = columns.begin / panel * panel; column < columns.end; column += panel) {
        strip.columns = min_size(panel, b.columns - column);
        strip.b = h->scratch + h->p->packed_at[which] + column * b.depth +
                  depth.begin * panel_width_at(h->gemm, column, b.columns);
        strip.c = c + column;
        h->gemm->gemm(&strip);
    }
}

static size_t head_of(const attention_head *h, size_t row) {
    return h->key_head * h->p->group + row % h->p->group;
}

static void take_queries(const attention_head *h, range rows, gemm_strip *strip) {
    const attention_plan *p = h->p;
    const attention_layer *l = &p->layer;
    if (p->group == 1 && !l->q_bias.t && !l->rotation.cos) {
        strip->a = row_of(h, &h->q, h->key_head, rows.begin);
        strip->a_stride = l->q.strides[AXIS_POSITION];
        return;
    }
    float *copy = h->scratch + p->queries_at;
    strip->a = copy;
    strip->a_stride = (size_t)l->memory[KEYS].width;
    for (size_t row = rows.begin; row < rows.end; row++, copy += strip->a_stride)
        prepare_row(h, copy, row_of(h, &h->q, head_of(h, row), row / p->group),
                    l->q_bias.t ? row_of(h, &l->q_bias, head_of(h, row), 0) : NULL, strip->a_stride,
                    row / p->group, true);
}

static range sight_of_row(const attention_head *h, size_t row) {
    return sight_of_query(h, row / h->p->group);
}

/* A block of rows gives weights of 0 to keys that only some of its rows see, which does not hide a
 * value that is NaN or infinite. That would show in every row, and each is then taken alone. */
static void weigh_values(const attention_head *h, gemm_strip strip, range rows, range keys) {
    range columns = {0, (size_t)h->p->layer.memory[VALUES].width};
    multiply(h, VALUES, strip, keys, columns);
    bool all_see_all = sight_of_row(h, rows.begin).end == keys.end &&
                       sight_of_row(h, rows.end - 1).begin == keys.begin;
    if (all_see_all || isfinite(sum_config_for(h->isa)->sum(strip.c, columns.end)))
        return;
    strip.rows = 1;
    for (size_t row = rows.begin; row < rows.end;
         row++, strip.a += strip.a_stride, strip.c += strip.c_stride)
        multiply(h, VALUES, strip, sight_of_row(h, row), columns);
}

static void give_results(const attention_head *h, range rows, range keys, const float *factors) {
    const attention_plan *p = h->p;
    const attention_layer *l = &p->layer;
    size_t width = (size_t)l->memory[VALUES].width;
    bool in_place = p->group == 1 && !h->partials;
    float *results = h->partials ? (float *)(h->partials + p->rows) : h->scratch + p->results_at;
    gemm_strip strip = {.rows = rows.end - rows.begin,
                        .a = h->scratch + p->scores_at,
                        .a_stride = p->score_stride,
                        .c = in_place ? row_of(h, &h->y, h->key_head, rows.begin) : results,
                        .c_stride = in_place ? l->y.strides[AXIS_POSITION] : width};
    weigh_values(h, strip, rows, keys);
    for (size_t row = rows.begin; width && !h->partials && row < rows.end;
         row++, strip.c += strip.c_stride)
        apply_binary(h->isa, BINARY_MULTIPLY,
                     in_place ? strip.c : row_of(h, &h->y, head_of(h, row), row / p->group),
                     strip.c, 1, factors++, 0, width);
}

static void attend_block(attention_head *h, range rows) {
    const attention_plan *p = h->p;
    const attention_layer *l = &p->layer;
    range seen = {sight_of_row(h, rows.begin).begin, sight_of_row(h, rows.end - 1).end},
          scored = l->scores.t ? (range){0, (size_t)l->keys} : seen;
    gemm_strip strip = {
        .rows = rows.end - rows.begin, .c = h->scratch + p->scores_at, .c_stride = p->score_stride};
    take_queries(h, rows, &strip);
    multiply(h, KEYS, strip, (range){0, (size_t)l->memory[KEYS].width}, scored);
    float factors[MOST_BLOCK_ROWS];
    size_t query = rows.begin / p->group, member = rows.begin % p->group;
    for (size_t row = 0; row < strip.rows; row++) {
        factors[row] = weigh_scores(h, h->key_head * p->group + member, query, scored,
                                    strip.c + row * p->score_stride);
        if (++member == p->group) {
            member = 0;
            query++;
        }
    }
    give_results(h, rows, seen, factors);
}

static void join_task(void *context, size_t task, size_t thread) {
    attention_head h = find_head(context, task, thread);
    join_head(&h);
}

static void attention_task(void *context, size_t task, size_t thread) {
    const attention_plan *p = ((const op_call *)context)->plan;
    attention_head h = find_head(context, task / p->parts, thread);
    if (p->is_packed && !h.rows)
        return;
    if (p->parts == 1)
        join_head(&h);
    for (size_t i = KEYS; p->layer.beam_sources && i <= VALUES; i++)
        follow_beams(&h, i);
    for (size_t i = KEYS; h.packs && i <= VALUES; i++) {
        weight_source b = matrix_of(&h, i);
        h.gemm->pack(h.gemm, &b, 0, (range){0, b.columns}, h.scratch + p->packed_at[i]);
    }
    /* Parts take turns, since later blocks of a causal mask hold more work. */
    for (size_t first = task % p->parts * p->block_rows; first < h.rows && !stop_due();
         first += p->parts * p->block_rows)
        attend_block(&h, (range){first, min_size(first + p->block_rows, h.rows)});
}

static partial_sum *partials_of(const op_call *c, size_t task) {
    const attention_plan *p = c->plan;
    return (partial_sum *)((float *)c->scratch + p->partials_at + task * partial_floats(p));
}

static void stretch_task(void *context, size_t task, size_t thread) {
    const attention_plan *p = ((const op_call *)context)->plan;
    attention_head h = find_head(context, task / p->stretches, thread);
    h.stretch = share_of(h.span.valid, p->stretches, task % p->stretches);
    h.partials = partials_of(context, task);
    attend_block(&h, (range){0, p->rows});
}

static void merge_row(const op_call *c, const attention_head *h, size_t first, size_t row) {
    const attention_plan *p = h->p;
    size_t width = (size_t)p->layer.memory[VALUES].width;
    float *y = row_of(h, &h->y, head_of(h, row), row / p->group), factors[MOST_STRETCHES],
          largest = -INFINITY, total = 0;
    for (size_t i = 0; i < p->stretches; i++)
        largest = fmaxf(largest, partials_of(c, first + i)[row].largest);
    for (size_t i = 0; i < p->stretches; i++) {
        partial_sum own = partials_of(c, first + i)[row];
        factors[i] = own.largest == -INFINITY ? 0 : expf(own.largest - largest);
        total += factors[i] * own.total;
    }
    range seen = sight_of_row(h, row);
    memset(y, 0, width * sizeof(float));
    for (size_t i = 0; width && seen.begin < seen.end && !gives_zeros(p->layer.nan_rule, total) &&
                       i < p->stretches;
         i++) {
        float *values = (float *)(partials_of(c, first + i) + p->rows) + row * width,
              share = factors[i] / total;
        apply_binary(h->isa, BINARY_MULTIPLY, values, values, 1, &share, 0, width);
        apply_binary(h->isa, BINARY_ADD, y, y, 1, values, 1, width);
    }
}

static void attend_in_stretches(const op_call *c, team *threads, size_t heads) {
    const attention_plan *p = c->plan;
    team_run(threads, heads * p->stretches, stretch_task, (void *)c);
    for (size_t head = 0; head < heads && !stop_due(); head++) {
        attention_head h = find_head(c, head, 0);
        for (size_t row = 0; row < p->rows; row++)
            merge_row(c, &h, head * p->stretches, row);
    }
}

linnet_status *run_attention_layer(const op_call *c) {
    const attention_plan *p = c->plan;
    size_t heads = (size_t)(p->layer.batch * p->layer.key_heads);
    TRY(check_attention_lengths(&p->layer));
    team alone = {.size = 1}, *threads = p->parallel ? c->team : &alone;
    if ((p->parts > 1 || p->stretches > 1) && (p->joins[KEYS] || p->joins[VALUES]))
        team_run(threads, heads, join_task, (void *)c);
    if (p->stretches > 1)
        attend_in_stretches(c, threads, heads);
    else
        team_run(threads, heads * p->parts, attention_task, (void *)c);
    return NULL;
}
