/* FusedAttention. A task packs one head's keys and values, and takes a block of queries at a time
 * through scores, softmax and values while they are in the cache. */
#include "cpu/pack.h"

#include <math.h>
#include <string.h>

enum { BLOCK_ROWS = 8 * TILE_ROWS };

typedef struct {
    size_t sizes[ATTENTION_AXES]; /* of the result */
    size_t keys, depth, heads_per_key, mask_length;
    size_t strides[ATTENTION_RESULT + 1][ATTENTION_AXES]; /* 0 where a size of 1 broadcasts */
    size_t parts;                                         /* of each head's queries */
    size_t score_stride, values_at, scores_at, bias_at, thread_floats; /* in a thread's scratch */
    bool parallel;
} attention_plan;

static void find_strides(const int *axes, const tensor *t, size_t *out) {
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(t, strides);
    for (int axis = 0; axis < ATTENTION_AXES; axis++) {
        int place = axes ? axes[axis] : axis - (ATTENTION_AXES - t->rank);
        out[axis] = place < 0 || t->dims[place] == 1 ? 0 : (size_t)strides[place];
    }
}

static void plan_scratch(const kernel_set *kernels, attention_plan *p) {
    p->score_stride = round_up(p->keys, LINE_FLOATS) + LINE_FLOATS;
    p->values_at = round_up(packed_size(kernels, p->depth, p->keys), LINE_FLOATS);
    p->scores_at =
        p->values_at + round_up(packed_size(kernels, p->keys, p->sizes[AXIS_WIDTH]), LINE_FLOATS);
    p->bias_at = p->scores_at + min_size(BLOCK_ROWS, p->sizes[AXIS_POSITION]) * p->score_stride;
    p->thread_floats = p->bias_at + p->score_stride;
}

static linnet_status *plan_attention(const op_call *c, step_needs *needs) {
    const fused_attention_params *params = c->params;
    const tensor *mask = c->in[ATTENTION_MASK];
    attention_plan *p = c->plan;
    tensor y = attention_view(params, ATTENTION_RESULT, c->out[0]),
           v = attention_view(params, ATTENTION_VALUE, c->in[ATTENTION_VALUE]);
    for (int axis = 0; axis < ATTENTION_AXES; axis++)
        p->sizes[axis] = (size_t)y.dims[axis];
    for (int slot = 0; slot < ATTENTION_MASK; slot++)
        find_strides(params->axes[slot], c->in[slot], p->strides[slot]);
    find_strides(params->axes[ATTENTION_RESULT], c->out[0], p->strides[ATTENTION_RESULT]);
    if (mask)
        find_strides(NULL, mask, p->strides[ATTENTION_MASK]);
    p->keys = (size_t)v.dims[AXIS_POSITION];
    p->depth = (size_t)c->in[ATTENTION_QUERY]->dims[params->rank - 1];
    p->heads_per_key = params->operator_rules ? (size_t)(y.dims[AXIS_HEAD] / v.dims[AXIS_HEAD]) : 1;
    p->mask_length = mask && params->operator_rules
                         ? min_size((size_t)mask->dims[mask->rank - 1], p->keys)
                         : p->keys;
    plan_scratch(c->state, p);
    size_t heads = p->sizes[AXIS_BATCH] * p->sizes[AXIS_HEAD], threads = c->team->size;
    needs->flops = 2.0 * (double)(heads * p->sizes[AXIS_POSITION]) * (double)p->keys *
                   (double)(p->depth + p->sizes[AXIS_WIDTH]);
    p->parallel = needs->flops > 2.0 * PRODUCTS_PER_TASK;
    p->parts = p->parallel && heads < 4 * threads && heads % threads
                   ? min_size(threads, divide_up(p->sizes[AXIS_POSITION], BLOCK_ROWS))
                   : 1;
    needs->scratch = size_product(threads * sizeof(float), p->thread_floats);
    return NULL;
}

/* Where one head of one of the tensors starts, in elements. */
static size_t head_offset(const attention_plan *p, int slot, size_t head) {
    size_t index = head % p->sizes[AXIS_HEAD];
    if (slot == ATTENTION_KEY || slot == ATTENTION_VALUE)
        index /= p->heads_per_key;
    return head / p->sizes[AXIS_HEAD] * p->strides[slot][AXIS_BATCH] +
           index * p->strides[slot][AXIS_HEAD];
}

static void pack_head(const op_call *c, size_t head, float *scratch) {
    const attention_plan *p = c->plan;
    const size_t *k = p->strides[ATTENTION_KEY], *v = p->strides[ATTENTION_VALUE];
    weight_source keys = {floats_of(c->in[ATTENTION_KEY]) + head_offset(p, ATTENTION_KEY, head),
                          1,
                          1,
                          p->depth,
                          p->keys,
                          0,
                          k[AXIS_WIDTH],
                          k[AXIS_POSITION]};
    weight_source values = {floats_of(c->in[ATTENTION_VALUE]) +
                                head_offset(p, ATTENTION_VALUE, head),
                            1,
                            1,
                            p->keys,
                            p->sizes[AXIS_WIDTH],
                            0,
                            v[AXIS_POSITION],
                            v[AXIS_WIDTH]};
    pack_columns(c->state, &keys, 0, (range){0, keys.columns}, scratch);
    pack_columns(c->state, &values, 0, (range){0, values.columns}, scratch + p->values_at);
}

