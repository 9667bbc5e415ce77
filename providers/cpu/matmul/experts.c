/* MoE and QMoE, for float32 tokens and constant weights. Tokens are sorted by expert, so that each
 * expert's weights are read once for all its rows. In the second layer a task has some columns of
 * all tokens, and adds the experts to them in order, so no sum depends on the threads. */
#include "cpu/matmul/expert_products.h"
#include "cpu/microkernels/elementwise/gates.h"
#include "cpu/registry.h"

enum {
    MOST_BATCH_ROWS = 96,
    /* Products are made this many columns at a time, and used while they are in the cache. */
    TILE_COLUMNS = 512,
    TILE_STRIDE = TILE_COLUMNS + LINE_FLOATS,
    /* A long prompt goes in rounds, so that the values between the layers take this many floats. */
    MOST_INNER_FLOATS = 1 << 23
};

typedef struct {
    size_t token;
    float weight;
} routed_row;

/* Sorted rows that go to one expert. */
typedef struct {
    size_t expert;
    range rows;
} batch;

typedef struct {
    experts_layer layer;
    size_t round_tokens;
    bool parallel;
    size_t choices_at, rows_at, batches_at, ends_at; /* bytes of the scratch, after the values */
    size_t tile_at, product_at;                      /* floats of a thread's, after its rows */
} experts_plan;

typedef struct {
    const op_call *call;
    const experts_plan *plan;
    const packed_experts *weights;
    range tokens;
    float *inner;
    expert_choice *choices;
    routed_row *rows;
    batch *batches;
    size_t batch_count;
    size_t parts; /* of the tokens or the columns, in the phase that is under way */
} experts_job;

static linnet_status *plan_experts(const op_call *c, step_needs *needs) {
    const packed_experts *up = c->state, *down = up + EXPERTS_DOWN;
    experts_plan *p = c->plan;
    TRY(describe_experts(c, &p->layer));
    needs->declined = (size_t)p->layer.layers[EXPERTS_UP].depth != up->depth;
    size_t k = p->layer.routing.k, tokens = (size_t)p->layer.tokens,
           most_tokens = max_size(MOST_INNER_FLOATS / k / down->depth, 1);
    p->round_tokens = divide_up(tokens, divide_up(tokens, most_tokens));
    needs->flops =
        2.0 * (double)tokens * (double)k * (double)up->depth * (double)(up->columns + down->depth);
    p->parallel = c->team->size > 1 && needs->flops > PRODUCTS_PER_TASK;
    size_t rows = p->round_tokens * k, batch_rows = min_size(p->round_tokens, MOST_BATCH_ROWS);
    p->choices_at = round_up(rows * down->depth * sizeof(float), CACHE_LINE);
    p->rows_at = p->choices_at + rows * sizeof(expert_choice);
    p->batches_at = p->rows_at + rows * sizeof(routed_row);
    p->ends_at = p->batches_at + rows * sizeof(batch);
    needs->scratch = p->ends_at + ((size_t)p->layer.experts + 1) * sizeof(size_t);
    p->tile_at = round_up(batch_rows * up->depth, LINE_FLOATS);
    p->product_at = p->tile_at + batch_rows * TILE_STRIDE;
    size_t floats = p->product_at + max_size(expert_scratch_size(up, batch_rows),
                                             expert_scratch_size(down, batch_rows));
    needs->own_scratch = max_size(floats * sizeof(float), k * sizeof(candidate));
    return NULL;
}

static void route_task(void *context, size_t task, size_t thread) {
    const experts_job *job = context;
    const routing *r = &job->plan->layer.routing;
    range part = share_of(job->tokens.end - job->tokens.begin, job->parts, task);
    for (size_t i = part.begin; i < part.end; i++)
        route_token(r, job->tokens.begin + i, scratch_of(job->call, thread),
                    job->choices + i * r->k);
}

static void sort_by_expert(experts_job *job) {
    const experts_plan *p = job->plan;
    size_t experts = (size_t)p->layer.experts, k = p->layer.routing.k,
           count = (job->tokens.end - job->tokens.begin) * k,
           *ends = (size_t *)((char *)job->call->scratch + p->ends_at);
    memset(ends, 0, (experts + 1) * sizeof *ends);
    for (const expert_choice *e = job->choices; e < job->choices + count; e++)
        if (e->expert != NO_EXPERT)
            ends[e->expert + 1]++;
    job->batch_count = 0;
    for (size_t expert = 0; expert < experts; expert++) {
        size_t first = ends[expert], rows = ends[expert + 1],
               batches = divide_up(rows, MOST_BATCH_ROWS);
        for (size_t i = 0; i < batches; i++) {
            range share = share_of(rows, batches, i);
            job->batches[job->batch_count++] =
                (batch){expert, {first + share.begin, first + share.end}};
        }
        ends[expert + 1] += first;
    }
    for (size_t i = 0; i < count; i++)
        if (job->choices[i].expert != NO_EXPERT)
            job->rows[ends[job->choices[i].expert]++] =
                (routed_row){job->tokens.begin + i / k, (float)job->choices[i].weight};
}

/* A single row is quickest across several panels, if there are enough for all parts. */
static range columns_of_part(const packed_experts *w, size_t parts, size_t part) {
    size_t unit = w->columns >= 2 * parts * WIDEST_ROW ? round_up(WIDEST_ROW, w->panel) : w->panel;
    range units = share_of(divide_up(w->columns, unit), parts, part);
    return (range){units.begin * unit, min_size(units.end * unit, w->columns)};
}

static const float *gather_rows(const experts_job *job, range rows, float *room) {
    const float *x = floats_of(job->call->in[EXPERTS_INPUT]);
    size_t width = job->weights[EXPERTS_UP].depth;
    if (rows.end - rows.begin == 1)
        return x + job->rows[rows.begin].token * width;
    for (size_t row = rows.begin; row < rows.end; row++)
        memcpy(room + (row - rows.begin) * width, x + job->rows[row].token * width,
               width * sizeof(float));
    return room;
}

static void activate_columns(const experts_job *job, const expert_rows *a, range columns,
                             float *tile, float *inner) {
    static const activation functions[] = {[EXPERT_RELU] = {ACTIVATION_CLAMP, 0, INFINITY},
                                           [EXPERT_GELU] = {ACTIVATION_GELU_TANH},
                                           [EXPERT_SILU] = {ACTIVATION_SWISH, 1},
                                           [EXPERT_IDENTITY] = {ACTIVATION_NONE}};
    const experts_params *p = job->call->params;
    const float *bias = floats_of(job->plan->layer.layers[EXPERTS_UP].bias);
    instruction_set isa = a->weights->target->isa;
    size_t units = job->weights[EXPERTS_DOWN].depth, count = columns.end - columns.begin;
    if (p->activation_type != EXPERT_SWIGLU) {
        inner += columns.begin;
        multiply_expert(a, columns, bias, inner, units);
        apply_activation(isa, &functions[p->activation_type], inner, inner, a->count, count, units);
        return;
    }
    multiply_expert(a, columns, bias, tile, TILE_STRIDE);
    for (size_t row = 0; row < a->count; row++)
        gates_config_for(isa)->swiglu(inner + row * units + columns.begin / 2,
                                      tile + row * TILE_STRIDE, count / 2, p->activation_alpha,
                                      p->activation_beta, p->swiglu_limit);
}

static void up_task(void *context, size_t task, size_t thread) {
    const experts_job *job = context;
    const packed_experts *w = &job->weights[EXPERTS_UP];
    const batch *b = &job->batches[task / job->parts];
    float *scratch = scratch_of(job->call, thread);
    range columns = columns_of_part(w, job->parts, task % job->parts);
    expert_rows a = take_expert_rows(w, b->expert, gather_rows(job, b->rows, scratch),
                                     b->rows.end - b->rows.begin, scratch + job->plan->product_at);
    for (size_t at = columns.begin; at < columns.end && !stop_due(); at += TILE_COLUMNS)
        activate_columns(job, &a, (range){at, min_size(at + TILE_COLUMNS, columns.end)},
                         scratch + job->plan->tile_at,
                         job->inner + b->rows.begin * job->weights[EXPERTS_DOWN].depth);
}

static void add_batch(const experts_job *job, const batch *b, range columns, float *scratch) {
    const packed_experts *w = &job->weights[EXPERTS_DOWN];
    const gates_config *gates = gates_config_for(w->target->isa);
    float *tile = scratch + job->plan->tile_at;
    expert_rows a = take_expert_rows(w, b->expert, job->inner + b->rows.begin * w->depth,
                                     b->rows.end - b->rows.begin, scratch + job->plan->product_at);
    for (size_t at = columns.begin; at < columns.end && !stop_due(); at += TILE_COLUMNS) {
        size_t count = min_size(TILE_COLUMNS, columns.end - at);
        multiply_expert(&a, (range){at, at + count},
                        floats_of(job->plan->layer.layers[EXPERTS_DOWN].bias), tile, TILE_STRIDE);
        for (size_t i = 0; i < a.count; i++) {
            const routed_row *row = &job->rows[b->rows.begin + i];
            float *y = (float *)job->call->out[0]->data + row->token * w->columns + at;
            gates->add_gated(y, y, tile + i * TILE_STRIDE, row->weight, count);
        }
    }
}

static void down_task(void *context, size_t task, size_t thread) {
    const experts_job *job = context;
    const packed_experts *w = &job->weights[EXPERTS_DOWN];
    range columns = columns_of_part(w, job->parts, task);
    for (size_t token = job->tokens.begin; token < job->tokens.end; token++)
        memset((float *)job->call->out[0]->data + token * w->columns + columns.begin, 0,
               (columns.end - columns.begin) * sizeof(float));
    for (size_t i = 0; i < job->batch_count && !stop_due(); i++)
        add_batch(job, &job->batches[i], columns, scratch_of(job->call, thread));
}