/* One query's row of the mask as numbers to add. `bias` keeps the row at `*held`. */
static const float *mask_row(const op_call *c, size_t offset, float *bias, size_t *held) {
    const attention_plan *p = c->plan;
    const tensor *mask = c->in[ATTENTION_MASK];
    bool is_bool = mask->type == LINNET_BOOL, spreads = p->strides[ATTENTION_MASK][AXIS_WIDTH] == 0;
    if (!is_bool && !spreads)
        return floats_of(mask) + offset;
    if (*held == offset)
        return bias;
    *held = offset;
    if (is_bool)
        ((const kernel_set *)c->state)
            ->mask_to_bias(bias, (const uint8_t *)mask->data + offset,
                           spreads ? 1 : p->mask_length);
    else
        bias[0] = floats_of(mask)[offset];
    for (size_t key = 1; spreads && key < p->mask_length; key++)
        bias[key] = bias[0];
    return bias;
}

/* How many keys, from the first, any of the queries before `end` can see. */
static size_t visible_keys(const op_call *c, size_t end) {
    const attention_plan *p = c->plan;
    return ((const fused_attention_params *)c->params)->causal ? min_size(p->mask_length, end)
                                                               : p->mask_length;
}

static void weigh_block(const op_call *c, size_t head, range queries, float *scratch) {
    const fused_attention_params *params = c->params;
    const attention_plan *p = c->plan;
    const kernel_set *kernels = c->state;
    size_t held = SIZE_MAX, keys = visible_keys(c, queries.end),
           first = head_offset(p, ATTENTION_MASK, head);
    float *scores = scratch + p->scores_at;
    for (size_t query = queries.begin; keys && query < queries.end;
         query++, scores += p->score_stride) {
        const float *bias =
            c->in[ATTENTION_MASK]
                ? mask_row(c, first + query * p->strides[ATTENTION_MASK][AXIS_POSITION],
                           scratch + p->bias_at, &held)
                : NULL;
        size_t seen = visible_keys(c, query + 1);
        float largest = kernels->softmax(scores, scores, params->scale, bias, seen);
        if (params->zero_nan ? !isfinite(largest) : params->operator_rules && largest == -INFINITY)
            seen = 0;
        if (seen < keys)
            memset(scores + seen, 0, (keys - seen) * sizeof(float));
    }
}

/* Multiplies by the first `wanted` columns of a packed matrix, of which `strip.depth` rows count.
 */
static void multiply(const kernel_set *kernels, gemm_strip strip, const float *packed, size_t rows,
                     size_t columns, size_t wanted) {
    for (size_t column = 0; column < wanted; column += strip.columns, strip.c += strip.columns) {
        strip.columns = min_size(kernels->panel_width, columns - column);
        strip.b = packed + column * rows;
        kernels->gemm(&strip);
    }
}

static void attend_block(const op_call *c, size_t head, range queries, float *scratch) {
    const attention_plan *p = c->plan;
    size_t rows = queries.end - queries.begin, keys = visible_keys(c, queries.end),
           width = p->sizes[AXIS_WIDTH];
    size_t q_stride = p->strides[ATTENTION_QUERY][AXIS_POSITION],
           y_stride = p->strides[ATTENTION_RESULT][AXIS_POSITION];
    const float *q = floats_of(c->in[ATTENTION_QUERY]) + head_offset(p, ATTENTION_QUERY, head) +
                     queries.begin * q_stride;
    float *y = (float *)c->out[0]->data + head_offset(p, ATTENTION_RESULT, head) +
               queries.begin * y_stride,
          *scores = scratch + p->scores_at;
    multiply(c->state, (gemm_strip){rows, 0, p->depth, q, q_stride, NULL, scores, p->score_stride},
             scratch, p->depth, p->keys, keys);
    weigh_block(c, head, queries, scratch);
    multiply(c->state, (gemm_strip){rows, 0, keys, scores, p->score_stride, NULL, y, y_stride},
             scratch + p->values_at, p->keys, width, width);
}

static void attention_task(void *context, size_t task, size_t thread) {
    const op_call *c = context;
    const attention_plan *p = c->plan;
    float *scratch = (float *)c->scratch + thread * p->thread_floats;
    size_t head = task / p->parts, length = p->sizes[AXIS_POSITION];
    pack_head(c, head, scratch);
    /* Parts take turns, since later blocks of a causal mask hold more work. */
    for (size_t first = task % p->parts * BLOCK_ROWS; first < length;
         first += p->parts * BLOCK_ROWS)
        attend_block(c, head, (range){first, min_size(first + BLOCK_ROWS, length)}, scratch);
}

static linnet_status *run_attention(const op_call *c) {
    const attention_plan *p = c->plan;
    team alone = {.size = 1};
    team_run(p->parallel ? c->team : &alone, p->sizes[AXIS_BATCH] * p->sizes[AXIS_HEAD] * p->parts,
             attention_task, (void *)c);
    return NULL;
}

linnet_status *choose_attention(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel attention = {"fused", sizeof(attention_plan), plan_attention,
                                     run_attention};
    if (n->op != &fused_attention_op)
        return NULL;
    *chosen = &attention;
    *state = cc->target.kernels;
    return NULL;
}