static size_t column_parts(const team *threads, const packed_experts *w, size_t wanted) {
    return threads->size == 1 ? 1 : min_size(wanted, divide_up(w->columns, w->panel));
}

static linnet_status *run_round(experts_job *job, team *threads) {
    size_t tokens = job->tokens.end - job->tokens.begin;
    job->parts = task_count(threads, tokens, 8 * tokens * (size_t)job->plan->layer.experts,
                            ELEMENTS_PER_TASK);
    team_run(threads, job->parts, route_task, job);
    TRY(check_stop());
    sort_by_expert(job);
    job->parts = column_parts(threads, &job->weights[EXPERTS_UP],
                              divide_up(4 * threads->size, max_size(job->batch_count, 1)));
    team_run(threads, job->batch_count * job->parts, up_task, job);
    job->parts = column_parts(threads, &job->weights[EXPERTS_DOWN], 2 * threads->size);
    team_run(threads, job->parts, down_task, job);
    return NULL;
}

static linnet_status *run_experts(const op_call *c) {
    const experts_plan *p = c->plan;
    char *scratch = c->scratch;
    experts_job job = {c,
                       p,
                       c->state,
                       .inner = c->scratch,
                       (expert_choice *)(scratch + p->choices_at),
                       (routed_row *)(scratch + p->rows_at),
                       (batch *)(scratch + p->batches_at)};
    team alone = {.size = 1};
    for (size_t first = 0; first < (size_t)p->layer.tokens; first += p->round_tokens) {
        job.tokens = (range){first, min_size(first + p->round_tokens, (size_t)p->layer.tokens)};
        TRY(run_round(&job, p->parallel ? c->team : &alone));
    }
    return NULL;
}

/* The bits of the inputs that packing reads. */
static size_t packed_inputs(const node *n) {
    size_t bits = 0;
    for (size_t layer = EXPERTS_UP; layer <= EXPERTS_DOWN; layer++) {
        expert_slots s = expert_slots_of(n->params, layer);
        const size_t slots[] = {s.weights, s.scales, s.zero_points, s.global_scales};
        for (size_t i = 0; i < COUNT_OF(slots); i++)
            if (slots[i] && n->inputs[slots[i]])
                bits |= (size_t)1 << slots[i];
    }
    return bits;
}

static bool accepts_experts(const cpu_target *target, const node *n) {
    for (size_t i = 0, bits = packed_inputs(n); bits >> i; i++)
        if ((bits >> i & 1) && !n->inputs[i]->t.known)
            return false;
    return accepts_float32(target, n);
}

/* The weights' shapes allow two readings. If neither the tokens nor the scales settle which, this
 * guesses the usual one. */
static dim token_width(const node *n, bool *is_guess) {
    const tensor *x = &n->inputs[EXPERTS_INPUT]->t;
    expert_slots s = expert_slots_of(n->params, EXPERTS_DOWN);
    *is_guess = false;
    if (x->rank > 0 && !dim_is_symbolic(x->dims[x->rank - 1]))
        return x->dims[x->rank - 1];
    const tensor *t = &n->inputs[s.scales ? s.scales : s.weights]->t;
    *is_guess = !s.scales;
    return t->rank > 1 ? t->dims[1] : 0;
}

static linnet_status *prepare_experts(compiler *cc, node *n, const kernel **chosen,
                                      const void **state) {
    static const kernel grouped = {"grouped", sizeof(experts_plan), plan_experts, run_experts};
    const tensor *last = &n->inputs[expert_slots_of(n->params, EXPERTS_DOWN).weights]->t;
    bool is_guess;
    tensor token = {.rank = 2, .dims = {1, token_width(n, &is_guess)}},
           scores = {.rank = 2, .dims = {1, last->dims[0]}},
           *in[EXPERTS_MOST_INPUTS] = {&token, &scores};
    size_t bits = packed_inputs(n);
    for (size_t i = 0; bits >> i; i++)
        if (bits >> i & 1)
            in[i] = &n->inputs[i]->t;
    experts_layer l;
    linnet_status *misfit = describe_experts(&(op_call){n, n->params, in}, &l);
    /* The shape rule reports it, once it has the real tokens. */
    if (misfit) {
        linnet_status_free(misfit);
        return NULL;
    }
    packed_experts *weights = REGION_NEW(&cc->g->memory, packed_experts, 2);
    NEED(*state = weights);
    *chosen = &grouped;
    for (size_t layer = EXPERTS_UP; layer <= EXPERTS_DOWN; layer++)
        TRY(pack_experts(cc, n, layer, &l, &weights[layer]));
    for (size_t i = 0; !is_guess && bits >> i; i++)
        if (bits >> i & 1)
            release_packed(cc, n, i);
    return NULL;
}

const kernel_candidate experts_candidate = {"experts", "float32, with constant weights",
                                            accepts_experts, prepare_experts};
